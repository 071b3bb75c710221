"""What must hold for any input. The fuzzers and the tests share it."""

import io

from tf_entropy_lite import DataLossError
from tf_entropy_lite._archives import writer
from tf_entropy_lite._archives.archive import ArchiveReader
from tf_entropy_lite._archives.mapping import Archive
from tf_entropy_lite._archives.readers import read_tensors, safetensors
from tf_entropy_lite._archives.readers.window import Window


def reading(data):
    return lambda size, offset: data[offset : offset + size]


def reader_of(archive):
    return ArchiveReader(reading(archive), len(archive))


def restore(archive):
    reader = reader_of(archive)
    file = b"".join(reader.restore(1))
    assert len(file) == reader.file_size()
    return file


def read_everything(data):
    """Whether the archive is accepted. It may raise nothing but DataLossError."""
    try:
        for tensor in Archive(reader_of(data), max_elements=2**16, threads=1).values():
            subscript = tuple(slice(None, None, -(size // 3 + 1)) for size in tensor.shape[:8])
            tensor[subscript + tuple(slice(1) for _ in tensor.shape[8:])]
            if tensor.shape and 0 < tensor.size < 2**12:
                assert tensor.gather([len(tensor) - 1, 0]).shape == (2, *tensor.shape[1:])
        restore(data)
    except DataLossError:
        return False
    return True


def survives_as_safetensors(data):
    """A header may raise nothing but ValueError, and whatever it claims, the file comes back."""
    if not safetensors.matches(Window(io.BytesIO(data), 0, len(data))):
        return
    try:
        tensors = read_tensors(io.BytesIO(data), len(data))
    except ValueError:
        return
    archive = b"".join(part for part, _ in writer.compress(reading(data), len(data), tensors, 1))
    assert read_everything(archive)
    assert restore(archive) == data
