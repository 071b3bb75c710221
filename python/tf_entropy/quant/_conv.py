"""The integer convolutions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int, as_integers
from tf_entropy._base._loader import ops
from tf_entropy.quant._params import ConvParams, filter_type, typed_integers

tf.no_gradient("TfEntropy>IntegerConv")
tf.no_gradient("TfEntropy>IntegerConvTranspose")


def _pair(value: int | Sequence[int], name: str) -> list[int]:
    """Height and width, from any of the forms that tf.nn.conv2d takes."""
    steps = [as_int(step, name) for step in np.atleast_1d(np.asarray(value, object))]
    if len(steps) == 4 and steps[0] == steps[3] == 1:
        return steps[1:3]
    if len(steps) not in (1, 2):
        raise ValueError(
            f"{name} must be a number, (height, width) or (1, height, width, 1), not {value}"
        )
    return [steps[0], steps[-1]]


def _attrs(
    strides: int | Sequence[int], padding: str, dilations: int | Sequence[int]
) -> dict[str, Any]:
    if not isinstance(padding, str) or padding.upper() not in ("SAME", "VALID"):
        raise ValueError(f'padding must be "SAME" or "VALID", not {padding!r}')
    return {
        "strides": _pair(strides, "strides"),
        "dilations": _pair(dilations, "dilations"),
        "padding": padding.upper(),
    }


def _inputs(
    x: TensorLike, filters: TensorLike, bias: TensorLike, params: ConvParams, output_axis: int
) -> list[tf.Tensor]:
    if not isinstance(params, ConvParams):
        raise TypeError(f"params must come from te.quant.conv_params, not be {params!r}")
    x = typed_integers(x, params.dtype, "x")
    filters = typed_integers(filters, filter_type(params.dtype), "filters")
    bias_type = tf.int64 if params.dtype == tf.int16 else tf.int32
    if bias is None:
        bias = tf.zeros(tf.shape(filters, tf.int64)[output_axis : output_axis + 1], bias_type)
    return [
        x,
        filters,
        as_integers(bias, "bias", bias_type),
        params.multiplier,
        params.shift,
        params.input_zero_point,
        params.filter_zero_point,
        params.output_zero_point,
        params.activation_min,
        params.activation_max,
    ]


def conv2d(
    x: TensorLike,
    filters: TensorLike,
    bias: TensorLike | None,
    params: ConvParams,
    strides: int | Sequence[int] = 1,
    padding: str = "SAME",
    dilations: int | Sequence[int] = 1,
) -> tf.Tensor:
    """`tf.nn.conv2d` in integers, with bias and activation: TFLite's reference result, bit for bit.

    Filters and a bias with which some `x` could overflow the accumulator are an error. There is no
    gradient; train with `te.layers.IntegerConv2D`.

    Args:
        x: `[batch, height, width, inputs]`, of the type that `params` was made for.
        filters: `[height, width, inputs / groups, outputs]`; uint8 if `x` is, and otherwise int8.
        bias: `None`, or `[outputs]` in steps of input scale times filter scale; int32, or int64
            with int16 `x`.
        params: From `conv_params`.
        strides: A number, `(height, width)` or `(1, height, width, 1)`.
        padding: `"SAME"`, which pads with the input's zero point, or `"VALID"`.
        dilations: In the same forms as `strides`.

    Returns:
        `[batch, new height, new width, outputs]`, of the type of `x`.
    """
    return ops.tf_entropy_integer_conv(
        *_inputs(x, filters, bias, params, 3), **_attrs(strides, padding, dilations)
    )


def conv2d_transpose(
    x: TensorLike,
    filters: TensorLike,
    bias: TensorLike | None,
    params: ConvParams,
    output_shape: TensorLike,
    strides: int | Sequence[int] = 1,
    padding: str = "SAME",
    dilations: int | Sequence[int] = 1,
) -> tf.Tensor:
    """`tf.nn.conv2d_transpose` in integers, with the arithmetic and arguments of `conv2d`.

    `filters` is `[height, width, outputs, inputs]`. `output_shape` is
    `[batch, height, width, outputs]`: one that `conv2d` would reduce to the shape of `x`.
    """
    if isinstance(output_shape, tf.TensorShape):
        output_shape = output_shape.as_list()
    return ops.tf_entropy_integer_conv_transpose(
        *_inputs(x, filters, bias, params, 2),
        as_integers(output_shape, "output_shape"),
        **_attrs(strides, padding, dilations),
    )
