"""The form, and the work that it starts. ttnn is only ever asked on a thread."""

from __future__ import annotations

import functools
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, TypeVar

from panel.viewable import Viewable

from tilescope.constraints import (
    MNIST_MLP,
    Answer,
    ChainPlan,
    Exploration,
    Query,
    Ttnn,
    Variant,
    nearest_legal,
    plan_chain,
    query_for_op,
    snippet,
)
from tilescope.errors import InputError, SetupError
from tilescope.io.structured import load_json
from tilescope.model.report import Chip, Report
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.tabs.constraints import form
from tilescope.views.tabs.constraints.choice import Choice
from tilescope.views.tabs.constraints.results import Results
from tilescope.views.view import View

T = TypeVar("T")

_MODES = ONE_OP, CHAIN = "One op", "Chain"
_FIRST_QUERY = {"op": "matmul", "inputs": [{"shape": [1024, 1024]}] * 2, "output_memory": "l1"}
_FIRST_CHAIN = (
    f'{{"input": {json.dumps(MNIST_MLP["input"])}, "arch": "wormhole_b0", "ops": [\n'
    + ",\n".join(f"  {json.dumps(op)}" for op in MNIST_MLP["ops"])
    + "]}"
)
_REDRAW_S = 1.0
_EVERY_GRID = "uneven grids too"

# One pair of children serves every page of this process.
session = functools.cache(Ttnn)


class Constraints(View):
    watches = ("report", "op")

    def build(self) -> Viewable:
        self.ttnn: Ttnn | None = None
        self._mode, self._chain_text = ONE_OP, _FIRST_CHAIN
        self._seen: tuple[Report | None, str | None] = None, None
        """The report and the op that were last looked at."""
        self._op_query: Query | None = None
        """The query that was made from a selected op, until the form is edited."""
        self._last_op_query: Query | None = None
        self._answered: Query | str | None = None
        """What the results below are for: a query, or the text of a chain."""
        self._mismatch = ""
        """Why the form is not about what is selected, although it was."""
        self._notes: list[str] = []
        self._stop = threading.Event()
        self._variant: Variant | None = None
        actions: dict[str, Callable[[str], object]] = {
            "edit": lambda _: self._edited(),
            "mode": self._set_mode,
            "ask": lambda _: self.ask(),
            "explore": lambda _: self.explore(),
            "plan": lambda _: self.plan(),
            "cancel": lambda _: self._stop.set(),
            "connect": lambda _: self._connect(),
            "load": lambda _: self._load(self.choice.answer.query if self.choice.answer else None),
            "adopt": lambda _: self._adopt(),
        }
        self.form = Html(self.bench, actions, css="constraints_form.css", css_classes=["query"])
        self.status = Html(self.bench, actions, css_classes=["asking"])
        self.absent = Html(self.bench, actions, sizing_mode="stretch_both")
        self.results, self.choice = Results(self.bench, self._choose), Choice(self.bench, actions)
        self.results.show_text()
        self.stale = Html(self.bench, css_classes=["stale"])
        self._below = row(self.results.root, self.choice.root, fill=True, min_height="260px")
        self._page = column(self.form, self.status, self.stale, self._below, fill=True, gap=6)
        self._load(Query.parse(_FIRST_QUERY))
        self._connect()
        return column(self.absent, self._page, fill=True)

    def update(self) -> None:
        """Take up the op that was selected elsewhere."""
        report, op = self.bench.report, self.bench.op
        earlier_report, earlier_op = self._seen
        if self.ttnn is None or (report is earlier_report and op in (None, earlier_op)):
            return
        self._seen = report, op
        if op is None:
            if self._op_query is not None:
                self._note_mismatch("These shapes are of an op that is no longer on show.")
            return
        try:
            query, notes = query_for_op(report, op)
        except InputError as error:
            self._note_mismatch(f"These shapes are not those of {op}.", str(error))
            return
        # A file that is still being written gives a new report again and again.
        if op != earlier_op or query != self._last_op_query or self._mismatch:
            self._load(query, [f"Shapes of {op}.", *notes])
            self._op_query = self._last_op_query = query
            self.ask()

    def ask(self) -> None:
        if (query := self._checked_query()) is None:
            return

        def show(answer: Answer) -> None:
            self.results.show_text(h("pre.scroll", snippet(query), style="font-size: 11px"))
            self._choose(answer)
            self._set_answered(query)

        self._start("Asking ttnn", lambda ttnn, _: ttnn.ask(query), show)

    def _checked_query(self) -> Query | None:
        """The form's query. If it has none, the status line says why."""
        self._mismatch = ""
        try:
            return form.query_of(self.form.fields)
        except InputError as error:
            self.failed(error)
            return None

    def explore(self) -> None:
        if (query := self._checked_query()) is None:
            return
        every_grid = bool(self.form.fields.get(_EVERY_GRID))

        def work(ttnn: Ttnn, stop: threading.Event) -> Exploration:
            found = Exploration(ttnn, query, every_grid=every_grid)
            due = 0.0
            for _ in found:
                if stop.is_set():
                    break
                if time.monotonic() > due:
                    due = time.monotonic() + _REDRAW_S
                    self._post_unless(stop, lambda: self._show_progress(found))
            return found

        def finish(found: Exploration) -> None:
            self.results.show_exploration(found)
            if not found.is_complete:
                self._idle(f"Cancelled after {len(found.answers)} of {len(found.candidates)} candidates.")
            if self.choice.answer not in found.answers[1:]:
                self.results.pick(next(iter(found.legal().index), 0))

        if self.choice.answer and self.choice.answer.query != query:
            self.choice.clear()
        self.results.show_text()
        self._set_answered(query)
        self._start("Exploring", work, finish)

    def plan(self) -> None:
        self._chain_text = text = self.form.fields.get("chain", self._chain_text)

        def work(ttnn: Ttnn, stop: threading.Event) -> ChainPlan:
            shown = -1

            def progress(done: int, total: int) -> None:
                nonlocal shown
                if stop.is_set():
                    raise CancelledError
                if done != shown:
                    shown = done
                    self._post_unless(
                        stop, lambda: self._busy(f"Planned {done} of {total} ops", done / total)
                    )

            return plan_chain(ttnn, load_json(text, Path("The chain")), progress=progress)

        def finish(plan: ChainPlan) -> None:
            self.results.show_chain(plan)
            self.results.pick(0 if plan.confirmed else len(plan.steps) - 1)
            self._set_answered(text)

        self._start("Planning", work, finish)

    def failed(self, error: Exception) -> None:
        if isinstance(error, SetupError):
            again = markup.button("Check again", "connect")
            about = "Tenstorrent's own ttnn answers here, on a mock device. It needs no card."
            self.absent.set(markup.empty("ttnn is not set up", about, str(error), again))
            self.absent.visible, self._page.visible = True, False
        elif isinstance(error, InputError):
            self.status.set(markup.banner("bad", str(error)))
        elif isinstance(error, CancelledError):
            self._idle("Cancelled.")
        else:
            self._idle()
            super().failed(error)

    def _connect(self) -> None:
        def connected(ttnn: Ttnn) -> None:
            self.ttnn = ttnn
            self.update()
            if not (self._notes or self._mismatch):
                self.ask()

        self.absent.visible, self._page.visible = False, True
        self._busy("Starting ttnn")
        self.background(session, connected)

    def _start(
        self, title: str, work: Callable[[Ttnn, threading.Event], T], done: Callable[[T], object]
    ) -> None:
        """New work takes over from whatever was going on."""
        self._stop.set()
        stop = self._stop = threading.Event()
        self._busy(title)

        def finish(result: T) -> None:
            self.ttnn = session()
            self._idle()
            done(result)

        self.background(lambda: work(session(), stop), finish)

    def _post_unless(self, stop: threading.Event, change: Callable[[], object]) -> None:
        self.post(lambda: None if stop.is_set() else change())

    def _show_progress(self, found: Exploration) -> None:
        done, total = len(found.answers), len(found.candidates)
        self._busy(f"Asked {done} of {total} candidates", done / total)
        self.results.show_exploration(found)

    def _choose(self, answer: Answer) -> None:
        assert answer.query is not None
        ttnn, query = session(), answer.query
        chip = ttnn.chip(query.arch)
        self._variant = None
        if answer.legal is not False:
            self.choice.show(answer, chip)
            return
        self.choice.show(answer, chip, h("p.small.muted", "Looking for the nearest legal variant…"))
        self.background(
            lambda: nearest_legal(ttnn, query, cancelled=lambda: self.choice.answer is not answer),
            lambda variant: self._offer(answer, chip, variant),
            key="nearest",
        )

    def _offer(self, answer: Answer, chip: Chip, variant: Variant | None) -> None:
        if self.choice.answer is not answer:
            return
        self._variant = variant
        offer: Any = h("p.small.muted", "No layout, config or type that was tried makes it legal.")
        if variant is not None:
            use = markup.button("Use it", "adopt", kind="link")
            changes = variant.changes or ["None: it is legal on its own."]
            title = h("div.row", h("b.grow", "Nearest legal variant"), use)
            offer = markup.banner("good", title, (h("div.small", change) for change in changes))
        self.choice.show(answer, chip, offer)

    def _adopt(self) -> None:
        if self._variant is not None:
            self._load(self._variant.answer.query)
            self.ask()

    def _load(self, query: Query | None, notes: list[str] | None = None) -> None:
        if query is not None:
            self._chain_text = self.form.fields.get("chain", self._chain_text)
            self.form.fields = form.texts_of(query)
            self._mode, self._notes, self._op_query, self._mismatch = ONE_OP, notes or [], None, ""
            self._draw_form()

    def _edited(self) -> None:
        self._chain_text = self.form.fields.get("chain", self._chain_text)
        if self._question() != self._op_query:
            self._notes, self._op_query, self._mismatch = [], None, ""
        self._draw_form()

    def _note_mismatch(self, mismatch: str, *notes: str) -> None:
        self._mismatch, self._notes = mismatch, [*notes]
        self._draw_form()

    def _question(self) -> Query | str | None:
        """What the form asks now; None if it is not complete."""
        try:
            return self._chain_text if self._mode == CHAIN else form.query_of(self.form.fields)
        except InputError:
            return None

    def _set_answered(self, question: Query | str) -> None:
        self._answered = question
        self._mark_stale()

    def _mark_stale(self) -> None:
        """A verdict counts only for what the form says now, or for a candidate that was put in the form."""
        picked = self.choice.answer.query if self.choice.answer else self._answered
        why = self._mismatch if self._mode == ONE_OP else ""
        if not why and self._answered is not None and self._question() not in (self._answered, picked):
            why = f"The form has changed since. Press {'Plan' if self._mode == CHAIN else 'Ask'}."
        # The line keeps its room while it is empty, so that nothing moves under the pointer as one types.
        said = why and [h("b", "! The answer below is stale. "), why]
        self.stale.set(h("div.small.clip.warn", said, title=why, style="height: 17px"))
        self._below.styles = {**self._below.styles, "opacity": "0.55" if why else "1"}
        self.choice.mark(stale=bool(why))

    def _set_mode(self, mode: str) -> None:
        self._mode, self._chain_text = mode, self.form.fields.get("chain", self._chain_text)
        self._draw_form()

    def _draw_form(self) -> None:
        texts, modes = self.form.fields, markup.segments(_MODES, self._mode, "mode")
        body: list[Any]
        if self._mode == CHAIN:
            about = "Each op takes the output of the one before; `with` lists its other inputs."
            top = [h("span.grow.muted", markup.prose(about)), markup.button("Plan", "plan", kind="primary")]
            editing: dict[str, Any] = {"spellcheck": "false", "data_action": "edit", "data_live": True}
            body = [h("textarea", self._chain_text, name="chain", aria_label="chain", rows=7, **editing)]
        else:
            top = [
                *form.op_controls(texts),
                h("span.grow"),
                markup.button("Ask", "ask", kind="primary"),
                markup.button("Explore", "explore", title="Try other layouts, grids and program configs"),
                markup.checkbox(_EVERY_GRID, bool(texts.get(_EVERY_GRID)), "edit"),
            ]
            notes = self._notes and h("p.small.muted", " ".join(self._notes))
            body = [form.tensor_controls(texts), form.config_controls(texts), notes]
        self.form.set(
            h("div.card.stack", h("div.row.wrap", modes, top), body, style="gap: 6px; padding: 8px 10px")
        )
        self._mark_stale()

    def _busy(self, text: str, fraction: float | None = None) -> None:
        cancel = markup.button("Cancel", "cancel", kind="link")
        self.status.set(
            h("div.row.small", h("span.nowrap", text), h("div.grow", markup.meter(fraction)), cancel)
        )

    def _idle(self, text: str = "") -> None:
        caveats = " ".join(self.ttnn.installation.caveats) if self.ttnn else ""
        self.status.set(
            h("div.small.clip", text and h("b", f"{text} "), h("span.muted", caveats), title=caveats)
        )
