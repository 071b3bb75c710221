"""The batches that training sees, which depend on nothing but the step and the replica."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from . import photos
from .reader import Pixels

STEP_RANGE = (16, 128)
"""The quantization steps that training covers, for pixels from 0 to 255."""

LONGEST_SIDE = 1024
POOL = 500
"""Crops come from this many photos at a time, so that a folder of any size fits in memory."""


@functools.lru_cache(2 * POOL)
def read_small(path: Path) -> Pixels:
    photo = Image.fromarray(photos.read(path))
    photo.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    return np.asarray(photo)


def random_crop(photo: Pixels, side: int, rng: np.random.Generator) -> Pixels:
    """A square of the photo, which is mirrored at its edges if it is too small."""
    top, left = rng.integers(np.maximum(np.subtract(photo.shape[:2], side), 0), endpoint=True)
    crop = photo[top : top + side, left : left + side]
    return np.pad(crop, [(0, side - crop.shape[0]), (0, side - crop.shape[1]), (0, 0)], "symmetric")


def batch(paths: Sequence[Path], done: int, steps: int, context: Any) -> tuple[tf.Tensor, ...]:
    """A replica's crops, turned and mirrored, and a quantization step for each."""
    rng = np.random.default_rng([done, context.replica_id_in_sync_group])
    # Small crops vary more. Large ones have less edge, as whole photos do.
    count, side = (8, 128) if done < 0.75 * steps else (4, 192)
    chosen = (done + rng.integers(min(len(paths), POOL), size=count)) % len(paths)
    crops = [random_crop(read_small(paths[i]), side, rng) for i in chosen]
    crops = [np.rot90(crop, int(rng.integers(4)))[:: rng.choice([-1, 1])] for crop in crops]
    finest, coarsest = STEP_RANGE
    spread = finest * (coarsest / finest) ** ((np.arange(count) + rng.random(count)) / count)
    return tf.constant(np.stack(crops)), tf.constant(spread, tf.float32)
