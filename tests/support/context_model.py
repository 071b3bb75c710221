"""A model that uses every kind of pass. tests/data/passes holds an export of it."""

import numpy as np
import tensorflow as tf

import tf_entropy as te

PIXELS = np.float32(np.clip(np.arange(2 * 6 * 8).reshape(2, 6, 8) ** 2 % 311 - 20, 0, 255))


class ContextModel(tf.Module):
    """Codes a flag, the first row, and then each row's even and odd pixels from the row above."""

    def __init__(self):
        self.spread = tf.Variable(np.float32([20, 35, 50, 90]))
        self.even = te.layers.LaplaceConditional()
        self.odd = te.layers.LogisticMixtureConditional(value_range=(0, 255))

    def even_model(self, above):
        return self.spread + above[:, ::2] / 7, above[:, 1::2]

    def odd_model(self, above, even):
        return self.spread[:, None], tf.stack([above[:, 1::2], even], -1), [1.0, 2.0]

    def encode(self, pixels):
        flags = tf.ones_like(pixels[:, 0, 0], tf.int32)
        encoder = te.StepEncoder(tf.shape(flags)).put(flags, tf.ones([tf.size(flags), 3]))
        above, encoder = self.even.put(encoder, pixels[:, 0], 99.0)
        for i in tf.range(1, 6):
            even, encoder = self.even.put(encoder, pixels[:, i, ::2], *self.even_model(above))
            _, encoder = self.odd.put(encoder, pixels[:, i, 1::2], *self.odd_model(above, even))
            above = pixels[:, i]
        return encoder.finish()

    def decode(self, strings):
        _, decoder = te.StepDecoder(strings).get(tf.ones([tf.size(strings), 3]))
        above, decoder = self.even.get(decoder, 99.0, shape=[8])
        rows = tf.TensorArray(tf.float32, 6).write(0, above)
        for i in tf.range(1, 6):
            even, decoder = self.even.get(decoder, *self.even_model(above))
            odd, decoder = self.odd.get(decoder, *self.odd_model(above, even))
            above = tf.reshape(tf.stack([even, odd], -1), [-1, 8])
            rows = rows.write(i, above)
        decoder.finish()
        return tf.transpose(rows.stack(), [1, 0, 2])

    @tf.function(input_signature=[tf.TensorSpec([None, 6, 8])])
    def compress(self, pixels):
        return te.portable(self.encode)(pixels)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def decompress(self, strings):
        return te.portable(self.decode)(strings)
