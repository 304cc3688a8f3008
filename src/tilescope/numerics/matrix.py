"""Matmul on the matrix unit: K blocks, spills and accumulation in L1."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tilescope.chips.formats import TILE
from tilescope.numerics.chain import BLOCK_K, run_chain
from tilescope.numerics.convert import add_in_l1, packed, unpacked
from tilescope.numerics.dest import Dest
from tilescope.numerics.kernels import Floats, as_stack, as_stacks, in_parallel, shares
from tilescope.numerics.lanes import LANES

PRODUCTS_PER_THREAD = 2_000_000
"""Less work than this does not pay for waking a thread."""


@dataclass(frozen=True)
class Blocks:
    """How K is cut, and where the running sum waits between blocks."""

    tiles: int
    data_format: str
    l1_accumulate: bool = False
    all_through_l1: bool = False
    """With a fused bias the last block is added in L1 too, instead of continuing in dest."""


@dataclass(frozen=True)
class _Share:
    """The part of a matmul that one thread does."""

    mode: Dest
    phases: int
    blocks: Blocks | None
    origin: tuple[int, int, int]
    """The seed, and the first z and column of this part, which stochastic rounding counts from."""

    def fill(self, in0: Floats, in1: Floats, dest: Floats) -> None:
        doubts = self._in_blocks(in0, in1, dest, integer=False)
        if not np.count_nonzero(doubts):
            return
        if self.mode.stochastic:  # A row's random numbers depend on its place.
            self._in_blocks(in0, in1, dest, integer=True)
            return
        for z in np.flatnonzero(doubts.any(axis=(1, 2))):
            rows = np.flatnonzero(doubts[z])
            again = np.empty((1, len(rows), dest.shape[2]), np.float32)
            self._in_blocks(as_stack(in0[z % len(in0), rows]), in1[z % len(in1), None], again, integer=True)
            dest[z, rows] = again[0]

    def _in_blocks(self, in0: Floats, in1: Floats, dest: Floats, *, integer: bool) -> NDArray[np.int32]:
        doubts = np.zeros((*dest.shape[:2], 1), np.int32)
        blocks, held, inner = self.blocks, self.mode.data_format, in0.shape[2]

        def chain(start: int, stop: int, out: Floats, *, resume: bool, **in_l1: int) -> None:
            stacks = in0[:, :, start:stop], in1[:, start:stop], out
            numbers = self.phases, resume, *self.origin, start
            run_chain(stacks, doubts, self.mode, numbers, integer=integer, **in_l1)

        def reload(data_format: str) -> None:
            if data_format != held:
                dest[...] = unpacked(dest, data_format, held)

        if (
            not blocks
            or blocks.tiles * TILE >= inner
            or (blocks.data_format == held and not blocks.l1_accumulate)
        ):
            chain(0, inner, dest, resume=False)
            return doubts
        if blocks.data_format == held and (block_k := blocks.tiles * TILE) <= BLOCK_K:
            # Small blocks are added while they are still in the CPU's registers.
            l1_until = inner if blocks.all_through_l1 else inner - block_k
            chain(0, inner, dest, resume=False, block_k=block_k, l1_until=l1_until)
            return doubts
        partial = np.empty(dest.shape, np.float32)
        for start in range(0, inner, blocks.tiles * TILE):
            stop = start + blocks.tiles * TILE
            last = stop >= inner
            in_l1 = blocks.l1_accumulate and start > 0 and (blocks.all_through_l1 or not last)
            resume, out = start > 0 and not in_l1, partial if in_l1 else dest
            if resume:
                reload(blocks.data_format)
            chain(start, stop, out, resume=resume)
            if blocks.data_format != held and (in_l1 or not last):
                packed(out, blocks.data_format, in_place=True)
            if in_l1:
                add_in_l1(dest, partial, blocks.data_format)
            if in_l1 and last:
                reload(blocks.data_format)
        return doubts


def exact_matmul(
    in0: Floats, in1: Floats, mode: Dest, phases: int, blocks: Blocks | None = None, *, seed: int = 0
) -> Floats:
    """The contents of dest after `in0 @ in1`. The operands are as the source registers hold them."""
    outer, left, right = as_stacks(in0, in1)
    depth, (rows, inner), cols = math.prod(outer), left.shape[1:], right.shape[2]
    dest = np.empty((depth, rows, cols), np.float32)
    if dest.size == 0 or inner == 0:
        return np.zeros((*outer, rows, cols), np.float32)

    def work(share: tuple[slice, slice]) -> None:
        zs, columns = share
        stacks = left[zs] if len(left) > 1 else left, (right[zs] if len(right) > 1 else right)[:, :, columns]
        _Share(mode, phases, blocks, (seed, zs.start, columns.start)).fill(*stacks, dest[zs, :, columns])

    most = depth * rows * inner * max(cols, LANES) * phases // PRODUCTS_PER_THREAD
    by_depth, by_columns = shares(depth, 1, most), shares(cols, LANES, most)
    if len(by_depth) >= len(by_columns) and (depth % len(by_depth) == 0 or depth * LANES > cols):
        in_parallel(work, [(zs, slice(0, cols)) for zs in by_depth])
    else:
        in_parallel(work, [(slice(0, depth), columns) for columns in by_columns])
    return dest.reshape(*outer, rows, cols)
