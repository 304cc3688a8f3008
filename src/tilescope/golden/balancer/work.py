"""Each device op as the balancer sees it: in tiles, and nameless so that like ops share their models."""

from __future__ import annotations

from typing import Any, NamedTuple

from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.ir.graph import Edge, Node, OpGraph
from tilescope.golden.ir.kinds import KINDS
from tilescope.netlist import Shape, Tm

Axes = tuple[bool, bool]
"""Rows, columns."""


class Input(NamedTuple):
    kind: str
    """`op`, `host` (graph inputs too), `parameter` or `constant`."""
    df: str
    stored: Shape
    tms: tuple[Tm, ...]
    seen: Shape
    """After the TMs."""
    follows: Axes
    """Where the output is split, is this split too? If not, every part of the output needs all of it."""

    @property
    def is_fixed(self) -> bool:
        return self.kind in ("parameter", "constant")

    def broadcasts(self, axis: str) -> bool:
        return any(tm.kind == "broadcast" and tm.axis == axis for tm in self.tms)


class SubOp(NamedTuple):
    """A sub-op of a fused op, with its operands and output named as in a netlist."""

    type: str
    inputs: tuple[str, ...]
    tms: tuple[tuple[Tm, ...], ...]
    output: str
    shape: Shape
    inner_tiles: int


class Work(NamedTuple):
    type: str
    shape: Shape
    """With any padding."""
    inputs: tuple[Input, ...]
    out_df: str
    intermed_df: str
    acc_df: str
    fidelity: str
    attributes: tuple[tuple[str, Any], ...]
    parts: tuple[SubOp, ...]
    splits: Axes
    """Whether cores, or steps of t, may share this axis."""
    to_host: bool
    padding: Pair = (0, 0)

    @property
    def is_product(self) -> bool:
        return KINDS[self.type].is_product

    @property
    def is_sum(self) -> bool:
        """A matmul that only adds up rows or columns: one operand is a single constant tile, repeated."""
        sides = self.inputs[:2] if self.is_product else ()
        return any(side.kind == "constant" and side.stored.tiles == 1 and side.tms for side in sides)

    @property
    def is_dense_matmul(self) -> bool:
        return self.is_product and not self.is_sum


def producers_through_host(graph: OpGraph) -> dict[str, frozenset[str]]:
    """For each node, the device ops whose output reaches it by way of host ops."""
    found: dict[str, frozenset[str]] = {}
    behind_host_op: dict[str, frozenset[str]] = {}
    for name, node in graph.nodes.items():
        found[name] = frozenset().union(*(behind_host_op.get(source, ()) for source in node.sources))
        if node.kind == "host":
            behind_host_op[name] = found[name] | {
                each for each in node.sources if graph.nodes[each].kind == "op"
            }
    return found


def work_of(graph: OpGraph, node: Node) -> Work:
    inputs = []
    for index, edge in enumerate(node.inputs):
        source = graph.nodes[edge.source]
        kind = "host" if source.kind == "input" else source.kind
        stored, seen = Shape(*source.tiles), Shape(*edge.tiles)
        inputs.append(Input(kind, source.out_format, stored, edge.tms, seen, _follows(node, index)))
    return Work(
        node.type,
        Shape(*node.tiles),
        tuple(inputs),
        node.out_format,
        node.intermed_format,
        node.acc_format,
        node.fidelity,
        tuple((key, tuple(value) if key == "spans" else value) for key, value in node.attrs.items()),
        _parts(node),
        _splits(node),
        node.name in graph.leaving,
    )


def _follows(node: Node, index: int) -> Axes:
    if node.op_kind.is_product and index < 2:
        return index == 0, index == 1
    for part in node.parts:
        if part.op_kind.is_product and f"input{index}" in part.sources:
            return _follows(part, part.sources.index(f"input{index}"))
    seen, made = node.inputs[index].tiles, node.tiles
    return seen[1] == made[1], seen[2] == made[2]


def _splits(node: Node) -> Axes:
    whole = {node.attrs.get("dim")}
    # A sum inside a fused op needs all of the axis that it adds up.
    whole |= {"c" if part.shape[2] == 1 else "r" for part in node.parts if part.op_kind.is_product}
    return "r" not in whole, "c" not in whole


def _parts(node: Node) -> tuple[SubOp, ...]:
    """A result stays in dest if only the next part reads it, as it is. Otherwise it takes a buffer."""
    reads: dict[str, list[tuple[int, Edge]]] = {part.name: [] for part in node.parts}
    for position, part in enumerate(node.parts):
        for edge in part.inputs:
            reads.get(edge.source, []).append((position, edge))
    buffers: dict[str, str] = {}
    busy_until: list[int] = []
    parts = []
    for position, part in enumerate(node.parts):
        uses = reads[part.name]
        if not uses:
            buffer = "output"
        elif [(reader, edge.tms) for reader, edge in uses] == [(position + 1, ())]:
            buffer = "dest"
        else:
            slot = next((i for i, end in enumerate(busy_until) if end < position), len(busy_until))
            busy_until[slot : slot + 1] = [uses[-1][0]]
            buffer = f"intermed{slot}"
        buffers[part.name] = buffer
        sources = tuple(buffers.get(edge.source, edge.source) for edge in part.inputs)
        inner_tiles = part.inputs[0].tiles[2] if part.op_kind.is_product else 1
        tms = tuple(edge.tms for edge in part.inputs)
        parts.append(SubOp(part.type, sources, tms, buffer, Shape(*part.tiles), inner_tiles))
    return tuple(parts)
