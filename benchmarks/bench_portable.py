"""te.portable against TensorFlow's own float32 arithmetic. All weights are variables."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from harness import best_time, ms, peak_memory, print_table
from keras import layers

import tf_entropy as te

sys.path.append(str(Path(__file__).parents[1] / "examples"))

from text_codec.model import LanguageModel

Work = tuple[Callable[..., Any], list[Any]]


def noise(*shape: int) -> tf.Tensor:
    return tf.random.uniform(shape, -0.05, 0.05, seed=0)


def convolution() -> Work:
    filters = tf.Variable(noise(3, 3, 192, 192))
    return lambda x: tf.nn.conv2d(x, filters, 1, "SAME"), [noise(1, 32, 48, 192)]


def product() -> Work:
    weights = tf.Variable(noise(768, 3072))
    return lambda x: x @ weights, [noise(256, 768)]


def hyper_decoder() -> Work:
    z = keras.Input([None, None, 192])
    x = layers.Conv2DTranspose(192, 5, 2, "same", activation="gelu")(z)
    pixels = layers.LayerNormalization()(layers.Reshape([-1, 192])(x))
    attended = layers.MultiHeadAttention(6, 32)(pixels, pixels)
    x += layers.Lambda(lambda pair: tf.reshape(pair[0], tf.shape(pair[1])), x.shape[1:])(
        [attended, x]
    )
    x = layers.Conv2DTranspose(192, 5, 2, "same", activation="gelu")(x)
    return keras.Model(z, layers.Conv2D(192, 3, padding="same")(x)), [20 * noise(1, 8, 12, 192)]


def cached_step() -> Work:
    """A model of distilgpt2's size, with random weights."""
    config = {"n_layer": 6, "n_head": 12, "n_embd": 768, "n_positions": 1024}
    shapes = {"ln_1": [768], "attn.c_attn": [768, 2304], "attn.c_proj": [768, 768]}
    shapes |= {"ln_2": [768], "mlp.c_fc": [768, 3072], "mlp.c_proj": [3072, 768]}
    shapes = {f"h.{block}.{name}": shape for block in range(6) for name, shape in shapes.items()}
    shapes |= {"wte": [50257, 768], "wpe": [1024, 768], "ln_f": [768]}
    weights = {f"{name}.weight": noise(*shape) for name, shape in shapes.items()}
    weights |= {f"{name}.bias": noise(shape[-1]) for name, shape in shapes.items()}
    model = LanguageModel({**config, "layer_norm_epsilon": 1e-5, "bos_token_id": 0}, weights)
    return model, [tf.constant([7]), [noise(12, 256, 64) for _ in range(12)], tf.constant(1)]


WORKLOADS = {
    "3x3 convolution, 192 channels, 32x48": convolution,
    "Product of 256x768 and 768x3,072": product,
    "Hyper-decoder with attention and GELU, 8x12 to 32x48": hyper_decoder,
    "Cached step of a language model at position 256": cached_step,
}


def measured() -> list[list[float]]:
    """For each workload, our time and TensorFlow's, and then the memory of both."""
    figures = []
    for make in WORKLOADS.values():
        function, inputs = make()
        calls = [partial(tf.function(each), *inputs) for each in (te.portable(function), function)]
        ours, theirs = (tf.nest.flatten(call())[0].numpy() for call in calls)
        assert np.abs(ours - theirs).max() < 1e-4 * np.abs(theirs).max()
        figures.append([measure(call) for measure in (best_time, peak_memory) for call in calls])
    return figures


def main() -> None:
    figures = measured()
    rows = [
        [name, ms(ours), ms(theirs), f"{theirs / ours:.2f}", *(f"{n / 1e6:.1f} MB" for n in memory)]
        for name, (ours, theirs, *memory) in zip(WORKLOADS, figures, strict=True)
    ]
    header = ["Work", "te.portable", "TensorFlow", "Our speed over theirs"]
    header += ["Our memory in a call", "TensorFlow's"]
    print_table(f"Portable floats, with {te.build_info()['isa']}", header, rows)
