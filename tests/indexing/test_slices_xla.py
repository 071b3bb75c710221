"""`te.at` in functions that XLA compiles, against NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, in_fresh_process
from numpy import s_
from numpy.testing import assert_array_equal
from random_array_subscripts import (
    arrays_of,
    by_numpy,
    gradients_by_numpy,
    random_array_subscript,
    valid_subscript,
)
from random_subscripts import random_shape, random_subscript, random_value
from slice_checks import DTYPES, all_three, assert_all_same, assert_same, weighted_gradients

import tf_entropy as te


def compiled(function, *arguments, static=True):
    """The result under XLA. Without `static`, only the arguments' ranks are known when tracing."""
    tensors = [tf.constant(each) for each in arguments]
    specs = [tf.TensorSpec(t.shape if static else [None] * t.ndim, t.dtype) for t in tensors]
    return tf.function(function, specs, autograph=False, jit_compile=True)(*tensors)


@pytest.mark.parametrize("make", [random_subscript, random_array_subscript])
@pytest.mark.parametrize("static", [True, False])
def test_random_subscripts_agree_with_numpy(make, static, trials=8):
    rng = np.random.default_rng(static)

    def run(x, value, *arrays):
        return all_three(x, subscript if trial % 4 == 0 else rebuild(arrays), value)

    for trial in range(trials):
        shape = random_shape(rng, 4, 5)
        x = np.asarray(rng.integers(-50, 50, shape)).astype(DTYPES[2 * trial + static - 1])
        subscript = valid_subscript(rng, shape, make)
        value = random_value(rng, x[subscript].shape, x.dtype)
        arrays, rebuild = arrays_of(subscript)
        assert_all_same(
            compiled(run, x, value, *arrays, static=static), by_numpy(x, subscript, value)
        )


@pytest.mark.parametrize("make", [random_subscript, random_array_subscript])
def test_gradients(make, trials=8):
    rng = np.random.default_rng(2)

    def run(x, value, *arrays):
        return weighted_gradients(x, rebuild(arrays), value, weights)

    for _ in range(trials):
        x = np.zeros(random_shape(rng, 3, 4))
        subscript = valid_subscript(rng, x.shape, make)
        value = random_value(rng, x[subscript].shape, float)
        weights = [
            rng.integers(1, 99, y.shape).astype(float) for y in by_numpy(x, subscript, value)
        ]
        arrays, rebuild = arrays_of(subscript)
        assert_all_same(
            compiled(run, x, value, *arrays), gradients_by_numpy(x, subscript, value, weights)
        )


@pytest.mark.parametrize(
    ("dtype", "alarm"),
    [
        (np.float32, np.nan),
        (np.complex64, np.nan),
        (np.int32, -(2**31)),
        (np.uint8, 255),
        (bool, 1),
    ],
)
def test_positions_out_of_range_show(dtype, alarm):
    run = tf.function(
        lambda x, *subscript: all_three(x, subscript, 1), autograph=False, jit_compile=True
    )
    x, spoilt = np.array([[1, 2], [0, 4]], dtype), np.full((2, 2), alarm, dtype)
    rows = np.int64([2, -1, -3, 2**62, 1, -(2**63)])
    expected = np.array([alarm, 0, alarm, alarm, 0, alarm], dtype)
    assert_all_same(run(x, rows, np.array(0)), [expected, spoilt, spoilt])
    rows = np.int64([0, 1, 0, -1, -2, 0])
    assert_all_same(run(x, rows, np.array(1)), by_numpy(x, (rows, 1), dtype(1)))
    # Neither may land in the next row, or wrap around.
    for column in np.array(2), np.array(2**64 - 1, np.uint64):
        assert_all_same(run(x, rows, column), [np.full(6, alarm, dtype), spoilt, spoilt])


@pytest.mark.parametrize("static", [True, False])
def test_other_mistakes_show(static):
    def run(x, zero, mask, fewer, short, long):
        return (
            *all_three(x, s_[:, ::zero], 1),
            *all_three(x, s_[mask, fewer], 1),
            *all_three(x, s_[mask, [0, 1]], 1),
            *all_three(x, s_[zero + 4], 1),
            *all_three(x, s_[0, mask], short)[1:],
            *all_three(x, s_[0, mask], long)[1:],
            *all_three(x, s_[0, zero:], short)[1:],
            *all_three(x, s_[0, zero + 3 :], short)[1:],
            *all_three(x, s_[mask], te.at(x)[fewer].get())[1:],
        )

    x, mask = np.ones((4, 4)), np.array([True, False, True, True])
    fewer = np.array([True, True, False, False])
    results = compiled(run, x, 0, mask, fewer, np.ones(2), np.ones(5), static=static)
    assert [i for i, y in enumerate(results) if not (y.numpy().size and np.isnan(y).all())] == []


def test_an_index_does_not_wrap_to_the_type_of_its_neighbour():
    found = compiled(lambda x, i, j: te.at(x)[[i, j]].get(), np.ones(3), 0, np.int64(2**32))
    assert_array_equal(found, [1, np.nan])


def test_an_index_past_a_size_that_was_unknown_when_tracing():
    results = compiled(lambda x: all_three(x, 3, 1), np.ones(3), static=False)
    assert all(np.isnan(y).all() for y in results)


def _vectorized(function):
    def run(x, *others):
        results = tf.vectorized_map(lambda x: function(x, *others), tf.stack([x + 1, x]))
        return [y[1] for y in results]

    return run


def test_each_item_of_a_vectorized_map_has_its_own_subscript():
    @tf.function(autograph=False, jit_compile=True)
    def run(x, rows):
        return *all_three(x, rows, 7), te.at(x)[x > 1].set([8, 9])

    x, rows = np.float32([[1, 2, 3], [4, 5, 6]]), np.int32([[2, 2], [0, 3]])
    results = tf.vectorized_map(lambda pair: run(*pair), (x, rows))
    assert_array_equal(np.concatenate([y[0] for y in results]), [3, 3, 1, 2, 7, 1, 2, 17, 1, 8, 9])
    assert_array_equal(np.concatenate([y[1] for y in results]), [4, *[np.nan] * 10])


@pytest.mark.parametrize("around", [te.portable, _vectorized])
def test_a_compiled_function_runs_where_xla_does_not(around):
    def subscripts(rows, mask, start):
        return [0, 0], rows, s_[mask, 1], s_[start:]

    @tf.function(autograph=False, jit_compile=True)
    def run(x, rows, mask, start):
        with tf.GradientTape() as tape:
            tape.watch(x)
            results = [
                y
                for subscript in subscripts(rows, mask, start)
                for y in all_three(x, subscript, x[1, 1])
            ]
            loss = sum(tf.reduce_sum(y * y) for y in results[:6])
        wrong = all_three(x, rows + 9, 1)
        return *results, tape.gradient(loss, x), *wrong

    x = np.arange(1, 9, dtype=np.float32).reshape(4, 2)
    others = np.int32([3, 1, 3]), np.array([True, False, False, True]), np.int32(2)
    arguments = list(map(tf.constant, (x, *others)))
    found = around(run)(*arguments)
    assert_all_same(
        found[:12],
        [y for subscript in subscripts(*others) for y in by_numpy(x, subscript, x[1, 1])],
    )
    assert_all_same(found[12:], [y.numpy() for y in run(*arguments)[12:]])


@pytest.mark.parametrize("static", [True, False])
def test_empty_tensors(static):
    def run(no_rows, no_columns, rows):
        return *all_three(no_rows, rows, 1), *all_three(no_columns, rows, 1)

    no_rows, no_columns = np.zeros((0, 3)), np.zeros((3, 0))
    results = compiled(run, no_rows, no_columns, [2, 2], static=static)
    expected = np.full((2, 3), np.nan), no_rows, no_rows, np.zeros((2, 0)), no_columns, no_columns
    assert_all_same(results, expected)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_what_a_mask_read_can_be_written_back(count):
    def run(x, mask):
        return all_three(x, mask, 10 * te.at(x)[mask].get())

    x, mask = np.arange(1, 9).reshape(4, 2), np.array([2, 9, 0, 1]) < count
    assert_all_same(compiled(run, x, mask), by_numpy(x, mask, 10 * x[mask]))


def test_rows_and_tensors_of_dynamic_size():
    def run(x, mask):
        rows = tf.where(mask)[:, 0]
        return *all_three(x, rows, 10), te.at(te.at(x)[mask].get())[-1].set(0)

    x, mask = np.arange(1, 9).reshape(4, 2), np.array([False, True, True, False])
    assert_all_same(compiled(run, x, mask), [*by_numpy(x, mask, 10), [[3, 4], [0, 0]]])


def test_bounds_that_are_known_only_at_run_time():
    x = np.arange(1, 15, dtype=np.int32).reshape(2, 7)
    ends = [-(2**63), -8, -7, -2, 0, 3, 6, 7, 2**63 - 1]
    bounds = np.int64([(a, b, c) for a in ends for b in ends for c in ends if c])

    def one(bound):
        start, stop, step = tf.unstack(bound)
        results = []
        for subscript in s_[:, start:stop:step], s_[:, start::step], s_[:, :stop]:
            got, assigned, added = all_three(x, subscript, [[20], [30]])
            results += [tf.reduce_sum(got) + 0 * x, assigned, added]
        return tf.stack(results)

    results = compiled(lambda bounds: tf.map_fn(one, bounds, fn_output_signature=tf.int32), bounds)
    for (start, stop, step), actual in zip(bounds.tolist(), results.numpy(), strict=True):
        expected = []
        for subscript in s_[:, start:stop:step], s_[:, start::step], s_[:, :stop]:
            got, assigned, added = by_numpy(x, subscript, [[20], [30]])
            expected += [got.sum() + 0 * x, assigned, added]
        assert_array_equal(actual, expected)


def test_a_loop_with_a_moving_window():
    def run(x):
        def step(i, x):
            x = te.at(x)[i : i + 2].add([10, 20])
            x = te.at(x)[i + 1 : i + 3].add(te.at(x)[i - 1 : i + 1].get())
            return i + 1, te.at(x)[i].add(te.at(x)[i - 1].get())

        return tf.while_loop(lambda i, _: i < 5, step, (1, x))[1]

    x = np.arange(7, dtype=np.float32)
    assert_same(compiled(run, x), run(tf.constant(x)))


@pytest.mark.parametrize(
    "window",
    [
        lambda k: s_[k : k + 3],
        lambda k: s_[3 * k - 1 : (k + 1) * 3 : 2],
        lambda k: s_[k + 2 : k : -1],
    ],
)
def test_a_short_window_works_on_its_own_rows_alone(window):
    def run(x, k):
        with tf.GradientTape() as tape:
            tape.watch([x, value := tf.constant(5.0)])
            part = te.at(x)[window(k)]
            updated = part.set(value), part.add(value)
        return part.get(), *updated, *tape.gradient(updated, [x, value])

    x, function = np.arange(80, dtype=np.float32).reshape(40, 2), tf.function(run, jit_compile=True)
    x[0] = 1e-42, -0.0
    for k in (0, 1, 13, 38, 40, -1, -2, -3, -41):
        hit = np.zeros_like(x, bool)
        hit[window(k)] = True
        expected = x[window(k)], np.where(hit, 5, x), np.where(hit, x + 5, x)
        expected += np.float32(2 - hit), np.float32(2 * hit.sum())
        for found, wanted in zip(function(x, tf.constant(k)), expected, strict=True):
            assert found.numpy().tobytes() == wanted.tobytes()
    graph = function.get_concrete_function(x, tf.constant(0)).graph
    assert not any(op.type == "Pad" for op in graph.get_operations())


@pytest.mark.parametrize(
    ("window", "value"),
    [
        (lambda k, rows: s_[rows, k : k + 2], [[1], [2], [3]]),
        (lambda k, _: s_[k - 1 : k + 2, k : k + 2], 4),
    ],
)
def test_a_short_window_beside_another_index(window, value):
    def run(x, value, k, rows):
        subscript = window(k, rows)
        return *all_three(x, subscript, value)[1:], *gradients(x, value, subscript)

    def gradients(x, value, subscript):
        with tf.GradientTape() as tape:
            tape.watch([x, value])
            loss = weights * (te.at(x)[subscript].set(value) + 2 * te.at(x)[subscript].add(value))
        return tape.gradient(loss, [x, value])

    x, weights = np.random.default_rng(0).integers(1, 99, (2, 12, 9)).astype(float)
    function = tf.function(run, autograph=False, jit_compile=True)
    for rows in [0, 5, 0], [3, 3, 0]:
        for k in 1, 7, 8, 9, -3, -2:
            arguments = list(map(tf.constant, (x, np.float64(value), k, rows)))
            assert_all_same(function(*arguments), [y.numpy() for y in run(*arguments)])


@pytest.mark.parametrize("size", [8, 100])
def test_the_last_of_equal_positions_wins(size):
    x, rows = np.zeros(size, np.float32), np.int32([3, 0, 3, -size, 5, 3])
    found = compiled(lambda x, rows: te.at(x)[rows].set(tf.range(1.0, 7.0)), x, rows)
    x[[0, 5, 3]] = 4, 5, 6
    assert_array_equal(found, x)
    found = compiled(lambda x, rows: te.at(x)[rows].set(tf.range(1.0, 5.0)), x, rows[:4])
    x[[0, 3]] = 4, 3
    assert_array_equal(found, x)


def test_a_masked_update_leaves_other_bits_alone():
    x, mask = np.float32([[-0.0, np.nan], [1, 2]]), np.array([[False, False], [True, False]])
    for y in compiled(lambda x, mask: all_three(x, mask, np.inf)[1:], x, mask):
        assert y.numpy().tobytes() == np.where(mask, np.float32(np.inf), x).tobytes()


def test_static_shapes():
    @tf.function(jit_compile=True, autograph=False)
    def run(x, rows):
        return te.at(x)[:, ::2, None, 0].get(), te.at(x)[:, rows].get(), te.at(x)[0].set(1)

    specs = tf.TensorSpec([None, 8, 3]), tf.TensorSpec([5, None], tf.int32)
    shapes = [shape.as_list() for shape in run.get_concrete_function(*specs).output_shapes]
    assert shapes == [[None, 4, 1], [None, 5, None, 3], [None, 8, 3]]


def test_what_is_known_to_be_wrong_is_still_an_error():
    x = np.zeros((2, 3), np.float32)
    with pytest.raises(IndexError, match="index 3 is out of range for axis 1"):
        compiled(lambda x: te.at(x)[:, [0, 3]].get(), x)
    for subscript, shape in (s_[0], [2]), (s_[:1], [2, 3]), (s_[0], [2, 3]), (x[0] == 0, [4, 1]):
        with pytest.raises(ValueError, match="cannot be broadcast"):
            compiled(lambda x: te.at(x)[..., subscript].set(tf.ones([3, *shape])), x)  # noqa: B023
    with pytest.raises(BAD_ARGUMENT, match=r"(?i)shape|dimension"):
        compiled(lambda x, mask: te.at(x)[mask].set(1), x, x.T == 0, static=False)
    function = tf.function(lambda x: te.at(x)[0].get(), autograph=False, jit_compile=True)
    with pytest.raises(ValueError, match="under XLA the rank of x must be known"):
        function.get_concrete_function(tf.TensorSpec(None))


class Context(keras.layers.Layer):
    def build(self, _):
        self.fill = self.add_weight(shape=(2,), initializer="zeros")

    def call(self, x):
        x = te.at(x)[:, ::2].set(self.fill)
        x = te.at(x)[:, [1, 1]].add(te.at(x)[:, :1].get())
        return te.at(x)[x > 50].set(50)


def trained(jit_compile):
    model = keras.Sequential([keras.Input((None, 2)), Context()])
    model.compile(keras.optimizers.SGD(0.125), "mse", jit_compile=jit_compile)
    x = np.arange(0, 96, 4, dtype=np.float32).reshape(3, 4, 2)
    model.fit(x, x + 1, batch_size=2, shuffle=False, verbose=0)
    assert model.jit_compile is jit_compile
    return model.get_weights()[0], model.predict(x, verbose=0)


def test_keras_trains_to_the_same_weights():
    for with_xla, without in zip(trained(True), trained(False), strict=True):
        assert without.any()
        np.testing.assert_allclose(with_xla, without, rtol=1e-6)


def _serve(path):
    return tf.saved_model.load(path).bump(tf.zeros([3, 2]), [2, 2]).numpy().tolist()


def test_a_compiled_function_is_saved(tmp_path):
    module = tf.Module()
    specs = tf.TensorSpec([None, 2]), tf.TensorSpec([None], tf.int32)
    module.bump = tf.function(
        lambda x, rows: te.at(x)[rows, 1:].add(1), specs, autograph=False, jit_compile=True
    )
    tf.saved_model.save(module, tmp_path)
    assert in_fresh_process(_serve, str(tmp_path)) == [[0, 0], [0, 0], [0, 2]]
