"""Sweep knobs, and placeholders in a command, as a grid or a seeded sample."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from tilescope import wording
from tilescope.errors import InputError
from tilescope.knobs import check, find_knob, full_name, short_name
from tilescope.knobs.settings import as_text
from tilescope.model.schema import FIGURES
from tilescope.model.status import Status
from tilescope.runs import Request, Run
from tilescope.search.engine.journal import Trial
from tilescope.search.engine.search import Bench, Options, Search, figures_text
from tilescope.search.sweep import grid
from tilescope.search.sweep.axes import MAX_POINTS, UNSET, filled, placeholders

if TYPE_CHECKING:
    import pandas as pd

HANGS = (Status.HUNG, Status.TIMEOUT)
_ACCURACY = ("pcc", "judged_pcc", "agreement", "cosine")
_BETTER = {
    key: FIGURES[key].better or "" for key in (*_ACCURACY, "inputs_per_s", "rel_rms", "kl", "perplexity")
}
_OWN_COLUMNS = ("point", "status", "pareto", "finding", "folder")


@dataclass(frozen=True)
class Point:
    number: int
    """From 1, in the order of the grid."""
    values: Mapping[str, str | None]
    run: Run
    finding: str | None
    """Why it did not pass. For a hang, the same words for all that hung in the same way."""

    @property
    def outcome(self) -> str:
        if self.run.status in HANGS:
            return Status.HUNG
        return Status.PASSED if self.run.status == Status.PASSED else Status.FAILED

    @property
    def title(self) -> str:
        return " ".join(f"{name}={UNSET if text is None else text}" for name, text in self.values.items())


class Sweep(Search):
    kind, parallel = "sweep", True

    def __init__(
        self,
        subject: Bench | Request,
        vary: Mapping[str, Iterable[Any]],
        *,
        sample: int | None = None,
        seed: int = 0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(subject, **options)
        self._placeholders = set(placeholders(self.request.command))
        self.axes = {name: self._axis(name, values) for name, values in vary.items()}
        sizes = [len(values) for values in self.axes.values()]
        if empty := [name for name, values in self.axes.items() if not values]:
            raise InputError(f"{empty[0]} has no values to take. Give at least one.")
        variables = [self._variable(name) for name in self.axes]
        if twice := [name for name in variables if variables.count(name) > 1]:
            raise InputError(f"{twice[0]} is varied twice. List all its values once.")
        if not sizes:
            raise InputError("Name something to vary, such as PYBUDA_AMP_LIGHT=unset,1,2,3.")
        if sample is not None and sample < 1:
            raise InputError(f"A sample needs at least one point, not {sample}.")
        if (count := min(math.prod(sizes), sample or math.prod(sizes))) > MAX_POINTS:
            raise InputError(f"That makes {count:,} points. Take a sample of {MAX_POINTS:,} or fewer.")
        self._plan = [
            {name: values[at] for (name, values), at in zip(self.axes.items(), point, strict=True)}
            for point in grid.points(sizes, sample, seed)
        ]
        self.total = len(self._plan)
        self.ended_points: dict[int, Point] = {}
        """By their index in the plan."""
        self._refusals = 0
        self.directions: dict[str, str] = dict(_BETTER)
        self.warnings += self._traps()

    def _variable(self, name: str) -> str:
        """An axis keeps the name that it was given, which may be a knob's short one."""
        return name if name in self._placeholders else full_name(name, self.catalogues)

    def _axis(self, name: str, values: Iterable[Any]) -> list[str | None]:
        if name in _OWN_COLUMNS:
            raise InputError(f"{name} is a column of a sweep's table. Give the placeholder another name.")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"Give the values of {name} as a list, such as [{values!r}].")
        variable = self._variable(name)
        knob = None if name in self._placeholders else find_knob(variable, self.catalogues)
        switch = {"on": True, "off": False} if knob and knob.type == "bool" else {}
        given = (switch.get(value, value) if isinstance(value, str) else value for value in values)
        if name in self._placeholders:
            texts = [as_text(value) or "" for value in given]
            return list(dict.fromkeys(texts))
        spelt = [
            self._changed(self.request.knobs, {name: value})[variable]
            if isinstance(value, bool)
            else as_text(value)
            for value in given
        ]
        return list(dict.fromkeys(spelt))

    def _traps(self) -> list[str]:
        found = [
            f"The command has {{{name}}}, which is not varied and so stays as it is."
            for name in sorted(self._placeholders - self.axes.keys())
            if not name.isdecimal()
        ]
        by_short_name = {short_name(name, self.catalogues): name for each in self.catalogues for name in each}
        for name, values in self.axes.items():
            if name in self._placeholders:
                continue
            if name in by_short_name and not find_knob(self._variable(name), self.catalogues):
                found.append(
                    f"{name} is passed on under that name. For the knob, vary {by_short_name[name]}."
                )
                continue
            for text in values[:100]:
                knobs = self._request_for({**self._plan[-1], name: text}).knobs
                problems = check(knobs, self.catalogues, golden=self.toolchain.only_marked_knobs)
                own = (each for each in problems if each.knob == self._variable(name))
                found += [each.message for each in own if each.level != "info"]
        return list(dict.fromkeys(found))

    def _request_for(self, values: Mapping[str, str | None]) -> Request:
        knobs = {name: text for name, text in values.items() if name not in self._placeholders}
        return self._with(knobs).replace(command=filled(self.request.command, values))

    def _question(self) -> Any:
        return self._plan

    def _steps_left(self) -> int:
        return self.total - self.runs

    def _search(self) -> None:
        self._stage = "sweeping"
        self._try_all([self._request_for(values) for values in self._plan], self._record)
        if self._refusals == self.total:
            raise InputError(self.points[0].run.message or "No point could be run.")

    def _record(self, index: int, trial: Trial) -> None:
        run = trial.run
        if run.toolchain.runs_user_code and run.figures.keys() - self.directions.keys():
            directions = {key: figure.better or "" for key, figure in run.report.figures.items()}
            self.directions = dict.fromkeys(run.figures, "") | directions | self.directions
        # A report is large, and a new Run does not hold one.
        point = Point(index + 1, self._plan[index], Run(run.folder), _finding(run))
        with self._counting:
            self.ended_points[index] = point
            self._refusals += trial.refused
        said = figures_text(run) if run.status in (Status.PASSED, Status.MISMATCH) else point.finding
        self.events.append(f"{run.status:8} {point.title}  {said or ''}".rstrip())

    @property
    def points(self) -> list[Point]:
        """Those that have ended."""
        with self._counting:
            return [self.ended_points[index] for index in sorted(self.ended_points)]

    @property
    def counts(self) -> dict[str, int]:
        """A mismatch counts as failed, and a run that met its time limit as hung."""
        outcomes = [point.outcome for point in self.points]
        return {outcome: outcomes.count(outcome) for outcome in (Status.PASSED, Status.FAILED, Status.HUNG)}

    @property
    def hangs(self) -> dict[str, list[Point]]:
        """The points that hung, by their finding, the commonest first."""
        groups: dict[str, list[Point]] = {}
        for point in self.points:
            if point.outcome == Status.HUNG:
                groups.setdefault(point.finding or "", []).append(point)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    @property
    def figures(self) -> list[str]:
        """The keys of the figures that some point has."""
        return list(dict.fromkeys(key for point in self.points for key in point.run.figures))

    @property
    def trade_off(self) -> tuple[str, str] | None:
        """The two figures to weigh by default: throughput and accuracy, or else the first two."""
        keys = sorted(self.figures, key=lambda key: (key != "inputs_per_s", key != "pcc"))
        return (keys[0], keys[1]) if len(keys) > 1 else None

    def better(self, key: str) -> str:
        """Which way a figure improves. One that does not say is taken for a time or an error."""
        return self.directions.get(key) or "lower"

    def pareto(self, *keys: str) -> list[Point]:
        """The points that no other beats on two figures, by default those of `trade_off`."""
        if len(keys) not in (0, 2):
            raise InputError("A Pareto front is over two figures, such as inputs_per_s and pcc.")
        if not (pair := keys or self.trade_off):
            return []
        points = [point for point in self.points if point.run.status in (Status.PASSED, Status.MISMATCH)]

        def score(point: Point, key: str) -> float:
            value = point.run.judged_pcc if key == "pcc" else point.run.figures.get(key)
            return math.nan if value is None else value * (1 if self.better(key) == "higher" else -1)

        scores = [(score(point, pair[0]), score(point, pair[1])) for point in points]
        return [points[index] for index in grid.pareto_front(scores)]

    def rows(self, *keys: str) -> list[dict[str, Any]]:
        """The table as plain data, with the Pareto front over these two figures."""
        front = {point.number for point in self.pareto(*keys)}
        return [
            {
                **point.run.figures,
                **point.values,
                "point": point.number,
                "status": point.run.status,
                "pareto": point.number in front,
                "finding": point.finding,
                "folder": str(point.run.folder),
            }
            for point in self.points
        ]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each point that has ended."""
        return self.table_over()

    def table_over(self, *keys: str) -> pd.DataFrame:
        """The table, with the Pareto front over these two figures."""
        import pandas as pd

        columns = dict.fromkeys(["point", *self.axes, "status", *self.figures, *_OWN_COLUMNS])
        return pd.DataFrame(self.rows(*keys), columns=list(columns))

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{amount} {outcome}" for outcome, amount in self.counts.items())
        ended = len(self.ended_points)
        so_far = f"{ended} of " if ended < self.total else ""
        return f"{so_far}{wording.count(self.total, 'point')}: {counts}."

    def __repr__(self) -> str:
        return f"<sweep of {self.request.title}. {self.summary}>"

    def _repr_html_(self) -> str:
        return f"<p>{self.summary}</p>{self.table.drop(columns='folder').to_html(index=False, max_rows=60)}"


def sweep(
    subject: Bench | Request,
    vary: Mapping[str, Iterable[Any]],
    *,
    sample: int | None = None,
    seed: int = 0,
    wait: bool = True,
    **options: Unpack[Options],
) -> Sweep:
    """Run every combination of some knobs' values.

    Args:
        subject: A workbench, whose model or command and knobs are the starting point.
        vary: Values by name. A name is a knob, unless the command has `{name}` in it. None unsets a knob.
        sample, seed: Run only this many combinations, drawn with this seed.
        wait: False returns at once, with the search running.
        options: Where and how the trials run. See `Options`.
    """
    started = Sweep(subject, vary, sample=sample, seed=seed, **options).start()
    return started.result() if wait else started


def _finding(run: Run) -> str | None:
    if run.status not in HANGS:
        return run.message and run.message.partition("\n")[0]
    from tilescope.netlist import Simulation
    from tilescope.watcher import Finding

    if finding := run.report.part(Finding):
        return finding.signature if finding.failed else f"time limit; the watcher says {finding.verdict}"
    simulation = run.report.part(Simulation)
    if simulation and simulation.deadlock and simulation.deadlock.cycle:
        return f"deadlock at {simulation.deadlock.cycle[0].op} (simulated)"
    return "time limit, with no watcher log" if run.status == Status.TIMEOUT else run.message
