"""What training and refinement lower: the bits and the error of the values really chosen."""

import tensorflow as tf

from .model import BITS_PER_ERROR, Details, Model, Prediction, any_pass, choose


def slope_only(x: tf.Tensor) -> tf.Tensor:
    """Zero, with the gradient of `x`."""
    return x - tf.stop_gradient(x)


@any_pass
def quantize(y: tf.Tensor, prediction: Prediction) -> tuple[tf.Tensor, tf.Tensor]:
    """What the decoder gets of a pass, and each image's bits for it, with useful gradients."""
    scale, loc, step, where = prediction
    steps = choose(*tf.nest.map_structure(tf.stop_gradient, (y, prediction)))
    # Under a narrow distribution, the chosen steps stay when `loc` or `step` moves a little.
    # Under a wide one they follow, so there the gradient passes straight through.
    follows = tf.stop_gradient(tf.clip_by_value((scale / step - 0.2) / 0.3, 0, 1))
    y_hat = prediction.value(steps + follows * slope_only((tf.stop_gradient(y) - loc) / step))
    # `choose` weighs a value's own bits already, so `y` need only aim at the best `y_hat`.
    pull = tf.stop_gradient(2 * BITS_PER_ERROR * (y - y_hat)) * slope_only(y)
    sent = tf.cast(where, tf.float32)
    bits = tf.reduce_sum((prediction.bits(y_hat) + pull) * sent, [1, 2, 3])
    return (y_hat + slope_only(y)) * sent, bits


def cost(model: Model, images: tf.Tensor, means: tf.Tensor, details: Details) -> tf.Tensor:
    """For each image: the bits of its details, plus its squared error counted in bits."""
    costs = []

    def send(y: tf.Tensor, prediction: Prediction) -> tf.Tensor:
        y_hat, bits = quantize(y, prediction)
        costs.append(bits)
        return y_hat

    decoded = model.join(tf.round(means) + slope_only(means), details, send)
    return tf.add_n(costs) + BITS_PER_ERROR * tf.reduce_sum(tf.square(decoded - images), [1, 2, 3])
