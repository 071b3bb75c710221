"""Rules for the ops that only gradients use, so that an encoder may refine its latents portably.

Each takes the gradient `g` that arrives, and the input `x` or the output `y` of the op itself.
"""

from collections.abc import Callable

import tensorflow as tf

from tf_entropy._portable._arithmetic import (
    SELU_SCALE,
    SELU_SCALE_TIMES_ALPHA,
    absolute,
    add,
    divide,
    elementwise,
    less,
    multiply,
    subtract,
    where,
)


def _selu(g: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return multiply(g, where(less(y, 0), add(y, SELU_SCALE_TIMES_ALPHA), SELU_SCALE))


def _softsign(g: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    divisor = add(absolute(x), 1)
    return divide(g, multiply(divisor, divisor))


def _mirror_pad(g: tf.Tensor, paddings: tf.Tensor, *, mode: str) -> tf.Tensor:
    """Folds the margins back in: axis by axis, and the first margin before the last."""
    skipped = int(mode == "REFLECT")
    for axis, margins in enumerate(tf.unstack(tf.cast(paddings, tf.int32))):
        before, after = tf.unstack(margins, 2)
        first, g, last = tf.split(g, [before, -1, after], axis)
        room = tf.shape(g)[axis] - skipped
        for margin, around in (first, [skipped, room - before]), (last, [room - after, skipped]):
            # An empty margin may stand where there is no room to skip.
            around = tf.clip_by_value(around, 0, room + skipped)
            on_axis = tf.one_hot(axis, tf.rank(g), dtype=tf.int32)[:, None]
            g = add(g, tf.pad(tf.reverse(margin, [axis]), on_axis * around))
    return g


GRADIENT_RULES: dict[str, Callable[..., tf.Tensor]] = {
    "EluGrad": lambda g, y: where(less(y, 0), multiply(g, add(y, 1)), g),
    "LeakyReluGrad": lambda g, x, *, alpha: where(less(0, x), g, multiply(g, alpha)),
    "MirrorPadGrad": _mirror_pad,
    "ReciprocalGrad": lambda y, g: multiply(multiply(g, -1), multiply(y, y)),
    "Relu6Grad": lambda g, x: where(less(0, x) & less(x, 6), g, 0),
    "ReluGrad": lambda g, x: where(less(0, x), g, 0),
    "RsqrtGrad": lambda y, g: multiply(multiply(g, -0.5), multiply(multiply(y, y), y)),
    "SeluGrad": _selu,
    "SigmoidGrad": lambda y, g: multiply(g, multiply(y, subtract(1, y))),
    "SoftplusGrad": lambda g, x: multiply(g, elementwise("sigmoid")(x)),
    "SoftsignGrad": _softsign,
    "SqrtGrad": lambda y, g: divide(multiply(g, 0.5), y),
    "TanhGrad": lambda y, g: multiply(g, subtract(1, multiply(y, y))),
}
