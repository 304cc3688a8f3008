"""What a search that has ended found, as plain data, and a search that shows it again without running."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from msgspec import Struct

from tilescope.errors import InputError
from tilescope.runs import Request, Run
from tilescope.search.advice.search import Advice, Check, Suggestion
from tilescope.search.bisect.search import Bisection, Step
from tilescope.search.engine.search import Bench, Search
from tilescope.search.sweep.search import Point, Sweep
from tilescope.search.tune.result import Tuned

Knobs = dict[str, str | None]


class _SavedSearch(Struct, tag_field="kind"):
    """Runs are named by their folders."""

    request: dict[str, Any]
    folder: str
    status: str
    error: str | None
    warnings: list[str]
    runs: int


class SavedSweep(_SavedSearch, tag="sweep"):
    axes: dict[str, list[str | None]]
    total: int
    better: dict[str, str]
    points: list[tuple[int, Knobs, str, str | None]]
    """Number, values, run and finding."""


class SavedBisection(_SavedSearch, tag="bisect"):
    summary: str
    knobs: Knobs
    failing: str | None
    steps: list[tuple[str, str, str | None]]
    """Title, run and how it failed."""


class SavedTune(_SavedSearch, tag="tune"):
    summary: str
    min_pcc: float
    max_gain_error: float
    run: str | None
    presets: dict[str, str]
    measured: list[str]


class SavedCheck(_SavedSearch, tag="advice"):
    advised: str
    suggestions: list[tuple[str, Knobs, str | None, bool | None, str]]
    """Title, changes, run, whether it helped, and the verdict."""


Saved = SavedSweep | SavedBisection | SavedTune | SavedCheck


def save(search: Search) -> Saved:
    shared: dict[str, Any] = {
        "request": search.request.to_json(),
        "folder": str(search.folder),
        "status": search.status,
        "error": str(search.error) if search.error else None,
        "warnings": search.warnings,
        "runs": search.runs,
    }
    if isinstance(search, Sweep):
        points = [
            (each.number, dict(each.values), str(each.run.folder), each.finding) for each in search.points
        ]
        better = {key: search.better(key) for key in search.figures}
        return SavedSweep(**shared, axes=search.axes, total=search.total, better=better, points=points)
    if isinstance(search, Bisection):
        steps = [(step.title, str(step.run.folder), step.sign) for step in search.steps]
        failing = _folder(search.failing)
        return SavedBisection(
            **shared, summary=search.summary, knobs=search.knobs, failing=failing, steps=steps
        )
    if isinstance(search, Tuned):
        return SavedTune(
            **shared,
            summary=search.summary,
            min_pcc=search.min_pcc,
            max_gain_error=search.max_gain_error,
            run=_folder(search.run),
            presets={name: str(run.folder) for name, run in search.presets.items()},
            measured=[str(run.folder) for run in search.measured],
        )
    assert isinstance(search, Check)
    suggestions = [
        (each.title, dict(each.changes), _folder(each.run), each.helped, each.verdict)
        for each in search.advice.suggestions
    ]
    return SavedCheck(**shared, advised=str(search.advice.run.folder), suggestions=suggestions)


def restore(saved: Saved, bench: Bench) -> Search:
    """Raises an `InputError` if runs that it needs have been deleted."""
    kinds = {SavedSweep: _OldSweep, SavedBisection: _OldBisection, SavedTune: _OldTune, SavedCheck: _OldCheck}
    return kinds[type(saved)](saved, bench)


def _folder(run: Run | None) -> str | None:
    return str(run.folder) if run else None


def _run(folder: str) -> Run:
    run = Run(folder)
    run.require_folder()
    return run


class _OldSearch(Search):
    """It skips its kind's own constructor, which would plan the search anew."""

    def __init__(self, saved: Any, bench: Bench) -> None:
        Search.__init__(self, Request.from_json(saved.request))
        self.lent_by(bench)
        self._saved = saved
        self.status = self._stage = saved.status
        self.error = InputError(saved.error) if saved.error else None
        self.warnings, self.runs = saved.warnings, saved.runs
        self._ended.set()
        self._fill(saved)

    def _fill(self, saved: Any) -> None:
        raise NotImplementedError

    def _steps_left(self) -> int:
        return 0

    @property
    def folder(self) -> Path:
        return Path(self._saved.folder)


class _OldSweep(_OldSearch, Sweep):
    def _fill(self, saved: SavedSweep) -> None:
        self.axes, self.total, self._better = saved.axes, saved.total, saved.better
        self._points = {
            number - 1: Point(number, values, _run(folder), finding)
            for number, values, folder, finding in saved.points
        }


class _OldBisection(_OldSearch, Bisection):
    def _fill(self, saved: SavedBisection) -> None:
        self.steps = [Step(title, _run(folder), sign) for title, folder, sign in saved.steps]
        self.failing = _run(saved.failing) if saved.failing else None

    @property
    def knobs(self) -> Knobs:
        return dict(self._saved.knobs)

    @property
    def summary(self) -> str:
        return str(self._saved.summary)


class _OldTune(_OldSearch, Tuned):
    def _fill(self, saved: SavedTune) -> None:
        self.min_pcc, self.max_gain_error = saved.min_pcc, saved.max_gain_error
        self.run = _run(saved.run) if saved.run else None
        self.presets = {name: _run(folder) for name, folder in saved.presets.items()}
        self.measured = [_run(folder) for folder in saved.measured]
        self.unseen, self._out = [], None

    @property
    def summary(self) -> str:
        return str(self._saved.summary)


class _OldCheck(_OldSearch, Check):
    def _fill(self, saved: SavedCheck) -> None:
        self.advice = Advice(_run(saved.advised), self._bench)
        self.advice.suggestions = [
            Suggestion(title, changes, _run(folder) if folder else None, helped, verdict)
            for title, changes, folder, helped, verdict in saved.suggestions
        ]
