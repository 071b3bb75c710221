"""Trains on several machines. Run it on each, with TF_CONFIG naming the cluster and the worker."""

import argparse
import time
from pathlib import Path

import tensorflow as tf
from tqdm import trange

from . import train
from .model import HyperpriorModel


def train_on_workers(folder: Path, steps: int) -> HyperpriorModel:
    """Each replica adds a batch of its own to every step. Each worker writes the same weights."""
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    replicas = strategy.num_replicas_in_sync
    with strategy.scope():
        model = HyperpriorModel()
        optimizer = train.optimizer(steps)
        optimizer.build(model.trainable_weights)
    batches = iter(
        strategy.distribute_datasets_from_function(
            lambda context: train.batches(seed=context.input_pipeline_id)
        )
    )

    def replica_step(images: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            model(images, training=True)
            loss = tf.add_n(model.losses) / replicas
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    # A loop of our own, since Keras 3's `fit` fails under this strategy.
    @tf.function
    def step(images: tf.Tensor) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(replica_step, (images,)), axis=None)

    started = time.process_time()
    for _ in (progress := trange(steps)):
        progress.set_postfix(loss=float(step(next(batches))), refresh=False)
    with strategy.scope():
        spent = strategy.reduce("SUM", tf.constant(time.process_time() - started), axis=None)
    folder.mkdir(parents=True, exist_ok=True)
    model.save_weights(folder / train.WEIGHTS)
    train.record_budget(folder, steps, replicas * train.BATCH_SIZE, float(spent))
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m examples.image_codec.train_distributed", description=__doc__
    )
    parser.add_argument("folder", type=Path, help="a folder of this worker's own, for the weights")
    parser.add_argument("--steps", type=int, default=train.DEFAULT_STEPS)
    options = parser.parse_args()
    train_on_workers(options.folder, options.steps)
