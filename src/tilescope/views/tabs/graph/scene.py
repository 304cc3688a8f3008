"""One stage of one report, with all that the Graph tab works out about it. It is made on a thread."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import pandas as pd
from markupsafe import Markup

from tilescope import wording
from tilescope.analysis.graph import changes, folding
from tilescope.analysis.graph.ops import graph_ops, stages_of
from tilescope.errors import InputError
from tilescope.model.graph import GraphOp
from tilescope.model.report import Report
from tilescope.views.kit import markup, theme
from tilescope.views.kit.columns import known
from tilescope.views.shell.colouring import BY_OP, Colouring

RESULT = "result"
SIGNS = {changes.ADDED: "+", changes.CHANGED: "~", changes.REMOVED: "−"}
_CHANGE_COLOURS = {changes.ADDED: theme.SKY, changes.CHANGED: theme.ORANGE}


class Paint(NamedTuple):
    fill: str | None = None
    note: str = ""
    shares: Sequence[tuple[str, int]] = ()
    """Of a fold, how many of its ops have each colour."""


class Graphs:
    """A report's own graph, and those of its stages."""

    def __init__(self, report: Report) -> None:
        self.report, self.result, self.complaint = report, graph_ops(report), ""
        try:
            self.stages = stages_of(report)
        except InputError as error:  # The result can still be drawn.
            self.stages, self.complaint = {}, str(error)
        if self.result or not self.stages:
            self.stages[RESULT] = self.result
        self._scenes: dict[tuple[str, str], GraphScene] = {}

    def scene(self, stage: str, way: str) -> GraphScene:
        """A stage or a way to fold that this report lacks gives way to the usual one."""
        stage = stage if stage in self.stages else list(self.stages)[-1]
        if (stage, way) not in self._scenes:
            self._scenes[stage, way] = GraphScene(self, stage, way)
        return self._scenes[stage, way]

    @cached_property
    def colouring(self) -> Colouring:
        """On the grid's scales, but with a row for each op, since an op need not be on any core."""
        ops = self.report.ops
        each_op = pd.DataFrame({"op": ops["name"].to_numpy()}, index=ops.get("op_key", ops["name"]))
        colouring = Colouring(replace(self.report, cores=each_op))
        colouring.take_scales(Colouring(self.report))
        return colouring


class GraphScene:
    def __init__(self, graphs: Graphs, stage: str, way: str) -> None:
        self.graphs, self.stage, self.ops = graphs, stage, graphs.stages[stage]
        self.ways = folding.ways_to_fold(self.ops)
        self.way = way if way in self.ways else self.ways[0]
        self.root = folding.fold(self.ops, self.way)
        self.changes: list[changes.OpChange] = []
        self.summary = f"{wording.count(len(self.ops), 'op')}, in the first graph that was recorded"
        names = list(graphs.stages)
        if not self.is_result and (at := names.index(stage)):
            before = graphs.stages[names[at - 1]]
            self.changes = changes.changes(before, self.ops)
            self.summary = changes.summary(before, self.ops, self.changes)
        self._change_of = {row.op.key: row for row in self.changes}
        name_of = {op.key: op.name for op in graphs.result}
        self.final_names = {
            key: [name_of[each] for each in found]
            for key, found in changes.successors(self.ops, graphs.result).items()
        }
        """For each op, the names of the result's ops that do its work. The selection is one of those."""

    @property
    def is_result(self) -> bool:
        return self.stage == RESULT

    def keys_of(self, selected: str | None) -> list[str]:
        return [key for key, names in self.final_names.items() if selected in names]

    def detail(self, op: GraphOp) -> str:
        row = self._change_of.get(op.key)
        return row.sentence if row else ""

    def paint(self, box: folding.Box, mode: str) -> Paint:
        if not self.is_result:
            return self._paint_by_change(box)
        colouring = self.graphs.colouring
        if mode == BY_OP:
            fills = Counter(colouring.type_colours.get(op.type, theme.UNKNOWN) for op in box.ops)
            is_one_op = isinstance(box, folding.Leaf)
            return Paint(next(iter(fills))) if is_one_op else Paint(shares=sorted(fills.items()))
        values = colouring.values[mode]
        measured = [op.key for op in box.ops if known(values.at[op.key])]
        if not measured:
            return Paint()
        worst = max(measured, key=values.at.__getitem__)
        text = colouring.fields[mode].write(values.at[worst])
        return Paint(
            colouring.colour(mode, worst), text if isinstance(box, folding.Leaf) else f"up to {text}"
        )

    def _paint_by_change(self, box: folding.Box) -> Paint:
        kinds = Counter(self._change_of[op.key].change for op in box.ops if op.key in self._change_of)
        if isinstance(box, folding.Leaf):
            return next((Paint(_CHANGE_COLOURS[kind], f"{SIGNS[kind]} {kind}") for kind in kinds), Paint())
        note = " ".join(f"{SIGNS[kind]}{kinds[kind]:,}" for kind in _CHANGE_COLOURS if kinds[kind])
        return Paint(note=note, shares=[(colour, kinds[kind]) for kind, colour in _CHANGE_COLOURS.items()])

    def legend(self, mode: str) -> Markup:
        if self.is_result:
            colouring = self.graphs.colouring
            return colouring.legend(mode, colouring.report.cores)
        return markup.legend({f"{SIGNS[kind]} {kind}": colour for kind, colour in _CHANGE_COLOURS.items()})
