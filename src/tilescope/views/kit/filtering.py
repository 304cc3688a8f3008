"""A table's filter: words or patterns to find, and comparisons such as `error>5%`, `time<2 ms` or `type=add`.

assets/filter.js does the same in a saved report, from `RowFilter.plain_data`. Change the two together.
"""

from __future__ import annotations

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tilescope import wording
from tilescope.errors import InputError
from tilescope.model.module_paths import is_within
from tilescope.views.kit.columns import Column
from tilescope.views.kit.filter_cells import QUANTITY, RESPELT, UNITS, Cells, amount, folded

HINT = "Words to find, patterns such as *.mlp.*, or comparisons such as error>5%, time<2 ms and type=add"

_SIGN = re.compile(r" ?(<=|>=|!=|==|<|>|=) ?")
_WORD = re.compile(r'"([^"]*)"?|([^ ]+)')
_UNKNOWN_COLUMN = re.compile(r"([^ <>=!]*) ?(?:[<>=]|!=)")
_PART_OF_A_NUMBER = re.compile(rf"[-+0-9.,e]*(?:inf|nan)? ?(?:{'|'.join(UNITS)})?")
_ORDERS = {"<": operator.lt, ">": operator.gt}
_LISTED = 8


class RowFilter:
    """Keep it for as long as its table, so that cells are not written again at every key."""

    def __init__(
        self,
        frame: pd.DataFrame,
        columns: Sequence[Column],
        units: Mapping[str, str] | None = None,
        others: Sequence[Column] = (),
    ) -> None:
        """`units` has the unit of each column whose name does not tell it. `others` are not on show."""
        self._frame, self._on_show = frame, [column.name for column in columns]
        hidden = {str(name): Column(str(name), str(name)) for name in frame}
        others = [column for column in others if column.name in hidden]
        described = hidden | {column.name: column for column in (*others, *columns)}
        self._cells = {
            str(name): Cells(frame[name], described[str(name)], (units or {}).get(name, "")) for name in frame
        }
        self._names = _names(columns, others, self._cells)

    def matching(self, query: str) -> pd.DataFrame:
        """Rows that meet every term. Raises InputError for a term that cannot mean anything here."""
        rest = folded(query)
        if not rest or self._frame.empty:
            return self._frame
        # A cell such as "width=1 is small" holds what looks like a comparison.
        if _SIGN.search(rest) and (pasted := self._showing(rest)).any():
            return self._frame[pasted]
        kept = np.ones(len(self._frame), dtype=bool)
        while rest:
            if start := self._comparison_at(rest):
                met, rest = self._compare(*start)
            else:
                met, rest = self._find(rest)
            kept, rest = kept & met, rest.lstrip()
        return self._frame[kept]

    def plain_data(self) -> dict[str, Any]:
        return {
            "rows": len(self._frame),
            "cells": {name: cells.plain_data() for name, cells in self._cells.items()},
            "onShow": self._on_show,
            "names": list(self._names.items()),
            "shares": {name: share.name for name in self._cells if (share := self._share_of(name))},
            "respelt": RESPELT,
            "listed": _LISTED,
            "patterns": {
                "sign": _SIGN.pattern,
                "word": _WORD.pattern,
                "unknownColumn": _UNKNOWN_COLUMN.pattern,
                "partOfANumber": _PART_OF_A_NUMBER.pattern,
                "quantity": QUANTITY.pattern,
            },
        }

    def _showing(self, text: str) -> np.ndarray:
        met = np.zeros(len(self._frame), dtype=bool)
        for cells in (self._cells[name] for name in self._on_show):
            if not cells.is_numeric and text in cells.shown:
                met |= cells.rows([shown == text for shown in cells.shown])
        return met

    def _comparison_at(self, text: str) -> tuple[str, str, str] | None:
        """The name, the sign and all that follows, if `text` starts with a comparison."""
        for name in self._names:
            if text.startswith(name) and (sign := _SIGN.match(text, len(name))):
                return name, sign[1], text[sign.end() :]
        return None

    def _find(self, text: str) -> tuple[np.ndarray, str]:
        word, rest = _first_word(text)
        met = np.zeros(len(self._frame), dtype=bool)
        for cells in (self._cells[name] for name in self._on_show):
            if not cells.is_numeric or _PART_OF_A_NUMBER.fullmatch(word):
                pairs = zip(cells.shown, cells.held, strict=True)
                met |= cells.rows([word in shown or word in _unless_a_switch(held) for shown, held in pairs])
        if not met.any() and "*" in word:
            for name in self._on_show:
                met |= _within(self._cells[name], word)
        if met.any():
            return met, rest
        if unknown := _UNKNOWN_COLUMN.match(text):
            if not unknown[1]:
                raise InputError("Name a column before the sign, as in error>5%.")
            raise InputError(f"No column is called {unknown[1]}.")
        if "*" in word:
            raise InputError(f"No cell matches “{word}”.")
        raise InputError(f"No cell holds “{word}”.")

    def _compare(self, name: str, sign: str, text: str) -> tuple[np.ndarray, str]:
        if len(self._names[name]) > 1:
            raise InputError(f"Several columns are called {name}. Use {' or '.join(self._names[name])}.")
        cells = self._cells[self._names[name][0]]
        if not text:
            return np.ones(len(self._frame), dtype=bool), ""
        if (cells.codes < 0).all():
            raise InputError(f"No row has a value for {name}.")
        is_order = sign[0] in _ORDERS
        quantity = QUANTITY.match(text)
        if quantity and (cells.is_numeric or is_order) and not np.isnan(cells.numbers).all():
            return self._by_number(name, cells, sign, quantity), text[quantity.end() :]
        if is_order and not cells.is_numeric:
            raise InputError(f"{sign} compares numbers, and {name} holds text. Use = or !=.")
        if is_order:
            raise InputError(f"{sign} compares numbers, as in error>5% or time<2 ms.")
        return self._by_text(name, cells, sign, text)

    def _by_number(self, name: str, cells: Cells, sign: str, quantity: re.Match[str]) -> np.ndarray:
        """`<` and `>` go by the exact value. A cell also equals the rounded number that it shows."""
        number, unit = amount(quantity[1]), quantity[2]
        if unit == "%" and (share := self._share_of(cells.name)):
            cells = share
        if unit and unit not in cells.units:
            takes = f"Use {', '.join(cells.units)}." if cells.units else "Give a plain number."
            raise InputError(f"{name} is not in {unit}. {takes}")
        if not unit and number and np.isfinite(number) and name != folded(cells.name) and cells.needs_unit:
            raise InputError(f"Give {name} a unit: {', '.join(cells.units)}.")
        limit = number * cells.units.get(unit, 1)
        met = np.zeros(len(cells.numbers), dtype=bool)
        if "=" in sign:
            met = (cells.numbers == limit) | (cells.shown_numbers == limit)
        if sign[0] in _ORDERS:
            met |= _ORDERS[sign[0]](cells.numbers, limit)
        return cells.rows(~met if sign == "!=" else met)

    def _by_text(self, name: str, cells: Cells, sign: str, text: str) -> tuple[np.ndarray, str]:
        """The value is the longest text of a cell that comes next, so it needs no quotes."""
        fitting = [each for each in (*cells.shown, *cells.held) if each and f"{text} ".startswith(f"{each} ")]
        value, rest = _first_word(text)
        if fitting:
            value = max(fitting, key=len)
            rest = text[len(value) :]
        met = np.array([bool(value) and value in pair for pair in zip(cells.shown, cells.held, strict=True)])
        if not met.any() and "*" in value:
            met = np.array([is_within(shown, value) for shown in cells.shown])
        is_whole = text.startswith('"') or not rest or self._comparison_at(rest.lstrip())
        if not met.any() and not (sign == "!=" and is_whole):
            labels = [label for label in dict.fromkeys(cells.labels) if label]
            raise InputError(f"No row has {name}={value}. Its values: {wording.some_of(labels, _LISTED)}.")
        return cells.rows(~met if sign == "!=" else met), rest

    def _share_of(self, name: str) -> Cells | None:
        """`used>90%` asks about `used_pct`, where that stands beside `used_bytes`."""
        share = self._cells.get(name.removesuffix("_bytes") + "_pct") if name.endswith("_bytes") else None
        return share if share and (share.codes >= 0).any() else None


def _within(cells: Cells, pattern: str) -> np.ndarray:
    return cells.rows([not cells.is_numeric and is_within(shown, pattern) for shown in cells.shown])


def _first_word(text: str) -> tuple[str, str]:
    """It may be several in quotes. The second is what follows."""
    found = _WORD.match(text)
    assert found is not None
    return found[2] or found[1], text[found.end() :]


def _unless_a_switch(held: str) -> str:
    return "" if held in ("true", "false") else held


def _names(
    columns: Sequence[Column], others: Sequence[Column], every_name: Iterable[str]
) -> dict[str, list[str]]:
    """The columns that each name may mean, the longest name first. An earlier kind of name hides a later."""
    titles = [(folded(column.title), column.name) for column in columns]
    kinds = (
        titles,
        [(folded(column.name), column.name) for column in columns],
        [(re.sub(",? ", "_", title), name) for title, name in titles],
        [(title.partition(",")[0].replace(" ", "_"), name) for title, name in titles],
        [(re.split("[, ]", title)[0], name) for title, name in titles],
        [(folded(name), name) for name in every_name],
        [(folded(name).removesuffix("_bytes"), name) for name in every_name],
        [(folded(column.title), column.name) for column in others],
    )
    names: dict[str, list[str]] = {}
    for kind in kinds:
        meant = defaultdict(list)
        for alias, name in kind:
            meant[alias].append(name)
        names = meant | names
    return {alias: names[alias] for alias in sorted(names, key=len, reverse=True) if alias}
