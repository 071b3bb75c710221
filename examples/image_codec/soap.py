"""SOAP (Vyas et al. 2024): Adam, in the axes along which a kernel's gradients are uncorrelated."""

from collections.abc import Sequence

import tensorflow as tf

MOMENTUM, MEMORY = 0.95, 0.99
DECAY = 0.02


class Moments(tf.Module):
    """What the optimizer keeps for one variable. A vector gets plain Adam."""

    def __init__(self, variable: tf.Variable) -> None:
        super().__init__()
        shape = variable.shape
        # A kernel's dimensions are its taps, its inputs and its outputs.
        sizes = [shape[0] * shape[1], *shape[2:]] if len(shape) == 4 else []
        sizes = [size for size in sizes if size > 1]
        self.covariances = [tf.Variable(tf.zeros([size, size])) for size in sizes]
        self.axes = [tf.Variable(tf.eye(size)) for size in sizes]
        self.mean, self.square = tf.Variable(tf.zeros(shape)), tf.Variable(tf.zeros(shape))

    def turn(self, x: tf.Tensor, back: bool = False, observe: bool = False) -> tf.Tensor:
        """Each product turns the first dimension and makes it the last, until all have had a go."""
        for axes, covariance in zip(self.axes, self.covariances, strict=True):
            x = tf.reshape(x, [axes.shape[0], -1])
            if observe:
                covariance.assign(MEMORY * covariance + tf.matmul(x, x, transpose_b=True))
            x = tf.matmul(x, axes, transpose_a=True, transpose_b=back)
        return tf.reshape(x, self.mean.shape)

    def direction(self, gradient: tf.Tensor) -> tf.Tensor:
        turned = self.turn(gradient, observe=True)
        mean = MOMENTUM * self.mean + (1 - MOMENTUM) * turned
        square = MEMORY * self.square + (1 - MEMORY) * tf.square(turned)
        self.mean.assign(mean)
        self.square.assign(square)
        return self.turn(mean * tf.math.rsqrt(square + 1e-18), back=True)

    def realign(self) -> None:
        mean = self.turn(self.mean, back=True)
        for axes, covariance in zip(self.axes, self.covariances, strict=True):
            axes.assign(tf.linalg.eigh(covariance + 1e-12 * tf.eye(axes.shape[0]))[1])
        self.mean.assign(self.turn(mean))


class Soap(tf.Module):
    def __init__(self, weights: Sequence[tf.Variable]) -> None:
        super().__init__()
        self.weights = list(weights)
        self.moments = [Moments(each) for each in weights]

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        for weight, moments, gradient in zip(self.weights, self.moments, gradients, strict=True):
            weight.assign_sub(rate * (moments.direction(gradient) + DECAY * weight))

    @tf.function(autograph=False)
    def realign(self) -> None:
        """Finds the axes anew. This is slow, and needed only every few dozen steps."""
        for moments in self.moments:
            moments.realign()
