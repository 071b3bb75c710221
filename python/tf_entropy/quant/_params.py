"""How integers stand for real numbers, and the integer parameters of a convolution."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_floats, as_integers
from tf_entropy._base._loader import ops

ACTIVATION_TYPES = (tf.int8, tf.uint8, tf.int16)
_ACTIVATIONS = (None, "relu", "relu6", "relu_n1_to_1")

for _name in ("ConvParams", "Quantize", "Dequantize", "ChooseAffine", "QuantizeConvWeights"):
    tf.no_gradient(f"TfEntropy>{_name}")


def typed_integers(value: TensorLike, dtype: tf.DType, name: str) -> tf.Tensor:
    """A tensor of `dtype`. Lists take that type, but arrays and tensors must have it already."""
    tensor = as_integers(value, name, None if hasattr(value, "dtype") else dtype)
    if tensor.dtype != dtype:
        raise TypeError(f"{name} is {tensor.dtype.name}, but its Affine says {dtype.name}")
    return tensor


class Affine:
    """Says what integers mean: `real = scale * (integer - zero_point)`.

    Args:
        scale: A positive number, kept as float32. That of a filter or a bias may be a vector with
            one scale per output channel.
        zero_point: The integer that stands for 0. It is the same for all channels.
        dtype: int8, uint8 or int16; for a bias, int32 or int64.
    """

    def __init__(self, scale: TensorLike, zero_point: TensorLike, dtype: Any) -> None:
        self.dtype: tf.DType = tf.as_dtype(dtype)
        if self.dtype not in (*ACTIVATION_TYPES, tf.int32, tf.int64):
            raise TypeError(
                f"dtype must be int8, uint8, int16, int32 or int64, not {self.dtype.name}"
            )
        self.scale: tf.Tensor = tf.cast(as_floats(scale, "scale"), tf.float32)
        if (self.scale.shape.rank or 0) > 1:
            raise ValueError(f"scale must be a scalar or a vector, not of shape {self.scale.shape}")
        zero_point = as_integers(zero_point, "zero_point", tf.int32)
        known = tf.get_static_value(zero_point)
        if known is not None:
            # TFLite lists a zero point for each scale.
            distinct = np.unique(known)
            if distinct.size != 1:
                raise ValueError(f"zero_point must be one number for all channels, not {known}")
            if not self.dtype.min <= int(distinct[0]) <= self.dtype.max:
                raise ValueError(f"zero_point {distinct[0]} does not fit {self.dtype.name}")
            zero_point = tf.constant(distinct[0])
        self.zero_point: tf.Tensor = zero_point

    def quantize(self, x: TensorLike) -> tf.Tensor:
        """`zero_point + round(x / scale)` in float32, halves away from zero, clamped to `dtype`.

        Needs a single scale and a `dtype` of 8 or 16 bits. A NaN or an infinity is an error.
        """
        x = tf.cast(as_floats(x, "x"), tf.float32)
        return ops.tf_entropy_quantize(x, _single_scale(self, "x"), self.zero_point, self.dtype)

    def dequantize(self, x: TensorLike) -> tf.Tensor:
        """`scale * (x - zero_point)` as float32. Needs the same as `quantize`."""
        x = typed_integers(x, self.dtype, "x")
        return ops.tf_entropy_dequantize(x, _single_scale(self, "x"), self.zero_point)

    def __repr__(self) -> str:
        return f"Affine({self.scale}, {self.zero_point}, {self.dtype!r})"


def _single_scale(affine: Affine, name: str) -> tf.Tensor:
    if affine.scale.shape.num_elements() not in (1, None):
        raise ValueError(f"{name} must have one scale, not {affine.scale.shape[0]}")
    return affine.scale if affine.scale.shape.rank == 0 else tf.reshape(affine.scale, [])


class ConvParams(tf.experimental.ExtensionType):
    """All that an integer convolution needs besides its weights; `conv_params` makes one.

    It can be an argument of a `tf.function`.

    Attributes:
        multiplier: int32, one per filter scale. Sums are scaled by `multiplier * 2**(shift - 31)`.
        shift: int32, as many.
        input_zero_point: An int32 scalar, as are the next four.
        filter_zero_point: 0 unless the filters are uint8.
        output_zero_point: Added to the scaled sums.
        activation_min: The least output.
        activation_max: The greatest output.
        dtype: The type of the input and the output.
    """

    __name__ = "tf_entropy.quant.ConvParams"

    multiplier: tf.Tensor
    shift: tf.Tensor
    input_zero_point: tf.Tensor
    filter_zero_point: tf.Tensor
    output_zero_point: tf.Tensor
    activation_min: tf.Tensor
    activation_max: tf.Tensor
    dtype: tf.DType


def filter_type(activation_type: tf.DType) -> tf.DType:
    return tf.uint8 if activation_type == tf.uint8 else tf.int8


def conv_params(
    input: Affine,
    filter: Affine,
    output: Affine,
    *,
    bias: Affine | None = None,
    activation: str | None = None,
) -> ConvParams:
    """Turns a convolution's scales into integers, as TFLite does.

    Args:
        input: int8, uint8 or int16, with one scale. To be convolved, int16 needs zero point 0.
        filter: uint8 with one scale if the input is uint8. Otherwise int8 with zero point 0, and
            one scale or one per output channel.
        output: Of the input's type, with one scale.
        bias: If given, its scale is checked: it must not differ from `input.scale * filter.scale`
            by more than 2% of `output.scale`.
        activation: `None`, `"relu"`, `"relu6"` or `"relu_n1_to_1"`.
    """
    for name, affine in {"input": input, "filter": filter, "output": output, "bias": bias}.items():
        if not isinstance(affine, Affine) and (name != "bias" or affine is not None):
            raise TypeError(f"{name} must be a te.quant.Affine, not {type(affine).__name__}")
    if activation not in _ACTIVATIONS:
        raise ValueError(f"activation must be one of {_ACTIVATIONS}, not {activation!r}")
    dtype = input.dtype
    if dtype not in ACTIVATION_TYPES or (filter.dtype, output.dtype) != (filter_type(dtype), dtype):
        raise TypeError(
            "input, filter and output must be int8, int8, int8 or int16, int8, int16 or all uint8, "
            f"not {dtype.name}, {filter.dtype.name}, {output.dtype.name}"
        )
    if bias is not None:
        if bias.dtype != tf.int32 and (bias.dtype, dtype) != (tf.int64, tf.int16):
            raise TypeError(f"bias must be int32, or int64 with int16 input, not {bias.dtype.name}")
        if tf.get_static_value(bias.zero_point) not in (0, None):
            raise ValueError(f"the zero point of bias must be 0, not {bias.zero_point}")
        if bias.scale.shape.num_elements() == 0:
            raise ValueError("bias has no scale")
    multiplier, shift, low, high = ops.tf_entropy_conv_params(
        _single_scale(input, "input"),
        tf.reshape(filter.scale, [-1]),
        tf.zeros([0]) if bias is None else tf.reshape(bias.scale, [-1]),
        _single_scale(output, "output"),
        output.zero_point,
        dtype=dtype,
        activation=activation or "none",
    )
    zero_points = input.zero_point, filter.zero_point, output.zero_point
    return ConvParams(multiplier, shift, *zero_points, low, high, dtype)
