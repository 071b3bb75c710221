"""Writes tests/vectors: `PYTHONPATH=python python tests/support/write_vectors.py`.

It rewrites the manifest and adds the files that are missing. It replaces none, since they stand for
what users have stored. Streams of versions 1 and 2 cannot be written again, so it only lists them.
"""

import struct
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy the names of its types)
import numpy as np
import reference_decoder as reference
from planned_samples import samples
from reference_decoder import crc32c, little, seal
from stepwise_reference import varints

import tf_entropy as te

FOLDER = Path(__file__).parents[1] / "vectors"
LEGEND = """\
# Samples of the formats in docs/spec. tests/support/write_vectors.py writes this file.
#
# A line is a kind and then key=value fields. A file's name is relative to this folder. A tensor is
# FILE:TYPE:SIZES, with its values little-endian in row-major order. A flag is 1 or absent.
#
# stream        `data` decodes to `values`; with `input`, encoding that gives just `data`
# damaged       decoding `data` is a data-loss error that holds `message`, with spaces for its _
# damaged_pack  the same, for unpacking
# tables        the constructor that takes the other fields gives `data`
# conditional   `data` decompresses to `y_hat`; with `y`, compressing that gives just `data`
# mixture       the same, for a mixture
#               With `passes`, both are about `put` and `get`, and `data` holds that one pass.
# pack          packing the files in `strings` gives `data`, and back
# stepwise      putting `symbols` gives `data`, and back
# range         range-coding `symbols` gives `data`, and back
# cdf           quantizing `pmf` gives `cdf`
"""
OLD = bytearray()  # Stands for the bytes of an older version.
lines = []
TENSORS = [path for path in FOLDER.glob("*/*") if path.suffix != ".bin"]
tensor_files = {path.read_bytes(): path.relative_to(FOLDER).as_posix() for path in TENSORS}


def keep(name, content):
    path = FOLDER / name
    if not path.exists():
        assert content is not OLD, f"{name} is lost"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    return name


def stored(name):
    return (FOLDER / f"{name}.bin").read_bytes()


def sizes(numbers):
    return ",".join(map(str, numbers))


def add(kind, name, data=None, **fields):
    """Lists a vector. Arrays go to files, which equal ones share."""
    if data is not None:
        content = data if isinstance(data, bytes | bytearray) else data.numpy()
        fields = {"data": keep(f"{name}.bin", content), **fields}
    words = [kind]
    for key, value in fields.items():
        if isinstance(value, np.ndarray | np.generic):
            content = value.tobytes()
            if content not in tensor_files:
                tensor_files[content] = keep(f"{name}.{key}", content)
            value = f"{tensor_files[content]}:{value.dtype.name}:{sizes(value.shape)}"
        if value is not None and value is not False:
            words.append(f"{key}={1 if value is True else value}")
    lines.append(" ".join(words))


def tables_in(file):
    return file and te.Tables((FOLDER / file).read_bytes())


def stream(name, values, tables, indexes=None, chunk_shape=None, bare=False):
    """Pins the writer too. Without tables nothing does, since the fitting is free to change."""
    data = te.encode(values, tables_in(tables), indexes=indexes, chunk_shape=chunk_shape, bare=bare)
    writer = {"input": values, "chunk_shape": chunk_shape and sizes(chunk_shape)}
    add("stream", name, data, values=values, tables=tables, indexes=indexes, bare=bare, **writer)


def given(name, values, tables, indexes=None, chunk_shape=None):
    add("stream", f"v2/given-{name}", OLD, values=values, tables=tables, indexes=indexes)
    stream(f"v3/given-{name}", values, tables, indexes, chunk_shape)


def carried(name, values, indexes=None):
    add("stream", f"v2/{name}", OLD, values=values, indexes=indexes)


def version_1():
    random = np.random.RandomState(0)
    indexes = random.randint(0, 3, (90, 120))
    values = random.randint(-9, 10, (90, 120)).astype(np.int64) * 7**indexes
    values[0, :2] = -(2**31), 2**31 - 1
    indexes, tables = np.uint8(indexes), "v1/tables.bin"
    add("tables", "v1/tables", OLD, distribution="logistic", scales=np.float32([3, 20, 150]))
    add("stream", "v1/scalar", OLD, values=np.uint8(200))
    empty = np.zeros((2, 0), np.int16)
    add("stream", "v1/empty", OLD, values=empty, tables=tables, indexes=np.uint8(0))
    for name, key in {"small": np.s_[0, :50], "wide": ..., "tiled": np.s_[:20, :30]}.items():
        add("stream", f"v1/{name}", OLD, values=values[key], tables=tables, indexes=indexes[key])
    add("stream", "v1/carried", OLD, values=values[:9], indexes=indexes[:9])


SCALES = np.float32([0.11, 0.7, 4, 60])
GAUSSIAN, ONE, GAPS = "tables/gaussian.bin", "tables/laplace.bin", "tables/pmf.bin"


def tables(random):
    for name, scales in {"gaussian": SCALES, "laplace": np.float32([3])}.items():
        made = getattr(te.Tables, name)(scales)
        add("tables", f"tables/{name}", made.data, distribution=name, scales=scales)
    pmf, offsets = np.float64([[1, 0, 0, 4, 4, 2], [0, 9, 1e-9, 1, 0, 0]]), np.int32([-3, 70000])
    add("tables", "tables/pmf", te.Tables.from_pmf(pmf, offsets).data, pmf=pmf, offsets=offsets)
    values, indexes = np.int16(random.binomial(40, 0.5, (100, 2))), np.uint8([2, 0])
    made = te.Tables.from_data(values, indexes)
    add("tables", "tables/counted", made.data, values=values, indexes=indexes)


def latents(random, *shape):
    indexes = np.uint8(random.randint(0, len(SCALES), shape))
    return np.int16(np.rint(random.normal(0, SCALES[indexes]))), indexes


def given_tables(random):
    given("scalar", np.int32(-5), ONE)
    given("empty", np.zeros((2, 0), np.int16), ONE)
    for count in (50, 300, 4200):
        values, indexes = latents(random, count)
        given(f"{count}", values, GAUSSIAN, indexes)
    values, indexes = latents(random, 10, 3, 21)
    given("tiled", values, GAUSSIAN, indexes, [4, 3, 16])
    given("channels", values, GAUSSIAN, indexes[0, 0])
    escapes = np.int64([0, 1] * 20 + [2**31 - 1, -(2**31), -1, -2, 3, -4, 70002, 70001])
    given("escapes", escapes, GAPS, np.uint8([0] * 46 + [1] * 2))
    for dtype, high in {"uint8": 256, "int16": 2**15, "uint64": 2**31}.items():
        half_noise = np.concatenate([np.zeros(21), random.randint(0, high, 20)]).astype(dtype)
        given(f"stored-{dtype}", half_noise, ONE, chunk_shape=[21])


def forge(flags, shape, fields, message, version=2, checksums=(0,)):
    """A stream of one chunk that is not indexed. Its checks are right, whatever it holds."""
    header = bytes([0xE5, version, flags, len(shape)]) + varints(*shape) + fields
    check = seal(crc32c(header))
    chunk_check = seal(
        crc32c(message + little(8, 0) + little(4, reference.digest(checksums)), check)
    )
    padding = bytes(len(header) % 2)
    return header + little(4, check) + padding + little(4, chunk_check) + message + b"\xe5"


def other_lanes(random):
    """The writer takes these numbers of lanes never, or only for long chunks."""
    values, data = np.int8(random.randint(-9, 10, 700)), stored("tables/laplace")
    table = reference.given_codebook(data)[0]
    owners = {each.first: (table.starts[i], each.count) for i, each in enumerate(table.bins, 1)}
    for log_lanes in (2, 4, 5, 6):
        states, words = [2**16] * 2**log_lanes, []
        for i, value in reversed(list(enumerate(values.tolist()))):
            (start, count), state = owners[value], states[i % len(states)]
            if state >> 32 - table.precision >= count:
                words, state = [state % 2**16, *words], state >> 16
            states[i % len(states)] = (state // count << table.precision) + state % count + start
        message = bytes([log_lanes, 0]) + little(4, *states) + little(2, *words)
        made = forge(reference.GIVEN << 5, values.shape, data[-4:], message)
        add("stream", f"v2/lanes-{len(states)}", made, values=values, tables=ONE)


def any_bits(random, dtype, count):
    return np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype)


def carried_codebooks(random):
    carried("scalar", np.float64(-0.0))
    carried("empty", np.zeros((0, 3), bool))
    carried("bool", random.rand(20, 15) < 0.1)
    for dtype in [*reference.INTEGERS, *reference.FLOATS]:
        values = random.normal(0, 1, 300)
        if dtype in reference.INTEGERS:
            values = np.int64(values * 2 ** (5 * np.dtype(dtype).itemsize - 2))
        values = values.astype(dtype)
        values[::100] = any_bits(random, dtype, 3)
        carried(f"{dtype}", values)
    for dtype in ("int8", "bfloat16", "uint32", "float64"):
        carried(f"noise-{dtype}", any_bits(random, dtype, 9))
    carried("constant", np.full((7, 40), 65535, np.uint16))
    carried("dictionary", random.choice(any_bits(random, "uint64", 9), 200))
    far = np.int64(random.randint(0, 4, 200))
    far[[5, 50, 150]] = -(2**63), 2**63 - 1, 2**31
    carried("extremes", far)
    carried("narrow-floats", random.normal(0, 1, 400).astype("bfloat16").astype("float32"))
    floors = np.int16(random.normal(0, 500, 4400))
    floors[4096:] &= -8
    carried("floors", floors)
    indexes = np.int16([30000, 2, 5])
    carried("channels", np.int32(random.normal([0, 9, -1e6], [1, 3e4, 2], (200, 3))), indexes)
    mixed = np.concatenate([random.poisson(1, (6, 50)), random.randint(0, 256, (1, 50))])
    carried("tiled", np.uint8(mixed))


def decoded(name, data, base=None):
    """Lists a stream whose values are not those that it was encoded from."""
    keep(f"{name}.bin", data)
    add("stream", name, data, values=te.decode(stored(name), base=base).numpy(), base=base)


def tolerances():
    cases = [(dtype, 300) for dtype in reference.FLOATS]
    for dtype, count in [*cases, ("float16", 9), ("float64", 9)]:
        decoded(f"v2/within-{dtype}-{count}", OLD)


def plans(random):
    for name, (values, options) in samples(random).items():
        data, base = te.encode(values, **options).numpy(), options.get("base")
        indexes = options.get("indexes")
        if "tolerance" in options:
            decoded(f"v3/{name}", data, base)
        else:
            add("stream", f"v3/{name}", data, values=values, base=base, indexes=indexes)
    for name in ("ranks", "interpolation"):
        updated = te.at(te.CompressedTensor(stored(f"v3/{name}")))[-1, -1].set(np.float32(np.inf))
        decoded(f"v3/{name}-nested", updated.data.numpy())


def bare_strings(random):
    values, indexes = latents(random, 5, 10)
    stream("bare/item", values, GAUSSIAN, indexes, bare=True)
    stream("bare/likeliest", np.int32([0, 70001] * 9), GAPS, np.uint8([0, 1] * 9), bare=True)
    escapes = np.int32([2**31 - 1, -(2**31), -1, 3, -4, 1])
    stream("bare/escapes", escapes, GAPS, np.uint8(0), bare=True)
    for name, data in {"noise": random.bytes(9), "ones": b"\xff" * 30}.items():
        values = np.int32(reference.decode_bare(data, stored("tables/laplace"), [0] * 90))
        add("stream", f"bare/{name}", data, values=values, tables=ONE, bare=True)


def one_pass(layer, y, model):
    return layer.put(te.StepEncoder(batch_shape=[1]), y[None], **model)[1].finish()[0]


def conditionals(random):
    def item(name, distribution, scale_range, y, bare=False, old=True, **model):
        layer = getattr(te.layers, f"{distribution.title()}Conditional")
        layer = layer(scale_range=scale_range, dtype=y.dtype.name)
        data = layer.compress(y[None], **model, bare=bare)[0]
        passes = one_pass(layer, y, model)
        model |= {"y": y, "y_hat": layer(y[None], **model)[0].numpy()[0]}
        fields = {"distribution": distribution, "scale_range": sizes(scale_range), "bare": bare}
        if old and not bare:
            add("conditional", f"layers/{name}", OLD, **fields, **model | {"y": None})
        if not bare:
            add("conditional", f"passes/{name}", passes, **fields, **model, passes=True)
        add("conditional", f"layers/{name}{'' if bare else '-v3'}", data, **fields, **model)

    usual, scale = (0.11, 256), np.float32(np.exp(random.uniform(-3, 6, (12, 5))))
    y, loc = np.float32(random.normal(0, scale)), np.float32([0.3, -1e-40, 0.5, -7, 1e4])
    item("gaussian", "gaussian", usual, y, scale=scale)
    item("laplace", "laplace", (0.5, 20), y, scale=scale, loc=loc)
    item("bare", "gaussian", usual, y, bare=True, scale=scale, where=scale < 9)
    step = np.float64([0.1, 1, 3, 0.7, 25])
    item("step", "logistic", usual, np.float64(y), scale=np.float64(scale), step=step)
    long, where = np.float32(random.normal(0, 2, (1410, 3))), random.rand(1410, 1) < 0.1
    item("where", "gaussian", usual, long, scale=np.float32([1, 2, 3]), where=where)
    item("where-none", "gaussian", (2, 2), y, scale=scale, where=scale < 0)
    # Scales at the edges that each shift gives, which take many runs.
    edges = np.float32(0.11).view(np.int32) + random.randint(0, 2**12, 600) * 2**13
    scale, y = np.int32(edges).view(np.float32), np.float32(random.normal(0, 1, 600))
    item("edges", "gaussian", usual, y, old=False, scale=scale, loc=y[::-1].copy())
    item("stored", "gaussian", usual, y[:99] * 1e8, old=False, scale=scale[:99], loc=y[:99])


def packs():
    strings = ["v2/given-300", "bare/likeliest", "tables/pmf", "bare/item"]
    for name, names, tag in [("none", [], None), ("tagged", strings, "model-7")]:
        data = te.pack([stored(each) for each in names], tag=tag or "")
        add("pack", f"pack/{name}", data, strings=",".join(f"{n}.bin" for n in names), tag=tag)


def other_coders(random):
    pmf = np.float32(random.rand(20, 19) ** 8 * (random.rand(20, 19) < 0.9))
    symbols = np.int32(random.randint(0, 19, 20))
    data = te.StepEncoder().put(symbols, pmf).finish()
    add("stepwise", "coders/stepwise", data, symbols=symbols, pmf=pmf)

    pmf = pmf[:2] / pmf[:2].sum(1, keepdims=True)
    for name, flags in {"kept": {"normalize": True, "keep_zeros": True}, "plain": {}}.items():
        cdf = te.pmf_to_quantized_cdf(pmf, 10, **flags).numpy()
        add("cdf", f"coders/{name}", pmf=pmf, precision=10, cdf=cdf, **flags)
    data = te.range_encode(symbols, cdf[:1], 10)
    add("range", "coders/range", data, symbols=symbols, cdf=cdf[:1], precision=10)

    y = np.float32(random.normal(0, 4, (20, 3)))
    y[0] = -1e6, 1e6, 40
    model = {key: np.float32(random.uniform(0.2, 5, (3, 2))) for key in ("scale", "loc", "weights")}
    options = {"step": np.float32([0.5, 1, 3]), "where": random.rand(20, 3) < 0.7}
    for name, given in {"gaussian": model, "logistic": model | options}.items():
        mixture(name, name, y, given, old=True)
    pixels = np.float32(random.binomial(9, 0.5, (20, 3)))
    mixture("bounded", "logistic", pixels.clip(3, 6), model | options, value_range=(3, 6))


def mixture(name, distribution, y, model, old=False, value_range=None):
    layer = getattr(te.layers, f"{distribution.title()}MixtureConditional")(value_range=value_range)
    fields = {"distribution": distribution, "value_range": value_range and sizes(value_range)}
    data = layer.compress(y[None], **model)
    fields |= {"y_hat": layer.decompress(data, **model).numpy()[0], **model}
    if old:
        add("mixture", f"coders/{name}", OLD, **fields)
    add("mixture", f"coders/{name}{'-v2' * old}", data[0], y=y, **fields)
    add("mixture", f"passes/mixture-{name}", one_pass(layer, y, model), y=y, **fields, passes=True)


def changed(data, place):
    return data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]


def refused(name, data, message, kind="damaged", **fields):
    add(kind, f"damaged/{name}", data, message=message.replace(" ", "_"), **fields)


def damaged():
    refused("empty", b"", "the stream is empty")
    refused("foreign", b"\x89PNG\r\n", "the stream is damaged, or is not from")
    for version, name in {"v1": "scalar", "v3": "photo", "v2": "bool"}.items():
        data = stored(f"{version}/{name}")
        refused(f"{version}-cut", data[:-3], "the stream is cut short, too long or damaged")
        refused(f"{version}-longer", data + b"\0", "the stream is cut short, too long or damaged")
        refused(f"{version}-header", changed(data, 2), "header's checksum does not match")
        refused(f"{version}-chunk", changed(data, -3), "chunk 0 of the stream is damaged")
    refused("version", data[:1] + b"\3" + data[2:], "header's checksum does not match")
    refused("newer", data[:1] + b"\x63" + data[2:], "format version 99")
    refused("stored", changed(stored("v2/noise-uint32"), -9), "chunk 0 of the stream is damaged")

    refused("overwritten", OLD, "its chunks do not belong together", tables=ONE)
    refused("indexes", OLD, "indexes differs", tables=GAUSSIAN, indexes=np.uint8(3))

    impossible = "header is malformed, or claims an impossible shape"
    one_key, floats = b"\7\2", reference.TYPES.index("float8_e5m2") | 128
    refused("type", forge(15, [], b"", one_key), impossible)
    refused("model", forge(3 << 5, [], b"", one_key), impossible)
    refused("shape", forge(0, [2**40, 2**40], b"", one_key), impossible)
    refused("tolerance", forge(floats, [], struct.pack("<d", np.nan), one_key), impossible)
    refused("bins", forge(reference.CARRIED << 5, [], b"\1\0", one_key), "carries is malformed")
    refused("bool", forge(reference.TYPES.index("bool"), [], b"", one_key), "value that is no bool")
    refused("cell", forge(floats, [], struct.pack("<d", 1e3), b"\7\x7f"), "value that is no float8")

    data, tag = stored("pack/tagged"), {"kind": "damaged_pack", "tag": "model-7"}
    refused("pack-foreign", stored("v2/bool"), "was not packed", **tag)
    refused("pack-version", changed(data, 1), "format version 5", **tag)
    refused("pack-cut", data[:-9], "cut short, too long or damaged", **tag)
    refused("pack-changed", changed(data, 20), "damaged, or was packed with another tag", **tag)
    refused("pack-tag", data, "was packed with another tag", kind="damaged_pack")


def damaged_plans():
    rows = np.int32([[0, 1, 2], [3, 4, 5]])
    old, new = (te.encode(x, tables_in(ONE), chunk_shape=[1, 3]).numpy() for x in (rows, -rows))
    reader = reference.Reader(old[:-1])
    _, last = reference.read_chunks(reference.Header(reader, stored("tables/laplace")), reader, 2)[
        1
    ]
    cut = -1 - len(last) - 4
    refused("v3-torn", new[:cut] + old[cut:], "chunk 1 of the stream is damaged", tables=ONE)
    refused("v3-base", stored("v3/base-unused"), "base differs", base=np.zeros(80, np.int8))
    for name in ("tree", "ranks-nested"):
        refused(f"v3-{name}", changed(stored(f"v3/{name}"), -9), "of the stream is damaged")

    def planned(bits, message):
        """One int16. The plan's bits are given in the order that they are read."""
        bits = bits.replace(" ", "")
        plan = little((len(bits) + 7) // 8, int(bits[::-1], 2))
        message += bytes(len(message) % 2)
        flags = reference.PLANNED << 5 | reference.TYPES.index("int16")
        return forge(flags, [1], bytes([len(plan)]) + plan, message, version=3, checksums=[])

    # No base, ranks or axes. A split keeps 8 plain bits, and its tree has two leaves.
    split, ranks = "0 1 1 1 1 00001000 1 1 1", "0 01 1 1 1 0 1"
    # A head, its padding, no more padding and a bitmap; then two planes, padding and a floor of 2.
    tree, message = f"{split} 0010 1 0010 1", bytes([0, 0, 0, 0, 5, 0, 0, 2])
    add("stream", "v3/one-leaf", planned(tree, message), values=np.int16([20]))
    refused("v3-lengths", planned(f"{split} 0010 1 0010 0010", message), "plan that the")
    refused(
        "v3-floor", planned(tree, message[:4] + bytes([0, 9])), "chunk 0 of the stream is damaged"
    )
    refused("v3-bitmap", planned(tree, changed(message, 3)), "chunk 0 of the stream is damaged")
    once = planned(ranks, b"\x0f" + te.encode(np.int16([7])).numpy())
    add("stream", "v3/one-nested", once, values=np.int16([7]))
    refused("v3-nested-twice", planned(ranks, b"\x0f" + once), "chunk 0 of the stream is damaged")


if __name__ == "__main__":
    version_1()
    seeded = [tables, given_tables, other_lanes, carried_codebooks, plans, bare_strings]
    for write in [*seeded, conditionals, other_coders]:
        write(np.random.RandomState(0))
    tolerances()
    packs()
    damaged()
    damaged_plans()
    (FOLDER / "manifest.txt").write_text("\n".join([LEGEND, *lines, ""]))
