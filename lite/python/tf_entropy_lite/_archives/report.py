"""What the command prints. Names from files pass through `printable` on their way out."""

import os
import sys
import time
from collections.abc import Iterator, Sequence

from tf_entropy_lite import _system as system
from tf_entropy_lite._archives.layout import Bytes
from tf_entropy_lite._archives.output import STANDARD, open_output, write_all

STANDARD_ERROR = 2
PROGRESS_INTERVAL = 0.1
ERASE_LINE = "\r\x1b[K"
MAX_PADDING = 80
"""One very long name must not widen every row."""


def printable(text: str) -> str:
    """Escapes control characters, and all else that a terminal would act on or hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(line: str) -> None:
    _to_standard_error(f"{printable(line)}\n")


def show(text: str) -> None:
    """To standard output, whose errors then read like those of any other output."""
    with open_output(STANDARD, None, force=False) as write:
        write(_encoded(f"{text}\n"))


def _to_standard_error(text: str) -> None:
    write_all(STANDARD_ERROR, _encoded(text))


def _encoded(text: str) -> bytes:
    return text.encode(sys.getfilesystemencoding(), "backslashreplace")


def amount(size: float) -> str:
    if size < 1000:
        return f"{size:.0f} B"
    for unit in ("kB", "MB", "GB", "TB"):  # noqa: B007
        size /= 1000
        if size < 1000:
            break
    return f"{size:.1f} {unit}"


def share(archive_size: int, file_size: int) -> str:
    return f"{archive_size / file_size:.2%}" if file_size else "empty file"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), MAX_PADDING) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


class Progress:
    """A line that counts bytes, on a terminal only, and is gone afterwards."""

    def __init__(self, name: str, total: int, quiet: bool) -> None:
        self._name = printable(name)
        self._total = max(total, 1)
        self._done = 0
        self._visible = not quiet and system.is_terminal(STANDARD_ERROR)
        self._due = 0.0

    def advance(self, size: int) -> None:
        self._done += size
        if self._visible and time.monotonic() >= self._due:
            self._due = time.monotonic() + PROGRESS_INTERVAL
            line = f"{self._done / self._total:4.0%} of {amount(self._total)}: {self._name}"
            # A line that wraps could not be erased.
            width = os.get_terminal_size(STANDARD_ERROR).columns or 80
            _to_standard_error(ERASE_LINE + line[: width - 1])

    def counting(self, runs: Iterator[Bytes]) -> Iterator[Bytes]:
        for run in runs:
            self.advance(len(run))
            yield run

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        if self._visible:
            _to_standard_error(ERASE_LINE)
