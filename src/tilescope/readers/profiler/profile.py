"""The choices that shape a profile, and the part of a report that remembers them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from tilescope.errors import InputError
from tilescope.readers.profiler.peaks import Peaks

GROUPINGS = ("type", "memory", "category")


@dataclass(frozen=True)
class ProfileOptions:
    arch: str | None = None
    ignore_signposts: bool = False
    start_signpost: str | None = None
    end_signpost: str | None = None
    merge_devices: bool = True
    like_tt_perf_report: bool = False

    @classmethod
    def from_choices(cls, choices: Mapping[str, Any]) -> ProfileOptions:
        return cls(**{f.name: choices[f.name] for f in fields(cls) if choices.get(f.name) is not None})


@dataclass(frozen=True, eq=False)
class Profile:
    options: ProfileOptions
    peaks: Peaks
    signposts: tuple[str, ...]
    """Distinct labels of the whole capture, in order."""
    chips: int
    ops: pd.DataFrame

    def stacked(self, by: str = "type") -> pd.DataFrame:
        """Device time by op type, by type and input 0's "memory", or by "category"; largest first.

        Gaps are left out. Unless devices are merged, each chip has its own rows and shares.
        """
        if by not in GROUPINGS:
            raise InputError(f"Ops are grouped by {' or '.join(GROUPINGS)}, not by {by!r}.")
        ops = self.ops[self.ops.category.notna()]
        if by == "category":
            group = ops.category
        else:
            group = ops["type"].map({code: code.split()[0] for code in ops["type"].unique()})
        if by == "memory":
            memory = ops.in_memory.map(lambda found: found[0] if found else None).astype("str")
            group += (" (in0:" + memory.str.lower().str.extract(r"([^_]+_[^_]+)$")[0] + ")").fillna("")
        table = pd.DataFrame(
            {
                "group": group,
                "device": None if self.options.merge_devices else ops.device,
                "category": ops.category,
                "time": ops.duration_us,
                "flops": ops.flops_pct,
                "weighted": ops.flops_pct * ops.duration_us,
                "weight": ops.duration_us.where(ops.flops_pct.notna()),
            }
        )
        stacked = table.groupby(["group", "device"], dropna=False, as_index=False).agg(
            category=("category", "first"),
            duration_us=("time", "sum"),
            calls=("time", "size"),
            **{f"flops_{name}_pct": ("flops", name) for name in ("min", "max", "mean", "std")},
        )
        pooled = table.groupby("group")[["weighted", "weight"]].sum()
        stacked["flops_weighted_pct"] = stacked.group.map(pooled.weighted / pooled.weight)
        totals = stacked.groupby("device", dropna=False).duration_us.transform("sum")
        stacked.insert(4, "share_pct", (100 * stacked.duration_us / totals).fillna(0))
        stacked = stacked.sort_values("duration_us", ascending=False, kind="stable", ignore_index=True)
        return stacked.drop(columns="device") if self.options.merge_devices else stacked
