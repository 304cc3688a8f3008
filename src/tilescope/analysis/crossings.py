"""The edges that leave one chip for another."""

from __future__ import annotations

import pandas as pd

from tilescope.model.report import Report

_COLUMNS = ["epoch", "producer", "from_chip", "consumer", "to_chip"]


def chip_crossings(report: Report) -> pd.DataFrame:
    """A row for each `producer` on `from_chip` that feeds a `consumer` on `to_chip` in the same `epoch`.

    An op that is copied onto several chips feeds its own chip's copy of the consumer, which crosses nothing.
    """
    if report.edges.empty or report.cores["device"].nunique() < 2:
        return pd.DataFrame(columns=_COLUMNS)
    names = dict(zip(report.ops["op_key"], report.ops["name"], strict=True))
    places = report.cores[["op", "epoch", "device"]].dropna().drop_duplicates()
    places = places.astype({"op": object, "epoch": int, "device": int})
    edges = pd.DataFrame({end: report.edges[end].map(names) for end in ("producer", "consumer")})
    placed = (
        edges.drop_duplicates()
        .merge(places.rename(columns={"op": "producer", "device": "from_chip"}))
        .merge(places.rename(columns={"op": "consumer", "device": "to_chip"}))
    )
    is_local = placed["from_chip"] == placed["to_chip"]
    is_fed_locally = is_local.groupby([placed[name] for name in ("producer", "consumer", "to_chip")])
    return placed.loc[~is_fed_locally.transform("any").astype(bool), _COLUMNS].reset_index(drop=True)
