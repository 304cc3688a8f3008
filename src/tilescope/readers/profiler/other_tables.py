"""Op tables that hold less than the profiler's own: the device's C++ report, and tt-perf-report's output."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from tilescope.errors import InputError
from tilescope.io.tables import Sheet, read_sheet
from tilescope.model.report import Report
from tilescope.model.status import Basis
from tilescope.readers.profiler.capture import CALLS_PER_OP
from tilescope.readers.profiler.timeline import LONG_GAP_US

_KERNEL_NS, _START, _END = (f"DEVICE KERNEL {what}" for what in ("DURATION [ns]", "START CYCLE", "END CYCLE"))
DEVICE_REPORT = ("GLOBAL CALL COUNT", "OP NAME", _KERNEL_NS)
PERF_REPORT = ("ID", "OP Code", "Device Time")

_PROCESSORS = {
    f"DEVICE {name} KERNEL DURATION [ns]": f"{name.lower()}_us"
    for name in ("BRISC", "NCRISC", "TRISC0", "TRISC1", "TRISC2", "ERISC")
}
_DEVICE_NUMBERS = {
    "GLOBAL CALL COUNT": "call_count",
    "METAL TRACE ID": "trace",
    "METAL TRACE REPLAY SESSION ID": "replay",
    "DEVICE ID": "device",
    "CORE COUNT": "cores",
    "AVAILABLE WORKER CORE COUNT": "available_cores",
    _KERNEL_NS: "kernel_ns",
    _START: "start",
    _END: "end",
    "OP TO OP LATENCY [ns]": "gap_ns",
    **_PROCESSORS,
}
_PERF_TEXTS = {
    "OP Code": "label",
    "Bound": "bound",
    "Math Fidelity": "math",
    "Output Datatype": "out_format",
    "Input 1 Datatype": "second_format",
    "DRAM Sharded": "dram_sharded",
    "Op Category": "category",
    "Advice": "advice",
}
_PERF_NUMBERS = {
    "ID": "id",
    "Device": "device",
    "Device Time": "duration_us",
    "Op-to-Op Gap": "gap_us",
    "Cores": "cores",
    "Available Cores": "available_cores",
    "DRAM": "dram_gb_per_s",
    "DRAM %": "dram_pct",
    "FLOPs": "tflops",
    "FLOPs %": "flops_pct",
    "Global Call Count": "call_count",
}
_WHOLES = ("id", "device", "cores", "available_cores", "call_count", "op_id")
_MEASURED = dict.fromkeys(("cores", "duration_us", "gap_us", "share_pct"), Basis.MEASURED)
_ESTIMATED = dict.fromkeys(("tflops", "flops_pct", "dram_gb_per_s", "dram_pct", "bound"), Basis.ESTIMATED)


def read_device_report(path: Path) -> Report:
    """cpp_device_perf_report.csv. A trace's ops appear once for each replay, so replays are summed apart."""
    sheet = read_sheet(path, DEVICE_REPORT, texts=["OP NAME", "DEVICE ARCH"], wholes=_DEVICE_NUMBERS)
    rows = _rows(sheet, _DEVICE_NUMBERS | {"OP NAME": "type"}, "call_count", path)
    rows = rows.sort_values(["device", "start"], kind="stable", ignore_index=True)
    replay = "trace " + _digits(rows["trace"]) + ", replay " + _digits(rows["replay"])
    section, op_id = replay.fillna("untraced"), rows["call_count"] // CALLS_PER_OP
    kind = rows["type"].astype("str").fillna("op")
    names = kind + "_" + _digits(op_id) + ("_replay" + _digits(rows["replay"])).fillna("")
    ops = rows[["device", "cores", "available_cores", "call_count"]].assign(
        name=_unique(names, rows["device"]),
        type=kind,
        op_id=op_id,
        section=section,
        duration_us=rows["kernel_ns"] / 1e3,
        gap_us=rows["gap_ns"] / 1e3,
    )
    by_replay = ops.groupby(["section", "device"], sort=False, dropna=False)["duration_us"]
    ops["share_pct"] = 100 * ops["duration_us"] / by_replay.transform("sum")
    replays = by_replay.agg(ops="size", duration_us="sum").reset_index()
    processors = (rows[list(_PROCESSORS.values())] / 1e3).dropna(axis="columns", how="all")
    report = Report(
        ops=_with_whole_numbers(ops),
        basis=dict(_MEASURED),
        tables={"Replays": _with_whole_numbers(replays), "Processors": ops[["name"]].join(processors)},
        notes=[
            "This report has no shapes, and usually no op names. The ops_perf_results CSV in the profiler's "
            "reports folder has both. Shares are of the op's own replay."
        ],
        warnings=list(sheet.warnings),
    )
    if (clock_mhz := (1e3 * (rows["end"] - rows["start"]) / rows["kernel_ns"]).median()) > 0:
        report.notes.append(f"The clock works out at {clock_mhz:,.0f} MHz.")
    traced = section[replay.notna()]
    shown = traced.iloc[-1] if len(traced) else "untraced"
    time_us = float(replays.loc[replays["section"] == shown, "duration_us"].max())
    report.add_figure(
        "device_time_us", time_us, Basis.MEASURED, f"Device time, {shown}" if len(traced) else ""
    )
    return report


def read_perf_report(path: Path) -> Report:
    """tt-perf-report's CSV. Its figures are shown as they stand, since the file has nothing to recompute."""
    sheet = read_sheet(path, PERF_REPORT, texts=_PERF_TEXTS, decimals=_PERF_NUMBERS)
    rows = _rows(sheet, _PERF_NUMBERS | _PERF_TEXTS, "label", path)
    texts = rows[list(_PERF_TEXTS.values())].astype("str").replace("nan", None)
    is_signpost = texts["label"].str.endswith("(signpost)")
    kind = texts["label"].str.split().str[0].mask(is_signpost, "signpost")
    names = kind.str.removesuffix("DeviceOperation") + "_" + _digits(kind.groupby(kind).cumcount() + 1)
    is_product = kind.str.contains("Matmul|Conv")
    ops = rows[list(_PERF_NUMBERS.values())].assign(
        **texts[["label", "bound", "out_format", "category", "advice"]],
        name=names,
        type=kind,
        op_id=rows["call_count"] // CALLS_PER_OP,
        sizes=texts["label"].str.extract(r"(\d+ x \d+ x \d+)$")[0],
        fidelity=texts["math"].str.extract(r"^(LoFi|HiFi\d)")[0],
        weight_format=texts["second_format"].where(is_product),
        share_pct=100 * rows["duration_us"] / rows["duration_us"].sum(),
    )
    report = Report(
        ops=_with_whole_numbers(ops),
        basis=_MEASURED | _ESTIMATED,
        notes=[
            "These are tt-perf-report's own figures and advice, except that shares leave gaps out. "
            "Open the ops_perf_results CSV behind them for shapes, cores and Tilescope's corrections."
        ],
        warnings=list(sheet.warnings),
    )
    if (is_own_count := texts["dram_sharded"].str.lower().eq("true")).any():
        report.basis["cores"] = Basis.MIXED
        report.ops["cores_basis"] = is_own_count.map({True: Basis.ESTIMATED, False: Basis.MEASURED})
        report.notes.append("For a DRAM-sharded matmul the count of cores is that tool's, not the device's.")
    report.add_figure("device_time_us", float(ops["duration_us"].sum()), Basis.MEASURED)
    if len(gaps := ops["gap_us"].dropna()):
        report.add_figure("gap_time_us", float(gaps[gaps <= LONG_GAP_US].sum()), Basis.MEASURED)
    return report


def _rows(sheet: Sheet, names: dict[str, str], needed: str, path: Path) -> pd.DataFrame:
    rows = sheet.frame.reindex(columns=list(names)).rename(columns=names)
    if (is_blank := rows[needed].isna()).any():
        title = next(title for title, name in names.items() if name == needed)
        sheet.warnings.append(
            f"{path.name}, line {is_blank.idxmax()}: no {title}. Such rows ({is_blank.sum():,}) are left out."
        )
    if is_blank.all():
        raise InputError("has a header but no whole row. Did the profiled run finish?", path=path)
    return rows[~is_blank].reset_index(drop=True)


def _digits(numbers: pd.Series) -> pd.Series:
    return numbers.map("{:.0f}".format, na_action="ignore").astype("str")


def _unique(names: pd.Series, device: pd.Series) -> pd.Series:
    for suffix in (device.fillna(0), names.index.to_series()):
        names = names.mask(names.duplicated(keep=False), names + "@" + _digits(suffix))
    return names


def _with_whole_numbers(table: pd.DataFrame) -> pd.DataFrame:
    wholes = table.columns.intersection(_WHOLES)
    return table.assign(
        **{name: table[name].where(table[name].abs() < 2**53).round().astype("Int64") for name in wholes}
    )
