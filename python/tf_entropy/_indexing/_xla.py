"""`te.at` from TensorFlow's own ops, for XLA, which cannot compile ours.

The axes at the end that a subscript leaves whole make up a row, and the rest of the subscript
becomes a vector of row numbers. A read is then one gather, and an update one scatter. A position
that is out of range gets a negative number. No gather or scatter is given one: `te.portable` and
`tf.vectorized_map` run these ops without XLA, where that is an error.

XLA needs every shape when it compiles, but the length of a mask's result, or of a slice with
tensors for bounds, is known only at run time. Such an axis is padded with negative numbers.

XLA drops assertions, so a mistake that is found at run time shows as `_alarm` in the result.
"""

import functools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import as_integers
from tf_entropy._indexing._distance import known_distance
from tf_entropy._indexing._subscript import Entry, axes_taken, is_array, is_mask

Size: TypeAlias = Any
"""A Python integer if it is known when tracing, or else an int64 scalar."""

_OUTSIDE = -(2**55)
"""A row number that stays negative, and within int64, when those of a whole subscript are added."""


class _Part(NamedTuple):
    """Some neighbouring axes of the result, and what each of their places adds to a row number."""

    shape: list[Size]
    offsets: tf.Tensor
    length: Size = None
    """How much of the last axis is not padding, if it has any."""


class _Index(NamedTuple):
    """An entry of a subscript, with the sizes of the axes that it takes and its step in rows."""

    entry: Entry
    sizes: list[Size]
    stride: Size


def _alarm(dtype: tf.DType) -> tf.Tensor:
    """NaN, or else the value farthest from 0."""
    if dtype.is_integer:
        return tf.constant(dtype.max if dtype.is_unsigned else dtype.min, dtype)
    return tf.constant(np.array(np.nan).astype(dtype.as_numpy_dtype))


def _int64(number: Size) -> tf.Tensor:
    return tf.convert_to_tensor(number, tf.int64)


def _vector(sizes: list[Size]) -> tf.Tensor:
    if not any(map(tf.is_tensor, sizes)):
        return as_integers(sizes, "a shape")  # `tf.vectorized_map` needs int32.
    # XLA takes only int32 for a size that is dynamic, as that of `tf.where(mask)` is.
    return tf.stack([tf.cast(_int64(size), tf.int32) for size in sizes])


def _sizes(tensor: tf.Tensor, name: str) -> list[Size]:
    if tensor.shape.rank is None:
        raise ValueError(f"under XLA the rank of {name} must be known; use tf.ensure_shape")
    return [
        tf.gather(tf.shape(tensor, tf.int64), axis) if size is None else size
        for axis, size in enumerate(tensor.shape)
    ]


def _is(size: Size, number: int) -> bool:
    return isinstance(size, int) and size == number


def _is_whole(entry: Entry) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None


def _range(size: Size) -> tf.Tensor:
    return tf.range(_int64(size))


def _offsets(places: tf.Tensor, valid: tf.Tensor, stride: Size) -> tf.Tensor:
    return tf.where(valid, places * _int64(stride), _int64(_OUTSIDE))


def _padded_length(wanted: Size, most: Size) -> Size:
    """A value that does not repeat along an axis says how long it is, which saves the padding."""
    return wanted if isinstance(wanted, int) and wanted != 1 else most


def _most_places(entry: slice, size: Size) -> Size:
    """A limit to the length of a slice that has tensors in it."""
    step = 1 if entry.step is None else entry.step
    if entry.start is None or entry.stop is None or tf.is_tensor(step):
        return size
    distance = known_distance(entry.start, entry.stop)
    if distance is None or distance * step <= 0:
        return size
    most = -(-distance // step)
    return min(most, size) if isinstance(size, int) else most


def _slice_part(index: _Index, wanted: Size) -> _Part:
    entry, (size,), stride = index
    if _is_whole(entry):
        return _Part([size], _range(size) * _int64(stride))
    moves = any(map(tf.is_tensor, (entry.start, entry.stop, entry.step)))
    if isinstance(size, int) and not moves:
        taken = range(*entry.indices(size))
        places = taken.start + _range(len(taken)) * _int64(taken.step)
        return _Part([len(taken)], places * _int64(stride))

    end, step = _int64(size), _int64(1 if entry.step is None else entry.step)
    step = tf.maximum(tf.minimum(step, end + 1), -end - 1)  # So that nothing below overflows.
    backward = tf.cast(step < 0, tf.int64)

    def clipped(bound: Size, default: tf.Tensor) -> tf.Tensor:
        bound = default if bound is None else _int64(bound)
        bound = tf.where(bound < 0, bound + end, bound)
        return tf.maximum(tf.minimum(bound, end - backward), -backward)

    first = clipped(entry.start, -backward)
    stop = clipped(entry.stop, tf.where(step < 0, -end - 1, end))
    distance, pace = (stop - first) * tf.sign(step), tf.maximum(tf.abs(step), 1)
    length = tf.maximum((distance + pace - 1) // pace, 0)
    padded = _padded_length(wanted, _most_places(entry, size)) if moves else length
    steps = _range(padded)
    offsets = _offsets(first + steps * step, steps < length, stride)
    length = tf.where(tf.equal(step, 0), end, length)  # Then every place is a mistake.
    return _Part([padded], offsets, length if moves else None)


def _integer_offsets(index: _Index) -> tf.Tensor:
    entry, size = index.entry, _int64(index.sizes[0])
    places = _int64(entry) if isinstance(entry, int) else tf.cast(entry, tf.int64)
    places = tf.where(places < 0, places + size, places)
    return _offsets(places, (places >= 0) & (places < size), index.stride)


def _known_mask(index: _Index) -> Any:
    """The mask as an array, if it is a constant that has been checked against its axes."""
    return None if any(map(tf.is_tensor, index.sizes)) else tf.get_static_value(index.entry)


def _checked_mask(index: _Index) -> tf.Tensor:
    # Stacking fails to compile unless the shapes are equal, where a reshape would not notice.
    return tf.unstack(tf.stack([index.entry, tf.ones(_vector(index.sizes), tf.bool)]))[0]


def _mask_offsets(index: _Index, count: tf.Tensor, padded: Size) -> tf.Tensor:
    """For the `count` true places, in order. A single one repeats, as it would broadcast."""
    mask = tf.reshape(_checked_mask(index), [-1])
    ranks, spare = tf.cumsum(tf.cast(mask, tf.int32), exclusive=True), tf.cast(padded, tf.int32)
    ranks = tf.where(mask, tf.minimum(ranks, spare), spare)
    offsets = _range(math.prod(index.sizes)) * _int64(index.stride)
    padding = tf.fill(_vector([padded + 1]), _int64(_OUTSIDE))
    found = tf.tensor_scatter_nd_update(padding, _as_indices(ranks), tf.expand_dims(offsets, 0))
    steps = _range(padded)
    return tf.gather(found, tf.where(tf.equal(count, 1), tf.zeros_like(steps), steps))


def _picks_part(indexes: list[_Index], wanted: Size) -> _Part:
    """The axes that a subscript's arrays and integers give together."""
    offsets, masks = _int64(0), []
    for index in indexes:
        if not is_mask(index.entry):
            offsets += _integer_offsets(index)
            continue
        known = _known_mask(index)
        if known is None:
            masks.append(index)
        else:
            offsets += _int64(np.flatnonzero(known)) * _int64(index.stride)
    if not masks:
        return _Part(_sizes(offsets, "an index"), offsets)

    others = [1, *_sizes(offsets, "an index")][-1]
    counts = [tf.math.count_nonzero(index.entry) for index in masks]
    length = functools.reduce(lambda a, b: tf.where(tf.equal(a, 1), b, a), counts, _int64(others))
    most = tf.reduce_max([_int64(math.prod(index.sizes)) for index in masks])
    padded = _padded_length(wanted, tf.where(tf.equal(others, 1), most, _int64(others)))
    for index, count in zip(masks, counts, strict=True):
        offsets += _mask_offsets(index, count, padded)
    lengths = tf.stack([*counts, _int64(others)])
    agree = tf.reduce_all(tf.equal(lengths, 1) | tf.equal(lengths, length))
    offsets = tf.where(agree & (_range(padded) < length), offsets, _int64(_OUTSIDE))
    length = tf.where(agree, length, _int64(padded))
    return _Part(_sizes(offsets, "an index"), offsets, length)


def _as_indices(rows: tf.Tensor) -> tf.Tensor:
    # With the leading axis, the gradient of a gather is dense.
    return tf.reshape(rows, [1, -1, 1])


def _not_empty(tensor: tf.Tensor, axes: tuple[int, ...]) -> tf.Tensor:
    """Pads those of `axes` that have no places to one: XLA cannot gather or scatter in nothing."""
    if all(tensor.shape[axis] for axis in axes):
        return tensor
    is_empty = tf.cast(tf.equal(tf.shape(tensor), 0), tf.int32)
    after = is_empty * [int(axis in axes) for axis in range(tensor.shape.rank)]
    return tf.pad(tensor, tf.stack([[0] * tensor.shape.rank, after], 1))


def _cropped(tensor: tf.Tensor, shape: list[Size]) -> tf.Tensor:
    return tf.slice(tensor, [0] * len(shape), tf.cast(_vector(shape), tf.int32))


def _are_few(count: Size, limit: Size) -> bool:
    return isinstance(count, int) and isinstance(limit, int) and 0 < count < limit


def _last_of_each(rows: tf.Tensor, updates: tf.Tensor, row_count: Size) -> tf.Tensor:
    """Gives equal rows the last one's update, since a scatter may write in any order.

    A negative row counts as row 0, and as earlier than all that are not negative.
    """
    count = _sizes(rows, "rows")[0]
    turns, places = tf.range(tf.size(rows)), tf.maximum(rows, 0)
    ranks = tf.where(rows < 0, ~turns, turns)
    if _are_few(count * count, row_count):  # Comparing all pairs costs less than a pass over x.
        pairs = tf.where(tf.equal(places[:, None], places), ranks, tf.int32.min)
        if count <= 4:  # XLA fuses maxima with what uses them, but starts a kernel to reduce.
            last = functools.reduce(tf.maximum, tf.unstack(pairs, axis=1))
        else:
            last = tf.reduce_max(pairs, 1)
    else:
        never = tf.fill(_vector([row_count + 1]), tf.int32.min)
        last = tf.gather(tf.tensor_scatter_nd_max(never, _as_indices(places), ranks[None]), places)
    last = tf.maximum(last, ~last)
    copies = tf.gather(tf.stop_gradient(updates), last, axis=1)
    return tf.where(_as_indices(tf.equal(last, turns)), updates, copies)


def _padding_as_first(
    target: tf.Tensor, rows: tf.Tensor, updates: tf.Tensor, adds: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """Rows and their new values, in which padding writes just what the first place does.

    If that is padding too then all are, and they write row 0 as it was.
    """
    is_real = _as_indices(rows >= 0)
    rows = tf.maximum(tf.where(rows >= 0, rows, rows[:1]), 0)
    updates = tf.where(is_real, updates, updates[:, :1])
    old = tf.gather_nd(target, _as_indices(rows)) if adds else target[None, :1]
    new = tf.where(is_real[:, :1], old + updates if adds else updates, old)
    counts = is_real | _as_indices(np.arange(rows.shape[0]) == 0)
    return rows, tf.where(counts, new, tf.stop_gradient(new))


def _with_rank(value: tf.Tensor, rank: int) -> tf.Tensor:
    """As in NumPy, a value may have more axes than the slice if the leading ones have size 1."""
    sizes = _sizes(value, "value")
    surplus = len(sizes) - rank
    if surplus == 0:
        return value
    if surplus < 0:
        return tf.reshape(value, _vector([1] * -surplus + sizes))
    if not value.shape[:surplus].is_compatible_with([1] * surplus):
        raise ValueError(f"value of shape {value.shape} cannot be broadcast to rank {rank}")
    return tf.squeeze(value, list(range(surplus)))


def _broadcast(value: tf.Tensor, shape: list[Size]) -> tf.Tensor:
    static = tf.TensorShape([size if isinstance(size, int) else None for size in shape])
    if not static.is_compatible_with([None if size == 1 else size for size in value.shape]):
        raise ValueError(
            f"value of shape {value.shape} cannot be broadcast to the slice's shape {static}"
        )
    return tf.broadcast_to(value, _vector(shape))


class XlaSlice:
    """`te.at(x)[subscript]` in a function that XLA compiles. Values must have the type of `x`."""

    def __init__(self, x: tf.Tensor, entries: list[Entry]) -> None:
        self._x, self._x_shape = x, _sizes(x, "x")
        self._may_miss = any(_may_miss(entry, x.shape.is_fully_defined()) for entry in entries)
        self._may_repeat = any(is_array(entry) and not is_mask(entry) for entry in entries)
        arrays = list(filter(is_array, entries))
        ranks = [len(_sizes(array, "an index")) for array in arrays]
        self._picks_rank = max(
            (1 if is_mask(array) else rank for array, rank in zip(arrays, ranks, strict=True)),
            default=0,
        )
        # NumPy puts the arrays' axes where they stand, or first if anything stands between them.
        picking = [position for position, entry in enumerate(entries) if _picks(entry)]
        self._picks_lead = bool(picking) and picking[-1] - picking[0] >= len(picking)

        whole = [slice(None)] * (len(self._x_shape) - sum(map(axes_taken, entries)))
        entries = [each for entry in entries for each in (whole if entry is ... else [entry])]
        while entries and _is_whole(entries[-1]):
            entries.pop()
        self._indexes, axis = [], 0
        row_start = sum(map(axes_taken, entries))
        for entry in entries:
            start, axis = axis, axis + axes_taken(entry)
            stride = math.prod(self._x_shape[axis:row_start])
            self._indexes.append(_Index(entry, self._x_shape[start:axis], stride))
        self._row_shape = self._x_shape[row_start:]
        self._row_count = math.prod(self._x_shape[:row_start])
        self._row_size = math.prod(self._row_shape)
        kept = sum(not _picks(entry) for entry in entries)
        self._rank = kept + self._picks_rank + len(self._row_shape)

    def get(self) -> tf.Tensor:
        rows, shape, lengths = self._rows([1] * self._rank)
        found = tf.gather_nd(self._as_rows(self._x), _as_indices(tf.maximum(rows, 0)))
        found = _cropped(found, [1, -1, self._row_size])
        found = tf.where(_as_indices(rows >= 0), found, _alarm(found.dtype))
        result = tf.reshape(found, _vector(shape))
        for axis, length in lengths.items():
            # With tf.slice, XLA would compile again for each value of all that `length` depends on.
            kept = tf.squeeze(tf.where(_range(shape[axis]) < length), 1)
            result = tf.gather(result, kept, axis=axis)
        return result

    def set(self, value: tf.Tensor) -> tf.Tensor:
        return self._update(value, adds=False)

    def add(self, value: tf.Tensor) -> tf.Tensor:
        if not value.dtype.is_bool:
            return self._update(value, adds=True)
        hits = self._update(tf.cast(value, tf.int32), adds=True, x=tf.cast(self._x, tf.int32))
        return tf.cast(hits, tf.bool)

    def _as_rows(self, x: tf.Tensor) -> tf.Tensor:
        return _not_empty(tf.reshape(x, _vector([self._row_count, self._row_size])), (0, 1))

    def _rows(self, wanted: list[Size]) -> tuple[tf.Tensor, list[Size], dict[int, Size]]:
        """The row numbers, the result's padded shape, and the lengths of the padded axes.

        `wanted` is the shape of the value, with as many axes as the result.
        """
        picking = [index for index in self._indexes if _picks(index.entry)]
        order: list[_Index | None] = [None] if self._picks_lead else []
        for index in self._indexes:
            if not _picks(index.entry):
                order.append(index)
            elif not self._picks_lead and index is picking[0]:
                order.append(None)
        rows = _int64([0])
        shape: list[Size] = []
        lengths: dict[int, Size] = {}
        for each in order:
            if each is None:
                part = _picks_part(picking, [1, *wanted][len(shape) + self._picks_rank])
            elif each.entry is None:
                part = _Part([1], _int64(0))
            else:
                part = _slice_part(each, wanted[len(shape)])
            shape += part.shape
            if part.length is not None:
                lengths[len(shape) - 1] = part.length
            rows = tf.reshape(tf.expand_dims(rows, 1) + tf.reshape(part.offsets, [1, -1]), [-1])
        return rows, shape + self._row_shape, lengths

    def _update(self, value: tf.Tensor, adds: bool, x: tf.Tensor | None = None) -> tf.Tensor:
        x = self._x if x is None else x
        value = _with_rank(value, self._rank)
        wanted = _sizes(value, "value")
        cuts = [index for index in self._indexes if not _is_whole(index.entry)]
        if len(cuts) == 1 and is_mask(cuts[0].entry) and _is(wanted[len(self._indexes) - 1], 1):
            return self._select(x, value, adds)

        rows, shape, lengths = self._rows(wanted)
        for axis in lengths:
            if not isinstance(wanted[axis], int):  # Pads the value too, or repeats its one place.
                places = tf.minimum(_range(shape[axis]), wanted[axis] - 1)
                value = tf.gather(value, places, axis=axis)
        value = _broadcast(value, shape)
        updates = tf.reshape(value, _vector([1, tf.size(rows, tf.int64), self._row_size]))
        # Unless the value gave the lengths there is padding.
        pads = any(not isinstance(wanted[axis], int) or wanted[axis] == 1 for axis in lengths)
        y = self._scatter(x, rows, updates, adds, pads)
        checks = [
            tf.equal(_int64(wanted[axis]), 1) | tf.equal(_int64(wanted[axis]), length)
            for axis, length in lengths.items()
            if not _is(wanted[axis], 1)
        ]
        if self._may_miss:
            sizes = enumerate(shape[: self._rank - len(self._row_shape)])
            selected = math.prod(lengths.get(axis, size) for axis, size in sizes)
            checks.append(tf.equal(tf.math.count_nonzero(rows >= 0), selected))
        if not checks:
            return y
        is_right = functools.reduce(tf.logical_and, checks)
        # With a select, each step of a loop would cost all of `x`.
        return tf.cond(is_right, lambda: y, lambda: tf.where(is_right, y, _alarm(y.dtype)))

    def _scatter(
        self, x: tf.Tensor, rows: tf.Tensor, updates: tf.Tensor, adds: bool, pads: bool
    ) -> tf.Tensor:
        target, updates = self._as_rows(x), _not_empty(updates, (2,))
        if self._may_repeat and not adds:
            updates = _last_of_each(rows, updates, self._row_count)
        is_small = _are_few(8 * (rows.shape[0] or 0), self._row_count)
        if pads and is_small and not (adds and self._may_repeat):  # A spare row would copy x.
            rows, updates = _padding_as_first(target, rows, updates, adds)
            adds = False
        elif pads:
            target = tf.pad(target, [[0, 1], [0, 0]])
            rows = tf.where(rows >= 0, rows, _int64(self._row_count))
        rows = tf.maximum(rows, 0)
        scatter = tf.tensor_scatter_nd_add if adds else tf.tensor_scatter_nd_update
        y = scatter(target, tf.cast(_as_indices(rows), _vector([self._row_count]).dtype), updates)
        return tf.reshape(_cropped(y, [self._row_count, self._row_size]), _vector(self._x_shape))

    def _select(self, x: tf.Tensor, value: tf.Tensor, adds: bool) -> tf.Tensor:
        """One mask, and the same value wherever it is true: no scatter is needed."""
        index, axis = self._indexes[-1], len(self._indexes) - 1
        wanted = _sizes(value, "value")
        value = tf.reshape(
            value, _vector(wanted[:axis] + [1] * len(index.sizes) + wanted[axis + 1 :])
        )
        value = _broadcast(value, self._x_shape)
        mask = tf.reshape(_checked_mask(index), _vector(index.sizes + [1] * len(self._row_shape)))
        return tf.where(mask, x + value if adds else value, x)


def _may_miss(entry: Entry, knows_shape: bool) -> bool:
    """Whether `entry` may turn out to be out of range, or a slice's step to be 0."""
    if isinstance(entry, slice):
        return bool(tf.is_tensor(entry.step))
    is_known = isinstance(entry, int) or (_picks(entry) and tf.get_static_value(entry) is not None)
    return _picks(entry) and not (is_known and knows_shape)


def _picks(entry: Entry) -> bool:
    """Whether `entry` is an integer or an array."""
    return isinstance(entry, int) or bool(tf.is_tensor(entry))
