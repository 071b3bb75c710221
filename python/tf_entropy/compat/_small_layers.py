"""The soft-rounding layers, and what goes with `SignalConv`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike
from tf_entropy.compat._math import soft_round, soft_round_conditional_mean, soft_round_inverse
from tf_entropy.layers._keras_state import tf_keras
from tf_entropy.layers._parameters import (
    TfKerasLayer,
    as_output_shape,
    as_parameter,
    parameter_config,
    value_of,
)
from tf_entropy.layers._signal_conv import Margins, Shape, same_margins

_registered = tf_keras.utils.register_keras_serializable(package="tf_entropy.compat")


class _Rounding(TfKerasLayer):
    def __init__(self, alpha: TensorLike, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._alpha = as_parameter(alpha)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return as_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "alpha": parameter_config(self._alpha, "alpha")}


@_registered
class SoftRound(_Rounding):
    """`soft_round`, or with `inverse` `soft_round_inverse`, as a layer."""

    def __init__(self, alpha: TensorLike = 5.0, inverse: bool = False, **kwargs: Any) -> None:
        super().__init__(alpha, **kwargs)
        self.inverse = bool(inverse)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        function = soft_round_inverse if self.inverse else soft_round
        return function(inputs, value_of(self._alpha, self.compute_dtype))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "inverse": self.inverse}


@_registered
class SoftRoundConditionalMean(_Rounding):
    """`soft_round_conditional_mean` as a layer."""

    def __init__(self, alpha: TensorLike = 5.0, **kwargs: Any) -> None:
        super().__init__(alpha, **kwargs)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return soft_round_conditional_mean(inputs, value_of(self._alpha, self.compute_dtype))


@_registered
class IdentityInitializer(tf_keras.initializers.Initializer):
    """A kernel with which a `SignalConv` multiplies its input by `gain`, and nothing more."""

    def __init__(self, gain: float = 1) -> None:
        self.gain = gain

    def __call__(self, shape: Iterable[int], dtype: Any = None, **kwargs: Any) -> tf.Tensor:
        sizes = tuple(shape)
        if len(sizes) < 3:
            raise ValueError(f"shape is {sizes}, but a kernel has at least three axes")
        kernel = np.zeros(sizes)
        kernel[tuple(size // 2 for size in sizes[:-2])] = self.gain * np.eye(sizes[-2], sizes[-1])
        return tf.cast(kernel, dtype or tf_keras.backend.floatx())

    def get_config(self) -> dict[str, Any]:
        return {"gain": self.gain}


def same_padding_for_kernel(
    shape: Iterable[int], corr: bool, strides_up: Iterable[int] | None = None
) -> Margins:
    """For each axis, how many inputs to add before and after, so that the size is kept.

    Args:
        shape: The kernel's support.
        corr: Whether it is cross-correlated, and not convolved.
        strides_up: The upsampling that follows the padding, for each axis.
    """
    margins = same_margins(shape, corr)
    ups = [1] * len(margins) if strides_up is None else strides_up
    return [(-(-a // up), -(-b // up)) for (a, b), up in zip(margins, ups, strict=False)]
