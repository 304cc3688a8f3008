"""A table that sorts, filters, pages and exports on the server. The browser only ever holds one page."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
import panel as pn
from markupsafe import Markup
from panel.io import JSCode

from tilescope import wording
from tilescope.errors import InputError
from tilescope.reports.export import to_csv
from tilescope.views import markup, theme
from tilescope.views.base import column
from tilescope.views.columns import Column, every_column, filled, needed_width
from tilescope.views.filtering import HINT, RowFilter
from tilescope.views.html import Html
from tilescope.views.markup import h
from tilescope.workbench import Workbench

PAGE_ROWS = 200
_KEPT_END = 12
_SLACK_PX = 4

# Rows arrive sorted. Tabulator is only asked to say which header was clicked.
_KEEP_ORDER = JSCode("function() { return 0; }")
_CHOICES = "JSON.parse(cell.getRow().getData()['choices of ' + cell.getField()])"

# Panel drops rows that arrive while a Tabulator is still being drawn, so they are given again.
_CATCH_UP = """
const settle = () => {
  const view = Bokeh.index.find_one(table);
  if (view?._building) setTimeout(settle, 100);
  else if (view?.tabulator && JSON.stringify(view.tabulator.getData()) !== JSON.stringify(view.getData())) {
    view.setData().then(() => view.setSelection());
  }
};
setTimeout(settle, 150);
"""


class Table:
    """`on_pick` is given the clicked row; `on_edit` the row, the column's name and the choice."""

    def __init__(
        self,
        bench: Workbench,
        name: str,
        *,
        key: str = "name",
        on_pick: Callable[[pd.Series], object] | None = None,
        on_edit: Callable[[pd.Series, str, str], object] | None = None,
        handlers: Mapping[str, Callable[[str], object]] | None = None,
        height: int | None = None,
    ) -> None:
        self.frame = self.rows = self.page = pd.DataFrame()
        """Everything; what the filter leaves, in order; and the part of that on show."""
        self._name, self._key = name, key
        self._columns: Sequence[Column] = ()
        self._filter = RowFilter(self.frame, ())
        self._caption: Any = None
        self._query, self._complaint, self._start = "", "", 0
        self._selected: object = None
        actions = {"filter": self.filter, "page": self._turn, "export": self._export, **(handlers or {})}
        self.toolbar = Html(bench, actions)
        self._on_pick, self._on_edit, self._height = on_pick, on_edit, height
        self.grid = self._new_grid(pd.DataFrame(), sorters=[])
        self.root = column(self.toolbar, self.grid, fill=not height, gap=6, min_height="200px")

    def show(
        self,
        frame: pd.DataFrame,
        columns: Sequence[Column] | None = None,
        *,
        caption: Any = None,
        partial: bool = False,
    ) -> None:
        """`caption` is markup for the toolbar.

        Columns that hold nothing are left out. Of a `partial` table, those on show stay, to be filled later.
        """
        wanted = every_column(frame) if columns is None else columns
        names = {each.name for each in (*filled(frame, wanted), *(self._columns if partial else ()))}
        kept = [each for each in wanted if each.name in names]
        awaited = {each.name: math.nan for each in kept if each.name not in frame}
        self.frame, self._caption = frame.assign(**awaited).reset_index(drop=True), caption
        renewed = [(c.name, c.title, bool(c.choices)) for c in kept] != [
            (c.name, c.title, bool(c.choices)) for c in self._columns
        ]
        # A drawn column keeps its width, which would hide an override's new value or a longer model's names.
        renewed = renewed or any(
            needed_width(each, self.frame[each.name]) > self._widths[each.name] + _SLACK_PX
            for each in kept
            if each.choices or each.keep_end
        )
        self._columns, self._filter = kept, RowFilter(self.frame, kept)
        self._arrange(renewed=renewed, start=self._start)

    def select(self, key: object) -> None:
        """Mark a row and bring it into view, dropping a filter that hides it."""
        self._selected = key
        if self._position(self.rows) is None and self._position(self.frame) is not None:
            self.filter("")
        if (position := self._position(self.rows)) is not None and self._position(self.page) is None:
            self._fill(position)
        self._mark()

    def filter(self, query: str) -> None:
        self._query = query
        self._arrange()

    def _turn(self, start: str) -> None:
        self._fill(int(start))

    def _export(self, _: str) -> None:
        self.toolbar.download(f"{self._name}.csv", to_csv(self.rows))

    def _position(self, frame: pd.DataFrame) -> int | None:
        if self._selected is None or self._key not in frame:
            return None
        found = (frame[self._key] == self._selected).to_numpy(dtype=bool, na_value=False).nonzero()[0]
        return int(found[0]) if len(found) else None

    def _arrange(self, *, renewed: bool = False, start: int = 0) -> None:
        try:
            rows, self._complaint = self._filter.matching(self._query), ""
        except InputError as error:
            rows, self._complaint = self.frame.iloc[:0], str(error)
        for sorter in reversed(self.grid.sorters):
            if any(sorter["field"] == each.name for each in self._columns):
                order = {"ascending": sorter["dir"] == "asc", "kind": "stable", "key": _comparable}
                rows = rows.sort_values(sorter["field"], **order)
        self.rows = rows
        self._fill(start if start < len(rows) else 0, renewed=renewed)

    def _fill(self, position: int, *, renewed: bool = False) -> None:
        self._start = position - position % PAGE_ROWS
        self.page = self.rows.iloc[self._start : self._start + PAGE_ROWS]
        rows = [row for _, row in self.page.astype(object).iterrows()]
        cells = {each.name: self._cells(each, rows) for each in self._columns}
        for each in self._columns:
            if each.choices:
                cells[f"choices of {each.name}"] = [json.dumps(list(each.choices(row))) for row in rows]
        value = pd.DataFrame(cells, dtype=object)
        if renewed:
            # Changing the columns of a Tabulator that is still being drawn throws in the browser.
            sorters = [sorter for sorter in self.grid.sorters if sorter["field"] in value]
            self.root[1] = self.grid = self._new_grid(value, sorters)
        elif not value.equals(self.grid.value):
            self.grid.value = value
        self._mark()
        self._draw_toolbar()

    def _mark(self) -> None:
        position = self._position(self.page)
        self.grid.selection = [] if position is None else [position]

    def _cells(self, each: Column, rows: Sequence[pd.Series]) -> list[str]:
        largest = self.frame[each.name].max() if each.bar and rows else 0

        def cell(row: pd.Series) -> str:
            value = row[each.name]
            text = each.text(row)
            if each.choices or not text:
                return text
            bar = f"--part: {100 * value / largest:.0f}%" if each.bar and largest > 0 else None
            if each.keep_end and len(text) > 2 * _KEPT_END:
                return str(h("span.ends", h("span", text[:-_KEPT_END]), text[-_KEPT_END:], title=text))
            tag = f"span.{each.tone(row) if each.tone else ''}.{'bar' if bar else ''}"
            return str(h(tag, text, style=bar, title=text if len(text) > 24 else None))

        return [cell(row) for row in rows]

    def _new_grid(self, value: pd.DataFrame, sorters: list[dict[str, str]]) -> pn.widgets.Tabulator:
        self._widths = {each.name: needed_width(each, self.frame[each.name]) for each in self._columns}
        options = [
            {"field": each.name, "sorter": _KEEP_ORDER, "maxInitialWidth": each.max_width}
            | {"minWidth": self._widths[each.name]}
            for each in self._columns
        ]
        grid = pn.widgets.Tabulator(
            value,
            sorters=sorters,
            show_index=False,
            layout="fit_data_fill",
            selectable=1,
            margin=0,
            height=self._height,
            sizing_mode="stretch_width" if self._height else "stretch_both",
            css_classes=[self._name],
            stylesheets=[theme.asset("table.css")],
            configuration={"placeholder": JSCode(theme.asset("follow_row.js")), "columns": options},
            **self._layout(),
        )
        grid.param.watch(lambda event: self._arrange(), "sorters")
        grid.jscallback(args={"table": grid}, **{"source.data": _CATCH_UP})
        if pick := self._on_pick:
            grid.on_click(lambda event: pick(self.page.iloc[event.row]))
        if edit := self._on_edit:
            grid.on_edit(lambda event: edit(self.page.iloc[event.row], event.column, event.value))
        return grid

    def _layout(self) -> dict[str, Any]:
        columns = self._columns
        editor = {
            "type": "list",
            "valuesLookup": JSCode(f"function(cell) {{ return {_CHOICES}; }}"),
        }
        numeric = {
            c.name: pd.api.types.is_any_real_numeric_dtype(self.frame[c.name].infer_objects())
            for c in columns
        }
        sides = {name: "right" if is_number else "left" for name, is_number in numeric.items()}
        return {
            "titles": {each.name: str(Markup.escape(each.title)) for each in columns},
            "formatters": {each.name: {"type": "plaintext" if each.choices else "html"} for each in columns},
            "editors": {each.name: dict(editor) if each.choices else None for each in columns},
            "editables": {
                each.name: JSCode(f"function(cell) {{ return {_CHOICES}.length > 0; }}")
                for each in columns
                if each.choices
            },
            "hidden_columns": [f"choices of {each.name}" for each in columns if each.choices],
            "header_tooltips": {each.name: str(Markup.escape(each.tip)) for each in columns if each.tip},
            "text_align": sides,
            "header_align": sides,
        }

    def _draw_toolbar(self) -> None:
        total, start = len(self.rows), self._start
        count = f"{total:,} of {len(self.frame):,} rows" if self._query else wording.count(total, "row")
        pager = total > PAGE_ROWS and [
            markup.button("‹", "page", start - PAGE_ROWS, disabled=start == 0, aria_label="Previous page"),
            markup.button(
                "›", "page", start + PAGE_ROWS, disabled=start + PAGE_ROWS >= total, aria_label="Next page"
            ),
        ]
        if pager:
            count = f"{start + 1:,}–{start + len(self.page):,} of {total:,}"
        search = markup.text_input(
            "filter",
            self._query,
            "filter",
            data_live=True,
            placeholder="Filter rows",
            title=HINT,
            style="width: clamp(90px, 16%, 200px)",
        )
        caption = h("span.bad", self._complaint) if self._complaint else self._caption
        self.toolbar.set(
            h(
                "div.row.wrap",
                search,
                h("div.grow.row.small.muted", caption, style="min-width: min-content"),
                h("span.small.muted.optional", h("span", count)),
                pager,
                markup.button("Export CSV", "export"),
            )
        )


def _comparable(values: pd.Series) -> pd.Series:
    values = values.infer_objects()
    return values.astype("string") if values.dtype == object else values
