"""A part of a file as a file, so that a reader works the same on a member of a zip."""

import io
import os
from typing import Any, BinaryIO


class Window(io.RawIOBase):
    """The `size` bytes of `file` from `start`."""

    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        self.file = file
        self.start = start
        self.size = size
        self._position = 0

    def part(self, offset: int, size: int) -> "Window":
        if not 0 <= offset <= offset + size <= self.size:
            raise ValueError("it lies past the end of the file")
        return Window(self.file, self.start + offset, size)

    def read_at(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes. A size that a header made up allocates no more than there is."""
        if not 0 <= offset < self.size:
            return b""
        self.file.seek(self.start + offset)
        return self.file.read(min(size, self.size - offset))

    def read(self, size: int = -1, /) -> bytes:
        data = self.read_at(self._position, self.size if size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any, /) -> int:
        data = self.read(len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}[whence]
        if origin + offset < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = origin + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
