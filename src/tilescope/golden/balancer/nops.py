"""The nops that a graph needs before it is balanced, where no kernel can do what an edge asks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tilescope.chips.formats import FORMATS, untilized
from tilescope.chips.op_types import SPARSE_MATMUL
from tilescope.golden.ir.evaluate import rearranged_shape
from tilescope.golden.ir.graph import Edge, Node, OpGraph

MAX_READERS = 8
"""The edges that one op can feed."""

_MOST_BUFFERED_READERS = 4


def with_nops(graph: OpGraph, arch: str, *, buffer_inputs: bool, untilize: bool) -> OpGraph:
    if buffer_inputs:
        graph = _after_host_inputs(graph)
    graph = graph.with_nodes(each for node in graph.nodes.values() for each in _before(node, graph, arch))
    return _after_wide_forks(_before_outputs(graph) if untilize else graph)


def nop_after(source: Node, name: str, edge: Edge | None = None) -> Node:
    """It passes on the whole of `source`, as `edge` shows it."""
    edge = edge or Edge(source.name, source.shape)
    dest = untilized(source.out_format) if FORMATS[source.out_format].family else "Float16_b"
    nop = Node(name, "op", edge.shape, "nop", (edge,), is_added_nop=True)
    if source.type != SPARSE_MATMUL:  # Its fidelity is a rule of its own.
        nop = replace(nop, fidelity=source.fidelity)
    return replace(nop, out_format=source.out_format, intermed_format=dest, acc_format=dest)


def _edges_from(graph: OpGraph, name: str) -> list[tuple[str, int, Edge]]:
    """The device ops that read a node, each with the port and the edge."""
    readers = (graph.nodes[reader] for reader in graph.consumers[name])
    return [
        (reader.name, port, edge)
        for reader in readers
        for port, edge in enumerate(reader.inputs)
        if reader.kind == "op" and edge.source == name
    ]


def _after_host_inputs(graph: OpGraph) -> OpGraph:
    """So that PCIe carries a tensor once, and the NoC hands it to its few readers."""
    nodes: list[Node] = []
    renamed: dict[str, str] = {}
    for name, node in graph.nodes.items():
        nodes.append(node.reading(renamed) if node.kind == "op" else node)
        if node.kind in ("input", "host"):
            edges = [edge for _, _, edge in _edges_from(graph, name)]
            if 1 < len(edges) <= _MOST_BUFFERED_READERS and len({edge.tms for edge in edges}) == 1:
                renamed[name] = f"{name}_input_buffer_nop"
                nodes.append(nop_after(node, renamed[name]))
    return graph.with_nodes(nodes)


def _before(node: Node, graph: OpGraph, arch: str) -> Iterator[Node]:
    """The node, after a nop for each transpose that it cannot do, and for a matmul of a tensor by itself."""
    edges = list(node.inputs)
    for port, edge in enumerate(node.inputs if node.kind == "op" else ()):
        source = graph.nodes[edge.source]
        turns = [at for at, tm in enumerate(edge.tms) if tm.kind == "transpose"]
        if turns and not _can_transpose(node, port, graph, arch):
            name, taken = f"{node.name}_transpose_nop_{port}", turns[-1] + 1
        elif node.op_kind.is_product and port == 1 and edges[0].source == edge.source:
            name, taken = f"{node.name}_input_nop", sum(not tm.axis for tm in edge.tms)
        else:
            continue
        tms = edge.tms[:taken]
        yield nop_after(source, name, Edge(source.name, rearranged_shape(source.shape, tms), tms))
        edges[port] = Edge(name, edge.shape, edge.tms[taken:])
    yield node if tuple(edges) == node.inputs else replace(node, inputs=tuple(edges))


def _can_transpose(node: Node, port: int, graph: OpGraph, arch: str) -> bool:
    """Only one of the two source registers can be loaded transposed."""
    if node.type == "nop" or node.multiplies_matrices:
        return node.type == "nop" or port > 0
    if arch == "grayskull" or not node.op_kind.can_fuse or node.parts or port > 0:
        return False
    others = (graph.nodes[name] for name in node.sources[1:])
    return not any(other.kind == "op" and other.multiplies_matrices for other in others)


def _before_outputs(graph: OpGraph) -> OpGraph:
    nodes: list[Node] = []
    renamed: dict[str, str] = {}
    for name, node in graph.nodes.items():
        nodes.append(node.reading(renamed) if node.kind == "host" else node)
        if graph.needs_output_nop(node):
            renamed[name] = f"{name}_output_nop_0"
            nodes.append(replace(nop_after(node, renamed[name]), out_format=untilized(node.out_format)))
    return graph.with_nodes(nodes, renamed)


def _after_wide_forks(graph: OpGraph) -> OpGraph:
    """An op with too many readers hands them to nops, a full set to each."""
    nodes: list[Node] = []
    moved: dict[tuple[str, int], str] = {}
    for name, node in graph.nodes.items():
        sources = [moved.get((name, port), edge.source) for port, edge in enumerate(node.inputs)]
        if sources != node.sources:
            edges = (replace(edge, source=source) for edge, source in zip(node.inputs, sources, strict=True))
            node = replace(node, inputs=tuple(edges))
        nodes.append(node)
        waiting = _edges_from(graph, name) if node.kind == "op" else []
        # Each nop is fed by the one before, so that there may be any number of them.
        for number, start in enumerate(range(MAX_READERS - 1, len(waiting) - 1, MAX_READERS - 1)):
            nodes.append(nop_after(nodes[-1], f"{name}_fork_nop{number}"))
            moved.update({(reader, port): nodes[-1].name for reader, port, _ in waiting[start:]})
    return graph.with_nodes(nodes)
