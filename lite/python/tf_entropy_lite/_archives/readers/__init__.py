"""Finds where a file's tensors lie. The module of each format has `matches` and `read`."""

import json
from typing import Any, BinaryIO

from tf_entropy_lite._archives.layout import MAX_BLOCKS, MAX_TENSORS, Block, Tensor
from tf_entropy_lite._archives.readers import formats
from tf_entropy_lite._archives.readers.confined import GaveUp, confined
from tf_entropy_lite._archives.readers.window import Window

MAX_TEXT = 2**24
"""Bytes of JSON in all names, types and shapes. It keeps an index well below its limit."""

READER_MEMORY = 2**28
READER_SECONDS = range(5, 121)
"""The least and the most. In between, a file gets a second for each megabyte."""


def find_tensors(file: BinaryIO, size: int) -> tuple[list[Tensor], str]:
    """A file's tensors, with distinct names and blocks; or none, and the reason."""
    seconds = min(READER_SECONDS[0] + size // 2**20, READER_SECONDS[-1])
    try:
        rows = confined(lambda: read_tensors(file, size), memory=READER_MEMORY, seconds=seconds)
    except GaveUp as reason:
        return [], str(reason)
    return [_from_json(*row) for row in rows], "" if rows else "no tensors found"


def read_tensors(file: BinaryIO, size: int) -> list[Tensor]:
    """What `find_tensors` runs under its caps."""
    found = formats.read(Window(file, 0, size))
    if found is None:
        raise ValueError("not a safetensors, Keras, HDF5, .npy or .npz file")
    # Of two with one name the last counts, as in NumPy and JSON.
    tensors = list({tensor.name: tensor for tensor in found}.values())
    if len(tensors) > MAX_TENSORS:
        raise ValueError(f"it holds over {MAX_TENSORS:,} tensors")
    if len(json.dumps([(t.name, t.type_name, t.shape) for t in tensors])) > MAX_TEXT:
        raise ValueError(f"its names and shapes take over {MAX_TEXT:,} bytes")
    return _without_overlaps(_within_block_limit(_with_links(tensors)))


def _with_links(tensors: list[Tensor]) -> list[Tensor]:
    """Of tensors that differ only in name, the first keeps the blocks."""
    result = list(tensors)
    owners: dict[Tensor, int] = {}
    for number, tensor in enumerate(tensors):
        owner = owners.setdefault(tensor._replace(name="", blocks=tuple(tensor.blocks)), number)
        if tensor.blocks and owner != number:
            result[number] = tensor._replace(blocks=(), same_as=owner)
    return result


def _within_block_limit(tensors: list[Tensor]) -> list[Tensor]:
    """Gives up the tensors with the most blocks first."""
    result = list(tensors)
    count = 0
    for number, tensor in sorted(enumerate(tensors), key=lambda pair: len(pair[1].blocks)):
        count += len(tensor.blocks)
        if count > MAX_BLOCKS:
            result[number] = tensor.as_bytes("too many chunks")
    return result


def _without_overlaps(tensors: list[Tensor]) -> list[Tensor]:
    result = list(tensors)
    spans = sorted(
        (block.offset, number, tensor.bytes_in(block.shape))
        for number, tensor in enumerate(tensors)
        for block in tensor.blocks
    )
    end = 0
    for offset, number, size in spans:
        if offset < end:
            result[number] = tensors[number].as_bytes("overlaps another tensor")
        else:
            end = offset + size
    return result


def _from_json(name: str, type_name: str, shape: list[int], blocks: Any, *rest: Any) -> Tensor:
    blocks = [Block(offset, tuple(corner), tuple(sizes)) for offset, corner, sizes in blocks]
    return Tensor(name, type_name, tuple(shape), blocks, *rest)
