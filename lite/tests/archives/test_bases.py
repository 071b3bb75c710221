"""Archives against a base, which serves as files or as their archive."""

from pathlib import Path

import archive_reference
import h5py
import numpy as np
import pytest
from file_samples import assert_same, run, safetensors_bytes, tree_of, weights

import tf_entropy_lite as tel

OLD = weights((200, 90))
NEW = OLD.copy()
NEW[::7, 3] += 1


def write(path, values, layout):
    if layout == "safetensors":
        Path(path).write_bytes(safetensors_bytes({"first": weights(9), "w": values}))
    elif layout in ("<", ">F"):
        with open(path, "wb") as file:
            np.savez(file, w=np.asarray(values, layout[0] + "f4", order=layout[1:] or "C"))
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("w", data=values, chunks=layout)


def compress_against(old, new):
    """Checks that both forms of the base write one archive, and read it. Returns its share."""
    assert run("compress", old) == run("compress", new, "-o", "alone") == 0
    assert run("compress", new, "-b", old) == 0
    assert run("compress", new, "--base", f"{old}.te", "-o", "twin") == 0
    archive = Path(f"{new}.te").read_bytes()
    assert archive == Path("twin").read_bytes()
    content = tree_of if Path(new).is_dir() else lambda path: Path(path).read_bytes()
    for base in (old, f"{old}.te"):
        assert run("decompress", "-f", f"{new}.te", "--base", base, "-o", "copy") == 0
        assert content("copy") == content(new)
    return len(archive) / Path("alone").stat().st_size


LAYOUTS = ["safetensors", "<", ">F", (1, 90), (64, 64)]


@pytest.mark.parametrize("old", LAYOUTS, ids=str)
@pytest.mark.parametrize("new", LAYOUTS, ids=str)
def test_tensors_match_whatever_their_layouts(old, new):
    write("old", OLD, old)
    write("new", NEW, new)
    assert compress_against("old", "new") < 0.08
    earlier = archive_reference.read(Path("old.te").read_bytes())
    files = archive_reference.read(Path("new.te").read_bytes(), earlier).files
    assert files[""] == Path("new").read_bytes()
    for base in ("old", "old.te"):
        tensor = tel.open("new.te", base=base)["w"]
        assert_same(np.asarray(tensor), NEW)
        assert_same(tensor[150:20:-3, 2:70], NEW[150:20:-3, 2:70])
        assert_same(tensor.gather([199, 7]), NEW[[199, 7]])


def test_folders_whose_files_have_other_names(small_pieces):
    for name, values in (("old", OLD), ("new", NEW)):
        Path(name, "sub").mkdir(parents=True)
        write(f"{name}/sub/{name}.safetensors", values[:20], "safetensors")
        Path(name, "notes").write_text(name)
    compress_against("old", "new")
    assert_same(tel.load("new.te", "old")["sub/new.safetensors/w"], NEW[:20])
    Path("old/sub/old.safetensors").unlink()
    with pytest.raises(tel.DataLossError, match=r"base is not the one.*old\.safetensors/first"):
        tel.load("new.te", "old")


@pytest.mark.parametrize("tail", [-5000, 0, 5000])
def test_unknown_bytes_match_by_their_place(tail):
    Path("old").write_bytes(b"abc" + OLD.tobytes() + bytes(5000))
    Path("new").write_bytes(b"xyz" + NEW.tobytes() + bytes(5000 + tail))
    assert compress_against("old", "new") < 0.05


def test_long_text_whose_archive_refers_back():
    rng = np.random.default_rng(0)
    text = b"".join(rng.bytes(20_000).hex().encode() * 30 for _ in range(11))
    Path("old").write_bytes(text)
    Path("new").write_bytes(b"moved" + text)
    assert compress_against("old", "new") < 0.5
    assert 4 in archive_reference.read(Path("old.te").read_bytes()).methods


def test_a_base_that_does_not_help():
    write("old", weights(OLD.shape, seed=1), "safetensors")
    write("new", NEW, "safetensors")
    assert compress_against("old", "new") < 1.005


def test_tensors_of_another_shape_or_type_need_no_base():
    tel.save("old.te", {"a": OLD, "b": OLD})
    tel.save("new.te", {"a": OLD[1:], "b": OLD.view("i4")}, base="old.te")
    state = tel.load("new.te", base="old.te")
    assert_same(state["a"], OLD[1:])
    assert_same(state["b"], OLD.view("i4"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("decompress new.te -o x", "made against a base: pass that as --base"),
        ("test new.te", "made against a base: pass that as --base"),
        ("decompress new.te -o x -b new", "the base is not the one that the archive was made with"),
        ("decompress new.te -o x -b text", "the base is not the one"),
        ("decompress new.te -fo old -b old", "is an input"),
        ("compress old -b new.te", "the base was itself made against a base"),
    ],
)
def test_a_missing_or_other_base_says_so(line, cause, capfd):
    write("old", OLD, "safetensors")
    write("new", NEW, "safetensors")
    Path("text").write_text("text")
    assert run("compress", "-q", "new", "-b", "old") == run("info", "new.te") == 0
    assert "needs its base" in capfd.readouterr().out
    before = tree_of(".")
    assert run(*line.split()) == 1 and tree_of(".") == before
    assert cause in capfd.readouterr().err
    with pytest.raises(ValueError, match="pass that as base"):
        tel.open("new.te")
    with pytest.raises(tel.DataLossError, match="base is not the one"):
        tel.open("new.te", base="new")["w"][0]
