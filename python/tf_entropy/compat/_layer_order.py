"""Pairs the layers of a functional model with those that Keras 2 saved.

A checkpoint numbers them by their distance from the outputs. That changes when a function of
tensors becomes a `Lambda`, so the numbers can be trusted only for layers that feed one another.
The others are told apart by their shapes, and by the layers' names in the names of the variables.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

Upstream = Callable[[Any, Any], bool]
"""Whether the first of two layers of ours comes before every use of the second."""


class Candidate(NamedTuple):
    """A layer of either side."""

    layer: Any
    """Ours, or the number of a saved object."""
    shapes: tuple[tuple[int, ...], ...]
    """Of its weights, sorted."""
    names: set[str]
    """Its own, and those of layers in or around it."""


class Ambiguous(Exception):
    """Nothing tells these layers of ours apart."""

    def __init__(self, candidates: list[Candidate]) -> None:
        super().__init__(", ".join(repr(each.layer.name) for each in candidates))


def paired(
    ours: list[Candidate], saved: list[Candidate], upstream: Upstream
) -> Iterator[tuple[Any, int]]:
    """Both lists are in the order of their models. A layer without a counterpart is left out."""
    if len(ours) < 2 or all(upstream(a.layer, b.layer) for a, b in itertools.pairwise(ours)):
        yield from ((a.layer, b.layer) for a, b in zip(ours, saved, strict=False))
        return
    # Keras makes a name of the class and a count, which goes on from model to model. So only the
    # order of the counts means anything, and only the stems that both sides have.
    shared = _stems(ours) & _stems(saved)

    def counted(candidate: Candidate) -> tuple[tuple[str, int], ...]:
        return tuple(sorted(each for each in map(_split, candidate.names) if each[0] in shared))

    def stems(candidate: Candidate) -> tuple[str, ...]:
        return tuple(stem for stem, _ in counted(candidate))

    for clue in (lambda candidate: candidate.shapes, stems):
        if len(groups := _groups(ours, saved, clue)) > 1:
            for group in groups:
                yield from paired(*group, upstream)
            return
    if len(ours) != len(saved):
        return
    distinct = all(len(set(map(counted, side))) == len(side) for side in (ours, saved))
    if not distinct or len(set(map(stems, ours + saved))) > 1:
        raise Ambiguous(ours)
    in_order = (sorted(side, key=counted) for side in (ours, saved))
    yield from ((a.layer, b.layer) for a, b in zip(*in_order, strict=True))


def _split(name: str) -> tuple[str, int]:
    found = re.fullmatch(r"(.*)_(\d+)", name)
    return (found[1], int(found[2])) if found else (name, 0)


def _stems(side: list[Candidate]) -> set[str]:
    return {_split(name)[0] for candidate in side for name in candidate.names}


def _groups(
    ours: list[Candidate], saved: list[Candidate], clue: Callable[[Candidate], Hashable]
) -> list[tuple[list[Candidate], list[Candidate]]]:
    """One for each value of `clue` that both sides have equally often, and one for the rest."""
    counts = [Counter(map(clue, side)) for side in (ours, saved)]
    groups: dict[Hashable, tuple[list[Candidate], list[Candidate]]] = defaultdict(lambda: ([], []))
    for index, side in enumerate((ours, saved)):
        for candidate in side:
            key = clue(candidate)
            groups[key if counts[0][key] == counts[1][key] else None][index].append(candidate)
    return list(groups.values())
