"""The first Ribbon: each run of ops whose matmuls have the same rows takes a height that suits them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tilescope.golden.balancer.fork_join import NopRule
from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.placed_ops import Epoch
from tilescope.golden.balancer.policies.base import Policy, Setting
from tilescope.golden.balancer.policies.ribbon_choice import RibbonChoice, drop_poor_matmuls
from tilescope.golden.balancer.solver import ModelChoices, Solver
from tilescope.golden.balancer.target import count

_TARGET = 45_000


class LegacyRibbon(Policy):
    def __init__(self, setting: Setting):
        super().__init__(setting)
        knobs, solver = setting.knobs, setting.whole_graph
        self._choice = RibbonChoice(setting)
        given = knobs.is_set("PYBUDA_RIBBON_TARGET_CYCLES") and count(knobs, "PYBUDA_RIBBON_TARGET_CYCLES")
        self._target = given or _TARGET
        self._heights: dict[str, int] = {}
        for run in _runs(solver):
            height = self._height(
                [self._usable_heights(each) for each in {solver.options(name) for name in run}]
            )
            self._heights |= dict.fromkeys(run, height)

    @property
    def nop_rule(self) -> NopRule:
        return super().nop_rule._replace(as_tall_as_fork=True)

    def fill(self, tasks: Sequence[PlacementTask], solver: Solver, number: int) -> Epoch:
        knobs, height = self.setting.knobs, 1
        if knobs.flag("PYBUDA_RIBBON1_PREPASS_ENABLED") and not knobs.flag(
            "PYBUDA_BALANCER_PREPASS_DISABLED"
        ):
            drop_poor_matmuls(solver, knobs)

        def choose(task: PlacementTask) -> OpModel:
            nonlocal height
            height = self._heights.get(task.name, height)  # A nop keeps that of the op before it.
            return solver.choose(task.name, self._choice.picker(task, solver, height, self._target))

        return self.setting.placer.fill(tasks, solver, choose)

    def _usable_heights(self, options: ModelChoices) -> set[int]:
        knobs = self.setting.knobs
        fewest, most = (count(knobs, f"PYBUDA_RIBBON_{end}_TILE_HEIGHT") for end in ("MIN", "MAX"))
        may_stream = not knobs.flag("PYBUDA_RIBBON_SKIP_STREAMING")
        return {
            model.grid[0]
            for model in options.models
            if fewest <= model.op.block.rows <= most
            and (may_stream or model.stream.rows == 1)
            and (not options.legal.work.is_dense or model.preloads[1])
        }

    def _height(self, usable: list[set[int]]) -> int:
        """One that every op can take. Failing that, one that some can take and no op needs to exceed."""
        knobs = self.setting.knobs
        tallest = count(knobs, "PYBUDA_RIBBON_MAX_HEIGHT") or self.setting.rules.device.rows
        shared = {rows for rows in set.intersection(*usable) if rows <= tallest}
        least = max(min(heights, default=tallest + 1) for heights in usable)
        partly = {rows for rows in set.union(*usable) if least <= rows <= tallest}
        return (max if knobs.flag("PYBUDA_RIBBON_MAXIMIZE") else min)(shared or partly, default=1)


def _runs(solver: Solver) -> Iterator[list[str]]:
    run: list[str] = []
    rows = 0
    for name, task in solver.tasks.items():
        if task.work.is_product and not task.node.is_sum:
            if rows not in (0, task.work.shape.rows):
                # A sparse matmul takes the height of the product that it feeds.
                feeder = [run.pop()] if solver.tasks[run[-1]].partner == name else []
                yield run
                run = feeder
            rows = task.work.shape.rows
        run.append(name)
    if run:
        yield run
