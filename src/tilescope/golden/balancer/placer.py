"""Filling one epoch: each op in turn takes the model that its policy likes best among those it can have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tilescope.chips.devices import Device
from tilescope.golden.balancer.free_cores import FreeCores, Position
from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.streaming import edge_tms, stacking_factor
from tilescope.netlist import TILE_BYTES

Ranking = Callable[[PlacementTask], Sequence[OpModel]]
"""An op's models, best first."""


@dataclass(frozen=True, slots=True)
class PlacedOp:
    task: PlacementTask
    model: OpModel
    position: Position
    queued: frozenset[int]
    """Operands that go through a DRAM queue although their producer is in this epoch."""


Epoch = dict[str, PlacedOp]
"""By op name, in schedule order."""


@dataclass(frozen=True)
class Placer:
    device: Device
    auto_transpose: bool
    may_cut: bool
    """Whether an edge that no pair of models satisfies gets a queue. If not, it ends the epoch."""

    def all_cores(self) -> FreeCores:
        return FreeCores(self.device.rows, self.device.cols, auto_transpose=self.auto_transpose)

    def fill(self, tasks: Iterable[PlacementTask], ranking: Ranking) -> Epoch:
        """Place ops until one finds no room or must start an epoch. The first always has room."""
        free_cores = self.all_cores()
        epoch: Epoch = {}
        for task in tasks:
            if epoch and (task.starts_epoch or not task.through_host.isdisjoint(epoch)):
                break
            model, cut = self._choose(task, ranking(task), epoch)
            position = free_cores.take(model.grid) if self.may_cut or not cut else None
            if position is None:
                break
            epoch[task.name] = PlacedOp(task, model, position, cut | _padded_edges(task, epoch))
        return epoch

    def _choose(
        self, task: PlacementTask, models: Sequence[OpModel], epoch: Epoch
    ) -> tuple[OpModel, frozenset[int]]:
        """The best model whose producers can hold what it stacks; else the best, and the edges to cut."""
        padded = _padded_edges(task, epoch)
        producers = [
            (index, epoch[edge.source].model)
            for index, edge in enumerate(task.node.inputs)
            if edge.source in epoch and index not in padded and epoch[edge.source].model.op.block.t > 1
        ]
        cuts: dict[tuple[int, int], frozenset[int]] = {}
        for model in models:
            if model.stream not in cuts:
                cuts[model.stream] = frozenset(
                    index
                    for index, producer in producers
                    if stacking_factor(
                        edge_tms(producer.stream, task.work.inputs[index], model.stream), producer.op
                    )
                    > self._most_stacking(producer)
                )
                if not cuts[model.stream]:
                    return model, frozenset()
        return models[0], cuts[models[0].stream]

    def _most_stacking(self, producer: OpModel) -> int:
        op = producer.op
        output_bytes = op.buf_size_mb * op.block.tiles * TILE_BYTES[op.out_df]
        return 1 + (self.device.usable_l1_bytes - producer.l1_bytes) // output_bytes


def _padded_edges(task: PlacementTask, epoch: Epoch) -> frozenset[int]:
    """Tiles can be added or dropped only as they are read from a queue."""
    return frozenset(
        index
        for index, (edge, source) in enumerate(zip(task.node.inputs, task.work.inputs, strict=True))
        if edge.source in epoch
        and (any(epoch[edge.source].task.work.padding) or (source.tms and source.tms[-1].kind == "pad"))
    )
