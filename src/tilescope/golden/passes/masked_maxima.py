"""The padding of a partial tile is zero, which would win a maximum. So PyBuda first adds a mask to it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.golden.ir.graph import Edge, Node, OpGraph, digest


def mask_partial_maxima(graph: OpGraph) -> OpGraph:
    return graph.with_nodes(each for node in graph.nodes.values() for each in _masked(node))


def _masked(node: Node) -> Iterator[Node]:
    """The mask is very negative in the padding alone, and arrays here leave the padding out."""
    if node.kind == "op" and node.type == "reduce" and node.attrs["dim"] != "z":
        [edge] = node.inputs
        if edge.shape["zrc".index(node.attrs["dim"])] % TILE:
            name, shape = f"{node.name}.mask", edge.shape
            zeros = np.broadcast_to(np.float32(0), shape)
            mask = Node(
                f"lc.input_tensor.{name}", "constant", shape, data=zeros, token=digest("zeros", shape)
            )
            yield replace(mask, out_format=node.out_format)
            inputs = edge, Edge(mask.name, shape)
            yield replace(node, name=name, type="add", shape=shape, inputs=inputs, attrs={}, stands_for="")
            node = replace(node, inputs=(Edge(name, shape),))
    yield node
