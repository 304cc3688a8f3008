"""The policies that have no target: each is one rule for choosing among an op's models."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.op_models import Legal, OpModel
from tilescope.golden.balancer.policies.base import Policy, Setting, greedy, ranked_by


def cnn(setting: Setting) -> Policy:
    def key(_: Legal, model: OpModel, lead: OpModel) -> Any:
        return -model.grid[0], model.spills_weights, -lead.cycles

    return greedy(setting, ranked_by(key, prune=setting.prune))


def minimize_grid(setting: Setting) -> Policy:
    sign = -1 if setting.knobs.flag("PYBUDA_MAXIMIZE_GRID") else 1
    return greedy(setting, ranked_by(lambda _, model, __: sign * model.cores, prune=setting.prune))


def maximize_t_minimize_grid(setting: Setting) -> Policy:
    def key(_: Legal, model: OpModel, __: OpModel) -> Any:
        return -model.stream_factor, sum(model.grid), model.grid[0]

    return greedy(setting, ranked_by(key, prune=setting.prune))


def random_models(setting: Setting) -> Policy:
    seed = setting.knobs.number("PYBUDA_BALANCER_RANDOM_POLICY_SEED")

    def ranking(task: PlacementTask) -> Sequence[OpModel]:
        # Seeded by name, so that an op keeps its draw when the rest of the graph changes.
        models = task.legal.models
        first = random.Random(f"{seed} {task.name}").randrange(len(models))
        return models[first:] + models[:first]

    return greedy(setting, ranking)


def single_op_per_epoch(setting: Setting) -> Policy:
    """With the chip to itself, an op takes its fastest model."""
    ranking = ranked_by(lambda _, model, __: (model.limiter_cycles, model.cores), prune=setting.prune)
    return lambda tasks, _: setting.placer.fill(tasks[:1], ranking)
