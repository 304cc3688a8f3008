"""What an op reads from and what reads from it."""

from __future__ import annotations

import pandas as pd

from tilescope.model.report import Report


def neighbours(report: Report, op: str) -> pd.DataFrame:
    """A row for each, producers first: its `name`, and its `role`, which is producer or consumer."""
    ops, edges = report.ops, report.edges
    rows = []
    if len(edges):
        names, own = dict(zip(ops["op_key"], ops["name"], strict=True)), ops.loc[ops["name"] == op, "op_key"]
        for role, own_end in (("producer", "consumer"), ("consumer", "producer")):
            rows += [
                (names.get(key, key), role) for key in edges.loc[edges[own_end].isin(own), role].unique()
            ]
    return pd.DataFrame(rows, columns=["name", "role"])
