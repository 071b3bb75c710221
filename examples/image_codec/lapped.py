"""A lapped DCT (Tran, Liang and Tu 2003) whose filters go on to learn.

Hours on a CPU are too few to find so good a transform from nothing.
"""

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from .networks import Windows

Floats = npt.NDArray[np.floating]

COLOURS = np.array([(1, 1, 1), (1, 0, -1), (1, -2, 1)]) / np.sqrt([[3], [2], [6]])
COLOUR_RANKS = (1.0, 2.1, 2.6)
"""A colour's frequencies count this many times when the channels are put in order."""

PACE = 0.1
"""How much slower than the networks these filters learn."""


def cosines(size: int, phase: float) -> Floats:
    """The rows of the DCT-II for phase 0, and of the DCT-IV for phase 0.5."""
    waves = np.cos(np.outer(np.arange(size) + phase, np.arange(size) + 0.5) * np.pi / size)
    return np.asarray(waves / np.linalg.norm(waves, axis=1, keepdims=True))


def waves(block: int) -> tuple[Floats, Floats]:
    """The analysis and the synthesis filters in one dimension, each `[block, 2 * block]`."""
    half = block // 2
    same, flip = np.eye(half), np.eye(half)[::-1]
    butterfly = np.block([[same, flip], [flip, -same]]) / np.sqrt(2)
    stretch = np.diag([1.4] + [1] * (half - 1))
    middle = np.eye(block)
    middle[half:, half:] = flip @ cosines(half, 0).T @ stretch @ cosines(half, 0.5) @ flip
    across_edge = butterfly @ middle @ butterfly
    analysis, synthesis = (
        cosines(block, 0) @ np.kron(np.eye(2), matrix)[half:-half]
        for matrix in (across_edge, np.linalg.inv(across_edge).T)
    )
    norms = np.linalg.norm(synthesis, axis=1, keepdims=True)
    return analysis * norms, synthesis / norms


def patterns(block: int, channels: int) -> list[tuple[int, int, int]]:
    """Each channel's frequencies down and across, and its colour. The smoothest come first."""
    every = [(u, v, colour) for u, v, colour in np.ndindex(block, block, 3)]
    return sorted(every, key=lambda p: np.hypot(p[0], p[1]) * COLOUR_RANKS[p[2]])[:channels]


def kernel(filters: Floats, channels: int) -> Floats:
    """The filters in two dimensions and in colour, `[2, 2, 3 * block**2, channels]`."""
    block = len(filters)
    halves = filters.reshape(block, 2, block)
    each = [
        np.einsum("ai,bj,c->abijc", halves[u], halves[v], COLOURS[colour])
        for u, v, colour in patterns(block, channels)
    ]
    return np.stack(each, -1).reshape(2, 2, -1, channels).astype(np.float32)


class Analysis(Windows):
    """An image's coefficients. The first three are its means, and so a smaller image."""

    def __init__(self, block: int, channels: int) -> None:
        super().__init__(2, block, channels, gain=0)
        self.start = kernel(waves(block)[0], channels)

    def filters(self) -> tf.Tensor:
        return self.start + PACE * super().filters()


class Synthesis(tf.Module):
    """The image for coefficients. Each filter has norm 1, so errors keep their size."""

    def __init__(self, block: int, channels: int) -> None:
        super().__init__()
        self.block = block
        self.start = kernel(waves(block)[1], channels)[::-1, ::-1].swapaxes(2, 3)
        # The filters of the means stay as they are, so that flat areas stay flat.
        self.kernel = tf.Variable(tf.zeros_like(self.start[:, :, 3:]))
        self.signs = (-1.0) ** np.array(patterns(block, channels), np.float32).T[:2]

    def __call__(self, y: tf.Tensor) -> tf.Tensor:
        filters = self.start + PACE * tf.pad(self.kernel, [[0, 0], [0, 0], [3, 0], [0, 0]])
        filters *= tf.math.rsqrt(tf.reduce_sum(tf.square(filters), [0, 1, 3], keepdims=True))
        # The coefficients that the mirrored image has beyond each edge.
        down, across = self.signs
        y = tf.concat([y[:, :1] * down, y, y[:, -1:] * down], 1)
        y = tf.concat([y[:, :, :1] * across, y, y[:, :, -1:] * across], 2)
        image = tf.nn.depth_to_space(tf.nn.conv2d(y, filters, 1, "VALID"), self.block)
        half = self.block // 2
        return image[:, half:-half, half:-half]
