"""What each action of the command does with one file or folder."""

import math
import os
import stat
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from tf_entropy_lite import _system as system
from tf_entropy_lite._archives.archive import ArchiveReader
from tf_entropy_lite._archives.input import Input, open_input
from tf_entropy_lite._archives.layout import Bytes, Tensor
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

if TYPE_CHECKING:
    from tf_entropy_lite._archives.base import Base

# What only some actions need is imported by them, since starting takes as long as a small file.


def display_name(path: str) -> str:
    return "standard input" if path == STANDARD else path


def run(path: str, options: Options) -> None:
    action = {"compress": _compress, "decompress": _decompress, "info": _info, "test": _test}
    start = time.perf_counter()
    with ExitStack() as stack:
        source = stack.enter_context(open_input(path, folders=options.action == "compress"))
        earlier = None
        if options.base is not None and options.action != "info":
            earlier = stack.enter_context(open_input(options.base, folders=True))
        result = action[options.action](source, earlier, options)
    if result and not options.quiet:
        summary, size = result
        speed = size / (time.perf_counter() - start)
        say(f"{display_name(path)}: {summary}, {amount(speed)}/s")


def _compress(source: Input, earlier: Input | None, options: Options) -> tuple[str, int]:
    from tf_entropy_lite._archives.readers import find_tensors
    from tf_entropy_lite._archives.writer import compress

    descriptor = descriptor_of(options.output_for(source.path))
    if descriptor is not None and system.is_terminal(descriptor) and not options.force:
        raise ValueError("an archive is not for a terminal; -f writes it there all the same")
    size, written = source.size, 0
    with ExitStack() as stack:
        write = stack.enter_context(_open_output(source, earlier, options))
        for each in filter(None, [source, earlier]):
            stack.enter_context(each.unchanged(options.threads))
        tensors, reason = find_tensors(source.files, source.read, confine=True)
        base = _base(earlier)
        progress = stack.enter_context(Progress(source.path, size, options.quiet))
        for part, covered in compress(source, tensors, options.threads, base):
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


def _decompress(source: Input, earlier: Input | None, options: Options) -> tuple[str, int]:
    archive = _archive(source, earlier)
    if archive.files[0].size is None:
        from tf_entropy_lite._archives.folder import write_folder

        output = options.output_for(source.path)
        if descriptor_of(output) is not None:
            raise ValueError("it holds a folder, so name the output with -o")
        _refuse_folder_in_use(output, earlier, options)
        with _restoring(archive, source.path, options) as content:
            write_folder(output, archive.files, content, options.force)
    else:
        with (
            _open_output(source, earlier, options) as write,
            _restoring(archive, source.path, options) as content,
        ):
            for run in content:
                write(run)
    return _summary(archive), archive.content_size()


def _test(source: Input, earlier: Input | None, options: Options) -> tuple[str, int]:
    archive = _archive(source, earlier)
    with _restoring(archive, source.path, options) as content:
        size = sum(map(len, content))
    return f"OK, {_summary(archive)}", size


@contextmanager
def _restoring(archive: ArchiveReader, path: str, options: Options) -> Iterator[Iterator[Bytes]]:
    with (
        Progress(path, archive.content_size(), options.quiet) as progress,
        closing(archive.restore(options.threads)) as content,
    ):
        yield progress.counting(content)


def _summary(archive: ArchiveReader) -> str:
    size = archive.content_size()
    return f"{amount(archive.size)} -> {amount(size)} ({share(archive.size, size)})"


def _info(source: Input, earlier: Input | None, options: Options) -> None:
    archive = ArchiveReader(source.read, source.size)
    entries, size = archive.entries, archive.content_size()
    rows = [("name", "type", "shape", "bits a value")]
    for tensor, pieces, _ in entries:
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
    facts = [count(len(entries), "tensor") if entries else "no tensors, kept as bytes"]
    if archive.files[0].size is None:
        facts.insert(0, count(sum(file.size is not None for file in archive.files), "file"))
    if archive.index.needs_base:
        facts.append("needs its base")
    facts.append(f"{amount(size)} -> {amount(archive.size)} ({share(archive.size, size)})")
    show(printable(f"{display_name(source.path)}: {', '.join(facts)}"))


def _archive(source: Input, earlier: Input | None) -> ArchiveReader:
    archive = ArchiveReader(source.read, source.size, _base(earlier))
    archive.require_base("--base")
    return archive


def _base(earlier: Input | None) -> "Base | None":
    if earlier is None:
        return None
    from tf_entropy_lite._archives.base import Base

    return Base(earlier.files, earlier.read_noting, confine=True)


def _open_output(
    source: Input, earlier: Input | None, options: Options
) -> AbstractContextManager[Write]:
    output = options.output_for(source.path)
    target = _status(output, 1)
    if target and stat.S_ISREG(target.st_mode):
        inputs = [_status(other, 0) for other in options.paths]
        for each in filter(None, [source, earlier]):
            inputs += each.statuses.values() if each.path != STANDARD else []
        if any(os.path.samestat(target, status) for status in inputs if status):
            raise ValueError(f"its output {output} is an input, and those are never overwritten")
    if source.files[0].size is None:
        mode = 0o666  # Only those who may read all of a folder may read its archive.
        for file in source.files:
            mode &= file.mode | 0o600
        return open_output(output, None, options.force, mode)
    is_file = source.path != STANDARD and os.path.isfile(source.path)
    return open_output(output, os.stat(source.path) if is_file else None, options.force)


def _refuse_folder_in_use(output: str, earlier: Input | None, options: Options) -> None:
    """Replacing a folder removes all that it holds."""
    if not os.path.lexists(output) or not options.force:
        return
    inputs = [path for path in options.paths if path != STANDARD]
    inputs += map(earlier.path_of, earlier.files) if earlier else []
    inside = os.path.join(os.path.realpath(output), "")
    for path in [*inputs, os.curdir]:
        if os.path.join(os.path.realpath(path), "").startswith(inside):
            what = "the current folder" if path == os.curdir else "an input"
            raise ValueError(f"its output {output} is or holds {what}, which is never overwritten")


def _status(path: str, standard: int) -> os.stat_result | None:
    try:
        return os.stat(standard if path == STANDARD else path)
    except OSError:
        return None
