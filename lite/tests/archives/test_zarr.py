"""The codec, driven by the real Zarr."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from file_samples import ENVIRONMENT, weights

import tf_entropy_lite as tel

zarr = pytest.importorskip("zarr")
tomllib = pytest.importorskip("tomllib")

from tf_entropy_lite.zarr import Codec  # noqa: E402


def create(dtype, tolerance=None, shape=(23, 17), chunks=(10, 8), **options):
    codec = {"serializer": Codec(tolerance), "compressors": None}
    return zarr.create_array("a", shape=shape, chunks=chunks, dtype=dtype, **codec, **options)


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "<i4", ">i8", "f2", ">f4", "<f8"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shards", [None, (20, 16)])
def test_types_orders_edges_and_fill_values(dtype, order, shards):
    array = create(dtype, fill_value=1, shards=shards, config={"order": order})
    expected = np.ones(array.shape, dtype)
    for place in (np.s_[10:, :], np.s_[12:15, 3:11]):
        values = np.asarray(weights(expected[place].shape, dtype), order=order)
        array[place] = expected[place] = values
    for each in (array, zarr.open_array("a"), pickle.loads(pickle.dumps(array))):
        assert np.array_equal(each[...], expected) and np.array_equal(
            each[21, ::3], expected[21, ::3]
        )


@pytest.mark.parametrize("shape", [(), (0, 3), (300, 300)])
def test_a_chunk_is_a_stream_of_the_arrays_type(shape):
    array = create("f4", shape=shape, chunks=tuple(size or 1 for size in shape))
    array[...] = values = weights(shape, "f8")
    assert np.array_equal(array[...], values.astype("f4"))
    if values.size:
        chunk = tel.decode(Path("a/c", *"0" * len(shape)).read_bytes())
        assert chunk.dtype == "f4" and np.array_equal(chunk, values.astype("f4"))


def test_a_tolerance_holds_however_often_a_chunk_is_rewritten():
    array, values = create("f4", np.float32(0.25), fill_value=np.nan), weights((23, 17))
    for row in range(22):
        array[row] = values[row]
    stored = zarr.open_array("a")
    assert 0.1 < abs(stored[:22] - values[:22]).max() <= 0.25 and np.isnan(stored[22]).all()
    codecs = json.loads(Path("a/zarr.json").read_text())["codecs"]
    assert codecs == [{"name": "tf_entropy", "configuration": {"tolerance": 0.25}}]


@pytest.mark.parametrize("shards", [None, (20, 16)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("c8", None), ("M8[s]", None), ("i4", 0.5)])
def test_a_type_is_refused_when_the_array_is_created(dtype, tolerance, shards):
    with pytest.raises(TypeError, match="dtype"):
        create(dtype, tolerance, shards=shards)
    assert not Path("a/zarr.json").exists()


@pytest.mark.parametrize("tolerance", [0, -1, np.inf, np.nan])
def test_a_wrong_tolerance(tolerance):
    with pytest.raises(ValueError, match="tolerance"):
        Codec(tolerance)


def test_a_damaged_or_foreign_chunk():
    array = create("f4")
    array[...] = weights(array.shape)
    for data in (Path("a/c/0/0").read_bytes()[:-9], tel.encode(weights((10, 8), "i4"))):
        Path("a/c/0/0").write_bytes(data)
        with pytest.raises(tel.DataLossError):
            array[0]


def test_a_reader_finds_the_codec_by_its_entry_point():
    create("i2")[...] = 5
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    ((name, target),) = project["entry-points"]["zarr.codecs"].items()
    os.mkdir("codec-1.dist-info")
    Path("codec-1.dist-info/METADATA").write_text("Name: codec\nVersion: 1\n")
    Path("codec-1.dist-info/entry_points.txt").write_text(f"[zarr.codecs]\n{name} = {target}\n")
    code = "import zarr; assert zarr.open_array('a')[22, 16] == 5"
    subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT, check=True)
