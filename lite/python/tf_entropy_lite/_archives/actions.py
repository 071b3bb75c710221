"""What each action of the command does with one file."""

import functools
import math
import os
import stat
import time
from collections import Counter
from contextlib import AbstractContextManager
from typing import BinaryIO

from tf_entropy_lite._archives import system
from tf_entropy_lite._archives.archive import ArchiveReader, Read
from tf_entropy_lite._archives.input import open_input, unchanged
from tf_entropy_lite._archives.layout import Tensor
from tf_entropy_lite._archives.options import Options
from tf_entropy_lite._archives.output import STANDARD, Write, descriptor_of, open_output
from tf_entropy_lite._archives.report import (
    Progress,
    amount,
    count,
    printable,
    say,
    share,
    show,
    table,
)
from tf_entropy_lite._archives.writer import compress


def display_name(path: str) -> str:
    return "standard input" if path == STANDARD else path


def run(path: str, options: Options) -> None:
    action = {"compress": _compress, "decompress": _decompress, "info": _info, "test": _test}
    start = time.perf_counter()
    with open_input(path) as file:
        result = action[options.action](file, path, options)
    if result and not options.quiet:
        summary, file_size = result
        speed = file_size / (time.perf_counter() - start)
        say(f"{display_name(path)}: {summary}, {amount(speed)}/s")


def _compress(file: BinaryIO, path: str, options: Options) -> tuple[str, int]:
    from tf_entropy_lite._archives.readers import (
        find_tensors,  # The other actions start without it.
    )

    descriptor = descriptor_of(options.output_for(path))
    if descriptor is not None and os.isatty(descriptor) and not options.force:
        raise ValueError("an archive is not for a terminal; -f writes it there all the same")
    with _open_output(path, options) as write, unchanged(file):
        size, written = os.fstat(file.fileno()).st_size, 0
        tensors, reason = find_tensors(file, size)
        with Progress(path, size, options.quiet) as progress:
            for part, covered in compress(_reading(file), size, tensors, options.threads):
                write(part)
                written += len(part)
                progress.advance(covered)
    kept = f"kept as bytes ({reason}), " if reason else _kept_note(tensors)
    return f"{kept}{amount(size)} -> {amount(written)} ({share(written, size)})", size


def _kept_note(tensors: list[Tensor]) -> str:
    reasons = Counter(tensor.kept for tensor in tensors if tensor.kept)
    if not reasons:
        return ""
    kept = f"{reasons.total():,} of {count(len(tensors), 'tensor')}"
    return f"{kept} kept as bytes ({'; '.join(reasons)}), "


def _decompress(file: BinaryIO, path: str, options: Options) -> tuple[str, int]:
    archive = _archive(file)
    with _open_output(path, options) as write:
        return _restore(archive, write, path, options)


def _test(file: BinaryIO, path: str, options: Options) -> tuple[str, int]:
    summary, size = _restore(_archive(file), lambda part: None, path, options)
    return f"OK, {summary}", size


def _restore(archive: ArchiveReader, write: Write, path: str, options: Options) -> tuple[str, int]:
    size = archive.file_size()
    with Progress(path, size, options.quiet) as progress:
        for part in archive.restore(options.threads):
            write(part)
            progress.advance(len(part))
    return f"{amount(archive.size)} -> {amount(size)} ({share(archive.size, size)})", size


def _info(file: BinaryIO, path: str, options: Options) -> None:
    archive = _archive(file)
    entries, size = archive.entries, archive.file_size()
    rows = [("name", "type", "shape", "bits a value")]
    for tensor, pieces in entries:
        if tensor.same_as is not None:
            cost = f"same as {entries[tensor.same_as].tensor.name}"
        elif tensor.kept:
            cost = f"kept as bytes ({tensor.kept})"
        elif values := math.prod(tensor.shape):
            cost = f"{8 * sum(piece.size for piece in pieces) / values:.2f}"
        else:
            cost = "-"
        rows.append((tensor.name, tensor.type_name, str(tensor.shape), cost))
    if entries:
        show(table(rows))
    contents = count(len(entries), "tensor") if entries else "no tensors, kept as bytes"
    sizes = f"{amount(size)} -> {amount(archive.size)} ({share(archive.size, size)})"
    show(printable(f"{display_name(path)}: {contents}, {sizes}"))


def _reading(file: BinaryIO) -> Read:
    return functools.partial(system.read_at, file.fileno())


def _archive(file: BinaryIO) -> ArchiveReader:
    return ArchiveReader(_reading(file), os.fstat(file.fileno()).st_size)


def _open_output(path: str, options: Options) -> AbstractContextManager[Write]:
    output = options.output_for(path)
    target = _status(output, 1)
    if target and stat.S_ISREG(target.st_mode):
        sources = filter(None, (_status(other, 0) for other in options.paths))
        if any(os.path.samestat(target, source) for source in sources):
            raise ValueError(f"its output {output} is an input, and those are never overwritten")
    source = os.stat(path) if path != STANDARD and os.path.isfile(path) else None
    return open_output(output, source, options.force)


def _status(path: str, standard: int) -> os.stat_result | None:
    try:
        return os.stat(standard if path == STANDARD else path)
    except OSError:
        return None
