"""Cutting one core's share of a tensor into macro and micro blocks."""

from __future__ import annotations

import math
from functools import lru_cache

from tilescope.netlist import Block
from tilescope.netlist.types import Pair as Pair


@lru_cache(maxsize=4096)
def divisors(number: int) -> tuple[int, ...]:
    """In rising order."""
    low = [factor for factor in range(1, math.isqrt(number) + 1) if number % factor == 0]
    return tuple(sorted({*low, *(number // factor for factor in low)}))


def largest_divisor(number: int, limit: int) -> int:
    """The largest that is not above `limit`, which must be at least 1."""
    return next(factor for factor in reversed(divisors(number)) if factor <= limit)


def is_smooth(number: int) -> bool:
    """Whether it has no prime factor above 10, so that a grid can take any of its factors."""
    for prime in (2, 3, 5, 7):
        while number % prime == 0:
            number //= prime
    return number == 1


def dest_tiles(acc_format: str) -> int:
    """A micro block lives in half of the dest register."""
    return 4 if acc_format in ("Float32", "Int32") else 8


@lru_cache(maxsize=4096)
def ublock(rows: int, cols: int, limit: int) -> Pair:
    """The largest micro block within `limit` tiles, the wider on a tie."""
    heights, widths = divisors(largest_divisor(rows, limit)), divisors(largest_divisor(cols, limit))
    shapes = [(height, width) for height in heights for width in widths if height * width <= limit]
    return max(shapes, key=lambda shape: (shape[0] * shape[1], shape[1]))


def legacy_ublock(rows: int, cols: int, limit: int, order: str) -> Pair:
    """Powers of two, at most 2 by 4. Columns are served first unless the micro blocks go by column."""
    height, width = math.gcd(rows, 2), math.gcd(cols, 4)
    if order == "c":
        return height, min(width, limit // height)
    return min(height, limit // width), width


def block_of(t: int, rows: int, cols: int, micro: Pair) -> Block:
    return Block(t, rows // micro[0], cols // micro[1], *micro)
