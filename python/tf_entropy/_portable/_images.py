"""The rules of convolutions, pooling and resizing. Positions are found in integers."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import tensorflow as tf

from tf_entropy._base._loader import ops
from tf_entropy._portable._arithmetic import (
    add,
    cast,
    divide,
    floor,
    less,
    multiply,
    resample,
    subtract,
)

Integers: TypeAlias = Any
"""An int or a NumPy array if it is known while tracing, which saves ops; else an int64 tensor."""


def _sizes(x: tf.Tensor, rank: int) -> list[Integers]:
    known = list(x.shape.with_rank(rank))
    actual = tf.unstack(tf.shape(x, tf.int64), rank) if None in known else known
    return [actual[axis] if size is None else size for axis, size in enumerate(known)]


def _entries(vector: tf.Tensor, count: int) -> list[Integers]:
    known = tf.get_static_value(vector)
    return list(tf.unstack(tf.cast(vector, tf.int64), count) if known is None else known.tolist())


def _any_unknown(*numbers: Integers) -> bool:
    return any(map(tf.is_tensor, numbers))


def _tensor(numbers: Integers) -> tf.Tensor:
    return tf.convert_to_tensor(numbers, tf.int64)


def _range(count: Integers) -> Integers:
    return tf.range(count) if _any_unknown(count) else np.arange(count, dtype=np.int64)


def _clip(numbers: Integers, most: Integers) -> Integers:
    """From 0 to `most`."""
    if _any_unknown(numbers, most):
        return tf.maximum(tf.minimum(_tensor(numbers), _tensor(most)), 0)
    return np.maximum(np.minimum(numbers, most), 0)


def _windows(
    size: Integers, span: Integers, stride: int, padding: str, explicit: Sequence[int]
) -> tuple[Integers, Integers]:
    """How many windows there are along an axis, and the padding before the first."""
    if padding == "SAME" and stride == 1:  # The usual case, which needs no op.
        return size, (span - 1) // 2
    if padding == "SAME":
        count = (size + (stride - 1)) // stride
        return count, _clip((count - 1) * stride + span - size, span) // 2
    before, after = explicit if padding == "EXPLICIT" else (0, 0)
    room = size + (before + after + stride) - span
    return _clip(room, room) // stride, before


# Convolutions


def convolve(
    kind: Literal["plain", "depthwise", "transposed"],
    *inputs: tf.Tensor,
    strides: list[int],
    dilations: list[int],
    padding: str,
    explicit_paddings: list[int],
    data_format: str,
) -> tf.Tensor:
    """The lists, and the output shape of a transposed one, follow `data_format`."""
    transposed, rank = kind == "transposed", len(data_format)
    x, filters = inputs[2 if transposed else 0], inputs[1]
    order = sorted(range(rank), key=lambda axis: data_format[axis] == "C")
    axes, channels_last = order[1:-1], data_format.endswith("C")
    pixels = _entries(inputs[0], rank) if transposed else _sizes(x, rank)
    x = x if channels_last else tf.transpose(x, order)
    if kind == "depthwise":
        x, filters = _with_one_output_a_group(x, filters)

    *taps, _, channels = _sizes(filters, rank)
    windows, before = [pixels[0]], []
    for axis, tap_count in zip(axes, taps, strict=True):
        span = (tap_count - 1) * dilations[axis] + 1
        explicit = explicit_paddings[2 * axis : 2 * axis + 2]
        count, margin = _windows(pixels[axis], span, strides[axis], padding, explicit)
        windows.append(count)
        before.append(margin)
    windows.append(channels)
    if transposed:
        _check_transposed(_sizes(x, rank), windows)
    y = ops.tf_entropy_portable_conv(
        x,
        filters,
        before,
        [pixels[axis] for axis in order] if transposed else windows,
        strides=[strides[axis] for axis in axes],
        dilations=[dilations[axis] for axis in axes],
        transposed=transposed,
    )
    return y if channels_last else tf.transpose(y, [order.index(axis) for axis in range(rank)])


def _check_transposed(given: list[Integers], needed: list[Integers]) -> None:
    if _any_unknown(*given, *needed) or given != needed:
        actual, expected = _tensor(given), _tensor(needed)
        message = ["the output shape of a transposed convolution needs an input of", expected]
        fits = tf.reduce_all(tf.equal(actual, expected))
        # `tf.Assert` would add a conditional, which is slow to load and to prepare.
        tf.raw_ops.Assert(condition=fits, data=[*message, "and not", actual], summarize=5)


def _with_one_output_a_group(x: tf.Tensor, filters: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A depthwise convolution as the grouped one that the kernel runs fastest."""
    height, width, channels, copies = _sizes(filters, 4)
    if _any_unknown(copies) or copies != 1:
        x = tf.gather(x, _range(_sizes(x, 4)[-1] * copies) // copies, axis=3)
    return x, tf.reshape(filters, _tensor([height, width, 1, channels * copies]))


# Pooling


def pool(
    function: str,
    x: tf.Tensor,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    explicit_paddings: list[int],
) -> tf.Tensor:
    """The "maximum" or "mean" of each window, along one axis after another."""
    sizes = _sizes(x, len(ksize))
    for axis, (size, span, stride) in enumerate(zip(sizes, ksize, strides, strict=True)):
        if span == stride == 1:
            continue
        explicit = explicit_paddings[2 * axis : 2 * axis + 2]
        count, before = _windows(size, span, stride, padding, explicit)
        wanted = (_range(count) * stride - before)[:, None] + _range(span)
        nearest = _clip(wanted, size - 1)
        if function == "maximum" or padding == "VALID":
            x = resample(function, x, axis, nearest)
            continue
        starts = wanted[:, 0]
        inside = cast(_tensor(_clip(starts + span, size) - _clip(starts, size)), x.dtype)
        is_outside = _clip(abs(wanted - nearest), 1)
        x = resample("quotient", x, axis, nearest - size * is_outside, inside)
    return x


# Resizing


def _float32(numbers: Integers) -> tf.Tensor:
    return cast(_tensor(numbers), tf.float32)


def _ratio(source: Integers, target: Integers, align_corners: bool) -> tuple[Integers, Integers]:
    """The numerator and denominator of the step through the source."""
    fewer = _clip(target - 1, 1) if align_corners else 0
    return source - fewer, target - fewer


def resize_nearest(
    x: tf.Tensor, size: tf.Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> tf.Tensor:
    """Picks the pixels that TensorFlow picks, so it rounds in float32 as that does."""
    for axis, source, target in zip((1, 2), _sizes(x, 4)[1:3], _entries(size, 2), strict=True):
        step = divide(*map(_float32, _ratio(source, target, align_corners)))
        places = multiply(add(_float32(_range(target)), 0.5 * half_pixel_centers), step)
        picks = cast(places, tf.int64)
        if align_corners:
            picks += tf.cast(~less(subtract(places, floor(places)), 0.5), tf.int64)
        x = tf.gather(x, _clip(picks, source - 1), axis=axis)
    return x


def _neighbours(
    source: Integers, target: Integers, align_corners: bool, half_pixel_centers: bool
) -> tuple[Integers, tf.Tensor]:
    """The two pixels that each new one lies between, and the weight of the second.

    Places are exact fractions, so a pixel's weights do not depend on how far in it lies.
    """
    step, unit = _ratio(source, target, align_corners)
    places = 2 * step * _range(target) + (step - unit) * int(half_pixel_centers)
    whole, rest = places // (2 * unit), places % (2 * unit)
    picks = _clip(whole[:, None] + _clip(rest, 1)[:, None] * _range(2), source - 1)
    return picks, divide(_float32(rest), _float32(2 * unit))


def resize_bilinear(
    x: tf.Tensor, size: tf.Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> tf.Tensor:
    sources = _sizes(x, 4)[1:3]
    (rows, weights), across = (
        _neighbours(source, target, align_corners, half_pixel_centers)
        for source, target in zip(sources, _entries(size, 2), strict=True)
    )
    if not _any_unknown(rows, sources[0]) and 2 * rows.size <= sources[0]:  # Most are never read.
        x, rows = tf.gather(x, rows.ravel(), axis=1), _range(rows.size).reshape(rows.shape)
    x = resample("interpolate", cast(x, tf.float32), 2, *across)
    return resample("interpolate", x, 1, rows, weights)
