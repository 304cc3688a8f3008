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


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    write: Callable[[Any], str] = wording.plain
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
