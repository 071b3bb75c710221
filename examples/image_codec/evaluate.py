"""Codes the test photos into real files, and draws rate against distortion beside JPEG."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from .model import STEPS
from .photos import Pixels

JPEG_QUALITIES = (2, 4, 7, 10, 15, 20, 30, 40, 50, 60, 70, 80, 85, 90)


class Point(NamedTuple):
    bits_per_pixel: float
    psnr: float


def measure(photo: Pixels, data: bytes, decoded: Pixels) -> Point:
    """A perfect copy counts as 100 dB."""
    error = np.mean(np.square((photo - decoded.astype(np.float32)) / 255), dtype=np.float64)
    return Point(8 * len(data) / photo[..., 0].size, -10 * np.log10(max(error, 1e-10)))


def codec_curve(codec: Any, photo: Pixels) -> list[Point]:
    files = [codec.compress(photo, quality).numpy() for quality in range(len(STEPS))]
    return [measure(photo, data, codec.decompress(data).numpy()) for data in files]


def jpeg_curve(photo: Pixels) -> list[Point]:
    """Pillow's JPEG, with its default 4:2:0 colour and with optimized Huffman tables."""
    points = []
    for quality in JPEG_QUALITIES:
        file = io.BytesIO()
        Image.fromarray(photo).save(file, "JPEG", quality=quality, optimize=True)
        points.append(measure(photo, file.getvalue(), np.asarray(Image.open(file))))
    return points


def report(codec: Any, named_photos: Sequence[tuple[str, Pixels]], title: str, plot: Path) -> None:
    """Prints a table of the codec's points, and saves the plot."""
    figure = Figure(figsize=(max(7, 3.7 * len(named_photos)), 4), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, len(named_photos), sharey=True, squeeze=False)[0]
    panels[0].set_ylabel("RGB PSNR (dB)")
    print("| Photo | Quality | Bits per pixel | PSNR | JPEG's PSNR at that rate |")
    print("|---|---|---|---|---|")
    for (name, photo), panel in zip(named_photos, panels, strict=True):
        ours, jpeg = np.array(codec_curve(codec, photo)), np.array(jpeg_curve(photo))
        for quality, (rate, psnr) in enumerate(ours):
            beside = np.interp(rate, jpeg[:, 0], jpeg[:, 1], np.nan, np.nan)
            theirs = "out of its range" if np.isnan(beside) else f"{beside:.2f}"
            print(f"| {name} | {quality} | {rate:.3f} | {psnr:.2f} | {theirs} |")
        panel.plot(*ours.T, "o-", label="example codec")
        panel.plot(*jpeg.T, ".--", label="JPEG 4:2:0, optimized")
        panel.set(title=name, xlabel="bits per pixel (file size)", xlim=0)
        panel.grid(alpha=0.3)
    panels[0].legend(loc="lower right")
    figure.savefig(plot, dpi=90)
