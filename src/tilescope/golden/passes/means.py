"""A mean is one matmul in PyBuda, with a column of 1/n, where lowering gives a sum and a multiply."""

from __future__ import annotations

from dataclasses import replace

from tilescope.golden.ir.graph import Node, OpGraph, digest


def fold_means(graph: OpGraph) -> OpGraph:
    """PyBuda's own layernorm keeps the two apart, and so does this."""
    nodes: dict[str, Node] = {}
    renamed: dict[str, str] = {}
    for original in graph.nodes.values():
        node = original.reading(renamed)
        if not _divides_sum(node, nodes):
            nodes[node.name] = node
            continue
        factor, total = (nodes.pop(source) for source in node.sources)
        ones = nodes[total.sources[1]]
        nodes[ones.name] = replace(ones, data=factor.data, token=digest(factor.token, ones.token))
        nodes[total.name] = replace(
            total,
            attrs={**total.attrs, **node.attrs},
            stands_for=node.stands_for or node.name,
            former_names=(node.name,),
        )
        renamed[node.name] = total.name
    return graph.with_nodes(nodes.values(), renamed) if renamed else graph


def _divides_sum(node: Node, nodes: dict[str, Node]) -> bool:
    if node.type != "multiply" or node.original_type == "layernorm":
        return False
    factor, total = (nodes[source] for source in node.sources)
    is_own_sum = total.kind == "op" and total.is_sum and total.original_name == node.original_name
    return (
        is_own_sum and factor.kind == "constant" and factor.shape == (1, 1, 1) and node.shape == total.shape
    )
