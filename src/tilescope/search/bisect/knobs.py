"""Bisect: the fewest knob changes with which a failure is still there."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Unpack

from tilescope import wording
from tilescope.errors import InputError
from tilescope.model.status import Status
from tilescope.runs import Request
from tilescope.runs.op_rows import fused_parts
from tilescope.search.bisect.changes import Change, Differences
from tilescope.search.bisect.failures import Failure
from tilescope.search.bisect.fusing_window import FusingBisection
from tilescope.search.bisect.narrowing import FewestChanges
from tilescope.search.bisect.search import Bisection, End
from tilescope.search.engine.search import Bench, Options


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
        super().__init__(subject, bad, failure, repeats, **options)
        self._good, self._bad = self._end(good), self._end(bad)
        shell = {**os.environ, **self._inherited} if self.toolchain.runs_user_code else {}
        self._differences = Differences(self._good, self._bad, self.catalogues, shell)
        self.differences = self._differences.changes
        if exported := [name for name in self._bad if name not in self._good and name in shell]:
            self.warnings.append(
                f"The good knobs do not mention {', '.join(exported)}, so that end inherits your shell's "
                "value. If it should not, unset it there."
            )
        if not self.differences:
            same = "The good and the bad knobs are the same, so there is nothing to bisect."
            raise InputError(" ".join([same, *self.warnings]))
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
        if self.status != Status.FINISHED:
            head = f"The cause is among {len(changes)} of the {among}"
        elif len(self.differences) == 1:
            head = "The only difference is enough to fail"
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
        if self.toolchain.takes_overrides:
            self._differences.follow_fused_ops(fused_parts(self.steps[0].run), fused_parts(self.failing))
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
    """Find the smallest set of knob changes that still fails. By default, to fail is not to pass.

    Args:
        subject: A workbench, whose model or command and knobs are the starting point.
        good, bad: Each is a run, or knobs to lay over the subject's.
        fusing, nodes: Narrow the fusing window instead. A command needs its graph's node count, or more.
        exit_status, pattern: A run fails with this status, or if a line of its log matches this regex.
        min_pcc, hang: A run fails below this PCC, or if it hangs or meets its time limit.
        fails_if: A run fails past these bounds on its figures, such as "error>1e-6".
        repeats: For a flaky failure, pass only after this many runs in a row.
        wait: False returns at once, with the search running.
        options: Where and how the trials run. See `Options`.
    """
    failure = Failure(exit_status=exit_status, pattern=pattern, min_pcc=min_pcc, hang=hang, fails_if=fails_if)
    started = bisection(subject, good, bad, failure, repeats, fusing, nodes, **options).start()
    return started.result() if wait else started
