"""The Advice page: the main problem of the run on show, and changes that can each be tried."""

from __future__ import annotations

from typing import Any

from panel.viewable import Viewable

from tilescope.errors import TilescopeError
from tilescope.model.status import Status
from tilescope.runs import Run
from tilescope.search.advice.search import Advice, Suggestion
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.tabs.search.page import Page

_REMEMBERED = 8
_TITLES = {
    "accuracy": "The output does not match",
    "bottleneck": "It passes. Could it be faster?",
    "l1": "An op does not fit in L1",
    "deadlock": "The pipeline deadlocks",
    "hang": "The device hangs or faults",
    "none": "No advice for this run",
}


class AdvicePage(Page):
    kind = "advice"
    watches = ("search", "current", "job")

    def build(self) -> Viewable:
        self._known: dict[Run, Advice] = self.bench.drafts.setdefault("advice", {})
        """Recent advice, so that verdicts are still there on coming back to a run."""
        self.advice: Advice | None = None
        handlers = {"start": self._try, "open": self._open, "use": self._use, "op": self._go_to_op}
        self.pane = Html(
            self.bench,
            handlers,
            sizing_mode="stretch_both",
            css="scrolling.css",
            css_classes=["advice"],
        )
        return self.pane

    def _suggestion(self, number: str) -> Suggestion:
        assert self.advice is not None
        return self.advice.suggestions[int(number) - 1]

    def _try(self, number: str) -> None:
        # Whatever could run code is on the page, above the button.
        if self.advice:
            self.begin(self.advice.check(*([int(number)] if number else []), trusted=True, **self.options()))

    def _open(self, number: str) -> None:
        assert self.advice is not None
        advised = self.advice.run

        def compare(_: Run) -> None:
            self.bench.compare_once_with(advised)
            self.bench.tab = "Compare"

        if run := self._suggestion(number).run:
            self.open(run, compare)

    def _use(self, number: str) -> None:
        if run := self._suggestion(number).run:
            self.open(run, self.bench.adopt)

    def _go_to_op(self, name: str) -> None:
        self.bench.select(name)
        self.bench.tab = "Precision" if self.advice and self.advice.kind == "accuracy" else "Op perf"

    def failed(self, error: Exception) -> None:
        self.pane.set(markup.empty("No advice can be given for this run", str(error)))
        if not isinstance(error, TilescopeError):
            super().failed(error)

    def _learn(self, advice: Advice) -> None:
        self._known.setdefault(advice.run, advice)
        for run in list(self._known)[:-_REMEMBERED]:
            del self._known[run]
        self.refresh()

    def update(self) -> None:
        run = self.bench.current
        if self.search is not None:
            self._known[self.search.advice.run] = self.search.advice
        self.advice = advice = self._known.get(run)
        if run is None or run.status == Status.RUNNING:
            self.pane.set(markup.empty("Advice needs a finished run", "Press Run, or pick a run at the top."))
        elif advice is None:
            self.pane.set(markup.empty(f"Looking at run {run.id}…"))
            self.background(lambda: Advice(run, self.bench), self._learn)
        else:
            self.pane.set(h("div.scroll.stack", self._describe(advice), style="max-width: 1100px"))

    def _describe(self, advice: Advice) -> list[Any]:
        has_op = (self.bench.ops["name"] == advice.op).any()
        link = has_op and markup.button("Show it", "op", advice.op, kind="link")
        many = len(advice.suggestions) > 1 and markup.button("Try all", "start", disabled=self.busy)
        heading = h("div.grow", h("h2", _TITLES[advice.kind]), h("p.muted.break", advice.problem, " ", link))
        theirs = advice.suggestions and advice.concerns
        return [
            h("div.row", heading, many),
            self.messages() if self.search and self.search.advice is advice else None,
            theirs
            and markup.banner(
                "warn",
                "This run was made elsewhere. Try a change only if you trust all of this:",
                (h("div.mono", line) for line in theirs),
            ),
            [self._card(number, each, bool(theirs)) for number, each in enumerate(advice.suggestions, 1)],
        ]

    def _card(self, number: int, each: Suggestion, foreign: bool) -> Any:
        if each.run is None:
            verdict = None
            actions = [
                markup.button("I trust it: try" if foreign else "Try it", "start", number, disabled=self.busy)
            ]
        else:
            verdict = h(
                "div.good" if each.helped else "div.warn", "✓ " if each.helped else "✕ ", each.verdict
            )
            actions = [
                markup.button("Compare", "open", number, title="Open its run against this one"),
                markup.button("Use it", "use", number, kind="primary" if each.helped else ""),
            ]
        changes = " ".join(
            f"{name}={text}" if text else f"unset {name}" for name, text in each.changes.items()
        )
        what = h("div.grow", h("div", each.title, title=changes), verdict)
        return h("div.card.row", what, actions, style="padding: 7px 12px")
