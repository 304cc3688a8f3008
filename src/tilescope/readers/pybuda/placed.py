"""What a netlist says about each op and core, and what the models work out from it."""

from __future__ import annotations

from collections import Counter

import pandas as pd

from tilescope.chips.devices import Device
from tilescope.chips.formats import TILE
from tilescope.chips.op_types import MATMUL
from tilescope.model.report import CORE_COLUMNS, Report
from tilescope.model.schema import EDGES
from tilescope.model.status import ProblemKind
from tilescope.netlist import TILE_BYTES, Estimate, Netlist, Op, Shape, estimate, transformed
from tilescope.readers.pybuda.sheets import Row, Rows


def op_rows(netlist: Netlist, device: Device) -> Rows:
    estimates = estimate(netlist, device)
    shapes = {op.name: op.shape for op in netlist.ops()}
    # A queue that an op fills stands for that op, so that producers are found across epochs.
    origins = {name: queue.source for name, queue in netlist.queues.items() if queue.source in shapes}
    shapes |= {name: queue.shape for name, queue in netlist.queues.items()}
    rows: Rows = {}
    for graph in netlist.graphs:
        for op in graph.ops:
            row = rows[op.name] = {"name": op.name, "device": graph.devices[0], "epoch": graph.epoch}
            row |= _stated(op) | _estimated(estimates[op.name], device)
            row["graph"] = graph.name
            row["inputs"] = tuple(origins.get(operand.source, operand.source) for operand in op.inputs)
            row["in_shapes"] = tuple(
                _elements(transformed(shapes[each.source], each.tms)) for each in op.inputs
            )
            if op.type == MATMUL and len(op.inputs) > 1 and not op.is_sparse:
                queue = netlist.queues.get(op.inputs[1].source)
                if queue and (queue.type == "ram" or queue.name in graph.preloaded):
                    row["weight_format"] = op.inputs[1].df
    return rows


def _elements(shape: Shape, tile: tuple[int, int] = (TILE, TILE)) -> tuple[int, int, int]:
    return shape.z, shape.rows * tile[0], shape.cols * tile[1]


def _stated(op: Op) -> Row:
    block, parts = op.block, op.fused.parts if op.fused else ()
    row: Row = {
        "type": op.type,
        "cores": op.grid[0] * op.grid[1] if op.loc else 0,
        "grid": f"{op.grid[0]}x{op.grid[1]}",
        "grid_shape": tuple(op.grid),
        "transposed": op.transposed,
        "sparse": op.is_sparse,
        "gradient": op.gradient_op,
        "fused_parts": tuple(f"{part.name} ({part.type})" for part in parts),
        "part_names": tuple(part.name for part in parts),
        "part_types": tuple(part.type for part in parts),
        "tiles": op.shape.tiles,
        "t": block.t,
        "mblock": f"{block.mblock_m}x{block.mblock_n}",
        "ublock": f"{block.ublock_rt}x{block.ublock_ct}",
        "u_kt": op.u_kt or None,
        "in_formats": ", ".join(operand.df for operand in op.inputs),
        "in_dtypes": tuple(operand.df for operand in op.inputs),
        "out_format": op.out_df,
        "intermed_format": op.intermed_df,
        "acc_format": op.acc_df,
        "fidelity": op.fidelity,
        "fp32_dest": op.acc_df == "Float32",
        "out_shape": _elements(op.shape, op.tile_dim),
    }
    if op.loc:
        row.update(grid_y=op.loc[0], grid_x=op.loc[1], grid_rows=op.footprint[0], grid_cols=op.footprint[1])
    return row


def _estimated(found: Estimate, device: Device) -> Row:
    l1_bytes = sum(found.l1_buffers.values())
    row: Row = {
        "l1_bytes": l1_bytes,
        "l1_pct": 100 * l1_bytes / device.usable_l1_bytes,
        "l1_buffers": found.l1_buffers,
    }
    if found.cycles:
        row.update(cycles=found.cycles, limiter_cycles=found.limiter.cycles, bound=found.limiter.cause)
        if found.ideal_cycles:
            row["flops_pct"] = 100 * found.ideal_cycles / found.cycles
    return row


def core_table(netlist: Netlist) -> pd.DataFrame:
    cores = [
        (device, graph.epoch, x, y, op.name)
        for graph in netlist.graphs
        for op in graph.ops
        for y, x in op.cores
        for device in graph.devices
    ]
    return pd.DataFrame(cores, columns=list(CORE_COLUMNS))


def edge_table(rows: Rows) -> pd.DataFrame:
    edges = [
        (producer, name, operand, row["in_shapes"][operand], row["in_dtypes"][operand])
        for name, row in rows.items()
        for operand, producer in enumerate(row["inputs"])
    ]
    return pd.DataFrame(edges, columns=list(EDGES))


def add_overlaps(report: Report, netlist: Netlist) -> None:
    """A problem for each graph in which ops share a core."""
    for graph in netlist.graphs:
        users = Counter(core for op in graph.ops for core in op.cores)
        if shared := [core for core, count in users.items() if count > 1]:
            names = [op.name for op in graph.ops if shared[0] in op.cores]
            message = (
                f"In {graph.name}, {' and '.join(names)} share the core in row {shared[0][0]}, column "
                f"{shared[0][1]} (shared cores: {len(shared)}). Check their grid_loc and grid_transpose."
            )
            report.add_problem(ProblemKind.OTHER, message, op=names[-1], device=graph.devices[0])


def queue_table(netlist: Netlist) -> pd.DataFrame:
    columns = ["name", "filled by", "type", "location", "entries", "format", "tiles per entry", "bytes"]
    rows = [
        (q.name, q.source, q.type, q.loc, q.entries, q.df, tiles, q.entries * tiles * TILE_BYTES[q.df])
        for q in netlist.queues.values()
        for tiles in [q.shape.tiles]
    ]
    return pd.DataFrame(rows, columns=columns)
