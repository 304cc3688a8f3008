"""Limiter cycles within a whole epoch, where ops share DRAM and PCIe and some edges leave the chip."""

from __future__ import annotations

from tilescope.golden.balancer.placer import Epoch, PlacedOp
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.ir.graph import OpGraph
from tilescope.netlist import Feed, Route, limiter


def limiter_cycles(epoch: Epoch, graph: OpGraph, rules: Rules) -> dict[str, int]:
    wires = {
        name: (_feeds(placed, epoch), _output(placed, epoch, graph, rules)) for name, placed in epoch.items()
    }
    users = {"dram": 0, "host": 0}
    for name, (feeds, output) in wires.items():
        for route in users.keys() & {output, *(feed.route for feed in feeds)}:
            users[route] += epoch[name].model.cores
    return {
        name: limiter(
            placed.model.op,
            *wires[name],
            placed.model.cycles,
            rules.device,
            microbatch=rules.microbatch,
            dram_cores=users["dram"],
            host_cores=users["host"],
        ).cycles
        for name, placed in epoch.items()
    }


def _feeds(placed: PlacedOp, epoch: Epoch) -> list[Feed]:
    return [
        Feed("dram", feed.stored)
        if feed.route == "noc" and (edge.source not in epoch or index in placed.queued)
        else feed
        for index, (edge, feed) in enumerate(zip(placed.task.node.inputs, placed.model.feeds, strict=True))
    ]


def _output(placed: PlacedOp, epoch: Epoch, graph: OpGraph, rules: Rules) -> Route:
    if placed.task.work.to_host:
        return rules.output_route
    return "noc" if all(name in epoch for name in graph.consumers[placed.task.name]) else "dram"
