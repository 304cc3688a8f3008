"""Filling one epoch: each op in turn takes the model that its policy picks, and the first free cores."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from tilescope.chips.devices import Device
from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.free_cores import Position
from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.multichip.free_chips import FreeChips
from tilescope.golden.balancer.multichip.spreading import Spreading
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.placed_ops import Epoch, PlacedOp
from tilescope.golden.balancer.solver import Solver


@dataclass(frozen=True)
class Placer:
    device: Device
    spreading: Spreading
    auto_transpose: bool
    keeps_pairs: bool = False
    """A sparse matmul and its partner go into one epoch, and side by side if they are equally tall."""

    @property
    def cores(self) -> int:
        """Of one chip."""
        return self.device.rows * self.device.cols

    def fill(
        self, tasks: Iterable[PlacementTask], solver: Solver, choose: Callable[[PlacementTask], OpModel]
    ) -> Epoch:
        """Place ops until one finds no room or must start an epoch. The first always has room."""
        free_cores = self._no_cores_taken()
        ops: dict[str, PlacedOp] = {}
        for group in self._groups(tasks):
            if not self.spreading.admits(group[0], ops, free_cores):
                break
            models = list(map(choose, group))
            positions = self._take(free_cores, [model.grid for model in models])
            ops.update({placed.task.name: placed for placed in map(PlacedOp, group, models, positions)})
            if len(positions) < len(group):
                break
        return Epoch(self.spreading.settled(ops), solver)

    def _groups(self, tasks: Iterable[PlacementTask]) -> Iterator[list[PlacementTask]]:
        group: list[PlacementTask] = []
        for task in tasks:
            if group and not (self.keeps_pairs and group[-1].partner == task.name and not task.starts_epoch):
                yield group
                group = []
            group.append(task)
        if group:
            yield group

    def _take(self, free_cores: FreeChips, grids: list[Pair]) -> list[Position]:
        """Places for all the grids or for none, unless not even an empty epoch could hold them all."""
        if len(grids) > 1 and _side_by_side(self._no_cores_taken(), *grids):
            return _side_by_side(free_cores, *grids)
        positions = _in_turn(free_cores, grids)
        is_short = len(positions) < len(grids)
        return [] if is_short and len(_in_turn(self._no_cores_taken(), grids)) == len(grids) else positions

    def _no_cores_taken(self) -> FreeChips:
        return self.spreading.free_chips(auto_transpose=self.auto_transpose)


def _in_turn(free_cores: FreeChips, grids: list[Pair]) -> list[Position]:
    """Up to the first that finds no room."""
    positions = []
    for grid in grids:
        if (position := free_cores.take(grid)) is None:
            break
        positions.append(position)
    return positions


def _side_by_side(free_cores: FreeChips, left: Pair, right: Pair) -> list[Position]:
    position = free_cores.take((left[0], left[1] + right[1])) if left[0] == right[0] else None
    if position is None:
        return []
    row, col = position.loc
    beside = (row + left[1], col) if position.transposed else (row, col + left[1])
    return [position, position._replace(loc=beside)]
