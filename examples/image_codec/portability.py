"""Measures what the integer hyper-decoder buys and what it costs, on a trained codec.

Each of several differently configured processes codes crops of the test photos, and all the others
decode them. The same is done with the float hyper-decoder, for comparison.
"""

import argparse
import contextlib
import functools
import hashlib
import itertools
import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from . import codec, evaluate, photos, train
from .model import STEPS
from .photos import Pixels

VARIABLES = ("TF_ENABLE_ONEDNN_OPTS", "TF_NUM_INTRAOP_THREADS", "TF_ENTROPY_ISA")
SETTINGS = (("1", "2", ""), ("0", "1", "portable"), ("0", "4", "avx2"), ("1", "3", "portable"))

load = functools.cache(tf.saved_model.load)


def digest(latents: tf.Tensor) -> str:
    return hashlib.sha256(latents.numpy().tobytes()).hexdigest()


def send(path: str, crops: Sequence[Pixels]) -> list[tuple[bytes, str]]:
    """Each crop's file, and a digest of the latents that it should hold."""
    model = load(path)
    return [
        (model.compress(crop, quality).numpy(), digest(model.latents_of_image(crop, quality)))
        for crop, quality in zip(crops, itertools.cycle(range(len(STEPS))))
    ]


def receive(path: str, sent: Sequence[tuple[bytes, str]]) -> list[str]:
    """For each file: "same" latents, "different" ones, or "refused" by the decoder."""

    def outcome(data: bytes, expected: str) -> str:
        try:
            return "same" if digest(load(path).latents_of_file(data)) == expected else "different"
        except (tf.errors.DataLossError, tf.errors.InvalidArgumentError):
            return "refused"

    return list(itertools.starmap(outcome, sent))


@contextlib.contextmanager
def process_with(setting: Sequence[str]) -> Iterator[ProcessPoolExecutor]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with mock.patch.dict(os.environ, zip(VARIABLES, setting, strict=True)):
            process.submit(int)  # Starts it, with this environment.
        yield process


def exchange(path: Path, crops: Sequence[Pixels], processes: Sequence[Any]) -> list[str]:
    """The outcome for every crop, writer and other reader."""
    sent = {process: process.submit(send, str(path), crops) for process in processes}
    received = [
        reader.submit(receive, str(path), sent[writer].result())
        for writer, reader in itertools.permutations(processes, 2)
    ]
    return [outcome for future in received for outcome in future.result()]


def random_crops(count: int) -> list[Pixels]:
    rng = np.random.default_rng(0)
    sources = itertools.cycle([photos.load(name) for name in photos.TEST_PHOTOS])
    sizes = rng.integers(64, 257, (count, 2))
    return [photos.random_crop(next(sources), height, width, rng) for height, width in sizes]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m examples.image_codec.portability", description=__doc__
    )
    parser.add_argument("folder", type=Path, help="the folder that the training command wrote")
    parser.add_argument("--crops", type=int, default=100, help="default: %(default)s")
    options = parser.parse_args()
    if not (options.folder / codec.SAVED_MODEL).exists():
        parser.error(f"{options.folder} holds no exported codec")
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(process_with(setting)) for setting in SETTINGS]
        paths = {
            "integer": options.folder / codec.SAVED_MODEL,
            "float": Path(stack.enter_context(tempfile.TemporaryDirectory())),
        }
        model = train.load(options.folder)
        codec.export(model, model.hyper_decoder, paths["float"])
        curves = {}
        for kind, path in paths.items():
            outcomes = exchange(path, random_crops(options.crops), processes)
            counts = (f"{outcomes.count(o):,} {o}" for o in ("same", "different", "refused"))
            print(
                f"{kind} hyper-decoder, {len(outcomes):,} decodings: {', '.join(counts)}",
                flush=True,
            )
            curves[kind] = np.array(
                [evaluate.codec_curve(load(str(path)), photos.load(n)) for n in photos.TEST_PHOTOS]
            )
    lost = 100 * (curves["integer"][..., 0] / curves["float"][..., 0] - 1)
    psnr_change = curves["integer"][..., 1] - curves["float"][..., 1]
    print(
        f"rate lost to the integer hyper-decoder: {lost.mean():.3f}% on average, {lost.max():.3f}% "
        f"at most; PSNR changes by {psnr_change.mean():+.4f} dB on average"
    )


if __name__ == "__main__":
    main()
