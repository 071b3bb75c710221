"""The command line."""

import getopt
import os
import stat
import sys
from typing import NamedTuple

from tf_entropy_lite._archives.output import STANDARD
from tf_entropy_lite._archives.parallel import MAX_THREADS
from tf_entropy_lite._calls import usable_cores

SUFFIX = ".te"
ACTIONS = ("compress", "decompress", "info", "test")
STANDARD_OUTPUT_NAMES = ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
"""Like -c, these take the files of several archives."""

HELP = """\
usage: tf-entropy ACTION [OPTION]... FILE...

Compresses files and folders of tensors without loss. It reads safetensors, Keras, HDF5,
.npy, .npz and TensorFlow's checkpoints, and finds the numbers in other formats by trial.
A FILE may be a folder. Inputs are never changed or removed.

actions:
  compress     write FILE.te
  decompress   restore FILE from FILE.te, byte for byte
  info         list an archive's tensors: name, type, shape, bits a value
  test         decode and check an archive, writing nothing

options:
  -o, --output PATH  write to PATH (one FILE only)
  -b, --base PATH    code against an earlier version: a file, a folder or an archive
  -c, --stdout       write to standard output
  -f, --force        overwrite the output; write an archive to a terminal
  -k, --keep         keep the input, as always
  -q, --quiet        print only errors
  -T, --threads N    use N threads, up to 16 (default, or 0: one for each core)
  -h, --help         print this help
  -V, --version      print the version

With no FILE, or with -, it reads standard input and writes standard output.
The status is 0 on success, 1 if a file failed, and 2 for a wrong command line.

examples:
  tf-entropy compress saved_model
  tf-entropy compress step-200.safetensors --base step-100.safetensors
  tf-entropy decompress model.safetensors.te -o copy.safetensors"""

LONG_FLAGS = {
    "-o": "output=",
    "-b": "base=",
    "-c": "stdout",
    "-f": "force",
    "-k": "keep",
    "-q": "quiet",
    "-T": "threads=",
    "-h": "help",
    "-V": "version",
}


class UsageError(Exception):
    pass


class Options(NamedTuple):
    action: str
    """One of `ACTIONS`, "help" or "version"."""
    paths: tuple[str, ...] = ()
    output: str | None = None
    force: bool = False
    quiet: bool = False
    threads: int = 1
    base: str | None = None

    def output_for(self, path: str) -> str:
        if self.output is not None:
            return self.output
        if path == STANDARD:
            return STANDARD
        if self.action == "compress":
            # A folder's archive lies beside it, however the path ends.
            path = path.rstrip("/" + os.sep)
            is_nameless = os.path.basename(path) in ("", os.curdir, os.pardir)
            return (os.path.realpath(path or os.sep) if is_nameless else path) + SUFFIX
        stem, suffix = os.path.splitext(path)
        if suffix.lower() != SUFFIX:
            raise ValueError(f"its name does not end in {SUFFIX}, so name the output with -o")
        return os.path.join(os.curdir, stem) if stem == STANDARD else stem


def parse(arguments: list[str]) -> Options:
    # getopt, unlike argparse, lets flags stand between paths and honours `--`, as gzip does.
    try:
        pairs, words = getopt.gnu_getopt(arguments, "o:b:cfkqT:hV", list(LONG_FLAGS.values()))
    except getopt.GetoptError as error:
        raise UsageError(error.msg) from error
    flags = {LONG_FLAGS.get(flag, flag).strip("-="): value for flag, value in pairs}
    for request in ("help", "version"):
        if request in flags:
            return Options(request)

    if not words or words[0] not in ACTIONS:
        cause = f"unknown action {words[0]!r}" if words else "no action given"
        raise UsageError(f"{cause}: choose from {', '.join(ACTIONS)}")
    action, *paths = words
    if not paths and (not sys.stdin or stat.S_ISCHR(os.fstat(0).st_mode)):  # Nothing is piped in.
        raise UsageError("no file given")
    if paths.count(STANDARD) > 1:
        raise UsageError("standard input can be read only once")
    if flags.get("base") in ("", STANDARD):
        raise UsageError("--base needs a path")
    output = _output(flags, action, len(paths))
    threads = _threads(flags.get("threads", "0"))
    switches = "force" in flags, "quiet" in flags
    return Options(
        action, tuple(paths or [STANDARD]), output, *switches, threads, flags.get("base")
    )


def _output(flags: dict[str, str], action: str, files: int) -> str | None:
    if "output" in flags and "stdout" in flags:
        raise UsageError("-o and -c exclude each other")
    output = STANDARD if "stdout" in flags else flags.get("output")
    if output is None:
        return None
    if output in STANDARD_OUTPUT_NAMES:
        output = STANDARD
    if not output:
        raise UsageError("-o needs a path")
    if action in ("info", "test"):
        raise UsageError(f"{action} writes no file, so it takes neither -o nor -c")
    if files > 1 and (action, output) != ("decompress", STANDARD):
        raise UsageError(f"{'-c' if 'stdout' in flags else '-o'} takes one file, not {files}")
    return output


def _threads(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and int(text) <= MAX_THREADS):
        raise UsageError(f"--threads must be a number from 0 to {MAX_THREADS}, not {text!r}")
    return int(text) or usable_cores()
