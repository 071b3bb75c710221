"""Trains the model on random crops of photos. Started again, it goes on from its checkpoint."""

import functools
import hashlib
import json
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image
from tqdm import trange

from . import photos
from .codec import SAVED_MODEL
from .loss import cost
from .model import Model
from .soap import Soap

DEFAULT_STEPS = 12_000
LEARNING_RATE = 3e-3
FIRST_REALIGNMENTS = (4, 14)
REALIGN_EVERY = 40
SAVE_EVERY = 200
CHECKPOINTS = "checkpoints"
PLAN = "plan.json"
BUDGET = "budget.json"

STEP_RANGE = (16, 128)
"""The quantization steps that training covers, for pixels from 0 to 255."""

LONGEST_SIDE = 1024
POOL = 500
"""Crops come from this many photos at a time, so that a folder of any size fits in memory."""


@functools.lru_cache(2 * POOL)
def read_small(path: Path) -> photos.Pixels:
    photo = Image.fromarray(photos.read(path))
    photo.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    return np.asarray(photo)


def batch(paths: Sequence[Path], done: int, steps: int, context: Any) -> tuple[tf.Tensor, ...]:
    """A replica's crops, turned and mirrored, and a quantization step for each."""
    rng = np.random.default_rng([done, context.replica_id_in_sync_group])
    # Small crops vary more. Large ones have less edge, as whole photos do.
    count, side = (8, 128) if done < 0.75 * steps else (4, 192)
    chosen = (done + rng.integers(min(len(paths), POOL), size=count)) % len(paths)
    crops = [photos.random_crop(read_small(paths[i]), side, rng) for i in chosen]
    crops = [np.rot90(crop, int(rng.integers(4)))[:: rng.choice([-1, 1])] for crop in crops]
    finest, coarsest = STEP_RANGE
    spread = finest * (coarsest / finest) ** ((np.arange(count) + rng.random(count)) / count)
    return tf.constant(np.stack(crops)), tf.constant(spread, tf.float32)


class Training(tf.Module):
    """All that a checkpoint holds. It works under the `tf.distribute` strategy in scope."""

    def __init__(self) -> None:
        super().__init__()
        tf.random.set_seed(0)
        self.model = Model()
        self.optimizer = Soap(self.model.trainable_variables)
        self.done = tf.Variable(0.0)
        self.seconds = tf.Variable(0.0)

    def loss_and_gradients(self, crops: tf.Tensor, step: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            images = (tf.cast(crops, tf.float32) - 128) / step[:, None, None, None]
            costs = cost(self.model, images, *self.model.split(images)) / crops.shape[1] ** 2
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
    saver = tf.train.CheckpointManager(checkpoint, folder / CHECKPOINTS, 2)
    saver.restore_or_initialize()
    return training, saver


def keep_to_plan(paths: Sequence[Path], folder: Path, steps: int) -> None:
    """Notes what a folder's training is, so that it cannot go on as another."""
    names = hashlib.sha256(repr([path.name for path in paths]).encode()).hexdigest()
    plan = {"steps": steps, "photos": len(paths), "names": names}
    if tf.train.latest_checkpoint(folder / CHECKPOINTS):
        if (earlier := json.loads((folder / PLAN).read_text())) != plan:
            raise ValueError(
                f"{folder} holds another training, of {earlier['steps']} steps on "
                f"{earlier['photos']} photos. Give the same options again, or another folder"
            )
    elif (folder / SAVED_MODEL).exists():
        raise ValueError(f"{folder} holds a codec, which its files need. Give another folder")
    else:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / PLAN).write_text(json.dumps(plan))


def train(paths: Sequence[Path], folder: Path, steps: int, start: Path | None = None) -> Model:
    """Trains until `steps` are done in all. A new training may `start` from a codec's weights."""
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    keep_to_plan(paths, folder, steps)
    training, saver = resume(folder)
    if start and not saver.latest_checkpoint:
        read_weights(training.model, start)
    training.follow_first_replica()
    paths = random.Random(0).sample(paths, len(paths))
    spread_out = tf.distribute.get_strategy().experimental_distribute_values_from_function
    first, losses, clock = int(training.done.numpy()), [], time.monotonic()
    for done in (progress := trange(first, steps, initial=first, total=steps)):
        rate = LEARNING_RATE * min((done + 1) / 100, 1, (steps - done) / (0.65 * steps))
        batches = spread_out(functools.partial(batch, paths, done, steps))
        losses.append(float(training.learn(batches, tf.constant(rate, tf.float32))))
        progress.set_postfix(loss=float(np.mean(losses[-SAVE_EVERY:])), refresh=False)
        if done in FIRST_REALIGNMENTS or (done + 1) % REALIGN_EVERY == 0:
            training.optimizer.realign()
            training.follow_first_replica()
        if (done + 1) % SAVE_EVERY == 0 or done + 1 == steps:
            training.done.assign(done + 1)
            training.seconds.assign(training.seconds + (time.monotonic() - clock))
            saver.save()
            clock = time.monotonic()
    seconds = round(training.seconds.numpy())
    budget = {"steps": steps, "photos": len(paths), "seconds": seconds}
    (folder / BUDGET).write_text(json.dumps(budget) + "\n")
    return training.model


def load(folder: Path) -> Model:
    if not ((folder / BUDGET).exists() and tf.train.latest_checkpoint(folder / CHECKPOINTS)):
        raise ValueError(f"{folder} holds no finished training of this model")
    return resume(folder)[0].model


def read_weights(model: Model, folder: Path) -> None:
    """From the codec that was exported there."""
    variables = str(folder / SAVED_MODEL / "variables/variables")
    try:
        status = tf.train.Checkpoint(model=model).read(variables)
        status.expect_partial().assert_existing_objects_matched()
    except (AssertionError, ValueError, tf.errors.NotFoundError) as error:
        raise ValueError(f"{folder} holds no codec with weights for this model") from error
