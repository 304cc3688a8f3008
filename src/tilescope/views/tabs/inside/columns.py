"""How the tables of zones and of traffic are written."""

from __future__ import annotations

import pandas as pd

from tilescope.model.schema import INSIDE_OPS
from tilescope.views.kit.columns import Column

_WITH_BARS = ("total_cycles", "cycles", "bytes")


def columns_of(table: pd.DataFrame) -> list[Column]:
    """The chip is left out where there is only one."""
    fields = (INSIDE_OPS[name] for name in table if name != "chip" or table[name].nunique() > 1)
    return [
        Column(each.name, each.heading, each.write_cell, each.help, bar=each.name in _WITH_BARS)
        for each in fields
    ]
