"""A mean-and-scale hyperprior model (Minnen et al. 2018) that serves several rates.

Minutes of training are too few to learn good transforms from nothing, so each transform is a fixed
8x8 DCT plus a learned correction. Each quality multiplies the latents by gains of its own.
"""

import math
from typing import Any

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf
from keras import layers, ops

import tf_entropy as te

BLOCK = 8
"""Pixels per latent, along each axis."""

STRIDE = 32
"""Pixels per hyper-latent. Images are padded to a multiple of this."""

CHANNELS = 96
HYPER_CHANNELS = 32

STEPS = np.geomspace(0.8, 0.08, 6)
"""For each quality, the quantization step that it starts from, for pixels in [0, 1]."""


def dct_basis() -> tuple[npt.NDArray[np.float32], npt.NDArray[np.float32]]:
    """Orthonormal block patterns, `[192, CHANNELS]`, and the rough spread of each coefficient.

    All 64 patterns of brightness are kept, and the 16 smoothest of each colour difference.
    """
    frequencies = np.arange(BLOCK)
    waves = np.cos(np.outer(frequencies, frequencies + 0.5) * np.pi / BLOCK)
    colours = [((1, 1, 1), BLOCK, 1.0), ((1, 0, -1), 4, 0.25), ((1, -2, 1), 4, 0.15)]
    patterns, spreads = [], []
    for colour, kept, strength in colours:
        for u, v in np.ndindex(kept, kept):
            pattern = np.einsum("i,j,k->ijk", waves[u], waves[v], colour).ravel()
            patterns.append(pattern / np.linalg.norm(pattern))
            spreads.append(strength * (0.6 * (u + v) ** -1.2 if u + v else 3))
    return np.array(patterns, np.float32).T, np.array(spreads, np.float32)


def stack(channels: int, *parts: keras.Layer) -> keras.Sequential:
    return keras.Sequential([keras.Input((None, None, channels)), *parts])


class HyperpriorModel(keras.Model):
    """Maps uint8 images to their rate and distortion, each at a quality drawn at random."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        basis, spread = dct_basis()
        self.to_latents, self.to_blocks = basis / spread, (basis * spread).T
        same: dict[str, Any] = {"padding": "same"}
        silent = {**same, "kernel_initializer": "zeros"}
        self.analysis = stack(
            48,
            layers.Conv2D(48, 3, **same),
            te.layers.GDN(),
            layers.Conv2D(CHANNELS, 4, 2, **silent),
        )
        self.synthesis = stack(
            CHANNELS,
            layers.Conv2DTranspose(48, 4, 2, **same),
            te.layers.GDN(inverse=True),
            layers.Conv2D(48, 3, **silent),
        )
        self.hyper_encoder = stack(
            2 * CHANNELS,
            layers.Conv2D(64, 1, activation="relu"),
            layers.Conv2D(64, 4, 2, activation="relu", **same),
            layers.Conv2D(HYPER_CHANNELS, 4, 2, **same),
        )
        self.hyper_decoder = stack(
            HYPER_CHANNELS,
            layers.Conv2DTranspose(64, 4, 2, activation="relu", **same),
            layers.Conv2DTranspose(64, 4, 2, activation="relu", **same),
            layers.Conv2D(2 * CHANNELS, 1, **silent),
        )
        self.bottleneck = te.layers.EntropyBottleneck(init_scale=2)
        self.bottleneck.build((None, HYPER_CHANNELS))
        self.conditional = te.layers.GaussianConditional()
        log_gains = np.log(spread / STEPS[:, None])
        self.log_gains = self.add_weight(
            shape=log_gains.shape, initializer=lambda _, dtype: ops.cast(log_gains, dtype)
        )
        self.seeds = keras.random.SeedGenerator()
        self.bits_per_pixel = keras.metrics.Mean(name="bpp")
        self.psnr = keras.metrics.Mean(name="psnr")
        self.built = True

    def analyse(self, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The latents and hyper-latents of uint8 images."""
        x = ops.cast(images, "float32") / 255 - 0.5
        y = ops.matmul(tf.nn.space_to_depth(x, BLOCK), self.to_latents)
        y += 0.1 * self.analysis(4 * tf.nn.space_to_depth(x, 4))
        return y, self.hyper_encoder(ops.concatenate([y, ops.log1p(8 * ops.abs(y))], -1))

    def synthesise(self, y_hat: tf.Tensor) -> tf.Tensor:
        """Images as floats, on the scale 0 to 255."""
        x = tf.nn.depth_to_space(ops.matmul(y_hat, self.to_blocks), BLOCK)
        x += 0.01 * tf.nn.depth_to_space(self.synthesis(y_hat), 4)
        return (x + 0.5) * 255

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        quality = keras.random.randint(ops.shape(images)[:1], 0, len(STEPS), seed=self.seeds)
        gain = ops.exp(ops.take(self.log_gains, quality, axis=0))[:, None, None]
        y, z = self.analyse(images)

        # Rates come from noisy latents. The decoders see rounded ones, as they will in use.
        _, z_bits = self.bottleneck(z, training=training)
        z_hat, _ = self.bottleneck(z, training=False)
        log_scale, loc = ops.split(self.hyper_decoder(z_hat), 2, axis=-1)
        arguments = y * gain, ops.exp(ops.minimum(log_scale, 8)) * gain, loc * gain
        _, y_bits = self.conditional(*arguments, training=training)
        y_hat, _ = self.conditional(*arguments, training=False)
        decoded = self.synthesise(y_hat / gain)

        pixels = ops.cast(ops.shape(images)[1] * ops.shape(images)[2], "float32")
        rate = (y_bits + z_bits) / pixels
        error = ops.mean(ops.square((decoded - ops.cast(images, "float32")) / 255), (1, 2, 3))
        # A fine uniform quantizer trades one bit for step**2 * ln(2) / 6 of squared error.
        step = ops.take(STEPS.astype(np.float32), quality)
        self.add_loss(ops.mean(rate + 3 * error / (ops.square(step) * math.log(2) / 6)))
        self.bits_per_pixel.update_state(rate)
        self.psnr.update_state(-10 * ops.log10(error + 1e-10))
        return decoded
