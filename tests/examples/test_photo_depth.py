"""Neither example reduces a photo of more than 8 bits a sample without a word."""

import lossless_photo
import numpy as np
import pytest
import tensorflow as tf
from harness import DATA
from image_codec import photos
from PIL import Image

FOLDER = DATA / "photos"
DEEP = ["10-bit.avif", "12-bit.avif", "10-bit-animated.avif"]
DEEP += ["9-bit.jp2", "9-bit-grey.jp2", "16-bit.jp2", "12-bit.j2k"]


def assert_refused(path, cause):
    with pytest.raises(SystemExit, match=cause):
        lossless_photo.read_photo(str(path))
    with pytest.raises(ValueError, match=cause):
        photos.read(path)


@pytest.mark.parametrize("name", DEEP)
def test_deep_files_are_refused(name):
    assert_refused(FOLDER / name, f"{name}.*more than 8 bits")


@pytest.mark.parametrize("name", ["8-bit.avif", "8-bit-animated.avif", "8-bit.jp2", "8-bit.j2k"])
def test_8_bit_files_are_read(name):
    with Image.open(FOLDER / name) as image:
        pixels = np.asarray(image)
    assert np.array_equal(lossless_photo.read_photo(str(FOLDER / name)), pixels)
    assert np.array_equal(photos.read(FOLDER / name), pixels)


def test_boxes_of_open_and_of_64_bit_size(tmp_path):
    data = (FOLDER / "16-bit.jp2").read_bytes()
    start = data.index(b"jp2c") - 4
    body = data[start + 8 :]
    for head in b"\0\0\0\0jp2c", b"\0\0\0\1jp2c" + (16 + len(body)).to_bytes(8, "big"):
        (tmp_path / "photo.jp2").write_bytes(data[:start] + head + body)
        assert_refused(tmp_path / "photo.jp2", "more than 8 bits")


@pytest.mark.parametrize("name", ["10-bit.avif", "16-bit.jp2", "12-bit.j2k"])
def test_deep_files_that_are_cut_short_are_refused(name, tmp_path):
    data = (FOLDER / name).read_bytes()
    for length in range(len(data)):
        (tmp_path / name).write_bytes(data[:length])
        assert_refused(tmp_path / name, name)


def test_the_lossy_codec_says_when_it_cuts_other_formats(tmp_path, capsys):
    png = tf.io.encode_png(np.full((3, 3, 3), 999, np.uint16))
    (tmp_path / "deep.png").write_bytes(png.numpy())
    Image.new("RGB", (3, 3), (3, 3, 3)).save(tmp_path / "deep.sgi", bpc=2)
    for name in "deep.png", "deep.sgi":
        assert (photos.read(tmp_path / name) == 3).all()
        assert f"{name}: its samples are cut to 8 bits" in capsys.readouterr().err
