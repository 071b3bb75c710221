"""GPT-2 in ordinary TensorFlow. Nothing here knows about `te.portable`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

SETTINGS = "n_layer", "n_head", "n_embd", "n_positions", "layer_norm_epsilon", "bos_token_id"


class LanguageModel(tf.Module):
    """Takes the configuration and the names of the weights from Hugging Face's GPT-2."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        super().__init__()
        self.depth, self.heads, self.width, self.context, self.epsilon, self.start_token = (
            config[name] for name in SETTINGS
        )
        self.weights = {
            name.removeprefix("transformer."): tf.Variable(np.asarray(values, np.float32))
            for name, values in weights.items()
            if not name.endswith(".attn.bias")  # The causal mask.
        }
        cached = tf.TensorSpec([self.heads, None, self.width // self.heads])
        tokens, count = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)
        self.signature = [tokens, [cached] * (2 * self.depth), count]

    def empty_cache(self) -> list[tf.Tensor]:
        """The keys and the values of each block."""
        return [tf.zeros([self.heads, 0, self.width // self.heads])] * (2 * self.depth)

    def __call__(
        self, tokens: tf.Tensor, cache: list[tf.Tensor], count: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The PMF of what follows each of the last `count` tokens, and the longer cache."""
        places = tf.range(tf.shape(cache[0])[1] + tf.size(tokens))
        own_places = places[-tf.size(tokens) :]
        visible = places <= own_places[:, None]
        # A gather from the variable itself would make each later read of it a copy.
        words = tf.convert_to_tensor(self.weights["wte.weight"])
        x = tf.gather(words, tokens) + tf.gather(self.weights["wpe.weight"], own_places)
        longer: list[tf.Tensor] = []
        for block in range(self.depth):
            name = f"h.{block}"
            mixed = self.dense(f"{name}.attn.c_attn", self.norm(f"{name}.ln_1", x))
            split = tf.reshape(mixed, [-1, 3, self.heads, self.width // self.heads])
            queries, keys, values = tf.unstack(tf.transpose(split, [1, 2, 0, 3]))
            keys = tf.concat([cache[2 * block], keys], 1)
            values = tf.concat([cache[2 * block + 1], values], 1)
            longer += [keys, values]
            x += self.dense(f"{name}.attn.c_proj", self.attend(queries, keys, values, visible))
            hidden = self.dense(f"{name}.mlp.c_fc", self.norm(f"{name}.ln_2", x))
            x += self.dense(f"{name}.mlp.c_proj", gelu(hidden))
        logits = tf.matmul(self.norm("ln_f", x[-count:]), words, transpose_b=True)
        return tf.nn.softmax(logits), longer

    def attend(
        self, queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, visible: tf.Tensor
    ) -> tf.Tensor:
        scores = tf.matmul(queries / math.sqrt(self.width // self.heads), keys, transpose_b=True)
        attended = tf.nn.softmax(tf.where(visible, scores, -math.inf)) @ values
        return tf.reshape(tf.transpose(attended, [1, 0, 2]), [-1, self.width])

    def dense(self, name: str, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(x @ self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: tf.Tensor) -> tf.Tensor:
        x -= tf.reduce_mean(x, -1, keepdims=True)
        x *= tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + self.epsilon)
        return x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]


def gelu(x: tf.Tensor) -> tf.Tensor:
    """Spelled out, so that every version of TensorFlow traces the same graph."""
    return 0.5 * x * (1 + tf.tanh(x * (0.7978845608 + 0.0356774081 * x * x)))
