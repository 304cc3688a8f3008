"""Limiter cycles as Ribbon sees them: for an op alone, or sharing DRAM and PCIe with its whole epoch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.network import EdgeEnds
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.rules import Rules
from tilescope.netlist import Route, limiter


class Routes(NamedTuple):
    queued_ports: frozenset[int]
    """The operands that come from other ops by way of DRAM."""
    output: Route
    dram_writes: int
    host_writes: int


class Traffic(NamedTuple):
    """The cores that use each. With none, an op is taken to have it to itself."""

    dram_cores: int = 0
    host_cores: int = 0


def routes_of(task: PlacementTask, is_direct: Callable[[EdgeEnds], bool], rules: Rules) -> Routes:
    queued = frozenset(link.port for link in task.inputs if not is_direct(link))
    # PyBuda times only the last of an op's edges.
    outputs: list[Route] = ["noc" if is_direct(link) else "dram" for link in task.readers]
    outputs += [rules.output_route] * task.work.to_host
    return Routes(queued, outputs[-1] if outputs else "noc", outputs.count("dram"), outputs.count("host"))


def traffic_of(ops: Iterable[tuple[OpModel, Routes]]) -> Traffic:
    dram_cores = host_cores = 0
    for model, routes in ops:
        dram_cores += routes.dram_writes * model.cores
        host_cores += routes.host_writes * model.cores
        for port, (feed, intake) in enumerate(zip(model.feeds, model.intakes, strict=True)):
            if feed.route == "host":
                host_cores += intake.cores
            elif port in routes.queued_ports or not (feed.route == "noc" or model.preloads[port]):
                dram_cores += intake.cores
    return Traffic(dram_cores, host_cores)


Timer = Callable[[Routes, Traffic, OpModel], int]


def timer(rules: Rules) -> Timer:
    """It remembers its answers, since Ribbon asks about the same models again and again."""

    @cache
    def limiter_cycles(routes: Routes, traffic: Traffic, model: OpModel) -> int:
        feeds = [
            feed._replace(route="dram") if port in routes.queued_ports else feed
            for port, feed in enumerate(model.feeds)
        ]
        return limiter(
            model.op,
            feeds,
            routes.output,
            model.cycles,
            rules.device,
            model=rules.cycle_model,
            microbatch=rules.microbatch,
            dram_cores=traffic.dram_cores,
            host_cores=traffic.host_cores,
        ).cycles

    return limiter_cycles
