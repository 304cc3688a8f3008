"""Beside the precision table: error along the model, and the selected op's error by tile."""

from __future__ import annotations

import numpy as np
import pandas as pd
from bokeh.models import ColumnDataSource, CustomJSTickFormatter, HoverTool, LinearColorMapper, Range1d, Span
from bokeh.plotting import figure

from tilescope import wording
from tilescope.readers.accuracy import TileErrors
from tilescope.views.kit import markup, theme
from tilescope.views.kit.browser_page import on_tap
from tilescope.views.kit.grid import fill
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, figure_pane
from tilescope.views.kit.markup import h
from tilescope.workbench import Workbench

# The axis is logarithmic, so an exact op is drawn at its foot and a non-finite one at its head.
_SMALLEST, _LARGEST = 1e-5, 10.0


class ErrorPlots:
    def __init__(self, bench: Workbench) -> None:
        self.bench = bench
        self.errors = ColumnDataSource({name: [] for name in ("at", "name", "total", "alone", "tip")})
        self.tiles = ColumnDataSource({"image": [], "width": [], "height": []})
        self._cursor = Span(dimension="height", line_color=theme.HIGHLIGHT, line_width=2, visible=False)
        self._shades = LinearColorMapper(palette=theme.ERROR_RAMP, low=0, nan_color=theme.VACANT)
        along_title, self._tile_title = Html(bench), Html(bench)
        key = markup.legend({"accumulated": theme.VERMILION, "op alone": theme.SKY})
        along_title.set(h("div.row", h("h3.grow.clip", "Along the model"), key))
        self._map = self._tile_map()
        self._by_tile = column(self._tile_title, figure_pane(self._map), fill=True, gap=0, flex="2 1 0")
        along = column(along_title, figure_pane(self._along()), fill=True, gap=0, flex="3 1 0")
        self.root = column(along, self._by_tile, fill=True, gap=2, flex="0 0 clamp(250px, 33%, 480px)")

    def _along(self) -> figure:
        plot = theme.plot(name="error along the model", y_axis_type="log")
        plot.yaxis.formatter = CustomJSTickFormatter(code="return +(100 * tick).toPrecision(2) + '%'")
        plot.xgrid.visible = False
        plot.x_range.range_padding = 0.02
        plot.scatter("at", "alone", source=self.errors, color=theme.SKY, size=3.5)
        line = plot.line("at", "total", source=self.errors, color=theme.VERMILION, line_width=1.5)
        plot.add_layout(self._cursor)
        plot.add_tools(HoverTool(renderers=[line], tooltips=theme.TIP, mode="vline", line_policy="nearest"))
        on_tap(plot, self._pick)
        return plot

    def _tile_map(self) -> figure:
        plot = theme.plot(name="error by tile", x_range=Range1d(0, 1), y_range=Range1d(1, 0))
        plot.grid.visible = plot.axis.visible = False
        plot.image("image", x=0, y=0, dw="width", dh="height", source=self.tiles, color_mapper=self._shades)
        plot.add_tools(HoverTool(tooltips=[("error", "@image{0.00%}")]))
        return plot

    def update(self) -> None:
        ops = self.bench.ops.reindex(columns=["name", "rel_rms", "rel_rms_alone"])
        ops = ops.astype({"rel_rms": float, "rel_rms_alone": float})[ops["rel_rms"].notna()]
        self.root.visible = not ops.empty
        names = list(ops["name"])
        values = ops[["rel_rms", "rel_rms_alone"]].to_numpy()
        foot = float(values[values > _SMALLEST].min(initial=0.01)) / 2
        columns = {
            "at": range(len(names)),
            "name": names,
            "total": ops["rel_rms"].clip(foot, _LARGEST),
            "alone": ops["rel_rms_alone"].clip(foot, _LARGEST),
            "tip": map(_tip, names, ops["rel_rms"], ops["rel_rms_alone"]),
        }
        fill(self.errors, columns)
        selected = self.bench.op in names
        self._cursor.update(visible=selected, location=names.index(self.bench.op) if selected else 0)
        self._show_tiles()

    def _show_tiles(self) -> None:
        maps = self.bench.report.part(TileErrors)
        errors = maps.for_op(self.bench.op) if maps and self.bench.op else None
        self._by_tile.visible = errors is not None
        if errors is None:
            return
        rows, cols = errors.shape
        high = float(errors[np.isfinite(errors)].max(initial=_SMALLEST))
        low = min(float(errors[np.isfinite(errors)].min(initial=high)), 0.8 * high)
        self._shades.update(low=low, high=high)
        self._map.x_range.end, self._map.y_range.start = cols, rows
        image = np.minimum(errors, _LARGEST).astype(np.float32)
        self.tiles.data = {"image": [image], "width": [cols], "height": [rows]}
        ramp = markup.legend({}, markup.ramp(theme.ERROR_RAMP, wording.percent(low), wording.percent(high)))
        self._tile_title.set(h("div.row", h("h3.grow.clip", f"By tile, {rows}×{cols}"), ramp))

    def _pick(self, x: float, y: float) -> None:
        if names := self.errors.data["name"]:
            self.bench.select(names[min(max(round(x), 0), len(names) - 1)])


def _tip(name: str, total: float, alone: float) -> str:
    own = "" if pd.isna(alone) else f", alone {wording.percent(alone)}"
    return f"{name}\nError {wording.percent(total)}{own}"
