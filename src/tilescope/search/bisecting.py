"""Bisect: the fewest knob changes, or the shortest fusing window, with which a failure is still there."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from tilescope import wording
from tilescope.errors import InputError
from tilescope.knobs import Settings, inherited
from tilescope.runs import Request, Run, toolchains, trust
from tilescope.search.base import Bench, Options, Search, figures_text
from tilescope.search.changes import Change, Differences
from tilescope.search.failures import Failure
from tilescope.search.strategies.narrowing import FewestChanges, ShortestWindow

_NO_FUSING = "PYBUDA_DISABLE_OP_FUSING"
_WINDOW = ("PYBUDA_BISECT_FUSING", "PYBUDA_FUSE_OP_FIRST_IND", "PYBUDA_FUSE_OP_LAST_IND")

End = Mapping[str, Any] | Run | Request | None


@dataclass(frozen=True)
class Step:
    title: str
    run: Run
    sign: str | None
    """How it failed; None if it did not."""


class Bisection(Search):
    kind = "bisect"
    _strategy: FewestChanges | ShortestWindow

    def __init__(
        self, subject: Bench | Request, failure: Failure, repeats: int, **options: Unpack[Options]
    ) -> None:
        super().__init__(subject, **options)
        if repeats < 1:
            raise InputError(f"Each trial has to run at least once, so repeats cannot be {repeats}.")
        if failure.min_pcc is not None:
            self.request = self.request.replace(min_pcc=failure.min_pcc)
        if failure.hang and self.request.command and not self.request.timeout_s:
            raise InputError("A command that hangs never ends by itself. Give a time limit (--timeout).")
        self.steps: list[Step] = []
        self.failing: Run | None = None
        """The run with the fewest changes so far that fails."""
        self._failure, self._repeats = failure, repeats
        self._bad_is_refused = False

    @property
    def knobs(self) -> dict[str, str | None]:
        """The smallest set of changes that was seen to fail. None means unset."""
        raise NotImplementedError

    @property
    def summary(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary

    def _steps_left(self) -> int:
        ends = 0 if self.failing else 2 - bool(self.steps)
        return (self._strategy.steps_left + ends) * (self._repeats + 1) // 2

    def _end(self, end: End) -> Settings:
        """A run's knobs are all there is to it. Others are laid over the subject's."""
        if isinstance(end, Run) and self.request.command and not self.home.made(end):
            lines, alarming = trust.knob_concerns(end.knobs)
            if alarming:
                listed = "".join(f"\n  {line}" for line in lines)
                raise InputError(
                    f"Run {end.id} was made elsewhere. If you trust these, pass its `knobs`:{listed}"
                )
        if isinstance(end, Run | Request):
            return self._changed(toolchains.choose(self.request).preset, end.knobs)
        return self._changed(self.request.knobs, end or {})

    def _check_ends(self, good: Settings, bad: Settings, titles: tuple[str, str]) -> None:
        self._stage = "checking both ends"
        if self._fails(titles[0], good, is_good_end=True):
            step = self.steps[-1]
            why = step.sign if self._failure.is_specific else step.run.message or step.sign
            raise InputError(
                f"The good end ({titles[0]}) fails too: {str(why).rstrip('.')}. "
                f"A bisection needs one that passes. The run is in {step.run.folder}."
            )
        if not self._fails(titles[1], bad, is_bad_end=True):
            run = self.steps[-1].run
            how = (
                "passes"
                if run.status == "passed"
                else f"ends as {run.status}, which is not the failure named"
            )
            raise InputError(
                f"The bad end ({titles[1]}) {how}, so there is nothing to narrow down. If the failure comes "
                f"and goes, ask for repeats. The run is in {run.folder}."
            )

    def _fails(
        self, title: str, knobs: Settings, *, is_good_end: bool = False, is_bad_end: bool = False
    ) -> bool:
        """One failure is proof. A pass has to be repeated to be believed."""
        for _ in range(self._repeats):
            trial = self._try(self.request.replace(knobs=knobs))
            run, sign = trial.run, self._failure.sign_in(trial.run)
            if is_good_end:
                self._check_good(run, sign, trial.refused)
            elif is_bad_end:
                self._bad_is_refused = trial.refused
            elif trial.refused and not self._bad_is_refused:
                sign = None
            if sign is None and run.status != "passed" and (trial.refused or self._is_other_failure(run)):
                self.warnings.append(
                    f"The trial with {title} went wrong in another way, and was counted as not failing: "
                    f"{run.message or run.status}"
                )
            self.steps.append(Step(title, run, sign))
            self.events.append(f"{'fails' if sign else 'ok':6}{title}  {sign or figures_text(run)}".rstrip())
            if sign:
                return True
        return False

    def _is_other_failure(self, run: Run) -> bool:
        """Rather than a mismatch in a run that did get as far as the figures in question."""
        return run.status != "mismatch" or self._failure.missing_figure(run) is not None

    def _check_good(self, run: Run, sign: str | None, refused: bool) -> None:
        if refused:
            raise InputError(run.message or "The good end could not be run.")
        if not sign and (missing := self._failure.missing_figure(run)):
            raise InputError(
                f"The good end ({run.status}) reports no figure called {missing}. "
                f"It has: {', '.join(run.figures) or 'none'}. The run is in {run.folder}."
            )

    def _cost(self) -> str:
        runs = wording.count(self.runs, "run")
        return f"It took {runs}." if self.status == "finished" else f"This is as far as {runs} got."


class KnobBisection(Bisection):
    _strategy: FewestChanges

    def __init__(
        self,
        subject: Bench | Request,
        good: End,
        bad: End,
        failure: Failure,
        repeats: int = 1,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(subject, failure, repeats, **options)
        self._good, self._bad = self._end(good), self._end(bad)
        shell = {**os.environ, **inherited(os.environ, self.catalogues)} if self.request.command else {}
        self._differences = Differences(self._good, self._bad, self.catalogues, shell)
        self.differences = self._differences.changes
        if not self.differences:
            raise InputError("The good and the bad knobs are the same, so there is nothing to bisect.")
        self._strategy = FewestChanges(len(self.differences), self._fails_with)

    @property
    def changes(self) -> list[Change]:
        """The same as `knobs`, with each per-op override on its own and with the good values."""
        return [self.differences[index] for index in sorted(self._strategy.smallest)] if self.failing else []

    @property
    def knobs(self) -> dict[str, str | None]:
        return self._differences.values(self.changes)

    @property
    def summary(self) -> str:
        changes, among = self.changes, wording.count(len(self.differences), "difference")
        if not changes:
            return "The two ends have not been checked."
        if self.status != "finished":
            head = f"The cause is among {len(changes)} of the {among}"
        elif len(changes) == 1:
            head = f"Of {among}, this one is enough to fail"
        else:
            head = f"Of {among}, these {len(changes)} fail only together"
        return "\n".join([f"{head}:", *(f"  {change}" for change in changes), self._cost()])

    def _question(self) -> Any:
        return dict(self._good), dict(self._bad), vars(self._failure), self._repeats

    def _search(self) -> None:
        self._check_ends(self._good, self._bad, ("the good knobs", "the bad knobs"))
        self.failing = self.steps[-1].run
        self._stage = "narrowing down"
        self._strategy.run()

    def _fails_with(self, chosen: frozenset[int]) -> bool:
        changes = [self.differences[index] for index in sorted(chosen)]
        few = "; ".join(map(str, changes))
        title = few if len(changes) <= 2 else f"{len(changes)} changes, up to {changes[-1]}"
        fails = self._fails(title, self._differences.knobs(changes))
        if fails and len(chosen) < len(self._strategy.smallest):
            self.failing = self.steps[-1].run
        return fails


class FusingBisection(Bisection):
    _strategy: ShortestWindow

    def __init__(
        self,
        subject: Bench | Request,
        bad: End,
        failure: Failure,
        repeats: int = 1,
        nodes: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(subject, failure, repeats, **options)
        if self.request.command and not (nodes and nodes > 0):
            raise InputError(
                "Say how many nodes the graph has, inputs and constants included (--nodes). "
                "A generous guess costs only a run or two more."
            )
        self._fused = self._changed(self._end(bad), dict.fromkeys((_NO_FUSING, *_WINDOW)))
        self._places: Sequence[int] = range(nodes or 0)
        """The node indices worth telling apart."""
        self._names: dict[int, str] = {}
        self._strategy = ShortestWindow(nodes or 32, self._fails_between)

    @property
    def window(self) -> tuple[int, int] | None:
        """The first and last node index."""
        return (
            (self._places[self._strategy.first], self._places[self._strategy.last]) if self.failing else None
        )

    @property
    def ops(self) -> list[str]:
        """The ops in the window. Only the golden device tells their names."""
        first, last = self.window or (0, -1)
        return [name for index, name in self._names.items() if first <= index <= last]

    @property
    def op(self) -> str | None:
        """The one op that the window makes in `failing`, if it makes just one."""
        if self.failing is None or "type" not in (ops := self.failing.ops):
            return None
        names = list(ops.loc[ops["type"] == "fused_op", "name"])
        return names[0] if len(names) == 1 else None

    @property
    def knobs(self) -> dict[str, str | None]:
        return _window_knobs(*self.window) if self.window else {}

    @property
    def summary(self) -> str:
        if self.window is None:
            return "The two ends have not been checked."
        named = f" ({', '.join(self.ops)})" if 0 < len(self.ops) <= 12 else ""
        made = f" into {op}" if (op := self.op) else ""
        head = f"Fusing nodes {self.window[0]} to {self.window[1]}{named}{made} is enough to fail:"
        return "\n".join([head, *(f"  {name}={text}" for name, text in self.knobs.items()), self._cost()])

    def _question(self) -> Any:
        return dict(self._fused), vars(self._failure), self._repeats, len(self._places)

    def _search(self) -> None:
        # For a command the whole window is checked, which shows whether the count of nodes was enough.
        whole = _window_knobs(0, self._places[-1]) if self.request.command else {}
        ends = self._changed(self._fused, {_NO_FUSING: True}), self._changed(self._fused, whole)
        self._check_ends(*ends, ("no fusing", "all fusing"))
        if self.request.model:
            self._names = _fused_nodes(self.steps[-1].run)
            self._places = list(self._names)
            self._strategy = ShortestWindow(len(self._places), self._fails_between)
        self.failing = self.steps[-1].run
        self._stage = "narrowing the window"
        self._strategy.run()

    def _fails_between(self, first: int, last: int) -> bool:
        window = self._places[first], self._places[last]
        knobs = self._changed(self._fused, _window_knobs(*window))
        fails = self._fails(f"nodes {window[0]} to {window[1]} fused", knobs)
        if fails:
            self.failing = self.steps[-1].run
        return fails


def _window_knobs(first: int, last: int) -> dict[str, str | None]:
    return dict(zip(_WINDOW, ("1", str(first), str(last)), strict=True))


def _fused_nodes(run: Run) -> dict[int, str]:
    """By index, the ops that were fused in a golden run."""
    from tilescope.reports.golden_file import Summary

    summary = run.report.part(Summary) or Summary()
    parts = {part for op in summary.ops for part in op.get("fused_parts", ())}
    if not parts:
        raise InputError(f"No op is fused in the failing run, so fusing is not the cause. See {run.folder}.")
    return dict(sorted((index, name) for name, index in summary.fusing_index.items() if name in parts))


def bisection(
    subject: Bench | Request,
    good: End,
    bad: End,
    failure: Failure,
    repeats: int,
    fusing: bool,
    nodes: int | None,
    **options: Unpack[Options],
) -> Bisection:
    """The right kind, yet to be started."""
    if not fusing:
        return KnobBisection(subject, good, bad, failure, repeats, **options)
    if good is not None:
        raise InputError(
            "For the fusing window, the good end is the bad knobs without fusing. Give no other."
        )
    return FusingBisection(subject, bad, failure, repeats, nodes, **options)


def bisect(
    subject: Bench | Request,
    good: End = None,
    bad: End = None,
    *,
    fusing: bool = False,
    nodes: int | None = None,
    exit_status: int | None = None,
    pattern: str | None = None,
    min_pcc: float | None = None,
    hang: bool = False,
    fails_if: str | Sequence[str] = (),
    repeats: int = 1,
    wait: bool = True,
    **options: Unpack[Options],
) -> Bisection:
    """Find the smallest set of changes from `good` to `bad` that still fails.

    Each end is a run, or knobs to lay over the subject's. With `fusing`, narrow the fusing window under the
    bad knobs instead. Failing is not passing, unless `exit_status`, `pattern` (a regular expression for a
    line of the log), `min_pcc`, `hang` or `fails_if` (such as "error>1e-6") say what it is.
    """
    failure = Failure(exit_status=exit_status, pattern=pattern, min_pcc=min_pcc, hang=hang, fails_if=fails_if)
    started = bisection(subject, good, bad, failure, repeats, fusing, nodes, **options).start()
    return started.result() if wait else started
