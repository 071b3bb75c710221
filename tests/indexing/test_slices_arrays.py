"""Integer arrays and masks in the subscripts of `te.at`, against NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import in_fresh_process, traced
from numpy import s_
from random_array_subscripts import (
    arrays_of,
    by_numpy,
    gradients_by_numpy,
    numpy_get,
    random_array_subscript,
    valid_subscript,
)
from random_subscripts import random_shape, random_value
from slice_checks import DTYPES, all_three, assert_all_same, assert_same, weighted_gradients

import tf_entropy as te
from tf_entropy._base._loader import ops
from tf_entropy._indexing._subscript import entry_arguments, subscript_entries


def unchecked_get(x, subscript):
    """Leaves every check to the kernel, as a graph with unknown shapes does."""
    entries = [
        subscript_entries((entry,), tf.TensorShape(None), arrays=True)[0] for entry in subscript
    ]
    return ops.tf_entropy_indexed_get(x, **entry_arguments(entries))


def test_random_subscripts_agree_with_numpy():
    rng = np.random.default_rng(0)
    refused = 0
    for trial in range(2000):
        shape = random_shape(rng)
        x = np.asarray(rng.integers(-50, 50, shape)).astype(DTYPES[trial % len(DTYPES)])
        subscript = random_array_subscript(rng, shape)
        try:
            part = numpy_get(x, subscript)
        except IndexError:
            refused += 1
            with pytest.raises(IndexError):
                te.at(x)[subscript]
            with pytest.raises(tf.errors.InvalidArgumentError):
                unchecked_get(x, subscript)
            continue
        value = random_value(rng, part.shape, x.dtype)
        assert_all_same(all_three(x, subscript, value), by_numpy(x, subscript, value))
    assert 100 < refused < 800


def test_static_shapes_fit_whatever_is_unknown():
    rng = np.random.default_rng(1)

    def hidden(array):
        if rng.random() < 0.3:
            return array
        shape = [None if rng.random() < 0.3 else size for size in array.shape]
        return tf.compat.v1.placeholder(array.dtype, shape)

    fully_known = 0
    with tf.Graph().as_default():
        for _ in range(300):
            x = np.empty(random_shape(rng))
            subscript = valid_subscript(rng, x.shape)
            arrays, rebuild = arrays_of(subscript)
            assert te.at(x)[subscript].get().shape == x[subscript].shape
            shape = te.at(hidden(x))[rebuild(map(hidden, arrays))].get().shape
            assert shape.rank is not None and shape.is_compatible_with(x[subscript].shape), (
                subscript
            )
            fully_known += shape.is_fully_defined()
    assert 30 < fully_known < 270


def test_unknown_ranks():
    rng = np.random.default_rng(2)

    def run(x, value, *arrays):
        return all_three(x, rebuild(arrays), value)

    for _ in range(15):
        x = np.asarray(rng.integers(-50, 50, random_shape(rng)))
        subscript = valid_subscript(rng, x.shape)
        value = random_value(rng, x[subscript].shape, x.dtype)
        arrays, rebuild = arrays_of(subscript)
        actual = traced(run, x, value, *arrays)(x, value, *arrays)
        assert_all_same(actual, by_numpy(x, subscript, value))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64, np.complex128])
def test_subscripts_large_enough_for_threads(dtype):
    """Rounded sums show the order of the additions, which must be NumPy's."""
    rng = np.random.default_rng(3)
    x = (9 * rng.standard_normal((50, 40, 70))).astype(dtype)
    rows, columns = rng.integers(-40, 40, (2, 3000))
    mask = rng.random(x.shape) < 0.5
    subscripts = [rows[:60], s_[rows, columns], s_[::-1, rows, columns], s_[rows[:99], ::3, 5]]
    for subscript in [*subscripts, mask, mask[..., 0], s_[:, mask[0]], s_[::2, :, mask[0, 0]]]:
        for shape in x[subscript].shape, ():
            value = np.asarray(9 * rng.standard_normal(shape)).astype(dtype)
            assert_all_same(all_three(x, subscript, value), by_numpy(x, subscript, value))


def test_repeated_positions():
    part = te.at([10, 20, 30])[[2, 0, -1, 2]]
    assert part.set([1, 2, 3, 4]).numpy().tolist() == [2, 20, 4]
    assert part.add([1, 2, 3, 4]).numpy().tolist() == [12, 20, 38]


def test_subscripts_as_users_write_them():
    x = np.arange(12).reshape(3, 4)
    for subscript in (
        [],
        [[]],
        True,
        np.False_,
        range(2),
        ((0, 1), (1, 2)),
        [True, False, True],
        [-3],
    ):
        assert_all_same(all_three(x, subscript, 7), by_numpy(x, subscript, 7))
    swapped, strided = np.array([2, 0], ">i2"), np.array([2, 1, 0])[::2]
    for rows in swapped, strided, tf.Variable([2, 0]), [tf.constant(2), 0], tf.constant([2, 0]):
        assert_same(te.at(x)[rows].get(), x[[2, 0]])


@pytest.mark.parametrize(
    ("subscript", "message"),
    [
        (s_[:, [0, 3]], "index 3 is out of range for axis 1 of size 3"),
        (s_[:, np.uint64([2**64 - 1])], "out of range"),
        (s_[[0, 1], [0, 1, 1]], "cannot be broadcast together"),
        (s_[:, [True, False]], r"a mask of shape \(2,\) does not match"),
        (s_[:, np.ones(0, bool)], r"a mask of shape \(0,\) does not match"),
        (np.ones((2, 3, 1), bool), "too many indexes"),
        ([0.0], "integers or bools"),
        (tf.constant([0.0]), "integers or bools"),
    ],
)
def test_bad_subscripts_are_index_errors_eagerly_and_at_trace_time(subscript, message):
    def read(x):
        return te.at(x)[subscript].get()

    with pytest.raises(IndexError, match=message):
        read(tf.zeros([2, 3]))
    with pytest.raises(IndexError, match=message):
        tf.function(read).get_concrete_function(tf.TensorSpec([None, 3]))


def test_errors_at_run_time():
    x = np.zeros((2, 3))
    with pytest.raises(ValueError, match="cannot be broadcast"):
        te.at(x)[x == 0].set([1, 2])
    function = traced(lambda x, rows: te.at(x)[:, rows].add(1), x, [0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="-4 is out of range for axis 1"):
        function(x, [0, -4])
    with pytest.raises(ValueError, match=r"the limit is 2\^36"):
        te.at(np.zeros((1, 1, 1)))[np.ix_(*np.zeros((3, 10**4), int))].add(1)


def test_compressed_tensors_take_no_arrays():
    with pytest.raises(TypeError, match="integer"):
        te.at(te.CompressedTensor(te.encode([1, 2])))[[0]]


def test_arguments_are_never_changed():
    x, rows = np.zeros(4096, np.int64), np.arange(4096)
    for subscript in rows, x == 0:
        assert te.at(x)[subscript].set(1).numpy().all() and not x.any()
    reversed_by_itself = tf.function(lambda y: te.at(z := y[::-1])[z].set(rows), autograph=False)
    assert_same(reversed_by_itself(rows), rows[::-1])


def test_gradients():
    rng = np.random.default_rng(4)

    def run(x, value, *arrays):
        return weighted_gradients(x, rebuild(arrays), value, weights)

    for trial in range(120):
        x = np.zeros(random_shape(rng, 3, 4))
        subscript = valid_subscript(rng, x.shape)
        value = random_value(rng, x[subscript].shape, float)
        weights = [
            rng.integers(1, 99, y.shape).astype(float) for y in by_numpy(x, subscript, value)
        ]
        arrays, rebuild = arrays_of(subscript)
        arguments = [tf.constant(each) for each in (x, value, *arrays)]
        function = traced(run, *arguments) if trial % 20 == 0 else run
        assert_all_same(function(*arguments), gradients_by_numpy(x, subscript, value, weights))


def test_second_and_forward_derivatives():
    def cubes(value):
        return tf.reduce_sum(te.at(te.at(tf.zeros(3))[[1, 1]].set(value))[[1, 1, 0]].get() ** 3)

    value = tf.constant([2.0, 5.0])
    with tf.autodiff.ForwardAccumulator(value, tf.ones(2)) as forward, tf.GradientTape() as tape:
        tape.watch(value)
        first = tape.gradient(cubes(value), value)
    assert [first.numpy().tolist(), forward.jvp(first).numpy().tolist()] == [[0, 150], [0, 60]]


def test_a_gradient_that_arrives_sparse():
    x, value = tf.zeros([3, 1]), tf.ones([2, 1])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, value])
        results = [tf.gather(y, [0, 0]) for y in all_three(x, [0, 2], value)]
    gradients = [tape.gradient(y, [x, value], unconnected_gradients="zero") for y in results]
    flat = [[tf.reshape(each, [-1]).numpy().tolist() for each in pair] for pair in gradients]
    assert flat == [[[2, 0, 0], [0, 0]], [[0, 0, 0], [2, 0]], [[2, 0, 0], [2, 0]]]


class Clip(keras.layers.Layer):
    def build(self, _):
        self.ceiling = self.add_weight(shape=(), initializer="ones")

    def call(self, x):
        return te.at(te.at(x)[x > 9].set(self.ceiling))[:, [1, 1, 0]].get()


def _serve(path, x):
    model, x = tf.saved_model.load(path), tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model.serve(x)
    return y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()


def test_keras_model_trains_and_exports(tmp_path):
    model = keras.Sequential([keras.Input((2,)), Clip()])
    assert model.output_shape == (None, 3)
    model.compile(keras.optimizers.SGD(1.5), "mse", jit_compile=False)
    model.train_on_batch(np.float32([[10, 0]]), np.float32([[0, 0, 5]]))
    model.export(tmp_path, verbose=False)
    assert in_fresh_process(_serve, str(tmp_path), [[20.0, 3.0]]) == ([[3, 3, 5]], [[0, 2]])
