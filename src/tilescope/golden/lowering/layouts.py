"""How an ONNX tensor lies in the three-dimensional array of a node, and which TMs rearrange it.

Reshapes and transposes cost nothing when they are met. They pile up in a `Layout`, and the op that
reads the tensor asks for the netlist TMs that come to the same thing.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.golden.ir.evaluate import rearrange
from tilescope.golden.ir.graph import Array, Dims, Shape, in_tiles
from tilescope.netlist import Tm


def as_matrices(shape: Sequence[int]) -> Shape:
    padded = (1, 1, *shape)
    return math.prod(padded[:-2]), padded[-2], padded[-1]


@dataclass(frozen=True)
class LayoutStep:
    kind: Literal["reshape", "permute", "expand", "crop"]
    shape: Dims
    order: Dims = ()


@dataclass(frozen=True)
class Layout:
    stored: Dims
    steps: tuple[LayoutStep, ...] = ()

    @property
    def shape(self) -> Dims:
        return self.steps[-1].shape if self.steps else self.stored

    def _then(self, step: LayoutStep) -> Layout:
        return replace(self, steps=(*self.steps, step))

    def reshape(self, shape: Sequence[int]) -> Layout:
        if self.steps and self.steps[-1].kind == "reshape":
            return replace(self, steps=self.steps[:-1]).reshape(shape)
        return self if tuple(shape) == self.shape else self._then(LayoutStep("reshape", tuple(shape)))

    def permute(self, order: Sequence[int]) -> Layout:
        if self.steps and self.steps[-1].kind == "permute":
            combined = [self.steps[-1].order[axis] for axis in order]
            return replace(self, steps=self.steps[:-1]).permute(combined)
        shape = tuple(self.shape[axis] for axis in order)
        moved = [axis for axis in order if self.shape[axis] != 1]
        if moved == sorted(moved):
            return self.reshape(shape)
        return self._then(LayoutStep("permute", shape, tuple(order)))

    def expand(self, shape: Sequence[int]) -> Layout:
        same = math.prod(shape) == math.prod(self.shape)
        return self.reshape(shape) if same else self._then(LayoutStep("expand", tuple(shape)))

    def undo(self, other: Layout) -> Layout:
        """From `other`'s shape back to how it is stored. It must hold only reshapes and permutes."""
        result, shapes_before = self, [other.stored, *(step.shape for step in other.steps)]
        for step, before in reversed(list(zip(other.steps, shapes_before, strict=False))):
            result = result.permute(inverse(step.order)) if step.kind == "permute" else result.reshape(before)
        return result

    def apply(self, array: Array) -> Array:
        array = array.reshape(self.stored)
        for step in self.steps:
            if step.kind == "reshape":
                array = array.reshape(step.shape)
            elif step.kind == "permute":
                array = array.transpose(step.order)
            elif step.kind == "expand":
                array = np.broadcast_to(array, step.shape)
            else:
                array = array[tuple(map(slice, step.shape))]
        return array

    def positions(self) -> Array:
        """Where each value is stored."""
        return self.apply(np.arange(math.prod(self.stored), dtype=np.int32))


def inverse(order: Sequence[int]) -> Dims:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


@lru_cache(maxsize=4096)
def without_repeats(layout: Layout) -> Layout:
    """Crop to a size of one each axis that only repeats, since an edge can broadcast it."""
    if all(step.kind != "expand" for step in layout.steps):
        return layout
    if all(step.kind != "expand" for step in layout.steps[:-1]):  # The shapes tell, and a weight may be huge.
        before = replace(layout, steps=layout.steps[:-1]).shape
        return layout._then(LayoutStep("crop", (1,) * (len(layout.shape) - len(before)) + before))
    positions = layout.positions()
    for axis in range(positions.ndim):
        first = positions[(slice(None),) * axis + (slice(1),)]
        if positions.strides[axis] == 0 or (positions == first).all():
            positions = first
    return Layout(layout.stored, (*layout.steps, LayoutStep("crop", positions.shape)))


@lru_cache(maxsize=4096)
def find_tms(layout: Layout) -> tuple[Tm, ...] | None:
    """The fewest TMs that do what a layout does between two 3-D shapes, or None if there are none."""
    if math.prod(layout.shape) != math.prod(layout.stored):
        return None
    only_reshapes = all(step.kind == "reshape" for step in layout.steps)
    if not layout.steps or (only_reshapes and as_matrices(layout.stored) == as_matrices(layout.shape)):
        return ()
    stored, wanted = Layout(layout.stored).positions(), layout.positions()
    for tms in _candidates(as_matrices(layout.stored), as_matrices(layout.shape)):
        if np.array_equal(rearrange(stored, tms), wanted):
            return tms
    return None


def _candidates(start: Shape, goal: Shape) -> Iterator[tuple[Tm, ...]]:
    """A transpose or none, then the slices and stacks that reach the goal's rows and columns."""
    for turned, rows_first in itertools.product((False, True), repeat=2):
        rows, cols = (start[2], start[1]) if turned else start[1:]
        cuts = [_cut("h", cols, goal[2]), _cut("v", rows, goal[1])]
        tms, z = [Tm("transpose")] if turned else [], start[0]
        for cut in reversed(cuts) if rows_first else cuts:
            if cut is None or (cut.kind.endswith("stack") and z % cut.factor):
                break
            z = z // cut.factor if cut.kind.endswith("stack") else z * cut.factor
            tms += [cut] if cut.factor > 1 else []
        else:
            yield tuple(tms)


def _cut(direction: str, size: int, goal: int) -> Tm | None:
    small, large = sorted((size, goal))
    if size != goal and (large % small or small % TILE):
        return None
    return Tm(direction + ("slice" if size > goal else "stack"), large // small)


def broadcasts(have: Sequence[int], want: Shape) -> tuple[Tm, ...]:
    spread = [
        (axis, tiles) for axis, a, b, tiles in zip("zrc", have, want, in_tiles(want), strict=True) if a != b
    ]
    within = [Tm("tile_broadcast", axis=axis) for axis, _ in spread if axis != "z"]
    return (*within, *(Tm("broadcast", tiles, axis) for axis, tiles in reversed(spread) if tiles > 1))
