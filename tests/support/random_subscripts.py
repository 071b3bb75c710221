"""Random shapes, subscripts and values for the property tests of slicing."""

import numpy as np


def random_shape(rng, max_rank=5, max_size=6):
    sizes = rng.integers(1, max_size + 1, rng.integers(max_rank + 1))
    return tuple(0 if rng.random() < 0.03 else int(size) for size in sizes)


def _random_entry(rng, size):
    def bound():
        return None if rng.random() < 0.5 else int(rng.integers(-size - 2, size + 3))

    if rng.random() < 0.25:
        reach = size + (rng.random() < 0.1 or size == 0)
        return int(rng.integers(-reach, reach))
    steps = [None, None, None, 1, 2, 3, 5, -1, -1, -2, -4]
    return slice(bound(), bound(), steps[rng.integers(len(steps))])


def random_subscript(rng, shape):
    """Mostly valid: now and then an integer is out of range, or there is one too many."""
    entries = [_random_entry(rng, size) for size in shape]
    start, stop = sorted(rng.integers(len(shape) + 1, size=2))
    style = rng.random()
    if style < 0.3:
        entries[start:stop] = [...]
    elif style < 0.5:
        del entries[stop:]
    elif style < 0.52:
        entries.append(0)
    while rng.random() < 0.25:
        entries.insert(rng.integers(len(entries) + 1), None)
    return tuple(entries)


def random_value(rng, shape, dtype):
    """Small numbers in a shape that broadcasts to `shape`."""
    if rng.random() < 0.5:
        shape = [1 if rng.random() < 0.4 else size for size in shape]
        shape = shape[rng.integers(len(shape) + 1) :] if rng.random() < 0.7 else [1, 1, *shape]
    return np.asarray(rng.integers(-20, 20, shape)).astype(dtype)


def updated(x, subscript, value, add=False):
    """What NumPy makes of `x[subscript] = value` or `x[subscript] += value`."""
    x = np.array(x)
    subscript = subscript if isinstance(subscript, tuple) else (subscript,)
    view = x[subscript if any(entry is ... for entry in subscript) else (*subscript, ...)]
    operand = np.empty_like(view)
    operand[...] = value
    view[...] = view + operand if add else operand
    return x
