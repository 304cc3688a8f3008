"""Tables as CSV and JSON text. A column's distinct values are written once, which keeps it quick."""

from __future__ import annotations

import json
import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

_ROWS_AT_A_TIME = 20_000
# Spreadsheets that split on semicolons or tabs may ignore the quotes of a comma-separated file.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@])")


def to_csv(frame: pd.DataFrame) -> str:
    """The table as CSV in which no cell is a spreadsheet formula. Numbers stay numbers."""
    lines = [",".join(map(_csv_cell, frame.columns))]
    for part in _parts(frame):
        columns = (cell_texts(column, _csv_cell, "") for _, column in part.items())
        lines += map(",".join, zip(*columns, strict=True))
    return "\n".join([*lines, ""])


def json_rows(frame: pd.DataFrame) -> Iterator[str]:
    """Each row as a strict JSON object: missing and infinite values are null."""
    keys = (json.dumps(str(name)).replace("%", "%%") for name in frame.columns)
    template = "{" + ", ".join(f"{key}: %s" for key in keys) + "}"
    for part in _parts(frame):
        columns = (cell_texts(column, _json_cell, "null") for _, column in part.items())
        yield from map(template.__mod__, zip(*columns, strict=True))


def cell_texts(column: pd.Series, write: Callable[[Any], str], missing: str) -> list[str]:
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # Dictionaries and lists cannot be hashed.
        return [missing if gone else write(cell) for cell, gone in zip(column, column.isna(), strict=True)]
    return list(np.array([*map(write, values.tolist()), missing], dtype=object)[codes].tolist())


def _parts(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (frame.iloc[start : start + _ROWS_AT_A_TIME] for start in range(0, len(frame), _ROWS_AT_A_TIME))


def _csv_cell(cell: Any) -> str:
    if not isinstance(cell, str) and isinstance(cell, float | numbers.Number):
        return str(cell)
    return '"' + _FORMULA_START.sub(r"\1'", str(cell)).replace('"', '""') + '"'


def _json_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return float.__repr__(cell) if math.isfinite(cell) else "null"
    if isinstance(cell, Mapping):
        return "{" + ", ".join(f"{json.dumps(str(key))}: {_json_cell(v)}" for key, v in cell.items()) + "}"
    if isinstance(cell, list | tuple):
        return "[" + ", ".join(map(_json_cell, cell)) + "]"
    if isinstance(cell, np.generic | np.ndarray):
        return _json_cell(cell.tolist())
    if type(cell) is int:
        return str(cell)
    return json.dumps(cell if cell is None or isinstance(cell, bool) else str(cell))
