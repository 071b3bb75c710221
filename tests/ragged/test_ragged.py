import itertools
from fractions import Fraction

import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, traced

import tf_entropy as te
from tf_entropy._base._loader import ops

FLOATS = [tf.float16, tf.bfloat16, tf.float32, tf.float64]
INTEGERS = [tf.int8, tf.uint8, tf.int16, tf.uint16, tf.int32, tf.int64]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (([2, 5, 8], [3, 5, 12], 1), [[2], [], [8, 9, 10, 11]]),
        (([3, 0, 1],), [[0, 1, 2], [], [0]]),
        ((5, 0, 1), [[]]),
        ((5, 0, [-2, 1]), [[5, 3, 1], []]),
        ((1.0, 1.1, 0.1), [[1]]),
        ((0.0, 5.0, np.inf), [[0]]),
        ((0.0, [5.0, -5.0], -np.inf), [[], [0]]),
        ((np.float16(0), np.float16(5), np.float16(np.inf)), [[0]]),
        ((np.float64(0), np.float64(5), np.float64(np.inf)), [[0]]),
        ((-2 * 10**9, 2 * 10**9, 15 * 10**8), [[-2 * 10**9, -5 * 10**8, 10**9]]),
        ((np.zeros(0, np.int32), 4), []),
    ],
)
def test_known_answers(arguments, expected):
    assert te.ragged_range(*arguments).to_list() == expected
    assert traced(te.ragged_range, *arguments)(*arguments).to_list() == expected


def test_floats_do_not_drift():
    values = te.ragged_range(0, 1e5, 0.1).values.numpy()
    np.testing.assert_array_equal(values, np.float32(np.arange(10**6) * float(np.float32(0.1))))
    assert values[-1] == np.float32(99999.9)


def test_python_numbers_go_straight_to_the_dtype():
    expected = [[i * 0.1 for i in range(10)]]
    assert te.ragged_range(tf.constant(0, tf.float64), np.float64(1), 0.1).to_list() == expected
    assert te.ragged_range(0, 1, 0.1, tf.float64).to_list() == expected


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_match_python(dtype):
    rng = np.random.default_rng(0)
    starts, limits, deltas = rng.integers(dtype.min, dtype.max, (3, 200), endpoint=True)
    deltas = deltas // rng.integers(1, 30, 200) | 1
    rows = [each.astype(dtype.as_numpy_dtype) for each in (starts, limits, deltas)]
    result = te.ragged_range(*rows, row_splits_dtype=tf.int32)
    assert (result.dtype, result.row_splits.dtype) == (dtype, tf.int32)
    expected = [list(range(*row)) for row in zip(starts, limits, deltas, strict=True)]
    assert result.to_list() == expected


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_match_exact_arithmetic(dtype):
    rng, narrow = np.random.default_rng(1), dtype.as_numpy_dtype
    starts = rng.uniform(-50, 50, 100).astype(narrow)
    deltas = rng.choice([-0.7, -0.1, 0.1, 0.3, 3], 100).astype(narrow)
    limits = (np.float64(starts) + np.float64(deltas) * rng.integers(-2, 30, 100)).astype(narrow)
    result = te.ragged_range(starts, limits, deltas)
    assert result.dtype == dtype
    rows = np.split(np.float64(result.values), result.row_splits[1:-1])
    for row, start, limit, delta in zip(rows, *np.float64([starts, limits, deltas]), strict=True):
        exact = (Fraction(start) + i * Fraction(delta) for i in itertools.count())
        rounded = (float(narrow(float(value))) for value in exact)
        ends = np.greater_equal if delta > 0 else np.less_equal
        assert row.tolist() == list(itertools.takewhile(lambda x: not ends(x, limit), rounded))  # noqa: B023


@pytest.mark.parametrize(
    ("arguments", "dtype"),
    [
        (([],), tf.int32),
        ((0, 2**40, 2**39), tf.int64),
        ((np.int32(0), 2**40, 2**39), tf.int64),
        ((np.int8(0), 5), tf.int8),
        ((np.uint8(5), np.int8(0), -1), tf.int16),
        ((np.uint32(5),), tf.int64),
        ((np.uint16(0), 2, 0.5), tf.float32),
        ((np.int64(0), np.float16(2), 0.5), tf.float16),
        ((np.float16(0), tf.constant(2, tf.bfloat16)), tf.float32),
        ((np.float32(0), np.float64(2)), tf.float64),
        ((0, 2**24 + 1, 2**23, "float32"), tf.float32),
    ],
)
def test_dtype(arguments, dtype):
    assert te.ragged_range(*arguments).dtype == dtype


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((0, 5.5), {"dtype": tf.int32}, "limits must hold integers"),
        ((0, 300), {"dtype": tf.int8}, "limits has a value that does not fit int8"),
        ((np.uint8(5), 0, -1), {}, "deltas has a value that does not fit uint8"),
        ((np.int64(2**24 + 1), 2e7), {}, "starts has an integer that float32 cannot hold"),
        (([2**24 + 1, 0.5], 2e7), {}, "starts has an integer that float32 cannot hold"),
        ((np.float16(0), 70000), {}, "limits has an integer that float16 cannot hold"),
        (("5",), {}, "real numbers"),
        ((True,), {}, "real numbers"),
        ((5,), {"dtype": tf.complex64}, "dtype must be one of"),
        ((5,), {"row_splits_dtype": tf.int16}, "row_splits_dtype must be one of"),
    ],
)
def test_nothing_is_narrowed_silently(arguments, options, message):
    with pytest.raises(BAD_ARGUMENT, match=message):
        te.ragged_range(*arguments, **options)


@pytest.mark.parametrize(
    ("arguments", "splits", "message"),
    [
        ((0, 5, [1, 0]), tf.int64, r"deltas\[1\] is 0"),
        ((0.0, 0.0, 0.0), tf.int64, "deltas is 0"),
        ((0.0, 5.0, np.nan), tf.int64, "deltas is NaN"),
        (([0.0, np.nan], 5.0, 1.0), tf.int64, r"starts\[1\] is NaN"),
        ((-np.inf, 5.0, 1.0), tf.int64, "starts is -inf"),
        ((0.0, np.inf, 1.0), tf.int64, "limits is inf"),
        ((0, [[5]], 1), tf.int64, "limits must be a scalar or a vector"),
        (([0], [5, 6], 1), tf.int64, "starts has length 1 but limits has length 2"),
        ((0, [2**30] * 2, 1), tf.int32, "row_splits_dtype int32"),
        ((0.0, 1e15, 1.0), tf.int64, "memory"),
        ((0.0, 1e30, 1e-30), tf.int64, "memory"),
        (tuple(np.int64([[0] * 4, [2**62] * 4, [1] * 4])), tf.int64, "memory"),
    ],
)
def test_bad_input_is_named(arguments, splits, message):
    for function in (
        lambda *inputs: te.ragged_range(*inputs, row_splits_dtype=splits),
        lambda *inputs: ops.tf_entropy_ragged_range(*inputs, Tsplits=splits),
    ):
        for mode in function, traced(function, *arguments):
            with pytest.raises(BAD_ARGUMENT, match=message):
                mode(*arguments)


def test_the_raw_op_refuses_wrong_types():
    for inputs, splits in ([True] * 3, tf.int64), ([0, 1, 1], tf.float32):
        with pytest.raises(BAD_ARGUMENT, match="allowed"):
            ops.tf_entropy_ragged_range(*map(tf.constant, inputs), Tsplits=splits)


def trace(*shapes):
    function = tf.function(lambda *inputs: te.ragged_range(*inputs), autograph=False)
    return function.get_concrete_function(*map(tf.TensorSpec, shapes)).structured_outputs


def test_static_shapes():
    assert trace([], [], []).shape.as_list() == [1, None]
    assert trace([None], None, [4]).shape.as_list() == [4, None]
    assert trace([], None, []).shape.as_list() == [None, None]
    for shapes in ([2], [None], [3]), ([None, None], None, []):
        with pytest.raises(ValueError, match="starts"):
            trace(*shapes)


@pytest.mark.parametrize("starts", [0.1, [0.1, 9.0, -1.2]])
@pytest.mark.parametrize("deltas", [0.7, [0.7, 1.0, 0.45]])
def test_gradient_matches_finite_differences(starts, deltas):
    inputs = [tf.constant(each, tf.float64) for each in (starts, [3.0, -2.0, 2.0], deltas)]

    def values(*inputs):
        return tf.gather(te.ragged_range(*inputs, row_splits_dtype=tf.int32).values ** 2, [1, 4, 6])

    for function in values, traced(values, *inputs):
        for derived, measured in zip(*tf.test.compute_gradient(function, inputs), strict=True):
            np.testing.assert_allclose(derived, measured, atol=1e-6)


@pytest.mark.parametrize(("limits", "expected"), [(1000, [1000, 0, 499500]), ([], [0, [], 0])])
def test_gradient_sums_wide_and_takes_empty_batches(limits, expected):
    inputs = [tf.Variable(np.float32(each)) for each in (0, limits, 1)]
    with tf.GradientTape() as tape:
        values = te.ragged_range(*inputs).values
    assert [each.numpy().tolist() for each in tape.gradient(values, inputs)] == expected


def test_tensorflows_own_op_still_works():
    assert tf.ragged.range([2, 1]).to_list() == [[0, 1], [0]]
