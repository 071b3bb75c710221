"""A decoder written from docs/format.md alone, in plain Python. It asserts what the format says."""

import itertools
import math

TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def crc32c(data, crc=0):
    crc ^= 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


class Reader:
    def __init__(self, data):
        self.data, self.place = data, 0

    def take(self, size):
        self.place += size
        assert self.place <= len(self.data)
        return self.data[self.place - size : self.place]

    def fixed(self, size):
        return int.from_bytes(self.take(size), "little")

    def varint(self):
        byte = self.fixed(1)
        return byte if byte < 128 else byte - 128 + 128 * self.varint()

    def rest(self):
        return self.data[self.place :]


def read_tables(data):
    """For each table: its precision, its offset and its counts."""
    reader = Reader(data)
    assert reader.take(2) == b"\xe4\x01"
    tables = []
    for _ in range(reader.varint()):
        precision, zigzag, width = reader.fixed(1), reader.varint(), reader.varint()
        counts = []
        while len(counts) < width:
            counts.append(reader.varint())
            if counts[-1] == 0:
                counts += [0] * reader.varint()
        tables.append((precision, zigzag // 2 if zigzag % 2 == 0 else -(zigzag + 1) // 2, counts))
    assert reader.rest() == crc32c(data[:-4]).to_bytes(4, "little")
    return tables


def slot_owners(precision, offset, counts):
    """For each slot: its owner's value (None for the escape), start and count."""
    owners = []
    for value, count in [(None, 2**precision - sum(counts)), *enumerate(counts, offset)]:
        owners += [(value, len(owners), count)] * count
    return owners


def decode_message(message, tables, owners, indexes):
    reader = Reader(message)
    escape_size, log_lanes = divmod(reader.varint(), 8)
    escapes = Reader(reader.take(escape_size))
    states = [reader.fixed(4) for _ in range(2**log_lanes)]
    values = []
    for i, index in enumerate(indexes):
        precision, offset, counts = tables[index]
        high, slot = divmod(states[i % len(states)], 2**precision)
        value, start, count = owners[index][slot]
        state = count * high + slot - start
        states[i % len(states)] = state if state >= 2**16 else state << 16 | reader.fixed(2)
        if value is None:
            distance, kind = divmod(escapes.varint(), 3)
            value = [offset + len(counts) + distance, offset - 1 - distance, offset + distance][
                kind
            ]
        values.append(value)
    assert set(states) == {2**16} and not reader.rest() and not escapes.rest()
    return values


def chunk_places(shape, chunk_shape):
    """For each chunk, the row-major places of its values."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    cuts = [
        [range(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, chunk_shape, strict=True)
    ]
    for box in itertools.product(*cuts):
        yield [sum(map(int.__mul__, place, strides)) for place in itertools.product(*box)]


def chunk_checksum(header_checksum, number, message, indexes):
    crc = crc32c(number.to_bytes(8, "little") + message, header_checksum)
    for start in range(0, len(indexes), 4096):
        block = b"".join(index.to_bytes(2, "little") for index in indexes[start : start + 4096])
        crc = crc32c(crc32c(block).to_bytes(4, "little"), crc)
    return crc


def decode(stream, tables_data=None, indexes=None):
    """The type's name, the shape and the values. `indexes` and the values are flat lists."""
    reader = Reader(stream[:-1])
    assert reader.take(2) == b"\xe5\x01" and stream[-1] == 0xE5
    flags, rank = reader.fixed(1), reader.fixed(1)
    shape = [reader.varint() for _ in range(rank)]
    chunk_shape = [reader.varint() if flags & 16 else max(size, 1) for size in shape]
    if flags & 8:
        tables_data = reader.take(reader.varint())
    else:
        assert reader.take(4) == tables_data[-4:]
    header_checksum = crc32c(stream[: reader.place] + tables_data[-4:])
    assert reader.fixed(4) == header_checksum

    chunks = list(chunk_places(shape, chunk_shape))
    ends = [len(reader.rest())] * len(chunks)
    if len(chunks) > 1:
        width = reader.fixed(1)
        ends = [reader.fixed(width) for _ in chunks]
    body = reader.rest()
    assert len(body) == max(ends, default=0)

    tables = read_tables(tables_data)
    owners = [slot_owners(*table) for table in tables]
    values = [None] * math.prod(shape)
    for number, (start, end) in enumerate(itertools.pairwise([0, *ends])):
        picks = [indexes[place] if indexes else 0 for place in chunks[number]]
        message = body[start + 4 : end]
        checksum = chunk_checksum(header_checksum, number, message, picks * (len(tables) > 1))
        assert body[start : start + 4] == checksum.to_bytes(4, "little")
        decoded = decode_message(message, tables, owners, picks)
        for place, value in zip(chunks[number], decoded, strict=True):
            values[place] = value
    return TYPES[flags & 7], shape, values
