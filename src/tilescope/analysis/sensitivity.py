"""Arrange a sensitivity table as layers against kinds of op."""

from __future__ import annotations

import glob
from typing import NamedTuple

import pandas as pd

from tilescope.model.module_paths import split_at_layer


class Arranged(NamedTuple):
    layers: list[str]
    kinds: list[str]
    rows: dict[tuple[str, str], int]
    """By layer and kind, the row of the table."""
    others: list[int]
    """The rows of modules that are in no numbered layer, such as a head."""


def arranged(table: pd.DataFrame) -> Arranged:
    """In a model with no numbered layers, every module is a layer."""
    is_numbered = table["layer"].map(lambda layer: bool(split_at_layer(layer)[0])) & table["module"].notna()
    inside = table[is_numbered] if is_numbered.any() else table
    rows: dict[tuple[str, str], int] = {}
    for row, layer, kind in inside[["layer", "kind"]].itertuples():
        rows.setdefault((layer, kind), row)
    placed = set(rows.values())
    others = [row for row in table.index if row not in placed]
    return Arranged(list(inside["layer"].unique()), list(inside["kind"].unique()), rows, others)


def pattern_of_kind(table: pd.DataFrame, kind: str) -> str | None:
    """The pattern of an override for this kind of op in every layer, if the kind is a module's name."""
    modules = table.loc[table["kind"] == kind, "module"]
    is_a_name = all(isinstance(module, str) and module.endswith(f".{kind}") for module in modules)
    return f"*.{glob.escape(kind)}" if is_a_name else None
