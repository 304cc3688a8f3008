"""When a consumer first needs each macro block of its producer, and when it is done with it.

An op works through one input in equal steps: a micro block at a time, or for a matmul a strip of the inner
dimension. All its cores take each step together. Every tile is labelled with the macro block that holds it,
and the labels are put through the edge's tensor manipulations to see which step reads which block.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilescope.netlist.types import Block, Op, Pair, Shape, Tm, transformed

MAX_TILES = 2**22
Labels = NDArray[Any]


class Flow(NamedTuple):
    needed_at: tuple[int, ...]
    """For each macro block, the first step that cannot start without it."""
    done_after: tuple[int, ...]
    """For each macro block, the steps after which neither it nor an earlier one is read."""
    step_tiles: int
    """What one core reads in a step."""


def steps_per_block(op: Op) -> int:
    depth = max(op.attributes.get("z", 1), 1)
    return depth * (op.m_k if op.type == "matmul" else op.block.ublocks)


def flow(producer: Shape, op: Op, index: int) -> Flow | str:
    """The flow into one operand, or in words why it cannot be modelled."""
    if op.is_sparse:
        return "the netlist does not say which strips a sparse matmul reads"
    if op.type in ("splice", "embedding", "topk", "depthwise"):
        return f"the order in which {op.type} ops read is not modelled"
    if op.type == "matmul":
        order = ("rows", "columns", "bias")[min(index, 2)]
    else:
        order = "slices" if op.type == "reduce" else op.ublock_order
    loose = op.fused is not None
    return _flow(producer, op.inputs[index].tms, order, op.grid, op.block, steps_per_block(op), op.m_k, loose)


def even_flow(blocks: int, steps: int) -> Flow:
    """For an edge that cannot be modelled: the blocks are needed at an even pace."""
    return Flow(tuple(block * steps // blocks for block in range(blocks)), (steps,) * blocks, 1)


@lru_cache(maxsize=1024)
def _flow(
    producer: Shape,
    tms: tuple[Tm, ...],
    order: str,
    grid: Pair,
    block: Block,
    per_block: int,
    m_k: int,
    loose: bool,
) -> Flow | str:
    steps = block.t * per_block
    shapes = [transformed(producer, tms[:end]) for end in range(len(tms) + 1)]
    if max(steps, *(shape.tiles for shape in shapes)) > MAX_TILES:
        return f"it carries more than {MAX_TILES:,} tiles"
    try:
        labels = np.broadcast_to(np.arange(producer.z, dtype=np.int32)[:, None, None], producer)
        for tm in tms:
            labels = _moved(labels, tm)
        newest, oldest, step_tiles = _by_step(labels, order, grid, block, per_block, m_k, loose)
    except ValueError:
        return f"a tensor of {'×'.join(map(str, shapes[-1]))} tiles does not match the consumer's blocks"
    blocks = np.arange(producer.z)
    needed_at = np.searchsorted(np.maximum.accumulate(newest), blocks, "left")
    done_after = np.searchsorted(np.minimum.accumulate(oldest[::-1])[::-1], blocks, "right")
    return Flow(tuple(needed_at.tolist()), tuple(done_after.tolist()), step_tiles)


def _moved(labels: Labels, tm: Tm) -> Labels:
    z, rows, cols = labels.shape
    n = tm.factor
    if tm.kind == "transpose":
        return labels.transpose(0, 2, 1)
    if tm.kind == "vslice":
        return labels.reshape(z * n, rows // n, cols)
    if tm.kind == "vstack":
        return labels.reshape(z // n, rows * n, cols)
    if tm.kind == "hslice":
        return labels.reshape(z, rows, n, cols // n).transpose(0, 2, 1, 3).reshape(z * n, rows, cols // n)
    if tm.kind == "hstack":
        return labels.reshape(z // n, n, rows, cols).transpose(0, 2, 1, 3).reshape(z // n, rows, cols * n)
    if tm.kind == "broadcast":
        return np.tile(labels, [n if axis == tm.axis else 1 for axis in "zrc"])
    if tm.kind == "pad":
        return np.pad(labels, ((0, 0), (0, tm.tiles[0]), (0, tm.tiles[1])), mode="edge")
    if tm.kind == "unpad":
        return labels[:, : rows - tm.tiles[0], : cols - tm.tiles[1]]
    return labels


def _by_step(
    labels: Labels, order: str, grid: Pair, block: Block, per_block: int, m_k: int, loose: bool
) -> tuple[Labels, Labels, int]:
    """The newest and the oldest block that each step reads, and its tiles. ValueError if shapes clash."""
    z, rows, cols = labels.shape
    steps = block.t * per_block
    fits = labels.shape == block.over(grid) and per_block == block.ublocks
    read: Labels
    if order == "rows" and z * m_k == steps and rows == grid[0] * block.rows:
        read, cores = labels.transpose(0, 2, 1).reshape(z, m_k, cols // m_k, rows), grid[0]
    elif order == "columns" and z * m_k == steps and cols == grid[1] * block.cols:
        read, cores = labels.reshape(z, m_k, rows // m_k, cols), grid[1]
    elif order in ("r", "c") and fits:
        t, mblock_m, mblock_n, ublock_rt, ublock_ct = block
        split = labels.reshape(t, grid[0], mblock_m, ublock_rt, grid[1], mblock_n, ublock_ct)
        read = split.transpose(0, *((2, 5) if order == "r" else (5, 2)), 1, 3, 4, 6)
        cores = grid[0] * grid[1]
    elif (order in ("slices", "bias") or loose) and z % block.t == 0 and steps % z == 0:
        # Reductions, and fused ops that reduce or broadcast inside, hold a slice for as long as they use it.
        repeats = steps // z
        newest, oldest = (np.repeat(ends, repeats) for ends in (labels.max((1, 2)), labels.min((1, 2))))
        if order == "bias":
            newest[np.arange(steps) % per_block < per_block - 1] = -1
        return newest, oldest, max(rows * cols // (repeats * grid[0] * grid[1]), 1)
    else:
        raise ValueError
    read = read.reshape(steps, -1)
    return read.max(1), read.min(1), read.shape[1] // cores
