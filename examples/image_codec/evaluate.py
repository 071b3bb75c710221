"""Codes photos into real files, and draws their mean rate and PSNR beside other codecs'."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from . import codec, command, output, peers, photos

RATES = (0.25, 0.5, 1.0)

PEER_QUALITIES = {
    "JPEG": (2, 5, 8, 12, 20, 30, 45, 60, 75, 85),
    "WebP": (0, 2, 5, 10, 20, 35, 50, 65, 78, 86),
    "AVIF": (10, 20, 28, 36, 44, 52, 60, 68, 76),
}

PUBLISHED_ON_KODAK = {
    "Factorized prior (Ballé et al. 2018)": (29.21, 31.92, 35.49),
    "Scale hyperprior (Ballé et al. 2018)": (29.87, 32.90, 36.95),
    "Autoregressive (Minnen et al. 2018)": (30.72, 33.80, 37.68),
    "VVC (VTM)": (31.27, 34.37, 38.24),
}
"""PSNR at `RATES`, interpolated from the result files of CompressAI and of the papers' authors."""


def measure(exported: Any, paths: Sequence[Path]) -> dict[str, Any]:
    """For each codec, a row for each quality: the mean bits a pixel, and the mean PSNR."""
    points, seconds = defaultdict(list), defaultdict[str, list[tuple[float, float]]](list)
    for path in tqdm(paths):
        photo = photos.read(path)
        ours = [peers.code_ours(exported, photo, quality) for quality in range(len(codec.STEPS))]
        theirs = {n: [peers.code(n, photo, q) for q in each] for n, each in PEER_QUALITIES.items()}
        for name, files in {peers.OURS: ours, **theirs}.items():
            points[name].append([(file.bits_per_pixel(), file.psnr(photo)) for file in files])
            seconds[name] += [file.seconds for file in files]
    print(
        f"{'Seconds to encode / decode':<26}", *(f"{n:>15}" for n in ("Median", "Slowest", "First"))
    )
    for name, (first, *later) in seconds.items():
        pairs = np.median(later, 0), np.max(later, 0), first
        print(f"{name:<26}", *(f"{encode:7.3f} /{decode:6.3f}" for encode, decode in pairs))
    return {name: np.mean(each, 0) for name, each in points.items()}


def report(
    exported: Any, paths: Sequence[Path], plot: Path, force: bool, kodak: bool = False
) -> None:
    """Prints the PSNR at each of `RATES`, on straight lines between the points, and plots them."""
    output.check(plot, force, paths)
    curves = measure(exported, paths)
    for quality, (rate, psnr) in enumerate(curves[peers.OURS]):
        print(f"Quality {quality}: {rate:.3f} bits a pixel, {psnr:.2f} dB")
    print(f"{'Bits a pixel':<12}", *(f"{rate:>6}" for rate in RATES), "  Mean")
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        at_rates = np.interp(RATES, curve[:, 0], curve[:, 1], np.nan, np.nan)
        row = (f"{psnr:6.2f}".replace("nan", "  -") for psnr in (*at_rates, at_rates.mean()))
        print(f"{name:<12}", *row)
        axes.plot(*curve.T, "ko-" if name == peers.OURS else "-", label=name)
    for name, published in PUBLISHED_ON_KODAK.items() if kodak else ():
        axes.plot(RATES, published, "x:", label=f"{name}, as published")
    rates, psnrs = curves[peers.OURS].T
    axes.set(xlabel="bits a pixel", xlim=(0, 1.1 * rates[-1]), ylabel="RGB PSNR (dB)")
    axes.set(ylim=(psnrs[0] - 3, psnrs[-1] + 1))
    axes.set_title("Kodak" if kodak else f"Photos: {len(paths)}")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", fontsize="small")
    with output.writing(plot, force) as draft:
        figure.savefig(draft, format=plot.suffix[1:] or "png", dpi=100)
    print(f"Wrote {plot}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.image_codec.evaluate", description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path, help="files, or folders of them")
    parser.add_argument("--codec", type=Path, default=codec.PRETRAINED, help="a training's folder")
    parser.add_argument("--plot", type=Path, default=Path("rate-distortion.png"))
    parser.add_argument("--kodak", action="store_true", help="add the results published on Kodak")
    output.add_force(parser)
    options = parser.parse_args(arguments)
    with command.reporting(parser):
        paths = photos.find(*options.photos)
        report(codec.load(options.codec), paths, options.plot, options.force, options.kodak)


if __name__ == "__main__":
    main()
