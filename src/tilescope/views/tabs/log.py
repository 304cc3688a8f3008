"""The Log tab. Threads on the server index and search the lines, and the browser gets one page."""

from __future__ import annotations

import dataclasses
import re
import threading
from pathlib import Path
from typing import Any

from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.readers.log import LEVELS, LogFile
from tilescope.readers.log_pages import PAGE_LINES, LogPage, LogQuery, Pager
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.view import View

_FOLLOW_S = 0.5
_MAX_LINE_CHARACTERS = 2000
_LEVEL_LABELS = dict(
    zip(LEVELS, ("All levels", "Info and above", "Warnings and errors", "Errors"), strict=True)
)
_MARKS = {"error": "✕", "warning": "!"}


class Log(View):
    watches = ("job", "current", "report")

    def build(self) -> Viewable:
        self.query = LogQuery()
        self.page: LogPage | None = None
        self._chosen: Path | None = None
        self._pager: Pager | None = None
        self._lock = threading.Lock()
        handlers = {
            "search": lambda text: self._filter(text=text),
            "level": lambda level: self._filter(level=level),
            "source": lambda source: self._filter(source=source),
            "page": lambda first: self._ask(first=int(first) if first else None, around=None),
            "line": lambda number: self._ask(text="", level=LEVELS[0], source="", around=int(number)),
            "file": self._choose,
        }
        self.pane = Html(self.bench, handlers, css="log.css", sizing_mode="stretch_both")
        return self.pane

    def update(self) -> None:
        paths = self._paths()
        if not paths:
            self._pager = self.page = None
            self.pane.set(
                markup.empty("No log", "Press Run, or open the saved output of a PyBuda or tt-metal run.")
            )
            return
        path = self._chosen if self._chosen in paths else paths[0]
        if self._pager is None or self._pager.path != path:
            self._pager, self.page = Pager(path), None
            self.query = LogQuery(self.query.text, self.query.level)
            self.pane.set(markup.meter(None))
        run = self.bench.awaited or self.bench.current
        pager, query = self._pager, self.query
        live = run is not None and run.is_running

        def read() -> LogPage | None:
            with self._lock:
                # While a long log was being read, the user may have typed on.
                return pager.page(query, final=not live) if query is self.query else None

        def show(page: LogPage | None) -> None:
            if page is not None and pager is self._pager:
                self.page = page
                self._draw(page, paths, path, live)
                if live:
                    self.later(_FOLLOW_S, self.refresh)

        self.background(read, show)

    def _paths(self) -> list[Path]:
        bench = self.bench
        if (awaited := bench.awaited) is not None:
            return [awaited.log_path]
        own = [bench.current.log_path] if bench.current and bench.current.log_path.exists() else []
        return list(
            dict.fromkeys([*own, *(part.path for part in bench.report.parts if isinstance(part, LogFile))])
        )

    def _choose(self, index: str) -> None:
        self._chosen = dict(enumerate(self._paths())).get(int(index))
        self.refresh()

    def _filter(self, **changes: Any) -> None:
        # A text box reports once more as it loses the focus, which must not undo the click that took it.
        if dataclasses.replace(self.query, **changes) != self.query:
            self._ask(first=None if self.bench.awaited else 0, around=None, **changes)

    def _ask(self, **changes: Any) -> None:
        self.query = dataclasses.replace(self.query, **changes)
        self.refresh()

    def _draw(self, page: LogPage, paths: list[Path], path: Path, live: bool) -> None:
        query = self.query
        filters = h(
            "div.row.wrap",
            len(paths) > 1
            and markup.select(
                "Log file",
                {str(at): each.name for at, each in enumerate(paths)},
                str(paths.index(path)),
                "file",
            ),
            markup.text_input(
                "Search the log",
                query.text,
                "search",
                data_live=True,
                placeholder="Search…",
                style="flex: 1 0 110px",
            ),
            markup.select("Level", _LEVEL_LABELS, query.level, "level"),
            bool(page.sources)
            and markup.select(
                "Source",
                {"": "All sources"} | {name: name for name in page.sources},
                query.source,
                "source",
                style="max-width: 190px",
            ),
            h("span.nowrap.bad" if page.errors else "span.nowrap.muted", wording.count(page.errors, "error")),
            markup.button(
                "Previous error", "line", page.previous_error, disabled=page.previous_error is None
            ),
            markup.button("Next error", "line", page.next_error, disabled=page.next_error is None),
        )
        rows = [_line(query, *row) for row in page.lines[["line", "level", "text"]].itertuples(index=False)]
        nothing = markup.empty(
            "No line matches" if page.total else "Waiting for output" if live else "The log is empty"
        )
        at_end = query.first is None and query.around is None
        # The browser makes an element with a new name afresh, so a new page is scrolled to its start.
        body = h(
            "output.end" if at_end else "output", h("div.lines", rows or nothing), name=f"{query}", role="log"
        )
        awaited = self.bench.awaited
        whose = None
        if awaited is not None and awaited != self.bench.current:
            whose = markup.banner("muted", f"This is the log of run {awaited.id}, which is not on show yet.")
        self.pane.set(h("div.stack.log", whose, filters, body, _footer(page, following=live and at_end)))


def _line(query: LogQuery, number: int, level: str, text: str) -> Markup:
    pattern = re.compile(f"({re.escape(query.text)})", re.IGNORECASE)
    if len(text) > _MAX_LINE_CHARACTERS:
        start = max(found.start() - 200, 0) if (found := pattern.search(text)) else 0
        text = (
            f"{'…' if start else ''}{text[start : start + _MAX_LINE_CHARACTERS]}… ({len(text):,} characters)"
        )
    pieces = pattern.split(text, maxsplit=20) if query.text else [text]
    return h(
        f"div.line.at-{level}" + (".here" if number == query.around else ""),
        h(
            "button.link",
            number,
            data_action="line",
            data_value=number,
            title="Show this line among its neighbours",
        ),
        h("b", _MARKS.get(level, "")),
        h("span", (h("mark", piece) if at % 2 else piece for at, piece in enumerate(pieces))),
    )


def _footer(page: LogPage, *, following: bool) -> Markup:
    last = page.first + len(page.lines)
    counted = wording.count(page.total, "line")
    if page.matches != page.total:
        counted = f"{page.matches:,} that match, in {counted}"
    return h(
        "div.row",
        h("span.muted.grow.clip", f"{min(page.first + 1, last):,}–{last:,} of {counted}"),
        page.cut_short and h("span.warn", "The rest is damaged, or beyond the size limit."),
        following and h("span.good", "● Following"),
        markup.button("Start", "page", 0, disabled=page.first == 0),
        markup.button("Earlier", "page", max(page.first - PAGE_LINES, 0), disabled=page.first == 0),
        markup.button("Later", "page", last, disabled=last >= page.matches),
        markup.button("End", "page", ""),
    )
