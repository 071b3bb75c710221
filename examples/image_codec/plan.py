"""What a training is to do: its options, and the note of them that its folder keeps."""

import argparse
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from . import output, photos, samples
from .codec import SAVED_MODEL

DEFAULT_STEPS = 12_000
CHECKPOINTS = "checkpoints"
PLAN = "plan.json"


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
        "--steps", type=int, default=DEFAULT_STEPS, help="in all; default: %(default)s"
    )
    return parser


def split_photos(options: argparse.Namespace) -> tuple[list[Path], list[Path]]:
    """Those to train on, and those kept aside."""
    paths = photos.find(options.train_on) if options.train_on else samples.PHOTOS
    aside = paths[7::16][:24]
    return sorted(set(paths) - set(aside)), aside


def begun_in(folder: Path) -> Any:
    """The plan of the training that has a checkpoint there, if one has."""
    if tf.train.latest_checkpoint(folder / CHECKPOINTS):
        return json.loads((folder / PLAN).read_text())
    return None


def keep_to(paths: Sequence[Path], folder: Path, steps: int) -> None:
    """Notes what a folder's training is, so that it cannot go on as another."""
    names = hashlib.sha256(repr([path.name for path in paths]).encode()).hexdigest()
    plan = {"steps": steps, "photos": len(paths), "names": names}
    if earlier := begun_in(folder):
        if earlier != plan:
            raise ValueError(
                f"{folder} holds another training, of {earlier['steps']} steps on "
                f"{earlier['photos']} photos. Give the same options again, or another folder"
            )
    elif (folder / SAVED_MODEL).exists():
        raise ValueError(f"{folder} holds a codec, which its files need. Give another folder")
    elif (folder / PLAN).exists() and not (folder / PLAN).read_bytes().startswith(b'{"steps": '):
        raise ValueError(f"{folder} holds a {PLAN} that is no training's. Give another folder")
    else:
        folder.mkdir(parents=True, exist_ok=True)
        with output.writing(folder / PLAN, force=True) as draft:
            draft.write_text(json.dumps(plan))
