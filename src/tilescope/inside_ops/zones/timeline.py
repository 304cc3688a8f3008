"""Zones as bars along lanes, cut down to what a window of time can show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tilescope.inside_ops.zones.log import ZoneLog

MOST_BARS = 12_000


@dataclass(frozen=True, eq=False)
class Lanes:
    bars: pd.DataFrame
    """The zones with `lane`, and with `left` and `right` in cycles."""
    names: pd.DataFrame
    """What each lane holds, by its number."""

    @property
    def extent(self) -> tuple[float, float]:
        if self.bars.empty:
            return 0.0, 1.0
        low = min(0.0, float(self.bars["left"].min()))
        return low, max(float(self.bars["right"].max()), low + 1)

    def within(self, low: float, high: float) -> pd.DataFrame:
        """At most `MOST_BARS`. Beyond that, bars of a lane that begin close together are merged."""
        bars = self.bars[(self.bars["right"] >= low) & (self.bars["left"] <= high)].assign(count=1)
        if len(bars) <= MOST_BARS:
            return bars
        steps = max(MOST_BARS // len(self.names) - 1, 1)
        step = np.floor((bars["left"].clip(low) - low) / (high - low) * steps)
        merged = {"left": "min", "right": "max", "cycles": "sum", "count": "sum", "launch": "first"}
        return bars.groupby(["lane", step.rename("step")]).agg(merged).reset_index()


def lanes(log: ZoneLog, zones: pd.DataFrame, by: list[str], within: pd.DataFrame) -> Lanes:
    """Time starts at the first kernel of the zones `within` which these lie.

    Launches are laid end to end, since the host's pauses between them would dwarf them.
    """
    zones = zones[~zones["is_sum"]]
    launches = log.launches.loc[log.launches.index.intersection(within["launch"].unique())]
    lengths = launches["end"] - launches["start"]
    room = lengths + lengths.median() / 10
    shift = zones["launch"].map(room.cumsum() - room - launches["start"])
    left = zones["start"] + (-within["start"].min() if launches.empty else shift)
    grouped = zones.groupby(by, observed=True)
    bars = zones[["launch", "cycles"]].assign(lane=grouped.ngroup(), left=left, right=left + zones["cycles"])
    return Lanes(bars.dropna(), grouped.size().index.to_frame(index=False))
