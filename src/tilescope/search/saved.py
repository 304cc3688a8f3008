"""What a search that has ended found, as plain data, and a search that shows it again without running."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec

from tilescope.errors import InputError
from tilescope.knobs import Settings
from tilescope.runs import Request, Run
from tilescope.search.advice.search import Advice, Check, Suggestion
from tilescope.search.bisect.search import Bisection, Step
from tilescope.search.engine.search import Bench, Search
from tilescope.search.sweep.search import Point, Sweep
from tilescope.search.tune.bounds import TaskBounds
from tilescope.search.tune.result import Tuned

Saved = dict[str, Any]
"""It stays plain data until it is restored, so that a deleted run costs only its own search."""


class _Found(msgspec.Struct, tag_field="kind"):
    """Each field holds the search's attribute of that name."""

    request: Request
    folder: Path
    status: str
    error: Exception | None
    warnings: list[str]
    runs: int


class _FoundBySweep(_Found, tag=Sweep.kind):
    axes: dict[str, list[str | None]]
    total: int
    directions: dict[str, str]
    ended_points: dict[int, Point]


class _FoundByBisection(_Found, tag=Bisection.kind):
    summary: str
    knobs: dict[str, str | None]
    failing: Run | None
    steps: list[Step]


class _FoundByTune(_Found, tag=Tuned.kind):
    summary: str
    min_pcc: float
    max_gain_error: float
    run: Run | None
    presets: dict[str, Run]
    measured: list[Run]
    unseen: list[Run]
    task_bounds: TaskBounds = TaskBounds()


class _FoundByCheck(_Found, tag=Check.kind):
    advice: Advice


class _OldSearch(Search):
    """It skips its kind's own constructor, which would plan the search anew."""

    def __init__(self, found: _Found, bench: Bench) -> None:
        Search.__init__(self, found.request)
        self.lent_by(bench)
        vars(self).update(msgspec.structs.asdict(found), _stage=found.status)
        self._ended.set()

    def _steps_left(self) -> int:
        return 0


class _OldSweep(_OldSearch, Sweep):
    pass


class _OldBisection(_OldSearch, Bisection):
    # Plain attributes, in the place of the properties that a running search works out.
    summary: Any = None
    knobs: Any = None


class _OldTune(_OldSearch, Tuned):
    summary: Any = None


class _OldCheck(_OldSearch, Check):
    pass


_KINDS: dict[type[_Found], type[_OldSearch]] = {
    _FoundBySweep: _OldSweep,
    _FoundByBisection: _OldBisection,
    _FoundByTune: _OldTune,
    _FoundByCheck: _OldCheck,
}


def save(search: Search) -> Saved:
    schema = next(schema for schema, old in _KINDS.items() if old.kind == search.kind)
    found = schema(*(getattr(search, name) for name in schema.__struct_fields__))
    return dict(msgspec.to_builtins(found, enc_hook=_as_plain, str_keys=True))


def _as_plain(value: object) -> object:
    if isinstance(value, Run):
        return str(value.folder)
    if isinstance(value, Advice):
        return value.run, value.suggestions
    return dict(value) if isinstance(value, Settings) else str(value)


def restore(saved: Saved, bench: Bench) -> Search:
    """Raises an `InputError` if runs that it needs have been deleted."""

    def from_plain(kind: type, plain: Any) -> object:
        if kind is Advice:
            run, suggestions = msgspec.convert(plain, tuple[Run, list[Suggestion]], dec_hook=from_plain)
            advice = Advice(run, bench)
            advice.suggestions = suggestions
            return advice
        if kind is Run:
            Run(plain).require_folder()
        return InputError(plain) if kind is Exception else kind(plain)

    try:
        schema = _FoundBySweep | _FoundByBisection | _FoundByTune | _FoundByCheck
        found = msgspec.convert(saved, schema, dec_hook=from_plain, str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(f"What was saved of it is damaged ({error}). Start it again.") from None
    return _KINDS[type(found)](found, bench)
