"""A device log as zones and launches, and the tables that sum it up."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from tilescope import wording
from tilescope.errors import InputError
from tilescope.inside_ops.zones.marks import END, START, TOTAL, read_marks
from tilescope.inside_ops.zones.pairing import pair

_KIND = re.compile(r"[A-Z]+_\w+|single mark|")


@dataclass(frozen=True, eq=False)
class ZoneLog:
    zones: pd.DataFrame
    """`chip`, `x`, `y`, `processor`, `zone`, `launch` (0 for none), `start`, `cycles` and `is_sum`."""
    launches: pd.DataFrame
    """By number: `chip`, `run`, `trace`, `replay`, `unended`, `start`, `last_start` and `end`."""
    arch: str | None
    clock_mhz: float | None
    unpaired_starts: int
    unpaired_ends: int
    notes: list[str]
    warnings: list[str]

    def time(self, cycles: float) -> str:
        if self.clock_mhz is None or cycles < self.clock_mhz:
            return f"{cycles:,.0f} cycles"
        return wording.duration(cycles / self.clock_mhz)

    def of(self, launch: int | None = None, chip: int | None = None) -> pd.DataFrame:
        """The zones of one launch, else of one chip, else all."""
        if launch is None:
            return self.zones if chip is None else self.zones[self.zones["chip"].to_numpy() == chip]
        if launch not in self.launches.index:
            has = f"launches 1 to {len(self.launches):,}" if len(self.launches) else "no launch"
            raise InputError(f"There is no launch {launch}. The log has {has}.")
        return self.zones[self.zones["launch"].to_numpy() == launch]

    def zone_table(self, zones: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row for each zone of each processor, over all cores, or over the given part of the log."""
        zones = self.zones if zones is None else zones
        cycles = zones.groupby(["processor", "zone"], observed=True)["cycles"]
        table = cycles.agg(
            count="size", total_cycles="sum", min_cycles="min", median_cycles="median", max_cycles="max"
        )
        longest = zones.loc[cycles.idxmax()]
        table = table.assign(max_core=[f"{x}-{y}" for x, y in zip(longest["x"], longest["y"], strict=True)])
        return table.reset_index().astype({"processor": str, "zone": str})

    @cached_property
    def launch_table(self) -> pd.DataFrame:
        """A row for each launch. Its time runs from the first kernel's start to the last one's end."""
        launches = self.launches
        cycles = launches["end"] - launches["start"]
        is_traced = launches["trace"] >= 0
        columns = {
            "chip": launches["chip"],
            "call_count": launches["run"].where(launches["run"] > 0).astype("Int64"),
            "trace": launches["trace"].where(is_traced).astype("Int64"),
            "replay": launches["replay"].where(is_traced).astype("Int64"),
            "cycles": cycles,
            "duration_us": cycles / (self.clock_mhz or np.nan),
            "start_spread_cycles": launches["last_start"] - launches["start"],
            "unended_kernels": launches["unended"],
        }
        return pd.DataFrame(columns).reset_index()


def read_log(path: Path, progress: Callable[[float], None] | None = None) -> ZoneLog:
    marks = read_marks(path, progress)
    paired = pair(marks.rows)
    notes = ["Zones are measured on the device. A kernel's zone includes the time that it waits."]
    warnings = list(marks.warnings)
    if marks.rows.empty:
        warnings.append(
            f"{path.name} has only its header, so nothing was recorded. Run with TT_METAL_DEVICE_PROFILER=1, "
            "and close the device before the program ends."
        )
    if paired.unpaired_starts or paired.unpaired_ends:
        lone = [(paired.unpaired_starts, "start", "end"), (paired.unpaired_ends, "end", "start")]
        marks_left = (f"{wording.count(count, mark)} with no {other}" for count, mark, other in lone if count)
        warnings.append(
            f"Left out: {wording.listing(marks_left)}. The log may be cut short, or the profiler's buffers "
            "were full."
        )
    if paired.is_split_by_time:
        warnings.append(
            "The run ids do not tell launches apart, and some processors ran more kernels than others. So a "
            "launch is taken to end wherever no kernel is running on the chip."
        )
    elif len(paired.launches) > 1 and not paired.launches["run"].any():
        notes.append("The run ids are all 0, so each processor's first kernel is launch 1, and so on.")
    kinds = marks.rows["kind"].value_counts().drop([START, END, TOTAL], errors="ignore")
    if others := [f"{count:,} {kind or 'of no type'}" for kind, count in kinds.items() if count]:
        notes.append(f"Rows that are not zones are not shown: {wording.listing(others)}.")
    if split := sum(count for kind, count in kinds.items() if not _KIND.fullmatch(str(kind))):
        warnings.append(
            f"The type of {wording.count(split, 'row')} is not one of the profiler's. A comma in a zone's "
            "name shifts the columns in this way, and that zone is then missing. Rename it, and run again."
        )
    if paired.zones["is_sum"].any():
        notes.append(
            "A ZONE_TOTAL row is a sum with no start or end. It is in the tables, not on the timeline."
        )
    unpaired = paired.unpaired_starts, paired.unpaired_ends
    return ZoneLog(paired.zones, paired.launches, marks.arch, marks.clock_mhz, *unpaired, notes, warnings)


class ZoneFile:
    """A device log in a report. It can be gigabytes, so it is read when it is first wanted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._log: ZoneLog | None = None
        self._reading = threading.Lock()

    def read(self, progress: Callable[[float], None] | None = None) -> ZoneLog:
        with self._reading:
            self._log = self._log or read_log(self.path, progress)
            return self._log
