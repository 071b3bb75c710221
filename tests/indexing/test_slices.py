import cmath
import contextlib
import resource

import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, in_fresh_process, traced
from numpy import s_
from numpy.testing import assert_array_equal
from random_subscripts import random_shape, random_subscript, random_value, updated
from slice_checks import DTYPES, all_three, assert_all_same, assert_same

import tf_entropy as te
from tf_entropy._base._loader import ops
from tf_entropy._indexing._subscript import subscript_arguments

FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


def assert_agrees_with_numpy(x, subscript, value):
    expected = x[subscript], updated(x, subscript, value), updated(x, subscript, value, add=True)
    assert_all_same(all_three(x, subscript, value), expected)


def test_random_subscripts_agree_with_numpy():
    rng = np.random.default_rng(0)
    refused = 0
    for trial in range(3000):
        shape = random_shape(rng)
        x = np.asarray(rng.integers(-50, 50, shape)).astype(DTYPES[trial % len(DTYPES)])
        subscript = random_subscript(rng, shape)
        try:
            part = x[subscript]
        except IndexError:
            refused += 1
            with pytest.raises(IndexError):
                te.at(x)[subscript]
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"out of range|too many"):
                ops.tf_entropy_slice_get(x, **subscript_arguments(subscript, tf.TensorShape(None)))
            continue
        assert_agrees_with_numpy(x, subscript, random_value(rng, part.shape, x.dtype))
    assert 50 < refused < 600


def test_tensors_large_enough_for_threads():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((70, 90, 33)).astype(np.float32)
    for subscript in (
        s_[:],
        s_[3:],
        s_[5:5],
        s_[:, ::2, ::2],
        s_[::-1, 1:, ::-3],
        s_[..., 7],
        s_[9, 9],
    ):
        assert_agrees_with_numpy(x, subscript, random_value(rng, x[subscript].shape, x.dtype))


def test_static_shapes_are_right_and_at_least_as_sharp_as_strided_slice():
    rng = np.random.default_rng(2)
    sharper = 0
    for _ in range(20):
        with tf.Graph().as_default():
            unknown = tf.compat.v1.placeholder(tf.int64, [])
            for _ in range(100):
                shape = random_shape(rng)
                subscript = random_subscript(rng, shape)
                try:
                    actual = np.empty(shape)[subscript].shape
                except IndexError:
                    continue
                partial = [None if rng.random() < 0.3 else size for size in shape]
                x = tf.compat.v1.placeholder(tf.float32, partial)
                arguments = subscript_arguments(subscript, x.shape)
                # tf.strided_slice reads the end of an integer too.
                integers = [isinstance(entry, int) for entry in subscript]
                arguments["end"][integers] = arguments["begin"][integers] + 1
                for name in "begin", "end", "strides":
                    if rng.random() < 0.15:
                        arguments[name] = unknown + arguments[name]
                ours = ops.tf_entropy_slice_get(x, **arguments).shape
                theirs = tf.raw_ops.StridedSlice(input=x, **arguments).shape
                assert ours.is_compatible_with(actual), (partial, subscript)
                assert ours.is_subtype_of(theirs), (partial, subscript)
                sharper += ours != theirs
    assert sharper > 0


def test_new_and_shrunk_axes_of_the_value():
    y = te.at(tf.zeros([3, 3]))[2, None, 0:2, None].set(tf.ones([1, 2, 1]))
    assert y.numpy().tolist() == [[0, 0, 0], [0, 0, 0], [1, 1, 0]]


@pytest.mark.parametrize("rank", [9, 32])
def test_high_ranks(rank):
    x = np.arange(3**9).reshape([3] * 9 + [1] * (rank - 9))
    assert_agrees_with_numpy(x, s_[::2, 1, ::-1, 1:, ::2, :2, ::-2, 1:, ::2], -1)


def test_the_longest_subscript_and_the_highest_rank():
    x = tf.reshape(tf.range(6), [1] * 63 + [3] + [1] * 188 + [2])
    assert tf.reshape(te.at(x)[(0,) * 63 + (2,)].get(), [-1]).numpy().tolist() == [4, 5]
    with pytest.raises(ValueError, match="limit is 64"):
        te.at(x)[(0,) * 65]
    with pytest.raises(BAD_ARGUMENT, match="limit is 254"):
        te.at(x)[None, None].get()


def test_extreme_bounds():
    x = np.arange(5)
    for huge in 2**63 - 1, 2**63, 10**30:
        for subscript in s_[-huge:huge], s_[huge:-huge:-1], s_[::huge], s_[::-huge], s_[huge:]:
            assert_agrees_with_numpy(x, subscript, 9)
        with pytest.raises(IndexError):
            te.at(x)[huge]


@pytest.mark.parametrize(
    ("subscript", "error", "message"),
    [
        (s_[::0], ValueError, "zero"),
        (s_[..., 0, ...], IndexError, "one ellipsis"),
        (s_[..., -4], IndexError, "index -4 is out of range for axis 1 of size 3"),
        (s_[0, 0, 0], IndexError, "too many indexes"),
        (1.0, TypeError, "integer"),
        (s_[0.5:], TypeError, "start"),
        (s_[True:], TypeError, "bool"),
        (s_[[0, 1] :], TypeError, "integer"),
        (s_[tf.constant([0]) :], TypeError, "scalar"),
        (tf.constant(0.0), TypeError, "integers"),
    ],
)
def test_bad_subscripts_fail_eagerly_and_at_trace_time(subscript, error, message):
    def read(x):
        return te.at(x)[subscript].get()

    with pytest.raises(error, match=message):
        read(tf.zeros([2, 3]))
    with pytest.raises(error, match=message):
        tf.function(read).get_concrete_function(tf.TensorSpec([None, 3]))


@pytest.mark.parametrize(("subscript", "shape"), [(s_[:0], [5]), (s_[0], [2, 3]), (s_[:1], [2, 3])])
def test_the_slice_never_grows(subscript, shape):
    def update(x):
        return te.at(x)[subscript].set(tf.ones(shape))

    x = tf.zeros([2, 3])
    for each in x, te.CompressedTensor(te.encode(x)):
        with pytest.raises(ValueError, match="cannot be broadcast"):
            update(each)
    with pytest.raises(ValueError, match="cannot be broadcast"):
        tf.function(update, autograph=False).get_concrete_function(x)
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot be broadcast"):
        traced(update, x)(x)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.float64, 0.1),
        (np.float32, np.array([0.1, 0.2])),
        (np.float32, tf.constant(2, tf.float16)),
        (np.float32, [tf.constant(1.0), 2.0]),
        (np.float16, float("inf")),
        (np.complex64, 1 + 2j),
        (np.uint64, 2**64 - 1),
        (np.uint64, [2**64 - 1, 1]),
        (np.int64, [2**63 - 1, -1]),
        (np.int64, [-(2**40), 3]),
        (np.uint8, tf.constant(255)),
        (np.int32, True),
        (np.bool_, 1),
        (np.float32, [2**24, -(2**63)]),
        (np.float32, [0.1, np.int32(2**30)]),
        (np.float64, tf.constant([2**53, -(2**63)])),
        (np.float64, [tf.constant(1.0), 0.1]),
        (np.complex64, np.uint64(2**63)),
    ],
)
def test_values_are_converted(dtype, value):
    x = np.zeros(2, dtype)
    assert_same(te.at(x)[:].set(value), updated(x, s_[:], value))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.int32, 0.5),
        (np.uint8, 256),
        (np.uint8, tf.constant(-1)),
        (np.int64, 2**70),
        (np.float16, 1e6),
        (np.float32, 1j),
        (np.float32, tf.constant(0.1, tf.float64)),
        (np.float32, "1"),
        (np.float32, None),
        (np.bool_, 2),
        (np.float32, np.int32(2**24 + 1)),
        (np.float32, 2**24 + 1),
        (np.float32, [0.5, 2**24 + 1]),
        (np.float32, [np.zeros(1), np.array([2**24 + 1])]),
        (np.float32, [tf.constant(0.5), 2**24 + 1]),
        (np.float16, [tf.constant(0.5, tf.float16), 1e6]),
        (np.float16, np.int16(2049)),
        (tf.bfloat16.as_numpy_dtype, 257),
        (np.complex64, -(2**24) - 1),
        (np.float64, 2**63 - 1),
        (np.float64, [2**64 - 1, -1]),
        (np.float64, tf.constant(2**53 + 1)),
        (np.complex128, tf.constant(2**64 - 1, tf.uint64)),
    ],
)
def test_values_are_not_narrowed(dtype, value):
    with pytest.raises(BAD_ARGUMENT, match="value"):
        te.at(np.zeros(2, dtype))[:].set(value)


def edge_values(dtype):
    """The ends of the type's range, and those of its numbers that narrower types lack."""
    if dtype.is_bool:
        return [np.True_]
    kind = dtype.as_numpy_dtype
    if dtype.is_integer:
        numbers = [dtype.min, dtype.max, *(2**bits + 1 for bits in (3, 4, 8, 11, 24, 53))]
        return [kind(number) for number in numbers if number <= dtype.max]
    info = ml_dtypes.finfo(kind)
    numbers = [info.max, info.smallest_normal, 1 + float(info.eps), np.inf]
    return [kind(number) for number in numbers + [1j] * dtype.is_complex]


@pytest.mark.parametrize("target", DTYPES + FLOAT8)
def test_a_value_of_any_type_arrives_exactly_or_is_refused(target):
    """Only NumPy's floats may be rounded, and those never to or from infinity."""
    part, accepted = te.at(np.zeros((), target))[...], 0
    for source in map(tf.as_dtype, DTYPES + FLOAT8):
        for number in edge_values(source):
            wanted = number.item()
            for value in number, [number], tf.constant(np.asarray(number)):
                with contextlib.suppress(*BAD_ARGUMENT):
                    got = part.set(value).numpy().item()
                    accepted += 1
                    if source.is_integer or tf.is_tensor(value):
                        assert got == wanted or (got != got and wanted != wanted), (source, value)
                    else:
                        assert [cmath.isinf(got), cmath.isnan(got)] == [
                            cmath.isinf(wanted),
                            cmath.isnan(wanted),
                        ], (source, value)
    assert accepted >= 3 * len(edge_values(tf.as_dtype(target)))


@pytest.mark.parametrize("dtype", FLOAT8)
def test_float8(dtype):
    x = np.linspace(-3, 3, 40).astype(dtype)
    assert_agrees_with_numpy(x, s_[::-1], x)
    assert_same(te.at(x)[x > 0].set(0.5), np.where(x > 0, dtype(0.5), x))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_wide_integers_are_checked_at_run_time(dtype):
    def assign(value):
        return te.at(tf.zeros([], tf.float64))[...].set(value)

    function = traced(assign, dtype(0))
    assert function(dtype(2**62)) == 2.0**62
    for value in 2**53 + 1, np.iinfo(dtype).max:
        with pytest.raises(tf.errors.InvalidArgumentError, match="cannot hold exactly"):
            function(dtype(value))
    with pytest.raises(TypeError, match="XLA drops the check"):
        tf.function(assign, jit_compile=True)(tf.zeros([], dtype))


def test_tensors_as_indexes_with_unknown_shapes():
    def run(x, index, stop, step, value):
        return all_three(x, s_[index, ..., :stop:step], value)

    x = np.arange(60).reshape(3, 4, 5)
    function = traced(run, x, 0, np.uint8(0), np.int64(0), x)
    subscript = s_[-1, ..., :1:-2]
    expected = x[subscript], updated(x, subscript, [7, 8]), updated(x, subscript, [7, 8], add=True)
    for actual, wanted in zip(function(x, -1, 1, -2, [7, 8]), expected, strict=True):
        assert_same(actual, wanted)
    for index, step, message in (3, 1, "out of range"), (0, 0, "zero"), (0, [1], "(?i)shape"):
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            function(x, index, 1, step, 0)


def test_static_shapes():
    @tf.function(input_signature=[tf.TensorSpec([None, 8, 3])], autograph=False)
    def shapes(x):
        return te.at(x)[:, ::2, None, 0].get(), te.at(x)[0].set(1)

    part, whole = shapes.get_concrete_function().output_shapes
    assert (part.as_list(), whole.as_list()) == ([None, 4, 1], [None, 8, 3])


def test_arguments_are_never_changed():
    def bump(x):
        return te.at(x)[0].add(1)

    for x in np.zeros(4096, np.float32), tf.zeros(4096), tf.Variable(tf.zeros(4096)):
        for function in bump, tf.function(bump, autograph=False):
            assert [function(x)[0], function(x)[0]] == [1, 1]
        assert not np.asarray(x).any()


def _page_faults_of_a_loop(steps):
    @tf.function(autograph=False)
    def count(length, steps):
        def step(i, x):
            return i + 1, te.at(x)[i].set(te.at(x)[i - 1].get() + 1)

        return tf.while_loop(lambda i, _: i <= steps, step, (1, tf.zeros([length])))[1][steps]

    faults = []
    for n in 1, 1, steps:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        assert count(tf.constant(1 << 24), tf.constant(n)) == n
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    return faults[1:]


def test_a_loop_reuses_the_buffer():
    """A buffer of 64 MB comes fresh from the system, so each copy would fault all its pages in."""
    no_pool = {"TF_ENABLE_ONEDNN_OPTS": "0"}  # With oneDNN, TensorFlow keeps freed buffers.
    one_step, many_steps = in_fresh_process(_page_faults_of_a_loop, 50, **no_pool)
    assert one_step >= 30, "even in huge pages, the first buffer must show"
    assert many_steps < 5 * one_step


@pytest.mark.parametrize("method", ["get", "set", "add"])
def test_gradients(method):
    """The ops are linear, so NumPy gives each derivative from a unit input."""

    def forward(x, value):
        return (
            x[subscript] if method == "get" else updated(x, subscript, value, add=method == "add")
        )

    def gradients(x, value, weights):
        with tf.GradientTape() as tape:
            tape.watch([x, value])
            part = te.at(x)[subscript]
            y = part.get() if method == "get" else getattr(part, method)(value)
            loss = tf.reduce_sum(weights * y)
        return tape.gradient(loss, [x, value], unconnected_gradients="zero")

    def units(like):
        return np.eye(like.size).reshape(like.size, *like.shape)

    rng = np.random.default_rng(3)
    for trial in range(150):
        x = np.zeros(random_shape(rng, 3, 4))
        subscript = random_subscript(rng, x.shape)
        try:
            value = random_value(rng, x[subscript].shape, float) * 0
        except IndexError:
            continue
        weights = np.asarray(rng.integers(1, 99, forward(x, value).shape), float)
        expected = (
            np.reshape([np.sum(weights * forward(unit, value)) for unit in units(x)], x.shape),
            np.reshape([np.sum(weights * forward(x, unit)) for unit in units(value)], value.shape),
        )
        arguments = [tf.constant(array) for array in (x, value, weights)]

        function = traced(gradients, *arguments) if trial % 25 == 0 else gradients
        for actual, wanted in zip(function(*arguments), expected, strict=True):
            assert_same(actual, wanted)


def test_derivatives_of_a_broadcast_value_with_unknown_shapes():
    def curvature(x, value):
        y = tf.reduce_sum(te.at(x)[:2].add(value) ** 3)
        return tf.gradients(tf.gradients(y, value), value)[0]

    x, value = tf.constant([1.0, 2, 3]), tf.constant(3.0)
    assert traced(curvature, x, value)(x, value) == 6 * (4 + 5)
    with tf.autodiff.ForwardAccumulator(value, tf.constant(1.0)) as forward:
        y = te.at(x)[:2].add(value)
    assert_array_equal(forward.jvp(y), [1, 1, 0])


def test_strings_are_refused():
    with pytest.raises(TypeError, match="x must hold numbers or bools, not string"):
        te.at(["a"])
    for family, arrays in ("slice", {}), ("indexed", {"arrays": [[0]], "array_mask": 1}):
        for method, value in ("get", {}), ("set", {"value": "b"}), ("add", {"value": "b"}):
            raw = getattr(ops, f"tf_entropy_{family}_{method}")
            with pytest.raises(tf.errors.InvalidArgumentError, match="numbers or bools"):
                raw(["a"], [0], [1], [1], **arrays, **value)


def test_second_derivatives_through_a_loop():
    @tf.function(autograph=False)
    def derivatives(a):
        def step(i, x):
            return i + 1, te.at(x)[i].set(te.at(x)[i - 1].get() * a)

        with tf.GradientTape() as outer:
            outer.watch(a)
            with tf.GradientTape() as inner:
                inner.watch(a)
                cube = tf.while_loop(lambda i, _: i < 4, step, (1, tf.ones(4)))[1][3]
            first = inner.gradient(cube, a)
        return first, outer.gradient(first, a)

    assert [float(d) for d in derivatives(tf.constant(5.0))] == [75, 30]


class Checkerboard(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.fill = self.add_weight(shape=(2,), initializer="zeros")

    def call(self, x):
        return te.at(te.at(x)[:, ::2].set(self.fill))[:, 1].add(te.at(x)[:, 0].get())


def _serve(path, x):
    model = tf.saved_model.load(path)
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model.serve(x)
    return y.numpy(), tape.gradient(y, x).numpy()


def test_keras_model_trains_and_exports(tmp_path):
    model = keras.Sequential([keras.Input((None, 2)), Checkerboard()])
    assert model.output_shape == (None, None, 2)
    model.compile(keras.optimizers.SGD(1.0), "mse")
    model.train_on_batch(np.zeros((1, 2, 2)), np.float32([[[2, 4], [0, 0]]]))
    model.export(tmp_path, verbose=False)
    y, gradient = in_fresh_process(_serve, str(tmp_path), np.ones((1, 3, 2), np.float32))
    assert y.tolist() == [[[1, 2], [2, 2], [1, 2]]]
    assert gradient.tolist() == [[[1, 1], [1, 1], [0, 0]]]


@pytest.mark.parametrize("op", ["get", "set", "add"])
@pytest.mark.parametrize(
    "wrong",
    [
        {"begin": 0},
        {"end": [[1]]},
        {"strides": [1, 1]},
        {"strides": [0]},
        {"begin": [0] * 3, "end": [1] * 3, "strides": [1] * 3},
        {"begin": [0] * 65, "end": [1] * 65, "strides": [1] * 65, "new_axis_mask": -1},
        {"begin": [0, 0], "end": [1, 1], "strides": [1, 1], "ellipsis_mask": 3},
        {"begin": [-(2**31)], "shrink_axis_mask": 1},
        {"x": 1.0},
    ],
)
def test_raw_ops_refuse_wrong_arguments(op, wrong):
    arguments = {"x": tf.zeros([2, 3]), "begin": [0], "end": [1], "strides": [1], **wrong}
    if op != "get":
        arguments["value"] = 0.0
    raw = getattr(ops, f"tf_entropy_slice_{op}")
    with pytest.raises(tf.errors.InvalidArgumentError):
        raw(**arguments)
    with pytest.raises(ValueError), tf.Graph().as_default():
        raw(**{**arguments, "x": np.asarray(arguments["x"], np.float32)})
