"""A scale-hyperprior image codec (Ballé et al. 2018), in tensorflow-compression's classes.

With `import tensorflow_compression as tfc`, this file runs under that library. What it saves there,
`tfc.load_checkpoint` loads here: see docs/guides/migration.md.
"""

import math
from typing import Any

import tensorflow as tf

import tf_entropy.compat as tfc

SCALES = 64
LEAST_SCALE, MOST_SCALE = 0.11, 256.0


def scale_at(index: tf.Tensor) -> tf.Tensor:
    return LEAST_SCALE * tf.exp(index * (math.log(MOST_SCALE / LEAST_SCALE) / (SCALES - 1)))


def down(filters: int, activation: Any = None, size: int = 5, stride: int = 2) -> Any:
    options = {"padding": "same_zeros", "use_bias": True, "activation": activation}
    return tfc.SignalConv2D(filters, size, corr=True, strides_down=stride, **options)


def up(filters: int, activation: Any = None, size: int = 5, stride: int = 2, **more: Any) -> Any:
    options = {"padding": "same_zeros", "use_bias": True, "activation": activation}
    return tfc.SignalConv2D(filters, size, strides_up=stride, **options, **more)


class Hyperprior(tf.keras.Model):
    """Takes RGB images with values from 0 to 1, whose sides are multiples of 16."""

    def __init__(self, filters: int = 192, distortion_weight: float = 650, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.distortion_weight = distortion_weight
        chain = tf.keras.Sequential
        plain: dict[str, Any] = {"kernel_parameter": "variable"}
        self.analysis = chain([*(down(filters, tfc.GDN()) for _ in range(3)), down(filters)])
        self.synthesis = chain([*(up(filters, tfc.GDN(inverse=True)) for _ in range(3)), up(3)])
        self.hyper_analysis = chain(
            [down(filters, "relu", 3, 1), down(filters, "relu"), down(filters)]
        )
        self.hyper_synthesis = chain(
            [*(up(filters, "relu", **plain) for _ in range(2)), up(filters, None, 3, 1, **plain)]
        )
        self.prior = tfc.NoisyDeepFactorized(batch_shape=[filters])
        self(tf.zeros([1, 16, 16, 3]))  # Makes the weights.

    def entropy_models(self, compression: bool) -> tuple[Any, Any]:
        return (
            tfc.LocationScaleIndexedEntropyModel(tfc.NoisyNormal, SCALES, scale_at, 3, compression),
            tfc.ContinuousBatchedEntropyModel(self.prior, 3, compression),
        )

    def indexes(self, z_hat: tf.Tensor, y_size: tf.Tensor) -> tf.Tensor:
        return self.hyper_synthesis(z_hat)[:, : y_size[0], : y_size[1]]

    def call(self, x: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """The decoded images, and the bits of each."""
        main, side = self.entropy_models(compression=False)
        y = self.analysis(x)
        z_hat, side_bits = side(self.hyper_analysis(abs(y)), training=training)
        y_hat, bits = main(y, self.indexes(z_hat, tf.shape(y)[1:3]), training=training)
        return self.synthesis(y_hat), bits + side_bits

    def train_step(self, x: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            x_hat, bits = self(x, training=True)
            rate = tf.reduce_sum(bits) / tf.cast(tf.size(x[..., 0]), bits.dtype)
            loss = rate + self.distortion_weight * tf.reduce_mean(tf.square(x - x_hat))
        gradients = tape.gradient(loss, self.trainable_variables)
        self.optimizer.apply_gradients(zip(gradients, self.trainable_variables, strict=True))
        return {"loss": loss, "bits_per_pixel": rate}

    def make_tables(self) -> None:
        """After training, and before `compress` or `decompress`."""
        self.main, self.side = self.entropy_models(compression=True)

    @tf.function(input_signature=[tf.TensorSpec([None, None, None, 3])])
    def compress(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        tf.debugging.assert_equal(tf.shape(x)[1:3] % 16, 0, "x's sides must be multiples of 16")
        # Resizing overshoots a little. Pixels from 0 to 255 overshoot a lot.
        tf.debugging.assert_less(tf.reduce_max(x), 2.0, "x's values must be from 0 to 1")
        y = self.analysis(x)
        z, y_size = self.hyper_analysis(abs(y)), tf.shape(y)[1:3]
        strings = self.main.compress(y, self.indexes(self.side.quantize(z), y_size))
        return strings, self.side.compress(z), y_size

    @tf.function(
        input_signature=[*[tf.TensorSpec([None], tf.string)] * 2, tf.TensorSpec([2], tf.int32)]
    )
    def decompress(
        self, strings: tf.Tensor, side_strings: tf.Tensor, y_size: tf.Tensor
    ) -> tf.Tensor:
        z_hat = self.side.decompress(side_strings, (y_size + 3) // 4)
        return self.synthesis(self.main.decompress(strings, self.indexes(z_hat, y_size)))
