"""Finds and reads photos."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps

from .depth import BOX_FORMATS, has_deep_samples

Pixels = npt.NDArray[np.uint8]

PHOTO_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


@contextlib.contextmanager
def opened(path: Path, quiet: bool = False) -> Iterator[Image.Image]:
    """Opens a user's photo, and says what the codec will lose. Any failure is a `ValueError`."""
    try:
        with Image.open(path) as photo:
            if photo.mode in ("I", "F"):
                raise ValueError("its pixels have 32 bits; convert it to 8 bits first")
            deep = has_deep_samples(photo)
            if deep and photo.format in BOX_FORMATS:
                raise ValueError("it has more than 8 bits a sample; convert it to 8 bits first")
            for lost, what in [
                (photo.has_transparency_data, "transparency is dropped"),
                (deep, "its samples are cut to 8 bits"),
                (getattr(photo, "is_animated", False), "only the first frame is coded"),
            ]:
                if lost and not quiet:
                    print(f"{path}: {what}", file=sys.stderr)
            yield photo
    except (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the photo {path}: {error}") from error


def find(*places: Path) -> list[Path]:
    """The given files, and the photos in and below the given folders, but for hidden ones."""
    suffixes = {s for s, kind in Image.registered_extensions().items() if kind in PHOTO_FORMATS}
    paths = []
    for place in map(Path.expanduser, places):
        inside = [
            path
            for path in sorted(place.rglob("*"))
            if path.suffix.lower() in suffixes
            and path.is_file()
            and not any(part.startswith(".") for part in path.relative_to(place).parts)
        ]
        if place.is_dir() and not inside:
            raise ValueError(f"{place} holds no photos in {', '.join(PHOTO_FORMATS)}")
        paths += inside or [place]
    for path in paths:  # Better to fail now than in an hour.
        with opened(path, quiet=True):
            pass
    return paths


def read(path: Path) -> Pixels:
    """A user's photo as RGB, the right way up."""
    with opened(path) as stored:
        photo = ImageOps.exif_transpose(stored)
        if photo.mode.startswith("I;16"):  # Pillow would clip these.
            photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
        return np.asarray(photo.convert("RGBA").convert("RGB"))
