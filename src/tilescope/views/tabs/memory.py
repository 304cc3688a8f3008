"""The Memory tab: each op's L1 against the chip's, the peak, and who holds it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd
from bokeh.models import BasicTicker, ColumnDataSource, CustomJSTickFormatter, HoverTool, Range1d, Span
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.io.export import to_csv
from tilescope.model.report import Report
from tilescope.model.status import ProblemKind
from tilescope.readers.l1 import L1Timeline, holdings
from tilescope.readers.program.calls import ProgramRun
from tilescope.readers.program.memory import address_map
from tilescope.views.kit import markup, theme
from tilescope.views.kit.browser_page import on_tap
from tilescope.views.kit.grid import fill
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, figure_pane, row
from tilescope.views.kit.markup import h
from tilescope.views.shell.l1_colours import role_colours
from tilescope.views.tabs import address_map as addresses
from tilescope.views.view import View

_SCALES = ("capacity", "peak")
_MAX_NAMED_OPS = 12
_MAX_LEVEL_CHARACTERS = 48
"""Labels that need more than this along the axis are tilted, or they would run into each other."""
_TILT_RADIANS = 0.45
_MAX_HOLDERS = 50
_BYTES_TICK = "return tick >= 1024 ? `${+(tick / 1024).toFixed(1)} KiB` : `${tick} B`"


def _tick_label(op: str, most: int) -> str:
    """An op's name starts with its type and ends with its number, so the middle is what goes."""
    name = op.rpartition("/")[2].partition("@")[0]
    return name if len(name) <= most else f"{name[: most - 4]}…{name[-3:]}"


class Memory(View):
    watches = ("report", "op", "core")

    def build(self) -> Viewable:
        self._report: Report | None = None
        self._scale: str | None = None
        self._space = addresses.L1
        sides = {side: side for side in ("left", "right", "top", "bottom")}
        self.bars = ColumnDataSource({name: [] for name in (*sides, "colour")})
        self.ops = ColumnDataSource({name: [] for name in ("left", "right", "tip")})
        self.marks = ColumnDataSource({name: [] for name in ("left", "right")})
        self.peak = ColumnDataSource({"x": [], "y": []})
        plot = self.figure = theme.plot(name="memory", x_range=Range1d(0, 1), y_range=Range1d(0, 1))
        plot.xgrid.visible = False
        plot.yaxis.ticker = plot.ygrid.ticker = BasicTicker(base=2, mantissas=[1], desired_num_ticks=4)
        plot.yaxis.formatter = CustomJSTickFormatter(code=_BYTES_TICK)
        whole_height = {"left": "left", "right": "right", "bottom": 0, "top": 2**32}
        plot.quad(**whole_height, source=self.marks, color=theme.HIGHLIGHT, fill_alpha=0.12, line_alpha=0.6)
        plot.quad(**sides, source=self.bars, fill_color="colour", line_color=None)
        columns = plot.quad(**whole_height, source=self.ops, fill_alpha=0, line_color=None)
        plot.scatter("x", "y", source=self.peak, marker="inverted_triangle", size=9, color=theme.INK)
        self._capacity = Span(
            dimension="width", line_color=theme.VERMILION, line_dash="dashed", line_width=1.5
        )
        plot.add_layout(self._capacity)
        plot.add_tools(HoverTool(renderers=[columns], tooltips=theme.TIP, point_policy="follow_mouse"))
        on_tap(plot, lambda x, y: self.click(x))

        handlers: dict[str, Callable[[str], object]] = {
            "select": self.bench.select,
            "scale": self._set_scale,
            "space": self._set_space,
            "export": self._export,
        }
        self.header, self.legend = Html(self.bench, handlers), Html(self.bench)
        self.holders = Html(
            self.bench, handlers, css="memory.css", sizing_mode="stretch_height", css_classes=["holders"]
        )
        self._empty = Html(self.bench, sizing_mode="stretch_both")
        self._empty.set(
            markup.empty(
                "No L1 figures",
                "Press Run to compile on the golden device, or open a PyBuda netlist, a TT-NN graph capture "
                "(`.json`) or TTNN-dialect MLIR. To size a single op, go to Constraints.",
            )
        )
        self.dram, plot.min_border_left = addresses.DramChart(plot.x_range), addresses.AXIS_WIDTH
        chart = column(
            self.header, figure_pane(plot), self.dram.root, self.legend, fill=True, gap=2, min_width="0"
        )
        self._body = row(chart, self.holders, fill=True)
        return column(self._empty, self._body, fill=True)

    def update(self) -> None:
        report = self.bench.report
        if report is not self._report:
            self._load(report)
            # With no epochs the grid draws only the selected op, so start it at the peak.
            if self.bench.op is None and report.part(L1Timeline):
                self.bench.select(self._refused() or self.totals.idxmax())
        self._empty.visible, self._body.visible = self.totals.empty, not self.totals.empty
        if self.totals.empty:
            return
        selected = self.bench.op if self.bench.op in self.totals.index else None
        at = [] if selected is None else [self.totals.index.get_loc(selected)]
        fill(self.marks, {"left": at, "right": [position + 1 for position in at]})
        self._draw_scale()
        op = self._op = selected or self.totals.idxmax()
        program = report.part(ProgramRun)
        if program and op in program.by_name:
            self.holders.set(addresses.card(program, program.by_name[op], self.bench.core, self._space))
        else:
            self.holders.set(self._holders(op))

    def _refused(self) -> str | None:
        """The op at which the program stopped, if it did."""
        problems = self.bench.report.problems
        stopped = problems.loc[problems["kind"] != ProblemKind.PCC, "op"]
        return next((name for name in stopped if name in self.totals.index), None)

    def click(self, x: float) -> None:
        if 0 <= x < len(self.totals):
            self.bench.select(self.totals.index[int(x)])

    def _load(self, report: Report) -> None:
        self._report = report
        self.capacity_bytes = report.chip.usable_l1_bytes if report.chip else None
        ops = (
            report.ops[report.ops["l1_bytes"].notna()]
            .drop_duplicates("name")
            .sort_values("epoch", kind="stable")
        )
        self.totals = ops.set_index("name")["l1_bytes"].astype(float)
        self.holdings = holdings(report)
        self.colours = role_colours(self.holdings["role"])
        self.dram.show(ops)
        if self.totals.empty:
            return
        self._basis = report.basis_of("l1_bytes", ops.iloc[self.totals.argmax()])
        sizes = self.holdings.pivot_table("bytes_per_core", "op", "role", "sum")
        sizes = sizes.reindex(index=self.totals.index, columns=list(self.colours)).fillna(0)
        margin = 0.12 if len(sizes) < 150 else 0
        bars: dict[str, list[Any]] = {name: [] for name in self.bars.data}
        tips = []
        for position, (name, *parts) in enumerate(sizes.itertuples()):
            lines, bottom = [name, self._share(self.totals[name])], 0.0
            for (role, colour), size in zip(self.colours.items(), parts, strict=True):
                if size:
                    bar = {"left": position + margin, "right": position + 1 - margin, "colour": colour}
                    for key, value in (bar | {"bottom": bottom, "top": (bottom := bottom + size)}).items():
                        bars[key].append(value)
                    lines.append(f"{role}: {wording.size(size)}")
            tips.append("\n".join(lines))
        fill(self.bars, bars)
        fill(self.ops, {"left": range(len(tips)), "right": range(1, len(tips) + 1), "tip": tips})
        self._draw_axis(ops)

    def _draw_axis(self, ops: pd.DataFrame) -> None:
        epochs = ops["epoch"].reset_index(drop=True).dropna().drop_duplicates()
        if len(epochs) > 1:
            labels = {int(position): f"epoch {epoch:.0f}" for position, epoch in epochs.items()}
        elif len(ops) <= _MAX_NAMED_OPS:
            labels = {at: _tick_label(name, 96 // len(ops)) for at, name in enumerate(ops["name"])}
        else:
            labels = {position: str(position + 1) for position in range(len(ops))}
        kept: dict[float, str] = {}
        for position, label in labels.items():
            if not kept or position + 0.5 - max(kept) >= len(ops) / _MAX_NAMED_OPS:
                kept[position + 0.5] = label
        self.figure.x_range.update(start=0, end=len(ops))
        self.figure.xaxis.ticker = list(kept)
        self.figure.xaxis.major_label_overrides = kept
        is_crowded = len(kept) * max(map(len, kept.values()), default=0) > _MAX_LEVEL_CHARACTERS
        self.figure.xaxis.major_label_orientation = _TILT_RADIANS if is_crowded else "horizontal"

    def _draw_scale(self) -> None:
        peak_bytes, capacity = self.totals.max(), self.capacity_bytes
        # Against the capacity, bars far below it would be too flat to compare.
        scale = self._scale or ("capacity" if capacity and peak_bytes > capacity / 4 else "peak")
        top = 1.15 * max(peak_bytes, (capacity or 0) if scale == "capacity" else 0, 1)
        self.figure.y_range.update(start=0, end=top)
        self._capacity.update(location=capacity or 0, visible=bool(capacity))
        fill(self.peak, {"x": [int(self.totals.argmax()) + 0.5], "y": [float(peak_bytes + 0.05 * top)]})
        peak = self.totals.idxmax()
        self.header.set(
            h(
                "div.row",
                h(
                    "div.grow",
                    h(
                        "b.bad" if capacity and peak_bytes > capacity else "b",
                        f"Peak {self._share(peak_bytes)}",
                    ),
                    self._basis and h("span.muted", f" ({self._basis})"),
                    " at ",
                    markup.button(peak, "select", peak, kind="link"),
                ),
                bool(capacity)
                and [h("span.muted.small.nowrap", "Scale to"), markup.segments(_SCALES, scale, "scale")],
            )
        )
        over = int((self.totals > capacity).sum()) if capacity else 0
        line = bool(capacity and capacity < top) and h("span.bad", "- - usable L1")
        colours = self.colours | ({"DRAM, below": theme.UNKNOWN} if self.dram.root.visible else {})
        self.legend.set(markup.legend(colours, line, over > 0 and h("span.bad", f"✕ ops over it: {over}")))

    def _holders(self, op: str) -> Markup:
        held = self.holdings[self.holdings["op"] == op].sort_values("bytes_per_core", ascending=False)
        rows = [
            h(
                "tr",
                h(
                    "td",
                    h("i.swatch", style=f"background: {self.colours[each.role]}"),
                    each.holder,
                    each.detail and h("div.muted.small", each.detail, style="padding-left: 14px"),
                ),
                h("td", wording.size(each.bytes_per_core), title=f"{each.bytes_per_core:,} bytes"),
            )
            for each in held.head(_MAX_HOLDERS).itertuples()
        ]
        title = "Who holds L1" + (" at the peak" if op == self.totals.idxmax() else "")
        return h(
            "div.card.scroll.stack",
            h("div.row", h("h3.grow", title), markup.button("Export CSV", "export", kind="link")),
            h("div.break", h("b", op), h("span.muted", f" · {self._share(self.totals[op])}")),
            h("table", rows) if rows else h("p.muted", "Nothing is in L1 during this op."),
            len(held) > _MAX_HOLDERS and h("p.muted", f"{len(held) - _MAX_HOLDERS} more are in the export."),
            style="gap: 4px",
        )

    def _share(self, size: float) -> str:
        capacity = self.capacity_bytes
        share = f", {wording.percent(size / capacity)} of {wording.size(capacity)}" if capacity else ""
        return wording.size(size) + share

    def _set_scale(self, scale: str) -> None:
        self._scale = scale
        self.refresh()

    def _set_space(self, space: str) -> None:
        self._space = space
        self.refresh()

    def _export(self, _: str) -> None:
        program = self.bench.report.part(ProgramRun)
        if program and self._op in program.by_name:
            table = address_map(
                program, program.by_name[self._op], self.bench.core, dram=self._space != addresses.L1
            )
            self.holders.download("addresses.csv", to_csv(table))
            return
        self.holders.download("l1.csv", to_csv(self.holdings))
