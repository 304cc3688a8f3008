"""The free cores of one epoch, and where the next rectangle goes."""

from __future__ import annotations

from typing import NamedTuple

from tilescope.golden.balancer.blocks import Pair


class Position(NamedTuple):
    loc: Pair
    transposed: bool
    chip: int = 0


class FreeCores:
    def __init__(self, rows: int, cols: int, *, auto_transpose: bool):
        self._cols = cols
        self._auto_transpose = auto_transpose
        self._taken = [0] * rows
        """A bit for each core of each row."""
        self._row_heights: dict[int, int] = {}
        """By top row, the tallest op that starts there."""

    def take(self, grid: Pair) -> Position | None:
        """The first free rectangle, scanning row by row from the top left."""
        rows, cols = grid
        loc, transposed = self._first_free(rows, cols), False
        if self._auto_transpose and rows > cols and (loc is None or rows > self._row_heights.get(loc[0], 0)):
            turned = self._first_free(cols, rows)
            if turned is not None and (loc is None or turned <= loc):
                loc, transposed, rows, cols = turned, True, cols, rows
        if loc is None:
            return None
        top, left = loc
        for row in range(top, top + rows):
            self._taken[row] |= (2**cols - 1) << left
        self._row_heights[top] = max(rows, self._row_heights.get(top, 0))
        return Position(loc, transposed)

    def _first_free(self, rows: int, cols: int) -> Pair | None:
        window = 2**cols - 1
        for top in range(len(self._taken) - rows + 1):
            taken = 0
            for row in self._taken[top : top + rows]:
                taken |= row
            if taken.bit_count() + cols <= self._cols:
                for left in range(self._cols - cols + 1):
                    if not taken & window << left:
                        return top, left
        return None
