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
import pyarrow as pa
import pyarrow.compute as pc

_ROWS_AT_A_TIME = 25_000
_SIGN = re.compile(r"[=+\-@]")
# Spreadsheets that split on semicolons or tabs may ignore the quotes of a comma-separated file.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@])")


def to_csv(frame: pd.DataFrame) -> str:
    """The table as CSV in which no cell is a spreadsheet formula. Numbers stay numbers."""
    return b"".join(csv_pieces(frame)).decode()


def csv_pieces(frame: pd.DataFrame) -> Iterator[bytes]:
    """The same in UTF-8, some thousands of rows at a time."""
    yield ",".join(map(_csv_cell, frame.columns)).encode(errors="replace") + b"\n"
    for part in _parts(frame):
        columns = (_csv_column(column) for _, column in part.items())
        lines = pc.binary_join_element_wise(*columns, ",")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
        yield text.as_buffer().to_pybytes()
        yield b"\n"


def json_rows(frame: pd.DataFrame) -> Iterator[str]:
    """Each row as a strict JSON object: missing and infinite values are null."""
    for part in _parts(frame):
        pieces = []
        for at, (name, column) in enumerate(part.items()):
            pieces += [
                f"{', ' if at else '{'}{json.dumps(str(name))}: ",
                _encoded(column, _json_cell, "null"),
            ]
        yield from pc.binary_join_element_wise(*pieces, "}", "").to_pylist()


def cell_texts(column: pd.Series, write: Callable[[Any], str], missing: str) -> pa.Array:
    if column.dtype == object:
        # By identity: repeated rows share their shapes, hashing those is slow, and dictionaries have no hash.
        cells = column.to_numpy()
        identities = np.fromiter(map(id, cells), np.uint64, len(cells))
        _, first, codes = np.unique(identities, return_index=True, return_inverse=True)
        texts = [
            missing if gone else write(cell)
            for cell, gone in zip(cells[first], pd.isna(cells[first]), strict=True)
        ]
        return pa.array(texts, pa.string()).take(codes)
    codes, values = pd.factorize(column)
    return pa.array([missing, *map(write, values.tolist())], pa.string()).take(codes + 1)


def _encoded(column: pd.Series, write: Callable[[Any], str], missing: str) -> pa.Array:
    kind = column.dtype.kind
    if kind in "iu" or (kind == "f" and not np.isinf(column).any()):
        return pa.array(column, from_pandas=True).cast(pa.string()).fill_null(missing)
    return cell_texts(column, write, missing)


def _parts(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    rows = len(frame) if len(frame.columns) else 0
    return (frame.iloc[start : start + _ROWS_AT_A_TIME] for start in range(0, rows, _ROWS_AT_A_TIME))


def _csv_column(column: pd.Series) -> pa.Array:
    # Names and keys never repeat, so they are quoted all at once, unless one could hold a formula.
    is_text = isinstance(column.dtype, pd.StringDtype)
    if is_text and column.is_unique and not column.str.contains(_SIGN.pattern).any():
        quoted = '"' + column.str.replace('"', '""') + '"'
        return pa.array(quoted.fillna("").tolist(), pa.string())
    return _encoded(column, _csv_cell, "")


def _csv_cell(cell: Any) -> str:
    if not isinstance(cell, str) and isinstance(cell, float | numbers.Number):
        return str(cell)
    text = str(cell)
    if _SIGN.search(text):
        text = _FORMULA_START.sub(r"\1'", text)
    return '"' + text.replace('"', '""') + '"'


def _json_cell(cell: Any) -> str:
    if isinstance(cell, str):
        return json.dumps(cell)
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
    if cell is None or cell is pd.NA:
        return "null"
    return json.dumps(cell if isinstance(cell, bool) else str(cell))
