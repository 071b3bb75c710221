"""The plans of version 3 of streams, from docs/spec alone, for reference_decoder.py."""

import bisect
import itertools
import math
import struct
from typing import NamedTuple

from reference_notation import BLOCK, FLOATS, SIZES, wrap, zigzag

KEEP, ZIGZAG, ROTATE = range(3)
NO_SIGNAL, GROUPS, NEIGHBOURS, EXPONENTS = range(4)
GROUP, TREE_BLOCK = 32, 32768


class Split(NamedTuple):
    fold: int
    plain: int
    most_raw: int


def read_list(reader, most, low, high):
    size = reader.number()
    order = reader.number() if size else 0
    assert size <= most and order <= 63
    steps = [zigzag(reader.number(order)) for _ in range(size)]
    numbers = [wrap(total, 64) for total in itertools.accumulate(steps)]
    assert all(low <= number <= high for number in numbers)
    return numbers


def prefix_codes(lengths):
    """The symbol of each code, which is a string of 0 and 1."""
    assert all(1 <= n <= 24 for n in lengths) and sum(2 ** (24 - n) for n in lengths) == 2**24
    codes, used = {}, 0
    for length, symbol in sorted(zip(lengths, itertools.count())):
        codes[f"{used:024b}"[:length]] = symbol
        used += 2 ** (24 - length)
    return codes


def predict(evens, j):
    """The value after evens[j]."""
    n = len(evens)
    if n == 1:
        return evens[0]
    if j == n - 1:
        weights = {-1: -8, 0: 24}
    elif n == 2:
        weights = {0: 8, 1: 8}
    elif j == 0:
        weights = {0: 6, 1: 12, 2: -2}
    elif j == n - 2:
        weights = {-1: -2, 0: 12, 1: 6}
    else:
        weights = {-1: -1, 0: 9, 1: 9, 2: -1}
    return wrap(8 + sum(weight * evens[j + at] for at, weight in weights.items()), 32) >> 4


class Plan:
    def __init__(self, reader, dtype, shape, has_tolerance):
        self.dtype, self.key_bits = dtype, 8 * SIZES[dtype]
        self.has_float_keys = dtype in FLOATS and not has_tolerance
        self.read_prediction(reader, len(shape), has_tolerance)
        self.bits = 32 if self.interpolation else 16 if self.ranks else self.key_bits
        self.read_split(reader)
        self.place_classes, self.signal, self.thresholds = [], NO_SIGNAL, []
        self.by_index = False
        if not self.tree:
            self.read_context(reader, shape)
        assert reader.bits(reader.left % 8) == 0
        self.predicts = bool(self.uses_base or self.ranks or self.axes)
        self.has_residuals = bool(self.predicts or self.split or self.place_classes)

    def read_prediction(self, reader, rank, has_tolerance):
        self.has_base = reader.bits(1)
        self.uses_base = self.has_base and reader.bits(1)
        half = 2 ** (self.key_bits - 1)
        self.ranks = read_list(reader, 32768, -half, half - 1)
        assert not self.ranks or not (self.has_base or has_tolerance or self.key_bits == 8)
        self.axes, self.interpolation = read_list(reader, 4, 0, rank - 1), None
        if has_tolerance and reader.bits(1):
            exponent, radius = self.interpolation = zigzag(reader.number()), reader.number()
            assert abs(exponent) <= {"float32": 102, "float64": 998}.get(self.dtype, -1)
            assert radius <= 255 and self.axes and not self.has_base

    def read_split(self, reader):
        self.split = self.tree = None
        if not reader.bits(1):
            return
        fold, plain, most_raw = self.split = Split(*(reader.number() for _ in range(3)))
        assert fold <= ROTATE and (34 if self.bits == 64 else 0) <= plain + most_raw < self.bits
        if most_raw == 0 and reader.bits(1):
            self.first = reader.number()
            assert self.first < 2 ** min(self.bits - plain, 32)
            self.tree = prefix_codes(read_list(reader, 128, 1, 24))

    def read_context(self, reader, shape):
        self.place_classes = read_list(reader, 65536, 0, 63)
        if places := len(self.place_classes):
            self.place_axis = reader.number()
            self.by_index = self.place_axis == len(shape)
            if self.by_index:
                assert self.split and places <= 32768
            else:
                assert shape[self.place_axis :][:1] == [places]
        self.signal = reader.number() if self.split else NO_SIGNAL
        if self.signal != NO_SIGNAL:
            self.thresholds = read_list(reader, 63, 1, 2**31 - 1)
            assert self.signal <= EXPONENTS and self.thresholds == sorted(self.thresholds)
        assert self.signal != EXPONENTS or (self.has_base and self.dtype in FLOATS)
        if self.signal == NEIGHBOURS:
            self.row, self.column = reader.number(), reader.number()
            assert self.column + GROUP <= self.row < 2**31

    # Chunks with a split

    def classes_of_places(self, box, indexes):
        if self.by_index:
            return [self.place_classes[index] for index in indexes]
        return [
            self.place_classes[place[self.place_axis]] if self.place_classes else 0
            for place in itertools.product(*box)
        ]

    def block_sizes(self, count):
        size = BLOCK
        if self.signal == NEIGHBOURS:
            size = min(size, (self.row - self.column) // GROUP * GROUP)
        return [min(size, count - begin) for begin in range(0, count, size)]

    def plain_bits(self, data, count):
        """Those of each value, from the end of `data`, and the bytes before them."""
        sizes, plain, sign = self.block_sizes(count), self.split.plain, int(self.split.fold != KEEP)
        stored = len(sizes) if plain >= 8 and self.signal != NEIGHBOURS else 0
        floors = list(data[-stored:]) if stored else [0] * len(sizes)
        assert len(floors) == len(sizes) and (not stored or max(floors) <= plain - sign)
        widths = [[w for w in (32, 16, 8, 4, 2, 1) if plain - floor & w] for floor in floors]
        planes = sum((n * w + 7) // 8 for n, own in zip(sizes, widths, strict=True) for w in own)
        place = start = len(data) - (planes + stored + 1) // 2 * 2
        assert start >= 0
        found = []
        for n, own, floor in zip(sizes, widths, floors, strict=True):
            numbers, shift = [0] * n, 0
            for w in own:
                size = (n * w + 7) // 8
                plane, place = data[place : place + size], place + size
                for i in range(n):
                    if w >= 8:
                        part = int.from_bytes(plane[i * w // 8 : (i + 1) * w // 8], "little")
                    else:
                        part = (plane[i % size] >> i // size * w) % 2**w
                    numbers[i] += part << shift
                shift += w
            found += [(x >> sign << sign + floor) + x % 2**sign for x in numbers]
        return found, data[:start]

    def read_tree(self, reader, count):
        def node(code, n):
            if code in self.tree or n == 0:
                return [self.tree.get(code)] * n
            bitmap = reader.fixed((n + 7) // 8)
            assert bitmap < 2**n
            bits = f"{bitmap:0{n}b}"[::-1]
            children = {bit: iter(node(code + bit, bits.count(bit))) for bit in "01"}
            return [next(children[bit]) for bit in bits]

        pads, numbers, escape = reader.fixed(1), [], len(self.tree) - 1
        assert pads <= 1 and reader.fixed(pads) == 0
        for begin in range(0, count, TREE_BLOCK):
            leaves = node("", min(TREE_BLOCK, count - begin))
            numbers += [reader.varint() if i == escape else self.first + i for i in leaves]
        return numbers

    def read_lanes(self, lanes, indexes, places, base):
        """`indexes` are those of the codebook's tables, and `places` the classes of the places."""
        symbols, numbers, groups = [], [], []
        if self.signal == GROUPS:
            for size in self.block_sizes((len(places) + GROUP - 1) // GROUP):
                groups += lanes.block([indexes[0]] * size)
            groups = [total % 256 for total in itertools.accumulate(groups)]

        def class_of_signal(i):
            if self.signal == GROUPS:
                return 1 + groups[i // GROUP]
            signal = 0
            if self.signal == EXPONENTS:
                signal = base[i] % 2 ** (self.key_bits - 1) >> FLOATS[self.dtype][0]
            if self.signal == NEIGHBOURS:
                distances = self.row - self.column, self.row, self.row + self.column, 2 * self.row
                signal = sum(min(symbols[i - d], 255) for d in distances if i >= d)
            return bisect.bisect_right(self.thresholds, signal)

        for size in self.block_sizes(len(places)):
            classes = [
                places[i] + class_of_signal(i) for i in range(len(symbols), len(symbols) + size)
            ]
            own = [
                key % 2**32
                for key in lanes.block([indexes[min(c, len(indexes) - 1)] for c in classes])
            ]
            widths = [min(max(symbol // 8 - 1, 0), self.split.most_raw) for symbol in own]
            block = [symbol - 8 * n << n for symbol, n in zip(own, widths, strict=True)]
            for skipped, (i, n) in itertools.product((0, 16, 32, 48), enumerate(widths)):
                if n > skipped:
                    block[i] += lanes.raw_bits(i, min(n - skipped, 16)) << skipped
            symbols += own
            numbers += block
        return numbers

    def join(self, number, plain_bits):
        folded = ((number << self.split.plain) + plain_bits) % 2**self.bits
        rotated = (folded >> 1) + (folded % 2 << self.bits - 1)
        return wrap([folded, zigzag(folded), rotated][self.split.fold], self.bits)

    # From residuals to values

    def order(self, key):
        key = wrap(key, self.key_bits)
        flips = key < 0 and self.has_float_keys and self.predicts
        return key ^ 2 ** (self.key_bits - 1) - 1 if flips else key

    def restored(self, residuals, shape, base_keys):
        """The keys, as signed integers."""
        sums = list(residuals)
        for axis in self.axes:
            stride = math.prod(shape[axis + 1 :])
            for i in range(len(sums)):
                sums[i] += sums[i - stride] if i // stride % shape[axis] else 0
        if self.ranks:
            sums = [self.ranks[min(rank % 2**16, len(self.ranks) - 1)] for rank in sums]
        if self.uses_base:
            sums = [own + self.order(key) for own, key in zip(sums, base_keys, strict=True)]
        return list(map(self.order, sums))

    def interpolated(self, residuals, shape):
        """The bits of the floats."""
        exponent, radius = self.interpolation
        least, shape, halvings = radius // 2, list(shape), []
        for turn, axis in itertools.cycle(enumerate(self.axes, 1)):
            if all(shape[each] == 1 for each in self.axes):
                break
            if shape[axis] > 1:
                halvings.append((shape[axis], math.prod(shape[axis + 1 :]), 2 * radius + 1))
                shape[axis] = (shape[axis] + 1) // 2
            if turn == len(self.axes) and any(shape[each] > 1 for each in self.axes):
                radius = max(radius * 4 // 5, least)
        steps = iter(residuals)
        values = [wrap(next(steps) * (2 * radius + 1), 32) for _ in range(math.prod(shape))]
        for size, inner, step in reversed(halvings):
            slab, finer = (size + 1) // 2 * inner, []
            for begin in range(0, len(values), slab):
                lines = [values[begin + k : begin + slab : inner] for k in range(inner)]
                for place, evens in itertools.product(range(size), lines):
                    if place % 2 == 0:
                        finer.append(evens[place // 2])
                    else:
                        finer.append(wrap(predict(evens, place // 2) + next(steps) * step, 32))
            values = finer
        return [self.float_bits(value, exponent) for value in values]

    def float_bits(self, multiple, exponent):
        if self.dtype == "float64":
            return int.from_bytes(struct.pack("<d", multiple * 2.0**exponent), "little")
        value = struct.unpack("<f", struct.pack("<f", multiple))[0] * 2.0**exponent
        value = value if abs(value) < 2**128 else value * math.inf
        return int.from_bytes(struct.pack("<f", value), "little")
