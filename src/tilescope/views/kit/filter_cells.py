"""A column as a filter sees it: what its cells show, what they hold, and the units that they take."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tilescope.views.kit.columns import Column, known

_BYTES = {"b": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_NANOSECONDS = {"ns": 1, "µs": 10**3, "us": 10**3, "ms": 10**6, "s": 10**9}
UNITS = ("%", "points", *_BYTES, *_NANOSECONDS)
DIGITS = r"[-+]?(?:(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|[-+]?inf"
QUANTITY = re.compile(rf"({DIGITS})(?: ?({'|'.join(UNITS)}))?(?= |$)")
RESPELT = {"−": "-", "×": "x", "μ": "µ", "▲": " ", "“": '"', "”": '"'}
"""What cells show or word processors write, as it is typed."""
_RESPELLING = str.maketrans(RESPELT)


def folded(text: str) -> str:
    lower = text.lower()
    return " ".join((lower if lower.isascii() else lower.translate(_RESPELLING)).split())


def amount(digits: str) -> float:
    return float(digits.replace(",", ""))


class Cells:
    """Each distinct value is written once, and only when a filter needs it."""

    def __init__(self, cells: pd.Series, column: Column, unit: str) -> None:
        self.name, self.column, self._cells = column.name, column, cells
        self.units = _units(unit or column.name)
        """By unit, how much of what the column holds that is."""

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, list[Any], list[str | None]]:
        """For each row its place among the values, or -1; the values; and any text shown in their stead."""
        try:
            codes, unique = pd.factorize(self._cells)
            values = unique.tolist()
        except TypeError:  # Lists and dicts cannot be hashed.
            codes, values = np.arange(len(self._cells)), self._cells.tolist()
            codes[self._cells.isna().to_numpy()] = -1
        texts: list[str | None] = [None] * len(values)
        for row, text in self.column.pending.items():
            values.append(values[codes[row]])
            texts.append(text)
            codes[row] = len(values) - 1
        return codes, values, texts

    @property
    def codes(self) -> np.ndarray:
        return self._distinct[0]

    @cached_property
    def labels(self) -> list[str]:
        _, values, texts = self._distinct
        return [
            text or (self.column.write(value) if known(value) else "")
            for value, text in zip(values, texts, strict=True)
        ]

    @cached_property
    def shown(self) -> list[str]:
        return [folded(label) for label in self.labels]

    @cached_property
    def held(self) -> list[str]:
        """As in the exported CSV, where that is a word or a switch."""
        values = self._distinct[1]
        return [folded(str(value)) if isinstance(value, str | bool) else "" for value in values]

    @cached_property
    def numbers(self) -> np.ndarray:
        if self.is_numeric:
            return np.array(self._distinct[1], dtype=float)
        values = pd.Series(self._distinct[1], dtype=object)
        return np.asarray(pd.to_numeric(values.map(_scalar), errors="coerce"), dtype=float)

    @cached_property
    def is_numeric(self) -> bool:
        return bool(pd.api.types.is_any_real_numeric_dtype(self._cells.dropna().infer_objects()))

    @cached_property
    def shown_numbers(self) -> np.ndarray:
        """What the rounded texts say."""
        found = (QUANTITY.fullmatch(text) for text in self.shown)
        return np.array([amount(x[1]) * self.units.get(x[2], 1) if x else math.nan for x in found])

    @cached_property
    def needs_unit(self) -> bool:
        """Whether a bare number could be meant either as the cells show it or as they hold it."""
        sizes = np.nan_to_num(np.abs(self.numbers), posinf=0)
        if not (self.is_numeric and sizes.any()):
            return False
        largest = QUANTITY.fullmatch(folded(self.column.write(self._distinct[1][sizes.argmax()])))
        return largest is not None and self.units.get(largest[2], 1) != 1

    def rows(self, met: Sequence[bool] | np.ndarray) -> np.ndarray:
        """From an answer for each distinct value to one for each row. An empty cell meets nothing."""
        return np.asarray(np.append(np.asarray(met, dtype=bool), False)[self.codes])

    def plain_data(self) -> dict[str, Any]:
        """For assets/filter.js. Numbers go as texts, since JSON has no infinity."""

        def texts(numbers: np.ndarray) -> list[str]:
            return [] if np.isnan(numbers).all() else [repr(number) for number in numbers.tolist()]

        return {
            "codes": self.codes.tolist(),
            "labels": self.labels,
            "held": [
                held if held != shown else "" for held, shown in zip(self.held, self.shown, strict=True)
            ],
            "numbers": texts(self.numbers),
            "units": self.units,
            "isNumeric": self.is_numeric,
            "needsUnit": self.needs_unit,
        }


def _scalar(value: Any) -> Any:
    return value if pd.api.types.is_scalar(value) else None


def _units(name: str) -> dict[str, float]:
    """Given a unit, or a column's name that holds one, as `used_bytes` and `gap_us` do."""
    words = set(re.split(r"[_ ,]", name.lower()))
    if name == "fraction":
        return {"%": 0.01, "points": 0.01}
    if words & {"pct", "%"}:
        return {"%": 1, "points": 1}
    if "per" in words:
        return {}
    if "bytes" in words or name == "B":
        return dict(_BYTES)
    own = next((size for unit, size in _NANOSECONDS.items() if unit in words), None)
    return {unit: size / own for unit, size in _NANOSECONDS.items()} if own else {}
