"""The graphs that a report holds: its own, and one for each stage of the compile."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from tilescope.model.graph import GraphOp, Stages
from tilescope.model.report import Report
from tilescope.readers.stages import module_of_layer

_COLUMNS = (
    *("op_key", "name", "type", "out_shape", "module", "layer", "origin", "part_names", "host"),
    *("out_format", "weight_format", "fidelity", "grid", "epoch", "source"),
)


def has_graph(report: Report) -> bool:
    return len(report.edges) > 0 or report.part(Stages) is not None


def graph_ops(report: Report) -> list[GraphOp]:
    """The report's own ops, each after those that it reads, and otherwise in the order of the table."""
    ops = report.ops if "op_key" in report.ops else report.ops.assign(op_key=report.ops["name"])
    rows = {row["op_key"]: row for row in ops.filter(_COLUMNS).to_dict("records")}
    inputs: dict[str, dict[str, None]] = defaultdict(dict)
    for producer, consumer in zip(report.edges["producer"], report.edges["consumer"], strict=True):
        if producer in rows and producer != consumer:
            inputs[consumer][producer] = None
    return [_op(rows[key], tuple(inputs[key])) for key in _producers_first(list(rows), inputs)]


def stages_of(report: Report) -> dict[str, Sequence[GraphOp]]:
    """The ops after each stage, in order. Of the dumps of several models, those of the netlist on show."""
    parts = [part for part in report.parts if isinstance(part, Stages)]
    if not parts:
        return {}
    files = {path.name for path in report.sources}
    part = next((each for each in parts if f"{each.model}_netlist.yaml" in files), parts[0])
    stages = dict(part.read())
    if part.placing_stage and report.fills("epoch"):
        stages[part.placing_stage] = graph_ops(report)
    return stages


def _producers_first(keys: list[str], inputs: Mapping[str, Mapping[str, None]]) -> list[str]:
    """A training graph has loops. Those are cut where they are first met."""
    order: list[str] = []
    seen: set[str] = set()
    waiting = [(key, False) for key in reversed(keys)]
    while waiting:
        key, is_ready = waiting.pop()
        if is_ready:
            order.append(key)
        elif key not in seen:
            seen.add(key)
            waiting += [(key, True), *((source, False) for source in reversed(list(inputs[key])))]
    return order


def _op(row: Mapping[str, Any], inputs: tuple[str, ...]) -> GraphOp:
    def text(column: str) -> str | None:
        value = row.get(column)
        return value if isinstance(value, str) else None

    def items(column: str) -> tuple[Any, ...]:
        return tuple(row[column]) if isinstance(row.get(column), tuple | list) else ()

    return GraphOp(
        row["op_key"],
        text("type") or "",
        inputs,
        items("out_shape") or None,
        module=text("module") or module_of_layer(text("layer") or ""),
        origin=items("origin"),
        parts=items("part_names"),
        host=row.get("host") is True,
        out_format=text("out_format"),
        weight_format=text("weight_format"),
        fidelity=text("fidelity"),
        grid=text("grid"),
        epoch=None if pd.isna(row.get("epoch")) else int(row["epoch"]),
        source=text("source") or "",
        other_name=row["name"],
    )
