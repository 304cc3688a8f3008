"""Which launch of a device log is which op of a profile of the same run."""

from __future__ import annotations

import functools

import pandas as pd

from tilescope.inside_ops.zones.log import ZoneLog
from tilescope.model.report import Report

_TOLERANCE = 0.02
"""Ids start again in every run. An op whose time differs by more than this share is of another."""


def launch_names(report: Report, log: ZoneLog) -> dict[int, str]:
    """The op of each launch that has one."""
    if not report.fills("call_count"):
        return {}
    ops = (
        report.ops[["name", "call_count", "duration_us"]]
        .dropna()
        .astype({"call_count": int, "duration_us": float})
    )
    launches = log.launch_table[["launch", "call_count", "duration_us"]].dropna().astype({"call_count": int})
    # Replays of a trace share an id, so the nearest time tells them apart.
    by_time = functools.partial(pd.DataFrame.sort_values, by="duration_us")
    met = pd.merge_asof(
        by_time(ops),
        by_time(launches.assign(launch_us=launches["duration_us"])),
        on="duration_us",
        by="call_count",
        direction="nearest",
    )
    met = met[(met["launch_us"] - met["duration_us"]).abs() <= _TOLERANCE * met["duration_us"]]
    return dict(zip(met["launch"].astype(int), met["name"], strict=True))
