"""The op table as the tabs show it: tied to the selection, with per-op overrides edited in place."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from tilescope.model.status import Status
from tilescope.views.kit.columns import Column
from tilescope.views.kit.markup import h
from tilescope.views.kit.table import Table
from tilescope.views.shell import overrides
from tilescope.workbench import Workbench


class OpTable(Table):
    def __init__(
        self, bench: Workbench, name: str, handlers: Mapping[str, Callable[[str], object]] | None = None
    ) -> None:
        super().__init__(bench, name, on_pick=self._pick, on_edit=self._edit, handlers=handlers)
        self._bench = bench
        self._drawn: tuple[object, ...] = ()

    def update(
        self, columns: Sequence[Column], *, ops: pd.DataFrame | None = None, caption: Any = None
    ) -> None:
        """Show the workbench's ops (or these rows) and its selection. A new selection redraws nothing."""
        bench = self._bench
        partial = bench.current is not None and bench.current.status == Status.RUNNING
        asked = [getattr(bench, name) for name in overrides.WATCHES]
        state = (partial, id(bench.report), asked, columns, str(caption))
        if state != self._drawn:
            is_first, self._drawn, self._report = not self._drawn, state, bench.report
            ops = bench.ops if ops is None else ops
            self._overrides, pending = overrides.in_force(bench), overrides.pending(bench, ops)
            described = [self._described(column, pending.get(column.name, {})) for column in columns]
            self.show(ops, described, caption=[caption, self._bases(columns)], partial=partial)
            if is_first or bench.op == self._selected:
                self.select(bench.op, reveal=False)  # Only a new selection is a reason to drop a filter.
        if bench.op != self._selected:
            self.select(bench.op)

    def _described(self, column: Column, pending: Mapping[int, str]) -> Column:
        if basis := self._bench.report.basis.get(column.name):
            column = dataclasses.replace(column, tip=f"{column.tip or column.title} ({basis})")
        if column.name in overrides.FIELDS and overrides.can_edit(self._bench):
            tip = f"{column.tip or column.title}. Click a cell to override it for the next run."
            return dataclasses.replace(
                column,
                tip=tip,
                pending=pending,
                choices=lambda row: [*self._labels(row, column.name).values()],
            )
        return column

    def _labels(self, row: pd.Series, field: str) -> dict[str, str]:
        return overrides.options(self._overrides, row, field)[0]

    def _bases(self, columns: Sequence[Column]) -> Any:
        titles: dict[str, list[str]] = {}
        report = self._bench.report
        for column in columns:
            basis = report.basis.get(column.name)
            if basis and column.name in report.ops and report.ops[column.name].notna().any():
                titles.setdefault(basis, []).append(column.title.removesuffix(", µs"))
        text = ". ".join(f"{basis.capitalize()}: {', '.join(names)}" for basis, names in titles.items())
        return h("span.clip", text, title=text, style="width: 0; flex: 1")

    def _pick(self, row: pd.Series) -> None:
        self._bench.select(row["name"])

    def _edit(self, row: pd.Series, field: str, label: str) -> None:
        choices = {its_label: choice for choice, its_label in self._labels(row, field).items()}
        if label in choices:
            overrides.choose(self._bench, row["name"], field, choices[label])
