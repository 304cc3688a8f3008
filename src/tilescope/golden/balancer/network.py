"""The graph as the balancer changes it: buffer nops are added, and edges are cut by DRAM queues."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilescope.golden.balancer.nops import nop_after
from tilescope.golden.balancer.ublock_orders import ublock_orders
from tilescope.golden.ir.graph import Node, OpGraph


class EdgeEnds(NamedTuple):
    """An edge, by its ends."""

    producer: str
    consumer: str
    port: int


@dataclass(frozen=True)
class Network:
    """Changes give a new network, so that a trial can be thrown away."""

    nodes: Mapping[str, Node]
    readers: Mapping[str, tuple[EdgeEnds, ...]]
    """The edges out of each node, in the order in which PyBuda lists them."""
    orders: Mapping[str, str]
    leaving: frozenset[str]
    through_host: Mapping[str, frozenset[str]]
    """For each node, the device ops whose output reaches it by way of host ops."""
    cuts: frozenset[EdgeEnds] = frozenset()
    buffers: frozenset[str] = frozenset()
    """The nops that fork-join buffering added."""

    @classmethod
    def of(cls, graph: OpGraph) -> Network:
        readers: dict[str, list[EdgeEnds]] = {name: [] for name in graph.nodes}
        for name, node in graph.nodes.items():
            for port, source in enumerate(node.sources):
                readers[source].append(EdgeEnds(source, name, port))

        def age(link: EdgeEnds) -> tuple[int, bool, bool]:
            """By port and then oldest first. Merging TMs into an edge renews it, and later so does fusing."""
            reader = graph.nodes[link.consumer]
            return link.port, bool(reader.parts), any(not tm.axis for tm in reader.inputs[link.port].tms)

        ordered = {name: tuple(sorted(links, key=age)) for name, links in readers.items()}
        return cls(graph.nodes, ordered, ublock_orders(graph), graph.leaving, _through_host(graph))

    def is_op(self, name: str) -> bool:
        return self.nodes[name].kind == "op"

    def links_into(self, name: str) -> list[EdgeEnds]:
        """The edges from other device ops."""
        sources = enumerate(self.nodes[name].sources)
        return [EdgeEnds(source, name, port) for port, source in sources if self.is_op(source)]

    def links_from(self, name: str) -> list[EdgeEnds]:
        """The edges to other device ops."""
        return [link for link in self.readers[name] if self.is_op(link.consumer)]

    def with_cuts(self, links: Iterable[EdgeEnds]) -> Network:
        return replace(self, cuts=self.cuts.union(links))

    def with_buffer(self, producer: str, consumer: str) -> tuple[Network, str]:
        """Put a nop on every edge between two ops, and also give its name. The TMs stay with the consumer."""
        end = consumer
        while end in self.buffers:
            end = self.readers[end][0].consumer
        names = (f"buffer_{number}_{producer}_{end}" for number in itertools.count())
        name = next(name for name in names if name not in self.nodes)
        moved = [link for link in self.readers[producer] if link.consumer == consumer]
        kept = [link for link in self.readers[producer] if link.consumer != consumer]
        fork = self.nodes[producer]
        nodes = {
            name: replace(
                nop_after(fork, name), intermed_format=fork.intermed_format, acc_format=fork.acc_format
            ),
            consumer: self.nodes[consumer].reading({producer: name}),
        }
        readers = {
            producer: tuple(sorted([*kept, EdgeEnds(producer, name, 0)], key=lambda link: link.port)),
            name: tuple(link._replace(producer=name) for link in moved),
        }
        network = replace(
            self,
            nodes={**self.nodes, **nodes},
            readers={**self.readers, **readers},
            orders={**self.orders, name: self.orders[consumer][moved[0].port]},
            buffers=self.buffers | {name},
        )
        return network, name


def _through_host(graph: OpGraph) -> dict[str, frozenset[str]]:
    found: dict[str, frozenset[str]] = {}
    behind_host_op: dict[str, frozenset[str]] = {}
    for name, node in graph.nodes.items():
        found[name] = frozenset().union(*(behind_host_op.get(source, ()) for source in node.sources))
        if node.kind == "host":
            behind_host_op[name] = found[name] | {
                each for each in node.sources if graph.nodes[each].kind == "op"
            }
    return found
