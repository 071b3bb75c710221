"""Exports each of tensorflow-compression's entropy models, for the other side to load and run."""

import numpy as np
import tensorflow as tf

SHAPE = (3, 50, 4)


def latents():
    return np.float32(np.tan(np.arange(np.prod(SHAPE))) * 2).reshape(SHAPE)


def run(path):
    model = tf.saved_model.load(path)
    strings = model.compress(latents())
    return strings.numpy().tolist(), model.decompress(strings).numpy().tolist()


def export_all(folder):
    """Runs under the peer. Returns the paths."""
    import tensorflow_compression as tfc

    levels = np.float32(np.arange(np.prod(SHAPE)) % 8).reshape(SHAPE)
    prior = tfc.NoisyLogistic(loc=[0.0, 0.3, -1.0, 2.0], scale=[0.5, 1.0, 3.0, 9.0])
    parameters = {"loc": lambda _: 0.0, "scale": lambda i: tf.exp(i[..., 0] / 2 - 1)}
    indexed = (tfc.NoisyNormal, [8], parameters, 2)
    scaled = (tfc.NoisyNormal, 8, lambda i: tf.exp(i / 2 - 1), 2)
    by_shape, by_index = ((), (SHAPE[1:2],)), ((levels[..., None],),) * 2
    models = {
        "batched": (tfc.ContinuousBatchedEntropyModel(prior, 2, True), *by_shape),
        "stateless": (tfc.ContinuousBatchedEntropyModel(prior, 2, True, True), *by_shape),
        "indexed": (tfc.ContinuousIndexedEntropyModel(*indexed, compression=True), *by_index),
        "scaled": (tfc.LocationScaleIndexedEntropyModel(*scaled, True), (levels,), (levels,)),
        "universal": (tfc.UniversalBatchedEntropyModel(prior, 2, True), *by_shape),
        "universal_indexed": (tfc.UniversalIndexedEntropyModel(*indexed, True), *by_index),
        "power_law": (tfc.PowerLawEntropyModel(2), (), (SHAPE[1:],)),
    }
    for name, parts in models.items():
        tf.saved_model.save(_Codec(*parts), f"{folder}/{name}")
    return [f"{folder}/{name}" for name in models]


class _Codec(tf.Module):
    def __init__(self, model, to_compress, to_decompress):
        self.model = model
        self.compress = tf.function(
            lambda y: model.compress(y, *to_compress), [tf.TensorSpec(SHAPE)]
        )
        self.decompress = tf.function(
            lambda strings: model.decompress(strings, *to_decompress),
            [tf.TensorSpec(SHAPE[:1], tf.string)],
        )
