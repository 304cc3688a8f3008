"""Where to look first: the worst ops, the worst core, and the first op that diverges."""

from __future__ import annotations

import pandas as pd

from tilescope.accuracy.file import Accuracy
from tilescope.errors import InputError
from tilescope.model.report import Report
from tilescope.model.schema import op_field

_EXTREMES = {
    "rel_rms": "Largest error",
    "rel_rms_alone": "Largest own error",
    "limiter_cycles": "Slowest",
    "duration_us": "Longest",
    "gap_us": "Longest gap",
    "l1_bytes": "Fullest L1",
}
_POSITIONS = ("id", "epoch", "device")


def extremes(report: Report) -> pd.DataFrame:
    """For each known cost: a `title`, the `column`, its largest `value`, and the `ops` at it."""
    rows = []
    for column, title in _EXTREMES.items():
        values = _numbers(report.ops.get(column, pd.Series()))
        if (largest := values.max()) > 0:
            rows.append((title, column, largest, tuple(report.ops.loc[values == largest, "name"])))
    return pd.DataFrame(rows, columns=["title", "column", "value", "ops"])


def most_sensitive(report: Report, most: int = 3) -> pd.DataFrame:
    """The modules whose ops err most on exact inputs: each `module`, its worst `op`, and `rel_rms_alone`."""
    columns = ["module", "name", "rel_rms_alone"]
    ops = report.ops.reindex(columns=columns).dropna()
    ops = ops[ops["rel_rms_alone"] > 0].sort_values("rel_rms_alone", ascending=False, kind="stable")
    return ops.drop_duplicates("module").head(most).rename(columns={"name": "op"}).reset_index(drop=True)


def worst_first(ops: pd.DataFrame, column: str) -> pd.DataFrame:
    """The ops, with the worst value first. Texts and positions go in their own order."""
    samples = {name: ops[name].dropna().iloc[0] for name in ops if ops[name].notna().any()}
    sortable = [name for name, sample in samples.items() if pd.api.types.is_scalar(sample)]
    if column not in sortable:
        raise InputError(f"These ops cannot be sorted by {column!r}. Choose from: {', '.join(sortable)}.")
    rising = op_field(column).better == "higher" or column in _POSITIONS or isinstance(samples[column], str)
    return ops.sort_values(column, ascending=rising, kind="stable")


def core_values(report: Report, column: str) -> pd.Series:
    """For each row of the core table its own value, or else its op's. Empty if no op or core has one."""
    cores = report.cores
    values = _numbers(cores.get(column, pd.Series()))
    if report.fills(column):
        # A long profile has millions of cores, so each op is looked up once.
        op_of_core, names = pd.factorize(cores["op"], use_na_sentinel=False)
        by_op = _numbers(report.ops.drop_duplicates("name").set_index("name")[column]).reindex(names)
        of_ops = pd.Series(by_op.to_numpy()[op_of_core], index=cores.index)
        values = values.fillna(of_ops) if len(values) else of_ops
    return values if values.notna().any() else values.iloc[:0]


def worst_core(report: Report, column: str) -> pd.Series | None:
    """The row of the core table, in any epoch, that has the worst value."""
    values = core_values(report, column)
    if values.empty:
        return None
    return report.cores.loc[values.idxmin() if op_field(column).better == "higher" else values.idxmax()]


def first_divergence(report: Report, min_pcc: float) -> str | None:
    """The op that a verification named as the first to go wrong, or else the first below `min_pcc`."""
    if verified := report.part(Accuracy):
        return verified.first_divergence
    return next(iter(report.ops.loc[_numbers(report.ops["pcc"]) < min_pcc, "name"]), None)


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").astype(float)
