"""tests/vectors, through the library and through the decoder that is written from the text."""

import hashlib

import ml_dtypes  # noqa: F401 (gives NumPy the names of its types)
import numpy as np
import pytest
import reference_decoder as reference
import tensorflow as tf
from harness import DATA
from planned_samples import PARTS, as_list, parts_of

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


def check_stream(
    data, values, tables=None, indexes=None, base=None, bare=False, input=None, chunk_shape=""
):
    given = {"tables": tables and te.Tables(tables), "indexes": indexes, "base": base}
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
    expected = values.dtype.name, list(values.shape), as_list(values)
    assert reference.decode(data, tables, picks, base=as_list(base)) == expected


def check_damaged(data, message, tables=None, indexes=None, base=None):
    with pytest.raises(tf.errors.DataLossError, match=message.replace("_", " ")):
        te.decode(data, tables and te.Tables(tables), indexes=indexes, base=base)
    picks = None if indexes is None else flat(indexes, 99)
    with pytest.raises(AssertionError):
        reference.decode(data, tables, picks, base=as_list(base))


def check_damaged_pack(data, message, tag=""):
    with pytest.raises(tf.errors.DataLossError, match=message.replace("_", " ")):
        te.unpack(data, tag=tag)
    with pytest.raises(AssertionError):
        reference.unpack(data, tag.encode())


def check_tables(data, distribution=None, **arguments):
    constructor = distribution or ("from_pmf" if "pmf" in arguments else "from_data")
    assert getattr(te.Tables, constructor)(**arguments).data.numpy() == data


def check_conditional(data, distribution, scale_range, y_hat, y=None, bare=False, **given):
    scale_range, bare = numbers(scale_range, float), bool(bare)
    layer = getattr(te.layers, f"{distribution.title()}Conditional")
    layer = layer(scale_range=scale_range, dtype=y_hat.dtype.name)
    if y is not None:
        assert layer.compress(y[None], **given, bare=bare).numpy()[0] == data
    shape = y_hat.shape
    assert_same(layer.decompress([data], **given, shape=shape, bare=bare)[0], y_hat)

    step, where = given.get("step", 1), np.broadcast_to(given.get("where", True), shape)
    low, high = np.float32(scale_range).view(np.int32)
    bits = np.broadcast_to(np.float32(given["scale"] / step), shape).view(np.int32)
    indexes = (np.clip(bits, low, high) - low + 2**19) >> 20
    rungs = np.minimum(np.arange(low, high + 2**19 + 1, 2**20, dtype=np.int32), high)
    tables = getattr(te.Tables, distribution)(rungs.view(np.float32)).data.numpy()
    values = np.zeros_like(y_hat)
    if bare:
        values[where] = reference.decode_bare(data, tables, indexes[where].tolist())
    else:
        _, _, values.flat = reference.decode(data, tables, flat(indexes, shape), flat(where, shape))
    loc = given.get("loc", np.zeros_like(y_hat))
    loc = np.where(np.abs(loc) < np.finfo(y_hat.dtype).tiny, 0, loc)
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


def test_the_vectors_hold_every_part_of_a_plan():
    paths = [path for path in FOLDER.glob("v3/*.bin") if "given" not in path.name]
    assert set().union(*(parts_of(path.read_bytes()) for path in paths)) == {*PARTS, "nested"}


def as_version_2(data, tables):
    """Changes only the version byte, the header check, the stream digest and the chunks' checks."""
    reader = reference.Reader(data[:-1])
    header = reference.Header(reader, tables)
    end, count = reader.place, len(reference.chunk_boxes(header.shape, header.chunk_shape))
    chunks, old = reference.read_chunks(header, reader, count), bytearray(data)
    old[1] = 2
    header_check = reference.seal(reference.crc32c(old[: end - 4]))
    old[end - 4 : end] = reference.little(4, header_check)
    place, checks = len(data) - 1 - sum(4 + len(message) for _, message in chunks), []
    for check, message in chunks:
        # A CRC is linear, so the change in its start alone gives the change in its result.
        zeros = bytes(len(message) + 12)
        change = reference.crc32c(zeros, header.check) ^ reference.crc32c(zeros, header_check)
        checks.append(reference.seal(check * pow(reference.seal(1), -1, 2**32) % 2**32 ^ change))
        old[place : place + 4] = reference.little(4, checks[-1])
        place += 4 + len(message)
    if count > 1:
        old[end : end + 4] = reference.little(4, reference.digest(checks))
    return bytes(old)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("v2/given-*.bin")), ids=lambda path: path.stem)
def test_with_given_tables_only_the_version_and_the_checks_have_changed(path):
    vector = next(each for each in VECTORS if each[1] == f"data=v3/{path.name}")
    fields = dict(field.split("=") for field in vector[1:])
    data, tables = (parse(key, fields[key]) for key in ("data", "tables"))
    assert data[1] == 3 and as_version_2(data, tables) == path.read_bytes()


def test_the_writer_on_streams_too_long_to_keep():
    """These reach the default chunks, and the numbers of lanes that only long chunks have.

    The hash is that of version 2.
    """
    random, streams = np.random.RandomState(0), hashlib.sha256()
    for count, scales in [(5000, [40]), (9000, [9, 40]), (40_000, [0.11]), (2**19 + 3, [9])]:
        indexes = random.randint(0, len(scales), count)
        values = np.int32(random.randint(-9, 10, count) * np.float64(scales)[indexes] / 5)
        tables = te.Tables.gaussian(scales)
        data = te.encode(values, tables, indexes=indexes).numpy()
        streams.update(as_version_2(data, tables.data.numpy()))
    assert streams.hexdigest()[:16] == "a275ecbb19472919"
