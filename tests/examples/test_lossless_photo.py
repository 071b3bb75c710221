import re
import subprocess
import sys

import lossless_photo
import numpy as np
import pytest
import skimage.data
import tifffile
from harness import BAD_STREAM, DATA
from PIL import Image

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


def test_the_output_never_replaces_the_photo(tmp_path):
    CROP.save(path := tmp_path / "photo.png")
    with pytest.raises(SystemExit, match="the photo itself"):
        lossless_photo.save(b"", path, str(path))
    with pytest.raises(SystemExit, match="cannot write"):
        lossless_photo.save(b"", tmp_path / "missing/photo.te", None)
    assert np.array_equal(Image.open(path), CROP)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 3), (7, 1, 2), (5, 6, 4), (33, 18, 3)])
def test_noise_of_any_shape_round_trips(shape):
    photo = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert np.array_equal(CODEC.decompress(CODEC.compress(photo)), photo)


@pytest.mark.parametrize(
    ("saved", "options", "read"),
    [
        ("1", {}, "L"),
        ("L", {}, "L"),
        ("LA", {}, "LA"),
        ("P", {}, "RGB"),
        ("P", {"transparency": 0}, "RGBA"),
        ("RGBA", {}, "RGBA"),
    ],
)
def test_every_8_bit_png_keeps_its_pixels(tmp_path, saved, options, read):
    path = tmp_path / "my photo é.PNG"
    CROP.convert(saved).save(path, **options)
    image = lossless_photo.read_photo(str(path))
    assert image.mode == read
    assert np.array_equal(image.convert("RGBA"), Image.open(path).convert("RGBA"))


def test_other_formats_are_not_reduced_silently(tmp_path):
    deep = np.full((3, 5, 5), 999, np.uint16)
    tifffile.imwrite(tmp_path / "planes.tif", deep, photometric="rgb", planarconfig="separate")
    (tmp_path / "deep.ppm").write_bytes(b"P6 5 5 1023\n" + deep.astype(">u2").tobytes())
    CROP.convert("CMYK").save(tmp_path / "print.jpg")
    for name, cause in {"planes.tif": "8 bits", "deep.ppm": "8 bits", "print.jpg": "CMYK"}.items():
        with pytest.raises(SystemExit, match=cause):
            lossless_photo.read_photo(str(tmp_path / name))
    for name in ("plain.tif", "plain.ppm", "plain.bmp"):
        CROP.save(tmp_path / name)
        assert np.array_equal(lossless_photo.read_photo(str(tmp_path / name)), CROP)


def test_files_that_cannot_be_coded_are_named(tmp_path):
    Image.fromarray(np.full((3, 3), 999, np.uint16)).save(tmp_path / "deep.png")
    rgb = lossless_photo.tf.io.encode_png(np.full((3, 3, 3), 999, np.uint16))
    (tmp_path / "deep-rgb.png").write_bytes(rgb.numpy())
    CROP.save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:500])
    causes = {"deep": "8 bits", "deep-rgb": "8 bits", "cut": "truncated", "missing": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(SystemExit, match=f"{name}.png.*{cause}"):
            lossless_photo.read_photo(str(tmp_path / f"{name}.png"))
