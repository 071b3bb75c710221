"""Files that the examples of the first release wrote open with the exports that wrote them."""

import shutil

import numpy as np
import pytest
import skimage.data
import tensorflow as tf
from harness import DATA
from image_codec import codec, files
from numpy.testing import assert_array_equal
from PIL import Image

CROP = skimage.data.astronaut()[100:131, 200:245]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(DATA / "examples/first-release.tar.xz", folder)
    return folder


def test_the_lossless_photo(release):
    export = tf.saved_model.load(release / "photo/saved_model")
    strings = [(release / "photo" / name).read_bytes() for name in ("tables", "side", "pixels")]
    assert_array_equal(export.decompress(strings), CROP)
    assert_array_equal(export.decompress(export.compress(CROP[::-1])), CROP[::-1])


def test_the_image_codec(release, tmp_path, monkeypatch):
    folder = release / "codec"
    loaded, expected = codec.load(folder), np.load(folder / "expected.npz")
    export = loaded.export
    data = (folder / "photo.coded").read_bytes()
    assert_array_equal(export.latents_of_file(data), expected["latents"])
    data = loaded.compress(CROP, 1)
    assert_array_equal(export.latents_of_file(data), export.latents_of_image(CROP, 1))

    monkeypatch.setattr(tf.saved_model, "load", lambda _: export)  # Saves seconds.
    files.decompress(folder, folder / "photo.coded", tmp_path / "photo.png")
    assert (
        np.abs(np.asarray(Image.open(tmp_path / "photo.png"), int) - expected["image"]).max() <= 1
    )
