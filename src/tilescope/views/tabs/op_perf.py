"""The Op perf tab."""

from __future__ import annotations

import pandas as pd
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.views.kit import markup
from tilescope.views.kit.columns import Column, known
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column
from tilescope.views.shell import overrides
from tilescope.views.tabs.op_table import OpTable
from tilescope.views.tabs.profile import ProfileStrip
from tilescope.views.view import View


def _slowest(row: pd.Series) -> str:
    return "bad" if known(row.get("bottleneck")) and row["bottleneck"] else ""


COLUMNS = (
    Column("name", "Op", keep_end=True, max_width=235),
    Column("type", "Type", wording.op_type, max_width=150),
    Column("device", "Chip", wording.whole),
    Column("epoch", "Epoch", wording.whole),
    Column("grid", "Grid", tip="Rows × columns of cores"),
    Column("cores", "Cores"),
    Column("cycles", "Cycles", tip="Kernel cycles for one core and one input"),
    Column("limiter_cycles", "Limiter", bar=True, tip="Cycles of the kernel or its slowest transfer"),
    Column("duration_us", "Time, µs", bar=True),
    Column("spread_us", "Spread, µs"),
    Column("calls", "Calls"),
    Column("share_pct", "Share", wording.percent_points),
    Column("gap_us", "Gap, µs", tip="Idle time on the device before this op"),
    Column("bound", "Bound by", tip="What limits the op", max_width=170),
    Column(
        "bottleneck", "Bottleneck", lambda is_it: "▲ slowest" if is_it else "", "Of its epoch", tone=_slowest
    ),
    Column(
        "flops_pct", "Math use", wording.percent_points, tip="Share of the peak FLOP rate of the op's cores"
    ),
    Column("dram_pct", "DRAM use", wording.percent_points, tip="Share of the peak DRAM bandwidth"),
    Column("imbalance_pct", "Imbalance", wording.percent_points, tip="How far the slowest chip lags"),
    Column("l1_bytes", "L1", wording.size, tip="L1 use of each core"),
    Column("advice", "Advice", max_width=640),
)


class OpPerf(View):
    watches = ("report", "op", "job", *overrides.WATCHES)

    def build(self) -> Viewable:
        self.table = OpTable(self.bench, "op-perf")
        self.empty = Html(self.bench, sizing_mode="stretch_both")
        self.profile = ProfileStrip(self.bench)
        return column(self.profile.root, self.empty, self.table.root, fill=True)

    def update(self) -> None:
        ops = self.bench.ops
        self.empty.set(self._why_empty())
        self.empty.visible, self.table.root.visible = ops.empty, not ops.empty
        one_chip = ops["device"].nunique() <= 1
        self.table.update([each for each in COLUMNS if not (each.name == "device" and one_chip)])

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
