"""tests/vectors, through the library and through the decoder that is written from the text."""

import hashlib

import ml_dtypes  # noqa: F401 (gives NumPy the names of its types)
import numpy as np
import pytest
import reference_decoder as reference
import stepwise_reference as writers
import tensorflow as tf
from harness import DATA
from planned_samples import PARTS, as_list, parts_of
from reference_latents import Conditions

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


def check_layer(layer, data, y_hat, y, passes, given, **options):
    if passes:
        encoder = layer.put(te.StepEncoder(batch_shape=[1]), y[None], **given)[1]
        assert encoder.finish().numpy()[0] == data
        made, decoder = layer.get(te.StepDecoder([data]), **given, shape=y_hat.shape)
        decoder.finish()
    else:
        assert y is None or layer.compress(y[None], **given, **options).numpy()[0] == data
        made = layer.decompress([data], **given, shape=y_hat.shape, **options)
    assert_same(made[0], y_hat)


def ladder(distribution, scale_range):
    low, high = np.float32(scale_range).view(np.int32)
    rungs = np.minimum(np.arange(low, high + 2**19 + 1, 2**20, dtype=np.int32), high)
    return getattr(te.Tables, distribution)(rungs.view(np.float32)).data.numpy()


def check_conditional(
    data, distribution, scale_range, y_hat, y=None, bare=False, passes=False, **given
):
    scale_range, shape = numbers(scale_range, float), y_hat.shape
    layer = getattr(te.layers, f"{distribution.title()}Conditional")
    layer = layer(scale_range=scale_range, dtype=y_hat.dtype.name)
    check_layer(layer, data, y_hat, y, passes, given, bare=bool(bare))

    tables, conditions = ladder(distribution, scale_range), Conditions(shape, scale_range, **given)
    indexes = [conditions.index(i) for i in range(y_hat.size)]
    values, where = np.zeros_like(y_hat), np.reshape(conditions.where, shape)
    if bare:
        values[where] = reference.decode_bare(data, tables, np.extract(where, indexes).tolist())
    elif passes:
        values.flat = reference.decode_table_passes(data, [(tables, conditions)])
    else:
        decoded = reference.decode(data, tables, indexes, conditions.where, conditions=conditions)
        values.flat = decoded[2]
    loc = given.get("loc", np.zeros_like(y_hat))
    loc = np.where(np.abs(loc) < np.finfo(y_hat.dtype).tiny, 0, loc)
    assert_same(np.where(where, values * given.get("step", 1) + loc, 0), y_hat)


def check_mixture(data, distribution, y_hat, y=None, value_range=None, passes=False, **given):
    value_range = value_range and numbers(value_range, float)
    layer = getattr(te.layers, f"{distribution.title()}MixtureConditional")
    check_layer(layer(value_range=value_range), data, y_hat, y, passes, given)

    step, where = given.get("step", np.float32([1])), given.get("where", True)
    values, shape = np.rint(y_hat / step), (*y_hat.shape, given["scale"].shape[-1])
    rows = given["scale"] / step[:, None], given["loc"] / step[:, None], given["weights"]
    rows = [np.broadcast_to(each, shape) for each in rows]
    model = (0.11, 256), getattr(writers, distribution.upper()), where, step, value_range
    if not passes:
        assert data == writers.mixture_stream(values, *rows, 256, 1, *model, version=data[1])
        return

    def stream(*layout):
        coded = writers.coded_mixtures(values, *rows, *model)
        section = writers.mixture_section(values.ravel(), *coded, *layout)
        return writers.envelope(0xEA, b"\0" + section + b"\0" + writers.range_code([]), 0)

    assert data == stream(0, 1)
    other_layout = te.StepDecoder([stream(23, 4)])
    made, _ = layer(value_range=value_range).get(other_layout, **given, shape=y_hat.shape)
    assert_same(made[0], y_hat)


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


def test_passes_of_two_layers_follow_the_specification():
    """They share a segment and its lanes, and have more values than a block."""
    random = np.random.RandomState(0)
    y, loc = np.float32(random.normal(0, 3, (2, 701, 4)))
    given = {"scale": np.abs(y[::-1]), "loc": loc, "step": np.float32(0.7), "where": loc < 2}
    bottleneck, conditional = te.layers.EntropyBottleneck(), te.layers.LaplaceConditional()
    bottleneck(y[None])
    bottleneck.median.assign([0.3, -1.2, 0, 4])
    median, usual = bottleneck.median.numpy(), conditional.scale_range
    _, encoder = bottleneck.put(te.StepEncoder(batch_shape=[1]), y[None])
    _, encoder = conditional.put(encoder, y[None], **given)
    passes = [
        (bottleneck.tables().data.numpy(), Conditions(y.shape, None, np.arange(4), median)),
        (ladder("laplace", usual), Conditions(y.shape, usual, **given)),
    ]
    expected = np.rint([y - median, np.where(given["where"], (y - loc) / given["step"], 0)])
    data = encoder.finish().numpy()[0]
    assert reference.decode_table_passes(data, passes) == expected.ravel().tolist()
    passes[1][1].loc = np.roll(passes[1][1].loc, 1)
    with pytest.raises(AssertionError, match="sketch"):
        reference.decode_table_passes(data, passes)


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
