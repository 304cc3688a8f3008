"""Profiler CSVs of every generation, as one table of rows and a list of the distinct programs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tilescope.chips.formats import FIDELITY_PHASES
from tilescope.errors import InputError
from tilescope.io.tables import Header, read_header, read_sheet
from tilescope.readers.profiler.programs import ProfiledTensor, Program

REQUIRED = ("OP CODE", "OP TYPE")
_DURATION = "DEVICE KERNEL DURATION [ns]"
_TEXTS = {"OP CODE": "code", "OP TYPE": "kind", "DEVICE ARCH": "arch", "SUB DEVICE ID": "sub_device"}
_WHOLES = {
    "GLOBAL CALL COUNT": "call_count",
    "DEVICE ID": "device",
    "CORE COUNT": "cores",
    "AVAILABLE WORKER CORE COUNT": "available_cores",
    "HOST START TS": "host_start",
    "DEVICE FW START CYCLE": "start_cycle",
    "DEVICE FW END CYCLE": "end_cycle",
    "DEVICE FW DURATION [ns]": "firmware_ns",
    _DURATION: "kernel_ns",
    "OP TO OP LATENCY [ns]": "latency_ns",
    "METAL TRACE ID": "trace",
}
_DETAILS = ("LAYOUT", "DATATYPE", "MEMORY")
_FIDELITIES = {name.lower(): name for name in FIDELITY_PHASES}
CALLS_PER_OP = 1024
"""Since 2025 the call count is this times the op's number, plus the chip's."""


@dataclass(frozen=True)
class Capture:
    rows: pd.DataFrame
    """The values of `_TEXTS` and `_WHOLES`; `id`, `op_id`, `signpost`, and `program`, an index."""
    programs: list[Program]
    paths: list[Path]
    warnings: list[str]

    @property
    def clock_ghz(self) -> float:
        rows = self.rows[self.rows.firmware_ns > 0]
        ratios = ((rows.end_cycle - rows.start_cycle) / rows.firmware_ns).dropna()
        return float(ratios.median()) if len(ratios) else math.nan

    @property
    def chips(self) -> int:
        return int(self.rows.device.fillna(0).max()) + 1


def read_capture(path: Path, progress: Callable[[float], None] | None = None) -> Capture:
    header = read_header(path, REQUIRED)
    if _DURATION not in header:
        raise InputError(
            f"has no {_DURATION} column. Capture it with `python -m tracy -r`, and keep every column.",
            path=path,
            line=header.line,
        )
    tensors = _tensor_columns(header)
    described = [column for columns in tensors.values() for column in columns]
    plain_sizes = [column for column in described if column[-2:] in ("_W", "_Z", "_Y", "_X")]
    texts = [*_TEXTS, "ATTRIBUTES", "MATH FIDELITY", *(c for c in described if c not in plain_sizes)]
    sheet = read_sheet(path, REQUIRED, texts=texts, wholes=[*_WHOLES, *plain_sizes], progress=progress)
    frame, warnings = sheet.frame, list(sheet.warnings)

    named = frame["OP CODE"].notna() & frame["OP TYPE"].notna()
    if not named.all():
        warnings.append(
            f"{path.name}, line {named.idxmin()}: no OP CODE or OP TYPE. "
            f"Such rows ({(~named).sum():,}) are left out."
        )
        frame = frame[named]
    if frame.empty:
        raise InputError("has a header but no whole row. Did the profiled run finish?", path=path)
    needed = ("DEVICE ID", "CORE COUNT", "OP TO OP LATENCY [ns]", "ATTRIBUTES", "MATH FIDELITY")
    if absent := [name for name in (*needed, "INPUT_0_DATATYPE") if name not in header]:
        warnings.append(f"{path.name} has no column {', '.join(absent)}, so some figures are unknown.")

    names = _TEXTS | _WHOLES
    rows = frame.reindex(columns=list(names)).rename(columns=names).reset_index(drop=True)
    # Rounded, these would reorder the ops or give a wrong clock.
    for name in sheet.rounded & {"HOST START TS", "DEVICE FW START CYCLE", "DEVICE FW END CYCLE"}:
        rows[names[name]] = math.nan
    for name, least in (("cores", 1), ("available_cores", 1), ("device", 0), ("call_count", 0)):
        most = 2**53 if name == "call_count" else 2**14
        rows[name] = rows[name].where(rows[name].between(least, most) & (rows[name] % 1 == 0))
    rows["kind"] = rows.kind.map(str.lower)
    rows["signpost"] = (rows.kind == "signpost").to_numpy()
    rows["id"] = rows.index + 2
    rows["op_id"] = _op_ids(rows)

    facts = [name for name in ("OP CODE", "ATTRIBUTES", "MATH FIDELITY", *described) if name in frame]
    facts_frame = frame[facts].assign(cores=rows.cores.array, available=rows.available_cores.array)
    rows["program"] = facts_frame.groupby(list(facts_frame), dropna=False, observed=True).ngroup().array
    distinct = facts_frame.iloc[np.unique(rows.program, return_index=True)[1]]
    records = [dict(zip(distinct, cells, strict=True)) for cells in distinct.to_numpy(object, na_value=None)]
    return Capture(rows, [_program(record, tensors) for record in records], [path], warnings)


def join_hosts(captures: Sequence[Capture], *, strict: bool) -> Capture:
    """One capture from a file for each host. If `strict`, files of other runs are set aside."""
    if len(captures) == 1:
        return captures[0]
    names = ", ".join(str(capture.paths[0]) for capture in captures)
    if strict and (reason := _why_apart(captures)):
        newest = max(captures, key=lambda capture: (capture.paths[0].stat().st_mtime, capture.paths[0]))
        warning = (
            f"These captures do not belong together, since {reason}: {names}. "
            f"Only the newest, {newest.paths[0]}, is shown. Open the others one at a time."
        )
        return Capture(newest.rows, newest.programs, newest.paths, [warning, *newest.warnings])
    if len({capture.chips for capture in captures}) > 1:
        raise InputError(f"These captures have different numbers of chips: {names}. Open one at a time.")

    parts = []
    programs: list[Program] = []
    for host, capture in enumerate(captures):
        rows = capture.rows
        parts.append(
            rows.assign(device=rows.device + host * capture.chips, program=rows.program + len(programs))
        )
        programs += capture.programs
    rows = pd.concat(parts, ignore_index=True).astype({"code": "category"})
    rows["id"] = rows.index + 2
    warning = (
        f"{names} are read as the hosts of one run, with their chips numbered in that order. "
        "If they are separate runs, open them one at a time."
    )
    warnings = [warning, *(text for capture in captures for text in capture.warnings)]
    return Capture(rows, programs, [capture.paths[0] for capture in captures], warnings)


def _why_apart(captures: Sequence[Capture]) -> str | None:
    if len({(c.chips, frozenset(c.rows.code[~c.rows.signpost])) for c in captures}) > 1:
        return "their ops or chips differ"
    folders = {capture.paths[0].absolute().parent for capture in captures}
    are_dated = all(re.fullmatch(r"\d{4}(_\d\d){5}", folder.name) for folder in folders)
    if are_dated and len(folders) > len({folder.parent for folder in folders}):
        return "the profiler makes a dated folder for each run"
    return None


def _tensor_columns(header: Header) -> dict[str, list[str]]:
    """Seven column names for each input, and for the first output."""
    padded = "_PAD[LOGICAL]" if any("[logical]" in name.lower() for name in header.names) else ""
    found = (re.fullmatch(r"input[ _](\d\d?)[ _]datatype", name.lower()) for name in header.names)
    count = max((int(match[1]) + 1 for match in found if match), default=0)
    return {
        tensor: [f"{tensor}_{axis}{padded}" for axis in "WZYX"] + [f"{tensor}_{name}" for name in _DETAILS]
        for tensor in (*(f"INPUT_{index}" for index in range(count)), "OUTPUT_0")
    }


def _op_ids(rows: pd.DataFrame) -> pd.Series:
    on_chip = rows[rows.device.notna() & rows.call_count.notna()]
    packed = len(on_chip) and (on_chip.call_count % CALLS_PER_OP == on_chip.device).all()
    return (rows.call_count // CALLS_PER_OP if packed else rows.call_count).where(rows.device.notna())


def _program(record: Mapping[str, Any], tensors: Mapping[str, list[str]]) -> Program:
    *inputs, output = (_tensor([record.get(name) for name in columns]) for columns in tensors.values())
    while inputs and inputs[-1].dtype is None and inputs[-1].shape is None:
        inputs.pop()
    fidelity = record.get("MATH FIDELITY")
    return Program(
        code=record["OP CODE"],
        attributes=record.get("ATTRIBUTES") or "",
        fidelity=fidelity and _FIDELITIES.get(fidelity.lower(), fidelity),
        cores=record["cores"] or math.nan,
        available_cores=record["available"] or math.nan,
        inputs=tuple(inputs),
        output=output,
    )


def _tensor(cells: list[Any]) -> ProfiledTensor:
    if not any(cells):
        return ProfiledTensor()
    padded, logical = zip(*map(_size, cells[:4]), strict=True)
    return ProfiledTensor(padded, logical, *(cell and cell.upper() for cell in cells[4:]))


def _size(cell: str | float | None) -> tuple[float, float]:
    """Padded and logical size, from `32[19]` or `32`."""
    found = re.fullmatch(r"([1-9]\d{0,14})(?:\.0)?(?:\[(\d{1,15})\])?", str(cell))
    return (float(found[1]), float(found[2] or found[1])) if found else (math.nan, math.nan)
