"""Runs a reader in a child process, under a cap on memory and time.

Damaged files can make the HDF5 library crash or loop, and a few megabytes of JSON or of a zip's
directory can fill the memory. One cap around all readers covers what checks inside them would miss.
"""

import json
import mmap
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from tf_entropy_lite import _system as system

CRASHED = "its header is damaged, and crashed the reader"
WATCH_INTERVAL = 0.01


class GaveUp(Exception):
    """The function raised, crashed or passed a cap. The message says which."""


def confined(function: Callable[[], object], *, memory: int, seconds: float) -> Any:
    """The result of `function()`, by way of JSON. `seconds` counts CPU time.

    Where there is no `fork`, the function is pickled.
    """
    run = _forked if system.CAN_FORK else _spawned
    result, failure = json.loads(run(function, memory, seconds))
    if failure:
        raise GaveUp(failure)
    return result


def _too_large(memory: int) -> str:
    return f"reading its header takes over {memory // 2**20} MiB"


def _too_slow(seconds: float) -> str:
    return f"reading its header takes over {seconds} s"


def _reply(function: Callable[[], object], memory: int) -> bytes:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Warnings, and a library's last words.
    reply = json.dumps([None, _too_large(memory)]).encode()
    try:
        return json.dumps([function(), ""]).encode()
    except MemoryError:
        return reply  # It was made beforehand, while there was memory for it.
    except Exception as error:
        return json.dumps([None, str(error)[:200] or type(error).__name__]).encode()


def _forked(function: Callable[[], object], memory: int, seconds: float) -> bytes:
    """The system holds the child to the caps."""
    read_end, write_end = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(read_end)  # Or it would wait forever to reply to a parent that was killed.
        _serve_forked(function, write_end, memory, seconds)
    os.close(write_end)
    try:
        with open(read_end, "rb") as pipe:
            reply = pipe.read()
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status != 0:
        raise GaveUp(_too_slow(seconds) if status == -signal.SIGPROF else CRASHED)
    return reply


def _serve_forked(
    function: Callable[[], object], pipe: int, memory: int, seconds: float
) -> NoReturn:
    status = 1
    try:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        if sys.platform == "linux":  # Other systems do not enforce this limit on all allocations.
            with open("/proc/self/statm") as sizes:
                cap = int(sizes.read().split()[5]) * mmap.PAGESIZE + memory
            soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
            if soft == resource.RLIM_INFINITY or cap < soft:
                resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
        with open(pipe, "wb") as output:
            output.write(_reply(function, memory))
        status = 0
    finally:
        os._exit(status)  # The parent's clean-up must not run here too.


def _spawned(function: Callable[[], object], memory: int, seconds: float) -> bytes:
    """The parent watches the child, and counts from when that has started."""
    if sys.platform != "win32":
        raise RuntimeError("this system cannot start a process to read its header")
    import multiprocessing

    pipe, far_end = multiprocessing.Pipe()
    child = multiprocessing.Process(
        target=_serve_spawned, args=(function, far_end, memory, seconds)
    )
    with pipe:
        with far_end:
            child.start()
        try:
            try:
                pipe.recv_bytes()
            except EOFError:  # That is no fault of the file's.
                raise RuntimeError("cannot start a process to read its header") from None
            start = system.usage_of(child.sentinel)
            with suppress(EOFError, BrokenPipeError):
                pipe.send_bytes(b"go")
                while not pipe.poll(WATCH_INTERVAL):
                    size, time = system.usage_of(child.sentinel)
                    if size - start[0] > memory:
                        raise GaveUp(_too_large(memory))
                    if time - start[1] > seconds:
                        raise GaveUp(_too_slow(seconds))
                return pipe.recv_bytes()
            raise GaveUp(CRASHED)
        finally:
            child.kill()
            child.join()


def _serve_spawned(function: Callable[[], object], pipe: Any, memory: int, seconds: float) -> None:
    import faulthandler

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets it too, and ends this process.
    # This ends a loop even if the parent was killed.
    faulthandler.dump_traceback_later(60 + 20 * seconds, file=2, exit=True)
    pipe.send_bytes(b"ready")
    pipe.recv_bytes()
    pipe.send_bytes(_reply(function, memory))
