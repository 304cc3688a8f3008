"""The problems of what is on show, the first cause first, above the box for pasting another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.errors import InputError, SetupError
from tilescope.explaining import Explanation, problem_rows
from tilescope.explaining.confirming import can_confirm, confirmed
from tilescope.explaining.explanation import title, whereabouts
from tilescope.model.report import Report
from tilescope.model.status import ProblemKind, Role, Status
from tilescope.runs import Toolchain, toolchains
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column
from tilescope.views.kit.markup import h
from tilescope.views.tabs import paste
from tilescope.views.tabs.explain.maps import picture
from tilescope.views.view import View
from tilescope.watcher import Finding

_PAGE = 20
_INVITATION = h(
    "div.stack.tight",
    h("h2", "Paste a failure"),
    h(
        "p.muted",
        "See what happened, by how much it missed, and what to try. Or open a log at the top right.",
    ),
    style="margin-bottom: 8px",
)
_ON_THE_CHIP = (ProblemKind.WATCHER_FAULT, ProblemKind.HANG)


class Explain(View):
    watches = ("report", "knobs")

    chosen = param.Integer(0, doc="The row of the problem that is told in full.")
    first = param.Integer(0, doc="The row with which the page starts.")

    def build(self) -> Viewable:
        bench = self.bench
        handlers: dict[str, Callable[[str], object]] = {
            "choose": lambda row: self.param.update(chosen=int(row)),
            "page": lambda row: self.param.update(first=int(row), chosen=int(row)),
            "knobs": self._set_knobs,
            "watcher": lambda _: bench.param.update(tab="Watcher", filling=""),
        }
        self.pane = Html(bench, handlers, css="explain.css")
        self.box = Html(bench, {"paste": lambda how: paste.open_pasted(self, self.box.fields, how)})
        self._asked_about: Report | None = None
        self._report = Report()
        self.param.watch(self.refresh, ["chosen", "first"])
        return column(self.pane, self.box, fill=True, overflow="hidden auto")

    def update(self) -> None:
        bench = self.bench
        if bench.report is not self._asked_about:
            self._take(bench.report)
        explanation, problems = Explanation(self._report), problem_rows(self._report)
        shown = list(enumerate(problems))[self.first : self.first + _PAGE]
        cards = (self._card(at, each) if at == self.chosen else _line(at, each) for at, each in shown)
        tools = problems and h(
            "div.row",
            h(
                "span.muted.grow",
                wording.count(len(problems), "problem"),
                problems[1:] and ", the first cause first",
            ),
            markup.pager(self.first, _PAGE, len(problems), "page"),
            markup.copy_button("Copy for a bug report", explanation.to_markdown()),
        )
        if explanation.failed:
            notes = (h("p.break", markup.prose(note)) for note in explanation.notes)
            self.pane.set(h("div.stack", tools, cards, notes))
        else:
            self.pane.set(h("div.stack", tools, self._no_failure(explanation), cards))
        self.box.set(
            not problems and _INVITATION, paste.box(rows=3 if problems else 10, can_add=bench.has_subject)
        )

    def _take(self, report: Report) -> None:
        """ttnn takes seconds to start, so its word is added when it comes."""
        self._asked_about = self._report = report
        with param.discard_events(self):
            self.param.update(chosen=0, first=0)

        def show(answered: Report) -> None:
            if self._asked_about is report:
                self._report = answered
                self.refresh()

        if can_confirm(report):
            self.background(lambda: confirmed(report), show, key="ttnn")

    def _no_failure(self, explanation: Explanation) -> Markup | None:
        run = self.bench.current
        if not self.bench.has_subject or (
            run and run.exists and run.status in (Status.PASSED, Status.RUNNING)
        ):
            return None
        return markup.banner("warn", markup.join([explanation.headline, *explanation.notes], "\n"))

    def _card(self, at: int, problem: dict[str, Any]) -> Markup:
        on_chip = problem["kind"] in _ON_THE_CHIP and self._report.part(Finding) is not None
        remedies = [self._remedy(at, problem, each) for each in problem["remedies"]]
        return h(
            "section.card.stack",
            h(
                "div.row.wrap",
                h(f"h2.{_tone(problem)}", f"{at + 1}. {title(problem)}"),
                h("span.muted.small", whereabouts(problem)),
            ),
            h("p.break", markup.prose(problem["message"])),
            on_chip and h("div", markup.button("See it on the chip", "watcher")),
            picture(problem),
            remedies and h("div.stack.tight", h("h3", "What to try"), h("ol.remedies", remedies)),
            problem["quote"]
            and h("details", h("summary.muted", "As printed"), h("pre.break", problem["quote"])),
        )

    def _remedy(self, at: int, problem: dict[str, Any], text: str) -> Markup:
        remedy, basis = wording.remedy_and_basis(text)
        knobs = {name: value for name, value in _offered(problem).items() if name in remedy}
        buttons = [self._knob_button(at, name, value) for name, value in knobs.items()]
        return h(
            "li",
            markup.prose(remedy),
            " ",
            basis and h("span.muted.small", markup.prose(f"Basis: {basis}.")),
            buttons and h("div", buttons),
        )

    def _knob_button(self, at: int, name: str, value: str | None) -> Markup | None:
        if self.bench.knobs.get(name) == value:
            return None if value is None else h("span.good", f"✓ {name}={value} is set for the next run")
        return markup.button(
            f"Unset {name}" if value is None else f"Set {name}={value}", "knobs", f"{at} {name}"
        )

    def _set_knobs(self, choice: str) -> None:
        """Unless the toolchain in use is a real one with this knob, the first such one is taken up."""
        bench, (at, name) = self.bench, choice.split()
        value = _offered(problem_rows(self._report)[int(at)])[name]
        if not _has_knob(bench.capabilities, name):
            bench.use(_toolchain_with(name))
        bench.set({name: value})
        bench.folded = False


def _offered(problem: dict[str, Any]) -> dict[str, str | None]:
    return problem["knobs"] or {}


def _has_knob(toolchain: Toolchain, knob: str) -> bool:
    try:
        return toolchain.needs_card and any(each.name == knob for each in toolchain.acting_knobs())
    except SetupError:
        return False


def _toolchain_with(knob: str) -> str:
    for name, toolchain in toolchains.registered().items():
        if _has_knob(toolchain, knob):
            return name
    raise InputError(f"No toolchain has the knob {knob}. Set it in your shell.")


def _tone(problem: dict[str, Any]) -> str:
    return "bad" if problem["role"] == Role.CAUSE else "muted"


def _line(at: int, problem: dict[str, Any]) -> Markup:
    return h(
        "div.row.other",
        markup.button(f"{at + 1}. {title(problem)}", "choose", at, kind="link", style="flex: none"),
        h("span.clip.grow", problem["message"]),
        h("span.muted.small.nowrap", whereabouts(problem)),
    )
