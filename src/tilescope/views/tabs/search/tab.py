"""The frame of the Search tab: which page, where trials run, and the progress of the search under way."""

from __future__ import annotations

import time
from typing import Any

from panel.viewable import Viewable

from tilescope import wording
from tilescope.model.status import Status
from tilescope.search.engine.search import Options
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column
from tilescope.views.kit.markup import h
from tilescope.views.tabs.search.advice import AdvicePage
from tilescope.views.tabs.search.bisect import BisectPage
from tilescope.views.tabs.search.page import Page, box, number
from tilescope.views.tabs.search.sweep import SweepPage
from tilescope.views.tabs.search.tune import TunePage
from tilescope.views.view import View

PAGES: dict[str, type[Page]] = {
    "Advice": AdvicePage,
    "Sweep": SweepPage,
    "Bisect": BisectPage,
    "Tune": TunePage,
}
_JOBS, _BETWEEN, _SCHEDULER = "At once", "Between trials", "Dask"
_POLL_S = 0.5


class SearchTab(View):
    watches = ("search", "search_page", "toolchain")

    def build(self) -> Viewable:
        bench = self.bench
        self.pages: dict[str, Page] = {}
        self._drawn: object = None
        handlers = {
            "page": lambda title: bench.param.update(search_page=title),
            "cancel": lambda _: bench.search.cancel(),
            "typed": lambda _: None,  # The pane keeps what was typed.
        }
        self.bar = Html(bench, handlers, css_classes=["search-bar"], draft="search options")
        self._body = column(fill=True, min_height="0")
        return column(self.bar, self._body, fill=True, gap=8)

    def _options(self) -> Options:
        typed = self.bar.fields
        return {
            "jobs": number(typed.get(_JOBS, ""), int, _JOBS),
            "between": typed.get(_BETWEEN) if self.bench.capabilities.needs_card else None,
            "scheduler": typed.get(_SCHEDULER, "").strip(),
        }

    def update(self) -> None:
        search, title, began = self.bench.search, self.bench.search_page, time.monotonic()
        running = search is not None and not search.done
        if title not in self.pages:
            self.pages[title] = PAGES[title](self.bench, self._options)
            self._body.append(self.pages[title].root)
        for its, page in self.pages.items():
            page.shown = page.root.visible = its == title
        state = search and (search, running, search.runs, len(search.events))
        if (state, title) != self._drawn:
            self._drawn = state, title
            self.pages[title].refresh()
        choice = markup.segments(PAGES, title, "page")
        self.bar.set(
            h(
                "div.row.wrap",
                choice,
                self._progress() if running else self._settings(),
                style="gap: 4px 14px",
            )
        )
        if running:
            # A sweep of thousands is slow to draw, and must leave the event loop some time.
            self.later(max(_POLL_S, 4 * (time.monotonic() - began)), self.refresh)

    def _progress(self) -> list[Any]:
        progress = self.bench.search.progress
        return [
            h("div", markup.meter(progress.fraction if progress.done else None), style="flex: 0 0 160px"),
            h("span.grow.clip.muted", str(progress)),
            markup.button("Cancel search", "cancel", title="What is finished is kept"),
        ]

    def _settings(self) -> list[Any]:
        bench, typed = self.bench, self.bar.fields
        search = bench.search
        note = ""
        if search is not None and PAGES[bench.search_page].kind == search.kind:
            if search.status == Status.CANCELLED:
                note = "Cancelled. Start it again to go on."
            elif search.reused:
                note = f"Resumed: {wording.count(search.reused, 'run')} taken over."

        def option(label: str, width_px: int, placeholder: str, tip: str) -> Any:
            return box(label, typed.get(label), width_px, "typed", placeholder=placeholder, title=tip)

        return [
            h("span.grow.clip.muted", note),
            bench.search_page == "Sweep"
            and option(_JOBS, 52, "1" if bench.capabilities.runs_user_code else "auto", "Trials at once"),
            bench.capabilities.needs_card
            and option(_BETWEEN, 130, "tt-smi -r 0", "A command, such as a board reset"),
            option(_SCHEDULER, 140, "tcp://HOST:8786", "A scheduler's address. Empty runs trials here."),
        ]
