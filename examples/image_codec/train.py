"""Trains the model with `fit`."""

import json
import math
import time
from pathlib import Path

import keras
import tensorflow as tf

from . import photos
from .model import HyperpriorModel

DEFAULT_STEPS = 16_000
BATCH_SIZE = 6
STEPS_PER_EPOCH = 1000
WEIGHTS = "model.weights.h5"
BUDGET = "budget.json"


def optimizer(steps: int) -> keras.Optimizer:
    warmup = steps // 50
    rate = keras.optimizers.schedules.CosineDecay(
        1e-4, steps - warmup, alpha=0.01, warmup_target=2e-3, warmup_steps=warmup
    )
    return keras.optimizers.Adam(rate, global_clipnorm=1.0)


def batches(seed: int = 0) -> tf.data.Dataset:
    return tf.data.Dataset.from_generator(
        lambda: photos.training_batches(BATCH_SIZE, seed),
        output_signature=tf.TensorSpec((BATCH_SIZE, photos.CROP, photos.CROP, 3), tf.uint8),
    ).prefetch(2)


def record_budget(folder: Path, steps: int, batch_size: int, cpu_seconds: float) -> None:
    budget = {"steps": steps, "batch_size": batch_size, "cpu_seconds": round(cpu_seconds)}
    (folder / BUDGET).write_text(json.dumps(budget))


def train(folder: Path, steps: int) -> None:
    """Writes the weights after every epoch, and at the end what the training cost."""
    (folder / BUDGET).unlink(missing_ok=True)
    keras.utils.set_random_seed(0)
    epochs = math.ceil(steps / STEPS_PER_EPOCH)
    steps -= steps % epochs
    model = HyperpriorModel()
    model.compile(optimizer(steps))
    started = time.process_time()
    model.fit(
        batches(),
        epochs=epochs,
        steps_per_epoch=steps // epochs,
        shuffle=False,
        callbacks=[keras.callbacks.ModelCheckpoint(folder / WEIGHTS, save_weights_only=True)],
    )
    record_budget(folder, steps, BATCH_SIZE, time.process_time() - started)


def load(folder: Path) -> HyperpriorModel:
    model = HyperpriorModel()
    model.load_weights(folder / WEIGHTS)
    return model
