"""The Precision tab: formats and error of each op, and how the error grows along the model."""

from __future__ import annotations

import functools

import pandas as pd
import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.readers.accuracy import Accuracy
from tilescope.runs.request import DEFAULT_MIN_PCC
from tilescope.views.kit import markup
from tilescope.views.kit.columns import Column
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.shell import overrides
from tilescope.views.tabs.error_plots import ErrorPlots
from tilescope.views.tabs.op_table import OpTable
from tilescope.views.view import View

_SCOPES = {"accumulated": "", "op alone": "_alone"}
_SCOPE_TIPS = {
    "": "with the error of earlier ops included",
    "_alone": "of this op alone, on reference inputs",
}


@functools.cache
def columns(suffix: str, floor: float, overflowed: bool) -> tuple[Column, ...]:
    """A count of non-finite values that is zero throughout goes after the formats, to leave them in sight."""

    def below_floor(row: pd.Series) -> str:
        return "bad" if row[f"pcc{suffix}"] < floor else ""

    scope = _SCOPE_TIPS[suffix]
    non_finite = Column(
        f"non_finite{suffix}",
        "Inf, NaN",
        tip="Values that are not finite where the reference's are",
        tone=lambda row: "bad" if row[f"non_finite{suffix}"] else "muted",
    )
    return (
        Column("name", "Op", keep_end=True, max_width=200),
        Column(f"pcc{suffix}", "PCC", wording.pcc, f"PCC against float32, {scope}", tone=below_floor),
        Column(f"rel_rms{suffix}", "Error", wording.percent, f"Relative RMS error, {scope}", bar=True),
        Column(f"gain{suffix}", "Gain", "{:.3f}".format, "Slope against the reference. PCC cannot see it"),
        *([non_finite] if overflowed else []),
        Column("out_format", "Output"),
        Column("weight_format", "Weights"),
        Column("fidelity", "Fidelity"),
        Column("fp32_dest", "Dest", functools.partial(overrides.write, "fp32_dest"), "Accumulator width"),
        *([] if overflowed else [non_finite]),
        Column("in_formats", "Inputs"),
        Column("intermed_format", "Intermediate"),
        Column("acc_format", "Accumulator"),
        Column("type", "Type", wording.op_type),
        Column("in_shapes", "Input shapes", wording.shape),
        Column("out_shape", "Output shape", wording.shape),
    )


class Precision(View):
    watches = ("report", "op", *overrides.WATCHES)

    remembers = ("scope",)

    scope = param.Selector(objects=list(_SCOPES))

    def build(self) -> Viewable:
        handlers = {"scope": lambda scope: self.param.update(scope=scope), "select": self.bench.select}
        self.table = OpTable(self.bench, "precision", handlers)
        self.plots = ErrorPlots(self.bench)
        self._empty = Html(self.bench, sizing_mode="stretch_both")
        self._empty.set(
            markup.empty(
                "No formats or accuracy to show",
                "Compile a model on the golden device to see each op's error against float32. A netlist, "
                "an `amp_settings.json` or a TT-NN profile gives the formats alone.",
            )
        )
        self._body = row(self.table.root, self.plots.root, fill=True)
        self.param.watch(self.refresh, "scope")
        return column(self._empty, self._body, fill=True)

    def update(self) -> None:
        ops, run = self.bench.ops, self.bench.current
        has_data = bool(ops[["out_format", "fidelity", "pcc"]].notna().any(axis=None))
        self._empty.visible, self._body.visible = not has_data, has_data
        floor = run.request.min_pcc if run else DEFAULT_MIN_PCC
        both = "pcc_alone" in ops and ops["pcc_alone"].notna().any()
        caption = [both and markup.segments(_SCOPES, self.scope, "scope"), self._first_to_diverge(floor)]
        overflowed = bool((ops.filter(like="non_finite").astype(float) > 0).any(axis=None))
        self.table.update(columns(_SCOPES[self.scope] if both else "", floor, overflowed), caption=caption)
        self.plots.update()

    def _first_to_diverge(self, floor: float) -> Markup | None:
        ops, verified = self.bench.ops, self.bench.report.part(Accuracy)
        pcc = pd.to_numeric(ops["pcc"])
        if not pcc.notna().any():
            return None
        first = verified.first_divergence if verified else next(iter(ops.loc[pcc < floor, "name"]), None)
        if first is None:
            return h("span.nowrap", "No op diverges")
        return markup.button("First to diverge", "select", first, title=first)
