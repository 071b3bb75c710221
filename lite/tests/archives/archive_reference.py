"""The archive, read from its specification alone. Only the streams go through the package."""

import json
import struct
import zlib
from typing import NamedTuple

import numpy as np
import zstandard

import tf_entropy_lite as tel


class Contents(NamedTuple):
    files: dict
    """Each path's bytes, or None for a folder."""
    arrays: dict
    """The bits of each coded tensor."""
    methods: set


def split(archive):
    """The bytes before the index, and the index."""
    assert archive[:7] == b"\x89TEA\r\n\x1a" and archive[7] in (1, 2) and archive[-4:] == b"TEA."
    start = int.from_bytes(archive[-12:-4], "little")
    if archive[7] == 1:
        return archive[:start], tel.decode(archive[start:-12]).tobytes()
    assert struct.pack("<I", zlib.crc32(archive[start:-16])) == archive[-16:-12]
    return archive[:start], zstandard.decompress(archive[start:-16])


def join(front, index):
    if front[7] == 1:
        coded = tel.encode(np.frombuffer(index, np.uint8))
    else:
        coded = zstandard.compress(bytes(index))
        coded += struct.pack("<I", zlib.crc32(coded))
    return front + coded + struct.pack("<Q", len(front)) + b"TEA."


def read(archive, base=None):
    """`base` is what this returned for the base's archive."""
    front, index = split(archive)
    names, *entries = map(json.loads, index.split(b"\n"))
    listed = entries.pop(0)[0] if archive[7] > 1 else None
    places, end = {}, 0
    for path, size, _, _ in listed or []:
        places[path] = None if size is None else range(end, end := end + size)

    arrays, pieces, content = {}, [], bytearray()
    for name, entry in zip([None, *names], entries, strict=True):
        if isinstance(entry, int):
            arrays[name] = arrays[names[entry]]
        elif not entry[5]:
            arrays[name] = np.full(entry[1], entry[4], np.uint64)
            pieces += [(piece, name, entry) for piece in entry[6]]

    position, methods = 8, set()
    for piece, name, entry in sorted(pieces, key=lambda each: each[0][0]):
        start, size, _, corner, box, *rest = piece
        assert start == position
        position += size
        type_name, _, fortran_order, big_endian = entry[:4]
        bits = np.dtype(f"u{item_size(type_name)}")
        method, steps = rest or (0, [len(content), int(np.prod(box)) * bits.itemsize])
        methods.add(method)
        place = (*(slice(at, at + n) for at, n in zip(corner, box, strict=True)), ...)
        ends = np.cumsum(steps)
        offsets = np.concatenate(list(map(np.arange, ends[::2], ends[1::2])))
        order = "F" if fortran_order else "C"

        prefix = bytes(content[max(steps[0] - 2**21, 0) : steps[0]]) if method == 4 else b""
        if method in (1, 3) and name is None:
            path = next(path for path, span in places.items() if span and steps[0] in span)
            old = np.frombuffer(base.files[path].ljust(len(places[path]), b"\0"), np.uint8)
            prefix = old[offsets - places[path].start].tobytes()
        elif method in (1, 3):
            old, inside = np.zeros(box, bits), base.arrays[entry[7]][place]
            old[(*map(slice, inside.shape), ...)] = inside
            prefix = old.tobytes(order)

        values = np.frombuffer(decode(front[start:position], method, prefix), bits)
        in_file = values.astype(bits.newbyteorder(">" if big_endian else "<"))
        content += bytes(max(offsets[-1] + 1 - len(content), 0))
        np.frombuffer(content, np.uint8)[offsets] = in_file.view(np.uint8)
        target = arrays[name][place]
        target[...] = values.reshape(box, order=order)[tuple(map(slice, target.shape))]
    assert position == len(front)
    del arrays[None]
    places = places or {"": range(len(content))}
    files = {p: s if s is None else bytes(content[s.start : s.stop]) for p, s in places.items()}
    return Contents(files, arrays, methods)


def item_size(type_name):
    return 1 if type_name == "bool" or "8" in type_name else int(type_name[-2:]) // 8


def decode(coded, method, prefix):
    if method < 2:
        info = tel.stream_info(coded)
        base = np.frombuffer(prefix, info.dtype).reshape(info.shape) if method else None
        return tel.decode(coded, base=base).tobytes()
    raw = zstandard.DICT_TYPE_RAWCONTENT
    dictionary = zstandard.ZstdCompressionDict(prefix, dict_type=raw) if prefix else None
    return zstandard.ZstdDecompressor(dictionary).decompress(coded)
