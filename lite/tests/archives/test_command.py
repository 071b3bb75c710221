"""The command's habits: what it prints, and what it leaves on the disk when things go wrong."""

import contextlib
import errno
import os
import re
import select
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from file_samples import ENVIRONMENT, launch, link, run, safetensors_bytes, weights

import tf_entropy_lite as tel
from tf_entropy_lite import _system as system

DATA = safetensors_bytes({"w": weights((100, 200), "i2"), "none": np.zeros(0, "i1")})


@pytest.fixture(autouse=True)
def model(folder):
    Path("m").write_bytes(DATA)


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_several_files_with_one_line_each(capfd):
    Path("-n").write_bytes(DATA)
    link("link", "m")
    assert run("compress", "m", "--threads", 3, "missing", "link", "-k", "--", "-n") == 1
    out, said = capfd.readouterr()
    lines = said.splitlines()
    assert out == "" and len(lines) == 4
    assert lines.pop(1) == "tf-entropy: missing: No such file or directory"
    size = Path("m.te").stat().st_size
    for name, line in zip(["m", "link", "-n"], lines, strict=True):
        sizes = f"{name}: 40.2 kB -> {size / 1000:.1f} kB ({size / len(DATA):.2%})"
        assert re.fullmatch(re.escape(sizes) + r", [\d.]+ [kMG]B/s", line)

    Path("m").unlink()
    Path("-n.te").rename("N.TE")
    assert run("test", "m.te", "N.TE") == run("decompress", "-q", "m.te", "N.TE") == 0
    assert capfd.readouterr().err.count(": OK, ") == 2
    assert Path("m").read_bytes() == Path("N").read_bytes() == DATA


def test_threads_do_not_change_the_archive(small_pieces, monkeypatch):
    monkeypatch.setattr("tf_entropy_lite._archives.parallel.BATCH_SIZE", 1000)
    for threads in (1, 2, 40):
        assert run("compress", f"-T{threads}", "m", "-o", threads) == 0
    assert Path("1").read_bytes() == Path("2").read_bytes() == Path("40").read_bytes()


@pytest.mark.posix
def test_permissions_and_time_carry_over():
    os.chmod("m", 0o440)
    os.utime("m", (1e9, 1e9))
    assert run("compress", "m") == run("decompress", "m.te", "--output=" + "x" * 255) == 0
    status = os.stat("x" * 255)
    assert (stat.S_IMODE(status.st_mode), status.st_mtime) == (0o440, 1e9)


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root can give a file away")
def test_owner_and_group_carry_over():
    os.chown("m", 1234, 5678)
    assert run("compress", "m") == 0
    assert (os.stat("m.te").st_uid, os.stat("m.te").st_gid) == (1234, 5678)


@pytest.mark.posix
def test_what_a_parent_process_passes_on_changes_nothing():
    before = "import os, signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
    before += "os.environ['POSIXLY_CORRECT'] = '1'"
    with open("out", "wb") as out:
        result = launch("compress", "-qo", "/dev/fd/1", "m", before=before, stdout=out)
    assert (result.returncode, result.stderr) == (0, b"")
    assert list(tel.open("out")) == ["w", "none"]


def test_info_lists_and_escapes(capfd):
    values = np.random.default_rng(0).integers(0, 16, 2**16, "u2")
    name = "a\x1b[2J\n\x9b\u202e层"
    Path("m").write_bytes(safetensors_bytes({name: values.reshape(4, -1), "e": values[:0]}))
    assert run("compress", "m") == run("info", "m.te") == 0
    header, first, second, total = capfd.readouterr().out.splitlines()
    assert header.split() == ["name", "type", "shape", "bits", "a", "value"]
    assert first.split()[:4] == [r"a\x1b[2J\n\x9b\u202e层", "uint16", "(4,", "16384)"]
    assert 4 <= float(first.split()[4]) < 4.1
    assert second.split() == ["e", "uint16", "(0,)", "-"]
    assert total.startswith("m.te: 2 tensors, 131.3 kB -> ")


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("", 2, "no action"),
        ("squash m", 2, "unknown action 'squash'"),
        ("compress --fast m", 2, "--fast not recognized"),
        ("compress m -o", 2, "-o requires"),
        ("compress m --output=", 2, "-o needs a path"),
        ("compress m --threads -1", 2, "--threads must be"),
        ("compress m -T two", 2, "--threads must be"),
        ("compress m old -o x", 2, "-o takes one file"),
        ("compress m old -c", 2, "-c takes one file"),
        ("compress m -c -o x", 2, "exclude"),
        ("test m.te -o x", 2, "writes no file"),
        ("compress - -", 2, "only once"),
        ("compress m --base=", 2, "--base needs a path"),
        ("compress m -o x --base missing", 1, "missing: No such file"),
        ("compress m -fo old --base old", 1, "is an input"),
        ("compress m -o x --base cut", 1, "in the base: the archive is cut short"),
        ("info sub", 1, "sub: Is a directory"),
        pytest.param("compress /dev/zero -o x", 1, "is a device", marks=pytest.mark.posix),
        ("compress a\x1bb", 1, r"a\x1bb: "),
        ("compress m -fo sub", 1, "sub: Is a directory"),
        ("compress m -o nowhere/x", 1, "nowhere/x: No such file"),
        ("compress m", 1, "m.te: already exists; -f"),
        pytest.param(
            "compress m -fo /dev/fd/999",
            1,
            "/dev/fd/999: Bad file descriptor",
            marks=pytest.mark.posix,
        ),
        ("compress m -o dangling", 1, "dangling: already exists"),
        ("decompress m.te", 1, "m: already exists"),
        ("compress -f m -o m", 1, "is an input"),
        ("compress -f m -o hard", 1, "is an input"),
        ("compress -f soft -o m", 1, "is an input"),
        ("decompress -f m.te -o sub/../m.te", 1, "is an input"),
        ("decompress cut", 1, "cut short"),
        ("decompress -f cut -o old", 1, "cut short"),
        ("decompress -f changed -o old", 1, "damaged: from byte"),
        ("decompress changed", 1, "name the output with -o"),
        ("test changed", 1, "damaged: from byte"),
        ("info m", 1, "not a tf-entropy archive"),
        ("test empty", 1, "not a tf-entropy archive"),
    ],
)
def test_a_failure_is_one_line_and_changes_nothing(line, status, cause, capfd):
    assert run("compress", "-q", "m") == 0
    archive = bytearray(Path("m.te").read_bytes())
    Path("cut").write_bytes(archive[:-100])
    archive[5000] ^= 1
    Path("changed").write_bytes(archive)
    Path("old").write_text("old")
    Path("empty").touch()
    Path("sub").mkdir()
    Path("nowhere").touch()
    link("dangling", "nowhere")
    Path("nowhere").unlink()
    link("soft", "m")
    os.link("m", "hard")
    before = contents()

    assert run(*line.split()) == status
    out, said = capfd.readouterr()
    assert out == "" and said.count("\n") == 1
    assert said.startswith("tf-entropy: ") and cause in said
    assert contents() == before


def test_one_files_output_is_never_another_input():
    Path("m.te").write_text("mine")
    assert run("compress", "-f", "m", "m.te") == 1
    assert Path("m.te").read_text() == "mine"


def test_force_replaces_a_link_and_not_its_target():
    Path("old").write_text("old")
    link("m.te", "old")
    assert run("compress", "--force", "m") == run("test", "m.te") == 0
    assert Path("old").read_text() == "old"


def rewrite_and_keep_the_time(path):
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.write(b"?")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("meanwhile", "cause"),
    [
        (lambda: os.truncate("m", 500), "changed while it was read"),
        (lambda: os.utime("m", (1, 1)), "changed while it was read"),
        pytest.param(lambda: rewrite_and_keep_the_time("m"), "changed", marks=pytest.mark.posix),
        (lambda: Path("m.te").touch(), "already exists"),
    ],
)
def test_files_that_change_meanwhile(meanwhile, cause, monkeypatch, capfd):
    read = system.read_at
    monkeypatch.setattr(system, "read_at", lambda *arguments: (meanwhile(), read(*arguments))[1])
    assert run("compress", "m") == 1
    assert cause in capfd.readouterr().err
    assert [name for name, data in contents().items() if data] == ["m"]


@pytest.mark.parametrize("parent", [".", pytest.param("/dev/shm", marks=pytest.mark.posix)])
@pytest.mark.parametrize("line", ["{}/m", "{}", "m --base {}/m"])
def test_a_file_that_changes_through_a_mapping(parent, line, monkeypatch, capfd):
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        Path(folder, "m").write_bytes(DATA)
        mapped = np.memmap(Path(folder, "m"), mode="r+")
        mapped[-1] = 1  # Further writes to this page set no time until it is saved, if ever.
        assert run("compress", *line.format(folder).split(), "-o", "at rest") == 0
        mapped[-1] = 2
        write = os.write

        def changing(descriptor, data):
            mapped[-1] += len(data) > 8  # After the header, when the values have been read.
            return write(descriptor, data)

        monkeypatch.setattr(os, "write", changing)
        assert run("compress", *line.format(folder).split(), "-o", "torn") == 1
        mapped.base.close()  # Windows removes no file that is mapped.
    assert "m: it changed while it was read" in capfd.readouterr().err and not Path("torn").exists()


def test_a_file_that_changes_while_its_rest_is_copied():
    hook = "import os; from tf_entropy_lite import _system as system; read = system.read_at\n"
    hook += "system.read_at = lambda *arguments: (os.truncate('m', 500), read(*arguments))[1]"
    with open("m", "rb") as file:
        file.seek(8)
        result = launch("compress", before=hook, stdin=file)
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"changed while it was read" in result.stderr


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.posix
def test_a_file_system_without_unnamed_files(force, monkeypatch):
    def refusing(path, flags, *rest, open_file=os.open):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "not supported")
        return open_file(path, flags, *rest)

    monkeypatch.setattr(os, "open", refusing)
    Path("m.te").write_text("old")
    assert run("compress", "m", "-o", "new") == run("test", "new") == 0
    assert run("compress", "m", "-f" if force else "-k") == (0 if force else 1)
    archive = Path("new").read_bytes()
    Path("cut").write_bytes(archive[:5000] + bytes(10) + archive[5010:])
    assert run("decompress", "cut", "-o", "none") == 1
    assert sorted(contents()) == ["cut", "m", "m.te", "new"]
    assert Path("m.te").read_bytes() == (archive if force else b"old")


@pytest.mark.posix
def test_a_full_disk():
    Path("m.te").write_text("old")
    before = contents()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    result = launch(
        "compress", "-f", "m", before=f"import sys; sys.dont_write_bytecode = True; {limit}"
    )
    assert (result.returncode, result.stderr) == (1, b"tf-entropy: m.te: File too large\n")
    assert contents() == before


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
@pytest.mark.posix
def test_a_signal_while_writing(name):
    number = getattr(signal, name)
    Path("m.te").write_text("old")
    before = contents()
    hook = f"""
import os, signal
if {int(number)} != signal.SIGKILL:
    signal.signal({int(number)}, signal.SIG_DFL)
write = os.write
def interrupted(descriptor, data):
    if len(data) > 1000:
        signal.raise_signal({int(number)})
    return write(descriptor, data)
os.write = interrupted"""
    result = launch("compress", "-f", "m", before=hook)
    said = b"" if number == signal.SIGKILL else b"tf-entropy: interrupted\n"
    assert (result.returncode, result.stderr) == (-number, said)
    assert contents() == before


@pytest.mark.posix
def test_pipes():
    archive = launch("compress", input=DATA).stdout
    assert run("compress", "m") == 0 and Path("m.te").read_bytes() == archive
    assert launch("decompress", "-c", "-", "m.te", input=archive).stdout == DATA + DATA
    assert launch("decompress", "-c", "m.te", preexec_fn=lambda: os.close(2)).stdout == DATA
    assert b"no file given" in launch("compress", stdin=subprocess.DEVNULL).stderr

    os.mkfifo("pipe")
    read_end = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert run("compress", "m", "-fo", "pipe") == 0
    assert os.read(read_end, 2**16) == archive and Path("pipe").is_fifo()
    write_end = os.open("pipe", os.O_WRONLY)
    os.close(read_end)
    result = launch("info", "m.te", stdout=write_end)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")


@pytest.mark.posix
def test_pipes_that_do_not_block(monkeypatch):
    """Whenever the command waits, and only then, the other end takes or gives a little."""
    assert run("compress", "m") == 0
    (source, feed), (drain, sink) = os.pipe(), os.pipe()
    parts, received = [DATA[20_000:], DATA[:20_000]], []
    os.set_blocking(source, False)
    os.set_blocking(sink, False)
    os.set_inheritable(sink, True)
    filled = os.write(sink, bytes(2**20))

    def other_end(readers, writers, others):
        if writers:
            received.append(os.read(drain, 4096))
        elif parts:
            os.write(feed, parts.pop())
        else:
            os.close(feed)

    monkeypatch.setattr(select, "select", other_end)
    dup = os.dup
    monkeypatch.setattr(os, "dup", lambda number: dup(source if number == 0 else number))
    monkeypatch.setattr("tf_entropy_lite._archives.report.STANDARD_ERROR", sink)
    assert run("compress", "-", "-o", f"/dev/fd/{sink}") == 0
    os.close(sink)
    os.close(source)
    with open(drain, "rb") as rest:
        output = (b"".join(received) + rest.read())[filled:]
    assert output.startswith(Path("m.te").read_bytes() + b"standard input: 40.2 kB -> ")


@pytest.mark.parametrize("name", ["/dev/fd/3", "/proc/self/fd/3", "link"])
@pytest.mark.parametrize("flag", ["-q", "-qf"])
@pytest.mark.posix
def test_an_output_that_the_shell_opened(name, flag):
    assert run("compress", "m") == 0
    Path("out").write_bytes(b"old")
    Path("link").symlink_to("/dev/fd/3")
    line = f"'{sys.executable}' -m tf_entropy_lite decompress {flag} m.te -o {name} 3>>out"
    subprocess.run(line, shell=True, env=ENVIRONMENT, check=True)
    assert Path("out").read_bytes() == b"old" + DATA and Path("link").is_symlink()


@pytest.mark.posix
def test_an_output_is_never_one_of_the_commands_own_descriptors():
    assert run("compress", "m") == 0
    result = launch("decompress", "-fo", "/dev/fd/4", input=Path("m.te").read_bytes())
    assert (result.returncode, result.stderr) == (
        1,
        b"tf-entropy: /dev/fd/4: Bad file descriptor\n",
    )


@pytest.mark.posix
def test_a_terminal_gets_progress_but_no_archive():
    screen, terminal = os.openpty()
    assert launch("compress", "m", stderr=terminal).returncode == 0
    assert b"not for a terminal" in launch("compress", "-c", "m", stdout=terminal).stderr
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while part := os.read(screen, 4096):
            shown += part
    os.close(screen)
    assert b"% of 40.2 kB: m" in shown
    assert re.fullmatch(rb"m: 40.2 kB -> [^\n]*\r\n", shown.split(b"\r\x1b[K")[-1])


def test_help_and_version(capfd):
    assert run("--version") == 0
    assert capfd.readouterr().out == f"tf-entropy {tel.__version__}\n"
    assert run("compress", "-h") == 0
    assert "--threads N" in capfd.readouterr().out


@pytest.mark.parametrize("line", ["info m.te", "decompress -c m.te", "--help"])
@pytest.mark.posix
def test_standard_output_that_is_full_or_closed(line):
    assert run("compress", "m") == 0
    with open("/dev/full", "wb") as full:
        results = [launch(*line.split(), stdout=full)]
    results.append(launch(*line.split(), preexec_fn=lambda: os.close(1)))
    for result, cause in zip(
        results, ["No space left on device", "Bad file descriptor"], strict=True
    ):
        assert result.returncode == 1
        assert result.stderr.decode() == f"tf-entropy: standard output: {cause}\n"


def test_safetensors_need_no_numpy():
    """Loading it would take longer than the work on most files."""
    block = "import sys; sys.modules['numpy'] = None"
    assert b"kept" not in launch("compress", "m", before=block).stderr
    assert launch("decompress", "-c", "m.te", before=block).stdout == DATA


@pytest.mark.posix
def test_memory_does_not_follow_the_size_of_a_tensor():
    np.lib.format.open_memmap("big.npy", "w+", "u1", (2**28,))  # A sparse file.
    peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    for line in (["compress", "big.npy"], ["decompress", "big.npy.te", "-o", os.devnull]):
        result = launch(*line, "-T2", before=peak)
        assert result.returncode == 0
        assert int(re.search(rb"VmHWM:\s*(\d+)", result.stdout)[1]) < 2**17
