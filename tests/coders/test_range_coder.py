import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, in_fresh_process, traced
from tfc_vectors import CASES, replay

import tf_entropy as te
from tf_entropy._base._loader import ops

CDF = [[0, 12, 15, 16]]


def reference_encode(data, cdf, precision):
    """The range coder of docs/spec/range-coder.md, in unbounded integers."""
    rows = np.broadcast_to(cdf, data.shape + cdf.shape[-1:]).reshape(-1, cdf.shape[-1]).tolist()
    low, width, words = 0, 2**32, 0
    for symbol, row in zip(data.ravel().tolist(), rows, strict=True):
        start, end = (width * bound >> precision for bound in row[symbol : symbol + 2])
        low, width = low + start, end - start
        if width <= 2**16:
            low, width, words = low << 16, width << 16, words + 1
    window, size = low % 2**32, 2 * words + 4
    if window + width > 2**32:
        return (low - window + 2**32).to_bytes(size, "big").rstrip(b"\0")
    for dropped in (4, 3, 2):
        value = low + -low % 256**dropped
        if value < low + width:
            return value.to_bytes(size, "big")[:-dropped]


def random_case(rng, shape, cdf_shape):
    """CDFs with empty symbols that may end early, and data drawn from them."""
    precision, symbols = int(rng.integers(1, 17)), int(rng.choice([1, 2, 5, 40]))
    cdf = np.sort(rng.integers(0, 2**precision + 1, (*cdf_shape, symbols + 1)))
    cdf[..., 0], cdf[..., -1] = 0, np.maximum(cdf[..., -1], 1)
    targets = rng.integers(0, np.broadcast_to(cdf[..., -1], shape))
    return np.sum(cdf[..., 1:] <= np.expand_dims(targets, -1), -1), cdf, precision


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("range-")])
def test_recorded_bytes(name):
    replay(CASES[name], ops)


def test_random_cases_match_the_specification():
    rng = np.random.default_rng(0)
    shapes = [rng.integers(1, 4, rng.integers(0, 6)) for _ in range(150)]
    for shape in [*shapes, [2] * 10, [900, 3], [3, 900], [5000], [0], [4, 0, 2]]:
        cdf_shape = np.where(rng.integers(0, 2, len(shape)) & np.less(shape, 10), shape, 1)
        data, cdf, precision = random_case(rng, tuple(shape), cdf_shape)
        encoded = te.range_encode(data, cdf, precision)
        assert encoded.numpy() == reference_encode(np.asarray(data), cdf, precision)
        decoded = te.range_decode(encoded, shape, cdf, precision)
        assert decoded.dtype == tf.int16
        np.testing.assert_array_equal(decoded, data)


def test_any_number_of_alternating_axes():
    data, cdf, precision = random_case(np.random.default_rng(1), (2,) * 11, (2, 1) * 5 + (2,))
    encoded = te.range_encode(data, cdf, precision)
    assert encoded.numpy() == reference_encode(data, cdf, precision)
    np.testing.assert_array_equal(te.range_decode(encoded, data.shape, cdf, precision), data)


def test_large_cdfs_are_checked_where_a_symbol_depends_on_them():
    cdf, data = np.tile(np.arange(32001), (3, 1)), np.array([0, 31999, 777])
    encoded = te.range_encode(data, cdf, 15)
    assert encoded.numpy() == reference_encode(data, cdf, 15)
    np.testing.assert_array_equal(te.range_decode(encoded, [3], cdf, 15), data)
    cdf[2, 16000] = 5
    with pytest.raises(BAD_ARGUMENT, match=r"cdf\[2, 16000\] is 5; a CDF cannot fall"):
        te.range_encode(data, cdf, 15)


def test_ordinary_python_values():
    encoded = te.range_encode(np.uint8([2, 0, 1]), np.uint16(CDF), np.int64(4)).numpy()
    for form in (encoded, bytearray(encoded), memoryview(encoded)):
        for shape in ([3], (3,), tf.TensorShape([3]), [tf.constant(3)], np.array([3])):
            assert te.range_decode(form, shape, CDF, 4).numpy().tolist() == [2, 0, 1]
    assert te.range_decode(te.range_encode(2, CDF[0], 4), [], CDF[0], 4) == 2
    assert te.range_encode([], CDF, 4) == b""


def round_trip(data, cdf):
    return te.range_decode(te.range_encode(data, cdf, 4), tf.shape(data), cdf, 4)


def test_unknown_shapes():
    assert traced(round_trip, [0], CDF)([1, 2, 0], CDF).numpy().tolist() == [1, 2, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit int16"):
        traced(round_trip, [0], CDF)([65537], CDF)


def test_static_shapes():
    @tf.function(autograph=False)
    def check(data, cdf):
        assert te.range_encode(data, cdf, 4).shape == []
        assert round_trip(data, cdf).shape.as_list() == [None, 3]
        with pytest.raises(ValueError, match=r"shape \[1, 2\] to data of shape \[\?, 3\]"):
            te.range_encode(data, tf.zeros([1, 2, 4], tf.int32), 4)
        with pytest.raises(ValueError, match="precision is 17"):
            te.range_decode(b"", [1], cdf, 17)

    check.get_concrete_function(tf.TensorSpec([None, 3], tf.int16), tf.TensorSpec(None, tf.int32))


class RoundTrip(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.supports_jit = False

    def call(self, data):
        return round_trip(data, [CDF])


def serve(path, data):
    return tf.saved_model.load(path).serve(data).numpy().tolist()


def test_keras_model_and_its_export(tmp_path):
    data = np.int32([[0, 1, 2], [2, 2, 0]])
    model = keras.Sequential([keras.Input([3], dtype="int32"), RoundTrip()])
    np.testing.assert_array_equal(model.predict(data, verbose=0), data)
    model.export(str(tmp_path), verbose=False)
    assert in_fresh_process(serve, str(tmp_path), data) == data.tolist()


@pytest.mark.parametrize(
    ("data", "cdf", "precision", "message"),
    [
        ([0, 3], CDF, 4, r"data\[1\] is 3, but its CDF has the symbols 0 to 2"),
        ([-1], CDF, 4, r"data\[0\] is -1"),
        ([1], [[0, 8, 8, 16]], 4, "no width"),
        ([0.0], CDF, 4, "data must hold integers"),
        ([65536], CDF, 4, "does not fit int16"),
        ([0], [[0.0, 1.0]], 4, "cdf must hold integers"),
        ([0], [[1, 16]], 4, r"cdf\[0, 0\] is 1; a CDF must start at 0"),
        ([0, 0], [[0, 1, 16], [0, 9, 8]], 4, r"cdf\[1, 2\] is 8; a CDF cannot fall"),
        ([0], CDF, 3, "cannot exceed 8"),
        ([0], [[0]], 4, "last axis is 1"),
        ([0], 0, 4, "cdf is a scalar"),
        ([0], CDF[0], 4, r"cannot broadcast cdf of shape \[4\] to data of shape \[1\]"),
        ([0, 0, 0], CDF * 2, 4, r"cannot broadcast .* shape \[2\] to data of shape \[3\]"),
        ([0], CDF * 2, 4, "cannot broadcast"),
        ([0], CDF, 0, "precision"),
        ([0], CDF, 17, "precision is 17"),
        ([0], CDF, 4.0, "precision must be an integer"),
    ],
)
def test_bad_arguments(data, cdf, precision, message):
    with pytest.raises(BAD_ARGUMENT, match=message):
        te.range_encode(data, cdf, precision)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoded": [b""]}, "encoded must be a scalar"),
        ({"shape": 3}, "shape must be a vector"),
        ({"shape": [-1]}, "cannot be negative"),
        ({"shape": [1] * 300}, "300 axes"),
        ({"shape": [2**31 - 1] * 3, "cdf": [[CDF]]}, "too many elements"),
        ({"shape": [2**30] * 2, "cdf": [CDF]}, "memory"),
        ({"cdf": np.zeros([1, 0], np.int32)}, "last axis is 0"),
        ({"cdf": [[0, -(2**31), 16]]}, "cannot fall"),
        ({"cdf": [[0, 16]]}, "from 3 to"),
        ({"cdf": [[0, 8, 8, 16]]}, "must rise"),
        ({"cdf": [[0, 8, 15]]}, "must end at 16"),
        ({"precision": 2**32 + 4}, "precision"),
        ({"debug_level": 2}, "debug_level is 2"),
    ],
)
def test_raw_decoder_refuses(changes, message):
    arguments = {"encoded": b"", "shape": [3], "cdf": CDF, "precision": 4, **changes}
    for run in (lambda call: call, lambda call: tf.function(call, autograph=False)):
        with pytest.raises(BAD_ARGUMENT, match=message):
            run(lambda: ops.range_decode(**arguments))()


@pytest.mark.parametrize("size", [1, 100_000])
def test_streams_that_no_encoder_writes(size):
    for cdf in ([[0, 1, 2]], [[0, 0]], [np.arange(65537)]):
        with pytest.raises(tf.errors.DataLossError, match=r"decoded\[0\]"):
            te.range_decode(b"\xff\xff", [size], np.array(cdf), 16)
