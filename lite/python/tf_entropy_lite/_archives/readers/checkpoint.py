"""TensorFlow's checkpoints: PREFIX.index says where in PREFIX.data-I-of-N each tensor lies.

The index is a sorted table in LevelDB's format. Its values are protocol buffers: a
`BundleHeaderProto` under the empty key, and a `BundleEntryProto` under each other.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from tf_entropy_lite._archives.layout import Block, Shape, Tensor, are_sizes, obstacle
from tf_entropy_lite._archives.readers.formats import checked
from tf_entropy_lite._archives.readers.window import Window

INDEX_SUFFIX = ".index"
FOOTER_SIZE = 48
SIGNATURE = (0xDB4775248B80FB57).to_bytes(8, "little")
"""It ends the footer."""
MAX_KEY_BYTES = 2**26
"""In all. Keys share their starts, so a small table can stand for far more."""

TYPE_NAMES = {
    **{1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string"},
    **{8: "complex64", 9: "int64", 10: "bool", 14: "bfloat16", 17: "uint16", 18: "complex128"},
    **{19: "float16", 21: "variant", 22: "uint32", 23: "uint64"},
    **{24: "float8_e5m2", 25: "float8_e4m3fn"},
    **{11: "int8", 12: "uint8", 13: "int32", 15: "int16", 16: "uint16"},  # The quantized types.
}

# The numbers of the messages' fields.
SHARDS, BIG_ENDIAN = 1, 2
TYPE, SHAPE, SHARD, OFFSET, SIZE, SLICES = 1, 2, 3, 4, 5, 7
DIMENSIONS, DIMENSION_SIZE = 2, 1
EXTENTS, START, LENGTH = 1, 1, 2

WHOLE_AXIS = -1


class Message:
    """A protocol buffer, read without its definition."""

    def __init__(self, data: bytes) -> None:
        self._fields: defaultdict[int, list[Any]] = defaultdict(list)
        at = 0
        while at < len(data):
            tag, at = _varint(data, at)
            if tag & 7 == 0:
                number, at = _varint(data, at)
                self._fields[tag].append(number)
                continue
            if tag & 7 not in (1, 2, 5):
                raise ValueError("its checkpoint index holds a damaged message")
            size, at = _varint(data, at) if tag & 7 == 2 else (8 if tag & 7 == 1 else 4, at)
            self._fields[tag].append(data[at : at + size])
            at += size

    def integer(self, field: int, default: int = 0) -> int:
        return int((self._fields[field << 3] or [default])[-1])

    def messages(self, field: int) -> list["Message"]:
        return list(map(Message, self._fields[field << 3 | 2]))


def matches(path: str, file: Window) -> bool:
    return path.endswith(INDEX_SUFFIX) and file.read_at(file.size - 8, 8) == SIGNATURE


def read(path: str, files: Mapping[str, Window]) -> list[Tensor]:
    """`files` are the folder's, by path."""
    prefix, table = path.removesuffix(INDEX_SUFFIX), _table(files[path])
    header = Message(table.pop(b"", b""))

    def block(tensor: Tensor, entry: Message, corner: Shape) -> Block | str:
        """Where an entry's values lie, or why they lie nowhere."""
        shard = f"{prefix}.data-{entry.integer(SHARD):05}-of-{header.integer(SHARDS):05}"
        shape = _shape(entry)
        if len(shape) != len(corner) or entry.integer(SIZE) != tensor.bytes_in(shape):
            return "size differs from shape"
        if shard not in files:
            return "stored elsewhere"
        result = Block(files[shard].start + entry.integer(OFFSET), corner, shape)
        return checked(tensor._replace(blocks=[result]), files[shard]).kept or result

    def describe(key: bytes, entry: Message) -> Tensor:
        name = f"{prefix}/{key.decode(errors='surrogateescape')}"
        tensor = Tensor(name, TYPE_NAMES.get(entry.integer(TYPE), "?"), _shape(entry))
        if not are_sizes(tensor.shape):
            return Tensor(name, tensor.type_name, (), kept="damaged header")
        if reason := obstacle(tensor):
            return tensor.as_bytes(reason)
        blocks = []
        for corner, own_key in _slices(key, entry) or [((0,) * len(tensor.shape), key)]:
            if own_key not in table or len(corner) != len(tensor.shape):
                return tensor.as_bytes("damaged header")
            own = Message(table[own_key])
            if all(_shape(own)):
                if isinstance(found := block(tensor, own, corner), str):
                    return tensor.as_bytes(found)
                blocks.append(found)
        return tensor._replace(blocks=blocks, big_endian=header.integer(BIG_ENDIAN) == 1)

    # A slice's own key starts with a zero byte.
    return [describe(key, Message(value)) for key, value in table.items() if key[0]]


def _shape(entry: Message) -> Shape:
    dimensions = [each for shape in entry.messages(SHAPE) for each in shape.messages(DIMENSIONS)]
    return tuple(dimension.integer(DIMENSION_SIZE) for dimension in dimensions)


def _slices(key: bytes, entry: Message) -> list[tuple[Shape, bytes]]:
    """The corner of each slice, and the key of its entry, which is in an order-keeping code."""
    slices = []
    for extents in (each.messages(EXTENTS) for each in entry.messages(SLICES)):
        name = b"\0\xff".join(part.replace(b"\xff", b"\xff\0") for part in key.split(b"\0"))
        code = b"\0" + name + b"\0\1" + (bytes([1, len(extents) % 256]) if extents else b"\0")
        for extent in extents:
            code += _ordered(extent.integer(START)) + _ordered(extent.integer(LENGTH, WHOLE_AXIS))
        slices.append((tuple(extent.integer(START) for extent in extents), code))
    return slices


def _ordered(number: int) -> bytes:
    """As many one bits as there are bytes, a zero bit, and the number."""
    if number == WHOLE_AXIS:
        return b"\x7f"
    size = number.bit_length() // 7 + 1
    return ((1 << size) - 1 << 7 * size | number).to_bytes(size, "big")


def _table(file: Window) -> dict[bytes, bytes]:
    footer = file.read_at(file.size - FOOTER_SIZE, FOOTER_SIZE)
    _, at = _varint(footer, _varint(footer, 0)[1])  # Past the handle of a block that is not used.
    table, key_bytes, end = {}, 0, 0
    for _, handle in _block(file, footer[at:]):
        if (offset := _varint(handle, 0)[0]) < end:
            raise ValueError("the blocks of its checkpoint index overlap")
        end = offset + _varint(handle, _varint(handle, 0)[1])[0]
        for key, value in _block(file, handle):
            table[key], key_bytes = value, key_bytes + len(key)
            if key_bytes > MAX_KEY_BYTES:
                raise ValueError(f"its keys take over {MAX_KEY_BYTES:,} bytes")
    return table


def _block(file: Window, handle: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of the block whose offset and size `handle` starts with."""
    offset, at = _varint(handle, 0)
    size = _varint(handle, at)[0]
    data = file.read_at(offset, size + 1)
    if len(data) != size + 1 or data[-1]:
        raise ValueError("its checkpoint index is damaged or compressed")
    restarts = int.from_bytes(data[-5:-1], "little")
    key, at = b"", 0
    while at < size - 4 * (restarts + 1):
        shared, at = _varint(data, at)
        own, at = _varint(data, at)
        length, at = _varint(data, at)
        key = key[:shared] + data[at : at + own]
        at += own + length
        yield key, data[at - length : at]


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, start + count + 1
    raise ValueError("its checkpoint index holds a damaged number")
