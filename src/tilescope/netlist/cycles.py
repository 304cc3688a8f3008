"""Kernel cycles for one core and one input, by PyBuda's formulas. They leave out waiting for data."""

from __future__ import annotations

from functools import cache

from tilescope.chips.formats import FIDELITY_PHASES
from tilescope.chips.op_types import DEPTHWISE, MATMUL
from tilescope.netlist import weights
from tilescope.netlist.cycle_model import DEFAULT_MODEL, CycleModel
from tilescope.netlist.sparse_cycles import sparse_cycles
from tilescope.netlist.types import Block, Fused, Op

MAX_CYCLES = 2**30
_ON_MATRIX_UNIT = ("add", "subtract", "multiply")
_WIDTH_FACTOR = {"Float16": 2, "Float16_b": 2, "Float32": 4}
_DEST_DISCOUNT = {(False, False): 1.0, (True, False): 0.5, (False, True): 0.5, (True, True): 0.2}
"""For a fused add, subtract or multiply, by whether it reads dest and whether it writes dest."""


def kernel_cycles(
    op: Op, arch: str, model: CycleModel = DEFAULT_MODEL, *, model_l1_acc: bool = False
) -> int | None:
    """None where there is no model: rare op types, and a sparse matmul without its `sparsity`.

    PyBuda's own estimates ignore L1 accumulation. `model_l1_acc` uses the weights measured with it.
    """
    block = op.block
    cycles: float | None
    if op.is_sparse:
        return op.sparsity and min(sparse_cycles(op, op.sparsity, arch, model), MAX_CYCLES)
    if op.type == MATMUL:
        if not op.m_k:
            return None
        l1_acc = model_l1_acc and bool(op.attributes.get("l1_acc"))
        cycles = _matmul(arch, block, op.m_k, op.u_kt, op, l1_acc)
    elif op.type == DEPTHWISE:
        cycles = op.m_k * block.tiles * op.u_kt * _phases(op) * weights.DEPTHWISE_PHASE or None
    elif op.type == "reduce" and op.attributes.get("dim") == "z":
        per_tile, per_step = weights.REDUCE_Z
        depth = op.attributes.get("z", 1)
        cycles = depth * (block.tiles * per_tile + per_step) if depth > 1 else block.tiles * per_tile
    elif op.fused and model.fused_by_tile:
        cycles = _fused_by_tile(op, op.fused) * model.fused_by_tile
    elif op.type == "fused_op":
        cycles = _fused(op, op.fused, arch) if op.fused else None
    else:
        by_tile = model.unary_by_tile and op.type in weights.UNARY
        cycles = _blockwise(arch, op.type, block, op, by_tile=by_tile)
    return None if cycles is None else min(int(block.t * cycles), MAX_CYCLES)


def ideal_cycles(op: Op, arch: str) -> int | None:
    """For a dense matmul, the time if the matrix unit never paused. Utilisation is this over the estimate."""
    if op.type != MATMUL or op.is_sparse:
        return None
    per_phase = 32 if arch == "grayskull" else 16
    return op.block.t * op.block.tiles * op.m_k * op.u_kt * _phases(op) * per_phase


def _phases(op: Op) -> int:
    return FIDELITY_PHASES[op.fidelity[:5]]  # HiFi2_B takes as long as HiFi2.


def _matmul(arch: str, block: Block, m_k: int, u_kt: int, op: Op, l1_acc: bool) -> float:
    _, mblock_m, mblock_n, ublock_rt, ublock_ct = block
    ublocks = mblock_m * mblock_n
    tiles = ublocks * ublock_rt * ublock_ct
    phases = m_k * tiles * u_kt * _phases(op)
    if arch == "grayskull":
        per_spill, per_ublock, per_phase = weights.GRAYSKULL_MATMUL
        return (m_k - 1) * per_spill + m_k * ublocks * per_ublock + phases * per_phase
    kind = "bfp" if op.out_df.startswith("Bfp") else "int" if op.out_df == "Int32" else "float"
    math, spill, unpack_ublock, unpack_tile = weights.MATMUL[kind, l1_acc]
    unpacking = m_k * ublocks * (unpack_ublock + u_kt * ublock_rt * (1 + ublock_ct) * unpack_tile)
    return phases * math + (m_k - 1) * tiles * spill + unpacking


def _blockwise(arch: str, op_type: str, block: Block, op: Op, *, by_tile: bool = False) -> float | None:
    attributes = op.attributes
    df = op.inputs[0].df if op_type in ("dequantization", "requantization") and op.inputs else op.out_df
    axis = attributes.get("dim" if op_type == "reduce" else "vector", "")
    pair = _block_weights(arch, op_type, df, bool(attributes.get("approximate_mode")), axis)
    if pair is None:
        return None
    return (0 if by_tile else block.ublocks * pair[0]) + block.tiles * pair[1]


@cache
def _block_weights(arch: str, op_type: str, df: str, approx: bool, axis: str) -> tuple[float, float] | None:
    table = weights.GRAYSKULL if arch == "grayskull" else weights.WORMHOLE
    # Kernels that were swept on Wormhole alone count as a nop on Grayskull, as they do in PyBuda.
    if op_type == "datacopy" or (op_type not in table and op_type in weights.WORMHOLE):
        op_type = "nop"
    if op_type not in table:
        return None
    key = op_type
    for variant in ("approx" if approx else "", axis, df):
        if f"{key} {variant}" in table:
            key = f"{key} {variant}"
    per_ublock, per_tile = table[key]
    return per_ublock, per_tile * (_WIDTH_FACTOR.get(df, 1) if op_type in _ON_MATRIX_UNIT else 1)


def _fused(op: Op, fused: Fused, arch: str) -> float | None:
    total = 0.0
    for part in fused.parts:
        block = part.block or op.block
        if part.type == MATMUL:
            total += _matmul(arch, block, part.m_k, part.u_kt, op, False)
            continue
        cycles = _blockwise(arch, part.type, block, op)
        if cycles is None:
            return None
        if part.type in _ON_MATRIX_UNIT:
            cycles *= _DEST_DISCOUNT["dest" in part.inputs, part.output == "dest"]
        total += cycles
    return total


def _fused_by_tile(op: Op, fused: Fused) -> int:
    total = 0
    for part in fused.parts:
        per_tile = weights.FUSED_BY_TILE.get(part.type, weights.FUSED_OTHER_TILE)
        if op.attributes.get("approximate_mode"):
            per_tile = weights.FUSED_BY_TILE.get(f"{part.type} approx", per_tile)
        if part.type in (MATMUL, "multiply"):
            per_tile *= _phases(op)
        products = part.m_k * part.u_kt if part.type == MATMUL else 1
        total += (part.block or op.block).tiles * products * per_tile
    return total
