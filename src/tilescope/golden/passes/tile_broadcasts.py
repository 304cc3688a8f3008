"""Spreading one row or column over a tile, which takes a matmul with ones unless something else does it.

A constant, or a parameter or input that is spread over whole tiles, is stored ready. A sum gives it in every
column, and a fused op can do it as it reads. Over a size that is no multiple of 32, the rest of the last tile
must stay zero, so there only a constant or an input is spared the matmul.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.chips.op_types import MATMUL
from tilescope.golden.ir.evaluate import rearranged_shape
from tilescope.golden.ir.graph import Edge, Node, OpGraph, Shape, digest
from tilescope.netlist import Tm


def spread_over_partial_tiles(graph: OpGraph) -> OpGraph:
    """Before fusing, since these matmuls part the ops on either side of them."""
    return _Spreader(graph, lambda _, size: size % TILE > 0).graph()


def spread_for_lone_ops(graph: OpGraph, cannot_fuse: Callable[[Node], bool]) -> OpGraph:
    """After fusing. An op that could have been fused reads such an operand as a fused op does."""
    return _Spreader(graph, lambda node, _: not node.parts and cannot_fuse(node)).graph()


class _Spreader:
    def __init__(self, graph: OpGraph, needs_matmul: Callable[[Node, int], bool]):
        """`needs_matmul` is asked about the reader, and the size to spread over."""
        self._graph, self._needs_matmul = graph, needs_matmul
        self._nodes: dict[str, Node] = {}

    def graph(self) -> OpGraph:
        for node in self._graph.nodes.values():
            if node.kind == "op" and any(
                tm.kind == "tile_broadcast" for edge in node.inputs for tm in edge.tms
            ):
                node = replace(node, inputs=tuple(self._edge(node, port) for port in range(len(node.inputs))))
            self._nodes[node.name] = node
        return self._graph.with_nodes(self._nodes.values())

    def _edge(self, reader: Node, port: int) -> Edge:
        edge = reader.inputs[port]
        source = self._graph.nodes[edge.source]
        for tm in [tm for tm in edge.tms if tm.kind == "tile_broadcast"]:
            size, is_bias = edge.shape["zrc".index(tm.axis)], reader.op_kind.is_product and port == 2
            if source.kind == "constant" and size % TILE and not is_bias:
                edge = self._stored_in_full(edge, tm.axis)
            elif is_bias or self._comes_spread(source, tm.axis, size):
                edge = replace(edge, tms=tuple(each for each in edge.tms if each != tm))
            elif self._needs_matmul(reader, size):
                edge = self._through_matmul(reader, edge, tm.axis)
        return edge

    def _comes_spread(self, source: Node, axis: str, size: int) -> bool:
        graph = self._graph
        if source.kind in ("constant", "parameter"):
            return size % TILE == 0
        while len(graph.consumers[source.name]) == 1:
            if source.kind != "op":
                return True
            if source.is_sum or len(source.inputs) > 1 or source.inputs[0].tms or source.type == "reduce":
                return source.is_sum and axis == "c"
            source = graph.nodes[source.sources[0]]
        return False

    def _stored_in_full(self, edge: Edge, axis: str) -> Edge:
        """Lowering gives each constant one reader, and no TMs but broadcasts."""
        constant = self._nodes[edge.source]
        assert constant.data is not None
        shape = _resized(constant.shape, axis, edge.shape)
        data = np.broadcast_to(constant.data, shape)
        self._nodes[constant.name] = replace(
            constant, shape=shape, data=data, token=digest(constant.token, shape)
        )
        return replace(edge, tms=tuple(tm for tm in edge.tms if tm.axis != axis))

    def _through_matmul(self, reader: Node, edge: Edge, axis: str) -> Edge:
        """Over whole tiles it makes one tile, which the edge repeats. Otherwise it makes them all."""
        source, moves = self._nodes[edge.source], tuple(tm for tm in edge.tms if not tm.axis)
        narrow = rearranged_shape(source.shape, moves)
        is_partial = edge.shape["zrc".index(axis)] % TILE > 0
        shape = _resized(narrow, axis, edge.shape) if is_partial else narrow
        stem = f"{source.name}_s_brcst_m{2 if axis == 'r' else 1}"
        name = next(name for n in range(len(self._nodes)) if (name := f"{stem}_{n}.lc1") not in self._nodes)

        stored = (1, shape[1], 1) if axis == "r" else (1, 1, shape[2])
        ones = Node(f"lc.input_tensor.{name}", "constant", stored, out_format=source.out_format)
        self._nodes[ones.name] = replace(ones, data=np.ones(stored, np.float32), token=digest("ones", stored))
        each_matrix = (Tm("broadcast", shape[0], "z"),) if shape[0] > 1 else ()
        operands = Edge(ones.name, (shape[0], *stored[1:]), each_matrix), Edge(source.name, narrow, moves)
        self._nodes[name] = Node(
            name,
            "op",
            shape,
            MATMUL,
            operands if axis == "r" else operands[::-1],
            original_type=reader.original_type,
            original_name=reader.original_name,
            origin=reader.origin,
            module=reader.module,
            out_format=source.out_format,
        )
        left = (
            tm
            for tm in edge.tms
            if tm.axis and (tm.axis != axis or (tm.kind == "broadcast" and not is_partial))
        )
        return Edge(name, edge.shape, tuple(left))


def _resized(shape: Shape, axis: str, other: Shape) -> Shape:
    return (shape[0], other[1], shape[2]) if axis == "r" else (shape[0], shape[1], other[2])
