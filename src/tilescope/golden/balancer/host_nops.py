"""A nop behind each host queue, so that PCIe carries a tensor once and the NoC hands it to its readers."""

from __future__ import annotations

from dataclasses import replace

from tilescope.golden.ir.graph import Edge, Node, OpGraph


def buffer_host_inputs(graph: OpGraph) -> OpGraph:
    nodes: list[Node] = []
    nops: dict[str, str] = {}
    for node in graph.nodes.values():
        if node.kind != "op":
            nodes.append(node)
            continue
        for source in (graph.nodes[edge.source] for edge in node.inputs):
            if source.kind in ("input", "host") and source.name not in nops:
                nops[source.name] = name = f"{source.name}_input_buffer_nop"
                edge = Edge(source.name, source.shape)
                nop = Node(name, "op", source.shape, "nop", (edge,), out_format=source.out_format)
                nodes.append(replace(nop, intermed_format=node.intermed_format, acc_format=node.acc_format))
        nodes.append(node.reading(nops))
    return graph.with_nodes(nodes)
