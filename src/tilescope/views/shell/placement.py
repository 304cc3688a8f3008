"""The placement map: one epoch on the core grids of its chips."""

from __future__ import annotations

import pandas as pd
import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.analysis.crossings import chip_crossings
from tilescope.analysis.extremes import worst_core
from tilescope.analysis.neighbours import neighbours
from tilescope.views.kit import markup, theme
from tilescope.views.kit.columns import known
from tilescope.views.kit.grid import Box, CoreGrid, Link
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column
from tilescope.views.kit.markup import h
from tilescope.views.shell.chip_layout import ChipTiling
from tilescope.views.shell.colouring import BY_OP, Colouring, ramp_of
from tilescope.views.shell.epoch_map import Spans, chip_of, draw_epoch
from tilescope.views.view import View

_MAX_EPOCH_BARS = 100
_ARROW, _BETWEEN_CHIPS = "#39414d", "#7a3fd1"
_ALL_CHIPS = "all"
_LANE_HEIGHT = 0.45


class Placement(View):
    watches = ("report", "op", "core", "epoch", "device", "colour_by")
    remembers = ("one_chip",)

    one_chip = param.Boolean(False, doc="Show only the selected chip of an epoch that has several.")

    def build(self) -> Viewable:
        self._read_report()
        self.param.watch(self.refresh, "one_chip")
        self.controls = Html(
            self.bench, {"mode": self._set_mode, "worst": self._go_to_worst}, css="placement.css"
        )
        self.footer = Html(
            self.bench, {"epoch": self._set_epoch, "chip": self._set_chip}, css="placement.css"
        )
        self.grid = CoreGrid(self._click, name="placement")
        return column(self.controls, self.grid.root, self.footer, fill=True, gap=2)

    def update(self) -> None:
        report = self.bench.report
        if self.colouring.report is not report:
            self._read_report()
        # The choice is kept while a new run's accuracy is still on its way.
        mode = self.bench.colour_by if self.bench.colour_by in self.colouring.modes else BY_OP
        chips = self._chips_of_epoch()
        self._layout = ChipTiling(
            chip_of(report), [self.bench.device] if self.one_chip or len(chips) < 2 else chips
        )
        cores = self._cores_to_draw()
        self._highlight(draw_epoch(self.grid, self.colouring, cores, mode, self._layout))
        legend = h(
            "div.grow", self.colouring.legend(mode, cores), style="display: flex; justify-content: end"
        )
        measure = self._worst_by(mode)
        tip = measure and f"Go to the worst core of any epoch, by {measure}"
        worst = measure and markup.button("▲ Worst", "worst", title=tip)
        modes = markup.segments(self.colouring.modes, mode, "mode")
        controls = h("span.muted.optional", h("span", "Colour by")), modes, worst
        self.controls.set(h("div.row.wrap", controls, style="gap: 3px 6px; padding-right: 26px"))
        self.footer.set(
            h("div.row", self._epochs(mode), self._chip_picker(chips), legend, style="height: 33px")
        )

    def _read_report(self) -> None:
        self.colouring, self._crossings = Colouring(self.bench.report), chip_crossings(self.bench.report)

    def _chips_of_epoch(self) -> list[int]:
        """In the order of their first ops, so that data flows from left to right."""
        report = self.bench.report
        cores = report.cores[report.cores["epoch"] == self.bench.epoch]
        position = {name: at for at, name in enumerate(report.ops["name"])}
        first_ops = cores["op"].astype(object).map(position).groupby(cores["device"]).min()
        return [int(chip) for chip in first_ops.sort_values(kind="stable").index]

    def _cores_to_draw(self) -> pd.DataFrame:
        cores = self.bench.report.cores
        if self._layout.is_several:
            return cores[cores["epoch"] == self.bench.epoch]
        default_op = self._default_op()
        return cores[cores["op"] == default_op] if default_op else self.bench.cores_on_show()

    def _click(self, x: int, y: int) -> None:
        if found := self._layout.core_at(x, y):
            self.bench.device, core = found
            self.bench.select(self._default_op(), core=core)

    def _worst_by(self, mode: str) -> str | None:
        """Coloured by op, the grid shows no measure. Then it is the error if there is one."""
        measures = [each for each in self.colouring.modes if each != BY_OP]
        return next((each for each in (mode, "error", *measures) if each in measures), None)

    def _default_op(self) -> str | None:
        """Where ops take turns on the chip and none is selected, the longest that states its cores."""
        if self.bench.epoch is not None or self.bench.op is not None:
            return None
        core = worst_core(self.bench.report, "duration_us")
        return None if core is None else str(core["op"])

    def _highlight(self, spans: Spans) -> None:
        """Edges between chips are always drawn, and the selected op's own edges over them."""
        op, core, device = self.bench.op, self.bench.core, self.bench.device
        crossings = self._crossings[self._crossings["epoch"] == self.bench.epoch]
        links = [
            _crossing(spans[edge.from_chip, edge.producer], spans[edge.to_chip, edge.consumer], lane)
            for lane, edge in enumerate(crossings.itertuples())
            if self._layout.is_several and op not in (edge.producer, edge.consumer)
        ]
        marks = []
        if core and device in self._layout.devices:
            mark = Box(core[0] + 0.05, core[1] + 0.1, 0.9, 0.8, theme.HIGHLIGHT)
            marks.append(mark.moved(*self._layout.origin(device)))
        on_any_chip = {name: span for (_, name), span in spans.items()}
        if span := spans.get((device, op)):
            if not core or span.is_several:
                marks.append(Box(span.x, span.y, span.width, span.height, theme.HIGHLIGHT))
            for name, role in neighbours(self.bench.report, op).itertuples(index=False):
                if other := spans.get((device, name)) or on_any_chip.get(name):
                    ends = (other, span, _ARROW) if role == "producer" else (span, other, theme.HIGHLIGHT)
                    links.append(_link(*ends))
        self.grid.highlight(marks, links)

    def _epochs(self, mode: str) -> list[Markup]:
        cores, now = self.bench.report.cores, self.bench.epoch
        if now is None:
            return [h("span.muted.clip", self._whose_cores())]
        epochs = sorted(map(int, cores["epoch"].dropna().unique()))
        if len(epochs) == 1:
            return [h("span.nowrap", "Epoch ", h("b", now), h("span.muted", ", the only one"))]
        at = epochs.index(now) if now in epochs else 0
        if len(epochs) > _MAX_EPOCH_BARS:
            picker = markup.slider("epoch", now, epochs[0], epochs[-1], "epoch")
        else:
            picker = h("div.epochs", self._epoch_bars(mode))
        return [
            markup.button("‹", "epoch", epochs[at - 1], disabled=at == 0, aria_label="Previous epoch"),
            h("span.nowrap", "Epoch ", h("b", now), h("span.muted", f" of {epochs[0]}–{epochs[-1]}")),
            markup.button(
                "›",
                "epoch",
                epochs[(at + 1) % len(epochs)],
                disabled=now == epochs[-1],
                aria_label="Next epoch",
            ),
            picker,
        ]

    def _whose_cores(self) -> str:
        if op := self.bench.op:
            missing = self.bench.cores_on_show().empty
            return f"The cores of {op}{' are not stated in the file' if missing else ''}."
        if op := self._default_op():
            return f"The cores of {op}, the longest op that states them."
        return "Select an op to see its cores."

    def _epoch_bars(self, mode: str) -> list[Markup]:
        """Each epoch's largest value, or how many cores it uses."""
        epochs = self.bench.report.cores["epoch"]
        if mode == BY_OP:
            counts = epochs.value_counts().sort_index()
            bars = [(e, n / counts.max(), theme.UNKNOWN, f"{n} cores") for e, n in counts.items()]
        else:
            field, bars = self.colouring.fields[mode], []
            for epoch, value in self.colouring.values[mode].groupby(epochs).max().items():
                part = self.colouring.fraction(mode, value) if known(value) else 0
                text = f"up to {field.write(value)}" if known(value) else "not known"
                bars.append((epoch, part, theme.shade(ramp_of(mode), part), text))
        return [
            markup.button(
                "",
                "epoch",
                int(epoch),
                title=f"Epoch {epoch:.0f}: {text}",
                aria_pressed=str(epoch == self.bench.epoch).lower(),
                style=f"--part: {10 + 90 * part:.0f}%; --fill: {colour}",
            )
            for epoch, part, colour, text in bars
        ]

    def _chip_picker(self, chips: list[int]) -> Markup | None:
        cores = self.bench.report.cores
        if self.bench.epoch is None or cores["device"].nunique() < 2:
            return None
        choices = [_ALL_CHIPS, *sorted(chips)] if len(chips) > 1 else chips
        chosen = _ALL_CHIPS if self._layout.is_several else self.bench.device
        return markup.field("Chip", markup.select("chip", choices, chosen, "chip"))

    def _set_mode(self, mode: str) -> None:
        self.bench.colour_by = mode

    def _set_epoch(self, text: str) -> None:
        cores = self.bench.report.cores
        chips = [int(chip) for chip in cores.loc[cores["epoch"] == int(text), "device"].dropna().unique()]
        device = self.bench.device if self.bench.device in chips else min(chips, default=None)
        self.bench.param.update(epoch=int(text), device=device, core=None)

    def _set_chip(self, text: str) -> None:
        self.one_chip = text != _ALL_CHIPS
        if self.one_chip:
            self.bench.param.update(device=int(text), core=None)

    def _go_to_worst(self, _: str) -> None:
        """By the colouring that was chosen last, which the page may not show yet."""
        mode = self._worst_by(self.bench.colour_by)
        if mode and (core := worst_core(self.bench.report, self.colouring.fields[mode].name)) is not None:
            self.bench.colour_by = mode
            self.bench.select(core["op"], core=(int(core["x"]), int(core["y"])))


def _crossing(source: Box, target: Box, lane: int) -> Link:
    """Along the tops of the ops, clear of their labels. Each lane is lower, so none hides another."""

    def end(box: Box) -> tuple[float, float]:
        return box.centre[0], box.y + 0.15 + (_LANE_HEIGHT * lane) % (box.height / 3)

    return end(source), end(target), _BETWEEN_CHIPS


def _link(source: Box, target: Box, colour: str) -> Link:
    """From edge to edge, a little way inside each, so that it leaves the labels readable."""

    def towards(box: Box, other: Box) -> tuple[float, float]:
        x, y = other.centre
        return (
            min(max(x, box.x + 0.14), box.x + box.width - 0.14),
            min(max(y - 0.32, box.y + 0.18), box.y + box.height - 0.18),
        )

    return towards(source, target), towards(target, source), colour
