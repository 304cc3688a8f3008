"""Ops that have their model and their cores, and the epoch that they make up."""

from __future__ import annotations

from dataclasses import dataclass

from tilescope.golden.balancer.free_cores import Position
from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.network import EdgeEnds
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

    def is_direct(self, link: EdgeEnds) -> bool:
        """Whether both ends are in this epoch, with no queue between them."""
        return link.producer in self.ops and link.consumer in self.ops and link not in self.solver.cuts
