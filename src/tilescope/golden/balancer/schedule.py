"""The order in which ops reach the placer. Producers always come first."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import Protocol

from tilescope.golden.balancer.network import Network
from tilescope.golden.balancer.pairs import partner_of
from tilescope.knobs import KnobValues


class Schedule(Protocol):
    def upcoming(self, network: Network, placed: Collection[str], amount: int) -> list[str]:
        """The next ops. Between calls the network may gain or lose nops, but not behind a placed op."""


def schedule_for(network: Network, knobs: KnobValues, notes: list[str]) -> Schedule:
    name = knobs.text("PYBUDA_SCHEDULER_POLICY") or "ModuleInputsBFS"
    ops = list(filter(network.is_op, network.nodes))
    if name == "Topological":
        return FixedOrder(ops)
    if name == "LongestPath":
        return FixedOrder(longest_path({op: _waits_for(network, op) for op in ops}))
    if name != "ModuleInputsBFS":
        notes.append(f"PYBUDA_SCHEDULER_POLICY={name} is unknown, so ModuleInputsBFS ran, as in PyBuda.")
    return BreadthFirst(network, hold_back_nops=not knobs.flag("PYBUDA_TEMP_DISABLE_FJ_NOP_SCHEDULE_FIX"))


def _waits_for(network: Network, name: str) -> list[str]:
    direct = (link.producer for link in network.links_into(name))
    return list(dict.fromkeys([*direct, *sorted(network.through_host[name])]))


class BreadthFirst:
    """Outwards from the inputs. An op that is reached early pulls in whatever it still waits for."""

    def __init__(self, network: Network, *, hold_back_nops: bool):
        self._hold_back_nops = hold_back_nops
        self._ops = list(filter(network.is_op, network.nodes))
        self._reached = _entries(network)
        self._visited: dict[str, None] = {}
        self._order: list[str] = []
        self._settled = 0, len(self._reached), 0, 0
        """How far the walk had come, and its three lengths, when all that it had listed was placed."""

    def upcoming(self, network: Network, placed: Collection[str], amount: int) -> list[str]:
        at, reached, visited, listed = self._settled
        del self._reached[reached:], self._order[listed:]
        while len(self._visited) > visited:
            self._visited.popitem()
        total = len(self._ops) + len(network.buffers)
        while len(self._order) < min(len(placed) + amount, total):
            if len(self._order) <= len(placed):
                self._settled = at, len(self._reached), len(self._visited), len(self._order)
            if at == len(self._reached):
                self._reached += self._ops  # What is left depends on no input.
            self._visit(network, self._reached[at])
            at += 1
        return [name for name in self._order[listed:] if name not in placed][:amount]

    def _visit(self, network: Network, start: str) -> None:
        stack = [start]
        while stack:
            name = stack[-1]
            missing = (source for source in network.nodes[name].sources if source not in self._visited)
            if name not in self._visited and (source := next(missing, None)):
                stack.append(source)
            elif stack.pop() not in self._visited:
                self._visited[name] = None
                if network.is_op(name) and not _is_partner(network, name):
                    self._order += filter(None, (name, partner_of(network, name)))
                readers = [link.consumer for link in network.readers[name]]
                # A buffer nop waits until its consumer asks for it, unless nothing else leads on from here.
                others = [reader for reader in readers if reader not in network.buffers]
                self._reached += (self._hold_back_nops and others) or readers


def _is_partner(network: Network, name: str) -> bool:
    """Such an op is listed straight after its sparse matmul, before the walk comes to it."""
    return any(partner_of(network, source) == name for source in network.nodes[name].sources)


def _entries(network: Network) -> list[str]:
    """What the device is fed with. Where the host prepares it, the first to be used comes first."""
    nodes = network.nodes
    read = (source for node in nodes.values() if node.kind == "op" for source in node.sources)
    entries = [name for name in dict.fromkeys(read) if nodes[name].kind in ("input", "host")]
    if all(nodes[name].kind == "input" for name in entries):
        return [name for name, node in nodes.items() if node.kind == "input"]
    return [name for name in entries if not network.through_host[name] and not network.links_into(name)]


class FixedOrder:
    """Buffer nops go just before the op that they feed."""

    def __init__(self, ops: list[str]):
        self._ops = ops
        self._start = 0

    def upcoming(self, network: Network, placed: Collection[str], amount: int) -> list[str]:
        while self._start < len(self._ops) and self._ops[self._start] in placed:
            self._start += 1

        def after_nops(name: str) -> list[str]:
            nops = (
                source for source in dict.fromkeys(network.nodes[name].sources) if source in network.buffers
            )
            return [*itertools.chain.from_iterable(map(after_nops, nops)), name]

        names = itertools.chain.from_iterable(map(after_nops, self._ops[self._start : self._start + amount]))
        return [name for name in dict.fromkeys(names) if name not in placed][:amount]


def longest_path(producers: dict[str, list[str]]) -> list[str]:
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
