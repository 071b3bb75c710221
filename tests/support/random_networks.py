"""Seeded random networks, of ops that every supported TensorFlow traces alike."""

import math

import numpy as np
import tensorflow as tf

import tf_entropy as te

nn = tf.nn
VALUES = np.float32(np.random.RandomState(0).randint(-9999, 10000, 2**17) / 5000)
ACTIVATIONS = [
    *(nn.relu, nn.leaky_relu, nn.elu, nn.selu, nn.softplus, nn.softsign, nn.log_softmax),
    *(tf.tanh, tf.sigmoid, tf.sin, tf.cos, tf.math.erf, tf.math.erfc),
    lambda x: tf.math.log(tf.sqrt(tf.abs(x)) + 1),
    lambda x: tf.pow(tf.abs(x), 0.7),
    lambda x: tf.exp(-x * x),
]


class Network:
    """Each layer keeps the shape [batch, height, width, channels]. The sides are even."""

    def __init__(self, seed):
        self.random = np.random.RandomState(seed)  # Unlike a Generator, it never changes.
        large = seed % 25 == 0  # Enough to be split among threads.
        self.channels = 48 if large else self.pick(range(2, 20))
        sides = [28, 26] if large else [2 * self.pick(range(1, 5)) for _ in range(2)]
        self.shape = [self.pick([1, 2]), *sides, self.channels]
        self.dtype = self.pick([tf.float32] * 12 + [tf.float64, tf.float16, tf.bfloat16])

    def pick(self, choices):
        return choices[self.random.randint(len(choices))]

    def weights(self, *shape):
        values = self.random.randint(-9999, 10000, shape) / 7000 / math.sqrt(np.prod(shape[:-1]))
        return tf.cast(tf.constant(np.float32(values)), self.dtype)

    def filters(self, *channels):
        return self.weights(self.pick([1, 2, 3]), self.pick([1, 3]), *channels)

    def dense(self, x):
        y = tf.einsum("bhwc,cd->bhwd", x, self.weights(self.channels, self.channels))
        return nn.bias_add(y, self.weights(self.channels))

    def residual(self, x):
        filters = self.filters(self.channels, self.channels)
        return x + nn.conv2d(x, filters, 1, "SAME", dilations=self.pick([1, 2]))

    def down_and_up(self, x):
        x = nn.conv2d(x, self.filters(self.channels, 5), 2, "SAME")
        return nn.conv2d_transpose(x, self.weights(3, 3, self.channels, 5), self.shape, 2)

    def depthwise(self, x):
        return nn.depthwise_conv2d(x, self.filters(self.channels, 1), [1] * 4, "SAME")

    def pooled(self, x):
        x = self.pick([nn.avg_pool2d, nn.max_pool2d])(x, 2, 2, "VALID")
        resize = self.pick([tf.raw_ops.ResizeBilinear, tf.raw_ops.ResizeNearestNeighbor])
        return tf.cast(resize(images=x, size=self.shape[1:3], half_pixel_centers=True), self.dtype)

    def normalized(self, x):
        axes = self.pick([[3], [1, 2], [1, 2, 3]])
        x -= tf.reduce_mean(x, axes, keepdims=True)
        return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), axes, keepdims=True) + 0.125)

    def attention(self, x):
        scores = tf.matmul(x, x, transpose_b=True)
        return nn.softmax(tf.where(np.tri(self.shape[2], dtype=bool), scores, -math.inf)) @ x

    def running_sum(self, x):
        return tf.cumsum(x, self.pick([1, 3])) / 3

    def __call__(self, values):
        x = tf.cast(tf.reshape(values[: np.prod(self.shape)], self.shape), self.dtype)
        layers = [self.dense, self.residual, self.down_and_up, self.depthwise, self.pooled]
        layers += [self.normalized, self.attention, self.running_sum]
        for _ in range(2):
            x = self.pick(ACTIVATIONS)(self.pick(layers)(x))
        return tf.cast(self.pick(layers[:4])(x), tf.float64)


def moved(values):
    """oneDNN takes over some ops that only move values. They must keep denormals, NaN and -0."""
    x = tf.reshape(tf.bitcast(tf.bitcast(values[:4096], tf.int32) * 0x1000001, tf.float32), [8] * 4)
    x = tf.concat([x, x * 2.0**-140, tf.sign(x) * 0], 3)
    return tf.transpose(tf.pad(x, [[1, 0]] * 4), [0, 3, 1, 2])[1:, 2:]


def moved_by_numpy():
    x = (VALUES[:4096].view(np.int32) * 0x1000001).view(np.float32).reshape([8] * 4)
    with np.errstate(all="ignore"):
        computed = np.concatenate([x * np.float32(2.0**-140), np.copysign(np.float32(0), x)], 3)
    computed[np.isnan(np.concatenate([x, x], 3))] = np.nan
    return np.pad(np.concatenate([x, computed], 3), [[1, 0]] * 4).transpose(0, 3, 1, 2)[1:, 2:]


def graph_of_networks(count):
    """A serialized graph from "values" to the outputs of each network, and their names."""
    networks = tf.autograph.experimental.do_not_convert(
        lambda values: [moved(values), *(Network(seed)(values) for seed in range(count))]
    )
    with tf.Graph().as_default() as graph:
        outputs = te.portable(networks)(tf.compat.v1.placeholder(tf.float32, [None], "values"))
    return graph.as_graph_def().SerializeToString(), [output.name for output in outputs]


def run_networks(serialized, names):
    def imported(x):
        definition = tf.compat.v1.GraphDef.FromString(serialized)
        return tf.import_graph_def(definition, {"values:0": x}, names)

    function = tf.compat.v1.wrap_function(imported, [tf.TensorSpec([None])])
    return [output.numpy() for output in function(tf.constant(VALUES))]
