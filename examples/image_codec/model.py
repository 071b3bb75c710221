"""The model: two levels of transforms, whose coefficients are predicted from those sent before.

It sees pixels divided by the quality's step, and so needs to know of one rate alone. Training, the
encoder and the decoder all run `Model.join`, and differ in the `send` that they give it.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tf_entropy as te

from . import lapped
from .networks import Block, Conv, Windows, squash

LEVELS = [(8, [3, 9, 18, 34, 62, 112], 128, 64, 4), (4, [3, 15, 48], 64, 32, 2)]
"""The arguments of each `Level`."""

STRIDE = 32
"""Pixels along the side of a block of the last level. Images are padded to a multiple of this."""

BITS_PER_ERROR = 6 / math.log(2)
"""What a unit of squared error is worth: the trade that a fine quantizer of step 1 makes."""


@functools.cache
def coder() -> te.layers.LogisticConditional:
    """Made on first use: a layer starts TensorFlow, which a cluster's worker must do itself."""
    with tf.init_scope():
        return te.layers.LogisticConditional(scale_range=(0.04, 256))


class Prediction(NamedTuple):
    """What both sides know of a pass before it is sent: the keyword arguments of the coder."""

    scale: tf.Tensor
    loc: tf.Tensor
    step: tf.Tensor
    where: tf.Tensor

    def value(self, steps: tf.Tensor) -> tf.Tensor:
        return steps * self.step + self.loc

    def bits(self, y_hat: tf.Tensor) -> tf.Tensor:
        return coder().bits_per_value(y_hat, self.scale, self.loc, step=self.step)


LATENTS = tf.TensorSpec([None] * 4)
any_pass = tf.function(
    input_signature=[
        LATENTS,
        Prediction(LATENTS, LATENTS, tf.TensorSpec([None]), tf.TensorSpec([None] * 4, tf.bool)),
    ]
)
"""Traces a function once for all passes, which keeps the SavedModel small and quick to load."""


@any_pass
def choose(y: tf.Tensor, prediction: Prediction) -> tf.Tensor:
    """The whole steps from `loc` to send for `y`: the nearest, or one fewer if that pays."""
    exact = (y - prediction.loc) / prediction.step
    nearest = tf.round(exact)
    fewer = nearest - tf.sign(nearest)
    saved = prediction.bits(prediction.value(nearest)) - prediction.bits(prediction.value(fewer))
    error = (tf.square(fewer - exact) - tf.square(nearest - exact)) * tf.square(prediction.step)
    return tf.where(saved > BITS_PER_ERROR * error, fewer, nearest)


Details = list[list[Any]]
"""For each level, the coefficients of each group of channels."""

Send = Callable[[Any, Prediction], tf.Tensor]
"""Given a group's coefficients, returns what the decoder gets of them, with 0 outside `where`."""


def checkerboard(image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A mask for each of its colours, `[batch, height, width, 1]`."""
    batch, height, width, _ = tf.unstack(tf.shape(image))
    first = tf.equal((tf.range(height)[:, None] + tf.range(width)) % 2, 0)
    first = tf.broadcast_to(first[:, :, None], [batch, height, width, 1])
    return first, ~first


class Pass(tf.Module):
    """Predicts a group of channels on one colour of a checkerboard, and notes what they were."""

    def __init__(self, first: int, end: int, width: int) -> None:
        super().__init__()
        self.usual_log_scale = -0.5 * math.log(end / 6)
        self.block = Block(width, width // 2)
        self.predict = Conv(width, 2 * (end - first), gain=0.1)
        self.note = Conv(2 * (end - first) + 1, width, gain=0.7)
        self.log_step = tf.Variable(tf.zeros([end - first]))

    def __call__(
        self, state: tf.Tensor, y: Any, where: tf.Tensor, send: Send
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The new state, and the group as decoded."""
        state = self.block(state)
        log_scale, shift = tf.split(self.predict(state), 2, -1)
        scale = tf.exp(tf.minimum(log_scale + self.usual_log_scale, 6))
        loc = shift * (scale + 0.2)
        y_hat = send(y, Prediction(scale, loc, tf.exp(self.log_step), where))
        y_hat, sent = tf.ensure_shape(y_hat, loc.shape), tf.cast(where, tf.float32)
        surprise = tf.math.log1p(tf.abs(y_hat - loc)) * sent
        return state + self.note(tf.concat([squash(y_hat), surprise, sent], -1)), y_hat


class Level(tf.Module):
    """Splits an image into the means of its blocks and the details, and puts it together again.

    Args:
        block: Pixels along a block's side.
        edges: The channel at which each group of details starts, and then the last one's end.
        width: Channels of the state, which holds what is known so far of each block.
        polish_width: Channels of the network that corrects the decoded image.
        polish_depth: Its number of blocks.
    """

    def __init__(
        self, block: int, edges: list[int], width: int, polish_width: int, polish_depth: int
    ) -> None:
        super().__init__()
        self.half, self.sizes, channels = block // 2, np.diff([0, *edges]), edges[-1]
        self.analysis = lapped.Analysis(block, channels)

        self.begin = Windows(3, 1, width)
        groups = itertools.pairwise(edges)
        self.passes = [Pass(*group, width) for group in groups for _ in range(2)]

        self.restore = Conv(width, channels - 3, gain=0.01)
        self.synthesis = lapped.Synthesis(block, channels)
        self.inspect = Windows(2, self.half, polish_width)
        self.advise = Conv(width, 4 * polish_width, gain=0.2)
        self.polish_blocks = [Block(polish_width, polish_width) for _ in range(polish_depth)]
        self.polish = Conv(polish_width, 3 * self.half**2, gain=0.02)

    def split(self, image: tf.Tensor) -> list[tf.Tensor]:
        """The means, and then each group of details."""
        return list(tf.split(self.analysis(image), self.sizes, -1))

    def join(self, means: tf.Tensor, groups: list[Any], send: Send) -> tf.Tensor:
        """Sends the details, and returns the decoded image."""
        state, halves, colours = squash(self.begin(means)), [], checkerboard(means)
        for i, one_pass in enumerate(self.passes):
            state, y_hat = one_pass(state, groups[i // 2], colours[i % 2], send)
            halves.append(y_hat)
        details = tf.concat(halves[::2], -1) + tf.concat(halves[1::2], -1)
        image = self.synthesis(tf.concat([means, details + 0.2 * self.restore(state)], -1))

        features = self.inspect(image) + tf.nn.depth_to_space(self.advise(state), 2)
        for block in self.polish_blocks:
            features = block(features)
        return image + tf.nn.depth_to_space(0.1 * self.polish(features), self.half)


class Model(tf.Module):
    """The second level codes the means of the first. Its own are left to the caller."""

    def __init__(self) -> None:
        super().__init__()
        self.levels = [Level(*arguments) for arguments in LEVELS]

    def split(self, image: tf.Tensor) -> tuple[tf.Tensor, Details]:
        """The last level's means, and the details."""
        details = []
        for level in self.levels:
            image, *groups = level.split(image)
            details.append(groups)
        return image, details

    def join(self, means: tf.Tensor, details: Details | None, send: Send) -> tf.Tensor:
        """The decoded image, from the rounded means. The decoder has no `details`."""
        details = details or [[None] * (len(level.passes) // 2) for level in self.levels]
        for level, groups in zip(reversed(self.levels), reversed(details), strict=True):
            means = level.join(means, groups, send)
        return means
