"""What every balancer policy is given, and the simplest kind: one that only ranks an op's models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.op_models import Legal, OpModel
from tilescope.golden.balancer.placer import Epoch, Placer, Ranking
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.ir.graph import OpGraph
from tilescope.knobs import KnobValues

Policy = Callable[[Sequence[PlacementTask], int], Epoch]
"""From the next ops of the schedule and an epoch's number, to that epoch."""

Key = Callable[[Legal, OpModel, OpModel], Any]
"""Sorts an op's models, given each one and the lead model of its grid."""

_NEAR_BEST = 1.25


@dataclass(frozen=True)
class Setting:
    graph: OpGraph
    tasks: Sequence[PlacementTask]
    rules: Rules
    placer: Placer
    knobs: KnobValues
    prune: bool
    log: list[str]


def greedy(setting: Setting, ranking: Ranking) -> Policy:
    return lambda tasks, _: setting.placer.fill(tasks, ranking)


def ranked_by(key: Key, *, prune: bool) -> Ranking:
    """Like ops share one ranking. Ties go to the order of `with_leads`."""

    @cache
    def rank(legal: Legal) -> list[OpModel]:
        return [model for model, _ in sorted(with_leads(legal, prune), key=lambda pair: key(legal, *pair))]

    return lambda task: rank(task.legal)


@lru_cache(maxsize=256)
def with_leads(legal: Legal, prune: bool) -> list[tuple[OpModel, OpModel]]:
    """The prepass. One model leads for each grid; the others serve where a producer's streaming rules it out.

    Without it, a policy that wants the slowest model within its target would buy slowness with needless
    streaming rather than with a smaller grid.
    """
    if not prune:
        return [(model, model) for model in legal.models]
    by_grid: dict[Pair, list[OpModel]] = {}
    for model in legal.models:
        by_grid.setdefault(model.grid, []).append(model)
    ordered = map(_least_streamed_first, by_grid.values())
    return [(model, models[0]) for models in ordered for model in models]


def _least_streamed_first(models: list[OpModel]) -> list[OpModel]:
    """Among those that keep their weights in L1, if any do, and are nearly as fast as the best of them."""
    _, best = min((model.spills_weights, model.limiter_cycles) for model in models)
    return sorted(
        models,
        key=lambda model: (
            model.spills_weights,
            max(model.limiter_cycles, best * _NEAR_BEST),
            model.stream_factor,
            model.stream[1],
        ),
    )
