"""Finds where the content's tensors lie. The module of each format has `matches` and `read`."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tf_entropy_lite._archives.layout import MAX_BLOCKS, MAX_TENSORS, Block, File, Read, Tensor
from tf_entropy_lite._archives.readers import checkpoint, formats
from tf_entropy_lite._archives.readers.confined import GaveUp, confined
from tf_entropy_lite._archives.readers.window import Window

MAX_TEXT = 2**24
"""Bytes of JSON in all names, types and shapes. It keeps an index well below its limit."""

READER_MEMORY = 2**28
READER_SECONDS = range(5, 121)
"""The least and the most. In between, the content gets a second for each megabyte."""

Reader = tuple[str, Callable[[], list[Tensor]]]
"""A file's path, and what reads its tensors."""


def find_tensors(files: Sequence[File], read: Read, confine: bool) -> tuple[list[Tensor], str]:
    """The tensors, with distinct names and blocks; or none, and the reason if a format is known.

    Only a process that has no other threads may `confine` the readers, since that forks it.
    """
    readers = _readers(files, read)
    seconds = min(READER_SECONDS[0] + files[-1].end // 2**20, READER_SECONDS[-1])
    try:
        found = _read_confined(readers, seconds) if confine and readers else _read(readers)
        tensors = _within_limits(found)
    except GaveUp as reason:
        return [], str(reason)
    return _without_overlaps(_within_block_limit(_with_links(tensors))), ""


def _readers(files: Sequence[File], read: Read) -> list[Reader]:
    windows = {file.path: Window(read, file.offset, file.size) for file in files if file.size}
    readers: list[Reader] = []
    for path, window in windows.items():
        if checkpoint.matches(path, window):
            readers.append((path, partial(checkpoint.read, path, windows)))
        elif formats.is_known(window):
            readers.append((path, partial(_read_file, path, window)))
    return readers


def _read_file(path: str, file: Window) -> list[Tensor]:
    prefix = path and f"{path}/"
    return [tensor._replace(name=prefix + tensor.name) for tensor in formats.read(file) or []]


def _read(readers: list[Reader]) -> list[Tensor]:
    tensors = []
    for path, reader in readers:
        try:
            tensors += reader()
        except MemoryError:
            raise
        except Exception as error:  # The libraries raise all kinds.
            tensors += _given_up(path, str(error)[:200] or type(error).__name__)
    return tensors


def _read_confined(readers: list[Reader], seconds: int) -> list[Tensor]:
    """One child reads all files, since it may load NumPy. Halving finds any that ends it."""
    try:
        rows = confined(
            partial(_read_within_limits, readers), memory=READER_MEMORY, seconds=seconds
        )
    except GaveUp as reason:
        if not (half := len(readers) // 2):
            return _given_up(readers[0][0], str(reason))
        return _read_confined(readers[:half], seconds) + _read_confined(readers[half:], seconds)
    return [_from_json(*row) for row in rows]


def _read_within_limits(readers: list[Reader]) -> list[Tensor]:
    return _within_limits(_read(readers))


def _given_up(path: str, reason: str) -> list[Tensor]:
    """In a folder, a file that cannot be read spares the others."""
    if not path:
        raise GaveUp(reason)
    return [Tensor(path, "?", (), kept=reason)]


def _within_limits(found: list[Tensor]) -> list[Tensor]:
    # Of two with one name the last counts, as in NumPy and JSON.
    tensors = list({tensor.name: tensor for tensor in found}.values())
    if len(tensors) > MAX_TENSORS:
        raise GaveUp(f"it holds over {MAX_TENSORS:,} tensors")
    if len(json.dumps([(t.name, t.type_name, t.shape) for t in tensors])) > MAX_TEXT:
        raise GaveUp(f"its names and shapes take over {MAX_TEXT:,} bytes")
    return tensors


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
