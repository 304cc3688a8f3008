"""Tune a program that has no throughput: the fewest math phases and weight bytes that hold a floor."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilescope import wording
from tilescope.chips.formats import FIDELITY_PHASES, FORMATS, format_name
from tilescope.errors import InputError
from tilescope.knobs.op_names import without_repeat
from tilescope.knobs.overrides import KNOB
from tilescope.model.schema import OPS
from tilescope.model.status import Status
from tilescope.runs import Request, Run
from tilescope.runs.op_rows import Op, override_fields
from tilescope.search.engine.search import figures_text
from tilescope.search.tune.frontier import Setting, cheapest
from tilescope.search.tune.result import accuracy_in_words
from tilescope.search.tune.search import Tuning

if TYPE_CHECKING:
    import pandas as pd

Fields = Mapping[tuple[str, str], Any]
"""Overrides by a line's key and a field."""

_COST_OF = {"fidelity": "math_phases", "weight_format": "weight_bytes"}
_LEVELS = {
    "fidelity": ("HiFi4", "HiFi3", "HiFi2", "LoFi"),
    "weight_format": ("float32", "bfloat16", "bfloat8_b", "bfloat4_b"),
}
_FREE = {"fp32_dest": True, "approximate": False}
"""They add to neither count, and are changed only where the floor needs it."""
_MOST_CHOICES = 24
_TABLE = (
    "source",
    "type",
    "calls",
    "fidelity",
    "weight_format",
    "fp32_dest",
    "approximate",
    *_COST_OF.values(),
)


@dataclass(frozen=True)
class _LineChoice:
    key: str
    field: str
    values: tuple[str, ...]
    costs: tuple[float, ...]


class LineTuning(Tuning):
    """`table` has the result by source line. The program's own checks have to pass, beside the floor."""

    figure_keys = ("math_phases", "weight_bytes")
    _steps_expected = 8

    @property
    def written(self) -> Run | None:
        """The program under the knobs that the search was given."""
        return next(iter(self.presets.values()), None)

    def cost(self, run: Run) -> float:
        """The mean of its math phases and its weight bytes, each as a share of the program's as written."""
        base = (self.written or run).figures
        shares = [run.figures.get(key, base[key]) / base[key] for key in self.figure_keys if base.get(key)]
        return sum(shares) / len(shares) if shares else 1.0

    @property
    def speedup(self) -> float | None:
        """None, since the counts are no time."""
        return None

    @property
    def table(self) -> pd.DataFrame:
        """A row for each line that multiplies or was changed. The `_before` columns are as written."""
        import pandas as pd

        if self.run is None or self.written is None:
            return pd.DataFrame(columns=_TABLE)
        before, rows = _lines(self.written), []
        for key, op in _lines(self.run).items():
            if op.get("math_phases") or op.get("overridden"):
                was = {f"{name}_before": before.get(key, {}).get(name) for name in _TABLE[3:]}
                rows.append({name: op.get(name) for name in _TABLE} | was)
        return pd.DataFrame(rows, columns=[*_TABLE, *(f"{name}_before" for name in _TABLE[3:])])

    @property
    def table_in_words(self) -> pd.DataFrame:
        """The same to read, with each change as `before → after`."""
        table = self.table

        def cell(row: pd.Series, name: str) -> str:
            values = row.reindex([f"{name}_before", name]).dropna()
            return " → ".join(dict.fromkeys(map(OPS[name].write, values)))

        columns = {OPS[name].title: [cell(row, name) for _, row in table.iterrows()] for name in _TABLE}
        return table[[]].assign(**{title: cells for title, cells in columns.items() if any(cells)})

    @property
    def summary(self) -> str:
        if self.run is None or self.run.judged_pcc is None or self.written is None:
            return "Nothing has been measured."
        now, before = self.run.figures, self.written.figures
        counts = [
            f"{wording.percent(now[key] / before[key])} of the {key.replace('_', ' ')}"
            for key in self.figure_keys
            if before.get(key) and key in now
        ]
        found = f"{wording.listing(accuracy_in_words(self.run))} (simulated)"
        so_far = "" if self.status == Status.FINISHED else " so far"
        if not self.reached:
            bounds = f"a PCC of {self.min_pcc:g} with the gain within {wording.percent(self.max_gain_error)}"
            bounds += " and passes the program's own checks"
            return f"No setting{so_far} reaches {bounds}.\nThe closest gives {found}."
        cost = f", with {wording.listing(counts)} of the program as written" if counts else ""
        return f"{found}{cost}{so_far}.\nThese are counts, and no time. The inputs are the program's own."

    def __repr__(self) -> str:
        table = self.table_in_words
        return self.summary + (f"\n{table.to_string(index=False)}" if len(table) else "")

    def _steps_left(self) -> int:
        return max(self._steps_expected - self.runs, 1)

    def _search(self) -> None:
        if self._unseen_inputs or self._netlist:
            raise InputError("A program makes its own inputs, and has no netlist. Leave those out.")
        self._trials: dict[str | None, Run] = {}
        try:
            self._stage = "running the program as written"
            written = self.presets["as written"] = self._trial({}, "as written")
            if written.judged_pcc is None or written.status not in (Status.PASSED, Status.MISMATCH):
                why = written.message or "It reads back no result whose values are known."
                raise InputError(f"The program gives no PCC to tune for. {why}")
            self._lines = _lines(written)
            self._stage = "finding a start that holds"
            start = next((each for each in self._starts() if self.holds(self._trial(each))), None)
            if start is not None:
                self._stage = "lowering each line"
                self._give_back(self._lower(start))
            self._conclude()
        finally:
            self._write()

    def _changeable(self, field: str) -> dict[str, Op]:
        """The lines that take this field, unless the user has overridden it there."""
        return {
            key: op
            for key, op in self._lines.items()
            if field in op.get("overridable", ())
            and field not in override_fields(op, self._pinned)
            and (field not in _COST_OF or (op.get(_COST_OF[field]) and op.get(field) in _LEVELS[field]))
        }

    def _starts(self) -> list[Fields]:
        """Each is more precise than the one before. The last is for a program that only holds as it is."""
        fidelity = {(key, "fidelity"): "HiFi4" for key in self._changeable("fidelity")}
        free = {(key, field): value for field, value in _FREE.items() for key in self._changeable(field)}
        narrow = (
            key for key, op in self._changeable("weight_format").items() if op["weight_format"] != "float32"
        )
        weights = {(key, "weight_format"): "bfloat16" for key in narrow}
        return [fidelity, fidelity | free, fidelity | free | weights, {}]

    def _lower(self, start: Fields) -> Fields:
        totals, choices = (self.written.figures if self.written else {}), []
        for field, cost_key in _COST_OF.items():
            for key, op in self._changeable(field).items():
                values = _LEVELS[field][_LEVELS[field].index(start.get((key, field), op[field])) :]
                unit = op[cost_key] / totals[cost_key] / _size(op[field])
                choices.append(
                    _LineChoice(key, field, values, tuple(unit * _size(value) for value in values))
                )
        choices.sort(key=lambda choice: choice.costs[-1] - choice.costs[0])
        left_alone = {(each.key, each.field) for each in choices[_MOST_CHOICES:]}
        del choices[_MOST_CHOICES:]
        if left_alone:
            self.warnings.append(f"Only the {_MOST_CHOICES} choices that can save most were searched.")
        self._steps_expected = self.runs + sum(len(choice.values) for choice in choices) + 5
        last_run = self.runs + self._samples

        def fields(setting: Setting) -> Fields:
            levels = zip(choices, setting, strict=True)
            return {**start, **{(each.key, each.field): each.values[level] for each, level in levels}}

        def error_of(setting: Setting) -> float | None:
            if self.runs >= last_run and self._knob(fields(setting)) not in self._trials:
                self.warnings[:] = dict.fromkeys([*self.warnings, _out_of_trials(self._samples)])
                return None
            run = self._trial(fields(setting))
            return 1 - (run.judged_pcc or 0) if self.holds(run) else None

        return fields(cheapest([choice.costs for choice in choices], error_of))

    def _give_back(self, found: Fields) -> None:
        """Drop each wider dest and exact mode that the result holds without."""
        self._stage = "giving back precision that buys nothing"
        raised = [
            at for at, value in found.items() if at[1] in _FREE and self._lines[at[0]].get(at[1]) != value
        ]
        for at in raised[:_MOST_CHOICES]:
            if self.holds(
                self._trial(without := {each: value for each, value in found.items() if each != at})
            ):
                found = without

    def _knob(self, fields: Fields) -> str | None:
        entries = {key: dict(values) for key, values in self._pinned.entries.items()}
        for (key, field), value in sorted(fields.items()):
            if self._lines[key].get(field) != value:
                entries.setdefault(key, {})[field] = value
        return json.dumps(entries) if entries else None

    def _trial(self, fields: Fields, title: str = "") -> Run:
        if (knob := self._knob(fields)) in self._trials:
            return self._trials[knob]
        run = self._trials[knob] = self._try(self._with({KNOB: knob} if knob else {})).run
        is_better = False
        if run.judged_pcc is not None and run.status in (Status.PASSED, Status.MISMATCH):
            self.measured.append(run)
            if is_better := self.run is None or self._merit(run) > self._merit(self.run):
                self.run = run
        if title or is_better:
            figures = f"{figures_text(run) or run.status}, cost {self.cost(run):.2f}"
            self.events.append(
                f"{'holds' if self.holds(run) else 'misses':7}{title or 'overrides by line'}  {figures}"
            )
        return run

    def _merit(self, run: Run) -> tuple[float, ...]:
        """Of two as cheap, the one with fewer changes."""
        if not self.holds(run):
            return super()._merit(run)
        changes = sum(map(len, json.loads(run.knobs.get(KNOB) or "{}").values()))
        return 1, -round(self.cost(run), 9), -changes, run.judged_pcc or 0.0

    def _unseen_requests(self, confirmed: Run) -> list[Request]:
        return []


def _out_of_trials(samples: int) -> str:
    return f"The search stopped lowering after {samples} trials. More samples may find a cheaper setting."


def _size(value: str) -> int:
    return FIDELITY_PHASES.get(value) or FORMATS[format_name(value)].metal_tile_bytes


def _lines(run: Run) -> dict[str, Op]:
    from tilescope.analysis.source_lines import by_source_line

    rows = (row.dropna().to_dict() for _, row in by_source_line(run.report).iterrows())
    return {without_repeat(row["name"]): row for row in rows if "source" in row}
