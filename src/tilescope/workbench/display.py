"""What is on show, and what it is compared with."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import param

from tilescope.analysis.aligning import same_op
from tilescope.model.report import Report
from tilescope.model.status import Status
from tilescope.runs import Run, Store
from tilescope.runs.opening import as_run
from tilescope.workbench.selection import SELECTED, Selecting, first_place, fitted, has_op
from tilescope.workbench.tabs import FIRST_TAB, LOG_TAB, suited_tab

_MOST_OPENED = 12
_UNFINISHED = (Status.RUNNING, Status.CANCELLED, Status.INTERRUPTED)


@dataclass(frozen=True)
class Opened:
    """Files that have been on show, and can be gone back to."""

    paths: tuple[str, ...]
    choices: Mapping[str, Any] = field(default_factory=dict, compare=False)
    report: Report | None = field(default=None, compare=False)
    """Kept only for a report that was given with no paths to read it from again."""

    @property
    def title(self) -> str:
        sources = self.paths or (self.report.sources if self.report else ())
        return ", ".join(Path(path).name for path in sources) or "A report from Python"


class Display(Selecting):
    current: Any = param.Parameter(None, doc="The Run on show; None while opened files are.")
    baseline: Any = param.Parameter(None, doc="The Run that changes are shown against.")
    pinned = param.Boolean(False, doc="Keep the baseline, rather than moving it to the previous run.")
    paths = param.List([], doc="The files on show, if they were opened rather than run.")
    choices = param.Dict({}, doc="What their readers were told.")
    opened = param.List([], doc="Each Opened of this session, the latest first.")

    tab = param.String(FIRST_TAB, doc="The title of the open tab.")
    colour_by = param.String("op", doc="What colours the grid, such as error or cycles.")
    folded = param.Boolean(None, allow_None=True, doc="Whether the sidebar is. None leaves it to the app.")
    filling = param.String("", doc="The panel that fills the app: grid, details, tab, or none.")

    def __init__(self, store: Store, **params: Any) -> None:
        super().__init__(report=Report(), **params)
        self.store = store
        self.drafts: dict[str, Any] = {}
        """What was typed and chosen inside views, for the next page that shows them."""
        self.subject: Run | Opened | None = None
        """What is on show. It stays the same while its report is read again."""
        self._turns = itertools.count(1)
        self._turn_on_show = 0
        self._was_running = False
        self._left: dict[Run | Opened, dict[str, Any]] = {}
        self._tab_for_runs = FIRST_TAB
        self._pinned_before: tuple[Run, Run] | None = None
        """A baseline that stands in for the pinned one, and that one."""

    @property
    def runs(self) -> list[Run]:
        return self.store.runs()

    @property
    def has_subject(self) -> bool:
        return self.subject is not None

    @property
    def can_map(self) -> bool:
        """Whether a sensitivity map can be made of what is on show."""
        return self.current is not None and bool(self.current.toolchain.sensitivity) and not self.ops.empty

    @property
    def has_baseline(self) -> bool:
        """A change is worth showing between runs of the same thing, or when the baseline was chosen."""
        run, baseline = self.current, self.baseline
        if baseline is None or baseline == run or not baseline.exists:
            return False
        return bool(self.pinned or (run and run.request.title == baseline.request.title))

    def show_run(self, run: Run | str | int) -> None:
        """Put a stored run on show. The knobs stay as they are; `adopt` takes the run's."""
        run = run if isinstance(run, Run) else self.store.get(run)
        self._show(self._take_turn(), run.report, run)

    def show_report(
        self,
        report: Report,
        paths: Sequence[str | os.PathLike[str]] = (),
        choices: Mapping[str, Any] | None = None,
    ) -> None:
        """Put on show what was read elsewhere, from these paths with these choices."""
        self._show(self._take_turn(), report, as_run(*paths), paths, choices)

    def compare_once_with(self, run: Run) -> None:
        """Make `run` the baseline of what is on show now. A pinned baseline comes back afterwards."""
        self._pinned_before = (run, self.baseline) if self.pinned else None
        self.baseline = run

    def _take_turn(self) -> int:
        """Number something that was asked for. Nothing replaces on screen what was asked for after it."""
        with self.lock:
            self.error = ""
            return next(self._turns)

    def _show(
        self,
        turn: int,
        report: Report,
        run: Run | None,
        paths: Sequence[str | os.PathLike[str]] = (),
        choices: Mapping[str, Any] | None = None,
    ) -> bool:
        """Returns whether it is on show now."""
        names, choices = [os.fspath(path) for path in paths], dict(choices or {})
        subject = run or Opened(tuple(names), choices, None if names else report)
        with self.lock:
            if isinstance(subject, Opened):
                self.opened = [subject, *(each for each in self.opened if each != subject)][:_MOST_OPENED]
            if turn < self._turn_on_show and subject != self.subject:
                return False
            self._turn_on_show = max(turn, self._turn_on_show)
            is_same = subject == self.subject and bool(run or names)
            changes = fitted(report, self._selected()) if is_same else self._move_to(subject, report)
            running = run is not None and run.status == Status.RUNNING
            has_moved_on = not is_same or running != self._was_running
            # A command shows its log while it runs, and then what it left, unless the user went elsewhere.
            if run and run.toolchain.runs_user_code and has_moved_on and self.tab in (FIRST_TAB, LOG_TAB):
                changes["tab"] = LOG_TAB if running else suited_tab(report) or LOG_TAB
            self.subject, self._was_running = subject, running
            self.param.update(report=report, current=run, paths=names, choices=choices, **changes)
            return True

    def _show_nothing(self) -> None:
        self.subject = None
        self.param.update(report=Report(), current=None, paths=[], choices={}, **dict.fromkeys(SELECTED))

    def _selected(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SELECTED}

    def _move_to(self, subject: Run | Opened, report: Report) -> dict[str, Any]:
        """The selection, tab and baseline for something else than is on show.

        From run to run the selected op is kept, to be compared. To and from files, each is found as it
        was left.
        """
        previous, changes = self.current, {}
        if self.subject is not None:
            self._left[self.subject] = {**self._selected(), "tab": self.tab, "baseline": self.baseline}
        if previous and previous.exists and not self.pinned and previous.status not in _UNFINISHED:
            changes["baseline"] = previous
        if self._pinned_before is not None:
            (stand_in, pinned), self._pinned_before = self._pinned_before, None
            if self.pinned and self.baseline == stand_in and pinned.exists:
                changes["baseline"] = pinned
        is_run_to_run = previous is not None and isinstance(subject, Run)
        left = None if is_run_to_run else self._left.get(subject)
        if left is None:
            op = same_op(self.op, self.report, report) if self.op and is_run_to_run else self.op
            op = op if has_op(report, op) else None
            changes |= fitted(report, {**first_place(report), "op": op, "core": op and self.core})
        else:
            changes |= fitted(report, left)

        if isinstance(subject, Opened):
            self._tab_for_runs = self.tab if previous else self._tab_for_runs
            changes["tab"] = suited_tab(report) or self.tab
        elif isinstance(self.subject, Opened):
            if self.tab == suited_tab(self.report):  # The user has not gone to a tab of their own choice.
                changes["tab"] = left["tab"] if left else self._tab_for_runs
            if left and self.baseline == subject and not self.pinned:
                changes["baseline"] = left["baseline"]
        return changes
