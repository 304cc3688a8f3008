"""The Propagation tab: nvFuser's steps as a list and a graph, and how a tensor got its sharding."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import pandas as pd
import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.readers.nvfuser.propagation import Fusion, Propagation, Trail
from tilescope.readers.nvfuser.steps import SHARDING, ScheduleStep
from tilescope.views.kit import markup
from tilescope.views.kit.columns import Column
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.kit.table import Table
from tilescope.views.tabs import propagation_graph
from tilescope.views.view import View

_DRAWN_STEPS = 400
_TOLD_STEPS = 30
COLUMNS = (
    Column("step", "Step", wording.whole),
    Column("source", "Source"),
    Column("target", "Target"),
    Column("direction", "Direction", tip="Forward and P2C go from producer to consumer"),
    Column(
        "permitted",
        "Permitted types",
        propagation_graph.short_types,
        tip="What may be carried over, which need not be what was",
    ),
    Column(
        "effect",
        "Effect",
        tip="A sharding step's effect shows only when its target is printed again",
        tone=lambda step: {"no result": "bad", "no change": "muted", "skipped": "muted"}.get(
            step["effect"], ""
        ),
    ),
    Column("position", "Position", wording.whole, tip="How many leading loop axes match afterwards"),
    Column("kind", "Kind"),
    Column("line", "Log line", wording.whole),
)


class PropagationView(View):
    fusion = param.Integer(1)
    tensor = param.String(None, allow_None=True)
    step = param.Integer(None, allow_None=True)

    def build(self) -> Viewable:
        handlers = {
            "fusion": lambda number: self.param.update(fusion=int(number), tensor=None, step=None),
            "tensor": lambda name: self.param.update(tensor=name or None, step=None),
            "step": lambda number: self.param.update(step=int(number)),
        }
        look: dict[str, Any] = {"sizing_mode": "stretch_both", "css": "propagation.css"}
        self.graph = Html(self.bench, handlers, css_classes=["propagation-graph"], **look)
        self.answer = Html(self.bench, handlers, css_classes=["propagation-answer"], **look)
        self.table = Table(self.bench, "propagation", key="step", on_pick=self._pick)
        self._listed: Fusion | None = None
        self.param.watch(self.refresh, ["fusion", "tensor", "step"])
        top = row(
            column(self.graph, fill=True, min_width="0"),
            column(self.answer, fill=True, flex="0 0 340px"),
            fill=True,
            flex="3 1 0",
            min_height="220px",
        )
        return column(top, column(self.table.root, fill=True, flex="2 1 0", min_height="200px"), fill=True)

    def update(self) -> None:
        propagation = self.bench.report.part(Propagation)
        if propagation is None:
            return
        fusions = propagation.fusions
        fusion = fusions[self.fusion - 1 if self.fusion <= len(fusions) else 0]
        name = self.tensor if self.tensor in fusion.tensors else None
        trails = fusion.explain(name) if name else []
        lit = {number for trail in trails for number in trail.steps} | {self.step or 0}
        self.graph.set(self._graph(fusions, fusion, name, lit))
        self.answer.set(h("div.card.stack.scroll", self._answer(fusion, name, trails)))
        if fusion is not self._listed:
            self._listed, steps = fusion, propagation.table()
            self.table.show(steps[steps["fusion"] == fusion.number], COLUMNS)
        self.table.select(self.step)

    def _pick(self, step: pd.Series) -> None:
        self.param.update(tensor=step["target"], step=int(step["step"]))

    def _graph(self, fusions: Sequence[Fusion], fusion: Fusion, name: str | None, lit: set[int]) -> Markup:
        wanted = dict.fromkeys([*sorted(lit & fusion.steps.keys(), reverse=True), *fusion.steps])
        drawn = {number: fusion.steps[number] for number in sorted(itertools.islice(wanted, _DRAWN_STEPS))}
        titles = {
            each.number: f"Fusion {each.number} of {len(fusions)}, {wording.count(len(each.steps), 'step')}"
            for each in fusions
        }
        names = {"": "Choose a tensor"} | {n: n for n in sorted(fusion.tensors, key=lambda n: (len(n), n))}
        key = "Numbers are steps. Dashed: changed nothing. DIDx: deviceIdx.x. r: reduced. ?: unconfirmed."
        if len(drawn) < len(fusion.steps):
            key = f"Only {len(drawn)} steps are drawn. Choose a tensor to see its own."
        inferred = "nvFuser does not mark where a fusion ends. It is inferred from names being used afresh."
        return h(
            "div.frame",
            h(
                "div.row",
                len(fusions) > 1 and markup.select("Fusion", titles, fusion.number, "fusion", title=inferred),
                markup.select("Tensor", names, name or "", "tensor"),
            ),
            h("div.card.canvas", propagation_graph.graph(fusion, drawn, name, lit)),
            h("p.muted.small", key),
        )

    def _answer(self, fusion: Fusion, name: str | None, trails: Sequence[Trail]) -> list[Any]:
        if name is None:
            return [markup.empty("How did a tensor get its sharding?", "Click a tensor or a step.")]
        told: list[Any] = [h("h2", f"How {name} got its sharding")]
        tensor = fusion.tensors[name]
        if tensor.reduced:
            told.append(h("p", f"It is reduced over {', '.join(tensor.reduced)}."))
        elif trails and not tensor.sharding and all(trail.confirmed for trail in trails):
            told.append(h("p", f"{name} is not sharded."))
        for trail in trails:
            told.append(h("p", str(trail)))
            told.append(h("div.stack.tight", (_link(fusion, n) for n in trail.steps[-_TOLD_STEPS:])))
        if not all(trail.confirmed for trail in trails):
            told.append(h("p.muted.small", "A step allowed it, but the log does not show the outcome."))
        if not trails:
            told.append(h("p", f"{name} is not sharded, and no step in this log changed it."))
        if self.step in fusion.steps:
            return [*told, _details(self.step, fusion.steps[self.step])]
        return [*told, _printed("Last printed as", tensor.text)]


def _link(fusion: Fusion, number: int) -> Markup:
    step = fusion.steps[number]
    label = f"Step {number}: {step.source.name} → {step.target.name}, {step.direction}"
    return markup.button(label, "step", number, kind="link")


def _details(number: int, step: ScheduleStep) -> list[Any]:
    return [
        h("h2", f"Step {number}, at line {step.line:,}"),
        _printed("Source", step.source.text),
        _printed("Target before", step.target.text),
        step.result and _printed("Target after", step.result.text),
        step.kind == SHARDING and _printed("Permitted", ", ".join(step.permitted) or "none"),
        step.outcome == "skipped" and h("p", "Skipped, since the target matched already."),
        step.outcome == "no result" and h("p.bad", "No result: the replay threw, or the log is cut off."),
    ]


def _printed(title: str, text: str) -> Markup:
    return h("div", h("h3", title), h("p.tensor-text", text))
