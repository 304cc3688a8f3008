"""What the Graph tab shows, as tables."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from tilescope.analysis.graph import folding
from tilescope.analysis.graph.changes import changes
from tilescope.analysis.graph.ops import graph_ops, has_graph, stages_of
from tilescope.errors import InputError
from tilescope.model.graph import GraphOp
from tilescope.model.module_paths import is_within
from tilescope.model.report import Report
from tilescope.wording import listing, some_of

NO_GRAPH = (
    "Compile a model, run a TT-NN program, or open a netlist, a graph capture, MLIR or PyBuda's `.buda` "
    "dumps. A profile does not say which op reads which."
)
_MEASURES = ("limiter_cycles", "duration_us", "l1_bytes", "rel_rms", "rel_rms_alone")


def box_table(
    report: Report, fold_by: str | None, opened: Sequence[str] | None, stage: str | None
) -> pd.DataFrame:
    if not has_graph(report):
        raise InputError(f"There is no graph in these files. {NO_GRAPH}")
    is_result = stage is None and not report.ops.empty
    root = folding.fold(graph_ops(report) if is_result else _ops_after(stage, stages_of(report)), fold_by)
    boxes = folding.in_sight(root, folding.first_opened(root) if opened is None else _matching(root, opened))
    reads = defaultdict(list)
    for producer, consumer in folding.links(boxes):
        reads[consumer].append(producer.name)
    rows = [
        (box.name, "fold" if isinstance(box, folding.Fold) else "op", len(box.ops), tuple(reads[box]))
        for box in boxes
    ]
    table = pd.DataFrame(rows, columns=["name", "kind", "ops", "reads"])
    if is_result:
        row_of = {op.key: row for row, box in enumerate(boxes) for op in box.ops}
        measures = report.ops[[name for name in _MEASURES if report.fills(name)]].astype(float)
        table = table.join(measures.groupby(report.ops["op_key"].map(row_of)).max())
    return table


def change_table(report: Report) -> pd.DataFrame:
    stages = _required(stages_of(report))
    rows = [
        (stage, row.op.name, row.op.type, row.op.module or None, row.change, row.detail, row.related)
        for (_, before), (stage, after) in itertools.pairwise(stages.items())
        for row in changes(before, after)
    ]
    return pd.DataFrame(rows, columns=["stage", "op", "type", "module", "change", "detail", "related"])


def _required(stages: Mapping[str, Sequence[GraphOp]]) -> Mapping[str, Sequence[GraphOp]]:
    if not stages:
        raise InputError(
            "No stages were recorded here. Compile the model again, or open PyBuda's buda_reports folder."
        )
    return stages


def _ops_after(stage: str | None, stages: Mapping[str, Sequence[GraphOp]]) -> Sequence[GraphOp]:
    names = list(_required(stages))
    if stage not in (None, *names):
        raise InputError(f"There is no stage {stage}. Choose {listing(names, 'or')}.")
    return stages[stage or names[-1]]


def _matching(root: folding.Fold, patterns: Sequence[str]) -> set[str]:
    """The folds that the patterns match, with those inside and around them."""
    folds, keys = list(root.folds()), set()
    for pattern in patterns:
        matched = [each for each in folds if is_within(each.name, pattern)]
        if folds and not matched:
            raise InputError(
                f"No fold matches {pattern}. They are {some_of([each.name for each in folds], 6)}."
            )
        keys |= {op.key for each in matched for op in each.ops}
    return folding.folds_around(root, keys)
