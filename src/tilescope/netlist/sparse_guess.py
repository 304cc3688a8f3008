"""What a sparse matmul of someone else's netlist picks, which the file does not say.

The file gives the sizes, the taps (in the TMs of the op that reads it) and the count of distinct tiles. A
convolution of a square image that gives all three is taken to be the one. Otherwise the rows are taken to
be spread evenly, as they are in a reshape.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.netlist.picker import NOTHING, Picker, WindowAxis, window_picker
from tilescope.netlist.sparse import Sparsity, stored_tiles
from tilescope.netlist.types import Netlist, transformed

_WIDEST_KERNEL = 16
_MOST_ROW_TILES = 2**15
"""No real op is as tall, and a guess would take long."""


def guess_sparsities(netlist: Netlist) -> dict[str, Sparsity]:
    """By op name, for the sparse matmuls that have none. Those whose sizes make no sense are left out."""
    unknown = [op for op in netlist.ops() if op.is_sparse and op.sparsity is None and len(op.inputs) > 1]
    if not unknown:
        return {}
    shapes = {op.name: op.shape for op in netlist.ops()}
    shapes |= {name: queue.shape for name, queue in netlist.queues.items()}
    taps, guesses = _taps_read(netlist), {}
    for op in unknown:
        activations = transformed(shapes[op.inputs[1].source], op.inputs[1].tms)
        steps = max(1, op.block.t // max(1, activations.z))
        rows, inner = steps * op.shape.rows, op.m_k * op.u_kt
        if 0 < rows <= _MOST_ROW_TILES and 0 < inner <= _MOST_ROW_TILES:
            own_taps = taps.get(op.name, 1)
            stated = op.attributes.get("num_sparse_tiles")
            split = op.grid[0], steps, stated if isinstance(stated, int) else 0
            guesses[op.name] = _guess(rows, inner, 1 if rows % own_taps else own_taps, *split)
    return guesses


def _taps_read(netlist: Netlist) -> dict[str, int]:
    """A convolution's matmul slices its input's rows and lays the taps side by side. Pooling reduces them."""
    taps = {}
    for op in netlist.ops():
        if op.is_sparse or not op.inputs:
            continue
        operand = op.inputs[0]
        queue = netlist.queues.get(operand.source)
        kinds = [tm.kind for tm in operand.tms]
        if kinds[:2] == ["vslice", "hstack"]:
            count = operand.tms[1].factor
        elif op.type == "reduce" and kinds[:1] == ["vslice"]:
            count = op.attributes.get("z", 1)
        else:
            continue
        taps[queue.source if queue else operand.source] = max(1, count)
    return taps


@lru_cache(maxsize=512)
def _guess(rows: int, inner: int, taps: int, grid_rows: int, steps: int, stated_tiles: int) -> Sparsity:
    interleaved = steps > 1 and taps > 1 and rows // taps % (grid_rows * steps) == 0

    def shared_out(picker: Picker) -> Sparsity:
        return Sparsity(picker, grid_rows, steps, interleaved)

    nearest: list[tuple[int, Sparsity]] = []
    for axes in _square_convolutions(rows // taps, inner, taps):
        sparsity = shared_out(window_picker(axes))
        if stored_tiles(sparsity) == stated_tiles:
            return sparsity
        nearest.append((abs(stored_tiles(sparsity) - stated_tiles), sparsity))
    if taps > 1 and nearest:
        return min(nearest, key=lambda pair: pair[0])[1]
    return shared_out(_evenly_spread(rows // taps, inner, taps))


def _sides(tiles: int) -> range:
    """Of the squares whose pixels fill this many tiles, largest first."""
    return range(math.isqrt(tiles * TILE), math.isqrt((tiles - 1) * TILE), -1)


def _square_convolutions(out_tiles: int, in_tiles: int, taps: int) -> Iterator[tuple[WindowAxis, WindowAxis]]:
    """With a square kernel, or with one row of a kernel, as in a fractured convolution. Likeliest first."""
    kernel = math.isqrt(taps)
    for side in _sides(in_tiles):
        for out_side in _sides(out_tiles):
            stride = max(1, round(side / out_side))
            whole = [(axis, axis) for axis in _slides(side, out_side, kernel, stride) if kernel**2 == taps]
            rows = [
                (axis._replace(kernel=1, pad_before=axis.pad_before - row), axis)
                for axis in _slides(side, out_side, taps, stride)
                for row in range(taps if 1 < taps <= _WIDEST_KERNEL else 0)
            ]
            # Models hardly ever slide an even kernel by one pixel. Prestriding does, and is then fractured.
            yield from rows + whole if kernel % 2 == 0 and stride == 1 else whole + rows


def _slides(side: int, out_side: int, kernel: int, stride: int) -> Iterator[WindowAxis]:
    """With the usual padding or with none, where that gives an output of this size."""
    for before, after in dict.fromkeys([(kernel // 2, (kernel - 1) // 2), (0, 0)]):
        if (side + before + after - kernel) // stride + 1 == out_side:
            yield WindowAxis(side, out_side, kernel, stride, before)


def _evenly_spread(out_tiles: int, in_tiles: int, taps: int) -> Picker:
    """Each tap is shifted by a row from the one before, so that it straddles tiles as a real one does."""
    shifts = np.arange(taps)[:, None] - taps // 2
    sources = np.arange(out_tiles * TILE) * in_tiles // out_tiles + shifts
    return Picker(np.where((sources >= 0) & (sources < in_tiles * TILE), sources, NOTHING), in_tiles * TILE)
