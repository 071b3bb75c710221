"""Random subscripts with integer arrays and masks, and what NumPy makes of them."""

import warnings

import numpy as np
from random_subscripts import random_subscript

INDEX_TYPES = [np.int32, np.int64, np.int8, np.uint16, np.uint64]


def _integers(rng, size, picks, faults):
    shape = [1 if rng.random() < 0.25 else each for each in picks][rng.integers(len(picks)) :]
    if rng.random() < faults:
        shape[-1] += 2
    reach = max(size + (rng.random() < faults), 1)
    dtype = INDEX_TYPES[rng.integers(len(INDEX_TYPES))]
    array = rng.integers(-reach if np.iinfo(dtype).min else 0, reach, shape).astype(dtype)
    return array.tolist() if array.size and rng.random() < 0.2 else array


def _mask(rng, sizes, count, faults):
    # NumPy does not check the shape of an empty mask.
    sizes = [size + (all(sizes) and rng.random() < faults) for size in sizes]
    total = int(np.prod(sizes))
    if count > total:
        count = 1
    return np.asarray((rng.permutation(total) < count).reshape(sizes))


def random_array_subscript(rng, shape, faults=0.03):
    """Has at least one array. `faults` is the chance of each way to make it wrong."""
    picks = [int(size) for size in rng.choice([0, *[1, 2, 3, 4] * 6], rng.integers(1, 3))]
    entries, axis = [], 0
    while axis < len(shape) or not entries:
        style, left = rng.random(), len(shape) - axis
        if style < 0.3 and left:
            entries.append(_integers(rng, shape[axis], picks, faults))
            axis += 1
        elif style < 0.5 or not left:
            rank = rng.integers(min(left, 3) + 1) if rng.random() < 0.5 else min(left, 1)
            entries.append(_mask(rng, shape[axis : axis + rank], picks[-1], faults))
            axis += rank
        elif style < 0.6 and not any(entry is ... for entry in entries):
            entries.append(...)
            axis += rng.integers(left + 1)
        elif style < 0.75:
            entries.append(slice(None))
            axis += 1
        else:
            basic = [
                entry for entry in random_subscript(rng, shape[axis : axis + 1]) if entry is not ...
            ]
            entries += basic
            axis += sum(entry is not None for entry in basic)
        if rng.random() < 0.1 and not any(entry is ... for entry in entries):
            break
    if any(isinstance(entry, list | np.ndarray) for entry in entries):
        return tuple(entries)
    return random_array_subscript(rng, shape, faults)


def numpy_get(x, subscript):
    """`x[subscript]`. For an empty result, older NumPys only warn of an index out of range."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Out of bound index")
        try:
            return x[subscript]
        except DeprecationWarning as warning:
            raise IndexError(warning) from None


def valid_subscript(rng, shape, make=random_array_subscript):
    while True:
        subscript = make(rng, shape)
        try:
            numpy_get(np.empty(shape), subscript)
        except IndexError:
            continue
        return subscript


def by_numpy(x, subscript, value):
    """`get`, `set` and `add`, spelled out: NumPy promises no order for repeated positions."""
    x = np.asarray(x)
    positions = np.asarray(np.arange(x.size).reshape(x.shape)[subscript])
    values = np.empty(positions.shape, x.dtype)
    values[...] = value
    assigned, added = x.flatten(), x.flatten()
    distinct, last = np.unique(positions.ravel()[::-1], return_index=True)
    assigned[distinct] = values.ravel()[::-1][last]
    np.add.at(added, positions.ravel(), values.ravel())
    return np.asarray(x[subscript]), assigned.reshape(x.shape), added.reshape(x.shape)


def gradients_by_numpy(x, subscript, value, weights):
    """Of the weighted sum of `get`, `set` and `add`. They are linear, so unit inputs give each."""

    def loss(x, value):
        return sum(
            np.sum(w * y) for w, y in zip(weights, by_numpy(x, subscript, value), strict=True)
        )

    def units(like):
        return np.eye(like.size).reshape(like.size, *like.shape)

    return (
        np.reshape([loss(unit, 0 * value) for unit in units(x)], x.shape).astype(x.dtype),
        np.reshape([loss(0 * x, unit) for unit in units(value)], value.shape).astype(x.dtype),
    )


def arrays_of(subscript):
    """The subscript's arrays, and a function that puts others in their places."""
    places = [i for i, entry in enumerate(subscript) if isinstance(entry, list | np.ndarray)]

    def rebuild(arrays):
        replaced = dict(zip(places, arrays, strict=True))
        return tuple(replaced.get(i, entry) for i, entry in enumerate(subscript))

    return [np.asarray(subscript[i]) for i in places], rebuild
