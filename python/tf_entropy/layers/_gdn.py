"""Generalized divisive normalization."""

import math
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tf_entropy._base._bounds import lower_bound
from tf_entropy.layers._layer import BaseLayer

__all__ = ["GDN"]

# Parameters are stored as sqrt(value + _PEDESTAL). Steps in the root shrink as a value nears zero,
# and the pedestal keeps a gradient at zero itself.
_PEDESTAL = 2.0**-36
LEAST_BETA = 1e-6


@keras.saving.register_keras_serializable(package="tf_entropy")
class GDN(BaseLayer):
    """Generalized divisive normalization (Ballé et al. 2016) over the last axis.

    Computes `y[i] = x[i] / sqrt(beta[i] + sum(gamma[j, i] * x[j]**2 for j))`. Training keeps `beta`
    positive and `gamma` not negative; they start at 1 and at 0.1 times the identity. Under mixed
    precision the norm is still computed in float32, since the squares would overflow float16.

    Args:
        inverse: Multiply by the norm instead, as a synthesis transform does.
    """

    def __init__(self, inverse: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.inverse = bool(inverse)
        self.supports_masking = True

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        channels = input_shape[-1] if len(input_shape) >= 2 else None
        if channels is None:
            raise ValueError(
                f"GDN needs a batch axis and a last axis of known size; got shape {input_shape}"
            )
        self.input_spec = keras.InputSpec(min_ndim=2, axes={-1: channels})
        self.beta_root = self.add_weight(
            name="beta_root", shape=(channels,), initializer="ones", autocast=False
        )
        self.gamma_root = self.add_weight(
            name="gamma_root",
            shape=(channels, channels),
            initializer=lambda shape, dtype: ops.sqrt(
                0.1 * ops.eye(*shape, dtype=dtype) + _PEDESTAL
            ),
            autocast=False,
        )

    @property
    def beta(self) -> tf.Tensor:
        """The offsets, of shape `[channels]`."""
        return from_root(self.beta_root, LEAST_BETA)

    @property
    def gamma(self) -> tf.Tensor:
        """The weights of the squares, of shape `[channels, channels]`."""
        return from_root(self.gamma_root, 0.0)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        dtype = "float64" if self.compute_dtype == "float64" else "float32"
        x, beta, gamma = (ops.cast(value, dtype) for value in (x, self.beta, self.gamma))
        energy = ops.matmul(ops.square(x), gamma) + beta
        factor = ops.sqrt(energy) if self.inverse else ops.rsqrt(energy)
        return ops.cast(x * factor, self.compute_dtype)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "inverse": self.inverse}


def from_root(root: keras.Variable, least: float, pedestal: float = _PEDESTAL) -> tf.Tensor:
    """The value, of at least `least`, that is stored as `sqrt(value + pedestal)`."""
    return ops.square(lower_bound(root, math.sqrt(least + pedestal))) - pedestal
