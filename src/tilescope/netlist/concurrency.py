"""Which chips of a netlist work at the same time, and the throughput that follows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tilescope.netlist.types import Netlist, Pair


class Concurrency(NamedTuple):
    """The chips that share a temporal epoch need nothing here: its slowest op is the slowest on any."""

    copies: int = 1
    """The chips that run the same graphs, each on inputs of its own."""
    stages: tuple[tuple[int, ...], ...] = ()
    """If chips form a pipeline: the epochs of each stage, which overlap with those of the other stages."""

    def cycles_per_input(self, epoch_cycles: Mapping[int, float]) -> float:
        """Once inputs flow steadily. `epoch_cycles` are for one input on one copy."""
        stages = self.stages or [tuple(epoch_cycles)]
        return max(sum(epoch_cycles.get(epoch, 0) for epoch in stage) for stage in stages) / self.copies


def concurrency(netlist: Netlist) -> Concurrency:
    epochs = list(dict.fromkeys(graph.epoch for graph in netlist.graphs if graph.ops))
    reach = list(range(len(epochs)))
    """For each epoch by position, the last that must finish a microbatch before this one takes the next."""
    for first, last in _ties(netlist, {epoch: at for at, epoch in enumerate(epochs)}):
        reach[first] = max(reach[first], last)
    stages: list[list[int]] = []
    end = -1
    for at, epoch in enumerate(epochs):
        if at > end:
            stages.append([])
        stages[-1].append(epoch)
        end = max(end, reach[at])
    copies = max((len(set(graph.devices)) for graph in netlist.graphs if graph.ops), default=1)
    return Concurrency(copies, tuple(map(tuple, stages)) if len(stages) > 1 else ())


def _ties(netlist: Netlist, position: Mapping[int, int]) -> Iterator[Pair]:
    """Epochs cannot overlap if they share a chip, or a queue that has no room for a second microbatch."""
    first_use: dict[int, int] = {}
    made_in = {op.name: position[graph.epoch] for graph in netlist.graphs for op in graph.ops}
    for graph in netlist.graphs:
        for op in graph.ops:
            here = made_in[op.name]
            for chip in graph.devices:
                yield first_use.setdefault(chip, here), here
            for operand in op.inputs:
                queue = netlist.queues.get(operand.source)
                there = made_in.get(queue.source if queue else operand.source, here)
                if there > here or not queue or queue.entries < 2 * graph.input_count:
                    yield min(there, here), max(there, here)
