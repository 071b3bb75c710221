"""A part of the content as a file, so that a reader works the same on a member of a zip."""

import io
import os
from typing import Any

from tf_entropy_lite._archives.layout import Read


class Window(io.RawIOBase):
    """The `size` bytes of the content from `start`."""

    def __init__(self, read: Read, start: int, size: int) -> None:
        self._read = read
        self.start = start
        self.size = size
        self._position = 0

    @staticmethod
    def of(data: bytes) -> "Window":
        return Window(lambda size, offset: data[offset : offset + size], 0, len(data))

    def part(self, offset: int, size: int) -> "Window":
        if not 0 <= offset <= offset + size <= self.size:
            raise ValueError("it lies past the end of the file")
        return Window(self._read, self.start + offset, size)

    def read_at(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes. A size that a header made up allocates no more than there is."""
        if not 0 <= offset < self.size or not size:
            return b""
        return bytes(self._read(min(size, self.size - offset), self.start + offset))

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
