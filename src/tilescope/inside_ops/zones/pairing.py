"""From marks to zones, and from zones to launches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tilescope.inside_ops.zones.marks import END, START, TOTAL

Numbers: TypeAlias = NDArray[np.int64]

KERNEL, FIRMWARE = "-KERNEL", "-FW"
"""The endings of the zones that the profiler adds by itself. The second encloses the first."""
_RUN = ["chip", "run", "trace", "replay"]


@dataclass(frozen=True)
class Paired:
    zones: pd.DataFrame
    launches: pd.DataFrame
    unpaired_starts: int
    unpaired_ends: int
    is_split_by_time: bool
    """Some processors ran more launches of one id than others, so their order could not tell them apart."""


def has_ending(zones: pd.Series, ending: str) -> NDArray[np.bool_]:
    """For a column of categories, without a look at each row's text."""
    ends_so = np.array([name.endswith(ending) for name in zones.cat.categories], bool)
    return np.asarray(ends_so[zones.cat.codes])


def pair(marks: pd.DataFrame) -> Paired:
    run = _numbered(marks, _RUN)
    lane = _numbered(marks, ["chip", "x", "y", "processor"])
    cycle = marks["cycle"].to_numpy()
    is_start, is_end, is_total = ((marks["kind"] == kind).to_numpy() for kind in (START, END, TOTAL))
    is_kernel = has_ending(marks["zone"], KERNEL)

    track = pd.factorize(lane * len(marks["zone"].cat.categories) + marks["zone"].cat.codes.to_numpy())[0]
    order = _by_track_and_time(np.flatnonzero(is_start | is_end), track, cycle)
    starts, ends = _matched(order, _changes(track[order], run[order]), is_start[order])
    end_cycle = np.full(len(marks), -1)
    end_cycle[starts] = cycle[ends]

    # A kernel that never ended still counts, or each later launch of its processor would be misnumbered.
    kernels = order[(is_start & is_kernel)[order]]
    turn, is_split_by_time = _turns(run[kernels], lane[kernels], cycle[kernels], end_cycle[kernels])
    launch_of_kernel = pd.factorize(run[kernels] * (turn.max(initial=0) + 1) + turn)[0]
    launches = _launch_table(marks, kernels, launch_of_kernel, run, end_cycle)

    def launch_at(rows: Numbers, cycles: Numbers) -> Numbers:
        """The last launch of each row's run that had begun by then. Complex numbers sort by both parts."""
        known = launches.sort_values(["run_number", "start"])
        begun = (known["run_number"] + 1j * known["start"]).to_numpy(complex)
        at = np.searchsorted(begun, run[rows] + 1j * cycles, side="right") - 1
        runs = np.append(known["run_number"], -1)
        at = np.where(runs[at] == run[rows], at, at + 1)  # What came before a run's first kernel is of it.
        return np.where(runs[at] == run[rows], np.append(known.index, -1)[at], -1)

    launch = np.full(len(marks), -1)
    launch[kernels] = launch_of_kernel
    others = np.concatenate([starts[~is_kernel[starts]], np.flatnonzero(is_total)])
    launch[others] = launch_at(others, np.maximum(end_cycle[others], cycle[others]))
    # The user's zones lie inside a kernel. One that seems to span two has lost an end and a start.
    own = others[~has_ending(marks["zone"], FIRMWARE)[others] & is_start[others]]
    end_cycle[own[launch_at(own, cycle[own]) != launch[own]]] = -1

    kept = np.flatnonzero((end_cycle >= 0) | is_total)
    cycles = np.where(is_total[kept], marks["sum"].to_numpy()[kept], end_cycle[kept] - cycle[kept])
    launches, numbers = _in_order(launches)
    zones = marks[["chip", "x", "y", "processor", "zone"]].take(kept).reset_index(drop=True)
    zones = zones.assign(
        launch=numbers[launch[kept]], start=cycle[kept], cycles=cycles.astype(np.int64), is_sum=is_total[kept]
    )
    pairs = len(kept) - int(is_total.sum())
    return Paired(zones, launches, int(is_start.sum()) - pairs, int(is_end.sum()) - pairs, is_split_by_time)


def _numbered(marks: pd.DataFrame, columns: list[str]) -> Numbers:
    """A small number for each distinct combination of these columns."""
    numbers = np.zeros(len(marks), np.int64)
    for name in columns:
        values = marks[name].cat.codes.to_numpy() if name == "processor" else marks[name].to_numpy()
        if len(values) and values.min() != values.max():
            codes, distinct = pd.factorize(values)
            numbers = pd.factorize(numbers * len(distinct) + codes)[0] if numbers.any() else codes
    return numbers


def _changes(*columns: Numbers) -> NDArray[np.bool_]:
    """True at the first row, and wherever any column differs from the row before."""
    return np.asarray(np.any([np.diff(column, prepend=-1) != 0 for column in columns], axis=0))


def _by_track_and_time(rows: Numbers, track: Numbers, cycle: Numbers) -> Numbers:
    """A track is one zone of one processor. Its rows are nearly always in order, which saves a sort."""
    smallest_type = np.min_scalar_type(track.max(initial=0))
    order = rows[np.argsort(track[rows].astype(smallest_type), kind="stable")]
    goes_back = (np.diff(cycle[order]) < 0) & (np.diff(track[order]) == 0)
    return order[np.lexsort((cycle[order], track[order]))] if goes_back.any() else order


def _matched(
    rows: Numbers, is_first: NDArray[np.bool_], is_start: NDArray[np.bool_]
) -> tuple[Numbers, Numbers]:
    """The rows of each start and of its end, as a stack would pair them within each stretch of rows.

    Among the marks at one depth of the stack, a start's end is the very next one.
    """
    stretch = np.cumsum(is_first, dtype=np.int64)
    depth = np.cumsum(np.where(is_start, 1, -1)) + ~is_start
    order = np.argsort(depth.astype(np.min_scalar_type(-np.abs(depth).max(initial=0) - 1)), kind="stable")
    stretch, depth, is_start, rows = stretch[order], depth[order], is_start[order], rows[order]
    is_pair = is_start[:-1] & ~is_start[1:] & ~_changes(stretch, depth)[1:]
    return rows[:-1][is_pair], rows[1:][is_pair]


def _turns(run: Numbers, lane: Numbers, start: Numbers, end: Numbers) -> tuple[Numbers, bool]:
    """Which launch of its run id each kernel belongs to. Programs that do not use ttnn have only the id 0."""
    kernels = pd.DataFrame({"run": run, "lane": lane, "start": start, "end": np.maximum(end, start)})
    by_lane = kernels.groupby(["run", "lane"], sort=False)
    turn = by_lane.cumcount().to_numpy().copy()
    counts = by_lane.size().groupby("run").agg(["min", "max"])
    uneven = kernels[kernels["run"].isin(counts.index[counts["min"] != counts["max"]])]
    uneven = uneven.sort_values(["run", "start"])
    busy_until = uneven.groupby("run")["end"].cummax().groupby(uneven["run"]).shift()
    turn[uneven.index] = (uneven["start"] > busy_until).groupby(uneven["run"]).cumsum()
    return turn, not uneven.empty


def _launch_table(
    marks: pd.DataFrame, kernels: Numbers, launch: Numbers, run: Numbers, end_cycle: Numbers
) -> pd.DataFrame:
    ends = end_cycle[kernels]
    rows = pd.DataFrame(
        {"row": kernels, "start": marks["cycle"].to_numpy()[kernels], "end": ends, "is_open": ends < 0}
    )
    table = rows.groupby(launch).agg(
        row=("row", "first"),
        start=("start", "min"),
        last_start=("start", "max"),
        end=("end", "max"),
        unended=("is_open", "sum"),
    )
    first = table.pop("row").to_numpy()
    ids = {name: marks[name].to_numpy()[first].astype(np.int64) for name in _RUN}
    return table.assign(**ids, run_number=run[first])


def _in_order(launches: pd.DataFrame) -> tuple[pd.DataFrame, Numbers]:
    """The launches of which any kernel ended, numbered from 1, and the new number of each old one or 0."""
    ended = launches[launches["end"] >= 0].sort_values(["chip", "start"]).drop(columns="run_number")
    numbers = np.zeros(len(launches) + 1, np.int64)
    numbers[ended.index] = np.arange(1, len(ended) + 1)
    return ended.set_axis(pd.RangeIndex(1, len(ended) + 1, name="launch")), numbers
