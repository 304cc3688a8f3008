"""The Layers tab: what each layer would cost at a format, and the rules that give modules their formats."""

from __future__ import annotations

from typing import Any

import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.analysis.modules import module_of
from tilescope.analysis.sensitivity import pattern_of_cell
from tilescope.io.export import to_csv
from tilescope.runs.sensitivity import FORMATS, TENSORS, SensitivityMap
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import beside_or_above, column
from tilescope.views.kit.markup import h
from tilescope.views.tabs.layers.heat_map import heat_map
from tilescope.views.tabs.layers.rules import RuleEditor
from tilescope.views.view import View

_POLL_S = 0.5


class Layers(View):
    watches = ("report", "op", "maps")
    remembers = ("data_format", "of")

    data_format = param.Selector(objects=list(FORMATS), default="Bfp4_b")
    of = param.Selector(objects=list(TENSORS))

    def build(self) -> Viewable:
        self.rules = RuleEditor(self.bench)
        handlers = {
            "format": lambda name: self.param.update(data_format=name),
            "of": lambda of: self.param.update(of=of),
            "start": lambda _: self.bench.start_map(self.data_format, self.of),
            "stop": lambda _: self.bench.cancel_maps(),
            "export": self._export,
            "cell": self._choose_cell,
            "pattern": lambda pattern: self.rules.param.update(pattern=pattern),
        }
        self.toolbar = Html(self.bench, handlers)
        self.map = Html(
            self.bench, handlers, css="layers.css", sizing_mode="stretch_both", css_classes=["layers"]
        )
        self._side = column(self.rules.root, fill=True, flex="0 0 clamp(262px, 29%, 380px)")
        left = column(self.toolbar, self.map, fill=True, gap=6, min_width="0", min_height="0")
        self.param.watch(self.refresh, ["data_format", "of"])
        return beside_or_above(left, self._side)

    def update(self) -> None:
        self._side.visible = self.bench.can_map
        if not self.bench.can_map:
            self.toolbar.set()
            self.map.set(markup.empty("No layers to show", "Compile a model on the golden device."))
            return
        found = self._on_show()
        at_work = next((each for each in self.bench.maps if not each.has_ended), None)
        self.toolbar.set(self._controls(found, at_work))
        if found and found.counts[1]:
            parts = heat_map(found.table, self.bench.op and module_of(self.bench.ops, self.bench.op))
            self.map.set(h("div.scroll.stack", h("p.muted.small", found.basis), parts))
        else:
            self.map.set(
                markup.empty(
                    "Which layers can take a narrower format?",
                    f"The map rounds the {self.of} of one module at a time to {self.data_format}, and shows "
                    "the error that this alone leaves in the model's output.",
                    "Each cell runs the rest of the model once, so a small decoder takes a minute or two.",
                )
            )
        if at_work:
            self.later(_POLL_S, self.refresh)

    def _on_show(self) -> SensitivityMap | None:
        found: SensitivityMap | None = self.bench.map_on_show(self.data_format, self.of)
        return found

    def _controls(self, found: SensitivityMap | None, at_work: SensitivityMap | None) -> Markup:
        done, total = found.counts if found else (0, 0)
        state: list[Any] = [markup.button("Make the map", "start", kind="primary")]
        if at_work:
            state = _progress(at_work, is_on_show=at_work is found)
        elif done < total:
            state.append(h("span.warn", f"Stopped at {done:,} of {total:,}"))
        elif total:
            state = [h("span.grow"), markup.button("Export CSV", "export")]
        formats = markup.field("at", markup.select("Format", FORMATS, self.data_format, "format"))
        return h("div.row.wrap", markup.segments(TENSORS, self.of, "of"), formats, state)

    def _choose_cell(self, number: str) -> None:
        """Select the cell's op, and start a rule for its module."""
        found, ops = self._on_show(), self.bench.ops
        if found is None or int(number) >= found.counts[1]:
            return
        op = found.table.at[int(number), "op"]
        holds_it = ops["part_names"].map(lambda parts: isinstance(parts, tuple) and op in parts)
        self.bench.select(next(iter(ops.loc[(ops["name"] == op) | holds_it, "name"]), None))
        self.rules.pattern = pattern_of_cell(found.table, int(number))

    def _export(self, _: str) -> None:
        if found := self._on_show():
            self.toolbar.download(f"sensitivity-{found.of}-{found.data_format}.csv", to_csv(found.table))


def _progress(at_work: SensitivityMap, *, is_on_show: bool) -> list[Any]:
    done, total = at_work.counts
    which = "" if is_on_show else f"The {at_work.of} of run {at_work.run.id} at {at_work.data_format}: "
    return [
        h("div.grow", markup.meter(done / total if total else None), style="min-width: 60px"),
        h("span.muted.nowrap", which, f"{done:,} of {total:,}" if total else "Loading the model"),
        markup.button("Cancel the map", "stop"),
    ]
