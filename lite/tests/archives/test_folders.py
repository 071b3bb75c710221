"""Folders come back as they were, and no archive writes outside its output."""

import json
import os
import socket
from pathlib import Path

import archive_reference
import numpy as np
import pytest
from file_samples import assert_same, launch, run, safetensors_bytes, tree_of, weights, with_header

import tf_entropy_lite as tel
from tf_entropy_lite import _system as system
from tf_entropy_lite._archives import readers

VALUES = weights((40, 50))


@pytest.fixture(autouse=True)
def model(folder):
    Path("m/sub/empty").mkdir(parents=True)
    Path("m/sub/w.safetensors").write_bytes(safetensors_bytes({"w": VALUES}))
    Path("m/config.json").write_text('{"layers": 3}')
    Path("m/nothing").touch()


def statuses(folder):
    paths = [Path(folder), *Path(folder).rglob("*")]
    return {p.relative_to(folder): (p.stat().st_mode, p.stat().st_mtime_ns) for p in paths}


@pytest.mark.posix
def test_files_modes_times_and_links(capfd):
    np.save("blob.npy", VALUES[0])
    Path("m/link.npy").symlink_to("../blob.npy")
    Path(os.fsdecode(b"m/\xff \\ \n")).write_text("odd name")
    for path, mode in [("m/config.json", 0o444), ("m/nothing", 0o755), ("m/sub", 0o550)]:
        os.chmod(path, mode)
        os.utime(path, ns=(5, 10**18 + mode))
    assert run("compress", "m/") == run("decompress", "m.te", "-o", "copy/") == 0
    assert tree_of("copy") == tree_of("m") and statuses("copy") == statuses("m")
    assert not Path("copy/link.npy").is_symlink()
    assert archive_reference.read(Path("m.te").read_bytes()).files == tree_of("m") | {"": None}
    tensors = tel.load("m.te")
    assert list(tensors) == ["link.npy/arr_0", "sub/w.safetensors/w"]
    assert_same(tensors["sub/w.safetensors/w"], VALUES)
    assert run("test", "m.te") == run("info", "m.te") == 0
    assert "m.te: 5 files, 2 tensors, " in capfd.readouterr().out


@pytest.mark.posix
def test_a_link_to_a_folder_and_a_folder_without_a_name(monkeypatch):
    Path("m/twin").symlink_to("sub")
    monkeypatch.chdir("m")
    assert run("compress", ".") == run("compress", "sub/empty") == 0
    assert run("decompress", "sub/empty.te", "-o", "../void") == 0 and tree_of("../void") == {}
    assert list(tel.open("../m.te")) == ["sub/w.safetensors/w", "twin/w.safetensors/w"]


@pytest.mark.posix
def test_a_private_file_makes_the_archive_private():
    os.chmod("m/config.json", 0o600)
    assert run("compress", "m") == 0 and os.stat("m.te").st_mode & 0o777 == 0o600


def test_a_file_that_ends_its_reader_spares_the_others(monkeypatch):
    monkeypatch.setattr(readers, "READER_MEMORY", 2**23)
    Path("m/vast").write_bytes(with_header(b'{"a": [' + b"[]," * 4_000_000 + b"0]}"))
    Path("m/broken").write_bytes(with_header(b'{"a": '))
    assert run("compress", "m") == 0
    with tel.open("m.te") as archive:
        assert list(archive) == ["sub/w.safetensors/w"] and list(archive.kept) == ["broken", "vast"]


def bind(path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: os.symlink("..", path), "is a link to a folder that holds it"),
        (lambda path: os.symlink("x", path), "Too many levels of symbolic links"),
        (lambda path: os.symlink("nowhere", path), "No such file or directory"),
        (lambda path: os.mkfifo(path), "is a socket, pipe or device, not a file"),
        (bind, "is a socket, pipe or device, not a file"),
    ],
)
@pytest.mark.posix
def test_what_cannot_be_stored_gets_one_line(make, cause, capfd):
    make("m/sub/x")
    assert run("compress", "m") == 1 and os.listdir() == ["m"]
    assert capfd.readouterr().err == f"tf-entropy: m/sub/x: {cause}\n"


def test_an_unreadable_file_gets_one_line(monkeypatch, capfd):
    def refusing(path, open_to_read=system.open_to_read):  # Root may read any file.
        if path.endswith("json"):
            raise PermissionError(13, "Permission denied", path)
        return open_to_read(path)

    monkeypatch.setattr(system, "open_to_read", refusing)
    assert run("compress", "m") == 1 and os.listdir() == ["m"]
    assert capfd.readouterr().err == f"tf-entropy: m{os.sep}config.json: Permission denied\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("decompress m.te", "m: already exists; -f"),
        ("decompress m.te -c", "holds a folder"),
        ("decompress m.te -fo .", "is or holds an input"),
        ("decompress m.te -fo m.te", "is or holds an input"),
        ("decompress m.te -f --base m/sub", "is or holds an input"),
        ("decompress m.te -o nowhere/x", "nowhere/x: " + "No such file" * (os.name == "posix")),
        ("decompress changed -fo m", "damaged"),
        ("compress m -fo m/config.json", "is an input"),
    ],
)
def test_a_failure_changes_nothing(line, cause, capfd):
    assert run("compress", "-q", "m") == 0
    archive = bytearray(Path("m.te").read_bytes())
    archive[3000] ^= 1
    Path("changed").write_bytes(archive)
    before = tree_of(".")
    assert run(*line.split()) == 1 and tree_of(".") == before
    (said,) = capfd.readouterr().err.splitlines()
    assert cause in said


@pytest.mark.posix
def test_a_signal_leaves_no_folder():
    assert run("compress", "m") == 0
    hook = "import os, signal; os.utime = lambda *a, **k: signal.raise_signal(signal.SIGTERM)"
    assert launch("decompress", "m.te", "-o", "copy", before=hook).returncode == -15
    assert sorted(os.listdir()) == ["m", "m.te"]


@pytest.mark.posix
def test_force_replaces_a_folder_and_follows_no_link():
    assert run("compress", "m") == 0
    Path("outside").mkdir()
    Path("outside/mine").write_text("mine")
    Path("old").mkdir()
    Path("old/sub").symlink_to("../outside")
    Path("link").symlink_to("outside")
    for output in ("old", "link/"):
        assert run("decompress", "-f", "m.te", "-o", output) == 0
        assert tree_of(output) == tree_of("m")
    assert tree_of("outside") == {"mine": b"mine"}
    assert sorted(os.listdir()) == ["link", "m", "m.te", "old", "outside"]


@pytest.mark.parametrize(
    "name",
    ["../x", "..", ".", "", "{}/x", "/x", "a\0", "config.json", "config.json/x", "no/x", "x/"],
)
def test_no_name_leads_outside(name, folder, capfd):
    assert run("compress", "-q", "m") == 0
    front, index = archive_reference.split(Path("m.te").read_bytes())
    forged = index.replace(b'"nothing"', json.dumps(name.format(folder)).encode())
    Path("m.te").write_bytes(archive_reference.join(front, forged))
    before = tree_of(".")
    assert run("decompress", "m.te", "-o", "copy") == 1 and tree_of(".") == before
    assert "cannot be right about the file" in capfd.readouterr().err
