"""The Runs tab: every stored run, to be searched, shown, named, starred and deleted."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Any

import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.model.figures import figure_text
from tilescope.model.schema import FIGURES
from tilescope.runs.pruning import Pruning, plan_pruning, prune, users_files
from tilescope.runs.summary import Summary
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.shell.run_names import short_changes
from tilescope.views.view import View

_PAGE_ROWS = 50
_KEPT_BY_PRUNING = 20
_HEADINGS = (("", 24), ("Run", 128), ("Model or command", None), ("Status", 116))


class RunList(View):
    watches = ("summaries", "current", "baseline", "pinned")
    remembers = ("query", "start")

    query = param.String()
    start = param.Integer(0, doc="The place of the first row on show.")
    doomed = param.String(doc="The run whose deletion is being asked about.")
    pruning = param.Parameter(None, doc="The Pruning that is being asked about.")

    def build(self) -> Viewable:
        bench = self.bench
        self._news = ""
        handlers: dict[str, Callable[..., object]] = {
            "search": lambda text: text != self.query and self.param.update(query=text, start=0),
            "page": lambda start: self.param.update(start=int(start)),
            "show": lambda number: bench.start_showing(lambda: bench.store.get(number)),
            "against": lambda number: bench.param.update(baseline=bench.store.get(number), pinned=True),
            "star": lambda number: bench.label(number, starred=not bench.store.get(number).starred),
            "name": lambda name, number: bench.label(number, name=name),
            "ask": lambda number: self.param.update(doomed=number, pruning=None),
            "delete": self._delete,
            "plan": self._plan,
            "prune": self._prune,
        }
        self.pane = Html(
            bench, handlers, css="run_list.css", sizing_mode="stretch_both", css_classes=["runs"]
        )
        self.param.watch(self.refresh, ["query", "start", "doomed", "pruning"])
        return self.pane

    def update(self) -> None:
        summaries = self.bench.summaries
        found = [each for each in summaries if each.matches(self.query)]
        start = self.start if self.start < len(found) else 0
        page = found[start : start + _PAGE_ROWS]
        search = markup.text_input(
            "Search runs",
            self.query,
            "search",
            data_live=True,
            placeholder="Search by name, model, knob, status or date",
            style="flex: 0 1 320px",
        )
        count = (
            f"{len(found):,} of {len(summaries):,} runs" if self.query else wording.count(len(found), "run")
        )
        toolbar = h(
            "div.row",
            search,
            h("span.grow.small.muted.clip", count, self._news),
            markup.pager(start, _PAGE_ROWS, len(found), "page"),
            markup.button("Prune…", "plan", title="Delete old runs that are neither starred nor named"),
        )
        nothing = markup.empty(
            "No run matches" if summaries else "No runs yet", "" if summaries else "Press Run."
        )
        table = h("div.list", h("table", _heading(), map(self._row, page)) if page else nothing)
        self.pane.set(
            h("div.stack", toolbar, h("div", self._question()), table, style="height: 100%; gap: 4px")
        )

    def _row(self, summary: Summary) -> Markup:
        bench, number = self.bench, summary.id
        is_on_show = bench.current is not None and bench.current.folder == bench.store.root / "runs" / number
        star = markup.button(
            "★" if summary.starred else "☆",
            "star",
            number,
            kind="link",
            aria_label=f"Star run {number}",
            aria_pressed=str(summary.starred).lower(),
        )
        name = markup.text_input(
            f"Name of run {number}", summary.name, f"name:{number}", placeholder="Name it"
        )
        about = summary.problem or short_changes(summary)
        figures = (
            h("td.number", "" if value is None else figure_text(key, value))
            for key, value in (("pcc", summary.pcc), ("inputs_per_s", summary.inputs_per_s))
        )
        actions = [
            markup.button("Against", "against", number, kind="link", title="Pin it as the baseline"),
            markup.button("✕", "ask", number, kind="link", title="Delete", aria_label=f"Delete run {number}"),
        ]
        return h(
            "tr",
            h("td", star),
            h(
                "td",
                markup.button(f"Run {number}", "show", number, kind="link", title="Put it on show"),
                name,
            ),
            h(
                "td",
                h("div.clip", summary.short_title, title=summary.title),
                h("div.clip.small.muted", " · ".join(filter(None, [about, _when(summary)])), title=about),
            ),
            h("td", markup.status_badge(summary.status)),
            figures,
            h("td", h("div.row", actions)),
            aria_selected=str(is_on_show).lower(),
        )

    def _question(self) -> Markup | None:
        if self.doomed and any(each.id == self.doomed for each in self.bench.summaries):
            theirs = users_files(self.bench.store.get(self.doomed))
            warning = theirs and f" It holds files of yours in {theirs}."
            return _confirmation(
                [f"Delete run {self.doomed} for good?", warning], "Delete", "delete", self.doomed
            )
        plan: Pruning | None = self.pruning
        if plan is None:
            return None
        rule = f"The newest {_KEPT_BY_PRUNING} runs stay, and so does each that is starred, named or running."
        if not (plan.runs or plan.folders):
            return markup.banner(
                "muted", f"There is nothing to prune. {rule} ", markup.button("OK", "ask", kind="link")
            )
        unused = plan.folders and f" and {wording.count(len(plan.folders), 'unused upload or model')}"
        question = [
            f"Delete {wording.count(len(plan.runs), 'run')}",
            unused,
            f" ({wording.size(plan.size_bytes)})? ",
        ]
        return _confirmation([question, rule], "Delete them", "prune", "")

    def _delete(self, number: str) -> None:
        self.doomed = ""
        self.background(lambda: self.bench.delete([number]), lambda _: None, key=f"delete {number}")

    def _plan(self, _: str) -> None:
        self.background(
            lambda: plan_pruning(self.bench.store, keep=_KEPT_BY_PRUNING),
            lambda plan: self.param.update(pruning=plan, doomed=""),
        )

    def _prune(self, _: str) -> None:
        def tell(done: Pruning) -> None:
            self._news = " ".join([f". Pruning freed {wording.size(done.size_bytes)}.", *done.warnings])
            self.refresh()

        plan, self.pruning = self.pruning, None
        self.background(lambda: prune(self.bench.store, plan), tell, key="prune")


def _heading() -> Markup:
    cells: list[Any] = [h("th", title, style=width and f"width: {width}px") for title, width in _HEADINGS]
    for figure in (FIGURES["pcc"], FIGURES["inputs_per_s"]):
        title = figure.short_title or figure.title
        cells.append(h("th.number", title, title=figure.help, style="width: 66px"))
    return h("tr", cells, h("th", style="width: 80px"))


def _confirmation(question: Any, label: str, action: str, value: str) -> Markup:
    buttons = markup.button(label, action, value, kind="primary"), markup.button("Keep", "ask")
    return markup.banner("warn", h("div.row", h("span.grow", question), buttons))


def _when(summary: Summary) -> str:
    try:
        return datetime.fromisoformat(summary.started).astimezone().strftime("%Y-%m-%d %H:%M")
    except ValueError:
        return ""
