"""How a table's columns are titled, written and sized."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from tilescope import wording


def known(value: object) -> bool:
    """Whether a cell holds something."""
    return not (value is None or value is pd.NA or (isinstance(value, float) and value != value))


def plain(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(map(plain, value))
    if pd.api.types.is_bool(value):
        return "yes" if value else ""
    return wording.number(value) if pd.api.types.is_number(value) else str(value)


def whole(value: float) -> str:
    """An index or an id, which takes no separators."""
    return f"{value:.0f}"


def pct(value: float) -> str:
    """A value that is already in percent."""
    return wording.percent(value / 100)


def duration(value_us: float) -> str:
    scale, unit = (1e6, "s") if value_us >= 1e6 else (1e3, "ms") if value_us >= 1e5 else (1, "µs")
    return f"{wording.number(value_us / scale)} {unit}"


def op_type(name: str) -> str:
    """Without the ending that nearly all of TT-NN's have."""
    return name.replace("DeviceOperation", "")


def shape(value: Any) -> str:
    """One shape, or several."""
    if isinstance(value, str):
        return value
    if len(value) and isinstance(value[0], tuple | list):
        return ", ".join(map(shape, value))
    return "×".join(map(str, value))


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    write: Callable[[Any], str] = plain
    tip: str = ""
    bar: bool = False
    """Draw each value as a share of the column's largest."""
    tone: Callable[[pd.Series], str] | None = None
    """Given the row: "good", "warn", "bad", "muted" or nothing."""
    choices: Callable[[pd.Series], Sequence[str]] | None = None
    """Given the row: what the cell may be changed to. The table's `on_edit` is told the choice."""
    keep_end: bool = False
    """Cut a long text in its middle, since it differs from its neighbours at the end."""
    max_width: int = 300
    pending: Mapping[int, str] = field(default_factory=dict, hash=False)
    """By row number: a change that is yet to be made. It is shown in the cell, and is no part of the data."""

    def text(self, row: pd.Series) -> str:
        value = row[self.name]
        return self.pending.get(row.name) or (self.write(value) if known(value) else "")


def every_column(frame: pd.DataFrame) -> list[Column]:
    """Columns for a table that nobody has described."""
    return [Column(str(name), str(name).replace("_", " ").capitalize(), max_width=400) for name in frame]


def filled(frame: pd.DataFrame, columns: Sequence[Column]) -> list[Column]:
    """The columns that hold something."""
    return [c for c in columns if c.name in frame and (frame.empty or frame[c.name].notna().any())]
