"""The rules of convolutions, pooling and resizing. Positions are found in integers."""

from collections.abc import Sequence
from typing import Literal

import tensorflow as tf

from tf_entropy._loader import ops
from tf_entropy._portable._arithmetic import (
    add,
    cast,
    divide,
    floor,
    less,
    multiply,
    reduce,
    subtract,
    where,
)

# Windows


def _shape(x: tf.Tensor) -> tf.Tensor:
    return tf.shape(x, tf.int64)


def _int64(numbers: Sequence[int]) -> tf.Tensor:
    return tf.constant(numbers, tf.int64)


def _windows(
    sizes: tf.Tensor, spans: tf.Tensor, strides: tf.Tensor, padding: str, explicit: Sequence[int]
) -> tuple[tf.Tensor, tf.Tensor]:
    """How many windows there are along each axis, and the padding before the first."""
    if padding == "SAME":
        counts = (sizes + (strides - 1)) // strides
        return counts, tf.maximum((counts - 1) * strides + spans - sizes, 0) // 2
    before = after = tf.zeros_like(sizes)
    if padding == "EXPLICIT":
        before, after = _int64(explicit[::2]), _int64(explicit[1::2])
    return tf.truncatediv(sizes + before + after - spans + strides, strides), before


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
    """The lists, and the output `sizes` of a transposed one, follow `data_format`."""
    sizes, filters, x = inputs if kind == "transposed" else (None, inputs[1], inputs[0])
    order = sorted(range(len(data_format)), key=lambda axis: data_format[axis] == "C")
    axes, channels_last = order[1:-1], data_format.endswith("C")
    strides, dilations = ([numbers[axis] for axis in axes] for numbers in (strides, dilations))
    explicit = [n for axis in axes for n in explicit_paddings[2 * axis : 2 * axis + 2]]
    x = x if channels_last else tf.transpose(x, order)
    if kind == "depthwise":
        x, filters = _with_one_output_a_group(x, filters)

    pixels = _shape(x) if sizes is None else tf.gather(tf.cast(sizes, tf.int64), order)
    spans = (_shape(filters)[:-2] - 1) * dilations + 1
    counts, before = _windows(pixels[1:-1], spans, _int64(strides), padding, explicit)
    windows = tf.concat([pixels[:1], counts, _shape(filters)[-1:]], 0)
    if sizes is not None:
        problem = "these input and output shapes do not suit a transposed convolution:"
        tf.Assert(tf.reduce_all(tf.equal(_shape(x), windows)), [problem, _shape(x), pixels])
    y = ops.tf_entropy_portable_conv(
        x,
        filters,
        before,
        windows if sizes is None else pixels,
        strides=strides,
        dilations=dilations,
        transposed=sizes is not None,
    )
    return y if channels_last else tf.transpose(y, [order.index(axis) for axis in sorted(order)])


def _with_one_output_a_group(x: tf.Tensor, filters: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A depthwise convolution as the grouped one that the kernel runs fastest."""
    if filters.shape[-1:] != [1]:
        x = tf.gather(x, tf.repeat(tf.range(_shape(x)[-1]), _shape(filters)[-1]), axis=3)
    return x, tf.reshape(filters, tf.concat([_shape(filters)[:2], [1, _shape(x)[-1]]], 0))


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
    sizes = _shape(x)
    counts, before = _windows(sizes, _int64(ksize), _int64(strides), padding, explicit_paddings)
    for axis, (span, stride) in enumerate(zip(ksize, strides, strict=True)):
        if span == stride == 1:
            continue
        starts = tf.range(counts[axis]) * stride - before[axis]
        wanted = starts[:, None] + tf.range(span, dtype=tf.int64)
        nearest = tf.clip_by_value(wanted, 0, sizes[axis] - 1)
        windows = tf.gather(x, nearest, axis=axis)
        if function == "maximum" or padding == "VALID":
            x = reduce(function, windows, axis + 1, keep_dims=False)
            continue
        inside = tf.equal(wanted, nearest)[(..., *[None] * (len(ksize) - 1 - axis))]
        sums = reduce("sum", where(inside, windows, 0), axis + 1, keep_dims=False)
        x = divide(sums, cast(tf.reduce_sum(tf.cast(inside, tf.int64), 1), x.dtype))
    return x


# Resizing


def _ratio(source: tf.Tensor, target: tf.Tensor, align_corners: bool) -> tuple[tf.Tensor, ...]:
    """The numerator and denominator of the step through the source."""
    fewer = tf.cast(target > 1, tf.int64) if align_corners else 0
    return source - fewer, target - fewer


def resize_nearest(
    x: tf.Tensor, size: tf.Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> tf.Tensor:
    """Picks the pixels that TensorFlow picks, so it rounds in float32 as that does."""
    for axis in (1, 2):
        source, target = _shape(x)[axis], tf.cast(size[axis - 1], tf.int64)
        step = divide(*(cast(n, tf.float32) for n in _ratio(source, target, align_corners)))
        places = multiply(add(cast(tf.range(target), tf.float32), 0.5 * half_pixel_centers), step)
        picks = cast(places, tf.int64)
        if align_corners:
            picks += tf.cast(~less(subtract(places, floor(places)), 0.5), tf.int64)
        x = tf.gather(x, tf.minimum(picks, source - 1), axis=axis)
    return x


def resize_bilinear(
    x: tf.Tensor, size: tf.Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> tf.Tensor:
    """Places are exact fractions, so a pixel's weights do not depend on how far in it lies."""
    x = cast(x, tf.float32)
    for axis in (2, 1):
        source, target = _shape(x)[axis], tf.cast(size[axis - 1], tf.int64)
        step, unit = _ratio(source, target, align_corners)
        places = 2 * step * tf.range(target) + (step - unit) * int(half_pixel_centers)
        whole, rest = places // (2 * unit), places % (2 * unit)
        low, high = (
            tf.gather(x, tf.clip_by_value(picks, 0, source - 1), axis=axis)
            for picks in (whole, whole + tf.sign(rest))
        )
        weights = divide(cast(rest, tf.float32), cast(2 * unit, tf.float32))
        x = add(low, multiply(subtract(high, low), weights[(..., *[None] * (3 - axis))]))
    return x
