"""Each device op as the balancer sees it: in tiles, and nameless so that like ops share their models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tilescope.chips.op_types import DEPTHWISE, MATMUL, SPARSE_MATMUL
from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.fused_parts import SubOp, sub_ops
from tilescope.golden.ir.graph import Node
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
    order: str
    """Whether its micro blocks are read by row, `r`, or by column, `c`."""
    taps: int = 0
    """If a sparse matmul makes it, that one's taps."""
    is_kept: bool = False
    """The op reads it once for all its slices of rows, as a sparse matmul does, and not once for each."""

    @property
    def needs_interleaving(self) -> bool:
        """The taps of each pixel are read together, so it can be streamed only by slices of pixels."""
        return self.taps > 1

    @property
    def is_fixed(self) -> bool:
        return self.kind in ("parameter", "constant")

    @property
    def is_transposed(self) -> bool:
        return any(tm.kind == "transpose" for tm in self.tms)

    def broadcasts(self, axis: str) -> bool:
        return any(tm.kind == "broadcast" and tm.axis == axis for tm in self.tms)


class Use(NamedTuple):
    """How another op reads this one's output straight from its cores."""

    tms: tuple[Tm, ...]
    order: str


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
    uses: frozenset[Use]
    """Only those with TMs, since the others ask nothing of it."""
    padding: Pair = (0, 0)
    rereads_strips: bool = False
    """A sparse matmul may go back to strips that it has let go. PyBuda would refuse that."""
    is_forced: bool = False
    """An override puts it on a grid that PyBuda would refuse, but that would compute the right values."""

    @property
    def is_product(self) -> bool:
        return KINDS[self.type].is_product

    @property
    def is_sparse(self) -> bool:
        return self.type == SPARSE_MATMUL

    @property
    def is_dense(self) -> bool:
        return self.type == MATMUL

    @property
    def is_matmul(self) -> bool:
        """In the netlist, where a sparse matmul is one and a depthwise op is not."""
        return self.is_dense or self.is_sparse

    @property
    def order(self) -> str:
        """In which it makes its micro blocks."""
        return "r" if self.type == "reduce" else self.inputs[-1].order


def work_of(
    node: Node,
    nodes: Mapping[str, Node],
    orders: Sequence[str],
    uses: frozenset[Use],
    *,
    to_host: bool,
    arch: str,
) -> Work:
    inputs = []
    for index, (edge, order) in enumerate(zip(node.inputs, orders, strict=True)):
        source = nodes[edge.source]
        kind = "host" if source.kind == "input" else source.kind
        stored, seen = Shape(*source.tiles), Shape(*edge.tiles)
        taps = source.attrs["picker"].taps if source.type == SPARSE_MATMUL else 0
        reading = _follows(node, index), order, taps, node.type == SPARSE_MATMUL
        inputs.append(Input(kind, source.out_format, stored, edge.tms, seen, *reading))
    return Work(
        node.type,
        Shape(*node.tiles),
        tuple(inputs),
        node.out_format,
        node.intermed_format,
        node.acc_format,
        node.fidelity,
        tuple((key, tuple(value) if key == "spans" else value) for key, value in node.attrs.items()),
        sub_ops(node, arch),
        _splits(node),
        to_host,
        uses,
    )


def _follows(node: Node, index: int) -> Axes:
    if node.type == SPARSE_MATMUL:
        return False, index == 1
    if node.op_kind.is_product and index < 2:
        return index == 0, index == 1
    for part in node.parts:
        if part.op_kind.is_product and f"input{index}" in part.sources:
            return _follows(part, part.sources.index(f"input{index}"))
    seen, made = node.inputs[index].tiles, node.tiles
    return seen[1] == made[1], seen[2] == made[2]


def _splits(node: Node) -> Axes:
    whole = {"c" if node.type == DEPTHWISE else node.attrs.get("dim")}
    for part in node.parts:
        # Every part of a fused op is split alike, so one that is a single tile thick stops them all.
        whole |= {axis for axis, tiles in zip("rc", part.tiles[1:], strict=True) if tiles == 1}
    return "r" not in whole, "c" not in whole
