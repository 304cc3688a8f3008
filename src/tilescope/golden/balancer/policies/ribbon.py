"""Ribbon: the ops of an epoch share one height, so that they pack side by side. Every height is tried."""

from __future__ import annotations

from collections.abc import Sequence

from tilescope.golden.balancer.fork_join import Buffering, NopRule
from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.placed_ops import Epoch
from tilescope.golden.balancer.policies.base import Policy, Setting
from tilescope.golden.balancer.policies.contention import Traffic
from tilescope.golden.balancer.policies.ribbon_choice import RibbonChoice, drop_poor_matmuls
from tilescope.golden.balancer.policies.ribbon_speedup import Speedup, TimedEpoch
from tilescope.golden.balancer.solver import Solver
from tilescope.golden.balancer.target import count
from tilescope.netlist import ideal_cycles

_TARGET = 95_000
_TARGET_ROUNDS = 5
_SPARSE_PENALTY = 128


class Ribbon(Policy):
    def __init__(self, setting: Setting):
        super().__init__(setting)
        knobs = setting.knobs
        self._choice = RibbonChoice(setting)
        self._target = count(knobs, "PYBUDA_RIBBON_TARGET_CYCLES") or _TARGET
        self._derive_targets = knobs.flag("PYBUDA_RIBBON2_CALCULATE_TARGET_CYCLES")
        self._rounds = count(knobs, "PYBUDA_RIBBON2_CONSERVATIVE_OPTIMIZATION_ITERATIONS")
        self._penalty = 128 if knobs.flag("PYBUDA_TEMP_RIBBON2_LEGACY_UTIL_EVAL") else 8

    @property
    def nop_rule(self) -> NopRule:
        return NopRule(as_tall_as_fork=True)

    def fill(self, tasks: Sequence[PlacementTask], solver: Solver, number: int) -> Epoch:
        setting, knobs = self.setting, self.setting.knobs
        if not knobs.flag("PYBUDA_BALANCER_PREPASS_DISABLED"):
            drop_poor_matmuls(solver, knobs)
        given_height = count(knobs, f"PYBUDA_RIBBON2_RIBBON_FOR_EPOCH{number}")
        given_target = count(knobs, f"PYBUDA_RIBBON2_TARGET_CYCLES_FOR_EPOCH{number}")
        tallest = max(task.legal.grids[-1][0] for task in tasks)
        trials: dict[tuple[OpModel, ...], TimedEpoch] = {}
        for height in [given_height] if given_height else range(1, tallest + 1):
            trial = solver.trial()
            epoch = self._at_height(
                tasks, trial, height, given_target or self._target_for(tasks, trial, height)
            )
            models = tuple(placed.model for placed in epoch.ops.values())
            if models not in trials:
                speedup = Speedup(solver, height, setting, self._choice.limiter_cycles)
                trials[models] = speedup.applied_to(epoch, self._rounds)
        return max(trials.values(), key=self._score).epoch

    def displaced(self, rounds: Sequence[Buffering], epoch: Epoch) -> set[str]:
        """Other ops may be lost, for as long as the nops still lie between a fork and a join."""
        if all(each.ends <= epoch.ops.keys() for each in rounds):
            return set()
        if self.setting.knobs.flag("PYBUDA_RIBBON2_DISABLE_CLEANUP_BUF_NOPS"):
            return set()
        return {
            name for name, room in rounds[-1].rooms.items() if not (room.task.is_buffer or name in epoch.ops)
        }

    def _at_height(self, tasks: Sequence[PlacementTask], solver: Solver, height: int, target: int) -> Epoch:
        def choose(task: PlacementTask) -> OpModel:
            return solver.choose(task.name, self._choice.picker(task, solver, height, target))

        return self.setting.placer.fill(tasks, solver, choose)

    def _target_for(self, tasks: Sequence[PlacementTask], solver: Solver, height: int) -> int:
        """No op gains by being faster than the epoch's slowest, so that can serve as the next target."""
        choice, target = self._choice, self._target

        def favourite(task: PlacementTask) -> OpModel:
            model = choice.picker(task, solver, height, target)(solver.options(task.name))
            if self.setting.knobs.flag("PYBUDA_RIBBON2_CALCULATE_TARGET_CYCLES_APPLY_FILTERING"):
                no_wider = task.legal.where(lambda other: other.cores <= model.cores)
                wanted = no_wider & task.legal.by_rows[model.grid[0]]
                solver.prefer(task.name, wanted, "it is wider than the model that gave the target")
            return model

        for _ in range(_TARGET_ROUNDS if self._derive_targets else 0):
            ops = self.setting.placer.fill(tasks, solver, favourite).ops.values()
            slowest = max(
                choice.limiter_cycles(choice.routes(op.task, solver), Traffic(), op.model) for op in ops
            )
            if slowest == target:
                break
            target = max(slowest, 1)
        return target

    def _score(self, trial: TimedEpoch) -> float:
        """Useful work for each cycle of the slowest op. Only a matmul's counts in full."""
        work = 0
        for placed in trial.epoch.ops.values():
            model = placed.model
            if not placed.task.is_buffer:
                cycles = ideal_cycles(model.op, self.setting.rules.device.arch) or model.cycles
                penalty = _SPARSE_PENALTY if placed.task.work.is_sparse else self._penalty
                work += cycles * model.cores // (1 if placed.task.work.is_product else penalty)
        return work / max(trial.slowest, 1)
