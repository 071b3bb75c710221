"""What the commands share: their errors, and the options of training."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path

from . import photos, train


@contextlib.contextmanager
def reporting(parser: argparse.ArgumentParser) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        parser.error(str(error))


def keep_apart(target: Path, *sources: Path) -> None:
    if target.exists() and any(map(target.samefile, sources)):
        raise ValueError(f"{target} is both the source and the target")


def training_parser(module: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m {module}", description=description)
    parser.add_argument("folder", type=Path, help="where this process alone puts its results")
    parser.add_argument(
        "--train-on",
        type=Path,
        metavar="PHOTOS",
        help="a folder of photos, of which a few are kept aside; default: scikit-image's few",
    )
    parser.add_argument("--start-from", type=Path, metavar="CODEC", help="a codec to fine-tune")
    parser.add_argument(
        "--steps", type=int, default=train.DEFAULT_STEPS, help="in all; default: %(default)s"
    )
    return parser


def split_photos(options: argparse.Namespace) -> tuple[list[Path], list[Path]]:
    """Those to train on, and those kept aside."""
    paths = photos.find(options.train_on) if options.train_on else photos.SAMPLES
    aside = paths[7::16][:24]
    return sorted(set(paths) - set(aside)), aside
