"""Finds photos, and reads them for training and measuring."""

from pathlib import Path

import numpy as np
from PIL import Image

from . import reader
from .reader import Pixels

PHOTO_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")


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
        with reader.opened(path, first_frame=True) as photo:
            reader.profile_of(photo)
    return paths


def read(path: Path) -> Pixels:
    """A photo, or the first frame of a film, in RGB as it looks on a white page."""
    pixels = reader.read_srgb(path, first_frame=True)
    if pixels.shape[2] == 3:
        return pixels
    photo = Image.fromarray(pixels)
    page = Image.new("RGB", photo.size, "white")
    page.paste(photo, mask=photo)
    return np.asarray(page)
