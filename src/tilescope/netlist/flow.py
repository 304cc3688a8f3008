"""When a consumer first needs each macro block of its producer, and when it is done with it.

An op works through one input in equal steps: a micro block at a time, or for a matmul a strip of the inner
dimension. All its cores take each step together. Every tile is labelled with the macro block that holds it,
and the labels are put through the edge's tensor manipulations to see which step reads which block.
"""

from __future__ import annotations

from bisect import bisect_right
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilescope.chips.op_types import DEPTHWISE, MATMUL
from tilescope.netlist.types import Block, Op, Pair, Shape, Tm, transformed

MAX_TILES = 2**22
Labels = NDArray[Any]


class Flow(NamedTuple):
    needed_at: tuple[int, ...]
    """For each macro block, the first step that cannot start without it."""
    done_after: tuple[int, ...]
    """For each macro block, the reads after which neither it nor an earlier one is read again."""
    read_tiles: int
    """What one core takes in a read."""
    pace: tuple[int, ...] = ()
    """The steps after which each read is over. Empty for an operand that is read once in every step."""

    def steps_for(self, reads: int, steps_per_input: int) -> int:
        """The steps that it takes to get through this many reads, over however many inputs."""
        if not self.pace or reads <= 0:
            return reads
        inputs, last = divmod(reads - 1, len(self.pace))
        return inputs * steps_per_input + self.pace[last]

    def reads_in(self, steps: int) -> int:
        """The reads that are over after this many steps of one input."""
        return bisect_right(self.pace, steps) if self.pace else steps


def steps_per_block(op: Op) -> int:
    depth = max(op.attributes.get("z", 1), 1)
    return depth * (op.m_k if op.type in (MATMUL, DEPTHWISE) else op.block.ublocks)


def flow(producer: Shape, op: Op, index: int) -> Flow | str:
    """The flow into one operand, or in words why it cannot be modelled."""
    if op.is_sparse:
        return _sparse_flow(producer, op, index)
    if op.type == "splice":
        return _splice_flow(producer, op, index)
    if op.type in ("embedding", "topk"):
        return f"the order in which {op.type} ops read is not modelled"
    if op.type in (MATMUL, DEPTHWISE):
        order = ("rows", "columns", "bias")[min(index, 2)]
    else:
        order = "slices" if op.type == "reduce" else op.ublock_order
    tms, is_fused = op.inputs[index].tms, op.fused is not None
    return _flow(producer, tms, order, op.grid, op.block, steps_per_block(op), op.m_k, is_fused)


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
    is_fused: bool,
) -> Flow | str:
    steps = block.t * per_block
    shapes = [transformed(producer, tms[:end]) for end in range(len(tms) + 1)]
    if max(steps, *(shape.tiles for shape in shapes)) > MAX_TILES:
        return f"it carries more than {MAX_TILES:,} tiles"
    try:
        labels = np.broadcast_to(np.arange(producer.z, dtype=np.int32)[:, None, None], producer)
        for tm in tms:
            labels = moved(labels, tm)
        newest, oldest, read_tiles = _by_step(labels, order, grid, block, per_block, m_k, is_fused)
    except ValueError:
        return f"a tensor of {'×'.join(map(str, shapes[-1]))} tiles does not match the consumer's blocks"
    blocks = np.arange(producer.z)
    needed_at = np.searchsorted(np.maximum.accumulate(newest), blocks, "left")
    done_after = np.searchsorted(np.minimum.accumulate(oldest[::-1])[::-1], blocks, "right")
    return Flow(tuple(needed_at.tolist()), tuple(done_after.tolist()), read_tiles)


def _sparse_flow(producer: Shape, op: Op, index: int) -> Flow | str:
    """It reads each strip of its activations once, over all its slices of rows, and here at an even pace."""
    tms = op.inputs[index].tms
    matrices = transformed(producer, tms).z
    if index != 1 or min(matrices, op.m_k) < 1 or op.block.t % matrices:
        return "the sparse matmul's shapes do not add up"
    plain = _flow(producer, tms, "columns", op.grid, op.block._replace(t=matrices), op.m_k, op.m_k, False)
    if isinstance(plain, str):
        return plain
    slices, (matrix, strip) = op.block.t // matrices, np.divmod(np.arange(matrices * op.m_k), op.m_k)
    due = (matrix * slices + strip * slices // op.m_k) * op.m_k + strip
    needed_at = np.append(due, op.block.t * op.m_k)[list(plain.needed_at)]
    return plain._replace(needed_at=tuple(needed_at.tolist()), pace=tuple((due + 1).tolist()))


def _splice_flow(producer: Shape, op: Op, index: int) -> Flow | str:
    """A splice visits its inputs in turn, and each micro block that it takes is a step.

    Those that it skips are reads too, since they must arrive in order, but they take no step.
    """
    mismatch = "the splice's attributes do not add up to its shapes"
    spans = [op.attributes.get(f"input{each}") for each in range(len(op.inputs))]
    if not all(map(_is_span, spans)):
        return mismatch
    tms, block, steps = op.inputs[index].tms, op.block, op.block.t * steps_per_block(op)
    unit = block.ublocks if op.attributes.get("granularity") == "t" else 1
    lengths = [span[1] * unit for span in spans if span]
    skip, length, stride = (count * unit for count in spans[index] or ())
    z, rows, cols = transformed(producer, tms)
    height, width = op.grid[0] * block.ublock_rt, op.grid[1] * block.ublock_ct
    own = block._replace(t=z, mblock_m=rows // height, mblock_n=cols // width)
    reads = own.t * own.ublocks
    if min(own) < 1 or steps % sum(lengths) or reads != steps // sum(lengths) * (skip + stride):
        return mismatch
    plain = _flow(producer, tms, op.ublock_order, op.grid, own, own.ublocks, 0, False)
    if isinstance(plain, str):
        return plain
    visit, place = np.divmod(np.arange(reads), skip + stride)
    start = visit * sum(lengths) + sum(lengths[:index])
    pace = start + np.clip(place - skip + 1, 0, length)
    # What follows the part that is taken holds up nothing before the next visit.
    due = np.where(place < skip + length, start + np.maximum(place - skip, 0), start + sum(lengths))
    needed_at = np.append(np.minimum(due, steps), steps)[list(plain.needed_at)]
    return plain._replace(needed_at=tuple(needed_at.tolist()), pace=tuple(pace.tolist()))


def _is_span(value: Any) -> bool:
    """How much to skip, how much to take, and how far it is from there to the end of the visit."""
    is_triple = isinstance(value, list) and [type(count) for count in value] == [int] * 3
    return is_triple and value[0] >= 0 and 0 < value[1] <= value[2]


def moved(labels: Labels, tm: Tm) -> Labels:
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
    labels: Labels, order: str, grid: Pair, block: Block, per_block: int, m_k: int, is_fused: bool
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
    elif (order in ("slices", "bias") or is_fused) and z % block.t == 0 and steps % z == 0:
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
