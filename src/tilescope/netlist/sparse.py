"""How a sparse matmul's tiles fall to rows of cores and steps of t, and what each core then holds and does.

A strip is `u_kt` columns of the picker's tiles within one step. A core skips the strips and micro blocks in
which it has no value, so its time depends on how many of each are not zero.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.netlist.picker import Indices, Picker

_INDEX_BITS = 16
"""An index names a stored tile, and a row and a column within a micro block."""
_MOST_STORED_TILES, _MOST_UBLOCK_ROWS = 4096, 8192
_INDEX_TILE_BYTES = 4 * TILE * TILE
_STRIP_HEADER_BYTES, _INDEX_BYTES = 6, 2


class Sparsity(NamedTuple):
    """A picker, as one op shares it out."""

    picker: Picker
    grid_rows: int
    steps: int = 1
    """The slices of rows that follow one another in t."""
    interleaved: bool = False
    """Each core makes every tap of its pixels, which is how a convolution streams. Else taps stay whole."""

    @property
    def block_rows(self) -> int:
        return self.picker.row_tiles // (self.grid_rows * self.steps)


class NonZeros(NamedTuple):
    tiles: int
    ublocks: int
    strips: int


@lru_cache(maxsize=128)
def _made_rows(picker: Picker, interleaved: bool) -> Indices:
    """For each of the picker's tiles, its row's place in the order in which the rows are made."""
    if not interleaved:
        return picker.tiles.rows
    tap, row_in_tap = np.divmod(picker.tiles.rows, picker.row_tiles // picker.taps)
    return np.asarray(row_in_tap * picker.taps + tap)


def _by_core(sparsity: Sparsity, by_row: Indices) -> Indices:
    """Values for each row, or for each group of rows, by row of cores and then by step."""
    return by_row.reshape(sparsity.steps, sparsity.grid_rows, -1).swapaxes(0, 1)


@lru_cache(maxsize=2048)
def _blocks_in_use(picker: Picker, interleaved: bool, height: int, width: int) -> Indices:
    """With the picker cut into blocks of this many tiles, how many in each row of blocks are not zero."""
    across = picker.inner_tiles // width
    blocks = np.sort(_made_rows(picker, interleaved) // height * across + picker.tiles.cols // width)
    distinct = blocks[np.r_[True, blocks[1:] != blocks[:-1]]]
    return np.bincount(distinct // across, minlength=picker.row_tiles // height)


@lru_cache(maxsize=16384)
def non_zeros(sparsity: Sparsity, ublock_rt: int, u_kt: int) -> tuple[NonZeros, ...]:
    """For each row of cores, over all steps."""
    counts = (
        _by_core(sparsity, _blocks_in_use(sparsity.picker, sparsity.interleaved, *size)).sum(axis=(1, 2))
        for size in ((1, 1), (ublock_rt, u_kt), (sparsity.block_rows, u_kt))
    )
    return tuple(map(NonZeros, *(each.tolist() for each in counts)))


@lru_cache(maxsize=4096)
def stored_tiles(sparsity: Sparsity) -> int:
    """`num_sparse_tiles`: the distinct tiles of the row of cores with the most, and the tile of zeros."""
    held = np.zeros((sparsity.grid_rows, sparsity.picker.distinct_tiles), bool)
    cores = _made_rows(sparsity.picker, sparsity.interleaved) // sparsity.block_rows % sparsity.grid_rows
    held[cores, sparsity.picker.tiles.contents] = True
    return int(held[:, 1:].sum(axis=1).max()) + 1


@lru_cache(maxsize=4096)
def index_tiles(sparsity: Sparsity, ublock_rt: int, u_kt: int) -> int:
    """`num_index_tiles`: a header for each strip and step, and an index for the rest."""
    most_bytes = max(
        _STRIP_HEADER_BYTES * (core.strips + sparsity.steps) + _INDEX_BYTES * (core.ublocks + core.tiles)
        for core in non_zeros(sparsity, ublock_rt, u_kt)
    )
    return -(-most_bytes // _INDEX_TILE_BYTES)


def index_bits(sparsity: Sparsity, ublock_rt: int) -> tuple[int, int]:
    """`sparse_tile_ptr_bits` and `sparse_ublock_idx_bits`."""
    distinct = sparsity.picker.distinct_tiles
    return distinct.bit_length(), max(distinct, sparsity.block_rows // ublock_rt).bit_length()


def largest_encodable_u_kt(sparsity: Sparsity, ublock_rt: int) -> int:
    """What the bits left in an index can count. 0 if the picker cannot be encoded at all."""
    if sparsity.picker.distinct_tiles > _MOST_STORED_TILES:
        return 0
    if sparsity.block_rows // ublock_rt > _MOST_UBLOCK_ROWS:
        return 0
    spare_bits = _INDEX_BITS - index_bits(sparsity, ublock_rt)[0] - (ublock_rt - 1).bit_length()
    return 1 << spare_bits if spare_bits > 0 else 0


@lru_cache(maxsize=128)
def _columns_by_row(picker: Picker, interleaved: bool) -> tuple[Indices, Indices]:
    has_value = picker.tiles.contents > 0
    rows, cols = _made_rows(picker, interleaved)[has_value], picker.tiles.cols[has_value]
    first, last = np.full(picker.row_tiles, picker.inner_tiles), np.full(picker.row_tiles, -1)
    np.minimum.at(first, rows, cols)
    np.maximum.at(last, rows, cols)
    return first, last


def column_ranges(sparsity: Sparsity) -> tuple[Indices, Indices]:
    """The first and last column of tiles with a value, by core and step. The last is -1 if there is none."""
    first, last = _columns_by_row(sparsity.picker, sparsity.interleaved)
    return _by_core(sparsity, first).min(axis=2), _by_core(sparsity, last).max(axis=2)


@lru_cache(maxsize=4096)
def streamable_u_kts(sparsity: Sparsity) -> tuple[int, ...]:
    """The strip widths under which no step needs a strip that the step before it has let go, ascending."""
    first, last = column_ranges(sparsity)
    cores, steps = np.nonzero(last >= 0)
    same_core = cores[:-1] == cores[1:]
    ends, starts = last[cores, steps][:-1][same_core], first[cores, steps][1:][same_core]
    inner = sparsity.picker.inner_tiles
    widths = np.flatnonzero(inner % np.arange(1, inner + 1) == 0)[:, None] + 1
    return tuple(widths[(ends // widths <= starts // widths).all(axis=1), 0].tolist())


@lru_cache(maxsize=4096)
def waiting_share(sparsity: Sparsity, u_kt: int) -> float:
    """The part of the strips that some row of cores lets pass, before its first or after its last."""
    if sparsity.grid_rows == 1 or not sparsity.interleaved:
        return 0.0
    first, last = column_ranges(sparsity)
    works = (last >= 0).any(axis=1)
    m_k = sparsity.picker.inner_tiles // u_kt
    latest_start = first.min(axis=1)[works].max(initial=0) // u_kt
    earliest_end = last.max(axis=1)[works].min(initial=m_k * u_kt - 1) // u_kt
    return float(max(latest_start, m_k - 1 - earliest_end) / m_k)
