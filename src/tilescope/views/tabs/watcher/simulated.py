"""Simulated core states on the watcher's heatmap and timeline, for a report with no watcher log."""

from __future__ import annotations

import math
from collections.abc import Callable

import param
from panel.viewable import Viewable

from tilescope.chips.devices import Device
from tilescope.model.join import join
from tilescope.netlist import Netlist, Simulation, simulate
from tilescope.netlist.simulation import STATES, EpochRun, OpTime
from tilescope.readers.simulation import simulation_report
from tilescope.views.kit import theme
from tilescope.views.kit.grid import Box, Link
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.shell.epoch_map import core_title
from tilescope.views.tabs.watcher import simulated_panels as panels
from tilescope.views.tabs.watcher.heatmap import Heatmap, HeatmapCell
from tilescope.views.tabs.watcher.simulated_panels import GLYPHS, PALETTE
from tilescope.views.tabs.watcher.timeline import Lane, Timeline
from tilescope.views.view import View

_MAX_LANES = 6
_LANE_CHARACTERS = 20
_FEWEST_ROWS = 6
_ARROW = "#7b3ff2"
"""It stands out from every state, and from the page in light and dark."""
_MET = "the simulation that was shown"
_UNUSED = "not used"


class Simulated(View):
    watches = ("report", "op", "core", "epoch", "device", "dump")

    covering = param.Boolean(False, doc="A simulation fills the tab, in place of the offer to open a log.")

    def build(self) -> Viewable:
        bench = self.bench
        handlers: dict[str, Callable[[str], object]] = {
            "simulate": self._simulate,
            "put away": self._put_away,
            "op": bench.select,
            "epoch": lambda text: self._go_to(int(text)),
            "chip": lambda text: bench.param.update(device=int(text), core=None),
            "moment": lambda text: bench.param.update(dump=int(text)),
        }
        self._simulation: Simulation | None = None
        self._away = False
        self._working_on: Netlist | None = None
        self._op_at: dict[tuple[int, int], str] = {}
        self._lanes: list[str] = []
        self.offer, self.above, self.below = (Html(bench, handlers) for _ in range(3))
        self.side = Html(
            bench, handlers, css="simulated.css", sizing_mode="stretch_both", css_classes=["simulated"]
        )
        self.side.styles = {"flex": "0 0 clamp(260px, 39%, 520px)", "min-height": "0"}
        self.heatmap = Heatmap(self._click_core, name="simulated")
        self.timeline = Timeline(self._click_lane, name="simulated-timeline")
        chip = column(
            self.above, self.heatmap.root, self.below, self.timeline.root, fill=True, gap=2, min_width="0"
        )
        self.body = row(chip, self.side, fill=True, gap=14, min_height="0")
        return column(self.offer, self.body, fill=True, min_height="0")

    def update(self) -> None:
        report = self.bench.report
        netlist, simulation = report.part(Netlist), report.part(Simulation)
        simulation = simulation if simulation and simulation.epochs else None
        if simulation is not self._simulation:
            self._meet(simulation)
        self.covering = self.body.visible = simulation is not None and not self._away
        self.offer.visible = bool(netlist or simulation) and not self.covering
        self.root.styles = self.root.styles | {"flex": "1 1 0" if self.covering else "none", "height": "auto"}
        self.offer.set(panels.offer(working=netlist is not None and netlist is self._working_on))
        if simulation and self.covering:
            self._draw(simulation)

    def _meet(self, simulation: Simulation | None) -> None:
        self._simulation, self._away = simulation, False
        is_new = self.bench.drafts.get(_MET) is not simulation  # To the session, and not only to this page.
        self.bench.drafts[_MET] = simulation
        if is_new and simulation and simulation.deadlock and self.bench.epoch != simulation.deadlock.epoch:
            self._go_to(simulation.deadlock.epoch)

    def _draw(self, simulation: Simulation) -> None:
        bench = self.bench
        run = next((run for run in simulation.epochs if run.epoch == bench.epoch), simulation.epochs[-1])
        deadlock = simulation.deadlock if run is simulation.epochs[-1] else None
        chips = sorted({device for op in run.ops.values() for device in op.devices})
        chip = bench.device if bench.device in chips else min(chips, default=0)
        last = len(run.snapshot_cycles) - 1
        moment = (last if deadlock else last // 2) if bench.dump is None else min(bench.dump, last)
        cycle = [wait.op for wait in deadlock.cycle if wait.op in run.ops] if deadlock else []
        here = {name: op for name, op in run.ops.items() if chip in op.devices and op.cores}

        hidden_rows = self._draw_cores(here, moment, cycle)
        self._mark_cores(here, cycle if run.snapshot_cycles[moment] >= run.cycles else [])
        self._draw_lanes(run, moment, cycle)
        epochs = [each.epoch for each in simulation.epochs]
        self.above.set(panels.above(epochs, run.epoch, chips, chip, hidden_rows))
        self.below.set(panels.below(run, moment, len(self._lanes)))
        self.side.set(panels.side(simulation, run, deadlock, bench.op))

    def _draw_cores(self, ops: dict[str, OpTime], moment: int, cycle: list[str]) -> int:
        """Gives the number of empty rows that are left out, to make room for the arrows beside the names."""
        chip = self.bench.report.chip
        self._op_at = {(x, y): name for name, op in ops.items() for y, x in op.cores}
        cols = max([chip.cols if chip else 1, *(x + 1 for x, _ in self._op_at)])
        used = max((y + 1 for _, y in self._op_at), default=1)
        rows = max(used, min(chip.rows if chip else 1, max(_FEWEST_ROWS, used + 1)))
        cells = []
        for x, y in ((x, y) for y in range(rows) for x in range(cols)):
            title = core_title(chip, x, y)
            if (name := self._op_at.get((x, y))) is None:
                cells.append(HeatmapCell(x, y, _UNUSED, tip=f"{title}\nNot used"))
                continue
            op = ops[name]
            state = STATES[op.states[moment]]
            mark = f"{cycle.index(name) + 1}." if name in cycle else GLYPHS[state]
            label = f"{mark} {name}" if (y, x) == op.cores[0] else GLYPHS[state]
            cells.append(
                HeatmapCell(x, y, state, label, f"{title}\n{name}: {state} (simulated)\n{panels.shares(op)}")
            )
        self.heatmap.draw(range(cols), range(rows), cells, PALETTE | {_UNUSED: theme.VACANT})
        return max(0, chip.rows - rows) if chip else 0

    def _mark_cores(self, ops: dict[str, OpTime], cycle: list[str]) -> None:
        marks = [_span(op, theme.INK) for name, op in ops.items() if len(op.cores) > 1]
        if self.bench.op in ops:
            marks.append(_span(ops[self.bench.op], theme.HIGHLIGHT))
        waits = zip(cycle, cycle[1:] + cycle[:1], strict=True)
        arrows = [_arrow(_span(ops[op]), _span(ops[peer])) for op, peer in waits if {op, peer} <= ops.keys()]
        self.heatmap.grid.highlight(marks, arrows)

    def _draw_lanes(self, run: EpochRun, moment: int, cycle: list[str]) -> None:
        busiest = sorted(run.ops, key=lambda name: -run.ops[name].busy_pct)
        self._lanes = list(dict.fromkeys(cycle + busiest))[:_MAX_LANES]
        if self.bench.op in run.ops and self.bench.op not in self._lanes:
            self._lanes[-1] = self.bench.op
        lanes = []
        for name in self._lanes:
            states = [STATES[state] for state in run.ops[name].states]
            label = name if len(name) <= _LANE_CHARACTERS else f"…{name[1 - _LANE_CHARACTERS :]}"
            lanes.append(Lane(label, states, states))
        self.timeline.draw([panels.short_cycles(cycles) for cycles in run.snapshot_cycles], lanes, PALETTE)
        self.timeline.mark(moment)

    def _click_core(self, x: int, y: int) -> None:
        self._select(self._op_at.get((x, y)), (x, y))

    def _click_lane(self, moment: int, lane: int) -> None:
        self.bench.dump = moment
        self._select(self._lanes[lane], None)

    def _select(self, name: str | None, core: tuple[int, int] | None) -> None:
        if name is None:
            self.bench.param.update(op=None, core=core)
        else:
            self.bench.select(name, core=core)

    def _go_to(self, epoch: int) -> None:
        cores = self.bench.report.cores
        chips = [int(chip) for chip in cores.loc[cores["epoch"] == epoch, "device"].dropna().unique()]
        device = self.bench.device if self.bench.device in chips else min(chips, default=None)
        self.bench.param.update(epoch=epoch, device=device, core=None, dump=None)

    def _put_away(self, _: str) -> None:
        self._away = True
        self.refresh()

    def _simulate(self, _: str) -> None:
        report = self.bench.report
        netlist, self._away = report.part(Netlist), False
        if netlist and self._simulation is None:
            self._working_on = netlist
            self.background(lambda: simulate(netlist, report.part(Device)), self._add)
        self.refresh()

    def _add(self, simulation: Simulation) -> None:
        report, netlist, self._working_on = self.bench.report, self._working_on, None
        if report.part(Netlist) is netlist:
            self.bench.report = join([report, simulation_report(simulation)])

    def failed(self, error: Exception) -> None:
        self._working_on = None
        self.offer.set(panels.offer(working=False))
        super().failed(error)


def _span(op: OpTime, colour: str = "") -> Box:
    (top, left), (bottom, right) = min(op.cores), max(op.cores)
    return Box(left, top, right - left + 1, bottom - top + 1, colour)


def _arrow(waiter: Box, awaited: Box) -> Link:
    """Moved a little to its own right, so that two ops that wait for each other show two arrows."""
    (x0, y0), (x1, y1) = waiter.centre, awaited.centre
    length = math.hypot(x1 - x0, y1 - y0) or 1
    along, down = (x1 - x0) / length, (y1 - y0) / length
    shift_x, shift_y = -0.25 * down, 0.33 * along
    start = x0 + 0.2 * along + shift_x, y0 + 0.2 * down + shift_y
    return start, (x1 - 0.2 * along + shift_x, y1 - 0.2 * down + shift_y), _ARROW
