"""tests/vectors, through the library and through the decoder that is written from the text."""

import hashlib

import ml_dtypes  # noqa: F401 (gives NumPy the names of its types)
import numpy as np
import pytest
import reference_decoder as reference
import tensorflow as tf
from harness import DATA

import tf_entropy as te

FOLDER = DATA.parent / "vectors"
LINES = (FOLDER / "manifest.txt").read_text().splitlines()
VECTORS = [line.split() for line in LINES if line and not line.startswith("#")]


def numbers(text, kind=int):
    return [kind(each) for each in text.split(",") if each]


def parse(key, text):
    if key in ("data", "tables"):
        return (FOLDER / text).read_bytes()
    if ":" not in text:
        return text
    name, dtype, shape = text.split(":")
    return np.frombuffer((FOLDER / name).read_bytes(), dtype).reshape(numbers(shape))


def flat(tensor, shape):
    return np.broadcast_to(tensor, shape).ravel().tolist()


def assert_same(made, expected):
    made = np.asarray(made)
    assert (made.dtype, made.shape) == (expected.dtype, expected.shape)
    assert made.tobytes() == expected.tobytes()


def check_stream(data, values, tables=None, indexes=None, bare=False, input=None, chunk_shape=""):
    given = {"tables": tables and te.Tables(tables), "indexes": indexes}
    told = {"shape": values.shape, "bare": True} if bare else {}
    assert_same(te.decode(data, **given, dtype=values.dtype, **told), values)
    if input is not None:
        made = te.encode(input, **given, chunk_shape=numbers(chunk_shape) or None, bare=bool(bare))
        assert made.numpy() == data
    picks = flat(0 if indexes is None else indexes, values.shape)
    if bare:
        assert reference.decode_bare(data, tables, picks) == values.ravel().tolist()
        return
    backwards = (slice(None, None, -2),) * values.ndim + (...,)
    tensor = te.CompressedTensor(data, **given, dtype=values.dtype)
    assert_same(tensor[backwards], values[backwards])
    bits = values if values.dtype.kind in "iu" else values.view(f"u{values.itemsize}")
    expected = values.dtype.name, list(values.shape), bits.ravel().tolist()
    assert reference.decode(data, tables, picks) == expected


def check_damaged(data, message, tables=None, indexes=None):
    with pytest.raises(tf.errors.DataLossError, match=message.replace("_", " ")):
        te.decode(data, tables and te.Tables(tables), indexes=indexes)
    with pytest.raises(AssertionError):
        reference.decode(data, tables, None if indexes is None else flat(indexes, 99))


def check_damaged_pack(data, message, tag=""):
    with pytest.raises(tf.errors.DataLossError, match=message.replace("_", " ")):
        te.unpack(data, tag=tag)
    with pytest.raises(AssertionError):
        reference.unpack(data, tag.encode())


def check_tables(data, distribution=None, **arguments):
    constructor = distribution or ("from_pmf" if "pmf" in arguments else "from_data")
    assert getattr(te.Tables, constructor)(**arguments).data.numpy() == data


def check_conditional(data, distribution, scale_range, y, y_hat, bare=False, **given):
    scale_range, bare = numbers(scale_range, float), bool(bare)
    layer = getattr(te.layers, f"{distribution.title()}Conditional")
    layer = layer(scale_range=scale_range, dtype=y.dtype.name)
    assert layer.compress(y[None], **given, bare=bare).numpy()[0] == data
    assert_same(layer.decompress([data], **given, shape=y.shape, bare=bare)[0], y_hat)

    step, where = given.get("step", 1), np.broadcast_to(given.get("where", True), y.shape)
    low, high = np.float32(scale_range).view(np.int32)
    bits = np.broadcast_to(np.float32(given["scale"] / step), y.shape).view(np.int32)
    indexes = (np.clip(bits, low, high) - low + 2**19) >> 20
    rungs = np.minimum(np.arange(low, high + 2**19 + 1, 2**20, dtype=np.int32), high)
    tables = getattr(te.Tables, distribution)(rungs.view(np.float32)).data.numpy()
    values = np.zeros_like(y)
    if bare:
        values[where] = reference.decode_bare(data, tables, indexes[where].tolist())
    else:
        values.flat = reference.decode(data, tables, *(flat(x, y.shape) for x in (indexes, where)))[
            2
        ]
    loc = given.get("loc", np.zeros_like(y))
    loc = np.where(np.abs(loc) < np.finfo(y.dtype).tiny, 0, loc)
    assert_same(np.where(where, values * step + loc, 0), y_hat)


def check_mixture(data, distribution, y, y_hat, **given):
    layer = getattr(te.layers, f"{distribution.title()}MixtureConditional")()
    assert layer.compress(y[None], **given).numpy()[0] == data
    assert_same(layer.decompress([data], **given)[0], y_hat)


def check_pack(data, strings, tag=""):
    strings = [parse("data", name) for name in numbers(strings, str)]
    assert te.pack(strings, tag=tag).numpy() == data
    assert te.unpack(data, tag=tag).numpy().tolist() == strings
    assert reference.unpack(data, tag.encode()) == strings


def check_stepwise(data, symbols, pmf):
    assert te.StepEncoder().put(symbols, pmf).finish().numpy() == data
    made, decoder = te.StepDecoder(data).get(pmf)
    decoder.finish()
    assert_same(made, symbols)


def check_range(data, symbols, cdf, precision):
    assert te.range_encode(symbols, cdf, int(precision)).numpy() == data
    assert np.array_equal(te.range_decode(data, symbols.shape, cdf, int(precision)), symbols)


def check_cdf(pmf, precision, cdf, **flags):
    assert_same(te.pmf_to_quantized_cdf(pmf, int(precision), **dict.fromkeys(flags, True)), cdf)


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: "-".join(vector[:2]))
def test_vector(vector):
    kind, *fields = vector
    pairs = (field.split("=") for field in fields)
    globals()[f"check_{kind}"](**{key: parse(key, text) for key, text in pairs})


def test_the_writer_on_streams_too_long_to_keep():
    """These reach the default chunks, and the numbers of lanes that only long chunks have."""
    random, streams = np.random.RandomState(0), hashlib.sha256()
    for count, scales in [(5000, [40]), (9000, [9, 40]), (40_000, [0.11]), (2**19 + 3, [9])]:
        indexes = random.randint(0, len(scales), count)
        values = np.int32(random.randint(-9, 10, count) * np.float64(scales)[indexes] / 5)
        streams.update(te.encode(values, te.Tables.gaussian(scales), indexes=indexes).numpy())
    assert streams.hexdigest()[:16] == "a275ecbb19472919"
