"""The guard and the sections of docs/spec, for reference_decoder.py."""

import math

import numpy as np
from reference_notation import BitReader, Reader, fold, seal, wrap, zigzag

f32 = np.float32
WINDOW, COLUMNS, PER_STEP = 2**17, 251, f32(1000.37)


def term(n, c):
    return fold(seal(fold(seal(fold((c + seal(n)) % 2**32)))))


class Conditions:
    """Those of values of `shape`, as flat lists. Without `scale_range`, `scale` holds indexes."""

    def __init__(self, shape, scale_range, scale, loc=None, step=None, where=True):
        def flat(tensor):
            return np.broadcast_to(tensor, shape).ravel()

        self.where, self.last = flat(where).tolist(), None
        step = f32(1) if step is None else step
        self.loc, self.step = flat((f32(0) if loc is None else loc) / step), flat(f32(step))
        self.marks = flat(scale).tolist()
        if scale_range:
            low, high = f32(scale_range).view(np.int32).tolist()
            bits = flat(f32(scale / step)).view(np.int32)
            self.marks = ((np.clip(bits, low, high) - low + 2**19) >> 13).tolist()
            self.last = (high - low + 2**19) >> 20

    def index(self, i, shift=0):
        return self.marks[i] if self.last is None else min((self.marks[i] + shift) >> 7, self.last)

    def offset(self, i, value):
        if not self.where[i]:
            return 0
        log = f32(int(self.step[i].view(np.int32)) - 0x3F800000)
        slope = log * (f32(0.7) * f32(2.0**-23) * PER_STEP)
        parts = f32(value) * slope, f32(self.loc[i]) * PER_STEP
        return sum(int(np.clip(part, f32(-2e9), f32(2e9))) for part in parts)


def read_guard(reader, count):
    """The shift of each of `count` values, and the summary."""
    size, has_summary = divmod(reader.varint(), 2)
    summary, bits = reader.fixed(5 * has_summary), BitReader(reader.take(size))
    shifts, grade = [], 26
    while bits.left >= 8 or bits.rest:
        shift = bits.bits(5) - 16
        grade += zigzag(bits.number())
        assert 0 <= grade <= 26 and len(shifts) < count
        length = (16 + 8 * (grade % 2)) * 2 ** (grade // 2)
        shifts += [shift] * min(length, WINDOW - len(shifts) % WINDOW, count - len(shifts))
    return shifts + [0] * (count - len(shifts)), summary


def check_sketch(summary, offsets):
    columns = [0] * COLUMNS
    for i, offset in enumerate(offsets):
        row, column = divmod(i, COLUMNS)
        pick = term(row, 1)
        columns[column] += -offset if (term(pick % 1024 + column, 0) + (pick >> 31)) % 2 else offset
    drift = 0.01 * float(PER_STEP) * math.sqrt(max(len(offsets), 1))
    factor, squares = int(2**47 / (4 * drift * 18918)), 0
    for k in range(8):
        weights = (wrap(term(8 * column + k, 0), 32) >> 16 for column in range(COLUMNS))
        total = sum((w * factor >> 20) * c for w, c in zip(weights, columns, strict=True))
        distance = wrap(total - (summary >> 5 * k) % 32 * 2**27, 32)
        squares += (4 * max(abs(distance) / 2**27 - 0.5, 0)) ** 2
    assert squares <= 81, "the sketch is another"


def read_section(reader):
    """The summary, and for each segment its number of values and a reader of its bytes."""
    count = reader.varint()
    if count == 0:
        return 0, []
    size, summary = reader.varint() or count, reader.varint()
    sizes = (min(size, count - begin) for begin in range(0, count, size))
    return summary, [(each, Reader(reader.take(reader.varint()))) for each in sizes]
