"""Which core makes which tiles, so that an op's error can be told core by core."""

from __future__ import annotations

from tilescope.accuracy.file import Footprint
from tilescope.golden.balancer import Placed


def footprints(placed: Placed) -> dict[str, Footprint]:
    found = {}
    for epoch in placed.netlist.graphs:
        for op in epoch.ops:
            if op.name in placed.graph.nodes and op.loc is not None:
                (top, left), (slice_rows, slice_cols) = op.loc, placed.op_facts[op.name]["t_stream"]
                tiles = slice_rows, slice_cols, op.block.rows, op.block.cols
                found[op.name] = Footprint(epoch.epoch, left, top, *op.grid, op.transposed, *tiles)
    return found
