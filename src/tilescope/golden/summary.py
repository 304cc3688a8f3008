"""What the graph knows about its ops that PyBuda's files cannot carry."""

from __future__ import annotations

from collections import Counter
from typing import Any

from tilescope.golden.formats import FormatOptions, family_formats, legal_out_formats, weights
from tilescope.golden.graph import Graph, Node
from tilescope.wording import count


def op_rows(graph: Graph, options: FormatOptions) -> list[dict[str, Any]]:
    """A row of the op table for each device op and each host op."""
    return [_row(graph, node, options) for node in graph.nodes.values() if node.kind in ("op", "host")]


def _row(graph: Graph, node: Node, options: FormatOptions) -> dict[str, Any]:
    row = {
        "name": node.name,
        "type": node.type,
        "host": node.kind == "host",
        "origin": node.origin,
        "in_shapes": [edge.shape for edge in node.inputs],
        "out_shape": node.shape,
    }
    if node.kind == "host":
        return row | {
            "cores": 0,
            "inputs": [edge.source for edge in node.inputs],
            "out_format": node.out_format,
        }
    held = weights(graph, node)
    return row | {
        "fused_parts": [part.name for part in node.parts],
        "weight_format": held[0].out_format if held else None,
        "legal_formats": legal_out_formats(graph, node, options),
        "legal_weight_formats": family_formats(held[0].out_format, options) if held else [],
        "can_fp32_dest": options.has_float32,
    }


def amp_tags(graph: Graph) -> dict[str, dict[str, str]]:
    return {
        op.name: {"original_op_name": op.original_name, "original_op_type": op.original_type}
        for op in graph.ops
        if op.original_type
    }


def host_notes(graph: Graph) -> list[str]:
    types = Counter(node.type for node in graph.nodes.values() if node.kind == "host")
    notes = []
    if types:
        listed = ", ".join(f"{amount} {op_type}" for op_type, amount in types.most_common())
        notes.append(
            f"On the host, in float32: {count(types.total(), 'op')} ({listed}). "
            "Throughput leaves out their time."
        )
    if any(op.original_type == "conv2d" for op in graph.ops):
        notes.append(
            "Convolutions are lowered as im2col on the host and a matmul on the device. PyBuda uses sparse "
            "matmuls instead, so its epochs and cycles differ."
        )
    return notes
