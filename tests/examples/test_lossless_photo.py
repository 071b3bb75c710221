import re
import subprocess
import sys

import lossless_photo
import numpy as np
import pytest
import skimage.data
from harness import BAD_STREAM, DATA
from PIL import Image

import tf_entropy as te

CODEC = lossless_photo.PhotoCodec()
CROP = Image.fromarray(skimage.data.astronaut()[100:131, 200:245])


def test_the_astronaut_is_smaller_than_png(tmp_path):
    command = [sys.executable, lossless_photo.__file__, "-o", tmp_path / "photo.te"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert "every pixel matches" in run.stdout, run.stderr
    png, ours = (int(size.replace(",", "")) for size in re.findall(r"([\d,]+) bytes", run.stdout))
    data = (tmp_path / "photo.te").read_bytes()
    assert len(data) == ours < png
    assert np.array_equal(CODEC.decompress(data), skimage.data.astronaut())


def test_a_stored_file_opens_and_a_damaged_one_does_not():
    data = (DATA / "examples/photo.te").read_bytes()
    assert np.array_equal(CODEC.decompress(data), CROP)
    for damaged in data[:-1], data + b"\0", data[:9] + bytes([data[9] ^ 1]) + data[10:]:
        with pytest.raises(BAD_STREAM):
            CODEC.decompress(damaged)


def test_the_profile_is_kept_and_nothing_is_overwritten(tmp_path, monkeypatch):
    profile = (DATA / "photos/adobe-rgb.icc").read_bytes()
    CROP.save(path := tmp_path / "photo.png", icc_profile=profile)
    (target := tmp_path / "photo.te").write_text("old")
    for arguments, cause in [([target], "exists already"), ([path, "-f"], "both the source")]:
        monkeypatch.setattr(sys, "argv", ["", str(path), "-o", *map(str, arguments)])
        with pytest.raises(SystemExit, match=cause):
            lossless_photo.main()
    assert target.read_text() == "old"
    lossless_photo.demonstrate(path, target, force=True)
    assert te.unpack(target.read_bytes(), tag=lossless_photo.TAG)[3] == profile
    assert np.array_equal(CODEC.decompress(target.read_bytes()), CROP)


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_other_arrays_are_refused(dtype):
    with pytest.raises(TypeError, match="must be uint8"):
        CODEC.compress(np.ones((4, 4, 3), dtype))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 3), (7, 1, 2), (5, 6, 4), (33, 18, 3)])
def test_noise_of_any_shape_round_trips(shape):
    photo = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert np.array_equal(CODEC.decompress(CODEC.compress(photo)), photo)
