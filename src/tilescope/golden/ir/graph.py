"""The lowered graph, which every pass takes and returns.

Every tensor is three-dimensional: Z matrices of rows x columns, counted in values. The device pads rows
and columns to whole tiles, but an array here holds padding only where it lies between values,
as it does between the taps of a convolution.

Nothing is changed in place. A pass builds new nodes with `dataclasses.replace`, so results can be cached.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from tilescope.chips.formats import TILE
from tilescope.chips.op_types import SPARSE_MATMUL
from tilescope.golden.ir.kinds import KINDS, OpKind
from tilescope.golden.ir.kinds import Array as Array
from tilescope.netlist import Tm

Dims = tuple[int, ...]
"""The shape of an ONNX tensor."""
Shape = tuple[int, int, int]
Kind = Literal["input", "parameter", "constant", "op", "host"]


def digest(*parts: object) -> str:
    """A token for plain values, the same in every process."""
    result = hashlib.blake2b(digest_size=12)
    for part in parts:
        result.update(part if isinstance(part, bytes) else repr(part).encode())
    return result.hexdigest()


def in_tiles(shape: Shape) -> Shape:
    return shape[0], -(-shape[1] // TILE), -(-shape[2] // TILE)


@dataclass(frozen=True)
class Edge:
    source: str
    shape: Shape
    """What the consumer sees, after every TM. It leaves out any padding at the end of the rows or columns."""
    tms: tuple[Tm, ...] = ()
    """Slices and stacks always cut between tiles. Broadcasts come last, and only they have an `axis`."""

    @property
    def tiles(self) -> Shape:
        return in_tiles(self.shape)


@dataclass(frozen=True)
class Node:
    """A graph input, a parameter, a constant, a device op or a host op."""

    name: str
    kind: Kind
    shape: Shape
    type: str = ""
    """For a device op, a key of `KINDS`. For a host op: embedding, prestride, relayout, or its ONNX type."""
    inputs: tuple[Edge, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict, hash=False)
    parts: tuple[Node, ...] = ()
    """A fused op's sub-ops. Each reads an earlier part by name, or `input<i>` of the fused op."""
    original_type: str = ""
    """What the op was decomposed from, such as softmax. AMP rules and fusing tags match it."""
    original_name: str = ""
    origin: tuple[str, ...] = ()
    """The ONNX nodes that this came from."""
    module: str = ""
    """The path of the framework's module that this came from. A fused op has that of most of its parts."""
    stands_for: str = ""
    """The lowered op whose value this gives, once a bias, a ReLU or fusing has merged that op away."""
    former_names: tuple[str, ...] = ()
    """The names that the first release gave to the ops whose work this does. Overrides still match them."""
    is_added_nop: bool = False
    """The balancer put it in. It changes no value."""
    out_format: str = "Float32"
    """For any kind but `op`, the format of the queue that device ops read. Integers are Int32."""
    intermed_format: str = "Float32"
    acc_format: str = "Float32"
    """Float32 means a 32-bit dest."""
    fidelity: str = "HiFi3"
    holds_labels: bool = False
    """A host op that gives indices or booleans, which are either right or wrong."""
    token: str = ""
    """Equal tokens mean equal `data` or `function`, in any graph, so a cache may key on it."""
    data: Array | None = field(default=None, compare=False, repr=False)
    """The float32 values of a parameter or constant."""
    function: Callable[..., Array] | None = field(default=None, compare=False, repr=False)
    """A host op: from its producers' arrays, which may hold integers, to its own. Its edges have no TMs."""

    @property
    def tiles(self) -> Shape:
        return in_tiles(self.shape)

    @property
    def op_kind(self) -> OpKind:
        return KINDS[self.type]

    @property
    def sources(self) -> list[str]:
        """The node that each input comes from."""
        return [edge.source for edge in self.inputs]

    @property
    def other_names(self) -> list[str]:
        """Besides its own, the names by which an override reaches it."""
        return [name for each in (*self.parts, self) for name in each.former_names] + [
            part.name for part in self.parts
        ]

    @property
    def multiplies_matrices(self) -> bool:
        return self.op_kind.is_product or self.type == SPARSE_MATMUL

    @property
    def is_sum(self) -> bool:
        """A matmul with a column of ones. PyBuda too knows these by name."""
        return ".reduce_sum." in self.name and self.op_kind.is_product

    @property
    def adds_kernel_rows(self) -> bool:
        """One of the adds of a fractured convolution."""
        return ".add_rows." in self.name

    @property
    def format_source(self) -> str | None:
        """For an op whose output must be in the format of an operand, that operand's node."""
        if self.type == SPARSE_MATMUL:
            return self.inputs[1].source
        return self.inputs[0].source if self.type == "nop" or "z" in self.attrs else None

    def reading(self, renamed: Mapping[str, str]) -> Node:
        """The same node, with its edges following producers that have been renamed."""
        if not any(edge.source in renamed for edge in self.inputs):
            return self
        edges = (replace(edge, source=renamed.get(edge.source, edge.source)) for edge in self.inputs)
        return replace(self, inputs=tuple(edges))


@dataclass(frozen=True, eq=False)
class OpGraph:
    name: str
    nodes: Mapping[str, Node]
    """By name, producers first."""
    outputs: Mapping[str, str]
    """The node that gives each ONNX output."""

    @cached_property
    def ops(self) -> tuple[Node, ...]:
        """The device ops, producers first."""
        return tuple(node for node in self.nodes.values() if node.kind == "op")

    @cached_property
    def consumers(self) -> Mapping[str, tuple[str, ...]]:
        """For every node, the nodes that read it, each named once."""
        readers: dict[str, dict[str, None]] = {name: {} for name in self.nodes}
        for node in self.nodes.values():
            for edge in node.inputs:
                readers[edge.source][node.name] = None
        return {name: tuple(names) for name, names in readers.items()}

    @cached_property
    def modules(self) -> Mapping[str, str]:
        """The module of each device op and sub-op, by every name that an override may give it."""
        former = {name: "" for op in self.ops for name in op.other_names}
        return former | {each.name: each.module for op in self.ops for each in (*op.parts, op)}

    @cached_property
    def leaving(self) -> frozenset[str]:
        """The nodes whose values go to the host: graph outputs, and whatever a host op reads."""
        read = (edge.source for node in self.nodes.values() if node.kind == "host" for edge in node.inputs)
        return frozenset(read) | set(self.outputs.values())

    def needs_output_nop(self, node: Node) -> bool:
        """The host wants rows, not tiles. Only a simple op that feeds no other op can write those."""
        if node.kind != "op" or node.name not in self.leaving:
            return False
        feeds_op = any(self.nodes[name].kind == "op" for name in self.consumers[node.name])
        return feeds_op or node.multiplies_matrices or bool(node.parts)

    def in_formats(self, node: Node) -> tuple[str, ...]:
        return tuple(self.nodes[edge.source].out_format for edge in node.inputs)

    def with_nodes(self, nodes: Iterable[Node], renamed: Mapping[str, str] | None = None) -> OpGraph:
        """The same name and outputs over these nodes, which must come producers first."""
        outputs = {name: (renamed or {}).get(source, source) for name, source in self.outputs.items()}
        return OpGraph(self.name, {node.name: node for node in nodes}, outputs)
