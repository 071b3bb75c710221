"""What each of TensorFlow's float ops becomes. A rule decides stored bits, so it never changes.

A rule takes the op's inputs, with 16-bit floats widened to float32. Each keyword-only parameter
that has no default gets the attr of its name. It returns the op's outputs, or the first few, and
those are then rounded to their types.
"""

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from tf_entropy._indexing._at import at
from tf_entropy._portable._arithmetic import (
    SELU_SCALE,
    SELU_SCALE_TIMES_ALPHA,
    NotPortable,
    absolute,
    add,
    cast,
    divide,
    einsum,
    elementwise,
    equal,
    floor,
    less,
    less_equal,
    maximum,
    minimum,
    multiply,
    reduce,
    scan,
    softmax,
    subtract,
    where,
)
from tf_entropy._portable._gradients import GRADIENT_RULES
from tf_entropy._portable._images import convolve, pool, resize_bilinear, resize_nearest

_SAME_NAME = """
    Abs Acos Acosh Asin Asinh Atan Atan2 Atanh Betainc Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor
    Igamma Igammac Lgamma Log Log1p Maximum Minimum Pow Round Rsqrt Sigmoid Sign Sin Sinh Softplus
    Sqrt Tan Tanh
"""

_ceil, _expm1, _log, _log1p = map(elementwise, ("ceil", "expm1", "log", "log1p"))
_leaky_relu, _remainder, _rsqrt = map(elementwise, ("leaky_relu", "remainder", "rsqrt"))


def _square(x: tf.Tensor) -> tf.Tensor:
    return multiply(x, x)


def _zero_with(factor: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    return where(equal(factor, 0), 0, result)


def _selu(x: tf.Tensor) -> tf.Tensor:
    return where(less(x, 0), multiply(_expm1(x), SELU_SCALE_TIMES_ALPHA), multiply(x, SELU_SCALE))


def _truncate(x: tf.Tensor) -> tf.Tensor:
    return where(less(x, 0), _ceil(x), floor(x))


def _floor_mod(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    rest = _remainder(x, y)
    return where(equal(rest, 0) | tf.equal(less(rest, 0), less(y, 0)), rest, add(rest, y))


def _cast(x: tf.Tensor, *, DstT: tf.DType, Truncate: bool) -> tf.Tensor:
    if Truncate:
        raise NotPortable("it has no portable form with Truncate=True")
    return cast(x, DstT)


def _range(start: tf.Tensor, limit: tf.Tensor, delta: tf.Tensor) -> tf.Tensor:
    count = cast(_ceil(divide(subtract(limit, start), delta)), tf.int64)
    return add(start, multiply(cast(tf.range(count), start.dtype), delta))


def _scatter_add(x: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    if indices.shape.rank is None or indices.shape[-1] is None:
        raise NotPortable("the last size of its indices must be known")
    # `te.at` would count a negative index from the end.
    indices = tf.where(indices < 0, tf.constant(indices.dtype.max, indices.dtype), indices)
    sums = at(x)[tuple(tf.unstack(indices, axis=-1))].add(updates)
    return multiply(sums, 1)  # The sign of a NaN would depend on the CPU.


# Products


def _matmul(batch: str, a: tf.Tensor, b: tf.Tensor, turn_a: bool, turn_b: bool) -> tf.Tensor:
    left, right = "km" if turn_a else "mk", "nk" if turn_b else "kn"
    return einsum(f"{batch}{left},{batch}{right}->{batch}mn", a, b)


def _batch_matmul(a: tf.Tensor, b: tf.Tensor, *, adj_x: bool, adj_y: bool) -> tf.Tensor:
    dtype = tf.float64 if tf.float64 in (a.dtype, b.dtype) else tf.float32  # V3 may mix types.
    return _matmul("...", cast(a, dtype), cast(b, dtype), adj_x, adj_y)


def _einsum(*inputs: tf.Tensor, equation: str) -> tf.Tensor:
    if len(inputs) == 1:
        return einsum(equation.replace("->", ",->"), inputs[0], 1)
    return einsum(equation, *inputs)


# Channels


def _per_channel(values: tf.Tensor, x: tf.Tensor, data_format: str) -> tf.Tensor:
    if data_format.endswith("C"):
        return values
    return tf.reshape(values, tf.concat([[-1], tf.ones([tf.rank(x) - 2], tf.int32)], 0))


def _bias_add(x: tf.Tensor, bias: tf.Tensor, *, data_format: str) -> tf.Tensor:
    return add(x, _per_channel(bias, x, data_format))


def _batch_norm(
    x: tf.Tensor, *vectors: tf.Tensor, epsilon: float, data_format: str, is_training: bool
) -> tf.Tensor:
    scale, offset, mean, variance = (_per_channel(each, x, data_format) for each in vectors)
    axes = [axis for axis, letter in enumerate(data_format) if letter != "C"]
    if is_training:  # Keras 2 normalizes layers in this way.
        mean = reduce("mean", x, axes, keep_dims=True)
        variance = reduce("mean", _square(subtract(x, mean)), axes, keep_dims=True)
    factor = multiply(scale, _rsqrt(add(variance, epsilon)))
    return add(multiply(subtract(x, mean), factor), offset)


# Order


def _ranks(x: tf.Tensor) -> tf.Tensor:
    """Integers in the order of `x`. The two zeros are equal, and NaN is above infinity."""
    if not x.dtype.is_floating:
        return x
    bits = tf.bitcast(add(x, 0), tf.int32 if x.dtype == tf.float32 else tf.int64)
    return tf.where(bits < 0, tf.bitwise.bitwise_xor(bits, bits.dtype.max), bits)


def _search(side: str, rows: tf.Tensor, values: tf.Tensor, *, out_type: tf.DType) -> tf.Tensor:
    return tf.searchsorted(_ranks(rows), _ranks(values), side, out_type)


def _top_k(x: tf.Tensor, k: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Always sorted, since TensorFlow promises no order otherwise."""
    places = tf.math.top_k(_ranks(x), k).indices
    rows = tf.reshape(tf.range(tf.reduce_prod(tf.shape(x)[:-1])), tf.shape(x)[:-1])
    return tf.gather(tf.reshape(x, [-1]), rows[..., None] * tf.shape(x)[-1] + places), places


RULES: dict[str, Callable[..., Any]] = {
    **{name: elementwise(name.lower()) for name in _SAME_NAME.split()},
    **GRADIENT_RULES,
    "Add": add,
    "AddN": lambda *terms: functools.reduce(add, terms),
    "AddV2": add,
    "ArgMax": lambda x, axis: tf.argmax(_ranks(x), axis),
    "ArgMin": lambda x, axis: tf.argmin(_ranks(x), axis),
    "AvgPool": partial(pool, "mean", explicit_paddings=[]),
    "AvgPool3D": partial(pool, "mean", explicit_paddings=[]),
    "BatchMatMul": _batch_matmul,
    "BatchMatMulV2": _batch_matmul,
    "BatchMatMulV3": _batch_matmul,
    "BiasAdd": _bias_add,
    "Cast": _cast,
    "ClipByValue": lambda x, low, high: maximum(minimum(x, high), low),
    "Conv2D": partial(convolve, "plain"),
    "Conv2DBackpropInput": partial(convolve, "transposed"),
    "Conv3D": partial(convolve, "plain", explicit_paddings=[]),
    "Conv3DBackpropInputV2": partial(convolve, "transposed", explicit_paddings=[]),
    "Cumprod": partial(scan, "product"),
    "Cumsum": partial(scan, "sum"),
    "DepthwiseConv2dNative": partial(convolve, "depthwise"),
    "Div": divide,
    "DivNoNan": lambda x, y: _zero_with(y, divide(x, y)),
    "Einsum": _einsum,
    "Equal": equal,
    "FloorDiv": lambda x, y: floor(divide(x, y)),
    "FloorMod": _floor_mod,
    "FusedBatchNorm": _batch_norm,
    "FusedBatchNormV2": _batch_norm,
    "FusedBatchNormV3": _batch_norm,
    "Greater": lambda x, y: less(y, x),
    "GreaterEqual": lambda x, y: less_equal(y, x),
    "Inv": lambda x: divide(1, x),
    "IsFinite": lambda x: less(absolute(x), math.inf),
    "IsInf": lambda x: equal(absolute(x), math.inf),
    "IsNan": lambda x: ~equal(x, x),
    "LeakyRelu": lambda x, *, alpha: _leaky_relu(x, alpha),
    "Less": less,
    "LessEqual": less_equal,
    "LogSoftmax": partial(softmax, True),
    "LowerBound": partial(_search, "left"),
    "MatMul": lambda a, b, *, transpose_a, transpose_b: _matmul("", a, b, transpose_a, transpose_b),
    "Max": partial(reduce, "maximum"),
    "MaxPool": partial(pool, "maximum"),
    "MaxPool3D": partial(pool, "maximum", explicit_paddings=[]),
    "Mean": partial(reduce, "mean"),
    "Min": partial(reduce, "minimum"),
    "Mod": _remainder,
    "Mul": multiply,
    "MulNoNan": lambda x, y: _zero_with(y, multiply(x, y)),
    "Neg": elementwise("negative"),
    "NotEqual": lambda x, y: ~equal(x, y),
    "Prod": partial(reduce, "product"),
    "Range": _range,
    "RealDiv": divide,
    "Reciprocal": lambda x: divide(1, x),
    "Relu": lambda x: maximum(x, 0),
    "Relu6": lambda x: minimum(maximum(x, 0), 6),
    "ResizeBilinear": resize_bilinear,
    "ResizeNearestNeighbor": resize_nearest,
    "Rint": elementwise("round"),
    "ScatterNd": lambda indices, x, shape: _scatter_add(tf.zeros(shape, x.dtype), indices, x),
    "Selu": _selu,
    "Softmax": partial(softmax, False),
    "Softsign": lambda x: divide(x, add(absolute(x), 1)),
    "Square": _square,
    "SquaredDifference": lambda x, y: _square(subtract(x, y)),
    "Sub": subtract,
    "Sum": partial(reduce, "sum"),
    "TensorScatterAdd": _scatter_add,
    "TopKV2": _top_k,
    "TruncateDiv": lambda x, y: _truncate(divide(x, y)),
    "TruncateMod": _remainder,
    "UpperBound": partial(_search, "right"),
    "Where": lambda x: tf.where(cast(x, tf.bool)),
    "Xdivy": lambda x, y: _zero_with(x, divide(x, y)),
    "Xlog1py": lambda x, y: _zero_with(x, multiply(x, _log1p(y))),
    "Xlogy": lambda x, y: _zero_with(x, multiply(x, _log(y))),
}

ALSO_FOR_INTEGERS = {"ResizeNearestNeighbor", "TopKV2"}
"""Given integers, the other ops are exact as they are."""
