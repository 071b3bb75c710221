"""Trains the model on random crops of photos. Started again, it goes on from its checkpoint."""

import collections
import functools
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm import trange

from . import codec, crops, plan
from .loss import cost
from .model import Model
from .soap import Soap

LEARNING_RATE = 3e-3
FIRST_REALIGNMENTS = (4, 14)
REALIGN_EVERY = 40
SAVE_EVERY = 200


class Training(tf.Module):
    """All that a checkpoint holds. It works under the `tf.distribute` strategy in scope."""

    def __init__(self) -> None:
        super().__init__()
        tf.random.set_seed(0)
        self.model = Model()
        self.optimizer = Soap(self.model.trainable_variables)
        self.done = tf.Variable(0.0)
        self.seconds = tf.Variable(0.0)

    def loss_and_gradients(self, pixels: tf.Tensor, step: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            images = (tf.cast(pixels, tf.float32) - 128) / step[:, None, None, None]
            costs = cost(self.model, images, *self.model.split(images)) / pixels.shape[1] ** 2
            # The root evens out the qualities, of which the fine ones cost far more.
            loss = tf.reduce_mean(costs * tf.sqrt(step / 40))
        return [loss, *tape.gradient(loss, self.optimizer.weights)]

    @tf.function(autograph=False)
    def learn(self, batches: Any, rate: tf.Tensor) -> tf.Tensor:
        strategy = tf.distribute.get_strategy()
        results = strategy.run(self.loss_and_gradients, batches)
        loss, *gradients = (strategy.reduce("MEAN", each, axis=None) for each in results)
        self.optimizer.apply(tf.clip_by_global_norm(gradients, 1.0)[0], rate)
        return loss

    def follow_first_replica(self) -> None:
        """Machines may find other axes for the optimizer, or have saved at other steps."""
        strategy = tf.distribute.get_strategy()
        if strategy.num_replicas_in_sync == 1:
            return
        variables = self.variables

        def offer() -> tf.Tensor:
            values = tf.concat([tf.reshape(each, [-1]) for each in variables], 0)
            first = tf.distribute.get_replica_context().replica_id_in_sync_group == 0
            return tf.where(first, values, 0.0)

        values = strategy.reduce("SUM", strategy.run(offer), axis=None)
        parts = tf.split(values, [each.shape.num_elements() for each in variables])
        for variable, part in zip(variables, parts, strict=True):
            variable.assign(tf.reshape(part, variable.shape))


def resume(folder: Path) -> tuple[Training, tf.train.CheckpointManager]:
    """The training as its last checkpoint has it, or a new one."""
    training = Training()
    checkpoint = tf.train.Checkpoint(training)
    _ = checkpoint.save_counter  # Made on first use, which all workers must reach together.
    saver = tf.train.CheckpointManager(checkpoint, folder / plan.CHECKPOINTS, 2)
    saver.restore_or_initialize()
    return training, saver


def train(paths: Sequence[Path], folder: Path, steps: int, start: Path | None = None) -> Model:
    """Trains until `steps` are done in all. A new training may `start` from a codec's weights."""
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    plan.keep_to(paths, folder, steps)
    training, saver = resume(folder)
    if start and not saver.latest_checkpoint:
        codec.read_weights(training.model, start)
    training.follow_first_replica()
    paths = random.Random(0).sample(paths, len(paths))
    spread_out = tf.distribute.get_strategy().experimental_distribute_values_from_function
    first, clock = int(training.done.numpy()), time.monotonic()
    losses: collections.deque[float] = collections.deque(maxlen=SAVE_EVERY)
    for done in (progress := trange(first, steps, initial=first, total=steps)):
        rate = LEARNING_RATE * min((done + 1) / 100, 1, (steps - done) / (0.65 * steps))
        batches = spread_out(functools.partial(crops.batch, paths, done, steps))
        losses.append(float(training.learn(batches, tf.constant(rate, tf.float32))))
        progress.set_postfix(loss=float(np.mean(losses)), refresh=False)
        if done in FIRST_REALIGNMENTS or (done + 1) % REALIGN_EVERY == 0:
            training.optimizer.realign()
            training.follow_first_replica()
        if (done + 1) % SAVE_EVERY == 0 or done + 1 == steps:
            training.done.assign(done + 1)
            training.seconds.assign(training.seconds + (time.monotonic() - clock))
            saver.save()
            clock = time.monotonic()
    print(f"{steps:,} steps on {len(paths):,} photos took {training.seconds / 60:.1f} minutes")
    return training.model


def load(folder: Path) -> Model:
    if planned := plan.begun_in(folder):
        training, _ = resume(folder)
        if training.done == planned["steps"]:
            return training.model
    raise ValueError(f"{folder} holds no finished training of this model")
