"""What Windows does differently. Nothing may be lost by it, on any system."""

import json
import os
import signal
import subprocess
from pathlib import Path

import archive_reference
import pytest
from file_samples import launch, run, tree_of

import tf_entropy_lite as tel

ON_WINDOWS = os.name == "nt"
LINE_ENDS = b"\r\n\n\x1a\r" * 100


@pytest.fixture(autouse=True)
def model(folder):
    Path("m/sub").mkdir(parents=True)
    Path("m/a").write_bytes(LINE_ENDS)
    Path("m/z").write_text("last")
    assert run("compress", "-q", "m", "m/a", "-T1") == 0
    os.rename("m/a.te", "a.te")


def restore_with_last_file_named(name):
    front, index = archive_reference.split(Path("m.te").read_bytes())
    renamed = index.replace(b'"z"', json.dumps(name).encode())
    Path("m.te").write_bytes(archive_reference.join(front, renamed))
    return run("decompress", "m.te", "-o", "copy")


@pytest.mark.parametrize(
    "name", ["a:b", "ab:c", "C:x", "..\\x", "a.", "a ", "nul", "Aux .txt", "COM1", "a?", "a\n"]
)
def test_a_name_that_windows_forbids(name, capfd):
    if ON_WINDOWS:
        assert restore_with_last_file_named(name) == 1
        assert "is no name for a file on this system" in capfd.readouterr().err
        assert sorted(os.listdir()) == ["a.te", "m", "m.te"]
    else:
        assert restore_with_last_file_named(name) == 0
        assert tree_of("copy") == {"a": LINE_ENDS, "sub": None, name: b"last"}


@pytest.mark.parametrize("name", ["A", "SUB"])
def test_names_that_differ_only_in_case(name, capfd):
    if Path("M").exists():
        assert restore_with_last_file_named(name) == 1
        assert f"copy{os.sep}{name}: " in capfd.readouterr().err
        assert sorted(os.listdir()) == ["a.te", "m", "m.te"]
    else:
        assert restore_with_last_file_named(name) == 0
        assert tree_of("copy") == {"a": LINE_ENDS, "sub": None, name: b"last"}


def test_read_only_files_keep_their_time_and_leave_nothing_behind():
    os.utime("m/a", (1e9, 1e9))
    os.chmod("m/a", 0o444)
    assert run("compress", "-f", "m") == run("compress", "m/a", "-o", "b.te") == 0
    assert run("decompress", "-f", "m.te") == run("decompress", "b.te") == 0
    for path in (Path("m/a"), Path("b")):
        assert path.read_bytes() == LINE_ENDS
        assert (path.stat().st_mode & 0o222, path.stat().st_mtime) == (0, 1e9)
    assert sorted(os.listdir()) == ["a.te", "b", "b.te", "m", "m.te"]


def test_saving_over_an_archive_that_is_open():
    tel.save("s.te", {"w": [1, 2]})
    tel.save("s.te", {"w": tel.load("s.te")["w"] + 2})
    with tel.open("s.te") as archive:
        if ON_WINDOWS:
            with pytest.raises(PermissionError, match=r"s\.te"):
                tel.save("s.te", {"w": 0})
        else:
            tel.save("s.te", {"w": 0})
        assert archive["w"][:].tolist() == [3, 4]
    tel.save("s.te", {"w": 5})
    assert tel.load("s.te") == {"w": 5} and sorted(os.listdir()) == ["a.te", "m", "m.te", "s.te"]


def test_pipes_and_the_null_device():
    archive = Path("a.te").read_bytes()
    assert launch("compress", input=LINE_ENDS).stdout == archive
    assert launch("decompress", input=archive).stdout == LINE_ENDS
    nowhere = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    assert launch("compress", "-c", "m/a", **nowhere).returncode == 0
    assert run("decompress", "a.te", "-o", os.devnull) == 0

    read_end, write_end = os.pipe()
    os.close(read_end)
    result = launch("decompress", "-c", "a.te", stdout=write_end)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (141 if ON_WINDOWS else -signal.SIGPIPE, b"")


def test_ctrl_c_leaves_no_file():
    hook = """
import os, signal
signal.signal(signal.SIGINT, signal.SIG_DFL)
write = os.write
os.write = lambda *arguments: (signal.raise_signal(signal.SIGINT), write(*arguments))[1]"""
    result = launch("decompress", "a.te", before=hook)
    assert result.returncode == (130 if ON_WINDOWS else -signal.SIGINT)
    assert result.stderr == b"tf-entropy: interrupted\n"
    assert sorted(os.listdir()) == ["a.te", "m", "m.te"]
