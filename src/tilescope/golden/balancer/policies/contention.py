"""Limiter cycles within a whole epoch, where ops share DRAM and PCIe and some edges leave the chip."""

from __future__ import annotations

from tilescope.golden.balancer.placer import Epoch, Seat
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.ir.graph import Graph
from tilescope.netlist import Feed, Route, limiter


def limiter_cycles(epoch: Epoch, graph: Graph, rules: Rules) -> dict[str, int]:
    wires = {name: (_feeds(seat, epoch), _output(seat, epoch, graph, rules)) for name, seat in epoch.items()}
    users = {"dram": 0, "host": 0}
    for name, (feeds, output) in wires.items():
        for route in users.keys() & {output, *(feed.route for feed in feeds)}:
            users[route] += epoch[name].model.cores
    return {
        name: limiter(
            seat.model.op,
            *wires[name],
            seat.model.cycles,
            rules.device,
            microbatch=rules.microbatch,
            dram_cores=users["dram"],
            host_cores=users["host"],
        ).cycles
        for name, seat in epoch.items()
    }


def _feeds(seat: Seat, epoch: Epoch) -> list[Feed]:
    return [
        Feed("dram", feed.stored)
        if feed.route == "noc" and (edge.source not in epoch or index in seat.queued)
        else feed
        for index, (edge, feed) in enumerate(zip(seat.task.job.node.inputs, seat.model.feeds, strict=True))
    ]


def _output(seat: Seat, epoch: Epoch, graph: Graph, rules: Rules) -> Route:
    if seat.task.work.to_host:
        return rules.output_route
    return "noc" if all(name in epoch for name in graph.consumers[seat.task.name]) else "dram"
