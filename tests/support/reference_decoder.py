"""A decoder written from docs/spec alone, in plain Python. It asserts what the format says.

Tensors are flat lists. A float or a bool is given as its bits.
"""

import bisect
import functools
import itertools
import math
import struct
from fractions import Fraction
from typing import NamedTuple

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
# The bits of the fraction, the exponent's bias, and the largest finite magnitude.
FLOATS = {
    "float8_e4m3fn": (3, 7, 0x7E),
    "float8_e5m2": (2, 15, 0x7B),
    "float16": (10, 15, 0x7BFF),
    "bfloat16": (7, 127, 0x7F7F),
    "float32": (23, 127, 0x7F7FFFFF),
    "float64": (52, 1023, 0x7FEFFFFFFFFFFFFF),
}
TYPES = [*INTEGERS, "bool", *FLOATS]
SIZES = dict(zip(TYPES, [1, 1, 2, 2, 4, 4, 8, 8, 1, 1, 1, 2, 2, 4, 8], strict=True))
BLOCK = 4096
NO_MODEL, GIVEN, CARRIED = range(3)


# Notation


def crc32c(data, crc=0):
    crc ^= 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def seal(crc):
    return crc * 0x9E3779B1 % 2**32


def fold(x):
    return x ^ x >> 16


def digest(checks):
    starts = ((check + seal(n)) % 2**32 for n, check in enumerate(checks))
    return sum(fold(seal(fold(seal(fold(x))))) for x in starts) % 2**32


def zigzag(code):
    return code // 2 if code % 2 == 0 else -(code + 1) // 2


def wrap(number, bits):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def little(size, *numbers):
    return b"".join(number.to_bytes(size, "little") for number in numbers)


class Reader:
    def __init__(self, data):
        self.data, self.place = data, 0

    def take(self, size):
        self.place += size
        assert self.place <= len(self.data)
        return self.data[self.place - size : self.place]

    def fixed(self, size, signed=False):
        return int.from_bytes(self.take(size), "little", signed=signed)

    def varint(self, ninth_byte_is_whole=False):
        number = 0
        for shift in range(0, 63, 7):
            byte = self.fixed(1)
            if byte < 128 or (shift == 56 and ninth_byte_is_whole):
                return number + (byte << shift)
            number += byte - 128 << shift
        raise AssertionError("a varint of ten bytes")

    def padding(self):
        assert self.fixed(self.place % 2) == 0

    def rest(self):
        return self.data[self.place :]


# Tables and carried models


class Bin(NamedTuple):
    first: int
    low: int
    high: int
    count: int


class Table:
    """Its owners are the escape, which is None, and then the bins."""

    def __init__(self, precision, bins, offset=0, width=0):
        self.precision, self.bins, self.offset, self.width = precision, bins, offset, width
        counts = [each.count for each in bins]
        counts.insert(0, 2**precision - sum(counts))
        assert 12 <= precision <= 16 and min(counts) >= 1
        self.has_raw_bits = any(each.high > each.low for each in bins)
        self.starts = [0, *itertools.accumulate(counts)]
        likeliest = counts.index(max(counts[1:]), 1) if bins else 0
        self.anchor, self.turn = bins[likeliest - 1].first if bins else 0, self.starts[likeliest]

    def owner(self, slot):
        """The owner, its start and its count."""
        i = bisect.bisect_right(self.starts, slot) - 1
        return self.bins[i - 1] if i else None, self.starts[i], self.starts[i + 1] - self.starts[i]

    def of_escape_code(self, code):
        d, kind = divmod(code, 3)
        return [self.offset + self.width + d, self.offset - 1 - d, self.offset + d][kind]


def read_tables(data):
    """For each table: its precision, its offset and its counts."""
    reader = Reader(data)
    assert reader.take(2) == b"\xe4\x01"
    tables = []
    for _ in range(reader.varint()):
        precision, offset, width = reader.fixed(1), zigzag(reader.varint()), reader.varint()
        counts = []
        while len(counts) < width:
            counts.append(reader.varint())
            if counts[-1] == 0:
                counts += [0] * reader.varint()
        assert len(counts) == width
        tables.append((precision, offset, counts))
    assert reader.rest() == little(4, crc32c(data[:-4]))
    return tables


@functools.cache
def given_model(data):
    model = {}
    for index, (precision, offset, counts) in enumerate(read_tables(data)):
        bins = [Bin(value, 0, 0, count) for value, count in enumerate(counts, offset) if count]
        model[index] = Table(precision, bins, offset, len(counts))
    return model


class BitReader:
    def __init__(self, data):
        self.rest, self.left = int.from_bytes(data, "little"), 8 * len(data)

    def bits(self, n):
        taken, self.rest, self.left = self.rest & 2**n - 1, self.rest >> n, self.left - n
        assert self.left >= 0
        return taken

    def number(self, order=0):
        width = 0
        while self.bits(1) == 0:
            width += 1
        assert width + order <= 64
        top = 2 ** (width - 1) + self.bits(width - 1) if width else 0
        return top * 2**order + self.bits(order)

    def column(self, size):
        order = self.number() - 1 if size else -1
        return [self.number(order) if order >= 0 else 0 for _ in range(size)]


def carried_table(reader, key_bits):
    size = reader.number()
    if size == 0:
        return Table(12, [])
    precision, low = 12 + reader.number(), reader.number()
    high, place = low + reader.number(), zigzag(reader.number())
    lows, highs, gaps = (reader.column(size - 1) for _ in range(3))
    order, count, bins = reader.number(), 0, []
    for i in range(size):
        if i > 0:
            last = bins[-1].first + 2**high - 1
            low, high = low + zigzag(lows[i - 1]), high + zigzag(highs[i - 1])
            place = (last >> high) + 1 + gaps[i - 1]
        first, count = place * 2**high, count + zigzag(reader.number(order))
        assert 0 <= low <= high < key_bits and first == wrap(first, key_bits)
        bins.append(Bin(first, low, high, count))
    return Table(precision, bins)


def carried_model(data, key_bits):
    reader, model, index = BitReader(data), {}, -1
    for _ in range(reader.number() + 1):
        index += reader.number() + 1
        model[index] = carried_table(reader, key_bits)
    assert reader.left < 8 and reader.rest == 0
    return model


# Keys


class Cells:
    def __init__(self, dtype, tolerance):
        self.fraction_bits, self.bias, self.largest = FLOATS[dtype]
        self.sign, self.tolerance = 2 ** (8 * SIZES[dtype] - 1), Fraction(tolerance)
        # Runs of equal cells: the first one's number, what it decodes to, and their size.
        self.runs, cell, m = [(0, 0, 1)], 1, self.reach(0) + 1
        while m <= self.largest and self.value(m + 1) - self.value(m) <= self.tolerance:
            size = self.reach(self.reach(m)) + 1 - m
            exponent_end = min((m | 2**self.fraction_bits - 1), self.largest) + 1
            count = max((exponent_end - m) // size, 1)
            self.runs.append((cell, self.reach(m), size))
            cell, m = cell + count, m + count * size
        self.runs.append((cell, m, 1))  # From here on, each magnitude reaches only itself.

    def value(self, m):
        exponent, fraction = divmod(m, 2**self.fraction_bits)
        significand = fraction + (2**self.fraction_bits if exponent else 0)
        return significand * Fraction(2) ** (max(exponent, 1) - self.bias - self.fraction_bits)

    def reach(self, m):
        bound = self.value(m) + self.tolerance
        return m + bisect.bisect_right(range(m, self.largest + 1), bound, key=self.value) - 1

    def bits(self, key):
        cell, decoded, size = self.runs[bisect.bisect_left(self.runs, (abs(key) + 1,)) - 1]
        magnitude = decoded + (abs(key) - cell) * size
        assert magnitude < self.sign
        return magnitude + (self.sign if key < 0 else 0)


# Streams


class Header:
    def __init__(self, reader, tables):
        assert reader.fixed(1) == 0xE5
        self.version, flags, rank = reader.fixed(1), reader.fixed(1), reader.fixed(1)
        self.shape = [reader.varint() for _ in range(rank)]
        self.chunk_shape = [reader.varint() if flags & 16 else max(n, 1) for n in self.shape]
        assert all(1 <= a <= max(b, 1) for a, b in zip(self.chunk_shape, self.shape, strict=True))
        assert math.prod(filter(None, self.shape)) < 2**63
        if self.version == 1:
            assert flags < 32
            self.dtype, self.source, self.tolerance = TYPES[flags & 7], GIVEN, None
            if flags & 8:
                tables = reader.take(reader.varint())
            else:
                assert reader.take(4) == tables[-4:]
            self.check = crc32c(reader.data[: reader.place] + tables[-4:])
        else:
            assert self.version == 2 and flags & 15 < 15 and flags >> 5 & 3 <= CARRIED
            self.dtype, self.source = TYPES[flags & 15], flags >> 5 & 3
            self.tolerance = struct.unpack("<d", reader.take(8))[0] if flags & 128 else None
            if self.source == GIVEN:
                assert reader.take(4) == tables[-4:] and self.dtype in INTEGERS
            if self.source == CARRIED:
                carried = reader.take(reader.varint())
            self.check = seal(crc32c(reader.data[: reader.place]))
        assert reader.fixed(4) == self.check

        self.key_size = min(SIZES[self.dtype], 4 if self.source == GIVEN else 8)
        self.key_bits = 64 if self.key_size == 8 else 32
        self.signed_keys = self.key_size >= 4 or bool(self.tolerance) or self.dtype[0] == "i"
        self.model = {}
        if self.source != NO_MODEL:
            given = self.source == GIVEN
            self.model = given_model(tables) if given else carried_model(carried, self.key_bits)
        self.indexed = max(self.model, default=0) > 0
        self.has_raw_bits = any(table.has_raw_bits for table in self.model.values())
        if self.tolerance is not None:
            assert self.dtype in FLOATS and 0 < self.tolerance < math.inf
            self.cells = Cells(self.dtype, self.tolerance)

    def value(self, key):
        if self.tolerance:
            return self.cells.bits(key)
        bits = 1 if self.dtype == "bool" else 8 * SIZES[self.dtype]
        value = wrap(key, bits) if self.dtype[0] == "i" else key % 2**bits
        assert value == key or (bits >= 32 and self.source != GIVEN)
        return value


class StoredKeys:
    def __init__(self, header, reader):
        self.header, self.reader = header, reader

    def block(self, indexes):
        return [self.reader.fixed(self.header.key_size, self.header.signed_keys) for _ in indexes]

    def finish(self):
        self.reader.padding()


class CodedKeys:
    def __init__(self, header, reader, head):
        self.header, self.reader, self.side = header, reader, Reader(reader.take(head // 8))
        assert header.model and head % 8 <= (5 if header.version == 1 else 6)
        if header.version > 1:
            reader.padding()
        self.states = [reader.fixed(4) for _ in range(2 ** (head % 8))]
        assert min(self.states) >= 2**16

    def state(self, i):
        return self.states[i % len(self.states)]

    def set_state(self, i, state):
        refilled = state if state >= 2**16 else state * 2**16 + self.reader.fixed(2)
        self.states[i % len(self.states)] = refilled

    def block(self, indexes):
        floor = self.side.fixed(1) if self.header.has_raw_bits else 0
        assert set(indexes) <= set(self.header.model)
        tables, bins = [self.header.model[index] for index in indexes], []
        for i, table in enumerate(tables):
            above, slot = divmod(self.state(i), 2**table.precision)
            owner, start, count = table.owner(slot)
            self.set_state(i, count * above + slot - start)
            bins.append(owner)
        keys = [
            each.first if each else self.escaped(t) for each, t in zip(bins, tables, strict=True)
        ]
        for skipped, (i, each) in itertools.product((0, 16, 32, 48), enumerate(bins)):
            if each and each.high > (lowest := max(each.low, floor) + skipped):
                above, raw = divmod(self.state(i), 2 ** min(each.high - lowest, 16))
                keys[i] += raw * 2**lowest
                self.set_state(i, above)
        return keys

    def escaped(self, table):
        if self.header.version == 1:
            value = table.of_escape_code(self.side.varint())
            assert value == wrap(value, 32)
            return value
        distance = self.side.varint(ninth_byte_is_whole=True)
        return wrap(table.anchor + zigzag(distance), self.header.key_bits)

    def finish(self):
        assert set(self.states) == {2**16} and not self.side.rest()


def chunk_check(header, number, message, checksums):
    if header.version == 1:
        checksums = little(4, *checksums) if header.indexed else b""
        return crc32c(little(8, number) + message + checksums, header.check)
    return seal(crc32c(message + little(8, number) + little(4, digest(checksums)), header.check))


def decode_chunk(header, number, chunk, places, indexes, where):
    """The key of each of the places that is inside `where`."""
    reader = Reader(chunk)
    check, head = reader.fixed(4), reader.varint()
    stored = head == 7 and header.version > 1
    source = StoredKeys(header, reader) if stored else CodedKeys(header, reader, head)
    keys, checksums = {}, []
    for begin in range(0, len(places), BLOCK):
        block = places[begin : begin + BLOCK]
        kept = [i for i, place in enumerate(block) if where is None or where[place]]
        picks = [indexes[block[i]] if header.indexed else 0 for i in kept]
        checksum = crc32c(little(2, *picks)) if header.indexed else 0
        if len(kept) < len(block):
            checksum = crc32c(little(2, *kept), (checksum + 1) % 2**32)
        checksums.append(checksum)
        keys.update(zip((block[i] for i in kept), source.block(picks), strict=True))
    source.finish()
    assert not reader.rest() and check == chunk_check(header, number, chunk[4:], checksums)
    return keys


def chunk_places(shape, chunk_shape):
    """For each chunk, the row-major places of its values."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    cuts = [
        [range(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, chunk_shape, strict=True)
    ]
    for box in itertools.product(*cuts):
        yield [sum(map(int.__mul__, place, strides)) for place in itertools.product(*box)]


def read_chunks(header, reader, count):
    if count > 1:
        stream_digest = reader.fixed(4) if header.version > 1 else None
        width = reader.fixed(1)
        ends = [reader.fixed(width) for _ in range(count)]
        assert width == (ends[-1].bit_length() + 7) // 8
    if header.version > 1:
        reader.padding()
    body = reader.rest()
    if count <= 1:
        assert count or not body
        return [body] * count
    chunks = [body[start:end] for start, end in itertools.pairwise([0, *ends])]
    checks = [Reader(chunk).fixed(4) for chunk in chunks]
    assert ends[-1] == len(body) and stream_digest in (None, digest(checks))
    return chunks


def decode(stream, tables=None, indexes=None, where=None):
    """The type's name, the shape and the values, which are 0 outside `where`."""
    assert stream.endswith(b"\xe5")
    reader = Reader(stream[:-1])
    header = Header(reader, tables)
    places = list(chunk_places(header.shape, header.chunk_shape))
    values = [0] * math.prod(header.shape)
    for number, chunk in enumerate(read_chunks(header, reader, len(places))):
        keys = decode_chunk(header, number, chunk, places[number], indexes, where)
        for place, key in keys.items():
            values[place] = header.value(key)
    return header.dtype, header.shape, values


# Bare strings and packs


class IntervalDecoder:
    def __init__(self, code):
        self.bytes = itertools.chain(code, itertools.repeat(0))
        self.offset = int.from_bytes(bytes(itertools.islice(self.bytes, 8)), "big")
        self.range = 2**64 - 1

    def peek(self, total):
        self.unit = self.range // total
        return min(self.offset // self.unit, total - 1)

    def take(self, start, count):
        self.offset, self.range = self.offset - self.unit * start, self.unit * count
        while self.range < 2**56:
            self.offset = (self.offset * 256 + next(self.bytes)) % 2**64
            self.range *= 256

    def bit(self):
        bit = self.peek(2)
        self.take(bit, 1)
        return bit


def decode_bare(string, tables, indexes):
    """One value for each index."""
    model, decoder, values = given_model(tables), IntervalDecoder(string), []
    for table in map(model.get, indexes):
        total = 2**table.precision
        owner, start, count = table.owner((decoder.peek(total) + table.turn) % total)
        decoder.take((start - table.turn) % total, count)
        if owner:
            values.append(owner.first)
            continue
        n, m = 0, 1
        while n < 33 and decoder.bit():
            n += 1
        for _ in range(n):
            m = 2 * m + decoder.bit()
        values.append(min(max(table.of_escape_code(m - 1), -(2**31)), 2**31 - 1))
    return values


def unpack(data, tag=b""):
    assert len(data) >= 7 and data[:2] == b"\xe9\x01" and data[-1] == 0xE9
    reader, strings, check = Reader(data[2:-5]), [], 0
    while reader.rest():
        strings.append(reader.take(reader.varint()))
    for string in [tag, *strings]:
        half = len(string) // 2
        check = seal(crc32c(little(8, len(string)) + string[:half], check))
        check = seal(crc32c(string[half:], check))
    assert data[-5:-1] == little(4, check)
    return strings
