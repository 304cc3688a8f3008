"""Kernel cycles of a sparse matmul, by PyBuda's two formulas."""

from __future__ import annotations

import numpy as np

from tilescope.chips.formats import FIDELITY_PHASES
from tilescope.netlist import weights
from tilescope.netlist.cycle_model import CycleModel
from tilescope.netlist.sparse import NonZeros, Sparsity, non_zeros, waiting_share
from tilescope.netlist.types import Op


def sparse_cycles(op: Op, sparsity: Sparsity, arch: str, model: CycleModel) -> int:
    """For one core and one input."""
    cores = non_zeros(sparsity, op.block.ublock_rt, op.u_kt)
    # The picker serves again for each slice of columns and each image. The first formula overlooks that.
    uses = 1 if model.first_sparse_formula else op.block.t // sparsity.steps
    if model.sparse_counts == "slowest" and not model.first_sparse_formula:
        charged = [NonZeros(*(count * uses for count in core)) for core in cores if core.tiles] or [cores[0]]
    else:
        sharers = 1 if model.sparse_counts == "total" else len(cores)
        charged = [NonZeros(*(max(1, sum(counts) * uses // sharers) for counts in zip(*cores, strict=True)))]
    cycles = max(cycles_for(op, counts, arch, first_formula=model.first_sparse_formula) for counts in charged)
    return int(cycles * (1 + waiting_share(sparsity, op.u_kt))) if model.sparse_waiting else cycles


def cycles_for(op: Op, counts: NonZeros, arch: str, *, first_formula: bool = False) -> int:
    """For a core with these non-zeros. The second formula serves only the cases that it was measured on."""
    measured_formats = ("Bfp8", "Bfp8_b") if op.fidelity == "LoFi" else ("Float16", "Float16_b")
    if arch == "wormhole_b0" and op.out_df in measured_formats and not first_formula:
        return _by_stage(op, counts)
    return _by_tiles(op, counts.tiles, arch)


def _measured_at(sizes: tuple[int, ...], size: int) -> int:
    return max(each for each in sizes if each <= size)


def _by_stage(op: Op, counts: NonZeros) -> int:
    """Decode, multiply, reload and pack, each with a time measured at the next smaller block shape."""
    block = op.block
    shape = _measured_at((1, 2, 4, 8), block.ublock_rt), _measured_at((1, 2, 4, 8), block.ublock_ct)
    table = weights.SPARSE_LOFI if op.fidelity == "LoFi" else weights.SPARSE_HIFI2
    depth = weights.SPARSE_U_KTS.index(_measured_at(weights.SPARSE_U_KTS, op.u_kt))
    multiply, reload, pack = (stage[depth] for stage in table.get(shape, table[2, 4]))
    per_ublock, per_strip = weights.SPARSE_DECODE
    decoding = (counts.strips * block.mblock_m + counts.ublocks) * per_ublock + counts.strips * per_strip
    # In float32, as PyBuda has it, since the product is then truncated.
    slowdown = np.float32(weights.SPARSE_FIDELITY.get(op.fidelity, 1))
    multiplying = int(np.float32(counts.tiles * block.cols * multiply) * slowdown)
    reloading = counts.ublocks * block.ublock_rt * block.cols * reload if op.m_k > 1 else 0
    return decoding + multiplying + reloading + block.t * block.tiles * pack


def _by_tiles(op: Op, tiles: int, arch: str) -> int:
    """It knows only the count of tiles, and guesses that of micro blocks from it."""
    block, weight = op.block, weights.SPARSE_BY_TILES
    full = tiles // (block.t * block.ublock_tiles)
    visited = max(block.t * op.m_k * block.mblock_m, full)
    reloaded = full + (block.t * block.mblock_m if op.m_k > 1 else 0)
    per_column_of_ublocks = (
        visited * weight.wait
        + reloaded * weight.reload * (1 + block.ublock_tiles)
        + (visited - full) * weight.pack
        + tiles * weight.decode_tile
    )
    per_phase = weight.grayskull_phase if arch == "grayskull" else weight.phase
    return (
        tiles * block.cols * per_phase * FIDELITY_PHASES[op.fidelity[:5]]
        + block.mblock_n * per_column_of_ublocks
        + 2 * (block.t * block.tiles * weight.pack + tiles * weight.decode_tile)
        + (visited + full) * weight.decode_ublock
    )
