"""Ribbon: the ops of an epoch share one height, so that they pack side by side. Every height is tried."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.op_models import Legal, OpModel
from tilescope.golden.balancer.placer import Epoch, Ranking
from tilescope.golden.balancer.policies.base import Policy, Setting, greedy, ranked_by
from tilescope.golden.balancer.policies.contention import limiter_cycles
from tilescope.golden.balancer.target import count
from tilescope.netlist import ideal_cycles

_TARGET, _LEGACY_TARGET = 95_000, 45_000
_FAR_BANDS, _NEAR_BANDS = (2, 5, 10, 20), (0.8, 1.0, 1.2)
_FULL = 0.98
_NEAR_SLOWEST = 0.9


class ScoredEpoch(NamedTuple):
    score: float
    epoch: Epoch
    cycles: dict[str, int]


def ribbon(setting: Setting) -> Policy:
    return _legacy(setting) if setting.knobs.flag("PYBUDA_RIBBON_LEGACY") else Ribbon(setting).next_epoch


def preference(model: OpModel, height: int, target: int, *, proximity: bool = True) -> Any:
    """PyBuda's comparison of two models, as a sort key."""
    (rows, cols), cycles, block = model.grid, model.limiter_cycles, model.op.block
    load = cycles / target
    return (
        (abs(rows - height), rows),
        (0, cols) if load <= 1 else (1, bisect_left(_FAR_BANDS, load) * proximity),
        (model.has_small_u_kt, block.t > 1 and block.tiles < 8),
        (bisect_left(_NEAR_BANDS, load), cycles if load > _NEAR_BANDS[-1] else 0),
        (-block.tiles, -model.cycles / max(cycles, 1)),
    )


class Ribbon:
    def __init__(self, setting: Setting):
        knobs = setting.knobs
        self._setting = setting
        self._target = count(knobs, "PYBUDA_RIBBON_TARGET_CYCLES") or _TARGET
        self._derive_targets = knobs.flag("PYBUDA_RIBBON2_CALCULATE_TARGET_CYCLES")
        self._rounds = count(knobs, "PYBUDA_RIBBON2_CONSERVATIVE_OPTIMIZATION_ITERATIONS")
        self._penalty = 128 if knobs.flag("PYBUDA_TEMP_RIBBON2_LEGACY_UTIL_EVAL") else 8
        proximity = not knobs.flag("PYBUDA_TEMP_BALANCER_DISABLE_TARGET_PROXIMITY")

        @cache
        def ranking(height: int, target: int) -> Ranking:
            return ranked_by(
                lambda _, model, __: preference(model, height, target, proximity=proximity),
                prune=setting.prune,
            )

        self._ranking = ranking

    def next_epoch(self, tasks: Sequence[PlacementTask], number: int) -> Epoch:
        knobs = self._setting.knobs
        height = count(knobs, f"PYBUDA_RIBBON2_RIBBON_FOR_EPOCH{number}")
        heights = [height] if height else range(1, self._setting.rules.device.rows + 1)
        target = count(knobs, f"PYBUDA_RIBBON2_TARGET_CYCLES_FOR_EPOCH{number}")
        best = self._best(tasks, heights, target or self._target)
        if self._derive_targets and not target:
            # No op gains by being faster than the epoch's slowest, so that is a target worth trying.
            derived = self._best(tasks, heights, max(*best.cycles.values(), 1))
            best = max(best, derived, key=lambda trial: trial.score)
        return best.epoch

    def _best(self, tasks: Sequence[PlacementTask], heights: Sequence[int], target: int) -> ScoredEpoch:
        trials: dict[tuple[OpModel, ...], ScoredEpoch] = {}
        for height in heights:
            ranking = self._ranking(height, target)
            epoch = self._setting.placer.fill(tasks, ranking)
            models = tuple(placed.model for placed in epoch.values())
            if models not in trials:
                trials[models] = self._enlarged(self._scored(epoch), ranking)
        return max(trials.values(), key=lambda trial: trial.score)

    def _scored(self, epoch: Epoch) -> ScoredEpoch:
        """Useful work for each cycle of the slowest op."""
        cycles = limiter_cycles(epoch, self._setting.graph, self._setting.rules)
        work = 0.0
        for placed in epoch.values():
            ideal = ideal_cycles(placed.model.op, self._setting.rules.device.arch)
            work += placed.model.cores * (ideal or placed.model.cycles / self._penalty)
        return ScoredEpoch(work / max(*cycles.values(), 1), epoch, cycles)

    def _enlarged(self, trial: ScoredEpoch, ranking: Ranking) -> ScoredEpoch:
        """Spend spare cores on the slowest ops, for as long as everything still fits and the score rises."""
        device = self._setting.rules.device
        for _ in range(self._rounds):
            placed_ops = trial.epoch.values()
            if sum(placed.model.cores for placed in placed_ops) >= _FULL * device.rows * device.cols:
                break
            bar = _NEAR_SLOWEST * max(trial.cycles.values())
            choices = {
                placed.task: (
                    _faster(placed.model, ranking(placed.task)) if trial.cycles[name] >= bar else []
                )
                + [placed.model]
                for name, placed in trial.epoch.items()
            }
            epoch = self._setting.placer.fill(choices, choices.__getitem__)
            if len(epoch) < len(placed_ops) or (larger := self._scored(epoch)).score <= trial.score:
                break
            trial = larger
        return trial


def _faster(model: OpModel, ranked: Sequence[OpModel]) -> list[OpModel]:
    """The wider models of the same height that are faster, narrowest first."""
    rows, cols = model.grid
    wider = [
        other
        for other in ranked
        if other.grid[0] == rows and other.grid[1] > cols and other.limiter_cycles < model.limiter_cycles
    ]
    return sorted(wider, key=lambda other: other.grid[1])


def _legacy(setting: Setting) -> Policy:
    """The height follows from an op's rows alone, so a run of similar ops shares it."""
    knobs = setting.knobs
    target = knobs.is_set("PYBUDA_RIBBON_TARGET_CYCLES") and count(knobs, "PYBUDA_RIBBON_TARGET_CYCLES")
    tallest = count(knobs, "PYBUDA_RIBBON_MAX_HEIGHT") or setting.rules.device.rows
    fewest = count(knobs, "PYBUDA_RIBBON_MIN_TILE_HEIGHT")
    most = count(knobs, "PYBUDA_RIBBON_MAX_TILE_HEIGHT")
    choose = max if knobs.flag("PYBUDA_RIBBON_MAXIMIZE") else min

    @cache
    def height(legal: Legal) -> int:
        heights = {
            model.grid[0]
            for model in legal.models
            if model.grid[0] <= tallest and fewest <= model.op.block.rows <= most
        }
        return choose(heights, default=1)

    def key(legal: Legal, model: OpModel, _: OpModel) -> Any:
        return preference(model, height(legal), target or _LEGACY_TARGET)

    return greedy(setting, ranked_by(key, prune=setting.prune))
