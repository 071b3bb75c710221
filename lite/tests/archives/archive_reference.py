"""The archive, read from its specification alone. Only the streams go through the package."""

import json
import struct

import numpy as np

import tf_entropy_lite as tel


def split(archive):
    """The bytes before the index, and the index."""
    assert archive[:7] == b"\x89TEA\r\n\x1a" and archive[7] in (1, 2) and archive[-4:] == b"TEA."
    start = int.from_bytes(archive[-12:-4], "little")
    return archive[:start], tel.decode(archive[start:-12]).tobytes()


def join(front, index):
    stream = tel.encode(np.frombuffer(index, np.uint8))
    return front + stream + struct.pack("<Q", len(front)) + b"TEA."


def read(archive):
    """The file, and the bits of each coded tensor."""
    front, index = split(archive)
    names, *entries = map(json.loads, index.split(b"\n"))
    parts, arrays = {}, {}
    for name, entry in zip([None, *names], entries, strict=True):
        entry = entries[1 + entry] if isinstance(entry, int) else entry
        _, shape, fortran_order, big_endian, fill, kept, pieces = entry
        array = np.full(shape, fill, np.uint64)
        for start, size, _, corner, box in pieces:
            values = tel.decode(front[start : start + size])
            values = values.view(f"u{values.itemsize}")
            in_file = values.astype(values.dtype.newbyteorder(">" if big_endian else "<"))
            parts[start] = size, in_file.tobytes()
            values = values.T if fortran_order else values
            assert values.shape == tuple(box)
            target = array[(*(slice(at, at + n) for at, n in zip(corner, box, strict=True)), ...)]
            target[...] = values[tuple(map(slice, target.shape))]
        if name is not None and not kept:
            arrays[name] = array
    file, position = b"", 8
    while position < len(front):
        size, part = parts.pop(position)
        file, position = file + part, position + size
    assert position == len(front) and not parts
    return file, arrays
