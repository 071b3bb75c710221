"""The `tf-entropy` command: runs an action on each file, and turns each failure into one line."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from functools import partial

from tf_entropy_lite import __version__
from tf_entropy_lite import _system as system
from tf_entropy_lite._archives import actions
from tf_entropy_lite._archives.index import MAX_PIECE_SIZE
from tf_entropy_lite._archives.options import HELP, UsageError, parse
from tf_entropy_lite._archives.report import say, show


class Stopped(BaseException):
    """Raised for a signal, so that any temporary file is removed on the way out."""


def main() -> int:
    gc.freeze()  # Going over the modules, again and at exit, takes as long as restoring 5 MB.
    for number in system.STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _stop)
    os.environ.pop("POSIXLY_CORRECT", None)  # getopt would take all after the action for files.
    # A reader that loads NumPy would start a thread for each core, each with its own buffers.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Having freed a block this large, glibc reuses smaller ones, which halves the page faults.
    bytes(4 * MAX_PIECE_SIZE)
    if sys.stdout is None:  # It is closed: writes must fail, and no file may take its number.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 1)
    if sys.stderr is None:  # Likewise, but what is said there is just lost.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    system.prepare_command()
    try:
        return run(sys.argv[1:])
    except Stopped as stopped:
        say("tf-entropy: interrupted")
        return system.die_of(stopped.args[0])
    except BrokenPipeError:
        return system.die_of(system.SIGPIPE)


def run(arguments: list[str]) -> int:
    """Returns the exit status."""
    try:
        options = parse(arguments)
    except UsageError as error:
        say(f"tf-entropy: {error} (see tf-entropy --help)")
        return 2
    if text := {"help": HELP, "version": f"tf-entropy {__version__}"}.get(options.action):
        succeeded = [_attempt(partial(show, text), "standard output")]
    else:
        succeeded = [
            _attempt(partial(actions.run, path, options), actions.display_name(path))
            for path in options.paths
        ]
    return 0 if all(succeeded) else 1


def _attempt(work: Callable[[], None], name: str) -> bool:
    """Whether it succeeds. An error that names no file of its own is blamed on `name`."""
    try:
        work()
        return True
    except BrokenPipeError:
        raise
    except OSError as error:
        say(f"tf-entropy: {error.filename or name}: {error.strerror or error}")
    except (ValueError, RuntimeError) as error:  # The second if no thread can be started.
        say(f"tf-entropy: {name}: {error}")
    except MemoryError:
        say(f"tf-entropy: {name}: out of memory")
    return False


def _stop(number: int, frame: object) -> None:
    for other in system.STOP_SIGNALS:  # A second Ctrl-C must not cut the clean-up short.
        signal.signal(other, signal.SIG_IGN)
    raise Stopped(number)
