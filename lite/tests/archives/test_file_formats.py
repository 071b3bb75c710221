"""Each format comes back byte for byte, and its tensors are those that its own library reads."""

import io
import os
import pickle
import shutil
import signal
import zipfile
from functools import partial
from pathlib import Path

import archive_reference
import h5py
import ml_dtypes
import numpy as np
import pytest
from file_samples import (
    SAFETENSORS_TYPES,
    assert_same,
    check,
    round_trip,
    run,
    safetensors_bytes,
    weights,
    with_header,
)

import tf_entropy_lite as tel
from tf_entropy_lite._archives import readers
from tf_entropy_lite._archives.readers.confined import GaveUp, confined

ARRAYS = {
    "matrix": weights((30, 20)),
    "scalar": np.array(2.5),
    "empty": np.zeros((3, 0, 2), "f2"),
    "big": weights((9, 40), ">f8"),
    "big ints": weights(300, ">i2"),
    "fortran": np.asfortranarray(weights((7, 11, 13), "i4")),
    "big fortran": np.asfortranarray(weights((90, 5), ">f4")),
    "mask": weights((5, 70), bool),
    "größe/层": np.array([2**64 - 1, 0], "u8"),
}


def npy_bytes(values, **options):
    np.lib.format.write_array(file := io.BytesIO(), values, **options)
    return file.getvalue()


def test_safetensors_of_every_type_and_bit_pattern(small_pieces):
    noise = np.random.default_rng(0).bytes(1200)
    tensors = {
        code: np.frombuffer(noise, dtype).reshape(5, -1)
        for code, dtype in SAFETENSORS_TYPES.items()
        if code != "BOOL"
    }
    tensors |= {"mask": weights(9, bool), "": np.array(1, "i1"), "\ud800": np.zeros((0, 4), "f4")}
    Path("MODEL.BIN").write_bytes(safetensors_bytes(tensors))
    with tel.open(check("MODEL.BIN", tensors)) as archive:
        assert list(archive) == list(tensors)


@pytest.mark.parametrize("gap", [b"", b"\0\1\2"])
@pytest.mark.parametrize("padding", [b"", b"   \n"])
def test_safetensors_with_metadata_padding_and_gaps(gap, padding):
    tensors = {"z": weights((200, 300), ml_dtypes.bfloat16), "a": weights(7)}
    data = safetensors_bytes(tensors, gap, padding, __metadata__={"format": "pt", "x": '{"é"'})
    Path("m").write_bytes(data)
    assert check("m", tensors).stat().st_size < 0.68 * len(data)


def test_bools_of_any_byte_come_back():
    Path("m").write_bytes(safetensors_bytes({"m": np.array([0, 1, 2, 255], "u1").view(bool)}))
    check("m", {"m": np.array([False, True, True, True])})


def test_safetensors_that_share_their_bytes():
    entry = {"dtype": "U8", "shape": [8], "data_offsets": [0, 8]}
    Path("m").write_bytes(with_header({"a": entry, "b": entry}, bytes(range(8))))
    check("m", dict.fromkeys("ab", np.arange(8, dtype="u1")))


def test_a_faulty_entry_spares_the_others(capfd):
    def entry(dtype, shape, *offsets):
        return {"dtype": dtype, "shape": shape, "data_offsets": offsets}

    faults = {
        "new": (entry("F4", [16], 8, 16), "unknown type"),
        "lower": (entry("float32", [2], 8, 16), "unknown type"),
        "twin": (entry("U8", [8], 4, 12), "overlaps another tensor"),
        "cut": (entry("U8", [8], 12, 20), "past the end of the file"),
        "vast": (entry("U8", [2**60], 0, 2**60), "past the end of the file"),
        "wrong": (entry("F32", [2**20, 2**20], 8, 16), "size differs from shape"),
        "hollow": (entry("F32", [0, 2**62, 2**62], 0, 0), "impossible shape"),
        "deep": (entry("U8", [1] * 200, 8, 9), "over 32 axes"),
        "negative": (entry("U8", [-1, -8], 8, 16), "damaged header"),
        "before": (entry("U8", [8], -8, 0), "damaged header"),
        "wide": (entry("U8", [0, 10**30], 0, 0), "damaged header"),
        "float": (entry("U8", [8.0], 8, 16), "damaged header"),
        "list": ([], "damaged header"),
    }
    header = {"good": entry("U8", [8], 0, 8)} | {name: f[0] for name, f in faults.items()}
    Path("m").write_bytes(with_header(header, bytes(range(16))))
    check("m", {"good": np.arange(8, dtype="u1")}, {name: f[1] for name, f in faults.items()})
    assert "13 of 14 tensors kept as bytes (unknown type; " in capfd.readouterr().err


@pytest.mark.parametrize("name", ARRAYS)
def test_npy(name, small_pieces):
    Path("a.txt").write_bytes(npy_bytes(ARRAYS[name]))
    check("a.txt", {"arr_0": ARRAYS[name]})


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_npy_of_later_versions_with_more_appended(version):
    Path("a").write_bytes(npy_bytes(ARRAYS["big"], version=version) + npy_bytes(np.arange(5)))
    check("a", {"arr_0": ARRAYS["big"]})


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_npz_with_types_that_are_not_coded(small_pieces):
    odd = {
        "objects": np.array([Trap()]),
        "complex": weights(5, "c8"),
        "text": np.array(["a", "bc"]),
        "dates": np.arange(3).astype("M8[D]"),
        "records": np.zeros(3, [("x", "f4"), ("y", "i2")]),
    }
    if np.dtype(np.longdouble).itemsize > 8:  # On Windows it is float64.
        odd["long"] = weights(3, np.longdouble)
    np.savez("a.npz", **ARRAYS, **odd)
    check("a.npz", ARRAYS, dict.fromkeys(odd, "unknown type"))
    assert not Path("unpickled").exists()


def test_compressed_npz_is_listed_but_kept(capfd):
    np.savez_compressed("a.npz", **ARRAYS)
    archive = check("a.npz", {}, dict.fromkeys(ARRAYS, "already compressed"))
    assert "9 of 9 tensors kept as bytes (already compressed)" in capfd.readouterr().err
    assert run("info", archive) == 0
    row = capfd.readouterr().out.splitlines()[1]
    assert " ".join(row.split()) == "matrix float32 (30, 20) kept as bytes (already compressed)"
    with pytest.raises(KeyError, match=r"already compressed.*decompress"):
        tel.open(archive)["matrix"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_zip64_with_comments_duplicates_and_odd_members(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    with zipfile.ZipFile("a.npz", "w") as folder:
        folder.comment = b"a comment"
        folder.writestr("sub/", "")
        folder.writestr("../../up.npy", npy_bytes(ARRAYS["big"]))
        folder.writestr("twice.npy", npy_bytes(np.arange(3)))
        folder.writestr("twice.npy", npy_bytes(np.arange(4)))
        folder.writestr("packed.npy", npy_bytes(np.arange(4)), zipfile.ZIP_BZIP2)
        folder.writestr("cut.npy", npy_bytes(np.arange(4))[:-1])
        folder.writestr("broken.npy", npy_bytes(np.arange(4))[:20])
        folder.writestr("notes.txt", "hello")
        folder.writestr("part.safetensors", safetensors_bytes({"w": ARRAYS["matrix"]}))
    assert b"PK\x06\x06" in Path("a.npz").read_bytes()
    tensors = {
        "../../up": ARRAYS["big"],
        "twice": np.arange(4),
        "part.safetensors/w": ARRAYS["matrix"],
    }
    kept = {
        "packed": "already compressed",
        "cut": "past the end of the file",
        "broken.npy": "unreadable member",
    }
    check("a.npz", tensors, kept)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("user_block", [0, 512, 4096])
def test_hdf5_layouts(libver, user_block, small_pieces):
    with h5py.File("a.mat", "w", libver=libver, userblock_size=user_block) as file:
        for name, values in ARRAYS.items():
            file[f"group/{name}"] = values
        file.create_dataset("chunks", data=weights((50, 33), ">f4"), chunks=(16, 10))
        file.create_dataset("summed", data=weights(100, "i2"), chunks=(30,), fletcher32=True)
        file.create_dataset("roomy", data=weights((3, 4)), chunks=(90, 9), maxshape=(None, 9))
        file.create_dataset("grown", data=weights((9, 8)), chunks=(2, 3), maxshape=(None, None))
        file.create_dataset("holes", (20, 20), ">f4", chunks=(8, 8), fillvalue=-1.5)[9:12] = 3
        file.create_dataset("unwritten", (4, 5), "i8", fillvalue=-7)
        file.create_dataset("enum", data=[0, 1], dtype=h5py.enum_dtype({"a": 0, "b": 1}, "u1"))
        file.create_dataset(b"latin\xe9", data=[1.5])
        file["soft"], file["outside"] = h5py.SoftLink("/chunks"), h5py.ExternalLink("none.h5", "/")
        file["group/loop"] = file["group"]
    with h5py.File("a.mat") as file:
        names = ["chunks", "summed", "roomy", "grown", "holes", "unwritten", "enum"]
        tensors = {name: file[name][()] for name in names + [f"group/{name}" for name in ARRAYS]}
    tensors |= {"latin\udce9": np.array([1.5]), "soft": tensors["chunks"]}
    check("a.mat", tensors, {"outside": "stored elsewhere"})


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_hdf5_links_give_every_name_and_no_more_bytes(libver, capfd):
    with h5py.File("a.h5", "w", libver=libver, track_order=True) as file:
        file["g/w"], file["g/sub/none"] = weights((100, 100)), np.zeros(0)
    alone = round_trip("a.h5").stat().st_size
    with h5py.File("a.h5", "a") as file:
        file["hard"], file["twin"], file["g/sub/up"] = file["g/w"], file["g"], file["/"]
        file["far"] = h5py.ExternalLink("a.h5", "/g")
        paths = {
            **{"absolute": "/g/w", "g/relative": "./w", "chain": "twin//relative"},
            **{"folder": "g/sub", "round": "/g/sub/up/hard", "beyond": "far/w"},
            **{"dangling": "nowhere", "self": "self", "within": "hard/x"},
        }
        for name, path in paths.items():
            file[name] = h5py.SoftLink(path)
        names = ["hard", "absolute", "chain", "round", "folder/none"]
        names += [
            f"{group}/{name}" for group in ("g", "twin") for name in ("w", "relative", "sub/none")
        ]
        tensors = {name: file[name][()] for name in names}
    archive = check("a.h5", tensors, dict.fromkeys(["far", "beyond"], "stored elsewhere"))
    assert archive.stat().st_size < 1.1 * alone
    assert run("info", archive) == 0
    assert "hard float32 (100, 100) same as absolute" in " ".join(capfd.readouterr().out.split())


def test_hdf5_links_that_make_billions_of_names(monkeypatch):
    monkeypatch.setattr(readers.hdf5_links, "MAX_REPEATS", 100)
    with h5py.File("a.h5", "w") as file:
        group = file
        for _ in range(40):
            group["b"] = inner = group.create_group("a")
            group = inner
        group["w"] = ARRAYS["matrix"]
    with tel.open(round_trip("a.h5")) as archive:
        assert_same(np.asarray(archive["a/" * 40 + "w"]), ARRAYS["matrix"])
        assert archive.kept["b"] == "too many links"


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("columns", [3, 30])
def test_hdf5_with_an_unlimited_second_axis(libver, columns):
    """Some releases of HDF5 misplace these chunks, within the dataset if few are written."""
    with h5py.File("a.h5", "w", libver=libver) as file:
        dataset = file.create_dataset("a", (6, 30), "f4", chunks=(2, 3), maxshape=(6, None))
        dataset[:, :columns] = weights((6, columns))
        values = dataset[()]
    with tel.open(round_trip("a.h5")) as archive:
        if libver == "earliest" or archive.kept != {"a": "HDF5 misplaces its chunks"}:
            assert_same(np.asarray(archive["a"]), values)


def test_hdf5_rows_that_were_appended_in_turn_cost_no_more():
    tensors = {"x": weights((700, 64)), "y": weights((700, 3, 5), ">i2")}
    with h5py.File("rows.h5", "w") as rows, h5py.File("whole.h5", "w") as whole:
        for name, values in tensors.items():
            whole[name] = values
            rows.create_dataset(name, values.shape, values.dtype, chunks=(1, *values.shape[1:]))
        datasets = [(rows[name], values) for name, values in tensors.items()]
        for row in range(700):
            for dataset, values in datasets:
                dataset[row] = values[row]
    archive = check("rows.h5", tensors).read_bytes()
    assert archive_reference.read(archive).files[""] == Path("rows.h5").read_bytes()
    assert len(archive) < 1.08 * check("whole.h5", tensors).stat().st_size


def test_a_checkpoint_without_one_of_its_shards():
    shutil.copytree(Path(__file__).parents[3] / "tests/data/archive-v2/later", "c")
    os.remove("c/ckpt.data-00001-of-00002")
    assert run("compress", "c") == 0
    with tel.open("c.te") as archive:
        assert list(archive) == ["ckpt/step"] and archive["ckpt/step"][()] == 1
        assert archive.kept["ckpt/w"] == archive.kept["ckpt/ids"] == "stored elsewhere"


def test_hdf5_datasets_that_are_kept():
    values = weights((20, 20))
    with h5py.File("a.h5", "w") as file:
        file["plain"] = values
        file.create_dataset("gzip", data=values, compression="gzip")
        file.create_dataset("lzf", data=values, compression="lzf")
        file.create_dataset("shuffle", data=values, shuffle=True)
        file.create_dataset("plugin", (9,), "f4", compression=32015, allow_unknown_filter=True)
        file.create_dataset("external", (4,), "f4", external=[("missing.raw", 0, 16)])
        layout = h5py.VirtualLayout((4,), "f4")
        layout[:] = h5py.VirtualSource("missing.h5", "x", (4,))
        file.create_virtual_dataset("virtual", layout)
        file["text"], file["null"] = ["a", "bc"], h5py.Empty("f4")
        compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        compact.set_layout(h5py.h5d.COMPACT)
        file.create_dataset("compact", data=[1, 2], dcpl=compact)
        twelve_bits = h5py.h5t.STD_I16LE.copy()
        twelve_bits.set_precision(12)
        h5py.h5d.create(file.id, b"narrow", twelve_bits, h5py.h5s.create_simple((4,)))
        file["narrow"][:] = -5
    kept = {
        **dict.fromkeys(["gzip", "lzf", "shuffle", "plugin"], "already compressed or filtered"),
        **dict.fromkeys(["external", "virtual"], "stored elsewhere"),
        **dict.fromkeys(["text", "narrow"], "unknown type"),
        "null": "no shape",
        "compact": "stored among the metadata",
    }
    check("a.h5", {"plain": values}, kept)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", ""),
        (b"plain text\n" * 100, ""),
        (pickle.dumps(Trap()), ""),
        (b"\xff" * 8 + b'{"a": 1}', ""),
        (with_header(b"{}"), ""),
        (with_header(b'{"a": '), "header is not JSON"),
        (with_header(b'{"\xff": 1}'), "header is not JSON"),
        (with_header(b'{"a": ' + b"[" * 100_000), "header is not JSON"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "EOF"),
        (npy_bytes(np.arange(3)).replace(b"(3,)", b"(-3,)"), "impossible shape"),
        (b"PK\x03\x04" + bytes(100), "not a zip file"),
        (b"\x89HDF\r\n\x1a\n" + b"\xff" * 100, "open file"),
    ],
    ids=range(12),
)
def test_other_files_are_kept_as_bytes(data, reason, capfd, small_pieces):
    Path("a.safetensors").write_bytes(data)
    check("a.safetensors", {})
    (line,) = capfd.readouterr().err.splitlines()
    assert ("kept as bytes" in line) == bool(reason) and reason in line
    assert not Path("unpickled").exists()


def test_a_header_that_would_fill_the_memory(capfd, monkeypatch):
    monkeypatch.setattr(readers, "READER_MEMORY", 2**23)
    Path("m").write_bytes(with_header(b'{"a": [' + b"[]," * 4_000_000 + b"0]}"))
    round_trip("m")
    assert "kept as bytes (reading its header takes over 8 MiB)" in capfd.readouterr().err


def test_a_reader_that_crashes_or_loops():
    with pytest.raises(GaveUp, match="crashed"):
        confined(partial(signal.raise_signal, signal.SIGTERM), memory=2**26, seconds=10)
    with pytest.raises(GaveUp, match=r"takes over 0\.05 s"):
        confined(partial(sum, range(10**12)), memory=2**26, seconds=0.05)


def test_limits_on_counts(capfd, monkeypatch):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("many", data=np.arange(50)[None], chunks=(1, 1))
        file["one"] = np.arange(50)
    monkeypatch.setattr(readers, "MAX_BLOCKS", 50)
    check("a.h5", {"one": np.arange(50)}, {"many": "too many chunks"})
    if hasattr(os, "fork"):  # Only a forked reader sees the patch.
        monkeypatch.setattr(readers, "MAX_BLOCKS", 100)
        monkeypatch.setattr(readers.hdf5, "MAX_BLOCKS", 49)
        check("a.h5", {"one": np.arange(50)}, {"many": "too many chunks"})
    monkeypatch.setattr(readers, "MAX_TEXT", 10)
    check("a.h5", {})
    monkeypatch.setattr(readers, "MAX_TENSORS", 1)
    check("a.h5", {})
    said = capfd.readouterr().err
    assert "over 10 bytes" in said and "over 1 tensors" in said
