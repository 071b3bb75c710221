"""Small tensors that lead the encoder to each part of a plan."""

import ml_dtypes  # noqa: F401 (gives NumPy the names of its types)
import numpy as np
import reference_decoder as reference

PARTS = {
    *("differences", "ranks", "base", "unused base", "interpolation"),
    *("bins", "raw bits", "two words of raw bits", "tree", "floors"),
    *("keep", "zigzag", "rotate"),
    *("places", "places with bins", "indexes", "groups", "neighbours", "exponents"),
}


def as_list(values):
    """As the reference decoder has them."""
    if values is None:
        return None
    bits = values if values.dtype.kind in "iu" else values.view(f"u{values.itemsize}")
    return bits.ravel().tolist()


def parts_of(data):
    reader = reference.Reader(data[:-1])
    if data[2] >> 5 & 3 != reference.PLANNED:
        return set()
    header = reference.Header(reader, None)
    plan, split = header.plan, header.plan.split
    count = len(reference.chunk_boxes(header.shape, header.chunk_shape))
    messages = [message for _, message in reference.read_chunks(header, reader, count)]
    has = {
        "differences": plan.axes and not plan.interpolation,
        "ranks": plan.ranks,
        "base" if plan.uses_base else "unused base": plan.has_base,
        "interpolation": plan.interpolation,
        "bins": plan.predicts and not split,
        "raw bits": split and split.most_raw > 0,
        "two words of raw bits": split and split.most_raw > 32,
        "tree": plan.tree,
        "floors": plan.tree and split.plain >= 8 and messages[-1][-1] > 1,
        ["keep", "zigzag", "rotate"][split.fold if split else 0]: split,
        "places" if split else "places with bins": plan.place_classes,
        ["", "groups", "neighbours", "exponents"][plan.signal]: plan.signal,
        "indexes": plan.by_index,
        "nested": any(message[0] == reference.NESTED for message in messages),
    }
    return {part for part, used in has.items() if used}


def field(*shape):
    return sum(np.sin(x / (9 + 4 * axis) + axis) for axis, x in enumerate(np.indices(shape)))


def samples(random):
    """For each name, the values and the options of `encode`."""

    def noise(*shape):
        return random.normal(size=shape)

    rounded, weights, few = np.float32(noise(4200)), noise(4200), np.float32(noise(200))
    rounded[4096:] = rounded[4096:].astype("bfloat16")
    jumps = random.choice([0, 10**6, -(3**20), 5**17], 300)
    return {
        "differences": (
            np.int16(field(20, 30) * 900 + noise(20, 30) * 3),
            {"chunk_shape": [12, 30]},
        ),
        "photo": (np.uint8(field(12, 14, 3) * 30 + 128 + noise(12, 14, 3)), {}),
        "jumps": (np.cumsum(jumps), {}),
        "times": (np.cumsum(np.int64(2 ** random.uniform(20, 50, 300))), {}),
        "ordered-floats": (field(15, 20), {}),
        "ranks": (
            np.float32(np.rint(field(30, 40) * 9 + noise(30, 40) / 2) / 7),
            {"chunk_shape": [20, 40]},
        ),
        "tree": (np.append(noise(600), [3e-7]).astype("bfloat16"), {}),
        "tree-float64": (np.abs(noise(300)), {}),
        "floors": (rounded, {}),
        "groups": (np.int16(noise(4200) * np.repeat(2.0 ** random.randint(0, 9, 42), 100)), {}),
        "places": (
            np.float16(noise(300, 14) * 2.0 ** (np.arange(14) % 7)),
            {"chunk_shape": [300, 9]},
        ),
        "places-bins": (np.float16(np.rint(noise(2100, 2) * 2) / [3, 7]), {}),
        "neighbours": (field(44, 100) + noise(44, 100) / 9 > 0.3, {}),
        "cells": (np.float16(field(20, 20)), {"tolerance": 0.01}),
        "interpolation": (np.float32(field(33, 50)), {"tolerance": 0.01, "chunk_shape": [33, 40]}),
        "interpolation-float64": (field(9, 12, 14), {"tolerance": 0.01}),
        "base": (
            (weights + noise(4200) / 300).astype("bfloat16"),
            {"base": weights.astype("bfloat16")},
        ),
        "base-cells": (
            np.float32(few + noise(200) / 30),
            {"base": few, "tolerance": 0.01, "chunk_shape": [120]},
        ),
        "base-unused": (np.int8(noise(80) * 3), {"base": np.int8(noise(80) * 50)}),
        "indexes": (
            np.float16(noise(200, 82) * 2.0 ** (np.arange(82) % 4)),
            {"indexes": np.arange(82, dtype=np.uint8), "chunk_shape": [200, 50]},
        ),
    }
