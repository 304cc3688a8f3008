"""Which chip each op goes to, and where that ends an epoch. With one chip, none of it has any effect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.multichip import nops
from tilescope.golden.balancer.multichip.cluster import HOST_CHIP, Cluster
from tilescope.golden.balancer.multichip.free_chips import FreeChips
from tilescope.golden.balancer.network import Network
from tilescope.golden.balancer.placed_ops import Epoch, PlacedOp
from tilescope.golden.balancer.schedule import FixedOrder, Schedule, schedule_for
from tilescope.golden.ir.graph import OpGraph
from tilescope.knobs import KnobValues


class Spreading:
    def __init__(self, cluster: Cluster):
        self.cluster = cluster
        self.epoch = 0
        """The one that is being filled."""
        self.by_whole_chips = False
        """PyBuda's older placer fills chips without knowing which they are, and only then numbers them."""
        self.gathering: set[str] = set()
        """The nops that collect the outputs of data-parallel copies."""
        self._chip_of: dict[str, int] = {}
        """On Grayskull this is settled before placement."""

    @property
    def chips_an_epoch(self) -> int:
        return 1 if self.cluster.is_pipeline else self.cluster.target.chips

    def with_nops(self, graph: OpGraph, knobs: KnobValues) -> OpGraph:
        cluster, target = self.cluster, self.cluster.target
        if target.copies > 1:
            gathered = nops.with_gathering_nops(graph, target.copies)
            self.gathering = gathered.nodes.keys() - graph.nodes.keys()
            return gathered
        if cluster.has_ethernet:
            return nops.with_output_nops(graph) if cluster.outputs_on_host else graph
        if target.chips > 1:
            network = Network.of(graph)
            order = schedule_for(network, knobs, []).upcoming(network, (), len(graph.ops))
            self._chip_of = nops.in_equal_shares(order, target.chips)
            return nops.with_relays(graph, self._chip_of)
        return graph

    def reordered(self, schedule: Schedule, network: Network) -> Schedule:
        """Grayskull places chip after chip. A chip that is kept for the outputs gets them last."""
        if not (self._chip_of or self.cluster.reserves_host_chip):
            return schedule
        order = schedule.upcoming(network, (), len(network.nodes))
        wanted = sorted(order, key=lambda name: self._chip_of.get(name, not network.readers[name]))
        return schedule if wanted == order else FixedOrder(wanted)

    def free_chips(self, *, auto_transpose: bool) -> FreeChips:
        return FreeChips(self.cluster, self.epoch, auto_transpose=auto_transpose)

    def admits(self, task: PlacementTask, ops: Mapping[str, PlacedOp], free: FreeChips) -> bool:
        """Whether the op may join the epoch, if there is room. `free` is made ready for it."""
        free.for_output = task.work.to_host and not self._numbers_chips_later
        part = self._part(task)
        if not ops:
            return True
        if not task.through_host.isdisjoint(ops) or part != self._part(next(iter(ops.values())).task):
            return False
        return not task.starts_epoch or (self.by_whole_chips and free.next_chip())

    def settled(self, ops: dict[str, PlacedOp]) -> dict[str, PlacedOp]:
        """Where chips are numbered later, the first with an output becomes the host's, and ends the epoch."""
        if not self._numbers_chips_later:
            return ops
        chip = next((op.position.chip for op in ops.values() if op.task.work.to_host), HOST_CHIP)
        if chip == HOST_CHIP:
            return ops
        order = self.cluster.order(self.epoch)
        earlier = order[: order.index(chip)]
        kept = {name: op for name, op in ops.items() if op.position.chip in earlier}
        if HOST_CHIP in earlier:
            return kept
        return kept | {name: _on(op, HOST_CHIP) for name, op in ops.items() if op.position.chip == chip}

    def chips_of(self, epochs: Sequence[Epoch]) -> dict[str, int]:
        """By op, once all are placed."""
        if not self.cluster.is_pipeline:
            return {name: op.position.chip for epoch in epochs for name, op in epoch.ops.items()}
        if self._chip_of:
            chips = [self._part(next(iter(epoch.ops.values())).task) for epoch in epochs]
        else:
            outputs = [any(op.task.work.to_host for op in epoch.ops.values()) for epoch in epochs]
            chips = self.cluster.in_equal_runs(outputs)
        return {name: chip for epoch, chip in zip(epochs, chips, strict=True) for name in epoch.ops}

    def _part(self, task: PlacementTask) -> int:
        """Ops share an epoch only if this is the same for them. On Grayskull it is their chip."""
        if self._chip_of:
            if task.name not in self._chip_of:  # A buffer nop lies between two ops of one chip.
                producer = task.inputs[0].producer
                self._chip_of[task.name] = self._chip_of[producer]
            return self._chip_of[task.name]
        if self.cluster.is_pipeline and self.cluster.reserves_host_chip:
            return task.work.to_host
        return task.name in self.gathering

    @property
    def _numbers_chips_later(self) -> bool:
        cluster = self.cluster
        is_free = cluster.outputs_on_host and not (cluster.is_pipeline or cluster.reserves_host_chip)
        return self.by_whole_chips and is_free


def _on(op: PlacedOp, chip: int) -> PlacedOp:
    return replace(op, position=op.position._replace(chip=chip))
