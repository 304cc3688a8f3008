"""The Zones tab: where each core's time goes within a launch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd
import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.analysis.launches import launch_names
from tilescope.chips.floorplans import FLOOR_PLANS, XY
from tilescope.inside_ops.zones import cores
from tilescope.inside_ops.zones.log import ZoneFile, ZoneLog
from tilescope.inside_ops.zones.timeline import Lanes, lanes
from tilescope.model.report import Report
from tilescope.views.kit import markup, theme
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.kit.table import Table
from tilescope.views.tabs.inside import floor
from tilescope.views.tabs.inside.columns import columns_of
from tilescope.views.tabs.inside.zone_timeline import ZoneTimeline, bar_columns, processor_colour
from tilescope.views.view import View
from tilescope.workbench.selection import has_op

_MEASURES = {"Duration": "cycles", "Start": "start_cycles", "Share": "share_pct"}
_LISTS = ("Zones", "Cores", "Launches")
_ZOOMS = {"Zoom in": (0.25, 0.75), "Zoom out": (-0.5, 1.5), "Earlier": (-0.5, 0.5), "Later": (0.5, 1.5)}
"""The new window, in lengths of the old one from its start."""
_ZOOM_GLYPHS = dict(zip(_ZOOMS, "+−‹›", strict=True))


@dataclass(frozen=True, eq=False)
class _ZonesDrawing:
    log: ZoneLog
    launch: int | None
    names: dict[int, str]
    """The op of the open profile that each launch is."""
    choices: list[str]
    choice: str
    core: XY | None
    tables: dict[str, pd.DataFrame]
    sentences: list[str]
    lanes: Lanes

    @property
    def op(self) -> str | None:
        return self.names.get(self.launch or 0)


class Zones(View):
    watches = ("report", "op")
    remembers = ("launch", "is_all", "choice", "measure", "core", "listed", "met")

    launch = param.Integer(
        0, doc="Counting from 1. With 0 it is the last, since the first ones are often cold."
    )
    is_all = param.Boolean(False, doc="Whether all launches of that launch's chip are on show.")
    choice = param.String(cores.ALL_KERNELS)
    measure = param.String("Duration")
    core = param.Parameter(None, doc="By the log's own coordinates, which are never logical.")
    listed = param.String(_LISTS[0])
    met = param.Parameter((None, None), doc="The log's path and the selected op when this last looked.")

    def build(self) -> Viewable:
        bench = self.bench
        self.drawing: _ZonesDrawing | None = None
        self._asked: object = None
        self._window = 0.0, 1.0
        handlers = {
            "launch": lambda text: self._go_to(int(text)),
            "all": lambda on: self.param.update(is_all=bool(on)),
            "choice": lambda text: self.param.update(choice=text),
            "measure": lambda text: self.param.update(measure=text),
        }
        self.controls = Html(bench, handlers, css_classes=["zones"])
        self.floor = Html(bench, {"tile": self._click_tile}, css="floor.css", sizing_mode="stretch_both")
        self.floor.styles = {"flex": "0 0 clamp(230px, 34%, 520px)", "min-height": "0"}
        zoom_handlers = {"zoom": self._step_window, "cores": lambda _: self.param.update(core=None)}
        self.zoomer = Html(bench, zoom_handlers)
        self.timeline = ZoneTimeline(self.browser_page, self._zoom, self._click_lane)
        lister = {"list": lambda title: self.param.update(listed=title)}
        self.table = Table(bench, "zones", key="row", on_pick=self._click_row, handlers=lister)
        beside = column(self.zoomer, self.timeline.root, fill=True, gap=2, min_width="0", min_height="0")
        self._pictures = row(self.floor, beside, fill=True, flex="3 1 0", min_height="250px")
        self._list = column(self.table.root, fill=True, flex="2 1 0", min_height="130px")
        self.param.watch(self.refresh, ["launch", "is_all", "choice", "measure", "core", "listed"])
        return column(self.controls, self._pictures, self._list, fill=True, gap=6)

    def update(self) -> None:
        report, op = self.bench.report, self.bench.op
        file = report.part(ZoneFile)
        if file is None:
            self._pictures.visible = self._list.visible = False
            self.drawing = self._asked = None
            advice = "Run with `TT_METAL_DEVICE_PROFILER=1`, and open its `profile_log_device.csv`."
            self.background(lambda: None, lambda _: self.mark_stale(False))
            self.controls.set(markup.empty("No device log is open", advice))
            return
        if file.path != self.met[0]:
            self.param.update(launch=0, is_all=False, core=None, met=(file.path, None))
        asked = file, self.launch, self.is_all, self.choice, self.core, op
        if asked != self._asked:
            self.mark_stale(
                self.drawing is None or not isinstance(self._asked, tuple) or self._asked[0] is not file
            )
            self._asked, followed = asked, op if op != self.met[1] else None
            self.background(lambda: _prepare(report, *asked[:5], followed), lambda made: self._show(made, op))
        elif self.drawing is not None:
            self._draw(self.drawing)

    def _show(self, drawing: _ZonesDrawing, op: str | None) -> None:
        earlier, self.drawing = self.drawing, drawing
        self.mark_stale(False)
        if op != self.met[1]:
            self.met = self.met[0], op
            if drawing.op == op and drawing.launch:
                self.param.update(launch=drawing.launch, is_all=False)
        is_same_time = earlier and (earlier.log, earlier.launch) == (drawing.log, drawing.launch)
        is_zoomed = earlier and self._window != earlier.lanes.extent
        self._zoom(*(self._window if is_same_time and is_zoomed else drawing.lanes.extent))
        self._draw(drawing)

    def _draw(self, drawing: _ZonesDrawing) -> None:
        warnings = [text for text in drawing.log.warnings if text not in self.bench.report.warnings]
        sentences = h(
            "p",
            " ".join(drawing.sentences),
            " ",
            h("span.muted", "All measured.", title=" ".join(drawing.log.notes)),
        )
        banners = [markup.banner("warn", text) for text in warnings]
        self._pictures.visible = self._list.visible = not drawing.log.zones.empty
        if drawing.log.zones.empty:
            self.controls.set(banners, markup.empty("No zones", "The log has none with a start and an end."))
            return
        self.controls.set(h("div.stack.tight", self._controls(drawing), sentences, banners))
        self.floor.set(self._floor(drawing))
        self.zoomer.set(self._zoomer(drawing))
        table = drawing.tables[self.listed]
        caption = markup.segments(_LISTS, self.listed, "list")
        self.table.show(table.assign(row=table.index), columns_of(table), caption=caption)

    def _controls(self, drawing: _ZonesDrawing) -> Markup:
        count = len(drawing.log.launches)
        launch = drawing.launch or self.launch or count
        chips = drawing.log.launches["chip"]
        chip = f" on chip {chips[min(launch, count)]}" if chips.nunique() > 1 else ""
        title = f"Launch {launch:,} of {count:,}" if drawing.launch else "All launches"
        stepper = count > 1 and [
            markup.button("‹", "launch", launch - 1, disabled=launch <= 1, aria_label="Previous launch"),
            markup.slider("Launch", launch, 1, count, "launch"),
            markup.button("›", "launch", launch + 1, disabled=launch >= count, aria_label="Next launch"),
            markup.checkbox("All launches", self.is_all, "all"),
        ]
        return h(
            "div.row.wrap",
            count > 0 and h("b.nowrap", title, chip, drawing.op and f": {drawing.op}"),
            stepper,
            markup.select("Zone", drawing.choices, drawing.choice, "choice"),
            markup.segments(_MEASURES, self.measure, "measure"),
            style="gap: 4px 8px",
        )

    def _floor(self, drawing: _ZonesDrawing) -> Markup:
        table, log = drawing.tables["Cores"], drawing.log
        values = table.set_index(["x", "y"])[_MEASURES[self.measure]].dropna()
        write = wording.percent_points if self.measure == "Share" else log.time
        low, high = values.min(), values.max()
        tiles = {
            tile: floor.TileLook(
                theme.shade(theme.LOAD_RAMP, (value - low) / (high - low or 1)), write(value)
            )
            for tile, value in values.items()
        }
        median = "Median over launches" if tiles and drawing.launch is None else None
        key = markup.ramp(theme.LOAD_RAMP, write(low), write(high)) if tiles else "No core has this figure."
        plan = FLOOR_PLANS.get(drawing.log.arch or "")
        return h("div.stack", floor.floor(plan, tiles, selected=drawing.core), markup.legend({}, key, median))

    def _zoomer(self, drawing: _ZonesDrawing) -> Markup:
        processors = dict.fromkeys(drawing.lanes.names["processor"])
        buttons = (
            markup.button(glyph, "zoom", name, aria_label=name, title=name)
            for name, glyph in _ZOOM_GLYPHS.items()
        )
        what: Any = markup.legend({name: processor_colour(name) for name in processors})
        if drawing.core:
            what = [
                h("b", "Core {}-{}".format(*drawing.core)),
                markup.button("Show all cores", "cores", kind="link"),
            ]
        whole = markup.button("Whole", "zoom", "Whole", title="Drag over the timeline to zoom")
        return h("div.row", h("div.row.grow", what), h("span.segments", buttons, whole))

    def _go_to(self, launch: int) -> None:
        if self.drawing and launch in self.drawing.log.launches.index:
            self.param.update(launch=launch, is_all=False)
            if has_op(self.bench.report, op := self.drawing.names.get(launch)):
                self.met = self.met[0], op
                self.bench.select(op)

    def _click_tile(self, text: str) -> None:
        tile = tuple(map(int, text.split()))
        self.core = None if tile == self.core else tile

    def _click_lane(self, lane: pd.Series) -> None:
        if "x" in lane:
            self.core = int(lane["x"]), int(lane["y"])

    def _click_row(self, clicked: pd.Series) -> None:
        if "zone" in clicked:
            self.choice = f"{clicked['processor']} {clicked['zone']}"
        elif "launch" in clicked:
            self._go_to(int(clicked["launch"]))
        else:
            self._click_lane(clicked)

    def _step_window(self, name: str) -> None:
        (low, high), (start, end) = self._window, _ZOOMS.get(name, (-1e12, 1e12))
        self._zoom(low + start * (high - low), low + end * (high - low))

    def _zoom(self, low: float, high: float) -> None:
        if (drawing := self.drawing) is None:
            return
        first, last = drawing.lanes.extent
        length = min(max(high - low, 10), last - first)
        low = min(max(low, first), last - length)
        window = self._window = low, low + length
        self.background(
            lambda: bar_columns(drawing.log, drawing.lanes, window),
            lambda columns: self.timeline.draw(drawing.log, drawing.lanes, window, columns),
            key="bars",
        )


def _prepare(
    report: Report, file: ZoneFile, number: int, is_all: bool, choice: str, core: XY | None, op: str | None
) -> _ZonesDrawing:
    """`op` has just been selected, and its launch comes before the one that was on show."""
    log = file.read()
    names = launch_names(report, log)
    of_op = next((launch for launch, name in names.items() if name == op), None)
    number = of_op or min(number or len(log.launches), len(log.launches))
    launch = number if number and (of_op or not is_all) else None
    chip = int(log.launches.at[number, "chip"]) if number else None
    zones = log.of(launch, chip)
    choices = cores.zone_choices(zones)
    choice = choice if choice in choices else cores.ALL_KERNELS
    on_core = zones[(zones["x"] == core[0]) & (zones["y"] == core[1])] if core else zones[:0]
    if len(on_core):
        drawn = lanes(log, on_core, ["processor", "zone"], zones)
    else:
        drawn, core = lanes(log, cores.chosen(zones, choice), ["x", "y", "processor"], zones), None
    tables = {
        "Zones": log.zone_table(on_core if core else zones),
        "Cores": cores.core_table(log, zones, choice),
        "Launches": log.launch_table.assign(op=log.launch_table["launch"].map(names)),
    }
    sentences = cores.conclusions(log, zones)
    if op and not of_op:
        sentences.insert(
            0, f"The log has no launch with the id and the time of {op}. It may be of another run."
        )
    return _ZonesDrawing(log, launch, names, choices, choice, core, tables, sentences, drawn)
