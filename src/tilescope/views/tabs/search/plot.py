"""One figure against another, a mark for each run, with the Pareto front."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bokeh.models import BasicTicker, ColumnDataSource, FixedTicker, HoverTool, Range1d, Span

from tilescope.model.figures import figure_text
from tilescope.model.schema import FIGURES
from tilescope.runs import Run
from tilescope.views.kit import markup, theme
from tilescope.views.kit.browser_page import on_tap
from tilescope.views.kit.grid import fill
from tilescope.views.kit.layout import figure_pane
from tilescope.views.kit.markup import h

_BASES = {"inputs_per_s": " (estimated)", "pcc": " (simulated)"}
_PCC_TICKS = [
    -1.0,
    0.0,
    0.5,
    0.8,
    *(round(1 - step / 10**power, 9) for power in range(2, 8) for step in (10, 5, 2)),
]
_REACH = 0.04
"""How near to a mark a click has to be, as a share of the plot's size."""
_COLUMNS = ("x", "y", "colour", "marker", "size", "tip")


@dataclass(frozen=True)
class Mark:
    run: Run
    title: str
    good: bool


def label(key: str) -> str:
    """Of a figure, by its key."""
    if key not in FIGURES:
        return key[:1].upper() + key[1:].replace("_", " ")
    field = FIGURES[key]
    title = field.short_title or field.title
    return f"{title}, %" if field.unit == "%" else title


def _nines(pcc: float) -> float:
    """All that matters of a PCC is close to 1, so it is drawn by its count of nines."""
    return -math.log10(max(1 - pcc, 1e-7))


class TradeOffPlot:
    def __init__(self, name: str, on_pick: Callable[[Run], object]) -> None:
        self.source = ColumnDataSource({column: [] for column in _COLUMNS})
        self.front, self.ring = ColumnDataSource({"x": [], "y": []}), ColumnDataSource({"x": [], "y": []})
        self._marks: Sequence[Mark] = ()
        self._on_pick = on_pick
        self._floor = Span(dimension="width", line_color=theme.INK, line_dash="dashed", visible=False)
        plot = self._plot = theme.plot(name=name, x_range=Range1d(), y_range=Range1d(), min_border_right=18)
        self._even, self._uneven = BasicTicker(), FixedTicker(ticks=[])
        for axis in (*plot.xaxis, *plot.yaxis):
            axis.formatter.update(power_limit_low=-4, power_limit_high=8)
        plot.xaxis[0].ticker.desired_num_ticks = 4
        plot.line("x", "y", source=self.front, color=theme.BLUE, line_width=1.5)
        marks = plot.scatter(
            "x", "y", source=self.source, color="colour", marker="marker", size="size", alpha=0.85
        )
        plot.scatter(
            "x", "y", source=self.ring, size=19, fill_color=None, line_color=theme.HIGHLIGHT, line_width=2
        )
        plot.add_layout(self._floor)
        plot.add_tools(HoverTool(renderers=[marks], tooltips=theme.TIP))
        on_tap(plot, self._pick)
        self.root = figure_pane(plot)

    def _pick(self, x: float, y: float) -> None:
        width, height = (span.end - span.start for span in (self._plot.x_range, self._plot.y_range))
        spots = zip(self.source.data["x"], self.source.data["y"], strict=True)
        distances = [math.hypot((x - across) / width, (y - up) / height) for across, up in spots]
        if distances and min(distances) < _REACH:
            self._on_pick(self._marks[distances.index(min(distances))].run)

    def show(
        self,
        marks: Sequence[Mark],
        keys: tuple[str, str],
        front: Sequence[Run],
        *,
        chosen: Run | None,
        min_pcc: float | None,
    ) -> None:
        """`min_pcc` is given where the toolchain checks accuracy. The axes then name their basis."""
        across, up = keys
        height = _nines if up == "pcc" else float
        self._marks = [
            mark for mark in marks if all(math.isfinite(mark.run.figures.get(key, math.nan)) for key in keys)
        ]
        at = {mark.run: (mark.run.figures[across], height(mark.run.figures[up])) for mark in self._marks}

        def places(runs: Sequence[Run | None]) -> dict[str, list[float]]:
            return {axis: [at[run][index] for run in runs if run in at] for index, axis in enumerate("xy")}

        def tip(mark: Mark) -> str:
            lines = (f"{label(key)} {figure_text(key, mark.run.figures[key])}" for key in keys)
            return "\n".join([mark.title, *lines])

        spots = places([mark.run for mark in self._marks])
        looks: dict[str, list[object]] = {
            "colour": [theme.BLUE if mark.good else theme.VERMILION for mark in self._marks],
            "marker": ["circle" if mark.good else "inverted_triangle" for mark in self._marks],
            "size": [12 if mark.run in front else 8 for mark in self._marks],
        }
        fill(self.source, {**spots, **looks, "tip": map(tip, self._marks)})
        fill(self.front, places(front))
        fill(self.ring, places([chosen]))
        floor = [_nines(min_pcc)] if up == "pcc" and min_pcc is not None else []
        self._floor.update(visible=bool(floor), location=next(iter(floor), 0))
        self._frame(spots["x"], spots["y"] + floor, by_nines=up == "pcc")
        for axis, key in zip((self._plot.xaxis, self._plot.yaxis), keys, strict=True):
            axis.axis_label = label(key) + (_BASES.get(key, "") if min_pcc is not None else "")

    def _frame(self, xs: Sequence[float], ys: Sequence[float], *, by_nines: bool) -> None:
        for span, values, least in ((self._plot.x_range, xs, 0.0), (self._plot.y_range, ys, 0.3 * by_nines)):
            low, high = min(values, default=0), max(values, default=1)
            margin = max(0.08 * (high - low), least) or 0.05 * abs(high) or 1
            span.update(start=low - margin, end=high + margin)
        ticks = {round(_nines(pcc), 6): f"{pcc:.7g}" for pcc in _PCC_TICKS} if by_nines else {}
        self._uneven.ticks = list(ticks)
        ticker = self._uneven if by_nines else self._even
        self._plot.yaxis[0].update(ticker=ticker, major_label_overrides=ticks)
        self._plot.ygrid[0].ticker = ticker


def key(good: str, bad: str, *, floor: bool) -> object:
    """The plot's legend."""
    marks = [
        h("span", h("span", glyph, style=f"color: {colour}"), f" {text}")
        for glyph, colour, text in (
            ("●", theme.BLUE, good),
            ("▼", theme.VERMILION, bad),
            ("━", theme.BLUE, "Pareto front"),
        )
    ]
    return markup.legend({}, marks, floor and h("span", "╌ PCC floor"))
