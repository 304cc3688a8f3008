"""Which of an op's models Ribbon takes, given the ribbon's height and the target."""

from __future__ import annotations

from bisect import bisect_right
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.network import EdgeEnds
from tilescope.golden.balancer.op_models import Legal, Mask, OpModel
from tilescope.golden.balancer.policies.base import Setting
from tilescope.golden.balancer.policies.contention import Routes, Traffic, routes_of, timer
from tilescope.golden.balancer.solver import ModelChoices, Pick, Solver
from tilescope.knobs import KnobValues

_FAR_BANDS, _NEAR_BANDS = (2, 5, 10, 20), (0.8, 1.0, 1.2)
"""In limiter cycles over the target."""
_GOOD_U_KT, _LONG_INNER_TILES, _GOOD_BLOCK_TILES = 4, 8, 8


class _Candidate(NamedTuple):
    model: OpModel
    meets_target: bool
    faults: Any
    """Fewer is better."""


class RibbonChoice:
    def __init__(self, setting: Setting):
        self._rules = setting.rules
        self._weighs_distance = not setting.knobs.flag("PYBUDA_TEMP_BALANCER_DISABLE_TARGET_PROXIMITY")
        self.limiter_cycles = timer(setting.rules)
        self._candidate = cache(self._judged)
        self._best = cache(self._best_of)

    def picker(self, task: PlacementTask, solver: Solver, height: int, target: int) -> Pick:
        routes = self.routes(task, solver)

        def pick(options: ModelChoices) -> OpModel:
            legal, mask = options
            heights = (rows for rows, models in legal.by_rows.items() if models & mask)
            rows = min(heights, key=lambda rows: (abs(rows - height), rows))
            return self._best(ModelChoices(legal, mask & legal.by_rows[rows]), routes, target)

        return pick

    def routes(self, task: PlacementTask, solver: Solver) -> Routes:
        """Before the epoch's end is known, every consumer is taken to be in it."""

        def is_direct(link: EdgeEnds) -> bool:
            return link.producer in solver.tasks and link not in solver.cuts

        return routes_of(task, is_direct, self._rules)

    def _best_of(self, options: ModelChoices, routes: Routes, target: int) -> OpModel:
        """Each in turn is compared with the best so far. The comparison is not transitive."""
        is_matmul = options.legal.work.is_product or options.legal.work.is_sparse
        return reduce(
            _winner, (self._candidate(each, is_matmul, routes, target) for each in options.models)
        ).model

    def _judged(self, model: OpModel, is_matmul: bool, routes: Routes, target: int) -> _Candidate:
        cycles, block = self.limiter_cycles(routes, Traffic(), model), model.op.block
        nearness = bisect_right(_NEAR_BANDS, cycles / target)
        faults = (
            self._weighs_distance * bisect_right(_FAR_BANDS, cycles / target),
            is_matmul and model.step_width < _GOOD_U_KT,
            block.t > 1 and block.tiles < _GOOD_BLOCK_TILES,
            nearness,
            (cycles, 0) if nearness == len(_NEAR_BANDS) else (-block.tiles, -model.cycles / max(cycles, 1)),
        )
        return _Candidate(model, cycles <= target, faults)


def _winner(best: _Candidate, other: _Candidate) -> _Candidate:
    if best.meets_target and other.meets_target and best.model.cores != other.model.cores:
        return other if other.model.cores < best.model.cores else best
    return other if other.faults < best.faults else best


def drop_poor_matmuls(solver: Solver, knobs: KnobValues) -> None:
    """The prepass: a matmul keeps its weights in L1 if it can, and then a useful `u_kt`."""
    for name, task in solver.tasks.items():
        if task.work.is_product:
            legal = task.legal
            solver.prefer(name, legal.preloading_weights, "other models keep the weights in L1")
            if task.work.inputs[0].seen.cols >= _LONG_INNER_TILES:
                wanted = _with_useful_u_kt(legal, solver.remaining[name])
                solver.prefer(name, wanted, "other models have a longer u_kt")
    narrow_sparse_matmuls(solver, knobs)


def narrow_sparse_matmuls(solver: Solver, knobs: KnobValues) -> None:
    """Each keeps to one column of cores if it can, and to the height of its partner."""
    for name, task in solver.tasks.items():
        if task.work.is_sparse:
            widest = 2 if knobs.flag("PYBUDA_ALLOW_MULTICOLUMN_SPARSE_MATMUL") else 1
            solver.prefer(name, _no_wider(task.legal, widest), "other models take fewer columns of cores")
            if task.partner in solver.tasks and task.readers[0] not in solver.cuts:
                solver.prefer_equal_heights(task.readers[0])


@lru_cache(maxsize=64)
def _no_wider(legal: Legal, widest: int) -> Mask:
    return legal.where(lambda model: model.grid[1] <= widest)


def _with_useful_u_kt(legal: Legal, remaining: Mask) -> Mask:
    least = min(max(u_kt for u_kt, models in legal.by_u_kt.items() if models & remaining), _GOOD_U_KT)
    return sum(models for u_kt, models in legal.by_u_kt.items() if u_kt >= least)
