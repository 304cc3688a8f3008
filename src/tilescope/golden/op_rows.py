"""What the graph knows about its ops that PyBuda's files cannot carry."""

from __future__ import annotations

from collections import Counter
from typing import Any

from tilescope.chips.op_types import MATMUL, SPARSE_MATMUL
from tilescope.golden.balancer import Placed
from tilescope.golden.departures import Departure
from tilescope.golden.ir.graph import Node, OpGraph
from tilescope.golden.lowering.pooling import REPEATED_BORDER
from tilescope.golden.passes.formats import FormatOptions, legal_formats, weights
from tilescope.wording import count, some_of


def op_rows(graph: OpGraph, options: FormatOptions) -> list[Any]:
    """A `GoldenOp` for each device op and each host op."""
    return [_row(graph, node, options) for node in graph.nodes.values() if node.kind in ("op", "host")]


def _row(graph: OpGraph, node: Node, options: FormatOptions) -> dict[str, Any]:
    row = {
        "name": node.name,
        "type": MATMUL if node.type == SPARSE_MATMUL else node.type,
        "host": node.kind == "host",
        "origin": node.origin,
        "module": node.module or None,
        "in_shapes": [edge.shape for edge in node.inputs],
        "out_shape": node.shape,
    }
    if node.kind == "host":
        return row | {"cores": 0, "inputs": node.sources, "out_format": node.out_format}
    held = weights(graph, node)
    return row | {
        "fused_parts": [part.name for part in node.parts],
        "part_modules": [part.module for part in node.parts],
        "weight_format": held[0].out_format if held else None,
        "legal_formats": legal_formats(graph, node, options),
        "legal_weight_formats": legal_formats(graph, held[0], options) if held else [],
        "can_fp32_dest": options.has_float32,
    }


def add_placement(rows: list[Any], placed: Placed) -> None:
    """Add what the balancer knows, and stop offering the overrides under which an op would not fit L1."""
    for row in rows:
        row.update(placed.op_facts.get(row["name"], {}))
        if choices := placed.overflows.get(row["name"]):
            for field, column in (("out_format", "legal_formats"), ("weight_format", "legal_weight_formats")):
                row[column] = [name for name in row[column] if (field, name) not in choices]
            row["can_fp32_dest"] &= ("fp32_dest", True) not in choices


def modules_of_added_ops(placed: Placed) -> dict[str, str]:
    """An op that the balancer added is in the module of what it passes on."""
    nodes = placed.graph.nodes
    added = [op.name for op in placed.netlist.ops() if op.name not in nodes]
    carried = {name: nodes.get(placed.carried_by(name)) for name in added}
    return {name: node.module for name, node in carried.items() if node and node.module}


def amp_tags(graph: OpGraph) -> dict[str, dict[str, str]]:
    return {
        op.name: {"original_op_name": op.original_name, "original_op_type": op.original_type}
        for op in graph.ops
        if op.original_type
    }


def host_notes(graph: OpGraph) -> list[str]:
    types = Counter(node.type for node in graph.nodes.values() if node.kind == "host")
    notes = []
    if types:
        listed = ", ".join(f"{amount} {op_type}" for op_type, amount in types.most_common())
        notes.append(
            f"On the host, in float32: {count(types.total(), 'op')} ({listed}). "
            "Throughput leaves out their time."
        )
    if pools := [op.name for op in graph.ops if _repeats_the_border(op)]:
        notes.append(
            Departure(
                f"{some_of(pools, 1)} may pool negative values, and repeats the image's border where "
                "PyBuda pads with zeros. PyBuda's result would differ wherever a window at the border is "
                "all negative."
            )
        )
    return notes


def _repeats_the_border(op: Node) -> bool:
    return op.type == SPARSE_MATMUL and op.name.endswith(REPEATED_BORDER)
