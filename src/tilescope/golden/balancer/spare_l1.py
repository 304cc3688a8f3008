"""Optional uses for the L1 left once an epoch is buffered. They smooth the flow; no estimate moves."""

from __future__ import annotations

from tilescope.golden.balancer.building import Draft
from tilescope.knobs import KnobValues
from tilescope.netlist import TILE_BYTES, input_buffer_tiles


def spend_spare_l1(draft: Draft, usable_bytes: int, knobs: KnobValues) -> None:
    if knobs.flag("PYBUDA_ENABLE_INPUT_BUFFER_SCALING_FOR_NOC_READERS"):
        for op in draft.graph.ops:
            for index, operand in enumerate(op.inputs):
                tiles = input_buffer_tiles(op, index)
                fits = draft.l1_bytes(op) + tiles * TILE_BYTES[operand.df] <= usable_bytes
                if fits and operand.source in draft.ops:
                    operand.min_buffer_tiles = 2 * tiles
    if knobs.flag("PYBUDA_ENABLE_OUTPUT_BUFFER_UPSIZING"):
        for op in draft.graph.ops:
            spare_blocks = (usable_bytes - draft.l1_bytes(op)) // (op.block.tiles * TILE_BYTES[op.out_df])
            # In pairs, and no more than the whole output twice over.
            in_pairs = (op.buf_size_mb + spare_blocks) // 2 * 2
            op.buf_size_mb = max(op.buf_size_mb, min(in_pairs, 2 * op.block.t))
