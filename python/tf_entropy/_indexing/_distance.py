"""Finds how far apart the bounds of a slice are, as in `k:k + 2`, from the ops that made them."""

from collections import Counter
from typing import Any

import tensorflow as tf

_SIGNS = {"Add": (1, 1), "AddV2": (1, 1), "Sub": (1, -1), "Neg": (-1,), "Identity": (1,)}
_MOST_DEPTH = 8


def known_distance(start: int | tf.Tensor, stop: int | tf.Tensor) -> int | None:
    """`stop - start`, if that is the same whatever the tensors turn out to hold."""
    terms: Counter[Any] = Counter()
    _add_terms(terms, stop, 1, _MOST_DEPTH)
    _add_terms(terms, start, -1, _MOST_DEPTH)
    distance = terms.pop(None, 0)
    return None if any(terms.values()) else distance


def _add_terms(terms: Counter[Any], number: int | tf.Tensor, factor: int, depth: int) -> None:
    """Adds `factor * number`, as multiples of tensors and, under None, a constant."""
    known = tf.get_static_value(number)
    if known is not None:
        terms[None] += factor * int(known)
    elif depth and (parts := _linear_parts(number)):
        for part, multiple in parts:
            _add_terms(terms, part, factor * multiple, depth - 1)
    else:
        terms[tf.convert_to_tensor(number).ref()] += factor


def _linear_parts(number: tf.Tensor) -> list[tuple[tf.Tensor, int]]:
    kind, inputs = number.op.type, list(number.op.inputs)
    # Narrower integers wrap within the length of an axis.
    if not all(each.dtype in (tf.int32, tf.int64) and each.shape.rank == 0 for each in inputs):
        return []
    if kind in _SIGNS or (kind == "Cast" and number.dtype == tf.int64):
        return list(zip(inputs, _SIGNS.get(kind, (1,)), strict=True))
    for part, other in (inputs, inputs[::-1]) if kind == "Mul" else ():
        if (multiple := tf.get_static_value(other)) is not None:
            return [(part, int(multiple))]
    return []
