"""Under TF_USE_LEGACY_KERAS=1, a program of tensorflow-compression needs only another import."""

import importlib.util

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import DATA, in_fresh_process

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("tf_keras"), reason="needs tf_keras")


def whole_program(folder):
    from keras.src.utils.tracking import Tracker
    from tfc_cases import photos
    from tfc_hyperprior import Hyperprior

    import tf_entropy.compat as tfc

    class Codec(tf.keras.Model):
        def __init__(self):
            super().__init__()
            options = {"use_bias": True, "activation": tfc.GDN(), "kernel_regularizer": "l2"}
            self.conv = tfc.SignalConv2D(2, 3, **options)
            self.prior = tfc.NoisyDeepFactorized(batch_shape=[2], num_filters=[])
            self.gain = tf.Variable(9.0)
            self.build((None, None, None, 3))

        def call(self, x, training=False):
            model = tfc.ContinuousBatchedEntropyModel(self.prior, 3, offset_heuristic=False)
            return model(self.gain * self.conv(x), training)[1]

        @tf.function(input_signature=[tf.TensorSpec([None, None, None, 3])])
        def compress(self, x):
            return self.coder.compress(self.gain * self.conv(x))

    model, other, x = Codec(), Codec(), photos(2, 8)
    before = model.get_weights()
    assert len(before) == 5 + 2 + 1
    model.compile("sgd", "mae")
    model.fit(x, np.zeros(2), verbose=0)
    assert all(np.any(new != old) for new, old in zip(model.get_weights(), before, strict=True))
    for each in model, other:
        each.coder = tfc.ContinuousBatchedEntropyModel(each.prior, 3, True)
    model.save(folder / "saved")
    model.save_weights(folder / "saved.weights.h5")
    other.load_weights(folder / "saved.weights.h5")
    for loaded in tf.keras.models.load_model(folder / "saved"), other:
        np.testing.assert_array_equal(loaded.compress(x), model.compress(x))
        np.testing.assert_allclose(loaded(x), model(x), 1e-5)

    recorded, old = np.load(DATA / "tfc/classes/hyperprior/results.npz"), Hyperprior(filters=4)
    old.make_tables()
    old.load_weights(DATA / "tfc/classes/hyperprior/variables/variables").expect_partial()
    strings = [[bytes.fromhex(each) for each in part] for part in recorded["strings"]]
    decoded = old.decompress(*strings, recorded["y_size"].astype(np.int32))
    np.testing.assert_allclose(decoded[:, ::5, ::5], recorded["decoded"], atol=1e-4)

    assert not any(hasattr(x, "__wrapped__") for x in (Tracker.track, keras.Layer.get_weights))
    for part in model.conv, model.prior.log_prob:
        with pytest.raises(TypeError, match="used in a Keras 3 model"):
            keras.layers.Lambda(part)(x[..., :2])


def test_a_whole_program(tmp_path):
    in_fresh_process(whole_program, tmp_path, TF_USE_LEGACY_KERAS="1")
