"""Which rows of a capture are reported, in what order, and with what times."""

from __future__ import annotations

from collections import deque

import numpy as np
import pandas as pd

from tilescope.errors import InputError
from tilescope.readers.profiler.profile import ProfileOptions

LONG_GAP_US = 1000
"""Longer than dispatch ever takes: the host was compiling kernels or doing other work."""


def timeline(rows: pd.DataFrame, options: ProfileOptions, warnings: list[str]) -> pd.DataFrame:
    """The chosen rows, with `duration_us`, `gap_us`, `section` and `call` (nth of its code on its chip)."""
    # A replayed trace keeps the host times of its capture, so there the file's order is the true one.
    replayed = rows.trace.notna().any() and not options.like_tt_perf_report
    if not replayed and rows.host_start.notna().all():
        rows = rows.sort_values("host_start", kind="stable", ignore_index=True)
    # A large negative latency means that a timestamp of this op is corrupt.
    corrupt = (rows.kernel_ns < 0) | (-rows.latency_ns > np.maximum(LONG_GAP_US * 1000, rows.kernel_ns / 2))
    rows = rows.assign(
        duration_us=rows.kernel_ns.mask(corrupt | np.isinf(rows.kernel_ns)) / 1000,
        call=rows.groupby(["code", "device"], dropna=False, observed=True).cumcount() + 1,
        section=rows.code.where(rows.signpost).ffill(),
    )
    rows = _window(rows, options, warnings)
    untimed = (rows.kind == "tt_dnn_device") & rows.duration_us.isna()
    if untimed.any():
        warnings.append(
            f"Device ops with no valid time: {untimed.sum():,}, from ID {rows.id[untimed].iloc[0]}. Totals "
            "leave them out. The profiler holds about 1,000 ops a chip: read it more often."
        )
    if options.merge_devices and rows.device.nunique() > 1:
        rows = _merged(rows.reset_index(drop=True), warnings)
    return rows.assign(gap_us=_gaps(rows, options)).reset_index(drop=True)


def _window(rows: pd.DataFrame, options: ProfileOptions, warnings: list[str]) -> pd.DataFrame:
    like_tt_perf_report = options.like_tt_perf_report
    marks = [(int(at), rows.code.iloc[at]) for at in np.flatnonzero(rows.signpost)]
    labels = list(dict.fromkeys(label for _, label in marks))
    start, end = options.start_signpost, options.end_signpost
    if options.ignore_signposts and (start or end):
        raise InputError(
            "ignore_signposts=True contradicts Start signpost (start_signpost=) and "
            "End signpost (end_signpost=). Drop one."
        )
    for label in (start, end):
        if label is not None and label not in labels:
            known = ", ".join(map(repr, labels[:12])) + (", ..." if len(labels) > 12 else "")
            message = f"The capture has no signpost {label!r}. It has {known or 'none'}."
            if not like_tt_perf_report:
                raise InputError(message)
            warnings.append(message)
    start, end = (label if label in labels else None for label in (start, end))

    if start is None and end is None:
        if not like_tt_perf_report or options.ignore_signposts or not marks:
            return rows if like_tt_perf_report else rows[~rows.signpost]
        start = marks[-1][1]
        warnings.append(f"Like tt-perf-report, only the ops after the last signpost, {start!r}, are shown.")
    first = next((at for at, label in marks if label == start), -1)
    ends = [
        at for at, label in marks if label == end and (at > first or (like_tt_perf_report and start != end))
    ]
    if end is not None and not ends:
        warnings.append(f"No signpost {end!r} follows {start!r}, so the window runs to the capture's end.")
    window = rows.iloc[first + 1 : ends[0] if ends else None]
    if window.signpost.all():
        warnings.append("No op lies in the signpost window.")
    return window[~window.signpost]


def _merged(rows: pd.DataFrame, warnings: list[str]) -> pd.DataFrame:
    """One row for each op of a mesh: the slowest chip's, since the others wait for it."""
    on_chip = rows[(rows.kind == "tt_dnn_device") & rows.device.notna()]
    codes = rows.code.cat.codes.tolist()
    queues = [deque(index.tolist()) for index in on_chip.groupby("device").groups.values()]
    chips, position = len(queues), list(range(len(rows)))
    while queues:
        code = codes[queues[0][0]]
        members = [queue.popleft() for queue in queues if codes[queue[0]] == code]
        earliest = min(members)
        for member in members:
            position[member] = earliest
        queues = [queue for queue in queues if queue]

    rows = rows.assign(position=position)
    times = rows.groupby("position").duration_us.agg(["min", "max", "mean", "size"])
    # Chips that reach a collective early spend the wait inside it, so the slowest overstates its cost.
    collective = rows.code.str.contains("AllGather|ReduceScatter|AllReduce").astype(bool)
    ranked = rows.assign(collective=collective, rank=-rows.duration_us.mask(collective, 0))
    kept = (
        ranked.sort_values(["position", "rank", "device"]).drop_duplicates("position").set_index("position")
    )
    if partial := int((times["size"][kept.index.isin(on_chip.index)] < chips).sum()):
        warnings.append(
            f"The {chips} chips did not all run the same ops: {partial:,} rows merge only some of them. "
            "Use the unticked Merge box (merge_devices=False) to see each chip."
        )
    spread_us = (times["max"] - times["min"]).where(times["size"] > 1)
    return kept.assign(
        duration_us=kept.duration_us.mask(kept.collective, times["mean"]),
        spread_us=spread_us,
        imbalance_pct=100 * spread_us / times["max"],
    )


def _gaps(rows: pd.DataFrame, options: ProfileOptions) -> pd.Series:
    ops = rows[~rows.signpost]
    gap_us = ops.latency_ns / 1000
    # Unmerged, the row before is another chip's, which says nothing about this one.
    by_chip = not (options.merge_devices or options.like_tt_perf_report)
    chips = ops.duration_us.groupby(ops.device.ffill().fillna(0) if by_chip else np.zeros(len(ops)))
    after_untimed = ops.duration_us.isna() | chips.shift().isna()
    first = chips.cumcount() == 0
    return gap_us.mask(first | (gap_us < 0) | np.isinf(gap_us) | (after_untimed & (gap_us > LONG_GAP_US)))
