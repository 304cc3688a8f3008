"""Reading the rows of profile_log_device.csv, in all its generations."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from tilescope import wording
from tilescope.errors import InputError
from tilescope.io.tables import Header, find_header, read_header, read_sheet
from tilescope.io.text import read_head

FILE_NAME = "profile_log_device.csv"
START, END, TOTAL = "ZONE_START", "ZONE_END", "ZONE_TOTAL"
MAX_ROWS = 20_000_000

_TIME = "time[cycles since reset]"
_REQUIRED = ("core_x", "core_y", "RISC processor type", _TIME)
_TEXTS = {"RISC processor type": "processor", "zone name": "zone", "type": "kind", "zone phase": "kind"}
_NUMBERS = {
    "PCIe slot": "chip",
    "core_x": "x",
    "core_y": "y",
    _TIME: "cycle",
    "run host ID": "run",
    "Program ID": "run",
    "trace id": "trace",
    "trace id counter": "replay",
    "data": "sum",
}
_OLD_KINDS = {"begin": START, "end": END}
_TIMERS = {1: ("FW", START), 2: ("KERNEL", START), 3: ("KERNEL", END), 4: ("FW", END)}
"""The oldest logs name no zones. These timer ids were fixed, and the others were the user's single marks."""
_LARGEST = {"chip": 2**10, "x": 2**7, "y": 2**7, "cycle": 2**53}


@dataclass(frozen=True)
class Marks:
    rows: pd.DataFrame
    """`chip`, `x`, `y`, `cycle`, `run`, `trace`, `replay`, `sum`, `processor`, `zone` and `kind`."""
    arch: str | None
    clock_mhz: float | None
    warnings: list[str]


def is_device_log(head: str) -> bool:
    return find_header(head, _REQUIRED) is not None


def stated_chip(head: str) -> tuple[str | None, float | None]:
    """The architecture and the clock in MHz, from the line above the header."""
    if found := re.search(r"ARCH: *(\w+)\W+CHIP_FREQ\[MHz\]: *(\d{1,6})", head):
        return found[1].lower(), float(found[2]) or None
    if found := re.search(r"Chip clock is at (\d+(?:\.\d+)?) GHz", head):
        return "grayskull", 1000 * float(found[1]) or None
    return None, None


def read_marks(path: Path, progress: Callable[[float], None] | None = None) -> Marks:
    header = read_header(path, _REQUIRED)
    has_names = "zone name" in header
    if has_names and "type" not in header and "zone phase" not in header:
        problem = "has no `type` column, which tells a start from an end. Keep every column."
        raise InputError(problem, path=path, line=header.line)
    names = _TEXTS | _NUMBERS | ({} if has_names else {"timer_id": "timer"})
    wanted = {title: name for title, name in names.items() if title in header}
    rows = _as_written(path, header, wanted)
    warnings: list[str] = []
    if rows is None:
        rows, warnings = _as_saved_again(path, wanted, progress)
    rows = _without_broken_rows(rows if "chip" in rows else rows.assign(chip=0), path, warnings)
    for name, if_absent in {"run": 0, "trace": -1, "replay": 0, "sum": 0}.items():
        rows[name] = rows[name].fillna(if_absent) if name in rows else if_absent
    if not has_names:
        rows = _named_by_timer(rows)
    for name in ("processor", "zone", "kind"):
        rows[name] = _respelled(rows[name], _OLD_KINDS if name == "kind" else {})
    arch, clock_mhz = stated_chip(read_head(path))
    if clock_mhz is None:
        warnings.append(f"{path.name} gives no clock in a first line, so times stay in cycles.")
    return Marks(rows, arch, clock_mhz, warnings)


def _as_written(path: Path, header: Header, wanted: Mapping[str, str]) -> pd.DataFrame | None:
    """A log may have millions of rows, so one that is as the profiler left it goes straight to Arrow."""
    text = pa.dictionary(pa.int32(), pa.string())
    columns = {str(header.position(title)): name for title, name in wanted.items()}
    types = {
        at: text if name in _TEXTS.values() else pa.float64() if name == "sum" else pa.int64()
        for at, name in columns.items()
    }
    all_columns = [str(at) for at in range(len(header.names))]
    with contextlib.suppress(pa.ArrowInvalid), pa.OSFile(str(path)) as stream:
        if not stream.read(5).startswith((b"ARCH:", b"Chip ")):
            return None
        stream.seek(0)
        table = arrow_csv.read_csv(
            stream,
            arrow_csv.ReadOptions(column_names=all_columns, skip_rows=header.line),
            arrow_csv.ParseOptions(delimiter=header.delimiter),
            arrow_csv.ConvertOptions(include_columns=list(types), column_types=types),
        )
        return table.rename_columns(list(columns.values())).to_pandas(split_blocks=True)
    return None


def _as_saved_again(
    path: Path, wanted: Mapping[str, str], progress: Callable[[float], None] | None
) -> tuple[pd.DataFrame, list[str]]:
    texts = [title for title in wanted if title in _TEXTS]
    wholes = [title for title in wanted if title not in _TEXTS and title != "data"]
    sheet = read_sheet(
        path, _REQUIRED, texts=texts, wholes=wholes, decimals=["data"], progress=progress, max_rows=MAX_ROWS
    )
    if _TIME in sheet.rounded:
        problem = "has lost the last digits of its times, as a spreadsheet drops them. Open the original log."
        raise InputError(problem, path=path)
    return sheet.frame.rename(columns=wanted).reset_index(drop=True), list(sheet.warnings)


def _without_broken_rows(rows: pd.DataFrame, path: Path, warnings: list[str]) -> pd.DataFrame:
    is_whole = rows["processor"].notna().to_numpy().copy()
    for name, largest in _LARGEST.items():
        values = rows[name].to_numpy()
        is_whole &= (values >= 0) & (values < largest)
    if not is_whole.all():
        broken = wording.count(int((~is_whole).sum()), "row")
        warnings.append(
            f"{path.name} has {broken} with no proper core, processor or time. Those are left out."
        )
        rows = rows[is_whole].reset_index(drop=True)
    return rows.astype(dict.fromkeys(_LARGEST, np.int64))


def _named_by_timer(rows: pd.DataFrame) -> pd.DataFrame:
    timers = rows["timer"] if "timer" in rows else pd.Series(0, rows.index)
    family = rows["processor"].astype(str).str.strip().str.replace(r"_\d$", "", regex=True)
    zone = family + "-" + timers.map({timer: name for timer, (name, _) in _TIMERS.items()}).astype("str")
    kind = timers.map({timer: kind for timer, (_, kind) in _TIMERS.items()}).fillna("single mark")
    return rows.assign(zone=zone.astype("category"), kind=kind.astype("category"))


def _respelled(cells: pd.Series, spellings: Mapping[str, str]) -> pd.Categorical:
    """Without the padding of older logs, and with the categories in order. A null cell becomes blank."""
    stripped = [str(text).strip() for text in (*cells.cat.categories, "")]
    names, codes = np.unique([spellings.get(text, text) for text in stripped], return_inverse=True)
    return pd.Categorical.from_codes(codes[cells.cat.codes], names.tolist(), validate=False)
