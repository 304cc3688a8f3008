"""The Sweep page: what to vary, and the results as they arrive."""

from __future__ import annotations

import functools
from typing import Any

from panel.viewable import Viewable

from tilescope import wording
from tilescope.knobs import find_knob
from tilescope.model.figures import figure_text
from tilescope.model.schema import UNITS
from tilescope.runs import Run, toolchains
from tilescope.search.sweep.axes import heading, parse_axes, placeholders
from tilescope.search.sweep.search import Sweep
from tilescope.views.kit import markup
from tilescope.views.kit.columns import Column
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.kit.table import Table
from tilescope.views.tabs.search import plot
from tilescope.views.tabs.search.page import Page, box, number

_SHOWN_HANGS = 4


class SweepPage(Page):
    kind = "sweep"

    def build(self) -> Viewable:
        bench = self.bench
        first = {
            name: [list(axis) for axis in toolchain.example_sweep]
            for name, toolchain in toolchains.registered().items()
            if toolchain.example_sweep
        }
        self._axes: dict[str, list[list[str]]] = bench.drafts.setdefault("sweep axes", first)
        """By toolchain: each name and its values, as typed."""
        self._keys: dict[str, str] = {}
        self._sampling: dict[str, str] = bench.drafts.setdefault(
            "sweep sampling", {"Sample": "", "Seed": "0"}
        )
        self._opened: tuple[Run, Run] | None = None
        """The trial that was clicked, and its copy in the run list."""
        handlers = {"start": self._start, "edit": self._edit, "add": self._add, "remove": self._remove}
        self.form = Html(bench, handlers, css="sweep.css", css_classes=["sweep-form"])
        self.said = Html(bench, css_classes=["sweep-result"])
        self.table = Table(
            bench, "sweep", key="folder", on_pick=lambda point: self._pick(Run(point["folder"]))
        )
        self.plot = plot.TradeOffPlot("sweep", self._pick)
        self.key = Html(bench, {axis: functools.partial(self._choose, axis) for axis in "xy"})
        self._picture = column(self.key, self.plot.root, fill=True, gap=2, flex="0 0 40%")
        self._results = row(self.table.root, self._picture, fill=True)
        return column(self.form, self.said, self._results, fill=True)

    # The form

    @property
    def axes(self) -> list[list[str]]:
        return self._axes.setdefault(self.bench.toolchain, [["", ""]])

    def _edit(self, _: str = "") -> None:
        self._sampling.update(
            {name: self.form.fields.get(name, text) for name, text in self._sampling.items()}
        )
        for index, axis in enumerate(self.axes):
            name = self.form.fields.get(f"Knob {index + 1}", axis[0]).strip()
            values = self.form.fields.get(f"Values {index + 1}", axis[1])
            knob = find_knob(name, self.bench.catalogues) if name != axis[0] and values == axis[1] else None
            if knob and (knob.type == "bool" or knob.choices):
                values = "off,on" if knob.type == "bool" else ",".join(knob.choices)
            axis[:] = name, values
        self.refresh()

    def _add(self, _: str) -> None:
        self._edit()
        self.axes.append(["", ""])
        self.refresh()

    def _remove(self, index: str) -> None:
        self._edit()
        del self.axes[int(index)]
        for name in [name for name in self.form.fields if name.startswith(("Knob ", "Values "))]:
            del self.form.fields[name]
        self.refresh()

    def _start(self, _: str) -> None:
        self._edit()
        vary = parse_axes([f"{name}={values}" for name, values in self.axes if name or values])
        sample, seed = (number(self._sampling[name], int, name) for name in ("Sample", "Seed"))
        self.begin(Sweep(self.bench, vary, sample=sample, seed=seed or 0, **self.options()))

    def _draw_form(self) -> None:
        bench, toolchain = self.bench, self.bench.capabilities
        acting = (knob.name for knob in toolchain.acting_knobs(bench.interpreter))
        names = [*placeholders([bench.target]), *acting]
        hint = "Knob, or NAME of a {NAME} in the command" if toolchain.runs_user_code else "Knob"
        rows = (
            h(
                "div.row",
                markup.text_input(
                    f"Knob {index + 1}",
                    name,
                    "edit",
                    list="names",
                    placeholder=hint,
                    style="flex: 3 1 0",
                ),
                markup.text_input(
                    f"Values {index + 1}",
                    values,
                    "edit",
                    placeholder="unset,1,2 or 32..128:32",
                    style="flex: 2 1 0",
                ),
                markup.button("✕", "remove", index, kind="link", aria_label=f"Remove knob {index + 1}"),
            )
            for index, (name, values) in enumerate(self.axes)
        )
        actions = h(
            "div.row.wrap",
            self.start_button("Start sweep"),
            markup.button("Add a knob", "add"),
            box(
                "Sample",
                self._sampling["Sample"],
                action="edit",
                placeholder="all",
                title="Run this many points, drawn from the grid",
            ),
            box("Seed", self._sampling["Seed"], 50, "edit"),
            h("span.grow.clip.muted.small", "Other knobs stay as in the sidebar."),
        )
        listed = h("datalist", (h("option", value=name) for name in names), id="names")
        self.form.set(h("div.stack", h("div.axes", rows), actions), listed)

    # The results

    def _pick(self, run: Run) -> None:
        def note(kept: Run) -> None:
            self._opened = run, kept
            self.refresh()

        self.open(run, note)

    @property
    def _chosen(self) -> Run | None:
        """The trial that is on show."""
        return self._opened[0] if self._opened and self._opened[1] == self.bench.current else None

    def _choose(self, axis: str, key: str) -> None:
        self._keys[axis] = key
        self.refresh()

    def update(self) -> None:
        self._draw_form()
        sweep: Sweep | None = self.search
        self._results.visible = bool(sweep and sweep.points)
        if sweep is None:
            advice = (
                "Every combination is run, and a failure or a hang is a result too. Click one to open it."
            )
            self.said.set(markup.empty("See how knobs trade accuracy for speed", advice))
            return
        hangs = [f"{len(points)} hung: {finding}" for finding, points in sweep.hangs.items()]
        summary = h(
            "div.row.wrap",
            h("b", sweep.summary),
            h("span.muted.clip", sweep.request.title, style="max-width: 40%"),
            (h("span.badge.bad", text) for text in hangs[:_SHOWN_HANGS]),
        )
        self.said.set(h("div.stack.tight", summary, self.messages()))
        figures, keys = sweep.figures, sweep.trade_off
        if keys:
            x, y = (self._keys.get(axis, "") for axis in "xy")
            keys = x if x in figures else keys[0], y if y in figures else keys[1]
        self._draw_table(sweep, keys)
        self._picture.visible = keys is not None
        if keys:
            self._draw_plot(sweep, keys)

    def _draw_table(self, sweep: Sweep, keys: tuple[str, str] | None) -> None:
        table = sweep.table_over(*keys or ()).fillna(dict.fromkeys(sweep.axes, "unset"))
        table = table if keys else table.assign(pareto=None)
        figures = [key for key in sweep.figures if key not in sweep.axes]

        def figure(key: str) -> Column:
            return Column(key, plot.label(key), functools.partial(figure_text, key))

        def tone(point: Any) -> str:
            return markup.status_tone(point["status"])

        columns = [
            Column("point", "#", wording.whole),
            *(Column(name, heading(name), tip=name) for name in sweep.axes),
            Column("status", "Status", tone=tone),
            *map(figure, figures[:2]),
            Column("pareto", "Front", tip="No other point is better on both of the plot's figures"),
            *map(figure, figures[2:]),
            Column("finding", "Finding", max_width=520),
        ]
        caption = f"Click a row{' or a mark' if keys else ''} to open its run."
        self.table.show(table, columns, caption=caption, units=UNITS)
        self.table.select(self._chosen and str(self._chosen.folder))

    def _draw_plot(self, sweep: Sweep, keys: tuple[str, str]) -> None:
        marks = [plot.Mark(point.run, point.title, point.outcome == "passed") for point in sweep.points]
        min_pcc = sweep.request.min_pcc if sweep.toolchain.checks_accuracy else None
        front = [point.run for point in sweep.pareto(*keys)]
        self.plot.show(marks, keys, front, chosen=self._chosen, min_pcc=min_pcc)
        labels = {key: plot.label(key) for key in sweep.figures}
        pickers = (
            markup.select("Up", labels, keys[1], "y"),
            "against",
            markup.select("Across", labels, keys[0], "x"),
        )
        legend = plot.key("passed", "did not", floor=min_pcc is not None and keys[1] == "pcc")
        self.key.set(h("div.stack.tight", h("div.row.muted", pickers), legend))
