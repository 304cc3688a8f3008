"""A table's filter: words to find, and comparisons such as `pcc<0.99`, `error>5%` or `type=matmul`."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence

import pandas as pd

from tilescope.errors import InputError
from tilescope.views.columns import Column

_OPERATORS = {
    **{"<=": operator.le, ">=": operator.ge, "!=": operator.ne, "==": operator.eq},
    **{"<": operator.lt, ">": operator.gt, "=": operator.eq},
}
_SIGN = f"({'|'.join(_OPERATORS)})"
_COMPARISON = re.compile(rf"(\w+){_SIGN}(.*)")
_NUMBER = re.compile(r"(-?(?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:e-?\d+)?)(%|kib|mib|)")
_SCALES = {"": 1, "%": 0.01, "kib": 2**10, "mib": 2**20}


def matching(frame: pd.DataFrame, query: str, columns: Sequence[Column]) -> pd.DataFrame:
    """Rows that meet every word. A comparison may name a title on show, or any column of the frame."""
    names = {str(name).lower(): name for name in frame}
    for column in columns:
        title = column.title.lower().partition(",")[0]
        names |= dict.fromkeys([title.partition(" ")[0], title.replace(" ", "_")], column.name)
    names |= {column.name.lower(): column.name for column in columns}
    for word in re.sub(rf"\s*{_SIGN}\s*", r"\1", query.lower()).split():
        found = _COMPARISON.fullmatch(word)
        if found and found[1] in names:
            frame = frame[_compare(frame[names[found[1]]], found[2], found[3])] if found[3] else frame
            continue
        hits = _containing(frame, word, columns)
        if found and len(frame) and not hits.any():
            raise InputError(f"No column is called {found[1]}.")
        frame = frame[hits]
    return frame


def _compare(cells: pd.Series, sign: str, wanted: str) -> pd.Series:
    number = _NUMBER.fullmatch(wanted)
    values = pd.to_numeric(cells, errors="coerce") if number else None
    if number and values is not None and (values.notna().any() or cells.isna().all()):
        in_percent = number[2] == "%" and str(cells.name).endswith("_pct")
        limit = float(number[1].replace(",", "")) * (1 if in_percent else _SCALES[number[2]])
        met = _OPERATORS[sign](values, limit)
    elif "<" in sign or ">" in sign:
        raise InputError(f"{sign} compares numbers, as in pcc<0.99, error>5% or l1>900KiB.")
    else:
        met = _OPERATORS[sign](cells.astype("string").str.lower(), wanted)
    return met.fillna(False).astype(bool) & cells.notna()


def _containing(frame: pd.DataFrame, word: str, columns: Sequence[Column]) -> pd.Series:
    hits = pd.Series(False, index=frame.index)
    for column in columns:
        cells = frame[column.name]
        if pd.api.types.infer_dtype(cells) == "boolean":
            hits |= cells.isin([value for value in (True, False) if word in column.write(value).lower()])
        elif not pd.api.types.is_numeric_dtype(cells):
            hits |= cells.astype("string").str.lower().str.contains(word, regex=False, na=False)
    return hits
