"""The Op perf tab."""

from __future__ import annotations

from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.inside_ops.zones.log import ZoneFile
from tilescope.readers.inside_ops import NocTraces
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column
from tilescope.views.kit.markup import h
from tilescope.views.shell import overrides
from tilescope.views.tabs.op_table import OpTable, op_columns
from tilescope.views.tabs.profile import ProfileStrip
from tilescope.views.view import View

COLUMNS = op_columns(
    *("name", "type", "device", "epoch", "grid", "cores"),
    *("cycles", "limiter_cycles", "duration_us", "spread_us", "calls", "share_pct", "gap_us", "host_us"),
    *("bound", "bottleneck", "flops_pct", "dram_pct", "imbalance_pct", "l1_bytes", "module", "advice"),
    *("cb_bytes", "dram_bytes", "math_phases", "shards", "section"),
)


class OpPerf(View):
    watches = ("report", "op", "job", *overrides.WATCHES)

    def build(self) -> Viewable:
        self.table = OpTable(self.bench, "op-perf")
        self.inside = Html(self.bench, {"tab": lambda title: self.bench.param.update(tab=title)})
        self.empty = Html(self.bench, sizing_mode="stretch_both")
        self.profile = ProfileStrip(self.bench)
        return column(self.profile.root, self.empty, self.inside, self.table.root, fill=True)

    def update(self) -> None:
        ops = self.bench.ops
        self.empty.set(self._why_empty())
        self.empty.visible, self.table.root.visible = ops.empty, not ops.empty
        self._offer_the_inside()
        one_chip = ops["device"].nunique() <= 1
        self.table.update([each for each in COLUMNS if not (each.name == "device" and one_chip)])

    def _offer_the_inside(self) -> None:
        """The tabs that look inside an op follow the selection."""
        report, op = self.bench.report, self.bench.op
        tabs = {"Zones": (ZoneFile, "its cores"), "NoC": (NocTraces, "its NoC traffic")}
        offered = {title: what for title, (kind, what) in tabs.items() if report.part(kind)}
        self.inside.visible = bool(offered) and report.fills("call_count")
        buttons = [markup.button(f"Open {what}", "tab", title) for title, what in offered.items()]
        hint = h("span.muted", "Click an op to look inside it.")
        self.inside.set(h("div.row", [h("b.clip", op), buttons] if op else hint, style="height: 27px"))

    def _why_empty(self) -> Markup:
        if (job := self.bench.job) is not None:
            return markup.empty(
                f"Running {job.run.request.title}", "Its ops appear here as soon as they are known."
            )
        return markup.empty(
            "No ops to list",
            "Press Run to compile a model on the golden device, or open a netlist, an `op_perf.csv` "
            "or a TT-NN profiler CSV.",
        )
