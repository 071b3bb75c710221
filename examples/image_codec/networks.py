"""The small networks that the model is made of. All take `[batch, height, width, channels]`."""

import math

import tensorflow as tf


class Conv(tf.Module):
    """A convolution with zero padding. A small `gain` starts it nearly silent."""

    def __init__(self, inputs: int, outputs: int, size: int = 1, gain: float = 1.0) -> None:
        super().__init__()
        spread = gain / math.sqrt(size * size * inputs)
        self.kernel = tf.Variable(tf.random.normal([size, size, inputs, outputs], stddev=spread))
        self.bias = tf.Variable(tf.zeros([outputs]))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.nn.conv2d(x, self.kernel, 1, "SAME"), self.bias)


class Block(tf.Module):
    """Adds to its input what a 3x3 convolution of `width` channels finds in it."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.narrow = Conv(channels, width) if width < channels else None
        self.look = Conv(width, width, 3)
        self.widen = Conv(width, channels, gain=0.3)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        narrowed = tf.nn.relu(self.narrow(x)) if self.narrow else x
        return x + self.widen(tf.nn.relu(self.look(narrowed)))


class Windows(tf.Module):
    """Filters on overlapping windows of an image, which are blind to its mean colour.

    A window spans `cells` x `cells` squares of `stride` pixels. The image's edges are mirrored.
    """

    def __init__(self, cells: int, stride: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.stride = stride
        shape = [cells, cells, 3 * stride**2, outputs]
        self.kernel = tf.Variable(
            tf.random.normal(shape, stddev=gain / math.sqrt(3) / cells / stride)
        )

    def filters(self) -> tf.Tensor:
        by_colour = tf.reshape(self.kernel, [-1, 3, self.kernel.shape[-1]])
        return tf.reshape(by_colour - tf.reduce_mean(by_colour, 0), self.kernel.shape)

    def __call__(self, image: tf.Tensor) -> tf.Tensor:
        margin = [(self.kernel.shape[0] - 1) * self.stride // 2] * 2
        image = tf.pad(image, [[0, 0], margin, margin, [0, 0]], "SYMMETRIC")
        cells = tf.nn.space_to_depth(image, self.stride) if self.stride > 1 else image
        return tf.nn.conv2d(cells, self.filters(), 1, "VALID")


def squash(x: tf.Tensor) -> tf.Tensor:
    """Leaves small values as they are, and takes about the root of large ones."""
    return x * tf.math.rsqrt(1 + tf.abs(x))
