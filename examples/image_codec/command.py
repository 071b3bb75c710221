"""What the commands share: their errors, and the options of coding."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path

from . import codec


@contextlib.contextmanager
def reporting(parser: argparse.ArgumentParser) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        parser.error(str(error))


def add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, help="examples/image_codec/pretrained, or a training's"
    )


def add_quality(parser: argparse.ArgumentParser, default: int = 3) -> None:
    choices = range(len(codec.STEPS))
    parser.add_argument(
        "--quality", type=int, default=default, choices=choices, help="default: %(default)s"
    )
