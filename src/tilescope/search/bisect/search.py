"""What bisections share: checking both ends, repeats, and telling one failure from another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from tilescope import wording
from tilescope.errors import InputError
from tilescope.knobs import Settings
from tilescope.model.status import Status
from tilescope.runs import Request, Run, Store, toolchains, trust
from tilescope.search.bisect.failures import Failure
from tilescope.search.bisect.narrowing import FewestChanges, ShortestWindow
from tilescope.search.engine.search import Bench, Options, Search, figures_text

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
        self, subject: Bench | Request, bad: End, failure: Failure, repeats: int, **options: Unpack[Options]
    ) -> None:
        bench = None if isinstance(subject, Request) else subject
        super().__init__(_request_to_bisect(subject, bad, options), **options)
        self.lent_by(bench)
        if repeats < 1:
            raise InputError(f"Each trial has to run at least once, so repeats cannot be {repeats}.")
        if failure.min_pcc is not None:
            self.request = self.request.replace(min_pcc=failure.min_pcc)
        if failure.hang and self.toolchain.runs_user_code and not self.request.timeout_s:
            raise InputError(
                "A command that hangs never ends by itself. Give a time limit with Time limit (timeout_s=)."
            )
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
        if isinstance(end, Run) and self.toolchain.runs_user_code and not self.home.made(end):
            lines, alarming = trust.knob_concerns(end.knobs)
            if alarming:
                listed = "".join(f"\n  {line}" for line in lines)
                raise InputError(
                    f"Run {end.id} was made elsewhere. If you trust these, pass its `knobs`:{listed}"
                )
        if isinstance(end, Run) and end.request.title != self.request.title:
            self.warnings.append(
                f"Run {end.id} is of {end.request.title}. Its knobs are tried on {self.request.title}."
            )
        if isinstance(end, Run | Request):
            return self._changed(self.toolchain.preset, end.knobs)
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
                if run.status == Status.PASSED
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
            has_gone_wrong = trial.refused or self._is_other_failure(run)
            if sign is None and run.status != Status.PASSED and has_gone_wrong:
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
        return run.status != Status.MISMATCH or self._failure.missing_figure(run) is not None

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
        return f"It took {runs}." if self.status == Status.FINISHED else f"This is as far as {runs} got."


def _request_to_bisect(subject: Bench | Request, bad: End, options: Options) -> Request:
    """A stored run failed with its own model or command, inputs and floor, so those are what is run."""
    home = Store(options.get("home")) if isinstance(subject, Request) else subject.store
    # Someone else's command is never run unasked. Only its knobs are tried, on the subject's.
    if not isinstance(bad, Run) or (bad.toolchain.runs_user_code and not home.made(bad)):
        return subject if isinstance(subject, Request) else subject.request()
    theirs = trust.request_of(bad, home)
    try:
        ours = subject if isinstance(subject, Request) else subject.request()
    except InputError:
        return theirs.replace(knobs=Settings())
    # The other end may be given as changes to the subject's knobs.
    is_same_toolchain = toolchains.choose(ours) == toolchains.choose(theirs)
    return theirs.replace(
        knobs=ours.knobs if is_same_toolchain else Settings(), timeout_s=theirs.timeout_s or ours.timeout_s
    )
