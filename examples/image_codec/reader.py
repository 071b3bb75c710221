"""Reads a user's photo with Pillow, for this codec and for `lossless_photo.py`.

Pillow returns some files with other values than they hold, without a word. Those are put right
here, or refused. Every failure is a `ValueError` that names the file.
"""

import contextlib
import io
import math
import re
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageCms, ImageFile, UnidentifiedImageError
from PIL.ExifTags import IFD, Interop
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import ChunkStream
from PIL.TiffImagePlugin import TiffImageFile

Pixels = npt.NDArray[np.uint8]

MOST_PIXELS = Image.MAX_IMAGE_PIXELS = 2**29

GREY_MODES = ("1", "L", "LA", "I;16", "I;16B")
COLOUR_MODES = ("P", "PA", "RGB", "RGBA", "CMYK")
EXACT_FORMATS = ("BMP", "GIF", "JPEG", "MPO", "PNG", "PPM", "TIFF", "WEBP")
REFUSED_FORMATS = {
    "AVIF": "Pillow does not tell whether an AVIF is HDR or of a wide gamut",
    "JPEG2000": "Pillow turns white to black in some JPEG 2000 files",
}

# For each EXIF orientation: whether to transpose, and then the steps down and across.
UPRIGHT = {
    1: (0, 1, 1),
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}
# The tag, the type "short", a count of 1 and the value, in either byte order.
ORIENTATION_ENTRY = re.compile(rb"\x01\x12\0\x03\0\0\0\x01\0(.)|\x12\x01\x03\0\x01\0\0\0(.)\0")

# The gamma of sRGB, and the x and y of its white, red, green and blue, as a PNG gives them.
SRGB_IN_PNG = {
    "gamma": [1 / 2.2],
    "chromaticity": [0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06],
}
SRGB_CICP = bytes([1, 13, 0, 1])  # The codes of its primaries, curve, matrix and range.


def read_srgb(path: Path, first_frame: bool = False) -> Pixels:
    """The photo as it looks: upright, 8-bit sRGB, and with alpha if any of it is transparent."""
    with opened(path, first_frame) as photo:
        profile, image = profile_of(photo), in_8_bits(photo)
        rgba = image.convert("RGBA")
        pixels = np.array(
            rgba if rgba.getchannel("A").getextrema()[0] != 255 else rgba.convert("RGB")
        )
        if profile:
            colours = image.convert({"GRAY": "L"}.get(space_of(photo), space_of(photo)))
            srgb = ImageCms.createProfile("sRGB")
            shown = ImageCms.profileToProfile(colours, io.BytesIO(profile), srgb, outputMode="RGB")
            # The usual sRGB profiles differ from Pillow's by a rounding.
            if np.abs(np.asarray(shown, np.int16) - pixels[..., :3]).max() > 1:
                pixels[..., :3] = np.asarray(shown)
        return upright(pixels, photo)


def read_exact(path: Path) -> tuple[Pixels, bytes]:
    """The photo's own samples, upright, as grey or RGB and any alpha; and its colour profile."""
    with opened(path) as photo:
        if photo.format not in EXACT_FORMATS:
            raise ValueError(
                f"it is {photo.format}; only {', '.join(EXACT_FORMATS)} are kept exactly"
            )
        if photo.mode == "CMYK":
            raise ValueError("it is CMYK, which RGB cannot hold exactly")
        if has_deep_samples(photo):
            raise ValueError("it has more than 8 bits a sample, which this example does not code")
        if isinstance(photo, TiffImageFile) and (
            photo.mode.startswith("P") or set(photo.tag_v2.get(Tag.ExtraSamples, ())) - {2}
        ):
            raise ValueError("a TIFF's palette, premultiplied alpha or extra channels are not kept")
        mode = ("L" if photo.mode in GREY_MODES else "RGB") + "A" * photo.has_transparency_data
        return upright(np.atleast_3d(np.asarray(photo.convert(mode))), photo), profile_of(photo)


@contextlib.contextmanager
def opened(path: Path, first_frame: bool = False) -> Iterator[ImageFile.ImageFile]:
    """A photo whose header has been checked. One of several frames needs `first_frame`."""
    try:
        # Given a name, Pillow may map the file, and then garbles a TIFF that lies on its side.
        with path.expanduser().open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # Of faulty EXIF tags.
            photo = Image.open(file)
            check_header(photo)
            if not {"icc_profile", "srgb"} & set(photo.info):
                check_colour_tags(photo, file)
            # The later frames of these two are previews, depth maps or layers.
            is_one_picture = photo.format in ("MPO", "PSD")
            if not (first_frame or is_one_picture) and getattr(photo, "is_animated", False):
                raise ValueError("it has several frames or pages; save one of them alone")
            yield photo
    except UnidentifiedImageError as error:
        raise ValueError(f"cannot read the photo {path}: Pillow does not know its kind") from error
    except Exception as error:  # Pillow's readers raise all kinds.
        raise ValueError(f"cannot read the photo {path}: {error}") from error


def check_header(photo: ImageFile.ImageFile) -> None:
    if math.prod(photo.size) > MOST_PIXELS:
        raise ValueError(f"it has more than {MOST_PIXELS:,} pixels")
    if photo.format in REFUSED_FORMATS:
        raise ValueError(f"{REFUSED_FORMATS[photo.format]}; convert it to a PNG in sRGB")
    if photo.mode not in GREY_MODES + COLOUR_MODES or (
        photo.mode.startswith("I") and photo.format not in ("PNG", "TIFF")
    ):
        raise ValueError(f"its pixels are of the kind {photo.mode}; convert it to 8-bit RGB")
    if isinstance(photo, TiffImageFile):
        tags = photo.tag_v2
        if tags.get(Tag.NewSubfileType, 0) & 1:
            raise ValueError("its first picture is a preview, as in a raw file; export the photo")
        if set(tags.get(Tag.SampleFormat, ())) - {1}:
            raise ValueError("its samples are signed; convert it to 8-bit RGB")
        if tags.get(Tag.PlanarConfiguration) == 2 and (
            has_deep_samples(photo) or tags.get(Tag.PhotometricInterpretation) not in (2, 5)
        ):
            raise ValueError("a TIFF in planes must be RGB or CMYK, of 8 bits a sample")
    # Pillow compares the 8-bit pixels with a colour of the file's own depth.
    is_keyed = photo.format == "PNG" and "transparency" in photo.info
    if is_keyed and re.match("(L|I|RGB);", str(photo.tile[0].args)):
        raise ValueError("it has a transparent colour, and not 8 bits a sample")


def check_colour_tags(photo: ImageFile.ImageFile, file: BinaryIO) -> None:
    """A photo without a profile counts as sRGB, so it must not say that it is something else."""
    advice = "convert it, or embed a profile"
    if photo.format == "PNG":
        for name, srgb in SRGB_IN_PNG.items():
            if not np.allclose(photo.info.get(name, srgb), srgb, 0, 0.01):
                raise ValueError(f"its {name} is not sRGB's; {advice}")
        if png_chunk(file, b"cICP") not in (None, SRGB_CICP):
            raise ValueError(f"it is HDR, or its gamut or curve is not sRGB's; {advice}")
    if photo.format in ("JPEG", "MPO") and is_marked_adobe_rgb(photo):
        raise ValueError(f"its camera marked it as Adobe RGB; {advice}")


def png_chunk(file: BinaryIO, name: bytes) -> bytes | None:
    """One that comes before the pixels. Pillow's `info` lacks those that it has no use for."""
    file.seek(8)
    while (chunk := ChunkStream(file).read())[0] not in (name, b"IDAT"):
        file.seek(chunk[2] + 4, io.SEEK_CUR)  # Its data and checksum.
    return file.read(chunk[2]) if chunk[0] == name else None


def is_marked_adobe_rgb(photo: Image.Image) -> bool:
    with contextlib.suppress(Exception):  # A tag that is missing or faulty says nothing.
        return bool(photo.getexif().get_ifd(IFD.Interop)[Interop.InteropIndex] == "R03")
    return False


def has_deep_samples(photo: ImageFile.ImageFile) -> bool:
    """For one of `EXACT_FORMATS` that is not loaded yet. Pillow's mode does not always tell."""
    if isinstance(photo, TiffImageFile):
        return any(bits > 8 for bits in photo.tag_v2.get(Tag.BitsPerSample, ()))
    return any(
        ";16B" in str(args) or ("ppm" in codec and isinstance(args, tuple) and args[-1] > 255)
        for codec, _, _, args in photo.tile
    )


def in_8_bits(photo: Image.Image) -> Image.Image:
    """Pillow reduces deep colour itself, but would clip deep grey."""
    if not photo.mode.startswith("I;16"):
        return photo
    tags = getattr(photo, "tag_v2", {})
    grey = np.asarray(photo) >> (tags.get(Tag.BitsPerSample, (16,))[0] - 8)
    white_is_zero = tags.get(Tag.PhotometricInterpretation) == 0
    return Image.fromarray((255 - grey if white_is_zero else grey).astype(np.uint8))


def space_of(photo: Image.Image) -> str:
    return "GRAY" if photo.mode in GREY_MODES else "CMYK" if photo.mode == "CMYK" else "RGB"


def profile_of(photo: Image.Image) -> bytes:
    """Its ICC profile, or nothing. One for another kind of pixels is ignored, as viewers do."""
    if not (profile := photo.info.get("icc_profile")):
        return b""
    try:
        space = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile.xcolor_space
    except OSError as error:
        raise ValueError("its colour profile is damaged") from error
    return bytes(profile) if space.strip() == space_of(photo) else b""


def turn_of(photo: Image.Image) -> tuple[int, int, int]:
    """The entry of `UPRIGHT` that the photo needs, whatever faults its other tags have."""
    photo.load()  # Pillow turns a TIFF as it loads it, and finds a PNG's tags.
    with contextlib.suppress(SyntaxError, ValueError, KeyError, struct.error):
        return UPRIGHT[photo.getexif()[Tag.Orientation]]
    # Pillow gives up at a tag that points beyond the data, which may come before this one.
    entry = ORIENTATION_ENTRY.search(photo.info.get("exif", b""))
    return UPRIGHT.get(ord(entry[1] or entry[2]) if entry else 1, UPRIGHT[1])


def upright(pixels: Pixels, photo: Image.Image) -> Pixels:
    transpose, down, across = turn_of(photo)
    return np.ascontiguousarray(pixels.swapaxes(0, transpose)[::down, ::across])
