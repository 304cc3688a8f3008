"""A table that sorts, filters, pages and exports on the server. The browser only ever holds one page.

It is plain HTML. Panel's Tabulator drops rows that arrive while it draws, and after one error in a figure
beside it retries its resize for ever.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from markupsafe import Markup

from tilescope import wording
from tilescope.errors import InputError
from tilescope.io.export import to_csv
from tilescope.views.kit import markup
from tilescope.views.kit.columns import Column, every_column, filled, known
from tilescope.views.kit.filtering import HINT, RowFilter
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column
from tilescope.views.kit.markup import h
from tilescope.views.kit.session import Session

PAGE_ROWS = 200
_KEPT_END = 12
_LONG_TEXT = 24


@dataclass
class _Arrangement:
    """Kept in the session, so that a reloaded page has it too."""

    query: str = ""
    sorted_by: str | None = None
    ascending: bool = True


class Table:
    """`on_pick` is given the clicked row; `on_edit` the row, the column's name and the choice."""

    def __init__(
        self,
        session: Session,
        name: str,
        *,
        key: str = "name",
        on_pick: Callable[[pd.Series], object] | None = None,
        on_edit: Callable[[pd.Series, str, str], object] | None = None,
        handlers: Mapping[str, Callable[[str], object]] | None = None,
    ) -> None:
        self.frame = self.rows = self.page = pd.DataFrame()
        """Everything; what the filter leaves, in order; and the part of that on show."""
        self._name, self._key = name, key
        self._on_pick, self._on_edit = on_pick, on_edit
        self._columns: Sequence[Column] = ()
        self._filter = RowFilter(self.frame, ())
        self._arrangement: _Arrangement = session.drafts.setdefault(f"table {name}", _Arrangement())
        self._caption: Any = None
        self._applied_query, self._complaint, self._start = "", "", 0
        self._selected: object = None
        self._editing: str | None = None
        """The column whose list of choices opens in the selected row."""
        self._drawn_rows: dict[str, tuple[pd.Series, list[Markup]]] = {}
        """By the name that the browser knows it by, each row of the page and its cells."""
        actions = {"filter": self.filter, "page": self._turn, "export": self._export, **(handlers or {})}
        self.toolbar = Html(session, actions, css="table_toolbar.css")
        self.body = Html(
            session,
            {"sort": self.sort, "pick": self._click, "edit": self._choose},
            css="table.css",
            sizing_mode="stretch_both",
            css_classes=[name],
        )
        self.root = column(self.toolbar, self.body, fill=True, gap=5, min_height="170px", min_width="0")

    def show(
        self,
        frame: pd.DataFrame,
        columns: Sequence[Column] | None = None,
        *,
        caption: Any = None,
        partial: bool = False,
        units: Mapping[str, str] | None = None,
        others: Sequence[Column] = (),
    ) -> None:
        """`caption` is markup for the toolbar. `others` are columns that only the filter knows.

        Columns that hold nothing are left out. Of a `partial` table, those on show stay, to be filled later.
        """
        wanted = every_column(frame) if columns is None else columns
        names = {each.name for each in (*filled(frame, wanted), *(self._columns if partial else ()))}
        self._columns = [each for each in wanted if each.name in names]
        awaited = {each.name: math.nan for each in self._columns if each.name not in frame}
        self.frame, self._caption = frame.assign(**awaited).reset_index(drop=True), caption
        self._filter = RowFilter(self.frame, self._columns, units, others)
        self._arrange(start=self._start)

    def select(self, key: object, *, reveal: bool = True) -> None:
        """Mark a row and turn to its page. With `reveal`, a filter that hides it is dropped."""
        self._selected, self._editing = key, None
        if reveal and self._position(self.rows) is None and self._position(self.frame) is not None:
            self.filter("")
        if (position := self._position(self.rows)) is not None and self._position(self.page) is None:
            self._fill(position)
        self._draw_body()

    def filter(self, query: str) -> None:
        # A text box reports once more as it loses the focus, which must not undo the click that took it.
        if query != self._applied_query:
            self._arrangement.query = query
            self._arrange()

    def sort(self, name: str) -> None:
        """By this column, or the other way round if it is sorted by that already."""
        order = self._arrangement
        order.sorted_by, order.ascending = name, name != order.sorted_by or not order.ascending
        self._arrange()

    def _turn(self, start: str) -> None:
        self._fill(int(start))

    def _export(self, _: str) -> None:
        self.toolbar.download(f"{self._name}.csv", to_csv(self.rows))

    def _click(self, row_name: str, edited_column: str | None = None) -> None:
        if self._on_pick and row_name in self._drawn_rows:
            row = self._drawn_rows[row_name][0]
            self._on_pick(row)
            self._selected, self._editing = row.get(self._key), edited_column
            self._draw_body()

    def _choose(self, choice: str, place: str) -> None:
        column_name, _, row_name = place.partition(":")
        self._editing = None
        if self._on_edit and choice and row_name in self._drawn_rows:
            self._on_edit(self._drawn_rows[row_name][0], column_name, choice)
        self._draw_body()

    def _position(self, frame: pd.DataFrame) -> int | None:
        if self._selected is None or self._key not in frame:
            return None
        found = (frame[self._key] == self._selected).to_numpy(dtype=bool, na_value=False).nonzero()[0]
        return int(found[0]) if len(found) else None

    def _arrange(self, *, start: int = 0) -> None:
        order = self._arrangement
        self._applied_query = order.query
        try:
            rows, self._complaint = self._filter.matching(order.query), ""
        except InputError as error:
            rows, self._complaint = self.frame.iloc[:0], str(error)
        if any(order.sorted_by == each.name for each in self._columns):
            rows = rows.sort_values(
                order.sorted_by, ascending=order.ascending, kind="stable", key=_comparable
            )
        self.rows = rows
        self._fill(start if start < len(rows) else 0)

    def _fill(self, position: int) -> None:
        self._start = position - position % PAGE_ROWS
        self.page = self.rows.iloc[self._start : self._start + PAGE_ROWS]
        writers = [self._cell_writer(each) for each in self._columns]
        self._drawn_rows = {}
        for index, row in self.page.astype(object).iterrows():
            # With its key in the name, a click on a row of the table that was here before picks nothing.
            name = f"{index} {row.get(self._key, '')}"
            self._drawn_rows[name] = row, [write(row, name) for write in writers]
        self._draw_body()
        self._draw_toolbar()

    def _cell_writer(self, each: Column) -> Callable[[pd.Series, str], Markup]:
        largest = self.frame[each.name].max() if each.bar and len(self.page) else 0
        tag = "td.number" if self._is_numeric(each) else "td"

        def write(row: pd.Series, row_name: str) -> Markup:
            text = each.text(row)
            if each.choices and each.choices(row):
                return h("td.editable", text, data_action=f"pick:{each.name}", data_value=row_name)
            if not text:
                return h("td")
            limit = f"max-width: {each.max_width}px"
            if each.keep_end and len(text) > 2 * _KEPT_END:
                ends = h("span", text[:-_KEPT_END]), text[-_KEPT_END:]
                return h("td", h("div.ends", ends, title=text, style=limit))
            toned = f"{tag}.{each.tone(row) if each.tone else ''}"
            if each.bar and known(largest) and largest > 0:
                return h(toned, h("div.bar", text, style=f"--part: {100 * row[each.name] / largest:.0f}%"))
            return h(toned, h("div.clip", text, title=text, style=limit) if len(text) > _LONG_TEXT else text)

        return write

    def _is_numeric(self, each: Column) -> bool:
        return bool(pd.api.types.is_any_real_numeric_dtype(self.frame[each.name].infer_objects()))

    def _draw_body(self) -> None:
        position, order = self._position(self.page), self._arrangement
        rows = [
            self._selected_row(name, row, cells)
            if at == position
            else h("tr", cells, data_action=self._on_pick and "pick", data_value=self._on_pick and name)
            for at, (name, (row, cells)) in enumerate(self._drawn_rows.items())
        ]
        table = h("table", h("thead", h("tr", map(self._heading, self._columns))), h("tbody", rows))
        nothing = not rows and h("p.muted", "No rows")
        self.body.set(h("div.rows", table, nothing, data_top=f"{order} {self._start}"))

    def _selected_row(self, name: str, row: pd.Series, cells: list[Markup]) -> Markup:
        """Its editable cells are lists to choose from."""

        def editor(each: Column, choices: Sequence[str]) -> Markup:
            options = {"": each.text(row), **{choice: choice for choice in choices}}
            label, opens = f"Override {each.title}", each.name == self._editing
            return h(
                "td.editor",
                markup.select(
                    label, options, "", f"edit:{each.name}:{name}", data_open=opens and f"{each.name} {name}"
                ),
            )

        drawn = (
            editor(each, choices) if each.choices and (choices := each.choices(row)) else cell
            for each, cell in zip(self._columns, cells, strict=True)
        )
        return h("tr", drawn, aria_selected="true", data_reveal=name)

    def _heading(self, each: Column) -> Markup:
        order = self._arrangement
        direction = each.name == order.sorted_by and ("ascending" if order.ascending else "descending")
        button = markup.button(each.title, "sort", each.name, title=each.tip or None)
        return h("th.number" if self._is_numeric(each) else "th", button, aria_sort=direction)

    def _draw_toolbar(self) -> None:
        total, query = len(self.rows), self._arrangement.query
        count = f"{total:,} of {len(self.frame):,} rows" if query else wording.count(total, "row")
        search = markup.text_input(
            "filter",
            query,
            "filter",
            data_live=True,
            placeholder="Filter rows",
            title=HINT,
            style="width: clamp(96px, 18%, 200px)",
        )
        caption = h("span.bad", self._complaint) if self._complaint else self._caption
        self.toolbar.set(
            h(
                "div.row.wrap",
                search,
                h("div.caption.grow.row.small.muted", caption),
                h("span.count.small.muted.optional", h("span", count)),
                markup.pager(self._start, PAGE_ROWS, total, "page"),
                markup.button("Export CSV", "export"),
                style="row-gap: 3px",
            )
        )


def _comparable(values: pd.Series) -> pd.Series:
    values = values.infer_objects()
    return values.astype("string") if values.dtype == object else values
