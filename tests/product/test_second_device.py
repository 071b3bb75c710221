"""Keras's defaults on a machine with a second device, which XLA_CPU stands for.

As a GPU does, it makes Keras compile with XLA, and TensorFlow copy handles between devices.
"""

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import in_fresh_process

import tf_entropy as te

DEVICE = "/device:XLA_CPU:0"
X = np.float32(3 * np.sin(np.arange(96)).reshape(4, 4, 2, 3))
ANCHORS = np.indices((4, 2)).sum(0) % 2 == 0


class ContextModel(keras.Model):
    def __init__(self):
        super().__init__()
        self.gdn, self.context = te.layers.GDN(), keras.layers.Dense(3, activation="exponential")
        self.bottleneck = te.layers.EntropyBottleneck(filters=(2,))
        self.conditional = te.layers.GaussianConditional()
        self.mixture = te.layers.GaussianMixtureConditional()

    def uses(self, x):
        y = self.gdn(x)
        scale = self.context(te.at(te.at(y)[:, ~ANCHORS].set(0))[:, [1, 1], ::2].add(y[:, :2, :1]))
        components = tf.stack([scale, 2 * scale], -1), [-1.0, 1.0], [1.0, 1.0]
        return y, [(self.bottleneck, ()), (self.conditional, (scale,)), (self.mixture, components)]

    def call(self, x, training=False):
        y, uses = self.uses(x)
        results = [layer(y, *parameters, training=training) for layer, parameters in uses]
        self.add_loss(sum(tf.reduce_mean(bits) for _, bits in results))
        return tf.stack([y_hat for y_hat, _ in results])

    def round_trip(self, x):
        y, uses = self.uses(x)
        with tf.device(DEVICE):
            y = tf.identity(y)
        return tf.stack([layer.decompress(layer.compress(y, *rest), *rest) for layer, rest in uses])


def a_context_model_trains_under_xla_and_codes():
    model = ContextModel()
    model(X)
    before = model.get_weights()
    model.compile(keras.optimizers.SGD(1e-3))
    assert model.jit_compile
    assert np.isfinite(model.fit(X, verbose=0).history["loss"]).all()
    assert not np.array_equal(before[0], model.get_weights()[0])
    y_hat = model.predict(X, verbose=0)
    np.testing.assert_allclose(model.round_trip(X), y_hat, atol=1e-5)
    np.testing.assert_allclose(tf.function(model.round_trip)(X), y_hat, atol=1e-5)


def layers_with_custom_ops_turn_xla_off():
    table = keras.layers.Embedding(3, 2, weights=X[0, :3, :, 0])
    for layer, x in [
        (te.layers.CompressedEmbedding.from_embedding(table), np.int32([[2, 0]])),
        (te.layers.QuantizedCdf(4), np.float32([[0.25, 0.75]])),
        (te.layers.IntegerConv2D(2, 1), X),
    ]:
        model = keras.Sequential([layer])
        np.testing.assert_array_equal(model.predict(x, verbose=0), layer(x))
    model.compile("sgd", "mse")
    assert np.isfinite(model.fit(X, X[..., :2], verbose=0).history["loss"]).all()


def stepwise_coders_loop_beside_a_model():
    def pmf(previous):
        with tf.device(DEVICE):
            return tf.one_hot(previous, 4) + 0.5

    def moved(coder):
        with tf.device(DEVICE):
            return tf.nest.map_structure(tf.identity, coder, expand_composites=True)

    def round_trip(symbols):
        encoder = te.StepEncoder()
        for i in tf.range(1, tf.size(symbols)):
            encoder = moved(encoder).put(symbols[i], pmf(symbols[i - 1]))
        decoder, decoded = te.StepDecoder(encoder.finish()), symbols * 0
        for i in tf.range(1, tf.size(symbols)):
            symbol, decoder = moved(decoder).get(pmf(decoded[i - 1]))
            decoded = te.at(decoded)[i].set(symbol)
        decoder.finish()
        return decoded

    symbols = tf.constant([0, 3, 3, 1, 2])
    for function in round_trip, tf.function(round_trip):
        np.testing.assert_array_equal(function(symbols), symbols)


def _run(check):
    assert tf.config.list_logical_devices("XLA_CPU")
    check()


@pytest.mark.parametrize(
    "check",
    [
        a_context_model_trains_under_xla_and_codes,
        layers_with_custom_ops_turn_xla_off,
        stepwise_coders_loop_beside_a_model,
    ],
)
def test_with_a_second_device(check):
    in_fresh_process(_run, check, TF_XLA_FLAGS="--tf_xla_enable_xla_devices")
