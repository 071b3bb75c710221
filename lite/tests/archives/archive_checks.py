"""What must hold for any input. The fuzzers and the tests share it."""

import io

import tf_entropy_lite as tel
from tf_entropy_lite._archives import writer
from tf_entropy_lite._archives.archive import ArchiveReader
from tf_entropy_lite._archives.layout import File, read_runs
from tf_entropy_lite._archives.places import open_base
from tf_entropy_lite._archives.readers import find_tensors


class Content:
    """Files in memory, by path. The empty path stands for a single file."""

    def __init__(self, files):
        self.data = b"".join(files.values())
        self.files = [] if "" in files else [File("", 0, None)]
        for path, data in files.items():
            self.files.append(File(path, self.files[-1].end if self.files else 0, len(data)))

    def read(self, size, offset):
        return self.data[offset : offset + size]

    def fetch(self, runs):
        return lambda: read_runs(self.read, runs)


def reader_of(archive, base=None):
    return ArchiveReader(Content({"": archive}).read, len(archive), base)


def restore(archive, base=None):
    reader = reader_of(archive, base and open_base(io.BytesIO(base)))
    content = b"".join(reader.restore(1))
    assert len(content) == reader.content_size()
    return content


def read_everything(data, base):
    """Whether the archive is accepted. It may raise nothing but DataLossError."""
    try:
        archive = tel.open(io.BytesIO(data), io.BytesIO(base), max_elements=2**16, threads=1)
        for tensor in archive.values():
            subscript = tuple(slice(None, None, -(size // 3 + 1)) for size in tensor.shape[:8])
            tensor[subscript + tuple(slice(1) for _ in tensor.shape[8:])]
            if tensor.shape and 0 < tensor.size < 2**12:
                assert tensor.gather([len(tensor) - 1, 0]).shape == (2, *tensor.shape[1:])
                assert [len(tensor[at : at + 1]) for at in range(len(tensor))[:3]].count(0) == 0
        if archive and sum(tensor.size for tensor in archive.values()) < 2**20:
            tel.load(io.BytesIO(data), io.BytesIO(base), threads=1)
        restore(data, base)
    except tel.DataLossError:
        return False
    for file in reader_of(data).files[1:]:
        assert not {"", ".", ".."} & set(file.path.split("/"))
    return True


def survives(files):
    """Whatever the headers claim, the content comes back."""
    content = Content(files)
    tensors, _ = find_tensors(content.files, content.read, confine=False)
    archive = b"".join(part for part, _ in writer.compress(content, tensors, 1))
    assert read_everything(archive, b"")
    assert restore(archive) == content.data
