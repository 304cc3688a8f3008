"""Advice that is checked: each suggestion can be run, and is judged by what came of it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

from tilescope import wording
from tilescope.errors import InputError
from tilescope.knobs import Settings, combine, find_knob
from tilescope.model.figures import SHORT_LABELS
from tilescope.model.schema import FIGURES
from tilescope.model.status import Basis, Status
from tilescope.runs import Request, Run, Store, launch, toolchains, trust
from tilescope.search.advice.problems import main_problem, remedies_for
from tilescope.search.engine.search import Bench, Options, Search

MOST_SUGGESTIONS = 5
_NOTICEABLE = 0.01


@dataclass
class Suggestion:
    title: str
    changes: Mapping[str, str | None]
    """Knobs to lay over the run's."""
    run: Run | None = None
    """Once it has been tried."""
    helped: bool | None = None
    verdict: str = "Not tried."


class Advice:
    """A run's main problem, and what to try. `kind` is accuracy, bottleneck, l1, deadlock, hang or none."""

    def __init__(self, run: Run, bench: Bench | None = None) -> None:
        if run.status == Status.RUNNING:
            raise InputError(f"Run {run.id} is still running. Wait for it to end.")
        problem = main_problem(run)
        self.run, self.kind, self.problem = run, problem.kind, problem.text
        self.op = next(iter(problem.ops), None)
        self._bench = bench
        self._home = bench.store if bench else Store()
        self._request = trust.request_of(run, self._home)
        catalogues = toolchains.choose(self._request).catalogues(self._request.python)
        distinct: dict[Settings, Suggestion] = {}
        for remedy in remedies_for(run, problem):
            knobs = combine(run.knobs, remedy.changes, catalogues)
            changes = Settings({name: text for name, text in knobs.items() if text != run.knobs.get(name)})
            if changes and all(find_knob(name, catalogues) for name in changes):
                distinct.setdefault(changes, Suggestion(remedy.title, dict(changes)))
        self.suggestions = list(distinct.values())[:MOST_SUGGESTIONS]

    @property
    def concerns(self) -> list[str]:
        """What trying would run that came from someone else."""
        return [] if self._home.made(self.run) else trust.concerns(self._request)

    def try_it(self, *numbers: int, trusted: bool = False, **options: Unpack[Options]) -> Self:
        """Run the suggestions of these `numbers`, from 1, or all of them. Each then has its `verdict`.

        `trusted` agrees to run a command that came from someone else. `options` are those of `Options`.
        """
        self.check(*numbers, trusted=trusted, **options).start().result()
        return self

    def check(self, *numbers: int, trusted: bool = False, **options: Unpack[Options]) -> Check:
        """The same as a search that has yet to be started."""
        if wrong := [number for number in numbers if not 1 <= number <= len(self.suggestions)]:
            there = wording.count(len(self.suggestions), "suggestion")
            raise InputError(f"There is no suggestion {wrong[0]}: this run has {there}.")
        if self.concerns and not trusted:
            listed = "".join(f"\n  {line}" for line in self.concerns)
            raise InputError(f"Run {self.run.id} was made elsewhere. To run this, pass trusted=True:{listed}")
        chosen = [self.suggestions[number - 1] for number in dict.fromkeys(numbers)] or self.suggestions
        return Check(self, self._request, chosen, **options).lent_by(self._bench)

    def __repr__(self) -> str:
        lines = [self.problem]
        for number, each in enumerate(self.suggestions, 1):
            lines += [f"{number}. {each.title}", *([f"   {each.verdict}"] if each.run else [])]
        return "\n".join(lines)


class Check(Search):
    kind = "advice"

    def __init__(
        self, advice: Advice, request: Request, chosen: Sequence[Suggestion], **options: Unpack[Options]
    ) -> None:
        super().__init__(request, **options)
        self.advice, self._chosen = advice, chosen

    def _question(self) -> Any:
        return [dict(each.changes) for each in self._chosen]

    def _steps_left(self) -> int:
        return len(self._chosen) - self.runs

    def _search(self) -> None:
        for each in self._chosen:
            self._stage = each.title
            run = self._try(self._with(each.changes)).run
            each.helped, each.verdict = judge(self.advice.kind, self.advice.run, run)
            each.run = run


def judge(kind: str, before: Run, after: Run) -> tuple[bool, str]:
    """Whether a change helped with that kind of problem, and a sentence that says so with the figures."""
    was, now = before.figures, after.figures
    bases = {
        "pcc": "from the log" if after.toolchain.needs_card else Basis.SIMULATED,
        "inputs_per_s": Basis.ESTIMATED,
    }
    moves = [
        f"{SHORT_LABELS[key]} {wording.transition(FIGURES[key].write, was.get(key, math.nan), now[key])} "
        f"({basis})"
        for key, basis in bases.items()
        if key in now
    ]
    if after.status not in (Status.PASSED, Status.MISMATCH):
        head = "No help" if after.status == before.status else "No help, and a new problem"
        return False, f"{head}: {(after.message or after.status).splitlines()[0]}"
    helped, head = _outcome(kind, before, after)
    return helped, f"{head}: {', '.join(moves)}." if moves else f"{head}."


def _outcome(kind: str, before: Run, after: Run) -> tuple[bool, str]:
    passes = after.status == Status.PASSED
    if kind == "bottleneck":
        if not (before.inputs_per_s and after.inputs_per_s):
            return False, "No throughput to judge by"
        ratio = after.inputs_per_s / before.inputs_per_s
        if ratio < 1 + _NOTICEABLE:
            return False, "Slower" if ratio < 1 - _NOTICEABLE else "No faster"
        return passes, f"{ratio:.2f}x as fast" + ("" if passes else ", but it no longer matches")
    if passes:
        return True, "Fixed"
    if kind != "accuracy":
        return True, "That problem is gone, but the output does not match"
    # A PCC moves a little with any change at all.
    closer = after.pcc is not None and (before.pcc is None or 1 - after.pcc < 0.95 * (1 - before.pcc))
    return closer, "Better, but it still does not match" if closer else "No help"


def advise(subject: Bench | Request | Run) -> Advice:
    """Advice on `subject`: a run, a workbench's run on show, or a request, which is run first."""
    if isinstance(subject, Run):
        return Advice(subject)
    if isinstance(subject, Request):
        return Advice(launch(subject).result())
    if subject.current is None:
        raise InputError("There is no run to advise on. Call `run()` first, or put a stored run on show.")
    return Advice(subject.current, subject)
