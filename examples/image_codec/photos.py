"""Reads photos: the user's, and scikit-image's, split into a training set and a test set."""

import contextlib
import sys
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps

from .depth import BOX_FORMATS, has_deep_samples

Pixels = npt.NDArray[np.uint8]

CROP = 128
"""The side of a training crop."""

TEST_PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png")

# Each photo with the factors that it is resized by. JPEG files are shrunk to hide their blocks.
TRAINING_PHOTOS = {
    "motorcycle_left.png": (1.6, 1.15, 1.0, 0.9, 0.75, 0.55, 0.4),
    "motorcycle_right.png": (2.0, 1.35, 1.0, 0.82, 0.65, 0.48, 0.3),
    "ihc.png": (1.0, 0.75, 0.5),
    "rocket.jpg": (0.8, 0.65, 0.45),
    "retina.jpg": (0.4, 0.2),
    "hubble_deep_field.jpg": (0.6,),
    "camera.png": (1.3, 1.0, 0.75, 0.5),
    "coins.png": (1.0, 0.8),
    "brick.png": (0.8,),
    "grass.png": (1.0,),
    "gravel.png": (1.0,),
}


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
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
                if lost:
                    print(f"{path}: {what}", file=sys.stderr)
            yield photo
    except (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the photo {path}: {error}") from error


def read(path: Path) -> Pixels:
    """A user's photo as RGB, the right way up."""
    with opened(path) as stored:
        photo = ImageOps.exif_transpose(stored)
        if photo.mode.startswith("I;16"):  # Pillow would clip these.
            photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
        return np.asarray(photo.convert("RGBA").convert("RGB"))


def load(name: str, factor: float = 1.0) -> Pixels:
    """One of scikit-image's photos as RGB, resized by `factor`."""
    with (files("skimage.data") / name).open("rb") as file:
        photo = Image.open(file).convert("RGB")
    size = round(photo.width * factor), round(photo.height * factor)
    return np.asarray(photo.resize(size, Image.Resampling.LANCZOS))


def random_crop(photo: Pixels, height: int, width: int, rng: np.random.Generator) -> Pixels:
    top, left = rng.integers(np.subtract(photo.shape[:2], (height, width)), endpoint=True)
    return photo[top : top + height, left : left + width]


def training_batches(batch_size: int, seed: int = 0) -> Iterator[Pixels]:
    """Endless square crops, turned, mirrored and recoloured at random, since the photos are few."""
    rng = np.random.default_rng(seed)
    photos = [load(name, factor) for name, factors in TRAINING_PHOTOS.items() for factor in factors]

    def crop() -> Pixels:
        pixels = random_crop(photos[rng.integers(len(photos))], CROP, CROP, rng)
        pixels = np.rot90(pixels, int(rng.integers(4)))[:: rng.choice([-1, 1])]
        if rng.random() < 0.3:
            pixels = pixels[..., rng.permutation(3)]
        contrast = rng.uniform(0.6, 1.2) * rng.uniform(0.85, 1.15, 3)
        shifted = pixels * contrast.astype(np.float32) + rng.uniform(-20, 50)
        return shifted.clip(0, 255).round().astype(np.uint8)

    while True:
        yield np.stack([crop() for _ in range(batch_size)])
