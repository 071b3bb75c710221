"""The archive's format, damage to it, and `tel.open`."""

import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import archive_reference
import h5py
import ml_dtypes
import numpy as np
import pytest
from archive_checks import read_everything, restore
from file_samples import assert_same, round_trip, run, safetensors_bytes, tree_of, weights

import tf_entropy_lite as tel
from tf_entropy_lite._archives import coding, cutting
from tf_entropy_lite._archives.archive import HEADER

GOLDEN = Path(__file__).parents[3] / "tests/data/archive-v1"
GOLDEN_2 = GOLDEN.with_name("archive-v2")


def archive_of(tensors):
    Path("m").write_bytes(safetensors_bytes(tensors))
    return round_trip("m")


class CountingFile(io.BytesIO):
    """Like a raw file, it may give less than it is asked for."""

    count = 0

    def read(self, size):
        data = super().read(min(size, 50_000))
        self.count += len(data)
        return data


def golden_tensors():
    """What the sample's own libraries read from it."""
    with zipfile.ZipFile(GOLDEN / "sample.zip") as folder:
        file = h5py.File(io.BytesIO(folder.read("model.weights.h5")))
        tensors = {name: file[name][()] for name in ("holes", "scalar", "empty", "mask")}
        tensors["half"] = file["half"][()].view(ml_dtypes.bfloat16)
        return tensors | {"größe": np.load(folder.open("größe.npy"))}


def test_the_golden_archive_is_read():
    assert run("decompress", GOLDEN / "sample.zip.te", "-o", "copy") == 0
    assert Path("copy").read_bytes() == (GOLDEN / "sample.zip").read_bytes()
    expected = golden_tensors()
    with tel.open(GOLDEN / "sample.zip.te") as archive:
        assert sorted(archive) == sorted(expected)
        assert archive.kept == {"complex": "unknown type"}
        for name, values in expected.items():
            assert_same(np.asarray(archive[name]), values)


def test_the_golden_archive_with_links_is_read():
    source = GOLDEN_2 / "links.h5"
    data = source.with_suffix(".h5.te").read_bytes()
    files, by_specification, _ = archive_reference.read(data)
    assert files[""] == restore(data) == source.read_bytes()
    with tel.open(source.with_suffix(".h5.te")) as archive, h5py.File(source) as expected:
        assert list(archive) == list(by_specification) == ["embedding", "head/kernel", "latest"]
        for name, tensor in archive.items():
            assert_same(np.asarray(tensor), expected[name])
            assert_same(by_specification[name].astype("u2").view("f2"), expected[name])


def test_the_golden_folder_and_its_base_are_read():
    base, path = GOLDEN_2 / "earlier.te", GOLDEN_2 / "later.te"
    expected = tree_of(GOLDEN_2 / "later") | {"empty": None}
    assert run("decompress", path, "--base", base, "-o", "copy") == 0
    assert tree_of("copy") == expected
    for each in [Path("copy"), *Path("copy").rglob("*")]:
        if os.name == "posix":
            assert each.stat().st_mode & 0o777 == (0o750 if each.is_dir() else 0o640)
        # Windows counts in steps of 100 ns.
        assert each.stat().st_mtime_ns == 10**18 + (os.name == "posix")

    earlier = archive_reference.read(base.read_bytes())
    files, arrays, methods = archive_reference.read(path.read_bytes(), earlier)
    assert files == expected | {"": None} and methods | earlier.methods == {0, 1, 2, 3}
    values = np.random.default_rng(0).normal(size=(12, 70)).astype("f4")
    values[0, :3] += 1
    assert_same(arrays["ckpt/w"].astype("u4").view("f4"), values)
    assert_same(tel.load(path, base)["ckpt/w"], values)


def test_the_golden_long_file_and_state_are_read():
    data = (GOLDEN_2 / "long.te").read_bytes()
    files, _, methods = archive_reference.read(data)
    assert restore(data) == files[""] == b"a line that comes again and again\n" * 130_000
    assert 4 in methods
    state = tel.load(GOLDEN_2 / "state.te")
    assert_same(state["layer"].pop("kernel"), np.arange(6, dtype="f4").reshape(2, 3))
    assert state == {"layer": {"none": {}}, "layer/kernel": 7}


def test_archives_follow_the_specification(small_pieces):
    assert run("compress", GOLDEN / "sample.zip", "-o", "new") == 0
    for path in (GOLDEN / "sample.zip.te", Path("new")):
        files, tensors, _ = archive_reference.read(path.read_bytes())
        assert files == {"": (GOLDEN / "sample.zip").read_bytes()}
        for name, values in golden_tensors().items():
            unsigned = values.view(f"{values.dtype.byteorder}u{values.itemsize}")
            assert np.array_equal(tensors.pop(name), unsigned)
        assert not tensors


def test_every_cut_and_changed_byte_is_an_error():
    data = archive_of({"w": weights((10, 20), "i2"), "s": np.array(3, "i1")}).read_bytes()
    faulty = [data[:size] for size in range(len(data))] + [data + b"\0", data + data, data[1:]]
    faulty += [data[:n] + bytes([data[n] ^ 1 << n % 8]) + data[n + 1 :] for n in range(len(data))]
    for archive in faulty:
        with pytest.raises(tel.DataLossError):
            restore(archive)


def test_a_newer_version_says_so():
    data = archive_of({}).read_bytes()
    with pytest.raises(tel.DataLossError, match=r"version 3.*newer"):
        restore(data[:7] + b"\3" + data[8:])


@pytest.mark.parametrize("constant", [False, True])
def test_two_versions_of_a_file_cannot_be_mixed(constant, monkeypatch):
    """Noise and constants give the streams of both archives the same sizes."""
    monkeypatch.setattr(cutting, "MAX_PIECE_SIZE", 2048)
    monkeypatch.setattr(coding, "CHUNK_VALUES", 256)
    values = np.frombuffer(np.random.default_rng(0).bytes(8192), "u1").copy()
    if constant:
        values[:] = 2
    old = archive_of({"w": values}).read_bytes()
    values[slice(None) if constant else slice(1000, None, 2048)] ^= 1
    new = archive_of({"w": values}).read_bytes()
    mixes = {new[:cut] + old[cut:] for cut in range(0, len(old), 1 if constant else 50)} - {
        old,
        new,
    }
    assert len(mixes) >= 4
    for mix in mixes:
        with pytest.raises(tel.DataLossError):
            restore(mix)
        with pytest.raises(tel.DataLossError):
            np.asarray(tel.open(io.BytesIO(mix))["w"])


PIECE = [8, 40, 0, [0], [4]]


@pytest.mark.parametrize(
    ("names", "entry"),
    [
        (["a", "a"], ["uint8", [4], False, False, 0, "", []]),
        ([1], ["uint8", [4], False, False, 0, "", []]),
        ({"a": 1}, ["uint8", [4], False, False, 0, "", []]),
        (["a"], ["uint8", [4]]),
        (["a"], ["complex64", [4], False, False, 0, "", []]),
        (["a"], ["uint8", [-4], False, False, 0, "", []]),
        (["a"], ["uint8", [2**40, 2**40], False, False, 0, "", []]),
        (["a"], ["uint8", [2**62] * 100_000, False, False, 0, "", []]),
        (["a"], ["uint8", [4], False, False, 256, "", []]),
        (["a"], ["uint8", [4], False, False, 0, "kept", [PIECE]]),
        (["a"], ["uint8", [4, 1], False, False, 0, "", [PIECE]]),
        (["a"], ["uint8", [4], False, False, 0, "", [PIECE]]),
        (["a"], ["uint8", [2**40], False, False, 0, "", [[*PIECE[:4], [2**40]]]]),
        (["a"], ["uint8", [4], False, False, 0, "", [PIECE, PIECE[:4]]]),
        (["a"], ["uint8", [4], False, False, 0, "", [PIECE, 7]]),
        (["a"], ["uint8", [], False, False, 0, "", [[*PIECE[:3], "", {}]]]),
        (["a"], 0),
        (["a"], -1),
        (["a"], 1),
    ],
    ids=range(19),
)
@pytest.mark.parametrize("version", [1, 2])
def test_an_absurd_index_is_refused(names, entry, version):
    def archive(names, entry):
        lines = [["uint8", [0], False, False, 0, "", []], *[entry] * len(names)]
        if version == 2:
            lines = [[*line, None] if isinstance(line, list) else line for line in lines]
            lines.insert(0, [[["", 0, 0, 0]], False, None])
        index = "\n".join(map(json.dumps, [names, *lines])).encode()
        return archive_reference.join(HEADER[:-1] + bytes([version]), index)

    assert restore(archive(["a"], ["uint8", [4], False, False, 0, "", []])) == b""
    with pytest.raises(tel.DataLossError, match="index"):
        restore(archive(names, entry))


@pytest.mark.parametrize("name", ["archive-v1/sample.zip.te", "archive-v2/later.te"])
def test_a_forged_index_is_refused_or_harmless(name):
    front, index = archive_reference.split((GOLDEN.parent / name).read_bytes())
    base = (GOLDEN_2 / "earlier.te").read_bytes()
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(200):
        forged = bytearray(index)
        forged[rng.integers(len(index))] = rng.choice(list(b"0129-,[]"))
        refused += not read_everything(archive_reference.join(front, forged), base)
    assert 100 < refused < 200


def random_subscript(rng, shape):
    subscript = []
    for size in shape:
        start, stop = (rng.choice([None, *range(-size - 1, size + 2)]) for _ in range(2))
        part = slice(start, stop, rng.choice([None, 1, 2, 7, -1, -3]))
        subscript.append([int(rng.integers(-size, size)), slice(None), part, part][rng.integers(4)])
    start = rng.integers(len(subscript) + 1)
    subscript[start : start + rng.integers(3)] = [...]
    subscript.insert(rng.integers(len(subscript) + 1), None)
    return tuple(subscript)


@pytest.mark.parametrize("layout", ["C", "F", (3, 4, 50), (20, 20, 20)])
def test_subscripts_and_rows_across_pieces(layout, small_pieces):
    values = weights((9, 7, 45), ">f4")
    if isinstance(layout, str):
        np.savez("m.npz", w=np.asarray(values, order=layout))
    else:
        with h5py.File("m.npz", "w") as file:
            values[:3] = 0.5
            options = {"chunks": layout, "maxshape": (None,) * 3, "fillvalue": 0.5}
            file.create_dataset("w", values.shape, values.dtype, **options)[3:] = values[3:]
    tensor = tel.open(round_trip("m.npz"))["w"]
    values = values.astype("f4")
    assert isinstance(tensor, tel.CompressedTensor)
    assert (tensor.shape, tensor.dtype, len(tensor)) == (values.shape, values.dtype, 9)
    rng = np.random.default_rng(0)
    for subscript in [(3, -2, 44), *(random_subscript(rng, values.shape) for _ in range(100))]:
        assert_same(tensor[subscript], values[subscript])
    for shape in [(), (0,), (1,), (4, 5)]:
        rows = rng.integers(0, 9, shape)
        assert_same(tensor.gather(rows), values[rows])
    assert_same(np.array(list(tensor)), values)
    with pytest.raises(IndexError):
        tensor[9]
    for row in (9, -1):
        with pytest.raises(ValueError, match=f"rows holds {row}"):
            tensor.gather([0, row])


def test_a_read_touches_only_its_own_chunks():
    values = weights((4096, 1024), "i2")
    path = archive_of({"w": values})
    data = bytearray(path.read_bytes())
    data[len(data) // 4] ^= 1  # In the middle of the first of two pieces.
    path.write_bytes(data)
    tensor = tel.open(path)["w"]
    for rows in (slice(0, 100), slice(2000, 2100)):
        assert_same(tensor[rows], values[rows])
    with pytest.raises(tel.DataLossError, match=r"damaged: from byte .*, in 'w'"):
        np.asarray(tensor)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_few_rows_take_few_bytes_of_the_archive(order):
    values = np.asarray(weights((2000, 1000), "i2"), order=order)
    np.save("m.npy", values)
    file = CountingFile(round_trip("m.npy").read_bytes())
    tensor = tel.open(file)["arr_0"]
    assert_same(tensor[1000:1010], values[1000:1010])
    assert_same(tensor.gather([1999, 1990]), values[[1999, 1990]])
    assert file.count < len(file.getvalue()) / 3
    for subscript in [0, np.s_[150:900:7], np.s_[1999:0:-400], np.s_[:, 5], np.s_[700:, 1::9]]:
        assert_same(tensor[subscript], values[subscript])


@pytest.mark.parametrize("size", [0, 100_000])
def test_an_archive_that_is_cut_while_it_is_open(size):
    values = weights((2000, 1000), "i2")
    path = archive_of({"w": values})
    tensor = tel.open(path)["w"]
    assert_same(tensor[-1], values[-1])
    os.truncate(path, size)
    for read in (lambda: tensor[-1], lambda: tensor.gather([1500]), lambda: np.asarray(tensor)):
        with pytest.raises(tel.DataLossError, match="cut while it was open"):
            read()


@pytest.mark.parametrize("order", ["C", "F"])
def test_consecutive_batches_read_the_archive_about_once(order):
    values = np.asarray(weights((5000, 1000), "i2"), order=order)
    np.save("m.npy", values)
    file = CountingFile(round_trip("m.npy").read_bytes())
    tensor = tel.open(file)["arr_0"]
    for read in (lambda rows: tensor[rows], lambda rows: tensor.gather(np.arange(5000)[rows])):
        file.count = 0
        for start in range(0, 5000, 32):
            batch = read(slice(start, start + 32))
            assert_same(batch, values[start : start + 32])
            batch[:] = 0  # It is the caller's own.
        assert file.count < 1.3 * len(file.getvalue())
    for subscript in np.s_[0:9, 9:18, 9:18, 12, (13, slice(None, None, -3)), (14, slice(5, 2)), 4]:
        assert_same(tensor[subscript], values[subscript])


def test_reading_ahead_hides_no_damage_and_reports_none_early():
    values = weights((2000, 1000), "i2")
    data = bytearray(archive_of({"w": values}).read_bytes())
    data[len(data) // 2] ^= 1
    tensor = tel.open(io.BytesIO(data))["w"]
    with pytest.raises(tel.DataLossError):
        for start in range(0, 2000, 50):
            assert_same(tensor[start : start + 50], values[start : start + 50])
    assert 700 < start <= 1000


def test_a_tensor_is_pickled_by_its_place(monkeypatch):
    values = weights((300, 200))
    tel.save("old.te", {"w": values})
    tel.save("new.te", {"w": values + 1}, base="old.te")
    pickled = pickle.dumps(tel.open("new.te", base="old.te")["w"])
    in_memory = pickle.dumps(tel.open(io.BytesIO(Path("old.te").read_bytes()))["w"])
    assert len(pickled) < 1000
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    assert_same(pickle.loads(pickled)[7:9], values[7:9] + 1)
    assert_same(pickle.loads(in_memory)[7:9], values[7:9])
    tel.save("../new.te", {"w": values + 2}, base="../old.te")
    with pytest.raises(tel.DataLossError, match="has changed since"):
        pickle.loads(pickled)


@pytest.mark.posix
def test_the_file_is_closed_with_its_last_tensor():
    path = archive_of({"w": weights(5)})
    before = len(os.listdir("/dev/fd"))
    with tel.open(path) as archive:
        tensor = archive["w"]
    assert len(os.listdir("/dev/fd")) == before + 1
    del tensor
    assert len(os.listdir("/dev/fd")) == before


def test_the_mapping():
    values = weights((6, 5), "i4")
    with tel.open(archive_of({"w": values}), max_elements=10) as archive:
        assert "w" in archive and "x" not in archive and 0 not in archive
        tensor = archive["w"]
    assert_same(tensor[4:], values[4:])
    with pytest.raises(ValueError, match="max_elements"):
        tensor[3:]
    with open("m.te") as text, pytest.raises(TypeError, match="path must be a path or a seekable"):
        tel.open(text)
    with pytest.raises(ValueError, match="threads"):
        tel.open("m.te", threads=0)
    with pytest.raises(TypeError, match="max_elements"):
        tel.open("m.te", max_elements=1e9)
    with pytest.raises(ValueError, match="closed"):
        archive["w"]
    with pytest.raises(tel.DataLossError, match="not a tf-entropy archive"):
        tel.open("m")
    with pytest.raises(FileNotFoundError):
        tel.open("missing")
