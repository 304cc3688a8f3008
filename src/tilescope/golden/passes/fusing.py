"""Fuse chains of elementwise ops, so that values pass between them without leaving the core."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tilescope.chips.op_types import FUSED_OP
from tilescope.golden.ir.graph import Edge, Node, OpGraph
from tilescope.golden.ir.options import PassOptions
from tilescope.golden.passes.tile_broadcasts import spread_for_lone_ops
from tilescope.knobs import KnobValues
from tilescope.knobs.overrides import KNOB, OpOverride, OpOverrides

MAX_INPUTS = 16
MAX_DRAM_INPUTS = 8
_PREFIX = "_fused_op_"


class FusingOptions(PassOptions):
    def __init__(self, knobs: KnobValues) -> None:
        self.first_index, self.last_index = 0, None
        self.bisecting = knobs.flag("PYBUDA_BISECT_FUSING")
        if self.bisecting:
            self.first_index = knobs.number("PYBUDA_FUSE_OP_FIRST_IND") or 0
            self.last_index = knobs.number("PYBUDA_FUSE_OP_LAST_IND")
        self.exempt_types = frozenset(knobs.items("PYBUDA_DISABLE_FUSE_TAGS"))
        self.sums = knobs.flag("PYBUDA_FUSE_REDUCE") and not knobs.flag("PYBUDA_NO_FUSE_MATMUL")
        self.broadcasts = not knobs.flag("PYBUDA_FUSE_DISABLE_BROADCAST")
        self.last_types = ("exp", "reciprocal") if knobs.flag("PYBUDA_FUSE_STOP_ON_RECIPROCAL") else ("exp",)
        """A group does not grow from these to their consumers."""
        self.overridden = knobs.flag("PYBUDA_FUSE_DF_OVERRIDE")
        self.overrides = knobs.text(KNOB)


@dataclass
class _Group:
    members: list[Node]
    """The op that gives the output first, then back through its producers."""
    edges: list[Edge] = field(default_factory=list)
    override: OpOverride = field(default_factory=OpOverride)


def fuse(graph: OpGraph, plain: OpGraph, options: FusingOptions) -> OpGraph:
    """`plain` is the same graph with every bias merged and no op added or folded, which gives the numbers.

    Stored overrides name fused ops by those numbers. A group that only `graph` has is numbered after them.
    """
    numbered = _numbered_outputs(plain, _find_groups(plain, options, as_released=True))
    spare_numbers = itertools.count(len(numbered))
    groups = _find_groups(graph, options, as_released=False)
    nodes: list[Node] = []
    renamed: dict[str, str] = {}
    for node in graph.nodes.values():
        members = groups[node.name].members if node.name in groups else [node]
        if node is not members[0]:
            continue
        # An op that was fused in `plain` may have been folded into this one.
        name = next(filter(None, map(numbered.get, (node.name, *node.former_names))), "")
        if len(members) > 1:
            renamed[node.name] = name = name or f"{_PREFIX}{next(spare_numbers)}"
            node = _fused_op(name, members[::-1])
        elif name:
            node = replace(node, former_names=(*node.former_names, name))
        nodes.append(node.reading(renamed))
    fused = graph.with_nodes(nodes, renamed)
    return spread_for_lone_ops(fused, lambda node: not _can_fuse(node, options))


def _numbered_outputs(graph: OpGraph, groups: Mapping[str, _Group]) -> dict[str, str]:
    """The name of each fused op, by that of its last part."""
    outputs = (name for name in graph.nodes if name in groups and groups[name].members[0].name == name)
    # Fracturing a convolution must not shift the numbers.
    lasts = [name for name in outputs if sum(not each.adds_kernel_rows for each in groups[name].members) > 1]
    return {name: f"{_PREFIX}{number}" for number, name in enumerate(lasts)}


def _find_groups(graph: OpGraph, options: FusingOptions, *, as_released: bool) -> Mapping[str, _Group]:
    """From the outputs back, an op joins the group that holds all its consumers.

    A group then has one output by construction, and no path can leave it and come back.
    `as_released` asks for the groups of the first release, whose rules differed a little.
    """
    by_name = OpOverrides.parse(options.overrides).without_groups()
    overrides = by_name.among(graph.modules)
    fused = overrides.for_op(_PREFIX)
    final = len(graph.nodes) - 1
    first, last = options.first_index, options.last_index
    if last is None:
        last = final // 2 if options.bisecting else final
    groups: dict[str, _Group] = {}
    for index, node in reversed(list(enumerate(graph.nodes.values()))):
        if not (first <= index <= last and _can_fuse(node, options)):
            continue
        override = overrides.for_op(node.name)
        has_weights = any(graph.nodes[source].kind == "parameter" for source in node.sources)
        if (
            override.weight_format and not has_weights
        ):  # The format of a module's weights does not bear on it.
            override = replace(override, weight_format=by_name.for_op(node.name).weight_format)
        # A pattern that reaches the fused op too, such as `*`, is no reason to keep this op out of it.
        is_placed = override.grid not in (None, fused.grid) or (
            override.epoch_break and not fused.epoch_break
        )
        if is_placed or (not options.overridden and (override.out_format or override.weight_format)):
            continue
        # A weight's format is that of one input, and a fused op has no way to say which.
        if override.weight_format and has_weights and not as_released:
            continue
        group = _group_to_join(graph, node, groups, options, as_released=as_released)
        if group is None or _clash(group.override, override):
            group = _Group([])
        group.members.append(node)
        group.edges = _edges_with(group, node)
        group.override = group.override if override == OpOverride() else override
        groups[node.name] = group
    return groups


def _can_fuse(node: Node, options: FusingOptions) -> bool:
    if node.kind != "op" or {node.type, node.original_type} & options.exempt_types:
        return False
    return options.sums if node.is_sum else node.op_kind.can_fuse


def _clash(one: OpOverride, other: OpOverride) -> bool:
    return one != other and OpOverride() not in (one, other)


def _edges_with(group: _Group, node: Node) -> list[Edge]:
    return [*(edge for edge in group.edges if edge.source != node.name), *node.inputs]


def _group_to_join(
    graph: OpGraph, node: Node, groups: Mapping[str, _Group], options: FusingOptions, *, as_released: bool
) -> _Group | None:
    readers = graph.consumers[node.name]
    if node.name in graph.leaving or node.type in options.last_types or not readers:
        return None
    group = groups.get(readers[0])
    if group is None or any(groups.get(reader) is not group for reader in readers):
        return None
    tms = [tm for edge in group.edges if edge.source == node.name for tm in edge.tms]
    if as_released and _is_layernorm_mean(graph, node):
        tms += node.inputs[1].tms  # It was broadcast after this op, and not before.
    if not all(tm.axis in ("r", "c") and options.broadcasts for tm in tms):
        return None
    edges = _edges_with(group, node)
    if as_released:
        edges = list(dict.fromkeys(edges))  # A tensor that two parts read counted once.
    from_dram = sum(graph.nodes[edge.source].kind != "op" for edge in edges)
    return group if len(edges) <= MAX_INPUTS and from_dram <= MAX_DRAM_INPUTS else None


def _is_layernorm_mean(graph: OpGraph, node: Node) -> bool:
    if (node.original_type, node.type) != ("layernorm", "multiply"):
        return False
    total = graph.nodes[node.sources[1]]
    return total.kind == "op" and total.is_sum


def _fused_op(name: str, members: list[Node]) -> Node:
    inside = {member.name for member in members}
    outer: list[Edge] = []

    def within(edge: Edge) -> Edge:
        """A tensor that two parts read comes in twice."""
        if edge.source in inside:
            return edge
        outer.append(edge)
        return Edge(f"input{len(outer) - 1}", edge.shape)

    parts = tuple(replace(member, inputs=tuple(map(within, member.inputs))) for member in members)
    return Node(
        name,
        "op",
        parts[-1].shape,
        FUSED_OP,
        tuple(outer),
        parts=parts,
        out_format=parts[-1].out_format,
        origin=tuple(dict.fromkeys(origin for part in parts for origin in part.origin)),
        module=statistics.mode([part.module for part in reversed(parts) if part.module] or [""]),
        stands_for=parts[-1].stands_for or parts[-1].name,
    )
