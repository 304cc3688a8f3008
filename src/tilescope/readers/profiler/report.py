"""From profiler files to a report: the tables, headline figures, and what can and cannot be trusted."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tilescope.model.report import Chip, ReadOptions, Report
from tilescope.model.status import Basis
from tilescope.readers.op_calls import OpCall, OpCalls, stated_shard
from tilescope.readers.profiler.capture import Capture, join_hosts, read_capture
from tilescope.readers.profiler.peaks import PEAKS, Peaks, chosen_peaks, detected_peaks
from tilescope.readers.profiler.profile import Profile, ProfileOptions
from tilescope.readers.profiler.tables import core_table, op_table
from tilescope.readers.profiler.timeline import LONG_GAP_US, timeline

_SLOW_DISPATCH_US = 6.5
_TRACED_GAP_US = 6.0
_NOTABLE_IMBALANCE_PCT = 20
_MEASURED = ("cores", "duration_us", "gap_us", "share_pct", "spread_us", "imbalance_pct")
_ESTIMATED = ("tflops", "flops_pct", "useful_pct", "dram_gb_per_s", "dram_pct", "bound")


def read_profile(paths: Sequence[Path], read_options: ReadOptions) -> Report:
    options = ProfileOptions.from_choices(read_options.choices)
    corrected = not options.like_tt_perf_report
    capture = join_hosts([read_capture(path, read_options.progress) for path in paths], strict=corrected)
    report = Report(sources=capture.paths, warnings=list(capture.warnings))
    peaks = _peaks(capture, options, report)

    available = capture.rows.available_cores.max()
    available = peaks.rows * peaks.cols if math.isnan(available) else available
    programs = [
        replace(program, available_cores=available) if math.isnan(program.available_cores) else program
        for program in capture.programs
    ]
    rows = timeline(capture.rows, options, report.warnings)
    report.ops = ops = op_table(rows, programs, peaks, corrected=corrected)
    report.cores = core_table(ops, rows, programs)
    stated = [core for program in programs for core in program.stated_cores]
    report.chip = Chip(
        peaks.family,
        rows=max([peaks.rows, *(y + 1 for _, y in stated)]),
        cols=max([peaks.cols, *(x + 1 for x, _ in stated)]),
        clock_hz=None if math.isnan(peaks.clock_ghz) else peaks.clock_ghz * 1e9,
    )
    signposts = tuple(capture.rows.code[capture.rows.signpost].unique())
    profile = Profile(options, peaks, signposts, capture.rows.device.nunique(), ops)
    calls = pd.Series([OpCall(each.attributes, output=stated_shard(each.attributes)) for each in programs])
    report.parts += [profile, OpCalls(calls.take(rows.program).set_axis(ops["name"]))]
    bases: dict[Basis, tuple[str, ...]] = {Basis.MEASURED: _MEASURED, Basis.ESTIMATED: _ESTIMATED}
    report.basis = {name: basis for basis, names in bases.items() for name in names if name in ops}
    if any(program.is_dram_sharded for program in programs):
        report.basis["cores"] = Basis.MEASURED if corrected else Basis.ESTIMATED
        report.notes.append(
            f"A DRAM-sharded matmul is taken to compute on {peaks.dram_sharded_cores} cores, one for each "
            "DRAM bank, whatever the file's core count. Its math use is a share of their peak."
        )
    _add_figures(report, profile)
    report.notes += _notes(profile)
    report.warnings += _warnings(ops)
    if (long := ops[ops.gap_us > LONG_GAP_US]).size:
        report.tables["Long gaps"] = long.nlargest(1000, "gap_us")[["name", "id", "device", "gap_us"]]
    return report


def _peaks(capture: Capture, options: ProfileOptions, report: Report) -> Peaks:
    rows = capture.rows
    stated = next(iter(rows.arch.dropna()), None)
    most_cores = rows.available_cores.fillna(rows.cores).max()
    found, evidence = detected_peaks(stated, capture.clock_ghz, most_cores) or (None, "")
    if options.arch is not None:
        peaks, reason = chosen_peaks(options.arch), "as chosen"
    elif found and not options.like_tt_perf_report:
        peaks, reason = found, f"since {evidence}"
    elif found and stated:
        peaks, reason = PEAKS.get(stated.lower(), found), f"since the file says {stated}"
    else:
        peaks, reason = PEAKS["wormhole"], "by default"
        if found is None:
            report.warnings.append(
                "The file does not tell the chip. If it is not Wormhole, set Peaks of (arch=)."
            )
    if found and found.family != peaks.family:
        report.warnings.append(
            f"The peaks used are those of {peaks.title}, but the chip is {found.title}: {evidence}."
        )
    if not peaks.core_tflops:
        report.warnings.append(f"No peak rates are known for {peaks.title}, so utilisation is left blank.")
    else:
        doubt = " A P100 looks the same but has slower DRAM: for one, set Peaks of (arch=): p100."
        unsure = peaks.name == "blackhole" and options.arch is None
        report.notes.append(f"Peaks are those of {peaks.title}, {reason}.{doubt if unsure else ''}")
    return peaks


def _busiest_chip(profile: Profile) -> pd.DataFrame:
    """Chips work side by side, so their times are not to be added."""
    ops = profile.ops
    if profile.options.merge_devices or ops.device.nunique() < 2:
        return ops
    return ops[ops.device.eq(ops.groupby("device").duration_us.sum().idxmax()).fillna(False)]


def _add_figures(report: Report, profile: Profile) -> None:
    ops = _busiest_chip(profile)
    total_us, long = float(ops.duration_us.sum()), ops.gap_us > LONG_GAP_US
    label = "" if ops is profile.ops else "Device time, busiest chip"
    report.add_figure("device_time_us", total_us, Basis.MEASURED, label)
    report.add_figure("gap_time_us", float(ops.gap_us[~long].sum()), Basis.MEASURED)
    if long.any():
        report.add_figure("long_gap_time_s", float(ops.gap_us[long].sum()) / 1e6, Basis.MEASURED)
    if total_us and ops.dram_pct.notna().any():
        dram_pct = float((ops.dram_pct * ops.duration_us).sum()) / total_us
        report.add_figure("dram_pct", dram_pct, Basis.LOWER_BOUND)


def _notes(profile: Profile) -> Iterator[str]:
    ops, includes_gaps = _busiest_chip(profile), profile.options.like_tt_perf_report
    total_us = ops.duration_us.sum()
    if total_us:
        gaps = " plus gaps" if includes_gaps else ", without gaps"
        modelled_pct = 100 * ops.duration_us[ops.flops_pct.notna()].sum() / total_us
        yield (
            f"Shares are of device time{gaps}. FLOPs are modelled for "
            f"matmuls and convolutions, which take {modelled_pct:.0f}% of device time."
        )
    long = (ops.gap_us > LONG_GAP_US) & (not includes_gaps)
    if long.any():
        yield (
            f"Gaps over 1 ms ({long.sum():,}) take {ops.gap_us[long].sum() / 1e6:,.3f} s. Kernel compilation "
            "or other host work is the likely cause: profile a second pass, between signposts."
        )
    slow = ops.gap_us[(ops.gap_us > _SLOW_DISPATCH_US) & ~long]
    if len(slow):
        yield (
            f"Trace replay could save an estimated {(slow - _TRACED_GAP_US).sum():,.0f} µs, "
            f"from the gaps over {_SLOW_DISPATCH_US} µs ({len(slow):,})."
        )
    if ops.host.any():
        yield f"Ops on the host: {ops.host.sum():,}. Move those inside the model to the device."
    if "spread_us" in ops and (uneven := ops[ops.imbalance_pct >= _NOTABLE_IMBALANCE_PCT]).size:
        worst = uneven.loc[uneven.spread_us.idxmax()]
        yield (
            f"The chips are unevenly loaded: {worst['name']} ends {worst.spread_us:,.0f} µs "
            f"({worst.imbalance_pct:.0f}%) sooner on the fastest than on the slowest."
        )


def _warnings(ops: pd.DataFrame) -> Iterator[str]:
    if "sub_device" in ops and ops.sub_device.nunique() > 1:
        yield "Ops ran on several sub-devices, which can overlap, so the total overstates the time taken."
    if (beyond := ops[(ops.flops_pct > 105) | (ops.dram_pct > 105)]).size:
        yield (
            f"Ops that exceed a peak rate: {len(beyond):,}, such as {beyond['name'].iloc[0]}. "
            "Their utilisation cannot be right. Check Peaks of (arch=)."
        )
    if (ops["type"].str.contains("SparseMatmul") & ops.tflops.isna()).any():
        yield "A sparse matmul that states no `nnz` has no utilisation, since its work is unknown."
