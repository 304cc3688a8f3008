"""From a netlist with one graph an epoch to one with a graph for each chip, and a chip for each queue."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from tilescope.golden.balancer.multichip.cluster import HOST_CHIP, Cluster
from tilescope.knobs import KnobValues
from tilescope.netlist import Graph, Netlist, Operand, Queue


class _QueueReader(NamedTuple):
    graph: Graph
    operand: Operand


def duplicate(netlist: Netlist, copies: int, gathering: Collection[str]) -> None:
    """Every chip runs each graph and holds each queue, except that the host's alone gathers the outputs."""
    everywhere = tuple(range(copies))
    for graph in netlist.graphs:
        graph.devices = (HOST_CHIP,) if graph.ops[0].name in gathering else everywhere
    for queue in netlist.queues.values():
        queue.devices = (HOST_CHIP,) if queue.source in gathering else everywhere


def split(netlist: Netlist, cluster: Cluster, chip_of: Mapping[str, int], knobs: KnobValues) -> None:
    netlist.graphs = _graphs_by_chip(netlist, cluster, chip_of)
    readers: dict[str, list[_QueueReader]] = defaultdict(list)
    for graph in netlist.graphs:
        for op in graph.ops:
            for operand in op.inputs:
                readers[operand.source].append(_QueueReader(graph, operand))
    # What reads an op, be it directly or through a queue.
    chips_fed: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for name, found in readers.items():
        origin = netlist.queues[name].source if name in netlist.queues else name
        chips_fed[origin].update(reader.graph.devices for reader in found)

    queues = {}
    for queue in netlist.queues.values():
        feeds_several = len(chips_fed[queue.source]) > 1
        groups = _sharing(queue, readers[queue.name], knobs, feeds_several=feeds_several)
        for number, group in enumerate(groups):
            own = _for_readers(queue, number, group)
            _give_chip(own, group, cluster, chip_of)
            queues[own.name] = own
    netlist.queues = queues


def _graphs_by_chip(netlist: Netlist, cluster: Cluster, chip_of: Mapping[str, int]) -> list[Graph]:
    """Over Ethernet every chip takes part in every epoch, if only with an empty graph."""
    graphs: list[Graph] = []
    for whole in netlist.graphs:
        used = [chip_of[op.name] for op in whole.ops]
        idle = cluster.order(whole.epoch) if cluster.has_ethernet else []
        for chip in dict.fromkeys([*used, *idle]):
            ops = [op for op in whole.ops if chip_of[op.name] == chip]
            preloaded = whole.preloaded & {operand.source for op in ops for operand in op.inputs}
            suffix = f"_temporal_epoch_{whole.epoch}" if cluster.has_ethernet else ""
            name = f"fwd_0_{len(graphs)}{suffix}"
            graphs.append(replace(whole, name=name, ops=ops, devices=(chip,), preloaded=preloaded))
    return graphs


def _sharing(
    queue: Queue, readers: list[_QueueReader], knobs: KnobValues, *, feeds_several: bool
) -> list[list[_QueueReader]]:
    """The readers, in groups that each get a queue of their own."""
    by_chip = queue.role in ("parameter", "constant")
    by_epoch = (
        queue.role == "epoch_to_epoch"
        and feeds_several
        and not knobs.flag("PYBUDA_MINIMIZE_REMOTE_DRAM_QUEUES")
    )
    groups: dict[object, list[_QueueReader]] = defaultdict(list)
    for reader in readers:
        groups[reader.graph.devices if by_chip else reader.graph.epoch if by_epoch else None].append(reader)
    return list(groups.values()) or [[]]


def _for_readers(queue: Queue, number: int, readers: list[_QueueReader]) -> Queue:
    if number == 0:
        return replace(queue)
    if queue.role == "epoch_to_epoch":
        name = f"e2e_{queue.source}_{number}"
    else:
        name = f"{queue.name}_chip{readers[0].graph.devices[0]}"
    for graph, operand in readers:
        operand.source = name
        if queue.name in graph.preloaded:
            graph.preloaded = graph.preloaded - {queue.name} | {name}
    return replace(queue, name=name)


def _give_chip(
    queue: Queue, readers: list[_QueueReader], cluster: Cluster, chip_of: Mapping[str, int]
) -> None:
    """A queue lies with its last reader, so that remote data is written and not fetched."""
    queue.devices = readers[-1].graph.devices if readers else (chip_of[queue.source],)
    if queue.role == "input" and cluster.has_ethernet:
        # Such chips cannot read the host's memory quickly, but the host can write into its own chip's DRAM.
        queue.loc = "dram"
        queue.devices = (HOST_CHIP,) if queue.grid == (1, 1) else queue.devices
    if queue.role == "epoch_to_epoch" and cluster.is_pipeline:
        # Room for one more microbatch with each chip passed lets the writer run ahead.
        queue.entries *= abs(queue.devices[0] - chip_of[queue.source]) + 1
