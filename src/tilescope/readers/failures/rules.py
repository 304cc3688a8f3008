"""The nearest value that keeps a shard or matmul rule, from the figures in its message."""

from __future__ import annotations

import math
from collections.abc import Callable

from tilescope.readers.failures.templates import Facts

_LARGEST_SIZE = 2**20
"""In tiles. No tensor is as long, so a larger figure is not worth factoring."""


def _divisors(whole: int) -> list[int]:
    low = [n for n in range(1, math.isqrt(whole) + 1) if whole % n == 0] if whole <= _LARGEST_SIZE else [1]
    return sorted({*low, *(whole // n for n in low)} - {0}) or [1]


def whole_tiles(facts: Facts) -> Facts:
    sides = (facts["height"], facts.get("tile_height", 32)), (facts["width"], facts.get("tile_width", 32))
    return {"nearest": [max(1, math.ceil(size / max(1, tile))) * tile for size, tile in sides]}


def nearest_divisor(facts: Facts) -> Facts:
    """Of two that are as near, the smaller, which takes less L1."""
    return {"nearest": min(_divisors(facts["whole"]), key=lambda n: abs(n - facts["given"]))}


def lower_divisor(facts: Facts) -> Facts:
    """A larger subblock might not fit the result registers."""
    return {"nearest": max(n for n in _divisors(facts["whole"]) if n <= max(1, facts["given"]))}


def smaller_subblock(facts: Facts) -> Facts:
    """Each side divides what it was, so it still divides the block. A wide one suits a sharded output."""
    pairs = [(w, h) for w in _divisors(facts["width"]) for h in _divisors(facts["height"])]
    fitting = [pair for pair in pairs if math.prod(pair) <= facts["limit"]] or [(1, 1)]
    width, height = max(fitting, key=lambda pair: (math.prod(pair), pair[0]))
    return {"nearest": [width, height], "nearest_w": width, "nearest_h": height}


def fewer_parts(facts: Facts) -> Facts:
    """By what whole factor each part must grow for all to find a core."""
    per_core = {"y": "per_core_M", "x": "per_core_N"}.get(facts.get("axis", ""))
    return {"factor": math.ceil(facts["parts"] / max(1, facts["cores"])), "per_core": per_core}


def smaller_grid(facts: Facts) -> Facts:
    return {"nearest": [min(facts["x"], facts["device_x"]), min(facts["y"], facts["device_y"])]}


def _where_known(work: Callable[[Facts], Facts]) -> Callable[[Facts], Facts]:
    """Old builds print a rule without its figures, and a paste may have lost some."""

    def attempt(facts: Facts) -> Facts:
        try:
            return work(facts)
        except KeyError:
            return {}

    return attempt


WORK = {
    work.__name__: _where_known(work)
    for work in (whole_tiles, nearest_divisor, lower_divisor, smaller_subblock, fewer_parts, smaller_grid)
}
