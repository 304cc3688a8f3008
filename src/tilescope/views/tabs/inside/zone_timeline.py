"""The timeline of zones. The server holds the window of time, and sends only the bars within it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import pandas as pd
from bokeh.models import BoxSelectTool, ColumnDataSource, FixedTicker, HoverTool, Range1d

from tilescope.inside_ops.zones.log import ZoneLog
from tilescope.inside_ops.zones.timeline import Lanes
from tilescope.views.kit import theme
from tilescope.views.kit.browser_page import NoPage, on_tap
from tilescope.views.kit.grid import fill
from tilescope.views.kit.layout import figure_pane

_PROCESSORS = ("BRISC", "NCRISC", "TRISC_0", "TRISC_1", "TRISC_2", "ERISC")
_MOST_LABELS = 16
_MOST_ROWS = 80
"""With more lanes than this, a core's processors are drawn over each other in one row."""
_COLUMNS = ("left", "right", "top", "bottom", "colour", "tip")


def processor_colour(processor: str) -> str:
    return theme.category(_PROCESSORS.index(processor)) if processor in _PROCESSORS else theme.UNKNOWN


def bar_columns(log: ZoneLog, lanes: Lanes, window: tuple[float, float]) -> dict[str, list[Any]]:
    """Slow for many bars, so it is called on a thread."""
    bars, scale = lanes.within(*window), log.clock_mhz or 1
    bars = bars.sort_values("right", ascending=False)  # Where bars share a row, each one's end then shows.
    names = [" ".join(_words(lane)) for lane in lanes.names.to_dict("records")]
    colours = [processor_colour(processor) for processor in lanes.names["processor"]]
    tips = [
        f"{names[lane]}\n{log.time(cycles)} in " + (f"launch {launch}" if count == 1 else f"{count:,} zones")
        for lane, cycles, count, launch in bars[["lane", "cycles", "count", "launch"]].itertuples(index=False)
    ]
    numbers = lanes.names.index.to_series()
    rows = numbers.groupby(
        [lanes.names["x"], lanes.names["y"]] if len(names) > _MOST_ROWS and "x" in lanes.names else numbers
    )
    top, bottom = (bars["lane"].map(rows.transform(end)) for end in ("min", "max"))
    gap = 0.12 * (bottom + 1 - top)
    sides = bars["left"] / scale, bars["right"] / scale, top + gap, bottom + 1 - gap
    columns = *(side.round(4).tolist() for side in sides), [colours[lane] for lane in bars["lane"]], tips
    return dict(zip(_COLUMNS, columns, strict=True))


def _words(lane: dict[str, Any]) -> list[str]:
    if "zone" in lane:
        return [lane["processor"], re.sub(r"^[A-Z]*RISC-", "", lane["zone"])]
    return [f"{lane['x']}-{lane['y']}", lane["processor"]]


class ZoneTimeline:
    def __init__(
        self,
        page: NoPage,
        on_zoom: Callable[[float, float], object],
        on_lane: Callable[[pd.Series], object],
    ) -> None:
        """`on_zoom` is given the cycles that were dragged over, and `on_lane` what a clicked lane holds."""
        self.bars = ColumnDataSource({name: [] for name in _COLUMNS})
        self._names, self._scale = pd.DataFrame(), 1.0
        plot = self.figure = theme.plot(name="zones", x_range=Range1d(0, 1), y_range=Range1d(1, 0))
        plot.ygrid.visible, plot.yaxis.ticker = False, FixedTicker(ticks=[])
        sides = {side: side for side in _COLUMNS[:4]}
        # The outline keeps a zone visible when it is narrower than a pixel.
        bars = plot.quad(**sides, source=self.bars, color="colour", line_width=0.4)
        drag = BoxSelectTool(dimensions="width", renderers=[])
        plot.add_tools(HoverTool(renderers=[bars], tooltips=theme.TIP), drag)
        plot.toolbar.active_drag = drag

        def dragged(event: Any) -> None:
            if event.final and event.geometry.get("type") == "rect":
                low, high = sorted(self._scale * event.geometry[end] for end in ("x0", "x1"))
                page.act(lambda: on_zoom(low, high))

        plot.on_event("selectiongeometry", dragged)
        on_tap(plot, lambda _, y: 0 <= y < len(self._names) and on_lane(self._names.iloc[int(y)]))
        self.root = figure_pane(plot)

    def draw(
        self, log: ZoneLog, lanes: Lanes, window: tuple[float, float], columns: dict[str, list[Any]]
    ) -> None:
        plot, names = self.figure, lanes.names
        self._names, self._scale = names, log.clock_mhz or 1
        plot.x_range.update(start=window[0] / self._scale, end=window[1] / self._scale)
        plot.y_range.update(start=max(len(names), 5), end=0)
        unit = "µs" if log.clock_mhz else "Cycles"
        is_several = lanes.bars["launch"].nunique() > 1
        plot.xaxis.axis_label = (
            f"{unit}, with the launches end to end" if is_several else f"{unit} since the first kernel began"
        )
        if "zone" in names:
            labels = {at + 0.5: " ".join(_words(lane)) for at, lane in enumerate(names.to_dict("records"))}
        else:
            middles = names.reset_index().groupby(["x", "y"])["index"].mean() + 0.5
            labels = {at: f"{x}-{y}" for (x, y), at in middles.items()}
        labels = dict(list(labels.items())[:: -(-len(labels) // _MOST_LABELS) or 1])
        plot.yaxis[0].ticker.ticks, plot.yaxis[0].major_label_overrides = list(labels), labels
        fill(self.bars, columns)
