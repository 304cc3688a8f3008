"""How a zone's time falls on the cores: each one's figures, the stragglers, and what bounds a launch."""

from __future__ import annotations

import numpy as np
import pandas as pd

from tilescope import wording
from tilescope.errors import InputError
from tilescope.inside_ops.zones.log import ZoneLog
from tilescope.inside_ops.zones.pairing import KERNEL, has_ending

ALL_KERNELS = "Kernels of all processors"
NOTABLE_SHARE = 0.05
"""A difference of less than this share of a launch is not pointed out."""
_OUTLIER_FACTOR = 2


def zone_choices(zones: pd.DataFrame) -> list[str]:
    names = zones.groupby(["processor", "zone"], observed=True).size().index
    return [ALL_KERNELS, *(f"{processor} {zone}" for processor, zone in names)]


def chosen(zones: pd.DataFrame, choice: str) -> pd.DataFrame:
    """The rows of `ALL_KERNELS`, of `PROCESSOR ZONE`, or of a zone's name on any processor."""
    if choice == ALL_KERNELS:
        return zones[has_ending(zones["zone"], KERNEL)]
    processor, _, name = choice.partition(" ")
    if processor in zones["processor"].cat.categories and name in zones["zone"].cat.categories:
        return zones[(zones["processor"] == processor) & (zones["zone"] == name)]
    if choice in zones["zone"].cat.categories:
        return zones[zones["zone"] == choice]
    raise InputError(f"There is no zone {choice!r}. The log has: {', '.join(zone_choices(zones)[1:])}.")


def core_table(log: ZoneLog, zones: pd.DataFrame, choice: str = ALL_KERNELS) -> pd.DataFrame:
    """A row for each core, the last to finish first. Over several launches each figure is the median."""
    zones = chosen(zones, choice)
    zones = zones[zones["launch"] > 0]
    timed_start = zones["start"].mask(zones["is_sum"])
    zones = zones.assign(start=timed_start, end=timed_start + zones["cycles"])
    each = zones.groupby(["chip", "x", "y", "launch"]).agg(
        start=("start", "min"), end=("end", "max"), cycles=("cycles", "sum")
    )
    launch = log.launches.loc[each.index.get_level_values("launch")].set_axis(each.index)
    # A core's processors work side by side, so their kernels' times are not to be added.
    cycles = each["end"] - each["start"] if choice == ALL_KERNELS else each["cycles"]
    figures = pd.DataFrame(
        {
            "cycles": cycles,
            "start_cycles": each["start"] - launch["start"],
            "share_pct": 100 * cycles / (launch["end"] - launch["start"]).replace(0, np.nan),
            "late_cycles": each["end"] - each["end"].groupby("launch").transform("median"),
        }
    )
    table = figures.groupby(["chip", "x", "y"]).median().reset_index()
    return table.sort_values("late_cycles", ascending=False, kind="stable", ignore_index=True)


def processor_cycles(zones: pd.DataFrame) -> pd.Series:
    """From each processor's first kernel start on any core to its last end, as the op profile has it."""
    kernels = chosen(zones, ALL_KERNELS)
    kernels = kernels.assign(end=kernels["start"] + kernels["cycles"])
    spans = kernels.groupby(["processor", "launch"], observed=True).agg({"start": "min", "end": "max"})
    return (spans["end"] - spans["start"]).groupby("processor", observed=True).median().sort_values()[::-1]


def conclusions(log: ZoneLog, zones: pd.DataFrame) -> list[str]:
    """What bounds these launches, which cores hold them up, and how much launches of the same op differ."""
    launches = log.launches.loc[log.launches.index.intersection(zones["launch"].unique())]
    if launches.empty:
        return ["No kernel has both its start and its end in the log, so there is no launch to judge."]
    if (chips := launches["chip"].nunique()) > 1:
        return [f"These launches are on {chips} chips. Choose one launch to see what bounds it."]
    if launches["run"].nunique() > 1:
        ops = wording.count(launches["run"].nunique(), "op")
        return [f"These launches are of {ops}. Choose one launch to see what bounds it."]
    typical = float((launches["end"] - launches["start"]).median()) or 1
    first = launches.iloc[0]
    alike = log.launches[(log.launches["run"] == first["run"]) & (log.launches["chip"] == first["chip"])]
    sentences = [_bound(log, zones, typical), _stragglers(log, zones, typical), _spread(log, alike)]
    if len(launches) > 1:
        sentences.append("The figures of processors and cores are medians over the launches.")
    return [sentence for sentence in sentences if sentence]


def _bound(log: ZoneLog, zones: pd.DataFrame, launch_cycles: float) -> str:
    spans = processor_cycles(zones)
    longest, time = spans.index[0], log.time(spans.iloc[0])
    if len(spans) == 1:
        return f"{longest} bounds it: it is the only processor with a kernel, and runs for {time}."
    lead = spans.iloc[0] - spans.iloc[1]
    if lead >= NOTABLE_SHARE * launch_cycles:
        runner_up = spans.index[1]
        return f"{longest} bounds it: it runs for {time}, which is {log.time(lead)} longer than {runner_up}."
    return (
        f"{longest} runs longest, for {time}, but {spans.index[1]} is within {log.time(lead)}. They may be "
        "waiting for each other, which only zones inside the kernels can show."
    )


def _stragglers(log: ZoneLog, zones: pd.DataFrame, launch_cycles: float) -> str:
    cores = core_table(log, zones)
    if len(cores) < 2:
        return ""
    late = cores[cores["late_cycles"] >= NOTABLE_SHARE * launch_cycles]
    worst = cores["late_cycles"].iloc[0]
    if late.empty:
        return f"No core straggles: the last of {len(cores)} ends {log.time(worst)} after the median core."
    names = wording.some_of([f"{x}-{y}" for x, y in zip(late["x"], late["y"], strict=True)])
    verb, share = "straggles" if len(late) == 1 else "straggle", wording.percent(worst / launch_cycles)
    return (
        f"{len(late)} of {len(cores)} cores {verb}: {names}. The last ends {log.time(worst)} after the "
        f"median core, which is {share} of the launch."
    )


def _spread(log: ZoneLog, launches: pd.DataFrame) -> str:
    cycles = launches["end"] - launches["start"]
    if len(cycles) < 2:
        return ""
    low, median, high = (log.time(each) for each in (cycles.min(), cycles.median(), cycles.max()))
    sentence = f"The {len(cycles):,} launches take {low} to {high}, with a median of {median}."
    others = cycles.drop(cycles.idxmax())
    if cycles.max() > _OUTLIER_FACTOR * others.max() > 0:
        sentence += (
            f" Launch {cycles.idxmax()} takes {cycles.max() / others.median():.0f} times as long as the rest."
        )
    return sentence


def zone_changes(before: ZoneLog, after: ZoneLog) -> pd.DataFrame:
    """Each zone's count, median and longest time in two logs, the largest change of the median first."""
    columns = ["processor", "zone", "count", "median_cycles", "max_cycles"]
    table = pd.merge(
        *(log.zone_table()[columns] for log in (before, after)),
        on=["processor", "zone"],
        how="outer",
        suffixes=("_before", "_after"),
    )
    change = table["median_cycles_after"] - table["median_cycles_before"]
    paired = [
        f"{name}_{side}" for name in ("median_cycles", "max_cycles", "count") for side in ("before", "after")
    ]
    table = table.assign(median_cycles_change=change)[["processor", "zone", "median_cycles_change", *paired]]
    return table.loc[change.abs().sort_values(ascending=False, na_position="first").index].reset_index(
        drop=True
    )
