"""A decoder written from docs/spec alone, in Python. It asserts what the format says.

Tensors are flat lists. A float or a bool is given as its bits.
"""

import bisect
import functools
import itertools
import math
import struct
from fractions import Fraction
from types import SimpleNamespace
from typing import NamedTuple

from reference_latents import check_sketch, read_guard, read_section
from reference_notation import (
    BLOCK,
    FLOATS,
    INTEGERS,
    SIZES,
    TYPES,
    BitReader,
    Reader,
    crc32c,
    digest,
    little,
    seal,
    wrap,
    zigzag,
)
from reference_plans import Plan

NO_CODEBOOK, GIVEN, CARRIED, PLANNED = range(4)
STORED, NESTED = 7, 15


# Tables and carried codebooks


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
def given_codebook(data):
    codebook = {}
    for index, (precision, offset, counts) in enumerate(read_tables(data)):
        bins = [Bin(value, 0, 0, count) for value, count in enumerate(counts, offset) if count]
        codebook[index] = Table(precision, bins, offset, len(counts))
    return codebook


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


def carried_codebook(data, key_bits):
    reader, codebook, index = BitReader(data), {}, -1
    for _ in range(reader.number() + 1):
        index += reader.number() + 1
        codebook[index] = carried_table(reader, key_bits)
    assert reader.left < 8 and reader.rest == 0
    return codebook


# Keys


class Cells:
    def __init__(self, dtype, tolerance):
        self.fraction_bits, self.bias, self.largest = FLOATS[dtype]
        self.sign, self.tolerance = 2 ** (8 * SIZES[dtype] - 1), Fraction(tolerance)
        # Runs of equal cells: the first one's number, what it decodes to, and their size.
        self.runs, cell, m = [(0, 0, 1)], 1, self.reach(0) + 1
        self.starts = [0, m]  # The first magnitude of each run.
        while m <= self.largest and self.value(m + 1) - self.value(m) <= self.tolerance:
            size = self.reach(self.reach(m)) + 1 - m
            exponent_end = min((m | 2**self.fraction_bits - 1), self.largest) + 1
            count = max((exponent_end - m) // size, 1)
            self.runs.append((cell, self.reach(m), size))
            cell, m = cell + count, m + count * size
            self.starts.append(m)
        self.runs.append((cell, m, 1))  # From here on, each magnitude reaches only itself.

    def value(self, m):
        exponent, fraction = divmod(m, 2**self.fraction_bits)
        significand = fraction + (2**self.fraction_bits if exponent else 0)
        return significand * Fraction(2) ** (max(exponent, 1) - self.bias - self.fraction_bits)

    def reach(self, m):
        bound = self.value(m) + self.tolerance
        return m + bisect.bisect_right(range(m, self.largest + 1), bound, key=self.value) - 1

    def key(self, bits):
        m = bits % self.sign
        run = bisect.bisect_right(self.starts, m) - 1
        cell, _, size = self.runs[run]
        cell += (m - self.starts[run]) // size if run else 0
        return -cell if bits >= self.sign else cell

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
        self.guarded = self.version > 2 and flags >> 5 == 4 + GIVEN
        if self.version == 1:
            assert flags < 32
            self.dtype, self.source, self.tolerance = TYPES[flags & 7], GIVEN, None
            if flags & 8:
                tables = reader.take(reader.varint())
            else:
                assert reader.take(4) == tables[-4:]
            self.check = crc32c(reader.data[: reader.place] + tables[-4:])
        else:
            assert self.version in (2, 3) and flags & 15 < 15
            self.dtype, self.source = TYPES[flags & 15], flags >> 5 & 3
            has_tolerance = flags & 128 and not self.guarded
            self.tolerance = struct.unpack("<d", reader.take(8))[0] if has_tolerance else None
            assert self.dtype == "int32" or not self.guarded
            if self.source == GIVEN:
                assert reader.take(4) == tables[-4:] and self.dtype in INTEGERS
            assert self.source != PLANNED or self.version > 2
            if self.source >= CARRIED:
                carried = reader.take(reader.varint())
            self.check = seal(crc32c(reader.data[: reader.place]))
        assert reader.fixed(4) == self.check

        if self.tolerance is not None:
            assert self.dtype in FLOATS and 0 < self.tolerance < math.inf
            self.cells = Cells(self.dtype, self.tolerance)

        self.plan = None
        if self.source == PLANNED:
            bits = BitReader(carried)
            self.plan = Plan(bits, self.dtype, self.shape, self.tolerance is not None)
            carried = carried[len(carried) - bits.left // 8 :]
        self.has_residuals = bool(self.plan and self.plan.has_residuals)
        self.splits = bool(self.plan and self.plan.split)
        own_size = min(SIZES[self.dtype], 4 if self.source == GIVEN else 8)
        self.own_keys_signed = own_size >= 4 or bool(self.tolerance) or self.dtype[0] == "i"
        self.key_size = self.plan.bits // 8 if self.has_residuals else own_size
        self.key_bits = 64 if self.key_size == 8 and not self.splits else 32
        self.signed_keys = self.own_keys_signed or self.has_residuals
        self.codebook = {}
        if self.source == GIVEN:
            self.codebook = given_codebook(tables)
        elif self.source == CARRIED or (self.plan and carried):
            self.codebook = carried_codebook(carried, self.key_bits)
        self.indexed = max(self.codebook, default=0) > 0 and not self.splits
        self.has_raw_bits = any(table.has_raw_bits for table in self.codebook.values())

    def key(self, value):
        return self.cells.key(value) if self.tolerance else value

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
    def __init__(self, header, reader, side, log_lanes):
        self.header, self.reader, self.side = header, reader, side
        assert log_lanes <= (5 if header.version == 1 else 6)
        self.states = [reader.fixed(4) for _ in range(2**log_lanes)]
        assert min(self.states) >= 2**16

    def state(self, i):
        return self.states[i % len(self.states)]

    def set_state(self, i, state):
        refilled = state if state >= 2**16 else state * 2**16 + self.reader.fixed(2)
        self.states[i % len(self.states)] = refilled

    def raw_bits(self, i, n):
        above, raw = divmod(self.state(i), 2**n)
        self.set_state(i, above)
        return raw

    def block(self, indexes):
        floor = self.side.fixed(1) if self.header.has_raw_bits else 0
        assert set(indexes) <= set(self.header.codebook)
        tables, bins = [self.header.codebook[index] for index in indexes], []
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
                keys[i] += self.raw_bits(i, min(each.high - lowest, 16)) * 2**lowest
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


def chunk_check(header, number, message, checksums, given=b""):
    if header.version == 1:
        checksums = little(4, *checksums) if header.indexed else b""
        return crc32c(little(8, number) + message + checksums, header.check)
    total = (crc32c(given) + digest(checksums)) % 2**32
    return seal(crc32c(message + little(8, number) + little(4, total), header.check))


def read_blocks(header, source, indexes, where):
    """The keys that are inside `where`, and the blocks' checksums."""
    keys, checksums = [], []
    for begin in range(0, len(where), BLOCK):
        block = where[begin : begin + BLOCK]
        kept = [i for i, inside in enumerate(block) if inside]
        picks = [indexes[begin + i] if header.indexed else 0 for i in kept]
        checksum = crc32c(little(2, *picks)) if header.indexed else 0
        if len(kept) < len(block):
            checksum = crc32c(little(2, *kept), (checksum + 1) % 2**32)
        checksums.append(checksum)
        keys += source.block(picks)
    source.finish()
    return keys, checksums


def read_message(header, reader, box, indexes, where, base):
    """The keys or the residuals, and the blocks' checksums."""
    head, plan = reader.varint(), header.plan
    if plan and (plan.split or plan.place_classes):
        indexes = plan.classes_of_places(box, indexes)
    if head == STORED and header.version > 1 and not header.guarded:
        return read_blocks(header, StoredKeys(header, reader), indexes, where)
    side = Reader(reader.take(head // 8))
    if header.version > 1:
        reader.padding()
    if header.guarded:
        read_guard(side, len(where))
        if head % 8 == STORED:
            assert not side.rest()
            return read_blocks(header, StoredKeys(header, reader), indexes, where)
    assert header.codebook or (header.splits and plan.tree)
    if not header.splits:
        return read_blocks(header, CodedKeys(header, reader, side, head % 8), indexes, where)
    plain_bits, rest = plan.plain_bits(reader.take(len(reader.rest())), len(where))
    reader = Reader(rest)
    if plan.tree:
        assert head == 0
        numbers = plan.read_tree(reader, len(where))
    else:
        lanes = CodedKeys(header, reader, side, head % 8)
        numbers = plan.read_lanes(lanes, sorted(header.codebook), indexes, base)
        lanes.finish()
    assert not reader.rest()
    return list(map(plan.join, numbers, plain_bits)), []


def decode_nested(header, stream, shape):
    dtype, own_shape, values = decode(stream.removesuffix(b"\0"), nested=True)
    assert (dtype, own_shape) == (header.dtype, shape)
    return values


def decode_chunk(header, number, check, message, box, indexes, where, base, nested):
    """The values that are inside `where`. The lists are those of the chunk alone."""
    plan, shape = header.plan, list(map(len, box))
    assert header.version == 1 or len(message) % 2 == 0
    if plan and (plan.ranks or plan.interpolation) and message[:1] == bytes([NESTED]):
        assert not nested and check == chunk_check(header, number, message, [])
        return decode_nested(header, message[1:], shape)
    size = SIZES[header.dtype]
    given = little(size, *(value % 2 ** (8 * size) for value in base))
    given += little(2, *indexes) if plan and plan.by_index else b""
    reader = Reader(message)
    keys, checksums = read_message(header, reader, box, indexes, where, base)
    assert not reader.rest() and check == chunk_check(header, number, message, checksums, given)
    if header.has_residuals:
        assert all(key == wrap(key, plan.bits) for key in keys)
        if plan.interpolation:
            return plan.interpolated(keys, shape)
        keys = plan.restored(keys, shape, list(map(header.key, base)))
        keys = [key if header.own_keys_signed else key % 2 ** (8 * size) for key in keys]
    return list(map(header.value, keys))


def chunk_boxes(shape, chunk_shape):
    """For each chunk, its range on each axis."""
    cuts = [
        [range(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, chunk_shape, strict=True)
    ]
    return list(itertools.product(*cuts))


def read_chunks(header, reader, count):
    """The check and the message of each."""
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
        return [(Reader(body).fixed(4), body[4:]) for _ in range(count)]
    chunks = [body[start:end] for start, end in itertools.pairwise([0, *ends])]
    mask = stream_digest if header.version > 2 else 0
    checks = [Reader(chunk).fixed(4) ^ mask for chunk in chunks]
    assert ends[-1] == len(body) and stream_digest in (None, digest(checks))
    return [(check, chunk[4:]) for check, chunk in zip(checks, chunks, strict=True)]


def decode(stream, tables=None, indexes=None, where=None, base=None, nested=False, conditions=None):
    """The type's name, the shape and the values, which are 0 outside `where`.

    A stream with guards takes its indexes from `conditions`.
    """
    assert stream.endswith(b"\xe5")
    reader = Reader(stream[:-1])
    header = Header(reader, tables)
    assert (base is not None) == bool(header.plan and header.plan.has_base)
    boxes = chunk_boxes(header.shape, header.chunk_shape)
    strides = [math.prod(header.shape[axis + 1 :]) for axis in range(len(header.shape))]
    values = [0] * math.prod(header.shape)
    for number, (check, message) in enumerate(read_chunks(header, reader, len(boxes))):
        box = boxes[number]
        places = [sum(map(int.__mul__, place, strides)) for place in itertools.product(*box)]
        own_indexes, own_base = ([x[i] for i in places] if x else [] for x in (indexes, base))
        inside = [where is None or where[i] for i in places]
        if header.guarded:
            start = Reader(message)
            shifts, summary = read_guard(Reader(start.take(start.varint() // 8)), len(places))
            own_indexes = list(map(conditions.index, places, shifts))
        own = decode_chunk(
            header, number, check, message, box, own_indexes, inside, own_base, nested
        )
        for place, value in zip(itertools.compress(places, inside), own, strict=True):
            values[place] = value
        if header.guarded:
            check_sketch(summary, [conditions.offset(i, values[i]) for i in places])
    return header.dtype, header.shape, values


def decode_table_passes(stream, passes):
    """The values of the section of tables. A pass is its tables and its `Conditions`."""
    assert stream[:2] == b"\xea\x01" and stream[-5:] == little(4, crc32c(stream[:-5])) + b"\xea"
    summary, segments = read_section(Reader(stream[2:-9]))
    sequence = ((tables, own, i) for tables, own in passes for i in range(len(own.where)))
    values, offsets = [], []
    for count, reader in segments:
        (shifts, _), check, head = read_guard(reader, count), reader.fixed(4), reader.varint()
        side, segment = Reader(reader.take(head // 8)), list(itertools.islice(sequence, count))
        indexes = [
            own.index(i, shift) if own.where[i] else 0xFFFF
            for (_, own, i), shift in zip(segment, shifts, strict=True)
        ]
        fingerprints = (Reader(tables[-4:]).fixed(4) for tables, _, _ in segment)
        of_tables = sum((2 * i + 1) * each for i, each in enumerate(fingerprints))
        assert check == (crc32c(little(2, *indexes)) + of_tables) % 2**32
        # One block, in which each value has a table of its own.
        codebook = {
            place: given_codebook(tables)[index]
            for place, ((tables, own, i), index) in enumerate(zip(segment, indexes, strict=True))
            if own.where[i]
        }
        header = SimpleNamespace(codebook=codebook, version=3, has_raw_bits=False, key_bits=32)
        coded = CodedKeys(header, reader, side, head % 8)
        keys = iter(coded.block(list(codebook)))
        coded.finish()
        assert not reader.rest()
        for _, own, i in segment:
            values.append(next(keys) if own.where[i] else 0)
            offsets.append(own.offset(i, values[-1]))
    assert next(sequence, None) is None
    check_sketch(summary, offsets)
    return values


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
    codebook, decoder, values = given_codebook(tables), IntervalDecoder(string), []
    for table in map(codebook.get, indexes):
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
