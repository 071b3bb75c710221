"""Random calls of tensorflow-compression's ops, as plain Python values that either side can run.

They keep clear of the inputs on which that library hangs or aborts.
"""

from itertools import pairwise

import numpy as np
import tensorflow as tf


def draw_cdf(rng, precision, least=1, strict=True):
    total = 2**precision
    symbols = min(max(int(rng.choice([1, 2, 3, 8, 40, 300])), least), total)
    inner = rng.choice(np.arange(1, total), symbols - 1, replace=False) if symbols > 1 else []
    if not strict:
        inner = rng.integers(0, total, symbols - 1) >> rng.integers(0, precision)
    return [0, *sorted(map(int, inner)), total]


def draw_symbol(rng, cdf):
    """Mostly as likely as the CDF says, but rare symbols must occur too."""
    point = rng.integers(0, cdf[-1]) if rng.random() < 0.7 else min(rng.choice(cdf), cdf[-1] - 1)
    return int(np.searchsorted(cdf, point, "right")) - 1


def draw_shape(rng):
    if rng.random() < 0.1:
        return [int(rng.integers(0, 700))]
    return rng.integers(1, 6, rng.integers(0, 4)).tolist()


def draw_wide(rng, bits):
    largest = 2 ** int(rng.integers(0, bits + 1))
    return int(rng.integers(-largest, largest + 1))


def draw_handle(rng):
    tables = []
    for _ in range(rng.integers(1, 6)):
        precision = int(rng.integers(1, 17))
        tables.append([precision * int(rng.choice([-1, 1])), *draw_cdf(rng, precision, 1, False)])
    flat = [entry for table in tables for entry in table + table[-1:] * int(rng.integers(0, 3))]
    widest = max(map(len, tables))
    rows = [table + table[-1:] * (widest - len(table)) for table in tables]
    # In a vector, a header equal to the total before it would be taken for padding.
    ambiguous = any(a[-1] == b[0] for a, b in pairwise(tables))
    batch, calls = rng.integers(1, 4, rng.integers(0, 3)).tolist(), []
    for _ in range(rng.integers(1, 4)):
        shape, indexed = draw_shape(rng), rng.random() < 0.5
        size, coders = int(np.prod(shape)), int(np.prod(batch))
        in_turn = np.tile(np.arange(size) % len(tables), coders)
        index = rng.integers(0, len(tables), size * coders) if indexed else in_turn
        values = []
        for header, *cdf in (tables[number] for number in index):
            symbol = draw_symbol(rng, cdf)
            if header < 0 and symbol == len(cdf) - 2:
                beyond = draw_wide(rng, 29)
                symbol = beyond if beyond < 0 else symbol + beyond
            values.append(symbol)
        calls.append((shape, index.tolist() if indexed else None, values))
    lookup = rows if ambiguous or rng.random() < 0.5 else flat
    plain = all(table[0] > 0 for table in tables)
    return {"batch": batch, "lookup": lookup, "calls": calls, "takes_damage": plain}


def int32(values, shape):
    return tf.constant(np.array(values, np.int32).reshape(shape))


def encode_handle(ops, case):
    handle = ops.create_range_encoder(int32(case["batch"], [-1]), case["lookup"])
    for shape, index, values in case["calls"]:
        value = int32(values, case["batch"] + shape)
        if index is None:
            handle = ops.entropy_encode_channel(handle, value)
        else:
            handle = ops.entropy_encode_index(handle, int32(index, value.shape), value)
    return ops.entropy_encode_finalize(handle)


def decode_handle(ops, case, streams):
    handle = ops.create_range_decoder(tf.reshape(streams, case["batch"]), case["lookup"])
    values = []
    for shape, index, _ in case["calls"]:
        if index is None:
            handle, decoded = ops.entropy_decode_channel(handle, int32(shape, [-1]), tf.int32)
        else:
            index = int32(index, case["batch"] + shape)
            handle, decoded = ops.entropy_decode_index(handle, index, int32(shape, [-1]), tf.int32)
        values.append(decoded)
    return [*values, ops.entropy_decode_finalize(handle)]


def draw_range(rng):
    shape, precision = draw_shape(rng), int(rng.integers(1, 17))
    strict = rng.random() < 0.5
    row_shape = [size if rng.random() < 0.5 else 1 for size in shape]
    first = draw_cdf(rng, precision, 2, strict)
    mirrored = [first[-1] - bound for bound in reversed(first)]
    cdf = np.array([first, mirrored])[rng.integers(0, 2, row_shape)]
    rows = np.broadcast_to(cdf, [*shape, len(first)]).reshape(-1, len(first))
    return {
        "data": [draw_symbol(rng, row) for row in rows],
        "shape": shape,
        "cdf": (cdf.ravel().tolist(), cdf.shape),
        "attrs": (precision, int(strict)),
        "takes_damage": True,
    }


def encode_range(ops, case):
    data = tf.cast(int32(case["data"], case["shape"]), tf.int16)
    return ops.range_encode(data, int32(*case["cdf"]), *case["attrs"])


def decode_range(ops, case, streams):
    shape = int32(case["shape"], [-1])
    return [ops.range_decode(streams[0], shape, int32(*case["cdf"]), *case["attrs"])]


def draw_unbounded(rng):
    shape, precision, width = draw_shape(rng), int(rng.integers(1, 17)), int(rng.integers(1, 17))
    cdfs = [draw_cdf(rng, precision, 2) for _ in range(rng.integers(1, 5))]
    offset = rng.integers(-50, 50, len(cdfs)).tolist()
    index = rng.integers(0, len(cdfs), int(np.prod(shape))).tolist()
    bits = 31 // width * width - 3
    data = [
        offset[row] + (draw_symbol(rng, cdfs[row]) if rng.random() < 0.8 else draw_wide(rng, bits))
        for row in index
    ]
    cdf = [row + [7] * (max(map(len, cdfs)) - len(row)) for row in cdfs]
    rest = (cdf, list(map(len, cdfs)), offset, precision, width)
    return {"data": data, "index": index, "shape": shape, "rest": rest}


def encode_unbounded(ops, case):
    data, index = (int32(case[key], case["shape"]) for key in ("data", "index"))
    return ops.unbounded_index_range_encode(data, index, *case["rest"])


def decode_unbounded(ops, case, streams):
    index = int32(case["index"], case["shape"])
    return [ops.unbounded_index_range_decode(streams[0], index, *case["rest"])]


def draw_run_length(rng):
    shape, density = draw_shape(rng), rng.random() ** 2
    size = int(np.prod(shape))
    # The peer's encoder garbles some Rice codes that open with 57 zeros or more.
    runs = int(rng.choice([-1, rng.integers(0 if size < 57 else 4, 12)]))
    magnitudes = int(rng.choice([-1, rng.integers(0, 26)]))
    bits = 30 if magnitudes < 0 else magnitudes + 5
    data = [draw_wide(rng, bits) if rng.random() < density else 0 for _ in range(size)]
    attrs = (runs, magnitudes, bool(rng.random() < 0.5))
    return {"data": data, "shape": shape, "attrs": attrs}


def encode_run_length(ops, case):
    data = int32(case["data"], case["shape"])
    if case["attrs"] == (-1, -1, False):
        return ops.run_length_gamma_encode(data)
    return ops.run_length_encode(data, *case["attrs"])


def decode_run_length(ops, case, streams):
    shape = int32(case["shape"], [-1])
    if case["attrs"] == (-1, -1, False):
        return [ops.run_length_gamma_decode(streams[0], shape)]
    return [ops.run_length_decode(streams[0], shape, *case["attrs"])]


def draw_pmf(rng):
    precision = int(rng.integers(1, 17))
    size = int(rng.integers(2, min(2**precision, rng.choice([16, 100, 1000])) + 1))
    distance = np.abs(np.arange(size) - (size - 1) / 2) / rng.uniform(0.3, size)
    shapes = [rng.random(size) ** 8, rng.integers(0, 3, size), np.exp(-(distance**2))]
    pmf = shapes[rng.integers(0, 3)]
    total = rng.choice([1, 1, rng.uniform(0, 3)]) / max(pmf.sum(), 1e-30)
    return {"pmf": (pmf * total).tolist(), "precision": precision}


def encode_pmf(ops, case):
    return ops.pmf_to_quantized_cdf(tf.constant(case["pmf"], tf.float32), case["precision"])


def draw_round(rng):
    return {
        "inputs": (rng.standard_normal(rng.integers(0, 100)) * 10 ** rng.uniform(-2, 3)).tolist(),
        "dtype": str(rng.choice(["float32", "float16", "bfloat16"])),
        "step_size": 10 ** float(rng.uniform(-2, 2)),
        "seed": [draw_wide(rng, 30) for _ in range(rng.integers(1, 12))],
    }


def encode_round(ops, case):
    inputs = tf.cast(tf.constant(case["inputs"], tf.float32), case["dtype"])
    return ops.stochastic_round(inputs, case["step_size"], case["seed"])


FAMILIES = {
    "handle": (draw_handle, encode_handle, decode_handle),
    "range": (draw_range, encode_range, decode_range),
    "unbounded": (draw_unbounded, encode_unbounded, decode_unbounded),
    "run_length": (draw_run_length, encode_run_length, decode_run_length),
    "pmf": (draw_pmf, encode_pmf, None),
    "round": (draw_round, encode_round, None),
}


def values_of(case):
    """What decoding must give, flat."""
    if "calls" not in case:
        return [case["data"]]
    return [*(values for _, _, values in case["calls"]), [True] * int(np.prod(case["batch"]))]
