"""Arrange a sensitivity table as layers against kinds of op."""

from __future__ import annotations

import glob
from typing import NamedTuple

import pandas as pd

from tilescope.model.module_paths import is_within, split_at_layer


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
    # In BERT, `*.output.dense` is also the end of `attention.output.dense`.
    usual, after_the_number = f"*.{glob.escape(kind)}", f"*[0-9].{glob.escape(kind)}"
    return _just_for(table, set(modules), [usual, after_the_number]) if is_a_name else None


def pattern_of_cell(table: pd.DataFrame, row: int) -> str:
    """The pattern of an override for this cell and no other."""
    module, op = table.loc[row, ["module", "op"]]
    return _just_for(table, {module}, [glob.escape(module)]) if isinstance(module, str) else glob.escape(op)


def _just_for(table: pd.DataFrame, modules: set[str], patterns: list[str]) -> str:
    """The first pattern that reaches no other cell. A dot at its end leaves out the modules inside."""
    others = set(table["module"].dropna()) - modules
    tried = [each + end for each in patterns for end in ("", ".")]
    return next((each for each in tried if not any(is_within(path, each) for path in others)), tried[-1])
