"""Trains a codec, exports it, and measures it on photos that it has not seen."""

from collections.abc import Sequence
from pathlib import Path

from . import codec, command, evaluate, photos, plan, train


def main(arguments: Sequence[str] | None = None) -> None:
    parser = plan.training_parser("examples.image_codec", __doc__)
    parser.add_argument("--trained", action="store_true", help="use the weights in the folder")
    parser.add_argument("--photos", nargs="+", type=Path, help="measure these, not those aside")
    parser.add_argument("-f", "--force", action="store_true", help="overwrite the plot")
    options = parser.parse_args(arguments)
    folder = options.folder
    with command.reporting(parser):
        paths, aside = plan.split_photos(options)
        tests = photos.find(*options.photos) if options.photos else aside
        model = None
        if not options.trained:
            model = train.train(paths, folder, options.steps, options.start_from)
        if (folder / codec.SAVED_MODEL).exists():
            print(f"{folder} holds its codec already")
        else:
            codec.export(model or train.load(folder), folder)
            print(f"Wrote {folder / codec.SAVED_MODEL}")
        if tests:
            evaluate.report(
                codec.load(folder), tests, folder / "rate-distortion.png", options.force
            )
        else:
            print("The photos are too few to keep any aside; name some to measure with --photos")


if __name__ == "__main__":
    main()
