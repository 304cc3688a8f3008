"""What one core runs, given an op's grid and streaming: a netlist op with no name or place yet."""

from __future__ import annotations

from typing import Any

from tilescope.chips.formats import TILE
from tilescope.golden.balancer.blocks import Pair, block_of, dest_tiles, legacy_ublock, ublock
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.work import Input, SubOp, Work
from tilescope.golden.ir.kinds import KINDS
from tilescope.netlist import Block, Fused, FusedPart, Op, Operand


def kernel(work: Work, grid: Pair, stream: Pair, rules: Rules) -> Op:
    """A matmul starts with `u_kt` 1, which takes the least L1."""
    rows, cols = work.shape.rows // (grid[0] * stream[0]), work.shape.cols // (grid[1] * stream[1])
    attributes = dict(work.attributes)
    joined = attributes["dim"] if work.type == "splice" else ""
    order = "c" if joined == "c" else "r"
    # A splice takes whole micro blocks from each input, so they are one tile thick where the inputs meet.
    free = (1 if joined == "r" else rows, 1 if joined == "c" else cols, dest_tiles(work.acc_df))
    micro = legacy_ublock(*free, order) if rules.legacy_ublock else ublock(*free)
    block = block_of(work.shape.z * stream[0] * stream[1], rows, cols, micro)
    operands = [
        Operand(
            "", source.df, (), 0, _repeating_tiles(source, block, stream) if rules.kernel_broadcast else 0
        )
        for source in work.inputs
    ]
    op = Op("", work.type, operands, grid, block, work.out_df, work.intermed_df, work.acc_df, work.fidelity)
    op.ublock_order = order
    op.attributes = _splice_attributes(work, block) if joined else attributes
    if work.is_product:
        op.m_k, op.u_kt = work.inputs[0].seen.cols, 1
        if rules.min_matmul_buffer:
            op.attributes["min_buffer_input"] = int(rules.min_buffer_in1 and _in1_saves_more(op))
    if work.parts:
        buffers = {part.output for part in work.parts if part.output.startswith("intermed")}
        op.fused = Fused((tuple(_fused_part(part, work, block) for part in work.parts),), len(buffers))
    return op


def _in1_saves_more(op: Op) -> bool:
    return op.block.cols - op.block.ublock_ct > op.block.rows - op.block.ublock_rt


def _repeating_tiles(source: Input, block: Block, stream: Pair) -> int:
    """Kernel broadcast: a single tile, or a row such as a bias, that the core fetches once and repeats."""
    if not source.is_fixed or source.stored.tiles == source.seen.tiles:
        return 0
    if source.stored.tiles == 1:
        return 1
    is_row = source.stored.z == source.stored.rows == 1 and all(source.follows)
    return block.cols * block.ublock_rt if is_row and stream[1] == 1 else 0


def _splice_attributes(work: Work, block: Block) -> dict[str, Any]:
    """For each input: how much to skip, how much to take, and how much lies from there to its end."""
    given = dict(work.attributes)
    axis = "zrc".index(given["dim"])
    values = 1 if axis == 0 else TILE
    scale = (block.t // work.shape.z, block.mblock_n, block.mblock_m)[axis]
    attributes = {key: value for key, value in given.items() if key not in ("dim", "spans")}
    attributes["granularity"] = "t" if axis == 0 else "ublock"
    for index, (source, (start, stop)) in enumerate(zip(work.inputs, given["spans"], strict=True)):
        first, end = start // values, -(-stop // values)
        attributes[f"input{index}"] = [n * scale for n in (first, end - first, source.seen[axis] - first)]
    return attributes


def _fused_part(part: SubOp, work: Work, block: Block) -> FusedPart:
    own = None
    if part.shape[1:] != work.shape[1:]:
        tall, wide = part.shape.rows == work.shape.rows, part.shape.cols == work.shape.cols
        rows, height = (block.rows, block.ublock_rt) if tall else (part.shape.rows, 1)
        cols, width = (block.cols, block.ublock_ct) if wide else (part.shape.cols, 1)
        own = block_of(1, rows, cols, (height, width))
    elif KINDS[part.type].is_product:
        own = block
    # Inside the kernel, a broadcast fills one core's block rather than the whole tensor.
    extent = {"r": (own or block).rows, "c": (own or block).cols}
    tms = tuple(
        tuple(tm._replace(factor=extent.get(tm.axis, 1)) if tm.kind == "broadcast" else tm for tm in each)
        for each in (part.tms if any(part.tms) else ())
    )
    return FusedPart("", part.type, part.inputs, part.output, own, tms, part.inner_tiles, 1)
