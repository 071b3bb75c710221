"""Runs a reader in a child process, under a cap on memory and time.

Damaged files can make the HDF5 library crash or loop, and a few megabytes of JSON or of a zip's
directory can fill the memory. One cap around all readers covers what checks inside them would miss.
"""

import json
import mmap
import os
import resource
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn


class GaveUp(Exception):
    """The function raised, crashed or passed a cap. The message says which."""


def confined(function: Callable[[], object], *, memory: int, seconds: float) -> Any:
    """The result of `function()`, by way of JSON. `seconds` counts CPU time."""
    read_end, write_end = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(read_end)  # Or it would wait forever to reply to a parent that was killed.
        _serve(function, write_end, memory, seconds)
    os.close(write_end)
    try:
        with open(read_end, "rb") as pipe:
            reply = pipe.read()
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGPROF:
        raise GaveUp(f"reading its header takes over {seconds} s")
    if status != 0:
        raise GaveUp("its header is damaged, and crashed the reader")
    result, failure = json.loads(reply)
    if failure:
        raise GaveUp(failure)
    return result


def _serve(function: Callable[[], object], pipe: int, memory: int, seconds: float) -> NoReturn:
    status = 1
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Warnings, and a library's last words.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        _cap_memory(memory)
        reply = json.dumps([None, f"reading its header takes over {memory // 2**20} MiB"])
        try:
            reply = json.dumps([function(), ""])
        except MemoryError:
            pass  # That reply was made beforehand, while there was memory for it.
        except Exception as error:
            reply = json.dumps([None, str(error)[:200] or type(error).__name__])
        with open(pipe, "w") as output:
            output.write(reply)
        status = 0
    finally:
        os._exit(status)  # The parent's clean-up must not run here too.


def _cap_memory(extra: int) -> None:
    if sys.platform == "linux":  # Other systems do not enforce this limit on all allocations.
        with open("/proc/self/statm") as sizes:
            cap = int(sizes.read().split()[5]) * mmap.PAGESIZE + extra
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or cap < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
