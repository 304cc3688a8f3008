"""The Tune page: the bounds, the best setting so far against the AMP presets, and its files."""

from __future__ import annotations

from typing import Any

from panel.viewable import Viewable

from tilescope.knobs.shell import knobs_file_text
from tilescope.model.figures import figure_text
from tilescope.model.schema import FIGURES
from tilescope.runs import Run
from tilescope.search.sweep.grid import pareto_front
from tilescope.search.tune.bounds import TaskBounds
from tilescope.search.tune.by_line import LineTuning
from tilescope.search.tune.search import DEFAULT_MAX_GAIN_ERROR, DEFAULT_SAMPLES, Tuning
from tilescope.search.tune.starting import tuning_for
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.tabs.search import plot
from tilescope.views.tabs.search.hand_off import HandOffCard
from tilescope.views.tabs.search.page import Page, box, number

_FLOOR, _GAIN, _SAMPLES = "PCC at least", "Gain error at most", "Placements to try"
_TUNED = "tuned"
_ALSO, _BOUND = "Also hold", "Bound"
# By the field of `TaskBounds`: its title, and an example.
_TASK_BOUNDS = {
    "": ("nothing else", ""),
    "min_agreement": ("agreement at least", "0.95"),
    "max_kl": ("KL at most", "0.01"),
    "max_perplexity_rise": ("perplexity rise at most", "0.02"),
    "min_cosine": ("cosine at least", "0.999"),
}


class TunePage(Page):
    kind = "tune"

    def build(self) -> Viewable:
        bench = self.bench
        self.form = Html(
            bench, {"start": self._start, "typed": lambda _: None, "also": self.refresh}, draft="tune"
        )
        handlers = {"open": self._open, "use": self._use, "knobs": self._save_knobs}
        self.result = Html(
            bench,
            handlers,
            sizing_mode="stretch_both",
            css="search.css",
            css_classes=["tune-result"],
        )
        self.plot, key = plot.TradeOffPlot("tune", self.open), Html(bench)
        key.set(plot.key("holds the bounds", "misses", floor=True))
        self._picture = column(key, self.plot.root, fill=True, gap=2, flex="0 0 44%")
        self.hand_off = HandOffCard(bench)
        found = column(self.result, self.hand_off, fill=True, gap=4)
        return column(self.form, row(found, self._picture, fill=True), fill=True)

    def _start(self, _: str) -> None:
        typed = self.form.fields
        gain, samples = (
            number(typed.get(_GAIN, ""), float, _GAIN),
            number(typed.get(_SAMPLES, ""), int, _SAMPLES),
        )
        tuning = tuning_for(
            self.bench,
            number(typed.get(_FLOOR, ""), float, "The PCC floor"),
            max_gain_error=DEFAULT_MAX_GAIN_ERROR if gain is None else gain,
            task_bounds=self._task_bounds(),
            samples=DEFAULT_SAMPLES if samples is None else samples,
            **self.options(),
        )
        self.begin(tuning)

    def _task_bounds(self) -> TaskBounds:
        typed = self.form.fields
        if (name := typed.get(_ALSO, "")) not in _TASK_BOUNDS or not name or not self._has_task:
            return TaskBounds()
        return TaskBounds(**{name: number(typed.get(_BOUND) or _TASK_BOUNDS[name][1], float, "The bound")})

    @property
    def _has_task(self) -> bool:
        return not self.bench.capabilities.runs_user_code

    def _task_fields(self) -> Any:
        typed, titles = self.form.fields, {name: title for name, (title, _) in _TASK_BOUNDS.items()}
        chosen = typed.get(_ALSO, "") if typed.get(_ALSO) in titles else ""
        example = _TASK_BOUNDS[chosen][1]
        bound = markup.text_input(
            _BOUND, typed.get(_BOUND), "typed", placeholder=example, style="width: 60px"
        )
        return markup.field(
            _ALSO, markup.join([markup.select(_ALSO, titles, chosen, "also"), chosen and bound])
        )

    def _open(self, name: str) -> None:
        self.open(self.search.run if name == _TUNED else self.search.presets[name])

    def _use(self, _: str) -> None:
        knobs = self.search.knobs

        def adopt(run: Run) -> None:
            self.bench.adopt(run)
            with self.bench.without_running():
                self.bench.knobs = knobs

        self.open(self.search.run, adopt)

    def _save_knobs(self, _: str) -> None:
        self.result.download("tuned.env", knobs_file_text(self.search.knobs))

    def update(self) -> None:
        can_tune, typed = self.bench.capabilities.tunable is not None, self.form.fields
        self.form.set(
            h(
                "div.row.wrap",
                self.start_button("Start tuning", possible=can_tune),
                box(_FLOOR, typed.get(_FLOOR), 70, "typed", placeholder=self.bench.min_pcc),
                box(
                    _GAIN,
                    typed.get(_GAIN, DEFAULT_MAX_GAIN_ERROR),
                    56,
                    "typed",
                    title="PCC cannot see a wrong scale",
                ),
                box(
                    _SAMPLES,
                    typed.get(_SAMPLES, DEFAULT_SAMPLES),
                    56,
                    "typed",
                    title="More may find more speed. For a TT-NN program, the most runs",
                ),
                self._has_task and self._task_fields(),
                style="gap: 4px 14px",
            )
        )
        tuning: Tuning | None = self.search
        self.hand_off.refresh()
        self._picture.visible = bool(tuning and tuning.measured)
        if tuning is None:
            advice = (
                "Formats, fidelity and dest width are chosen op by op, for what the sidebar holds."
                if can_tune
                else "This toolchain cannot be tuned. Choose a device that needs no card, or use Sweep."
            )
            self.result.set(markup.empty("Find the fastest precision that is good enough", advice))
            return
        self.result.set(h("div.scroll.stack", self.messages(), tuning.run and self._found(tuning)))
        measured, names = list(tuning.measured), {run: name for name, run in tuning.presets.copy().items()}
        marks = [plot.Mark(run, names.get(run, f"Trial {run.id}"), tuning.holds(run)) for run in measured]
        keys = tuning.figure_keys[0], "pcc"
        sign = 1 if FIGURES[keys[0]].better == "higher" else -1
        front = pareto_front([(sign * run.figures.get(keys[0], 0), run.pcc or 0) for run in measured])
        best = next((run for run in measured if tuning.run and run.figures == tuning.run.figures), None)
        self.plot.show(marks, keys, [measured[index] for index in front], chosen=best, min_pcc=tuning.min_pcc)

    def _found(self, tuning: Tuning) -> list[Any]:
        keys = "pcc", *tuning.figure_keys

        def line(name: str, run: Run) -> Any:
            figures = run.figures
            numbers = (
                figure_text(key, figures[key], "B" if key == "weight_bytes" else "") if key in figures else ""
                for key in keys
            )
            verdict = h("span.good", "✓ holds") if tuning.holds(run) else h("span.bad", "✕ misses")
            link = markup.button(h("b", "Tuned") if name == _TUNED else name, "open", name, kind="link")
            return h("tr", h("td", link), (h("td.n", text) for text in numbers), h("td.nowrap", verdict))

        first, *rest = tuning.summary.split("\n")
        actions = h(
            "div.row.wrap",
            markup.button("Use these knobs", "use", kind="primary" if tuning.done and tuning.reached else ""),
            markup.button("Save knobs file", "knobs"),
        )
        runs = {_TUNED: tuning.run, **tuning.presets.copy()}
        heads = h("tr", h("th.break", tuning.request.title), (h("th.n", plot.label(key)) for key in keys))
        return [
            h("div.card.stack", h("b", first), h("div", (h("div", text) for text in rest)), actions),
            isinstance(tuning, LineTuning) and _by_line(tuning),
            h("div", h("table", heads, (line(name, run) for name, run in runs.items() if run))),
        ]


def _by_line(tuning: LineTuning) -> Any:
    table = tuning.table_in_words
    rows = (h("tr", (h("td.nowrap", cell) for cell in row)) for row in table.itertuples(index=False))
    heads = h("tr", (h("th.nowrap", title) for title in table))
    return h("div.small.by-line", h("table", heads, rows), style="overflow-x: auto")
