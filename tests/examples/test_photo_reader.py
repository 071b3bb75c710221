"""Photos are read as they look, or exactly, or are refused."""

import itertools
import struct

import numpy as np
import pytest
import skimage.data
import tensorflow as tf
import tifffile
from harness import DATA
from image_codec import photos
from image_codec.reader import read_exact, read_srgb
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, PngImagePlugin

FOLDER = DATA / "photos"
RGB = skimage.data.chelsea()[100:120, 100:135]
PHOTO = Image.fromarray(RGB)


def assert_refused(path, cause, readers=(read_srgb, read_exact)):
    for read in readers:
        with pytest.raises(ValueError, match=f"{path.name}.*{cause}"):
            read(path)


@pytest.mark.parametrize(
    ("saved", "options", "read"),
    [
        ("1", {}, "L"),
        ("L", {}, "L"),
        ("L", {"transparency": PHOTO.convert("L").getpixel((0, 0))}, "LA"),
        ("LA", {}, "LA"),
        ("P", {}, "RGB"),
        ("P", {"transparency": 0}, "RGBA"),
        ("RGBA", {}, "RGBA"),
    ],
)
def test_every_8_bit_png_keeps_its_pixels(tmp_path, saved, options, read):
    PHOTO.convert(saved).save(path := tmp_path / "my photo é.PNG", **options)
    with Image.open(path) as image:
        assert_array_equal(read_exact(path)[0], np.atleast_3d(image.convert(read)), strict=True)
        rgba = np.asarray(image.convert("RGBA"))
    assert_array_equal(read_srgb(path), rgba[..., : 3 + (rgba[..., 3].min() < 255)], strict=True)


@pytest.mark.parametrize("suffix", ["bmp", "ppm", "tif", "webp"])
def test_other_formats_keep_theirs(tmp_path, suffix):
    PHOTO.save(path := tmp_path / f"photo.{suffix}", lossless=True)
    assert_array_equal(read_exact(path)[0], RGB)
    assert_array_equal(read_srgb(path), RGB)


def srgb_curve(linear):
    return 255 * (1.055 * np.array(linear) ** (1 / 2.4) - 0.055)


COLOUR = np.array([100, 170, 80]) / 255
ADOBE_TO_SRGB = np.array([[1.3984, -0.3984, 0], [0, 1, 0], [0, -0.0429, 1.0429]])
P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])


@pytest.mark.parametrize(
    ("name", "mode", "stored", "linear"),
    [
        ("adobe-rgb", "RGB", (100, 170, 80), ADOBE_TO_SRGB @ COLOUR**2.2),
        ("display-p3", "RGB", (100, 170, 80), P3_TO_SRGB @ ((COLOUR + 0.055) / 1.055) ** 2.4),
        ("display-p3", "RGBA", (100, 170, 80, 9), P3_TO_SRGB @ ((COLOUR + 0.055) / 1.055) ** 2.4),
        ("linear-grey", "L", 51, [0.2] * 3),
        ("grey-inks", "CMYK", (255, 0, 0, 0), [(66.2 / 116) ** 3] * 3),
    ],
)
def test_a_profile_is_applied_or_kept(tmp_path, name, mode, stored, linear):
    profile = (FOLDER / f"{name}.icc").read_bytes()
    Image.new(mode, (3, 2), stored).save(path := tmp_path / "photo.tif", icc_profile=profile)
    assert_allclose(read_srgb(path)[0, 0], [*srgb_curve(linear), *[9] * ("A" in mode)], atol=1.5)
    if mode == "CMYK":
        assert_refused(path, "CMYK", [read_exact])
    else:
        pixels, kept = read_exact(path)
        assert (pixels == stored).all() and kept == profile


def test_profiles_that_change_nothing_and_damaged_ones(tmp_path):
    path, srgb = tmp_path / "photo.png", ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    for profile in srgb.tobytes(), (FOLDER / "linear-grey.icc").read_bytes():
        PHOTO.save(path, icc_profile=profile)
        assert_array_equal(read_srgb(path), RGB)
    PHOTO.save(path, icc_profile=b"no profile")
    assert_refused(path, "profile is damaged")


def test_a_png_of_another_gamma_is_refused(tmp_path):
    for gamma in 45455, 100000:
        (chunks := PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", gamma))
        PHOTO.save(tmp_path / f"{gamma}.png", pnginfo=chunks)
    assert_array_equal(read_srgb(tmp_path / "45455.png"), RGB)
    assert_refused(tmp_path / "100000.png", "gamma is not sRGB's")


def test_a_png_tagged_as_hdr_or_p3_is_refused(tmp_path):
    for name, codes in {"srgb": [1, 13], "p3": [12, 13], "pq": [9, 16]}.items():
        (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([*codes, 0, 1]))
        PHOTO.save(tmp_path / f"{name}.png", pnginfo=chunks)
    assert_array_equal(read_srgb(tmp_path / "srgb.png"), RGB)
    assert_refused(tmp_path / "p3.png", "gamut")
    assert_refused(tmp_path / "pq.png", "HDR")


def test_a_cameras_adobe_rgb_needs_a_profile(tmp_path):
    profile = (FOLDER / "adobe-rgb.icc").read_bytes()
    for name, index, icc in ("srgb", "R98", None), ("bare", "R03", None), ("full", "R03", profile):
        (exif := Image.Exif())[0x8769] = {0xA005: {1: index}}
        PHOTO.save(tmp_path / f"{name}.jpg", exif=exif, icc_profile=icc)
    assert read_exact(tmp_path / "srgb.jpg")[1] == b""
    assert read_exact(tmp_path / "full.jpg")[1] == profile
    assert_refused(tmp_path / "bare.jpg", "Adobe RGB")


def test_training_sees_transparency_on_white(tmp_path):
    pixels = np.uint8([[[0, 0, 0, 255], [9, 99, 9, 0], [0, 0, 0, 51]]])
    Image.fromarray(pixels).save(path := tmp_path / "logo.png")
    assert_array_equal(photos.read(path), [[[0] * 3, [255] * 3, [204] * 3]])


def test_a_tiff_is_right_or_refused(tmp_path):
    path, read = tmp_path / "photo.tif", set()
    rgba = np.dstack([RGB, RGB[::-1, :, 0]])
    kinds = {"minisblack": [1], "miniswhite": [1], "rgb": [0, 1, 2]}
    for kind, alpha, bits, planar, order, compression in itertools.product(
        kinds, [[], [3]], [8, 16], ["contig", "separate"], "<>", [None, "zlib"]
    ):
        samples = rgba[..., kinds[kind] + alpha]
        stored = samples * np.uint16(257) if bits == 16 else samples.copy()
        if kind == "miniswhite":
            stored[..., 0] = ~stored[..., 0]
        stored = np.squeeze(np.moveaxis(stored, 2, 0) if planar == "separate" else stored)
        options = {"byteorder": order, "compression": compression, "extrasamples": [2] * len(alpha)}
        planes = planar if stored.ndim == 3 else None
        tifffile.imwrite(path, stored, photometric=kind, planarconfig=planes, **options)
        case = kind, bool(alpha), bits, planes
        try:
            seen = read_srgb(path)
        except ValueError:
            continue
        read.add(case)
        assert_array_equal(seen, rgba[..., (kinds[kind] * 3)[:3] + alpha], str((case, options)))
        if bits == 8:
            assert_array_equal(read_exact(path)[0], samples)
        else:
            assert_refused(path, "more than 8 bits", [read_exact])
    assert {("miniswhite", False, 16, None), ("rgb", True, 8, "separate")} <= read
    assert {("minisblack", False, 16, None), ("rgb", True, 16, "contig")} <= read


def test_a_white_12_bit_tiff_is_white(tmp_path):
    tifffile.imwrite(path := tmp_path / "photo.tif", np.full((2, 4), 65535, np.uint16))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(12)
    assert_array_equal(read_srgb(path), np.full((2, 4, 3), 255))


def test_tiffs_that_pillow_would_change(tmp_path):
    path, rgba = tmp_path / "photo.tif", np.full((2, 2, 4), 99, np.uint8)
    for pixels, options, cause in [
        (np.int8(RGB[..., 0] // 2), {}, "signed"),
        (np.float32(RGB[..., 0]), {}, "of the kind F"),
        (RGB, {"subfiletype": 1}, "preview"),
    ]:
        tifffile.imwrite(path, pixels, **options)
        assert_refused(path, cause)
    for extra in "assocalpha", "unspecified":
        tifffile.imwrite(path, rgba, photometric="rgb", extrasamples=[extra])
        assert_refused(path, "are not kept", [read_exact])


def test_deep_samples_are_reduced_only_for_the_lossy_codec(tmp_path):
    deep = RGB * np.uint16(257)
    (tmp_path / "rgb.png").write_bytes(tf.io.encode_png(deep).numpy())
    (tmp_path / "rgb.ppm").write_bytes(b"P6 35 20 65535\n" + deep.astype(">u2").tobytes())
    Image.fromarray(deep[..., 1]).save(tmp_path / "grey.png")
    for name, channels in {"rgb.png": [0, 1, 2], "rgb.ppm": [0, 1, 2], "grey.png": [1] * 3}.items():
        assert_array_equal(read_srgb(tmp_path / name), RGB[..., channels])
        assert_refused(tmp_path / name, "more than 8 bits", [read_exact])
    Image.fromarray(deep[..., 1]).save(tmp_path / "keyed.png", transparency=257)
    assert_refused(tmp_path / "keyed.png", "transparent colour")


def test_formats_whose_depth_or_colours_pillow_hides(tmp_path):
    PHOTO.save(path := tmp_path / "photo.sgi")
    assert_array_equal(read_srgb(path), RGB)
    assert_refused(path, "kept exactly", [read_exact])
    assert_refused(FOLDER / "10-bit.avif", "HDR.*convert it")
    assert_refused(FOLDER / "white-16-bit.jp2", "JPEG 2000")


def test_only_training_takes_the_first_of_several_frames(tmp_path):
    for name in "film.png", "pages.tif":
        PHOTO.save(tmp_path / name, save_all=True, append_images=[PHOTO.rotate(90)])
        assert_refused(tmp_path / name, "several frames")
        assert_array_equal(photos.read(tmp_path / name), RGB)
    PHOTO.save(tmp_path / "phone.jpg", "MPO", save_all=True, append_images=[PHOTO.rotate(90)])
    assert np.abs(read_srgb(tmp_path / "phone.jpg") - RGB.astype(int)).mean() < 5


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_photos_are_set_upright(tmp_path, suffix):
    grey, path = RGB[..., 1:2], tmp_path / f"photo.{suffix}"
    turns = [np.rot90(side, k) for side in (grey, grey[:, ::-1]) for k in range(4)]
    for orientation, pixels in zip((1, 8, 3, 6, 2, 5, 4, 7), turns, strict=True):
        (exif := Image.Exif())[0x112] = orientation
        PHOTO.getchannel("G").save(path, exif=exif)
        assert_array_equal(read_exact(path)[0], pixels)
        assert_array_equal(read_srgb(path), pixels.repeat(3, 2))


def exif_with(order, *entries):
    start = (b"MM\0*" if order == ">" else b"II*\0") + struct.pack(f"{order}IH", 8, len(entries))
    fields = (struct.pack(f"{order}HHIH2x", *entry) for entry in sorted(entries))
    return b"Exif\0\0" + start + b"".join(fields) + bytes(4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_faulty_exif_does_no_harm(tmp_path, suffix):
    PHOTO.save(path := tmp_path / f"photo.{suffix}")
    plain, sideways = read_srgb(path), (0x112, 3, 1, 6)
    # Beyond the data; text for a number; a number for text; no type; a directory that is nowhere.
    faults = [(0x10F, 2, 99, 9999), (0x11A, 2, 2, 65), (0x10F, 11, 1, 7), (0x10F, 99, 1, 0)]
    for order, fault in itertools.product("<>", [*faults, (0x8769, 4, 1, 9999)]):
        PHOTO.save(path, exif=exif_with(order, fault, sideways))
        assert_array_equal(read_srgb(path), np.rot90(plain, -1))
        assert_array_equal(read_exact(path)[0], np.rot90(plain, -1))
    for exif in b"Exif\0\0no EXIF at all", b"Exif\0\0MM\0*", exif_with(">", (0x112, 3, 1, 0)):
        PHOTO.save(path, exif=exif)
        assert_array_equal(read_srgb(path), plain)


def test_files_that_are_no_photos_are_named(tmp_path):
    PHOTO.save(path := tmp_path / "photo.png")
    path.write_bytes(path.read_bytes()[:500])
    assert_refused(path, "truncated")
    path.write_text("no photo")
    assert_refused(path, "does not know its kind")
    assert_refused(tmp_path / "missing.png", "No such file")
