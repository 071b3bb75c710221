"""Tells whether a photo has more than 8 bits a sample. Pillow cuts most of those without a word.

For AVIF and JPEG 2000 it does not report the depth at all, so that is read from the file. Both are
trees of boxes, each a size, a four-letter name and a body.
"""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ImageFile, TiffImagePlugin

BOX_FORMATS = ("AVIF", "JPEG2000")

# The boxes on the way to a depth, and how many bytes of their own come before their children.
PARENTS = {b"meta": 4, b"stsd": 8, b"av01": 78} | dict.fromkeys(
    [b"iprp", b"ipco", b"moov", b"trak", b"mdia", b"minf", b"stbl", b"jp2h"], 0
)
CODESTREAM_START = b"\xff\x4f\xff\x51"
AV1_HIGH_BIT_DEPTH = 0x40


def boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """The name and body of each box, at any depth. A box that is cut short ends with `data`."""
    pending = [data]
    while pending:
        data = pending.pop()
        if len(data) < 8:
            continue
        (size, name), start = struct.unpack_from(">I4s", data), 8
        if size == 1:  # A 64-bit size follows.
            size, start = int.from_bytes(data[8:16], "big"), 16
        end = max(size, start) if size else len(data)
        pending.append(data[end:])
        if name in PARENTS:
            pending.append(data[start + PARENTS[name] : end])
        else:
            yield name, data[start:end]


def is_deep_box(name: bytes, body: memoryview) -> bool:
    if name == b"av1C":  # How an AVIF picture or animation is coded.
        return any(flags & AV1_HIGH_BIT_DEPTH for flags in body[2:3])
    if name == b"pixi":  # The bits of each channel of an AVIF picture.
        return any(bits > 8 for bits in body[5:])
    # JPEG 2000 gives each channel a byte: a sign bit, then the number of bits less one.
    if name == b"jp2c":
        channels = int.from_bytes(body[40:42], "big")
        return any((byte & 0x7F) >= 8 for byte in body[42 : 42 + 3 * channels : 3])
    if name == b"pclr":  # A palette.
        channels = int.from_bytes(body[2:3], "big")
        return any((byte & 0x7F) >= 8 for byte in body[3 : 3 + channels])
    return False


def has_deep_samples(image: ImageFile.ImageFile) -> bool:
    """`image` must have been opened by its path, and not loaded yet."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return bool(np.max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, 1)) > 8)
    if image.format in BOX_FORMATS:
        data = memoryview(Path(str(image.filename)).read_bytes())
        if data[:4] == CODESTREAM_START:  # A .j2k file is the body of this one box.
            return is_deep_box(b"jp2c", data)
        return any(is_deep_box(name, body) for name, body in boxes(data))
    return image.mode[0] in "IF" or any(
        ";16B" in str(args)
        or codec == "SGI16"
        or ("ppm" in codec and isinstance(args, tuple) and args[-1] > 255)
        for codec, _, _, args in image.tile
    )
