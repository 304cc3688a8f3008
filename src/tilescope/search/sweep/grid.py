"""The points of a sweep, and which results no other beats."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Sequence


def points(sizes: Sequence[int], sample: int | None = None, seed: int = 0) -> list[tuple[int, ...]]:
    """An index on each axis for every point of the grid, or for `sample` different ones. In grid order."""
    if sample is None or sample >= math.prod(sizes):
        return list(itertools.product(*map(range, sizes)))
    chance, drawn = random.Random(seed), set[tuple[int, ...]]()
    while len(drawn) < sample:
        drawn.add(tuple(map(chance.randrange, sizes)))
    return sorted(drawn)


def pareto_front(scores: Sequence[tuple[float, float]]) -> list[int]:
    """The indices of the pairs that no other beats on one score and matches on the other.

    Higher is better, and they come by falling first score. A pair with a NaN is never on the front.
    """
    known = (index for index, pair in enumerate(scores) if not any(map(math.isnan, pair)))
    front: list[int] = []
    for index in sorted(known, key=scores.__getitem__, reverse=True):
        if not front or scores[index] == scores[front[-1]] or scores[index][1] > scores[front[-1]][1]:
            front.append(index)
    return front
