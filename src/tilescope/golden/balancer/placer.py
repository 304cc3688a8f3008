"""Filling one epoch: each op in turn takes the model that its policy picks, and the first free cores."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tilescope.chips.devices import Device
from tilescope.golden.balancer.free_cores import FreeCores, Position
from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.network import Link
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.solver import Solver


@dataclass(frozen=True, slots=True)
class PlacedOp:
    task: PlacementTask
    model: OpModel
    position: Position


@dataclass(frozen=True)
class Epoch:
    ops: dict[str, PlacedOp]
    """By name, in schedule order."""
    solver: Solver
    """As the choices left it."""

    def is_direct(self, link: Link) -> bool:
        """Whether both ends are in this epoch, with no queue between them."""
        return link.producer in self.ops and link.consumer in self.ops and link not in self.solver.cuts


@dataclass(frozen=True)
class Placer:
    device: Device
    auto_transpose: bool

    @property
    def cores(self) -> int:
        return self.device.rows * self.device.cols

    def fill(
        self, tasks: Iterable[PlacementTask], solver: Solver, choose: Callable[[PlacementTask], OpModel]
    ) -> Epoch:
        """Place ops until one finds no room or must start an epoch. The first always has room."""
        free_cores = FreeCores(self.device.rows, self.device.cols, auto_transpose=self.auto_transpose)
        ops: dict[str, PlacedOp] = {}
        for task in tasks:
            if ops and (task.starts_epoch or not task.through_host.isdisjoint(ops)):
                break
            model = choose(task)
            position = free_cores.take(model.grid)
            if position is None:
                break
            ops[task.name] = PlacedOp(task, model, position)
        return Epoch(ops, solver)
