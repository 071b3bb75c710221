"""Trains on several machines. Run it on each, with TF_CONFIG naming the cluster and the worker."""

from collections.abc import Sequence

import tensorflow as tf

from . import command, plan, train
from .model import Model


def main(arguments: Sequence[str] | None = None) -> Model:
    """Each replica adds crops of its own to every step. Each worker saves the same weights."""
    parser = plan.training_parser("examples.image_codec.train_distributed", __doc__)
    options = parser.parse_args(arguments)
    with command.reporting(parser), tf.distribute.MultiWorkerMirroredStrategy().scope():
        paths, _ = plan.split_photos(options)
        return train.train(paths, options.folder, options.steps, options.start_from)


if __name__ == "__main__":
    main()
