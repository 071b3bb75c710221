"""The usual formats, as Pillow writes them, and how a coded photo is measured."""

import bisect
import io
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .reader import Pixels

OURS = "tf-entropy"

SETTINGS: dict[str, dict[str, Any]] = {
    "JPEG": {"optimize": True},
    "WebP": {"method": 6},
    "AVIF": {"subsampling": "4:4:4"},  # Better in RGB PSNR than the default.
}


class Coded(NamedTuple):
    size: int
    decoded: Pixels
    seconds: tuple[float, float]
    """Of encoding and of decoding."""

    def bits_per_pixel(self) -> float:
        return 8 * self.size / self.decoded[..., 0].size

    def psnr(self, photo: Pixels) -> float:
        """Over R, G and B together. A perfect copy counts as 100 dB."""
        error = np.mean(
            np.square((photo - self.decoded.astype(np.float32)) / 255), dtype=np.float64
        )
        return float(-10 * np.log10(max(error, 1e-10)))


def round_trip(encode: Callable[[], bytes], decode: Callable[[bytes], Pixels]) -> Coded:
    start = time.perf_counter()
    data = encode()
    encoded = time.perf_counter()
    return Coded(len(data), decode(data), (encoded - start, time.perf_counter() - encoded))


def code_ours(exported: Any, photo: Pixels, quality: int) -> Coded:
    return round_trip(
        lambda: exported.compress(photo, quality).numpy(),
        lambda data: exported.decompress(data).numpy(),
    )


def code(name: str, photo: Pixels, quality: int) -> Coded:
    def encode() -> bytes:
        Image.fromarray(photo).save(file := io.BytesIO(), name, quality=quality, **SETTINGS[name])
        return file.getvalue()

    return round_trip(encode, lambda data: np.asarray(Image.open(io.BytesIO(data)).convert("RGB")))


def code_in(name: str, photo: Pixels, size: int) -> Coded:
    """At the lowest quality that takes `size` bytes or more, so the format is never given less."""
    quality = bisect.bisect_left(range(100), size, key=lambda each: code(name, photo, each).size)
    return code(name, photo, quality)
