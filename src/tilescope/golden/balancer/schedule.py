"""The order in which ops reach the placer. Producers always come first."""

from __future__ import annotations

from collections.abc import Callable
from graphlib import TopologicalSorter

from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.knobs import KnobValues

Producers = dict[str, list[str]]
"""For each device op, in topological order, the device ops that it waits for."""


def schedule(tasks: list[PlacementTask], knobs: KnobValues, notes: list[str]) -> list[PlacementTask]:
    name = knobs.text("PYBUDA_SCHEDULER_POLICY") or "ModuleInputsBFS"
    if name not in SCHEDULERS:
        notes.append(f"PYBUDA_SCHEDULER_POLICY={name} is unknown, so ModuleInputsBFS ran, as in PyBuda.")
    by_name = {task.name: task for task in tasks}
    producers = {}
    for task in tasks:
        direct = [edge.source for edge in task.node.inputs if edge.source in by_name]
        producers[task.name] = list(dict.fromkeys([*direct, *sorted(task.through_host)]))
    return [by_name[op] for op in SCHEDULERS.get(name, breadth_first)(producers)]


def breadth_first(producers: Producers) -> list[str]:
    return list(TopologicalSorter(producers).static_order())


def longest_path(producers: Producers) -> list[str]:
    """Follow the longest chain, and fill in each side branch just before the op that needs it."""
    depth: dict[str, int] = {}
    for name, sources in producers.items():
        depth[name] = 1 + max((depth[source] for source in sources), default=0)
    order: dict[str, None] = {}
    stack = sorted(producers, key=depth.__getitem__, reverse=True)[::-1]
    while stack:
        missing = [source for source in reversed(producers[stack[-1]]) if source not in order]
        if missing:
            stack += sorted(missing, key=depth.__getitem__)
        else:
            order[stack.pop()] = None
    return list(order)


SCHEDULERS: dict[str, Callable[[Producers], list[str]]] = {
    "ModuleInputsBFS": breadth_first,
    "Topological": list,
    "LongestPath": longest_path,
}
