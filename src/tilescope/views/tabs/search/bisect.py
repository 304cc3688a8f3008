"""The Bisect page: a good end and a bad one, what counts as failing, and each step on the way."""

from __future__ import annotations

from typing import Any

from panel.viewable import Viewable

from tilescope.errors import InputError
from tilescope.knobs import Settings, find_knob
from tilescope.model.status import Status
from tilescope.runs.request import Request
from tilescope.search.bisect.failures import Failure
from tilescope.search.bisect.fusing_window import NO_FUSING
from tilescope.search.bisect.knobs import bisection
from tilescope.search.bisect.search import Bisection, End
from tilescope.search.engine.search import figures_text
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column
from tilescope.views.kit.markup import h
from tilescope.views.shell.run_names import run_label
from tilescope.views.tabs.search.page import Page, box, number

_LISTED_CHANGES = 12
_PRESET, _SIDEBAR, _FUSING = "preset", "sidebar", "fusing"
# What may count as failing: its label, and an example of the value that it needs.
_SIGNS = {
    "any": ("it does not pass", ""),
    "min_pcc": ("PCC is below", "0.99"),
    "hang": ("it hangs", ""),
    "exit_status": ("the exit status is", "1"),
    "pattern": ("a log line matches", "TT_FATAL|mismatch"),
    "fails_if": ("a figure is past", "inputs_per_s<4000"),
}


class BisectPage(Page):
    kind = "bisect"

    def build(self) -> Viewable:
        self.form = Html(self.bench, {"start": self._start, "edit": lambda _: self.refresh()}, draft="bisect")
        self.result = Html(
            self.bench,
            {
                "open": lambda index: self.open(self.search.steps[int(index)].run),
                "failing": self._open_failing,
            },
            sizing_mode="stretch_both",
            css="search.css",
            css_classes=["bisect-result"],
        )
        return column(self.form, self.result, fill=True)

    def _runs(self) -> dict[str, str]:
        """Those on the sidebar's toolchain that have ended."""
        return {
            each.id: run_label(each)
            for each in self.bench.summaries
            if each.toolchain == self.bench.toolchain and each.status != Status.RUNNING
        }

    def _end(self, choice: str) -> End:
        if choice == _PRESET:
            return Request()
        return None if choice in (_SIDEBAR, _FUSING) else self.bench.store.get(choice)

    def _start(self, _: str) -> None:
        typed = self.form.fields
        sign, text = typed.get("Fails if", "any"), typed.get("Value", "").strip()
        if _SIGNS[sign][1] and not text:
            raise InputError(
                f"Say what counts as failing: {_SIGNS[sign][0]} what? For example {_SIGNS[sign][1]}."
            )
        failure = Failure(
            exit_status=number(text, int, "The exit status") if sign == "exit_status" else None,
            min_pcc=number(text, float, "The PCC floor") if sign == "min_pcc" else None,
            pattern=text if sign == "pattern" else None,
            fails_if=[text] if sign == "fails_if" else [],
            hang=sign == "hang",
        )
        good, bad = typed.get("Good", _PRESET), typed.get("Bad", _SIDEBAR)
        repeats, nodes = (number(typed.get(name, ""), int, name) for name in ("Repeats", "Nodes"))
        ends = self._end(good), self._end(bad)
        repeats = 1 if repeats is None else repeats
        self.begin(bisection(self.bench, *ends, failure, repeats, good == _FUSING, nodes, **self.options()))

    def _open_failing(self, _: str) -> None:
        self.open(self.search.failing)

    def update(self) -> None:
        self._draw_form()
        search: Bisection | None = self.search
        if search is None:
            self.result.set(
                markup.empty(
                    "Find the knob that breaks it",
                    "The model or command is run with some of the changes from good to bad, until "
                    "the fewest that still fail are left. One culprit among 32 takes 8 runs.",
                )
            )
            return
        head, *changes = search.summary.split("\n")
        found = search.failing and h(
            "div.card.stack.tight",
            h("h2", head),
            h("div.muted.clip", search.request.title),
            (h("div.mono.break", line.strip()) for line in changes[:-1][:_LISTED_CHANGES]),
            (more := len(changes) - 1 - _LISTED_CHANGES) > 0 and h("div.muted", f"and {more} more"),
            h(
                "div.row",
                h("span.grow.muted", changes[-1:]),
                markup.button("Open the failing run", "failing"),
                markup.copy_button("Copy as shell", Settings(search.knobs).to_shell()),
            ),
        )
        self.result.set(h("div.scroll.stack", self.messages(), found, self._steps(search)))

    def _steps(self, search: Bisection) -> Any:
        rows = (
            h(
                "tr",
                h("td.muted", index + 1),
                h("td.nowrap", h("b.bad", "✕ fails") if step.sign else h("span.good", "✓ ok")),
                h("td", markup.button(step.title, "open", index, kind="link")),
                h("td.muted.break", step.sign),
                h("td.muted.nowrap", figures_text(step.run)),
            )
            for index, step in enumerate(search.steps)
        )
        return search.steps and h("div", h("table", rows))

    def _draw_form(self) -> None:
        typed, runs = self.form.fields, self._runs()
        good, sign = typed.get("Good", _PRESET), typed.get("Fails if", "any")
        can_fuse = find_knob(NO_FUSING, self.bench.catalogues)
        fusing = {_FUSING: "no fusing: find the fused op"} if can_fuse else {}

        def choice(label: str, options: dict[str, str], value: str) -> Any:
            return markup.field(label, markup.select(label, options, value, "edit", style="max-width: 260px"))

        ends = h(
            "div.row.wrap",
            choice("Good", {_PRESET: "the preset alone", **fusing, **runs}, good),
            choice("Bad", {_SIDEBAR: "the sidebar's knobs", **runs}, typed.get("Bad", _SIDEBAR)),
            good == _FUSING
            and not self.bench.capabilities.fused_nodes
            and box(
                "Nodes",
                typed.get("Nodes"),
                action="edit",
                title="How many nodes the graph has, or a generous guess",
            ),
        )
        example = _SIGNS[sign][1]
        failing = h(
            "div.row.wrap",
            self.start_button("Start bisection"),
            box(
                "Repeats",
                typed.get("Repeats", 1),
                44,
                "edit",
                title="For a flaky failure: a trial passes only after this many runs",
            ),
            choice("Fails if", {name: label for name, (label, _) in _SIGNS.items()}, sign),
            example
            and markup.text_input(
                "Value", typed.get("Value"), "edit", placeholder=example, style="width: 220px"
            ),
        )
        self.form.set(h("div.stack", ends, failing))
