"""The op table as the tabs show it: tied to the selection, with per-op overrides edited in place."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from tilescope.analysis.overrides import FIELDS, options, pending
from tilescope.analysis.source_lines import by_source_line, has_calls
from tilescope.model.schema import OPS, UNITS, op_field, with_bases
from tilescope.model.status import Status
from tilescope.views.kit import markup
from tilescope.views.kit.columns import Column
from tilescope.views.kit.markup import h
from tilescope.views.kit.table import Table
from tilescope.views.shell import overrides
from tilescope.workbench import Workbench

# What a table does with a column beyond what the schema says of it.
_LOOKS: dict[str, dict[str, Any]] = {
    "name": {"keep_end": True, "max_width": 220},
    "module": {"keep_end": True, "max_width": 210},
    "type": {"max_width": 150},
    "bound": {"max_width": 170},
    "advice": {"max_width": 640},
    "bottleneck": {"tone": lambda row: "bad"},
    **{name: {"bar": True} for name in ("limiter_cycles", "duration_us", "rel_rms", "rel_rms_alone")},
    "error_share": {"bar": True},
}


def op_columns(*names: str) -> list[Column]:
    """Each is followed by the column of its rows' bases, which is filled only where those differ."""
    return [
        Column(field.name, field.heading, field.write_cell, field.help, **_LOOKS.get(field.name, {}))
        for field in map(op_field, with_bases(names))
    ]


ALL_COLUMNS = op_columns(*OPS)


class OpTable(Table):
    def __init__(
        self, bench: Workbench, name: str, handlers: Mapping[str, Callable[[str], object]] | None = None
    ) -> None:
        handlers = {**(handlers or {}), "group": self._set_grouped}
        super().__init__(bench, name, on_pick=self._pick, on_edit=self._edit, handlers=handlers)
        self._bench = bench
        self._drawn: tuple[object, ...] = ()
        self._asked: tuple[Sequence[Column], Any] = (), None
        self._choices = bench.drafts.setdefault("op tables", {})

    def update(self, columns: Sequence[Column], *, caption: Any = None) -> None:
        """Show the workbench's ops and its selection. A new selection redraws nothing."""
        bench = self._bench
        partial = bench.current is not None and bench.current.status == Status.RUNNING
        asked = [getattr(bench, name) for name in overrides.WATCHES]
        self._asked = columns, caption
        repeats = has_calls(bench.report) and bench.ops.duplicated(["type", "source"]).any()
        grouped = bool(repeats and self._choices.get("grouped"))
        if repeats:
            tip = "One row for all the calls that a line makes of an op: the one with the largest error"
            caption = [caption, markup.checkbox("By line", grouped, "group", title=tip, style="flex: none")]
        if grouped and not any(column.name == "calls" for column in columns):
            columns = [columns[0], *op_columns("calls"), *columns[1:]]
        state = (partial, id(bench.report), asked, columns, str(caption))
        if state != self._drawn:
            is_first, self._drawn, self._report = not self._drawn, state, bench.report
            self._overrides = overrides.in_force(bench)
            ops = by_source_line(bench.report) if grouped else bench.ops
            changes = pending(ops, self._overrides) if overrides.is_taken_up(bench) else {}
            described = [self._described(column, changes.get(column.name, {})) for column in columns]
            titles = {column.name: column.title.removesuffix(", µs") for column in columns}
            bases = bench.report.bases_in_words(titles)
            caption = [caption, h("span.clip", bases, title=bases, style="width: 0; flex: 1")]
            self.show(ops, described, caption=caption, partial=partial, units=UNITS, others=ALL_COLUMNS)
            if is_first or bench.op == self._selected:
                self.select(bench.op, reveal=False)  # Only a new selection is a reason to drop a filter.
        if bench.op != self._selected:
            self.select(bench.op)

    def _set_grouped(self, ticked: str) -> None:
        self._choices["grouped"] = bool(ticked)
        columns, caption = self._asked
        self.update(columns, caption=caption)

    def _described(self, column: Column, changes: Mapping[int, str]) -> Column:
        if basis := self._bench.report.basis.get(column.name):
            column = dataclasses.replace(column, tip=f"{column.tip} ({basis})")
        if column.name in FIELDS and overrides.can_edit(self._bench):
            tip = f"{column.tip}. Click a cell to override it for the next run."
            return dataclasses.replace(
                column,
                tip=tip,
                pending=changes,
                choices=lambda row: [*self._labels(row, column.name).values()],
            )
        return column

    def _labels(self, row: pd.Series, field: str) -> dict[str, str]:
        return options(self._overrides, row, field)[0]

    def _pick(self, row: pd.Series) -> None:
        self._bench.select(row["name"])

    def _edit(self, row: pd.Series, field: str, label: str) -> None:
        choices = {its_label: choice for choice, its_label in self._labels(row, field).items()}
        if label in choices:
            overrides.choose(self._bench, row["name"], field, choices[label])
