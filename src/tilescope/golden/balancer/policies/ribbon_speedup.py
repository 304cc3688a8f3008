"""Spending an epoch's spare cores on its slowest ops, while the others keep their pace."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from tilescope.golden.balancer.op_models import Mask, OpModel
from tilescope.golden.balancer.placed_ops import Epoch
from tilescope.golden.balancer.policies.base import Setting
from tilescope.golden.balancer.policies.contention import Routes, Timer, Traffic, routes_of, traffic_of
from tilescope.golden.balancer.solver import ModelChoices, Solver

_FULL = 0.98
_NEAR_SLOWEST = 0.9
_MOST_FAILURES = 3


class TimedEpoch(NamedTuple):
    epoch: Epoch
    routes: dict[str, Routes]
    traffic: Traffic
    cycles: dict[str, int]

    @property
    def slowest(self) -> int:
        return max(self.cycles.values())


class Speedup:
    def __init__(self, solver: Solver, height: int, setting: Setting, timer: Timer):
        """`solver` has nothing chosen."""
        self._solver, self._height, self._setting, self._timer = solver, height, setting, timer
        self._failed: dict[str, Mask] = {}
        """By op, the faster models that were part of a round that came to nothing."""

    def applied_to(self, epoch: Epoch, rounds: int) -> TimedEpoch:
        best, failures = self._timed(epoch), 0
        if sum(placed.model.cores for placed in epoch.ops.values()) >= _FULL * self._setting.placer.cores:
            return best
        for _ in range(rounds):
            faster: dict[str, OpModel] = {}
            trial = self._round(best, faster)
            if trial and trial.slowest < best.slowest:
                best, failures = trial, 0
                continue
            failures += 1
            if failures == _MOST_FAILURES or not faster:
                break
            for name, model in faster.items():
                self._failed[name] = self._failed.get(name, 0) | model.bit
        return best

    def _timed(self, epoch: Epoch) -> TimedEpoch:
        routes = {
            name: routes_of(op.task, epoch.is_direct, self._setting.rules) for name, op in epoch.ops.items()
        }
        traffic = traffic_of((op.model, routes[name]) for name, op in epoch.ops.items())
        cycles = {name: self._timer(routes[name], traffic, op.model) for name, op in epoch.ops.items()}
        return TimedEpoch(epoch, routes, traffic, cycles)

    def _round(self, best: TimedEpoch, faster: dict[str, OpModel]) -> TimedEpoch | None:
        """Choose every op again. None if they no longer all fit. The faster models go into `faster`."""
        solver, ops, placer = self._solver.trial(), best.epoch.ops, self._setting.placer
        solver.cuts = best.epoch.solver.cuts
        free_cores = placer.cores - sum(placed.model.cores for placed in ops.values())
        traffic, slowest = best.traffic, best.slowest
        for name, placed in ops.items():
            old, routes, model = placed.model, best.routes[name], None
            time = partial(self._timer, routes, traffic)
            is_slow = best.cycles[name] > _NEAR_SLOWEST * slowest
            if is_slow:
                fastest = partial(self._fastest, name, time, old.cores + free_cores, slowest)
                if model := solver.try_to_choose(name, fastest):
                    faster[name] = model
            model = model or solver.try_to_choose(name, partial(self._nearest, old, time, best.cycles[name]))
            if model is None or (not is_slow and model.cores - old.cores > free_cores):
                return None
            if model is not old:
                free_cores -= model.cores - old.cores
                lost, gained = traffic_of([(old, routes)]), traffic_of([(model, routes)])
                traffic = Traffic(
                    *(now - less + more for now, less, more in zip(traffic, lost, gained, strict=True))
                )
        epoch = placer.fill(
            [placed.task for placed in ops.values()], solver, lambda task: solver.chosen[task.name]
        )
        return self._timed(epoch) if len(epoch.ops) == len(ops) else None

    def _fastest(
        self, name: str, time: partial[int], most_cores: int, slowest: int, options: ModelChoices
    ) -> OpModel | None:
        legal, mask = options
        mask &= legal.by_rows.get(self._height, 0) & ~self._failed.get(name, 0)
        models = (
            model for model in legal.among(mask) if model.cores <= most_cores and model.cycles < slowest
        )
        model = min(models, key=time, default=None)
        return model if model and time(model) < slowest else None

    def _nearest(
        self, old: OpModel, time: partial[int], cycles: int, options: ModelChoices
    ) -> OpModel | None:
        """The model that it had, or if a neighbour's change rules that out, the slowest that is no slower."""
        legal, mask = options
        if old.bit & mask:
            return old
        mask &= legal.by_rows.get(self._height, 0) | legal.by_rows[old.grid[0]]
        in_time = [model for model in legal.among(mask) if model.cycles <= cycles and time(model) <= cycles]
        if not in_time:
            return None
        slowest = max(map(time, in_time))
        tied = [model for model in in_time if time(model) == slowest]
        return next((model for model in reversed(tied) if model.grid == old.grid), tied[0])
