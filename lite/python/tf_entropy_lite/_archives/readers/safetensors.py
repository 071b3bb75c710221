"""safetensors: the size of a JSON header, the header, and the values."""

import json

from tf_entropy_lite._archives.layout import Tensor, are_sizes, obstacle, whole
from tf_entropy_lite._archives.readers.window import Window

SIZE_BYTES = 8
METADATA = "__metadata__"
MAX_HEADER_SIZE = 100_000_000
"""The format's own limit."""

TYPE_NAMES = {
    "BOOL": "bool",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "BF16": "bfloat16",
    **{f"F{width}": f"float{width}" for width in (16, 32, 64)},
    **{f"I{width}": f"int{width}" for width in (8, 16, 32, 64)},
    **{f"U{width}": f"uint{width}" for width in (8, 16, 32, 64)},
}


def matches(file: Window) -> bool:
    """The format has no signature, only a size that fits the file and an opening brace."""
    fits = _header_size(file) <= file.size - SIZE_BYTES
    return fits and file.read_at(SIZE_BYTES, 256).lstrip().startswith(b"{")


def read(file: Window) -> list[Tensor]:
    size = _header_size(file)
    if size > MAX_HEADER_SIZE:
        raise ValueError(f"its safetensors header is over {MAX_HEADER_SIZE:,} bytes")
    try:
        header = json.loads(file.read_at(SIZE_BYTES, size).decode())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its safetensors header is not JSON: {error}") from error
    header.pop(METADATA, None)
    values_start = file.start + SIZE_BYTES + size
    return [_tensor(name, entry, values_start) for name, entry in header.items()]


def _header_size(file: Window) -> int:
    return int.from_bytes(file.read_at(0, SIZE_BYTES), "little")


def _tensor(name: str, entry: object, values_start: int) -> Tensor:
    match entry:
        case {"dtype": str(code), "shape": sizes, "data_offsets": [int(begin), int(end)]} if (
            are_sizes(sizes) and 0 <= begin <= end
        ):
            shape = tuple(sizes)
        case _:
            return Tensor(name, "?", (), kept="damaged header")
    if code not in TYPE_NAMES:
        return Tensor(name, code, shape, kept="unknown type")
    tensor = Tensor(name, TYPE_NAMES[code], shape, whole(values_start + begin, shape))
    if reason := obstacle(tensor):
        return tensor.as_bytes(reason)
    if tensor.bytes_in(shape) != end - begin:
        return tensor.as_bytes("size differs from shape")
    return tensor
