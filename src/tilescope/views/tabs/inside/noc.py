"""The NoC tab: the load of every link, from a trace or estimated for an epoch."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.analysis.epoch_traffic import epoch_traffic
from tilescope.chips.floorplans import FLOOR_PLANS, XY
from tilescope.errors import InputError
from tilescope.inside_ops.noc.routes import NOCS, NocLink
from tilescope.inside_ops.noc.traffic import NocTraffic, link_title
from tilescope.model.report import Report
from tilescope.model.status import Basis
from tilescope.netlist import Netlist
from tilescope.readers.inside_ops import NocTraces
from tilescope.runs import Run
from tilescope.views.kit import markup, theme
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.kit.table import Table
from tilescope.views.tabs.inside import floor
from tilescope.views.tabs.inside.columns import columns_of
from tilescope.views.view import View

_STEPS = 20
_NETWORKS = {"Both": NOCS, "NoC 0": NOCS[:1], "NoC 1": NOCS[1:]}
_LISTS = ("Links", "Tiles")


@dataclass(frozen=True, eq=False)
class _TrafficDrawing:
    whole: NocTraffic
    shown: NocTraffic
    """The part of it under the time slider."""
    trace: Path | None
    sentences: list[str]


class Noc(View):
    watches = ("report", "op", "epoch", "device", "baseline")
    remembers = ("trace", "step", "network", "picked", "listed", "met")

    trace = param.Parameter(None, doc="The path of the trace on show.")
    step = param.Integer(0, doc="Which twentieth of the trace is on show. 0 is the whole.")
    network = param.String("Both")
    picked = param.Parameter(None, doc="A link, or a tile's x and y.")
    listed = param.String(_LISTS[0])
    met = param.Parameter((None, None), doc="The sources on show and the selected op when this last looked.")

    def build(self) -> Viewable:
        bench = self.bench
        self.drawing: _TrafficDrawing | None = None
        self._asked: tuple[object, ...] = (None,)
        handlers = {
            "trace": lambda text: self.param.update(trace=Path(text), step=0),
            "epoch": self._go_to_epoch,
            "step": lambda text: self.param.update(step=int(text)),
            "network": lambda text: self.param.update(network=text),
            "arch": self._route_as,
        }
        self.controls = Html(bench, handlers, css_classes=["noc"])
        clicks = {"tile": self._click_tile, "link": self._click_link}
        self.floor = Html(bench, clicks, css="floor.css", sizing_mode="stretch_both")
        self.floor.styles = {"flex": "1 1 0", "min-height": "0"}
        self.heading = Html(bench, {"clear": lambda _: self.param.update(picked=None)})
        lister = {"list": lambda title: self.param.update(listed=title)}
        self.table = Table(bench, "noc", key="row", on_pick=self._click_row, handlers=lister)
        beside = column(
            self.heading, self.table.root, fill=True, gap=4, flex="1 1 0", min_width="0", min_height="0"
        )
        self._body = row(self.floor, beside, fill=True, min_height="340px")
        self.param.watch(self.refresh, ["trace", "step", "network", "picked", "listed"])
        return column(self.controls, self._body, fill=True, gap=6)

    def update(self) -> None:
        bench, report = self.bench, self.bench.report
        traces = report.part(NocTraces)
        if self.met != (report.sources, bench.op):
            self._follow(report, traces)
        trace = traces and (self.trace if self.trace in traces.paths else traces.paths[0])
        baseline = bench.baseline if bench.has_baseline else None
        place = bench.epoch, bench.device
        asked = id(report), trace, place, baseline, self.step
        if asked != self._asked:
            self.mark_stale(asked[:3] != self._asked[:3])
            self._asked, self._report, step = asked, report, self.step
            self.background(lambda: _prepare(report, trace, place, baseline, step), self._show)
        elif self.drawing is not None:
            self._draw(self.drawing)

    def _follow(self, report: Report, traces: NocTraces | None) -> None:
        """Other files start afresh, and a newly selected op of a profile brings its trace."""
        if self.met[0] != report.sources:
            self.param.update(step=0, picked=None)
        self.met = report.sources, self.bench.op
        if traces and report.fills("call_count"):
            for call_count in report.ops.loc[report.ops["name"] == self.bench.op, "call_count"].dropna():
                self.trace = traces.of_op(call_count) or self.trace

    def _show(self, prepared: _TrafficDrawing | str) -> None:
        self.mark_stale(False)
        self._body.visible = not isinstance(prepared, str)
        if isinstance(prepared, str):
            self.drawing = None
            advice = "Open the traces of `TT_METAL_DEVICE_PROFILER_NOC_EVENTS=1`, or compile a model."
            self.controls.set(
                h("div.row", self._chooser(self.trace)), markup.empty("No traffic to draw", prepared, advice)
            )
        else:
            self.drawing = prepared
            self._draw(prepared)

    def _draw(self, drawing: _TrafficDrawing) -> None:
        whole, shown, picked = drawing.whole, drawing.shown, self.picked
        warnings = [text for text in whole.warnings if text not in self.bench.report.warnings]
        banners = [markup.banner("warn", text) for text in warnings]
        self.controls.set(
            h("div.stack.tight", self._controls(drawing), h("p", " ".join(drawing.sentences)), banners)
        )
        links = shown.links[shown.links["noc"].isin(_NETWORKS[self.network])]
        self.floor.set(self._floor(shown, links))
        caption = None
        if isinstance(picked, NocLink):
            table = shown.users(picked)
            heading = self._heading(link_title(picked), f"Carries {wording.size(table['bytes'].sum())}.")
        elif picked:
            table = shown.flows(picked)
            heading = self._heading(f"{picked[0]}-{picked[1]}", " ".join(_tile_facts(shown, picked)))
        else:
            table = links if self.listed == "Links" else shown.tiles
            heading = h("p.muted.small", "Click a link or a tile. ", " ".join(whole.notes))
            caption = markup.segments(_LISTS, self.listed, "list")
        self.heading.set(heading)
        if whole.basis != Basis.MEASURED:
            table = table.drop(columns="transfers", errors="ignore")
        self.table.show(table.assign(row=table.index), columns_of(table), caption=caption)

    def _heading(self, title: str, facts: str) -> Markup:
        close = markup.button("✕", "clear", kind="link", aria_label="List everything again")
        return h("div.stack.tight", h("div.row", h("h2.grow", title), close), h("p", facts))

    def _chooser(self, trace: Path | None) -> Any:
        report = self.bench.report
        if traces := report.part(NocTraces):
            names = {str(path): path.name for path in traces.paths}
            return len(names) > 1 and markup.select("Trace", names, trace, "trace")
        graphs = netlist.graphs if (netlist := report.part(Netlist)) else []
        several = len({graph.devices for graph in graphs}) > 1
        places = {
            f"{graph.epoch} {graph.devices[0]}": f"Epoch {graph.epoch}"
            + f", chip {graph.devices[0]}" * several
            for graph in graphs
        }
        return len(places) > 1 and markup.select(
            "Epoch", places, f"{self.bench.epoch} {self.bench.device}", "epoch"
        )

    def _controls(self, drawing: _TrafficDrawing) -> Markup:
        whole, of_trace = drawing.whole, None
        if drawing.trace:
            first, last = _window(whole, self.step)
            when = f"Issued in cycles {first:,.0f} to {last:,.0f}" if self.step else "The whole trace"
            chips = {
                arch: FLOOR_PLANS[arch].title
                for arch in dict.fromkeys((whole.plan.arch, "wormhole_b0", "blackhole"))
            }
            of_trace = [
                markup.slider("Time", self.step, 0, _STEPS, "step"),
                h("span.muted.nowrap", when, style="min-width: 210px"),
                markup.select("Chip", chips, whole.plan.arch, "arch"),
            ]
        return h(
            "div.row.wrap",
            self._chooser(drawing.trace) or h("b.clip", whole.title),
            markup.segments(_NETWORKS, self.network, "network"),
            of_trace,
            style="gap: 4px 8px",
        )

    def _floor(self, shown: NocTraffic, links: pd.DataFrame) -> Markup:
        most = max(shown.links["bytes"], default=0)
        arrows = []
        for *place, size in links[[*NocLink._fields, "bytes"]].itertuples(index=False):
            link = NocLink(*place)
            arrows.append(
                floor.LinkLook(link, size / (most or 1), f"{link_title(link)}\n{wording.size(size)}")
            )
        active = {*zip(shown.tiles["x"], shown.tiles["y"], strict=True), *shown.ops}
        tiles = {
            tile: floor.TileLook(self._tile_colour(shown, tile), "\n".join(_tile_facts(shown, tile)))
            for tile in active
        }
        ramp = markup.ramp(
            theme.ERROR_RAMP[16:], "Bytes on a link: 0", f"{wording.size(most)} ({shown.basis})"
        )
        return h(
            "div.stack",
            floor.floor(shown.plan, tiles, arrows, self.picked),
            markup.legend({}, ramp, h("span", floor.KEY)),
        )

    def _tile_colour(self, shown: NocTraffic, tile: XY) -> str:
        if self.bench.op and shown.ops.get(tile) == self.bench.op:
            return theme.BLUE
        return theme.SKY if shown.plan.tile_kinds.get(tile) == "worker" else theme.UNKNOWN

    def _route_as(self, arch: str) -> None:
        bench = self.bench
        paths = bench.paths or ([bench.current.folder] if bench.current else bench.report.sources)
        bench.start_opening(*paths, **{**bench.choices, "arch": arch})

    def _go_to_epoch(self, text: str) -> None:
        epoch, device = map(int, text.split())
        self.bench.param.update(epoch=epoch, device=device, op=None, core=None)

    def _click_tile(self, text: str) -> None:
        tile = tuple(map(int, text.split()))
        self.picked = None if tile == self.picked else tile
        if self.drawing and (op := self.drawing.whole.ops.get(self.picked)) in set(self.bench.ops["name"]):
            self.bench.select(op)

    def _click_link(self, text: str) -> None:
        noc, x, y, direction = text.split()
        link = NocLink(noc, int(x), int(y), direction)
        self.picked = None if link == self.picked else link

    def _click_row(self, clicked: pd.Series) -> None:
        if "direction" in clicked:
            self.picked = NocLink(*clicked[list(NocLink._fields)])
        elif "x" in clicked:
            self._click_tile(f"{clicked['x']} {clicked['y']}")
        elif clicked["user"] in set(self.bench.ops["name"]):
            self.bench.select(clicked["user"])


def _tile_facts(traffic: NocTraffic, tile: XY) -> list[str]:
    facts = [f"Runs {traffic.ops[tile]}."] if tile in traffic.ops else []
    figures = traffic.tile_figures.get(tile)
    if figures is None:
        return [*facts, "It sends and receives nothing."]
    facts.append(
        f"Sends {wording.size(figures['sent_bytes'])} and receives {wording.size(figures['received_bytes'])}."
    )
    for barrier in ("read", "write"):
        if cycles := figures.get(f"{barrier}_wait_cycles"):
            facts.append(f"Waits {cycles:,} cycles at {barrier} barriers (measured).")
    return facts


def _window(traffic: NocTraffic, step: int) -> tuple[float, float]:
    length = ((traffic.span_cycles or 0) + 1) / _STEPS
    return (step - 1) * length, step * length


def _prepare(
    report: Report, trace: Path | None, place: tuple[int | None, int | None], baseline: Run | None, step: int
) -> _TrafficDrawing | str:
    """Or the reason why there is nothing to draw."""
    traces = report.part(NocTraces)
    try:
        whole = traces.read(trace) if traces and trace else epoch_traffic(report, *place)
    except InputError as error:
        return str(error)
    shown = whole.between(*_window(whole, step)) if trace and step else whole
    sentences = whole.conclusions()
    if baseline and not trace:
        with contextlib.suppress(InputError):  # It may have no such epoch.
            busiest = max(epoch_traffic(baseline.report, *place).links["bytes"], default=0)
            sentences.append(
                f"In this epoch of run {baseline.id}, the busiest link moves {wording.size(busiest)}."
            )
    _ = shown.links, shown.tile_figures  # Worked out here, off the event loop.
    return _TrafficDrawing(whole, shown, trace, sentences)
