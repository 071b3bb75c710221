"""Tells formats apart by their content, and looks into zips: .npz and .keras."""

import struct
from typing import TYPE_CHECKING

from tf_entropy_lite._archives.layout import Tensor, obstacle
from tf_entropy_lite._archives.readers import hdf5, npy, safetensors
from tf_entropy_lite._archives.readers.window import Window

if TYPE_CHECKING:
    import zipfile

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
ZIP_MEMBER_HEADER = struct.Struct("<26xHH")
"""Ends in the sizes of the name and the extra field, after which the content starts."""
ZIP_ENCRYPTED = 1
MAX_ZIP_DEPTH = 2
"""A .keras file may hold its weights as an .npz."""
KERAS_WEIGHTS = ("model.weights.h5", "model.weights.npz")
READERS = (npy, safetensors, hdf5)


def is_known(file: Window) -> bool:
    """By its signature alone, which is safe to look for in any file."""
    return file.read_at(0, 4) in ZIP_SIGNATURES or any(reader.matches(file) for reader in READERS)


def read(file: Window, depth: int = 0) -> list[Tensor] | None:
    """The tensors that a file claims to hold, or None if its format is unknown."""
    if file.read_at(0, 4) in ZIP_SIGNATURES:
        return _read_zip(file, depth + 1) if depth < MAX_ZIP_DEPTH else None
    for reader in READERS:
        if reader.matches(file):
            return [checked(tensor, file) for tensor in reader.read(file)]
    return None


def checked(tensor: Tensor, file: Window) -> Tensor:
    """The tensor, or why it must be kept as bytes."""
    if reason := tensor.kept or obstacle(tensor):
        return tensor.as_bytes(reason)
    for block in tensor.blocks:
        if not 0 <= block.offset - file.start <= file.size - tensor.bytes_in(block.shape):
            return tensor.as_bytes("past the end of the file")
        if not all(0 <= at < size for at, size in zip(block.corner, tensor.shape, strict=True)):
            return tensor.as_bytes("damaged header")
    return tensor


def _read_zip(file: Window, depth: int) -> list[Tensor]:
    import zipfile

    tensors = []
    with zipfile.ZipFile(file) as folder:
        for member in folder.infolist():
            try:
                tensors += _read_member(file, folder, member, depth)
            except MemoryError:
                raise
            except Exception:  # The libraries raise all kinds, and the other members may be sound.
                tensors.append(Tensor(member.filename, "?", (), kept="unreadable member"))
    return tensors


def _read_member(
    file: Window, folder: "zipfile.ZipFile", member: "zipfile.ZipInfo", depth: int
) -> list[Tensor]:
    packed = member.compress_type != 0 or member.flag_bits & ZIP_ENCRYPTED
    if packed:
        with folder.open(member) as unpacked:
            head = unpacked.read(npy.HEAD_SIZE)
        content = Window.of(head)
    else:
        sizes = ZIP_MEMBER_HEADER.unpack(file.read_at(member.header_offset, ZIP_MEMBER_HEADER.size))
        start = member.header_offset + ZIP_MEMBER_HEADER.size + sum(sizes)
        content = file.part(start, member.compress_size)

    if npy.matches(content):
        tensors = [npy.read(content)[0]._replace(name=member.filename.removesuffix(".npy"))]
    elif packed:
        tensors = [Tensor(member.filename, "?", ())] if member.filename in KERAS_WEIGHTS else []
    else:
        prefix = "" if member.filename in KERAS_WEIGHTS else f"{member.filename}/"
        tensors = [t._replace(name=prefix + t.name) for t in read(content, depth) or []]
    if packed:
        return [tensor.as_bytes("already compressed") for tensor in tensors]
    return [checked(tensor, content) for tensor in tensors]
