"""What every balancer policy is given, and the usual kind: one that picks each op's model on its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from tilescope.golden.balancer.fork_join import Buffering, NopRule
from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.op_models import Legal, OpModel
from tilescope.golden.balancer.placed_ops import Epoch
from tilescope.golden.balancer.placer import Placer
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.solver import ModelChoices, Pick, Solver
from tilescope.knobs import KnobValues


@dataclass(frozen=True)
class Setting:
    whole_graph: Solver
    """Every op in schedule order, with nothing chosen yet."""
    rules: Rules
    placer: Placer
    knobs: KnobValues
    log: list[str]


class Policy:
    chooses_before_placing = False
    """It takes no account of epochs, and fork-join buffering comes only after placement."""

    def __init__(self, setting: Setting):
        self.setting = setting

    @property
    def nop_rule(self) -> NopRule:
        late = self.chooses_before_placing or self.setting.knobs.flag(
            "PYBUDA_DISABLE_INTERACTIVE_FJ_BUFFERING"
        )
        return NopRule(after_placement=late)

    def picker(self, task: PlacementTask) -> Pick:
        raise NotImplementedError

    def fill(self, tasks: Sequence[PlacementTask], solver: Solver, number: int) -> Epoch:
        """The epoch with this number, from the next ops of the schedule."""
        return self.setting.placer.fill(
            tasks, solver, lambda task: solver.choose(task.name, self.picker(task))
        )

    def displaced(self, rounds: Sequence[Buffering], epoch: Epoch) -> set[str]:
        """The ops whose loss to the nops of these rounds is a reason to start the epoch again, shorter."""
        return set() if self.nop_rule.after_placement else rounds[0].rooms.keys() - epoch.ops.keys()


def lowest(key: Callable[[Legal, OpModel], Any]) -> Pick:
    """Picks by a key, and on a tie the earlier model. Like ops share one ranking."""

    @cache
    def ranking(legal: Legal) -> list[OpModel]:
        return sorted(legal.models, key=lambda model: key(legal, model))

    def pick(options: ModelChoices) -> OpModel:
        return next(model for model in ranking(options.legal) if model.bit & options.mask)

    return pick


class Ranked(Policy):
    """A policy that is no more than an order of preference."""

    def __init__(self, setting: Setting):
        super().__init__(setting)
        self._pick = lowest(self.key)

    def key(self, legal: Legal, model: OpModel) -> Any:
        raise NotImplementedError

    def picker(self, task: PlacementTask) -> Pick:
        return self._pick
