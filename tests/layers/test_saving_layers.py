"""Each layer, in each kind of Keras model, comes back from each way of saving."""

import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import in_fresh_process
from priors import Lomax
from public_uses import IMAGE, MASK

import tf_entropy as te

pytestmark = pytest.mark.filterwarnings(
    "error:.*(cannot be built|unbuilt state)", "ignore:Gradients do not exist"
)


def embedding():
    table = np.float32(np.arange(10).reshape(5, 2))
    return te.layers.CompressedEmbedding.from_embedding(keras.layers.Embedding(5, 2, weights=table))


def scaled(layer, x, where):
    y_hat, bits = layer(x, 2.0, x / 3, step=0.7, where=where)
    return y_hat + bits[:, None, None, None] / 100


def mixed(layer, x, where):
    y_hat, bits = layer(x, [1, 2], [0, 1], [3, 1], step=0.7, where=where)
    return y_hat + bits[:, None, None, None] / 100


def rows(layer, x, where):
    return keras.ops.sum(layer(keras.ops.round(keras.ops.abs(x))), -1)


def plain(layer, x, where):
    return layer(x)


# How to make each layer, and to get an image from it. Every one is followed by a layer with
# weights, which Keras would leave random if it could not trace ours.
LAYERS = [
    (embedding, rows),
    (lambda: te.layers.IntegerConv2D(3, 1), plain),
    (lambda: te.layers.IntegerConv2DTranspose(3, 1, activation_dtype="int8"), plain),
    (te.layers.GDN, plain),
    (lambda: te.layers.EntropyBottleneck(rounding="mixed"), lambda f, x, m: f(x, where=m)[0]),
    (te.layers.GaussianConditional, scaled),
    (lambda: te.layers.LaplaceConditional(rounding="ste"), scaled),
    (lambda: te.layers.LogisticConditional((0.5, 2)), scaled),
    (lambda: Lomax(3.0, rounding="mixed"), scaled),
    (te.layers.GaussianMixtureConditional, mixed),
    (te.layers.LogisticMixtureConditional, mixed),
    (
        lambda: te.layers.QuantizedCdf(4, normalize=True),
        lambda f, x, _: x + keras.ops.cast(f(keras.ops.abs(x))[..., 1:], "float32") / 16,
    ),
]


def parts():
    return [[make(), keras.layers.Conv2D(3, 1)] for make, _ in LAYERS]


def through(parts, x, where):
    for (ours, after), (_, apply) in zip(parts, LAYERS, strict=True):
        x = after(apply(ours, x, where))
    return x


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.ranges = te.layers.RaggedRange()
        self.parts = parts()
        for i, layer in enumerate(tf.nest.flatten(self.parts)):
            setattr(self, f"part_{i}", layer)  # tf.train.Checkpoint skips what is only in a list.

    def call(self, inputs):
        x, where = inputs
        lengths = self.ranges(x[:, 0, 0, 0]).row_lengths()
        return through(self.parts, x, where) + tf.cast(lengths, x.dtype)[:, None, None, None]


def functional():
    inputs = keras.Input(IMAGE.shape[1:]), keras.Input(IMAGE.shape[1:], dtype="bool")
    return keras.Model(inputs, through(parts(), *inputs))


def sequential():
    """With the layers that have one input and one output, and no `Input` to build them."""
    return keras.Sequential(
        [
            embedding(),
            keras.layers.Reshape((2, 2, 6)),
            *(make() for make, apply in LAYERS if apply is plain),
            keras.layers.Conv2D(3, 1),
        ]
    )


def inputs_of(make):
    return abs(IMAGE) if make is sequential else (IMAGE, np.broadcast_to(MASK, IMAGE.shape))


def outputs_of_loaded(make, folder):
    inputs = tf.nest.map_structure(tf.constant, inputs_of(make))
    from_weights, from_checkpoint = make(), make()
    from_weights(inputs), from_checkpoint(inputs)
    from_weights.load_weights(folder / "model.weights.h5")
    tf.train.Checkpoint(from_checkpoint).read(f"{folder}/checkpoint")
    exported = tf.saved_model.load(folder / "exported")
    models = keras.saving.load_model(folder / "model.keras"), from_weights, from_checkpoint
    return [model(inputs).numpy() for model in (*models, exported.serve)]


@pytest.mark.parametrize("make", [Subclassed, functional, sequential])
def test_fit_save_and_load(make, tmp_path):
    keras.utils.set_random_seed(0)
    model, inputs = make(), inputs_of(make)
    model.compile("sgd", "mae", run_eagerly=True)
    model.fit(inputs, IMAGE, verbose=0)
    expected = model(inputs).numpy()
    model.save(tmp_path / "model.keras")
    model.save_weights(tmp_path / "model.weights.h5")
    tf.train.Checkpoint(model).write(f"{tmp_path}/checkpoint")
    signature = [tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), inputs)]
    model.export(tmp_path / "exported", verbose=False, input_signature=signature)
    outputs = in_fresh_process(outputs_of_loaded, make, tmp_path)
    outputs.append(pickle.loads(pickle.dumps(model))(inputs))
    np.testing.assert_allclose(outputs, [expected] * 5, rtol=1e-5, atol=1e-6)
    assert np.ptp(expected) > 1e-3
