"""Epoch by epoch: fill it, buffer its fork-joins, and fill it again while that adds nops or queues."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tilescope.golden.balancer.fork_join import Buffering
from tilescope.golden.balancer.network import Network
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.placed_ops import Epoch
from tilescope.golden.balancer.policies import Policy, Setting
from tilescope.golden.balancer.schedule import Schedule
from tilescope.golden.balancer.solver import Cutter, Solver
from tilescope.golden.balancer.solver.edges import accepting
from tilescope.wording import some_of

_FILTERS = {"fork": "PYBUDA_FORK_JOIN_DEBUG_FORK_NAME", "join": "PYBUDA_FORK_JOIN_DEBUG_JOIN_NAME"}
_OPS_BEYOND = 24
"""The solver is shown this many ops more than the epoch can hold. Those further on hardly bear on it."""


class BufferedEpoch(NamedTuple):
    epoch: Epoch
    buffering: Buffering
    log: list[str]
    """What fork-join buffering found and did, in every round that counts."""


class Epochs:
    def __init__(
        self, network: Network, setting: Setting, policy: Policy, schedule: Schedule, cutter: Cutter
    ):
        self._network, self._setting, self._policy = network, setting, policy
        self._schedule, self._cutter = schedule, cutter
        self._placed: dict[str, OpModel] = {}
        self._last: Epoch | None = None
        self._number = 0
        self._logged_ends: list[tuple[str, str]] = []
        """Each fork and join that the log would name without its filters."""

    def __iter__(self) -> Iterator[BufferedEpoch]:
        while names := self._upcoming(self._network, self._most_ops()):
            self._setting.placer.spreading.epoch = self._number
            stop_at = None
            while isinstance(outcome := self._attempt(stop_at), set):
                # The nops left no room for these ops. So the epoch ends before them, and may then need fewer.
                limit = names.index(stop_at) if stop_at else len(names)
                first = next((at for at, name in enumerate(names[:limit]) if name in outcome), limit - 1)
                stop_at = names[max(first, 1)]
            self._placed.update({name: placed.model for name, placed in outcome.epoch.ops.items()})
            self._last, self._number = outcome.epoch, self._number + 1
            yield outcome

    def filter_notes(self) -> list[str]:
        """Once every epoch is placed: why the filters leave nothing of the fork-join log, if so."""
        if not self._logged_ends:
            return []
        fork, join = self._filters()
        forks, joins = (list(dict.fromkeys(names)) for names in zip(*self._logged_ends, strict=True))
        notes = [
            f"{_FILTERS[end]} is {wanted}, which names no {end}. Take one of these: {some_of(names, 5)}."
            for end, wanted, names in (("fork", fork, forks), ("join", join, joins))
            if wanted and wanted not in names
        ]
        if fork and join and not notes and (fork, join) not in self._logged_ends:
            return [f"The fork {fork} does not join at {join}. Unset {' or '.join(_FILTERS.values())}."]
        return notes

    def _filters(self) -> list[str | None]:
        return [self._setting.knobs.text(name) for name in _FILTERS.values()]

    def _most_ops(self) -> int:
        placer = self._setting.placer
        on_each_chip = 1 if self._setting.knobs.flag("PYBUDA_SINGLE_OP_EPOCHS") else placer.cores
        return on_each_chip * placer.spreading.chips_an_epoch

    def _upcoming(self, network: Network, amount: int) -> list[str]:
        return self._schedule.upcoming(network, self._placed, amount)

    def _attempt(self, stop_at: str | None) -> BufferedEpoch | set[str]:
        """The epoch, or else the ops that its nops pushed out of it."""
        setting, policy, network = self._setting, self._policy, self._network
        rounds: list[Buffering] = []
        while True:
            names = self._upcoming(network, self._most_ops() + _OPS_BEYOND)
            network, solver = self._cutter.solve(network, names, self._placed)
            self._carry_over(solver)
            names = names[: names.index(stop_at)] if stop_at in names else names
            epoch = policy.fill([solver.tasks[name] for name in names], solver, self._number)
            if rounds and (displaced := policy.displaced(rounds, epoch)):
                return displaced
            rounds.append(Buffering(epoch, policy.nop_rule, setting.rules, setting.knobs))
            buffered = rounds[-1].applied_to(network)
            if buffered is network:
                self._network = network
                return BufferedEpoch(epoch, rounds[-1], self._log(rounds))
            network = buffered

    def _carry_over(self, solver: Solver) -> None:
        """Queues part an epoch from the one before, so that its choices normally bind no later op."""
        if self._last is None:
            return
        if self._policy.chooses_before_placing:
            for name, task in solver.tasks.items():
                for link in task.inputs:
                    if link.producer in self._placed and link not in solver.cuts:
                        wanted = accepting(task.legal, link.port, self._placed[link.producer].stream)
                        solver.prefer(name, wanted, f"its streaming does not go with that of {link.producer}")
        elif self._setting.knobs.flag("PYBUDA_GRAPHSOLVER_FAST"):
            before = self._last.solver
            for name, task in solver.tasks.items():
                is_at_cut = any(link.producer in self._last.ops for link in task.inputs)
                if not is_at_cut and name not in before.chosen and before.tasks.get(name) is task:
                    solver.prefer(
                        name, before.remaining[name], "PYBUDA_GRAPHSOLVER_FAST did not bring it back"
                    )

    def _log(self, rounds: list[Buffering]) -> list[str]:
        knobs = self._setting.knobs
        entries = [entry for each in rounds for entry in each.log]
        if not (entries and knobs.flag("PYBUDA_FORK_JOIN_DEBUG_INFO")):
            return []
        self._logged_ends += [(each.fork, each.join) for each, _ in entries]
        fork, join = self._filters()
        return [
            f"Fork {each.fork}, join {each.join}: {text}"
            for each, text in entries
            if (fork or each.fork, join or each.join) == (each.fork, each.join)
        ]
