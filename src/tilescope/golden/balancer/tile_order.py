"""The order in which cores make and read tiles, followed tile by tile."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache, reduce

import numpy as np

from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.kernels import Intake
from tilescope.golden.balancer.streaming import UNSTREAMED, Stream, edge_tms
from tilescope.golden.balancer.work import Input
from tilescope.netlist import Block, Tm
from tilescope.netlist.flow import Labels, moved

MAX_TILES = 2**21
"""An edge that carries more is not followed tile by tile."""

_BY_CORE = {"r": (1, 4, 0, 2, 5, 3, 6), "c": (1, 4, 0, 5, 2, 3, 6)}
"""Takes a tensor's axes (t, then core, micro block and tile along rows, then along columns) to a core's."""


def _axes(grid: Pair, block: Block) -> tuple[int, ...]:
    return block.t, grid[0], block.mblock_m, block.ublock_rt, grid[1], block.mblock_n, block.ublock_ct


def numbered(grid: Pair, block: Block, order: str) -> Labels:
    """A tensor whose tiles are numbered core by core, in the order in which each core makes them."""
    shape, axes = block.over(grid), _axes(grid, block)
    made = np.arange(shape.tiles, dtype=np.int32).reshape([axes[axis] for axis in _BY_CORE[order]])
    return made.transpose(np.argsort(_BY_CORE[order])).reshape(shape)


def as_read(labels: Labels, tms: Iterable[Tm], intake: Intake, order: str) -> Labels:
    """A row for each reading core, with the labels of the tiles that it takes, in turn."""
    seen = reduce(moved, tms, labels).reshape(_axes(intake.grid, intake.block))
    return seen.transpose(_BY_CORE[order]).reshape(intake.cores, -1)


@lru_cache(maxsize=2**13)
def repeating_tiles(source: Input, stream: Stream, intake: Intake) -> int:
    """For kernel broadcast: the length of the run of tiles that a core reads over and over, or 0."""
    tms = edge_tms(UNSTREAMED, source, stream)
    if source.stored.z > 1 or all(tm.kind != "broadcast" for tm in tms):
        return 0
    if source.stored.tiles == 1:
        return 1
    if source.stored.tiles == source.seen.tiles:
        # Only the streaming repeats it: every slice of the output needs it all.
        return intake.block.tiles if source.seen.z == 1 else 0
    if intake.cores * intake.tiles > MAX_TILES:
        return 0
    labels = np.arange(source.stored.tiles, dtype=np.int32).reshape(source.stored)
    read = as_read(labels, tms, intake, source.order)[0]
    for length in np.flatnonzero(read[1 : intake.block.tiles + 1] == read[0]) + 1:
        if np.array_equal(read[length:], read[:-length]):
            return int(length)
    return len(read) if intake.block.t == 1 else 0
