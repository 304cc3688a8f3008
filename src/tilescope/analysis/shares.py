"""Where the time goes: by op type, and by the advice that applies."""

from __future__ import annotations

import pandas as pd

from tilescope.model.report import Report


def time_column(report: Report) -> str | None:
    """The best measure of time that the ops have."""
    return next(filter(report.fills, ("duration_us", "limiter_cycles", "cycles")), None)


def shares_by_type(ops: pd.DataFrame, time: str) -> pd.DataFrame:
    """For each `type` that takes time, largest first: its `time`, number of `ops`, and `share` of 1."""
    # Where a row is the median of many calls, or holds other rows, its time cannot be added up.
    amounts = ops["total_us" if time == "duration_us" and "total_us" in ops else time].astype(float)
    totals = amounts.groupby(ops["type"]).agg(time="sum", ops="size").reset_index()
    totals = totals[totals["time"] > 0].sort_values("time", ascending=False, kind="stable", ignore_index=True)
    return totals.assign(share=totals["time"] / totals["time"].sum())


def shares_by_advice(ops: pd.DataFrame, time: str) -> pd.DataFrame:
    """The same for each `advice`, with its `items` and the `slowest` op that it applies to."""
    advised = ops.reindex(columns=["name", time, "advice", "advice_items"]).dropna(subset="advice")
    groups = advised.sort_values(time, ascending=False).groupby("advice", as_index=False)
    totals = groups.agg(
        time=(time, "sum"), ops=("name", "size"), slowest=("name", "first"), items=("advice_items", "first")
    )
    totals = totals.sort_values("time", ascending=False, kind="stable", ignore_index=True)
    return totals.assign(share=totals["time"] / (ops[time].sum() or 1))
