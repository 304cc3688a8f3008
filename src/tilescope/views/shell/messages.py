"""The banners above the tabs: errors, a run that ended out of sight, findings and warnings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.model.status import Status, Verdict
from tilescope.readers.failures import PrintedFailures
from tilescope.runs import Run
from tilescope.runs.summary import summarise
from tilescope.terminal import with_controls
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.view import View
from tilescope.workbench.tabs import EXPLAIN_TAB

_STUCK = (Verdict.HUNG, Verdict.PROBABLY_HUNG, Verdict.FAULT)


class Messages(View):
    watches = ("report", "job", "error", "unseen", "set_aside", "log_notice", "tab", "search_page")

    def build(self) -> Viewable:
        bench = self.bench
        handlers: dict[str, Callable[[str], object]] = {
            "watcher": lambda _: bench.param.update(tab="Watcher", filling=""),
            "explain": lambda _: bench.param.update(tab=EXPLAIN_TAB, filling=""),
            "advice": lambda _: bench.param.update(tab="Search", search_page="Advice", filling=""),
            "show": lambda number: bench.start_showing(lambda: bench.store.get(number)),
            "undo": lambda _: bench.undo_adopting(),
            "dismiss": lambda name: bench.param.update({name: bench.param[name].default}),
        }
        self.pane = Html(bench, handlers, css="messages.css", css_classes=["headline"])
        return self.pane

    def update(self) -> None:
        bench = self.bench
        banners = [
            bench.error and markup.banner("bad", _dismiss("error"), _folded([bench.error])),
            bench.unseen and _ended(bench.unseen),
            bench.set_aside and _replaced(bench.set_aside["target"]),
            bench.log_notice and markup.banner("warn", bench.log_notice),
            self._findings(),
            bench.report.warnings and markup.banner("warn", _folded(bench.report.warnings)),
        ]
        self.pane.visible = any(banners)
        self.pane.set(h("div.stack", [each for each in banners if each], style="gap: 4px"))

    def _findings(self) -> Markup | None:
        bench, report = self.bench, self.bench.report
        run = bench.current if bench.current and bench.current.exists else None
        findings = list(dict.fromkeys(filter(None, [run and run.message, *report.findings])))
        if not findings or (bench.tab == EXPLAIN_TAB and report.findings):
            return None
        is_bad = markup.status_tone((run.status if run else report.verdict) or Verdict.UNKNOWN) == "bad"
        on_advice = (bench.tab, bench.search_page) == ("Search", "Advice")
        links: list[Any] = [
            run is not None
            and is_bad
            and not on_advice
            and markup.button("What to try", "advice", kind="link"),
            report.part(PrintedFailures) is not None and markup.button("Explain", "explain", kind="link"),
            report.verdict in _STUCK
            and bench.tab != "Watcher"
            and markup.button(
                "See it on the chip" if run else "Where, and what to try", "watcher", kind="link"
            ),
        ]
        return markup.banner("bad" if is_bad else "muted", links, _folded(findings))


def _dismiss(name: str) -> Markup:
    return markup.button("✕", "dismiss", name, kind="link", aria_label="Dismiss")


def _ended(run: Run) -> Markup:
    status = summarise(run).status
    if status == Status.CANCELLED:
        return markup.banner("muted", _dismiss("unseen"), f"Run {run.id} was cancelled.")
    show = markup.button("Show it", "show", run.id, kind="link")
    return markup.banner(
        markup.status_tone(status), _dismiss("unseen"), show, f"Run {run.id} has ended: {status}."
    )


def _replaced(target: str) -> Markup:
    undo = markup.button("Put them back", "undo", kind="link")
    text = "To override an op of that run, its settings went into the sidebar, in place of yours for "
    return markup.banner("muted", _dismiss("set_aside"), undo, text, h("code", target), ".")


def _folded(messages: list[str]) -> Markup:
    first, *rest = (markup.prose(with_controls(text)) for text in messages)
    if not rest:
        return first
    return h(
        "details",
        h("summary", first, " ", h("span.muted.nowrap", f"({len(rest)} more)")),
        h("ul", (h("li", r) for r in rest)),
    )
