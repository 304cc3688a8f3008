"""Fold into an op what its kernel can do on the way out: a matmul's bias and gelu, and any ReLU."""

from __future__ import annotations

from dataclasses import replace

from tilescope.chips.formats import TILE
from tilescope.chips.op_types import MATMUL
from tilescope.golden.ir.graph import Edge, Node, OpGraph
from tilescope.golden.ir.options import PassOptions
from tilescope.knobs import KnobValues


class EpilogueOptions(PassOptions):
    def __init__(self, knobs: KnobValues) -> None:
        self.bias = not knobs.flag("PYBUDA_NO_FUSE_MATMUL_BIAS")
        self.gelu = knobs.flag("PYBUDA_FUSE_MATMUL_GELU")


def merge_epilogues(graph: OpGraph, options: EpilogueOptions, every_bias: bool = False) -> OpGraph:
    """The merged op keeps the producer's name, as in PyBuda.

    A kernel adds its bias to whole tiles, so the rows must fill them, unless `every_bias` is asked for.
    """
    nodes: dict[str, Node] = {}
    renamed: dict[str, str] = {}
    for original in graph.nodes.values():
        node = original.reading(renamed)
        for index, edge in enumerate(original.inputs):
            producer = nodes[node.inputs[index].source]
            is_sole_use = (
                graph.consumers[edge.source] == (node.name,)
                and edge.source not in graph.leaving
                and original.sources.count(edge.source) == 1
            )
            if not (is_sole_use and producer.kind == node.kind == "op") or edge.tms:
                continue
            others = [(other, nodes[other.source]) for other in node.inputs if other.source != producer.name]
            if merged := _merged(producer, node, others, options, every_bias):
                renamed[node.name] = producer.name
                del nodes[producer.name]
                node = replace(
                    merged, origin=tuple(dict.fromkeys(producer.origin + node.origin)), stands_for=node.name
                )
                break
        nodes[node.name] = node
    return graph.with_nodes(nodes.values(), renamed)


def _merged(
    producer: Node, node: Node, others: list[tuple[Edge, Node]], options: EpilogueOptions, every_bias: bool
) -> Node | None:
    done = producer.attrs
    if done.get("relu_en"):
        return None
    if node.type == "nop" and producer.op_kind.takes_relu:
        return replace(producer, attrs={**done, **node.attrs})
    if not producer.op_kind.is_product or producer.is_sum or done.get("sfpu_op"):
        return None
    if node.type == "gelu" and options.gelu and producer.type == MATMUL:
        return replace(producer, attrs={**done, "sfpu_op": "gelu"})
    if node.type == "add" and options.bias and not done.get("bias"):
        edge, bias = others[0]
        fills_tiles = every_bias or node.shape[1] % TILE == 0
        if fills_tiles and bias.data is not None and bias.shape[1:] == (1, node.shape[2]):
            return replace(producer, inputs=(*producer.inputs, edge), attrs={**done, "bias": True})
    return None
