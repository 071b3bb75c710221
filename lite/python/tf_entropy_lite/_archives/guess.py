"""Finds the numbers in bytes of an unknown format: their type and their alignment.

The top byte of a number takes few values, and its other bytes many. So a window's *pattern* is the
set of places, modulo 8, where few values occur. A trial then chooses among the types that fit it.
"""

from collections.abc import Iterator

from tf_entropy_lite._archives.coding import as_stream
from tf_entropy_lite._archives.layout import ITEM_SIZES

WINDOW_SIZE = 2**15
STRIDE = 4
SAMPLES = 64
"""For each place in a window."""
TRIAL_SIZE = 2**13
MIN_SIZE = 2**10
"""Fewer bytes would not pay for the pieces that alignment adds."""

TYPES = {2: ("bfloat16", "float16", "int16"), 4: ("float32", "int32"), 8: ("float64", "int64")}
BYTES = ("uint8", 0)

Guess = tuple[str, int]
"""A type, and the offset of a value of it."""


def typed_runs(data: bytes) -> Iterator[tuple[int, int, str]]:
    """The start, stop and type of runs that cover `data`."""
    guesses: dict[int, Guess] = {0: BYTES}
    start, current, rounded = 0, BYTES, False
    for at, pattern in _patterns(data):
        if pattern not in guesses:
            stop = min(at + WINDOW_SIZE, len(data))
            guesses[pattern] = _best(data[max(at, stop - TRIAL_SIZE) // 8 * 8 : stop], pattern)
        guess = guesses[pattern]
        is_rounded = _is_rounded(guess, pattern)
        if (guess, is_rounded) != (current, rounded):
            yield from _aligned(start, at, current)
            start, current, rounded = at, guess, is_rounded
    yield from _aligned(start, len(data), current)


def _patterns(data: bytes) -> Iterator[tuple[int, int]]:
    """The starts and patterns of windows, but for those between two near ones that agree."""
    starts = range(0, len(data) - MIN_SIZE + 1, WINDOW_SIZE)
    previous = None
    for group in (starts[at : at + STRIDE] for at in range(0, len(starts), STRIDE)):
        last = _pattern(data, group[-1])
        if last != previous:
            yield from ((start, _pattern(data, start)) for start in group[:-1])
            yield group[-1], last
        previous = last


def _pattern(data: bytes, start: int) -> int:
    """As a mask of eight bits."""
    stop = min(start + WINDOW_SIZE, len(data))
    step = 8 * ((stop - start) // (8 * SAMPLES) - 1 | 1)  # Odd, to meet every column of a matrix.
    counts = [len(set(data[start + place : stop : step])) for place in range(8)]
    few = 0.65 * max(counts)
    return sum(1 << place for place, count in enumerate(counts) if count < few)


def _period(pattern: int) -> int:
    return next(size for size in TYPES if (pattern << size | pattern >> 8 - size) % 256 == pattern)


def _is_rounded(guess: Guess, pattern: int) -> bool:
    """Whether each number's lowest byte takes few values. Such are shorter in their own stream."""
    type_name, offset = guess
    return _period(pattern) <= ITEM_SIZES[type_name] and bool(pattern >> offset & 1)


def _best(sample: bytes, pattern: int) -> Guess:
    size = _period(pattern)
    offsets = [(top + 1) % size for top in range(size) if pattern >> top & 1]
    length = len(sample) // 8 * 8 - 8

    def cost(guess: Guess) -> int:
        type_name, offset = guess
        shape = (length // ITEM_SIZES[type_name],)
        return len(as_stream(sample[offset : offset + length], type_name, shape, shape).data)

    guesses = [(name, offset) for name in TYPES[size] for offset in offsets]
    # In a window that straddles two tensors, few values can pass for many by chance.
    guesses += [("float32", offset % 4) for offset in offsets if size == 8]
    return min([BYTES, *dict.fromkeys(guesses)], key=cost)


def _aligned(start: int, stop: int, guess: Guess) -> Iterator[tuple[int, int, str]]:
    """The bytes that make no whole value get runs of their own."""
    type_name, offset = guess
    first = start + offset
    last = stop - (stop - first) % ITEM_SIZES[type_name]
    runs = [(start, first, "uint8"), (first, last, type_name), (last, stop, "uint8")]
    return (run for run in runs if run[0] < run[1])
