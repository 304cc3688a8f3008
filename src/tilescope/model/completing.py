"""Work out what a reader need not state: op keys, normalised columns, edges, and problems from findings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from tilescope.chips.formats import format_name
from tilescope.model.report import Report
from tilescope.model.schema import NORMALISED
from tilescope.model.status import PROBLEM_OF_VERDICT, ProblemKind


def with_shared_keys(reports: Sequence[Report]) -> list[Report]:
    """Give each op a key of its own, and one name in all the reports.

    An op with no key takes that of the op with its name in a report that states keys, or else its name.
    """
    stated = [report.ops for report in reports if "op_key" in report.ops and len(reports) > 1]
    keys = {
        name: key
        for ops in stated[::-1]
        for name, key in zip(_unique(ops["name"]), ops["op_key"], strict=True)
    }
    names = {key: name for ops in stated[::-1] for name, key in zip(ops["name"], ops["op_key"], strict=True)}
    keyed = []
    for report in reports:
        ops, cores = report.ops, report.cores
        if len(ops):
            own = _unique(ops["name"])
            by_name = own.map(lambda name: keys.get(name, name)) if keys else own
            ops = ops.assign(
                op_key=_unique(ops["op_key"].combine_first(by_name)) if "op_key" in ops else by_name
            )
        if len(ops) and len(stated) > 1:
            shared = [names.get(key, name) for key, name in zip(ops["op_key"], ops["name"], strict=True)]
            renamed = {old: new for old, new in zip(ops["name"], shared, strict=True) if old != new}
            cores = cores.assign(op=cores["op"].astype(object).replace(renamed)) if renamed else cores
            ops = ops.assign(name=shared)
        keyed.append(replace(report, ops=ops, cores=cores))
    return keyed


def _unique(names: pd.Series) -> pd.Series:
    """The second of a name becomes `name#2`, and so on."""
    while not names.is_unique:
        number = names.groupby(names, dropna=False).cumcount() + 1
        names = names.mask(number > 1, names.map(str) + "#" + number.astype(str))
    return names


def completed(report: Report) -> Report:
    """With the normalised columns, and a problem for each finding that has none."""
    ops = report.ops.copy(deep=False)
    for spelt, normalised in NORMALISED.items():
        if spelt in ops and normalised not in ops:
            ops[normalised] = ops[spelt].map(
                {name: format_name(name) for name in ops[spelt].dropna().unique()}
            )
    if "fused_parts" in ops and "part_names" not in ops:
        ops["part_names"] = ops["fused_parts"]
    if "in_formats" in ops and "in_dtypes" not in ops:  # A plug-in may give only the text.
        ops["in_dtypes"] = ops["in_formats"].map(
            lambda text: tuple(str(text).split(", ")), na_action="ignore"
        )
    report = replace(report, ops=ops, findings=list(report.findings))
    # The findings come most important first, so the verdict is about the first.
    kind = PROBLEM_OF_VERDICT.get(report.verdict or "", ProblemKind.OTHER)
    for at, finding in enumerate(dict.fromkeys(report.findings)):
        if finding not in report.problems["message"].to_numpy():
            report.add_problem(ProblemKind.OTHER if at else kind, finding)
    return report


def edges_from_inputs(ops: pd.DataFrame, stated: pd.DataFrame) -> pd.DataFrame:
    """The stated edges, and one for each of the `inputs` of an op that has none."""
    if "inputs" not in ops:
        return stated
    keys = dict(zip(ops["name"].tolist(), ops["op_key"].tolist(), strict=True))
    with_edges = set(stated["consumer"].tolist())
    readers = ops[["op_key", "inputs"]].dropna(subset="inputs")
    rows = [
        {"producer": keys.get(producer, producer), "consumer": consumer}
        for consumer, producers in readers.to_numpy()
        if consumer not in with_edges
        for producer in producers
    ]
    return pd.concat([stated, pd.DataFrame(rows)], ignore_index=True) if rows else stated
