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
from tilescope.golden.ir.evaluate import rearranged_shape
from tilescope.golden.ir.graph import Array, Dims, Shape, in_tiles
from tilescope.netlist import Tm

_PROBES = 1024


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

    def positions(self, indices: Sequence[Array]) -> Array:
        """Where the values at these indices, one array for each axis, are in the flattened stored array."""
        shapes_before = [self.stored, *(step.shape for step in self.steps)]
        for step, before in reversed(list(zip(self.steps, shapes_before, strict=False))):
            if step.kind == "reshape":
                indices = np.unravel_index(_flat(indices, step.shape), before) if before else ()
            elif step.kind == "permute":
                indices = [indices[axis] for axis in inverse(step.order)]
            elif step.kind == "expand":
                kept = indices[len(indices) - len(before) :]
                indices = [index % size for index, size in zip(kept, before, strict=True)]
        return _flat(indices, self.stored)


def _flat(indices: Sequence[Array], shape: Dims) -> Array:
    return np.asarray(np.ravel_multi_index(tuple(indices), shape)) if shape else np.zeros(_PROBES, np.intp)


def _probes(shape: Dims) -> list[Array]:
    """Indices at which to compare two layouts, since a whole tensor may have a billion values.

    Reshapes and transposes move values in regular patterns. Two that differ do so at a large share of all
    indices, so they cannot agree at all of these.
    """
    random = np.random.default_rng(0)
    return [random.integers(size, size=_PROBES) for size in shape]


def heads_first(rank: int) -> Dims:
    """The order that swaps tokens and heads in (..., tokens, heads, width). It is its own inverse.

    Heads that were cut out of a row are within reach of a TM only if they come before the tokens.
    """
    return (*range(rank - 3), rank - 2, rank - 3, rank - 1)


def inverse(order: Sequence[int]) -> Dims:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


@lru_cache(maxsize=4096)
def without_repeats(layout: Layout) -> Layout:
    """Crop to a size of one each axis that only repeats, since an edge can broadcast it."""
    if all(step.kind != "expand" for step in layout.steps):
        return layout
    indices = _probes(layout.shape)
    positions = layout.positions(indices)

    def repeats(axis: int) -> bool:
        at_first = [*indices[:axis], 0 * indices[axis], *indices[axis + 1 :]]
        return np.array_equal(layout.positions(at_first), positions)

    shape = tuple(1 if repeats(axis) else size for axis, size in enumerate(layout.shape))
    return Layout(layout.stored, (*layout.steps, LayoutStep("crop", shape)))


@lru_cache(maxsize=4096)
def find_tms(layout: Layout) -> tuple[Tm, ...] | None:
    """The fewest TMs that do what a layout does between two 3-D shapes, or None if there are none."""
    if math.prod(layout.shape) != math.prod(layout.stored):
        return None
    if not layout.steps:
        return ()
    start, goal = as_matrices(layout.stored), as_matrices(layout.shape)
    if len(layout.shape) != len(goal):
        return None
    indices = _probes(goal)
    wanted = layout.positions(indices)
    for tms in _candidates(start, goal):
        if np.array_equal(_layout_of(tms, start).positions(indices), wanted):
            return tms
    return None


def _layout_of(tms: Sequence[Tm], stored: Shape) -> Layout:
    """What `rearrange` does with these TMs, which cut between tiles."""
    layout = Layout(stored)
    for tm in tms:
        (z, rows, cols), n = layout.shape, tm.factor
        if tm.kind == "transpose":
            layout = layout.permute((0, 2, 1))
        elif tm.kind == "hslice":
            layout = layout.reshape((z, rows, n, cols // n)).permute((0, 2, 1, 3))
        elif tm.kind == "hstack":
            layout = layout.reshape((z // n, n, rows, cols)).permute((0, 2, 1, 3))
        layout = layout.reshape(rearranged_shape((z, rows, cols), [tm]))
    return layout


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
