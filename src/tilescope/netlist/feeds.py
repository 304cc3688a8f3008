"""Where each op's data comes from and goes to, which its own entry in the netlist does not say."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tilescope.chips.op_types import DEPTHWISE, MATMUL
from tilescope.netlist.types import Netlist, Op, Shape

Route = Literal["noc", "dram", "host", "preloaded"]


class Feed(NamedTuple):
    """One input of an op."""

    route: Route
    stored: Shape
    """The producer's or the queue's shape, before tensor manipulations."""


@dataclass(frozen=True, slots=True)
class Wiring:
    feeds: list[Feed]
    output: Route


def wiring(netlist: Netlist) -> dict[str, Wiring]:
    """Each op's feeds and the route of its output, by op name."""
    shapes = {op.name: op.shape for op in netlist.ops()}
    outputs: dict[str, Route] = {}
    for queue in netlist.queues.values():
        if outputs.get(queue.source) != "host":
            outputs[queue.source] = "host" if queue.loc == "host" else "dram"
    # PyBuda times only an op's last edge, and those to the later operands of other ops come after a queue's.
    for op in netlist.ops():
        outputs.update({each.source: "noc" for each in op.inputs[1:] if outputs.get(each.source) == "dram"})

    def feed(source: str, preloaded: set[str]) -> Feed:
        queue = netlist.queues.get(source)
        if queue is None:
            return Feed("noc", shapes[source])
        if source in preloaded:
            return Feed("preloaded", queue.shape)
        return Feed("host" if queue.loc == "host" else "dram", queue.shape)

    return {
        op.name: Wiring(
            [feed(operand.source, graph.preloaded) for operand in op.inputs], outputs.get(op.name, "noc")
        )
        for graph in netlist.graphs
        for op in graph.ops
    }


def reading_cores(op: Op, index: int) -> int:
    """Those that fetch an operand. A matmul's others get copies along their row or column."""
    rows, cols = op.grid
    return rows * cols if op.type not in (MATMUL, DEPTHWISE) else cols if index else rows


def tiles_read(op: Op, index: int, stored: Shape) -> int:
    """The tiles of one operand that each core takes in for one input, over all of t."""
    block = op.block
    if op.is_sparse:
        # The sparse tiles and their indices are split by row, and the activations by column.
        return math.ceil(stored.tiles / op.grid[1 if index == 1 else 0])
    if op.type == DEPTHWISE and index < 2:
        return block.t * op.m_k * (block.cols if index else block.tiles)
    if op.type == MATMUL and index < 2:
        return block.t * op.m_k * op.u_kt * (block.cols if index else block.rows)
    if op.type in (MATMUL, DEPTHWISE):
        # The top core of each column fetches the bias for all of them.
        return block.t * block.tiles * op.grid[0]
    if op.type in ("splice", "reduce", "embedding", "topk"):
        return math.ceil(stored.tiles / math.prod(op.grid))
    for part in op.fused.parts if op.fused else ():
        if part.block and f"input{index}" in part.inputs:
            if part.type != MATMUL:
                return block.t * part.block.tiles
            side = part.block.rows if part.inputs[0] == f"input{index}" else part.block.cols
            return block.t * part.m_k * part.u_kt * side
    return block.t * block.tiles
