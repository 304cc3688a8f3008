"""The Precision tab: formats and error of each op, and how the error grows along the model."""

from __future__ import annotations

import functools
from dataclasses import replace

import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.analysis.extremes import first_divergence
from tilescope.analysis.modules import module_of
from tilescope.analysis.source_lines import has_calls
from tilescope.readers.program.blame import Blame
from tilescope.runs.request import DEFAULT_MIN_PCC
from tilescope.views.kit import markup
from tilescope.views.kit.columns import Column
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.shell import overrides, source
from tilescope.views.tabs.error_plots import ErrorPlots
from tilescope.views.tabs.op_table import OpTable, op_columns
from tilescope.views.view import View

_SCOPES = {"accumulated": "", "op alone": "_alone"}
_FORMATS = ("out_format", "weight_format", "fidelity", "fp32_dest")
_DETAILS = ("in_formats", "intermed_format", "acc_format", "type", "in_shapes", "out_shape")
_OF_CALLS = ("arithmetic", "l1_accumulate", "approximate", "out_layout", "out_memory", "shards", "source")


@functools.cache
def columns(
    suffix: str, floor: float, overflowed: bool, of_calls: bool = False, has_modules: bool = False
) -> tuple[Column, ...]:
    """A count of non-finite values that is zero throughout goes after the formats, to leave them in sight."""
    pcc, error, gain, non_finite = (name + suffix for name in ("pcc", "rel_rms", "gain", "non_finite"))
    middle = (non_finite, *_FORMATS) if overflowed else (*_FORMATS, non_finite)
    names: tuple[str, ...] = ("name", "module", pcc, error, gain, *middle, *_DETAILS)
    if of_calls:  # Their names are long, and what a user would override has to stay in sight.
        first = ("name", "error_share", error, "fidelity", "fp32_dest", "weight_format", pcc)
        names = tuple(dict.fromkeys([*first, *names, *_OF_CALLS]))
    tones = {
        pcc: lambda row: "bad" if row[pcc] < floor else "",
        non_finite: lambda row: "bad" if row[non_finite] else "muted",
    }
    # Beside its module, an op's name gives up some of its room.
    widths = {"name": 140} if has_modules else {}
    # The switch above the table says which scope is on show, so the titles need not.
    return tuple(
        replace(
            each,
            title=each.title.removesuffix(" alone"),
            tone=tones.get(each.name),
            max_width=widths.get(each.name, each.max_width),
        )
        for each in op_columns(*names)
    )


class Precision(View):
    watches = ("report", "op", "job", *overrides.WATCHES)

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
        self._blame = Html(self.bench, handlers, css_classes=["blame"])
        self._met: Blame | None = None
        self._body = row(self.table.root, self.plots.root, fill=True)
        self.param.watch(self.refresh, "scope")
        return column(self._empty, self._blame, self._body, fill=True, gap=4)

    def update(self) -> None:
        ops, run = self.bench.ops, self.bench.current
        has_data = self.bench.report.fills("out_format", "fidelity", "pcc")
        self._empty.visible, self._body.visible = not has_data, has_data
        floor = run.request.min_pcc if run else DEFAULT_MIN_PCC
        alone = self.bench.report.fills("pcc_alone")
        both = alone and self.bench.report.fills("pcc")
        suffix = _SCOPES[self.scope] if both else _SCOPES["op alone"] if alone else ""
        caption = [both and markup.segments(_SCOPES, self.scope, "scope"), self._first_to_diverge(floor)]
        if alone and not both:
            caption.append(h("span.muted", "Each op alone, on the reference's inputs"))
        overflowed = bool((ops.filter(like="non_finite").astype(float) > 0).any(axis=None))
        of_calls = has_calls(self.bench.report)
        has_modules = self.bench.report.fills("module")
        self.table.update(columns(suffix, floor, overflowed, of_calls, has_modules), caption=caption)
        self.plots.update()
        self._show_blame()

    def _show_blame(self) -> None:
        """A finding above the tabs may say the same already."""
        bench, blame = self.bench, self.bench.report.part(Blame)
        if blame and blame is not self._met and bench.op is None and bench.job is None:
            self._met = blame
            bench.select(blame.op)
        is_news = blame and not any(str(blame) in finding for finding in bench.report.findings)
        parts = [
            blame and is_news and h("div", h("b", blame.headline), " ", blame.why),
            source.changes_as_code(bench),
        ]
        self._blame.visible = any(parts)
        self._blame.set(h("div.stack.tight", [part for part in parts if part]))

    def _first_to_diverge(self, floor: float) -> Markup | None:
        if not self.bench.report.fills("pcc"):
            return None
        if blame := self.bench.report.part(Blame):
            return markup.button("Most to blame", "select", blame.op, title=blame.op)
        first = first_divergence(self.bench.report, floor)
        if first is None:
            return h("span.nowrap", "No op diverges")
        where = " in ".join(filter(None, (first, module_of(self.bench.ops, first))))
        return markup.button("First to diverge", "select", first, title=where)
