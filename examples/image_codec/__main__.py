"""Trains the codec, exports it, and compares it with JPEG on photos that it has not seen."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from . import codec, evaluate, photos, train


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.image_codec", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the weights, SavedModel and plot go")
    parser.add_argument(
        "--steps", type=int, default=train.DEFAULT_STEPS, help="default: %(default)s"
    )
    parser.add_argument("--trained", action="store_true", help="use the weights in the folder")
    parser.add_argument("--photos", nargs="+", type=Path, help="plot these, not the test photos")
    options = parser.parse_args(arguments)
    folder = options.folder
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    if options.trained and not (folder / train.BUDGET).exists():
        parser.error(f"{folder} holds no finished training")
    try:
        test_photos = [(path.name, photos.read(path)) for path in options.photos or ()]
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    test_photos = test_photos or [(name, photos.load(name)) for name in photos.TEST_PHOTOS]

    if not options.trained:
        train.train(folder, options.steps)
    model = train.load(folder)
    codec.export(model, codec.integer_hyper_decoder(model), folder / codec.SAVED_MODEL)

    budget = json.loads((folder / train.BUDGET).read_text())
    title = (
        f"Trained for {budget['steps']:,} steps of {budget['batch_size']} crops, "
        f"in {budget['cpu_seconds'] / 60:.0f} CPU minutes"
    )
    plot = folder / "rate-distortion.png"
    evaluate.report(codec.load(folder), test_photos, title, plot)
    print(f"\n{title}. Wrote {folder / codec.SAVED_MODEL} and {plot}")


if __name__ == "__main__":
    main()
