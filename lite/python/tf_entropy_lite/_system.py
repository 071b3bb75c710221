"""The calls on files and processes that differ between systems."""

import errno
import os
import select
import signal
import stat
import sys
from contextlib import suppress

DESCRIPTORS = "/dev/fd"
LINUX_DESCRIPTORS = "/proc/self/fd"
MAX_LINKS = 40

CAN_FORK = hasattr(os, "fork")
BINARY = getattr(os, "O_BINARY", 0)
"""Without it, Windows changes line ends, and stops reading at a Ctrl-Z."""
STOP_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]
SIGPIPE = 13
"""The same number on every system that has it."""

WINDOWS_DEVICES = {"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"} | {
    port + digit for port in ("COM", "LPT") for digit in "0123456789¹²³"
}

if sys.platform == "win32":
    import ctypes
    import msvcrt
    import threading

    _kernel = ctypes.WinDLL("kernel32")
    _seeking = threading.Lock()

    def _handle(descriptor: int) -> ctypes.c_void_p:
        return ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))

    def usage_of(process: int) -> tuple[int, float]:
        """The private bytes and the seconds of CPU time of the process with this handle."""
        handle, times, sizes = (
            ctypes.c_void_p(process),
            [ctypes.c_uint64() for _ in range(4)],
            (ctypes.c_uint64 * 9)(),  # PROCESS_MEMORY_COUNTERS, whose eighth is PagefileUsage.
        )
        _kernel.GetProcessTimes(handle, *map(ctypes.byref, times))
        _kernel.K32GetProcessMemoryInfo(handle, sizes, ctypes.sizeof(sizes))
        return sizes[7], (times[2].value + times[3].value) / 10**7


class Descriptor(int):
    """One that can be pickled for a process that Windows is starting."""

    if sys.platform == "win32":

        def __reduce__(self) -> tuple[object, ...]:
            from multiprocessing import context

            child = context.get_spawning_popen()
            handle = child.duplicate_for_child(msvcrt.get_osfhandle(self))
            return msvcrt.open_osfhandle, (handle, os.O_RDONLY)


def cores() -> int:
    """Those that this process may use, where the system tells."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Threads may share the descriptor. A mapping would end the process if the file were cut."""
    if sys.platform == "win32":
        with _seeking:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, size)
    return os.pread(descriptor, size, offset)


def open_to_read(path: str) -> int:
    """Without waiting, even if a pipe has taken the file's place."""
    return os.open(path, os.O_RDONLY | BINARY | getattr(os, "O_NONBLOCK", 0))


def times_will_show_writes(descriptor: int) -> bool:
    """Whether every later write to a file changes its times, even one through a mapping.

    Such a write sets them only if its page has been saved since the last one, so this saves the
    file. Linux has no device for tmpfs, which saves nothing, nor for what may stand on it.
    """
    if sys.platform != "linux" or not os.major(os.fstat(descriptor).st_dev):
        return False
    try:
        os.fsync(descriptor)
    except OSError:
        return False
    return True


def read_some(descriptor: int, size: int) -> bytes:
    """Empty only at the end.

    A pipe may have been made non-blocking by another process, which shares that setting.
    """
    while True:
        try:
            return os.read(descriptor, size)
        except BlockingIOError:
            select.select([descriptor], [], [])


def write_some(descriptor: int, data: memoryview) -> int:
    """How many bytes it wrote. It waits as `read_some` does."""
    if sys.platform == "win32" and os.isatty(descriptor):
        with open(descriptor, "wb", buffering=0, closefd=False) as console:  # This takes UTF-8.
            return console.write(data)
    while True:
        try:
            return os.write(descriptor, data)
        except BlockingIOError:
            select.select([], [descriptor], [])
        except OSError as error:
            if error.errno == errno.EINVAL and stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                raise OSError(errno.EPIPE, os.strerror(errno.EPIPE)) from error  # On Windows.
            raise


def is_terminal(descriptor: int) -> bool:
    """`os.isatty` would also take Windows's NUL for one."""
    with suppress(OSError):
        os.get_terminal_size(descriptor)
        return True
    return False


def descriptor_named(path: str) -> int | None:
    """The number of the descriptor that a path such as /dev/fd/3 or /dev/stdout stands for."""
    if sys.platform == "win32":
        return None
    place = path
    for _ in range(MAX_LINKS):
        folder, name = os.path.split(place)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath(DESCRIPTORS):
            # Python makes none of its own inheritable, so this keeps the command's files safe.
            if not os.path.exists(place) or not os.get_inheritable(int(name)):
                raise OSError(errno.EBADF, os.strerror(errno.EBADF), path)
            return int(name)
        if not os.path.islink(place):
            break
        place = os.path.join(folder, os.readlink(place))
    return None


def open_unnamed(folder: str, mode: int) -> int | None:
    """A new file that vanishes with the process unless it is given a name, if the system can."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(LINUX_DESCRIPTORS):
        with suppress(OSError):
            return os.open(folder or os.curdir, os.O_WRONLY | os.O_TMPFILE, mode)
    return None


def give_name(descriptor: int, path: str) -> None:
    """To a file from `open_unnamed`. Raises FileExistsError if the name is taken."""
    # Only with a `dir_fd`, which an absolute path ignores, does Python follow the link.
    os.link(f"{LINUX_DESCRIPTORS}/{descriptor}", path, src_dir_fd=descriptor)


def permissions(status: os.stat_result) -> int:
    """Windows reports every file that is not read-only as one that anyone may write."""
    return status.st_mode & (0o755 if sys.platform == "win32" else 0o777)


def stamp(status: os.stat_result) -> tuple[int, ...]:
    """What a write to a file changes. Anyone can set the mtime back, but not the ctime."""
    if sys.platform == "win32":  # There, `stat` and `fstat` may disagree on the other two.
        return status.st_size, status.st_mtime_ns
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def copy_status(source: os.stat_result, descriptor: int) -> None:
    """The times, permissions and owner, as far as the file system and the user's rights allow."""
    times = source.st_atime_ns, source.st_mtime_ns
    if sys.platform == "win32":  # It counts in steps of 100 ns, from the year 1601.
        steps = [ctypes.c_uint64(time // 100 + 11_644_473_600 * 10**7) for time in times]
        _kernel.SetFileTime(_handle(descriptor), None, *map(ctypes.byref, steps))
        return
    with suppress(OSError):
        os.utime(descriptor, ns=times)
        os.fchmod(descriptor, permissions(source))
    with suppress(OSError):  # A member may give the group, but only root the owner.
        os.fchown(descriptor, -1, source.st_gid)
        os.fchown(descriptor, source.st_uid, -1)


def remove(path: str) -> None:
    """Removes a file if it can, even one that is read-only."""
    with suppress(OSError):
        if sys.platform == "win32" and not os.path.islink(path):
            os.chmod(path, stat.S_IWRITE)
        os.unlink(path)


def is_file_name(name: str) -> bool:
    """Windows would take some names for a path, a device, a hidden stream or another name."""
    return sys.platform != "win32" or not (
        any(character in '<>:"\\|?*' or character < " " for character in name)
        or name.endswith((" ", "."))
        or name.partition(".")[0].rstrip(" ").upper() in WINDOWS_DEVICES
    )


def prepare_command() -> None:
    if sys.platform == "win32":  # A console erases a line only once it is told to heed escapes.
        console, mode = _handle(2), ctypes.c_uint32()
        if _kernel.GetConsoleMode(console, ctypes.byref(mode)):
            _kernel.SetConsoleMode(console, mode.value | 4)
    else:  # Where a supervisor ignores this, a child's exit status is thrown away.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def die_of(number: int) -> int:
    """Ends by the signal itself, which tells a shell to leave its loop too; or gives a status."""
    if sys.platform != "win32":
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    return 128 + number
