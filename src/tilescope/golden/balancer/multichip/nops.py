"""The nops that several chips need: before outputs, and to hand a tensor from chip to chip."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tilescope.chips.formats import untilized
from tilescope.golden.balancer.nops import nop_after
from tilescope.golden.ir.graph import Node, OpGraph


def with_output_nops(graph: OpGraph) -> OpGraph:
    """Only one chip can write to the host. With a nop there, the op itself may be on any."""
    bare = [op for op in graph.ops if op.name in graph.leaving and not op.name.endswith("_output_nop_0")]
    return _leaving_through(graph, {op.name: [f"{op.name}_output_nop_0"] for op in bare})


def with_gathering_nops(graph: OpGraph, copies: int) -> OpGraph:
    """For each output, a nop that collects it from each copy of the model."""
    outputs = (op.name for op in graph.ops if op.name in graph.leaving)
    return _leaving_through(graph, {name: [f"{name}_dp_nop.{n}" for n in range(copies)] for name in outputs})


def _leaving_through(graph: OpGraph, nops: dict[str, list[str]]) -> OpGraph:
    """Whatever read an op on the host now reads its first nop. Any others are outputs of their own."""
    renamed = {name: first for name, (first, *_) in nops.items()}
    nodes: list[Node] = []
    for name, node in graph.nodes.items():
        nodes.append(node.reading(renamed) if node.kind == "host" else node)
        nodes += [
            replace(nop_after(node, nop), out_format=untilized(node.out_format)) for nop in nops.get(name, ())
        ]
    graph = graph.with_nodes(nodes, renamed)
    others = {name: name for names in nops.values() for name in names[1:]}
    return replace(graph, outputs={**graph.outputs, **others})


def in_equal_shares(order: Sequence[str], chips: int) -> dict[str, int]:
    """Grayskull's chips each take as many ops of the schedule, whatever their sizes."""
    share = math.ceil(len(order) / chips)
    return {name: at // share for at, name in enumerate(order)}


def with_relays(graph: OpGraph, chip_of: dict[str, int]) -> OpGraph:
    """A Grayskull queue has readers on one chip, and is filled from that chip or the one before.

    The nops are entered in `chip_of`.
    """
    nodes: dict[str, Node] = {}

    def reaching(name: str, chip: int) -> str:
        """What the ops of this chip read in place of the tensor."""
        source = graph.nodes[name]
        if source.kind in ("parameter", "constant"):
            return name
        first = min(chip_of[reader] for reader in graph.consumers[name] if reader in chip_of)
        for passed in range(min(first, chip_of.get(name, first) + 1), chip):
            nop = nop_after(source, f"{name}_chip_to_chip_nop_{passed + 1}")
            source, chip_of[nop.name] = nodes.setdefault(nop.name, nop), passed
        return source.name

    for name, node in graph.nodes.items():
        sources = node.sources if node.kind == "op" else ()
        nodes[name] = node.reading({source: reaching(source, chip_of[name]) for source in sources})
    return graph.with_nodes(nodes.values())
