"""The policies that have no target: each is one rule for choosing among an op's models."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.op_models import Legal, OpModel
from tilescope.golden.balancer.placed_ops import Epoch
from tilescope.golden.balancer.policies.base import Policy, Ranked
from tilescope.golden.balancer.policies.ribbon_choice import narrow_sparse_matmuls
from tilescope.golden.balancer.solver import Pick, Solver

_MOST_SPARSE_CORES = 40
"""More would take too many DRAM readers."""


class Cnn(Ranked):
    chooses_before_placing = True

    def key(self, legal: Legal, model: OpModel) -> Any:
        spills_weights = legal.work.is_dense and not model.preloads[1]
        is_too_wide = legal.work.is_sparse and model.cores > _MOST_SPARSE_CORES
        return is_too_wide, spills_weights, model.grid[0] != legal.grids[-1][0], -model.cycles


class MinimizeGrid(Ranked):
    def key(self, legal: Legal, model: OpModel) -> Any:
        return -model.cores if self.setting.knobs.flag("PYBUDA_MAXIMIZE_GRID") else model.cores

    def fill(self, tasks: Sequence[PlacementTask], solver: Solver, number: int) -> Epoch:
        knobs = self.setting.knobs
        if knobs.flag("PYBUDA_MAXIMIZE_GRID") and not knobs.flag("PYBUDA_BALANCER_PREPASS_DISABLED"):
            narrow_sparse_matmuls(solver, knobs)
        return super().fill(tasks, solver, number)


class MaximizeTMinimizeGrid(Ranked):
    chooses_before_placing = True

    def key(self, legal: Legal, model: OpModel) -> Any:
        return -model.stream.factor, sum(model.grid), model.grid[0]


class Random(Policy):
    def picker(self, task: PlacementTask) -> Pick:
        # Seeded by name, so that an op keeps its draw when the rest of the graph changes.
        draws = random.Random(
            f"{self.setting.knobs.number('PYBUDA_BALANCER_RANDOM_POLICY_SEED')} {task.name}"
        )
        return lambda options: draws.choice(list(options.models))


class SingleOpPerEpoch(Ranked):
    def key(self, legal: Legal, model: OpModel) -> Any:
        return -model.cores

    def fill(self, tasks: Sequence[PlacementTask], solver: Solver, number: int) -> Epoch:
        return super().fill(tasks[:1], solver, number)
