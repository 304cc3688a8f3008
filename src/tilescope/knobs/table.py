"""Catalogues kept as CSV files: a row a knob, a column for each field of `Knob` that the file needs."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilescope.knobs.catalogue import Knob
from tilescope.knobs.rules import RULES, Rule

DATA = Path(__file__).with_name("data")
_SEPARATORS = {"choices": "|", "requires": ";", "conflicts": ";", "aborts_with": ";", "read_in": ";"}


def read_table(path: Path, toolchain: str, rules: Mapping[str, Rule] | None = None) -> list[Knob]:
    """`rules` adds to the parse rules that the `parse` column may name. `marks` lists the true booleans."""
    known = {**RULES, **(rules or {})}
    with path.open(encoding="utf-8", newline="") as stream:
        return [_knob(row, toolchain, known) for row in csv.DictReader(stream)]


def _knob(row: Mapping[str, str], toolchain: str, rules: Mapping[str, Rule]) -> Knob:
    fields: dict[str, Any] = {column: cell for column, cell in row.items() if cell}
    for column in _SEPARATORS.keys() & fields.keys():
        fields[column] = tuple(fields[column].split(_SEPARATORS[column]))
    fields.update(dict.fromkeys(fields.pop("marks", "").split(), True))
    fields["parse"] = rules[fields.get("parse", "string")]
    if "minimum" in fields:
        fields["minimum"] = int(fields["minimum"])
    return Knob(toolchain=toolchain, **fields)
