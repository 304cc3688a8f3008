"""Join what several readers found into one report. No row is lost, and no number changes its basis."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from tilescope.model.completing import completed, edges_from_inputs, with_shared_keys
from tilescope.model.report import CORE_COLUMNS, OP_COLUMNS, Report
from tilescope.model.schema import BASIS_SUFFIX, EDGES, EVENTS, PROBLEMS
from tilescope.model.status import FAILING_VERDICTS, Basis

T = TypeVar("T")


def join(reports: Sequence[Report]) -> Report:
    """Where two reports know the same thing, the earlier one wins."""
    reports = [completed(report) for report in with_shared_keys(reports)]
    bases: dict[str, set[Basis | None]] = defaultdict(set)

    def rows(table: str, keys: Iterable[str], required: Iterable[str]) -> pd.DataFrame:
        joined = _join_rows([(getattr(each, table), each.basis) for each in reports], list(keys), bases)
        return joined.reindex(columns=list(dict.fromkeys([*required, *joined])))

    verdicts = [report.verdict for report in reports if report.verdict]
    joined = Report(
        ops=rows("ops", ["op_key"], [*OP_COLUMNS, "op_key"]),
        cores=rows("cores", CORE_COLUMNS, CORE_COLUMNS),
        edges=rows("edges", ["producer", "consumer", "operand"], EDGES),
        events=rows("events", ["source", "message"], EVENTS),
        problems=rows("problems", ["message"], PROBLEMS),
        chip=next((report.chip for report in reports if report.chip), None),
        figures=_first_wins(report.figures for report in reports),
        basis=_first_wins(report.basis for report in reports),
        verdict=next((each for each in (*FAILING_VERDICTS, *verdicts) if each in verdicts), None),
        tables=_keep_all((report.tables for report in reports), pd.DataFrame.equals),
        texts=_keep_all((report.texts for report in reports), str.__eq__),
        findings=_distinct(report.findings for report in reports),
        notes=_distinct(report.notes for report in reports),
        warnings=_distinct(report.warnings for report in reports) + _unrelated_warnings(reports),
        sources=_distinct(report.sources for report in reports),
        parts=[part for report in reports for part in report.parts],
    )
    joined.edges = edges_from_inputs(joined.ops, joined.edges)
    # A column takes the basis of the values that it holds, whatever a report that gave none says of it.
    for name, found in bases.items():
        if basis := Basis.MIXED if len(found) > 1 else found.pop():
            joined.basis[name] = basis
        else:
            joined.basis.pop(name, None)
    return joined


def _join_rows(
    sources: Sequence[tuple[pd.DataFrame, dict[str, Basis]]],
    keys: list[str],
    bases: dict[str, set[Basis | None]],
) -> pd.DataFrame:
    """One table from several, each with the bases of its columns. Adds the bases that it used to `bases`."""
    with_basis = [name for _, basis in sources for name in basis]
    sources = [(table, basis) for table, basis in sources if len(table)]
    if len(sources) < 2:
        for table, basis in sources:
            for name in table.columns.intersection(with_basis):
                if table[name].first_valid_index() is not None:
                    bases[name].add(basis.get(name))
        return sources[0][0] if sources else pd.DataFrame()

    # Most columns are in one table only, and are taken over together: pandas is slow column by column.
    tables = _aligned([table for table, _ in sources], keys)
    values = pd.concat(tables, axis="columns")
    values = values.loc[:, ~values.columns.duplicated()]
    filled: dict[str, np.ndarray] = {}
    origins: dict[str, np.ndarray] = {}
    for table, (_, basis) in zip(tables, sources, strict=True):
        for name, has_value in zip(table.columns.tolist(), table.notna().to_numpy().T, strict=True):
            is_known = filled.get(name, np.zeros(len(table), bool))
            fills = has_value & ~is_known
            if name in filled and not is_known.any():
                values[name] = table[name]
            elif name in filled and fills.any():
                values[name] = values[name].astype(object).mask(fills, table[name]).infer_objects()
            filled[name] = is_known | fills
            # A report that was itself joined has the basis of each row.
            own = table[name + BASIS_SUFFIX][fills] if name + BASIS_SUFFIX in table else basis.get(name)
            origins.setdefault(name, np.full(len(table), None))[fills] = own
    for name, origin in origins.items():
        if found := {None if pd.isna(each) else Basis(each) for each in set(origin[filled[name]])}:
            bases[name] |= found
        if len(found) > 1 or name + BASIS_SUFFIX in values:
            values[name + BASIS_SUFFIX] = pd.Series(origin)
    # Aligning leaves gaps in a shorter table, which turns its whole numbers into floats.
    for name in keys:
        if all(name in table and table[name].dtype.kind in "iu" for table, _ in sources):
            values[name] = values[name].astype(int)
    return values


def _aligned(tables: Sequence[pd.DataFrame], keys: list[str]) -> list[pd.DataFrame]:
    """The tables with the same rows. The nth row that has some keys meets the nth with them elsewhere."""
    stacked = pd.concat([table.reindex(columns=keys) for table in tables], ignore_index=True)
    groups = stacked.groupby(keys, dropna=False, sort=False, observed=True).ngroup().to_numpy()
    indexes = [
        pd.Index(group + len(groups) * pd.Series(group).groupby(group).cumcount().to_numpy())
        for group in np.split(groups, np.cumsum([len(table) for table in tables])[:-1])
    ]
    # Row order is the longest table's: a partial one, such as accuracy so far, must not reorder the ops.
    longest, *others = sorted(indexes, key=len, reverse=True)
    every_row = longest.append(others).unique()
    return [
        table.set_axis(index).reindex(every_row).reset_index(drop=True)
        for table, index in zip(tables, indexes, strict=True)
    ]


def _unrelated_warnings(reports: Sequence[Report]) -> list[str]:
    with_ops = [report for report in reports if len(report.ops)]
    titles = [report.sources[0].name if report.sources else "one report" for report in with_ops]
    return [
        f"{title} and {titles[0]} have no op in common, so they do not seem to belong "
        "together. Their ops are listed one after the other; open them apart for clean figures."
        for title, other in zip(titles[1:], with_ops[1:], strict=True)
        if not other.ops["op_key"].isin(with_ops[0].ops["op_key"]).any()
    ]


def _first_wins(mappings: Iterable[dict[str, T]]) -> dict[str, T]:
    return _keep_all(mappings, lambda one, other: True)


def _keep_all(mappings: Iterable[dict[str, T]], are_same: Callable[[T, T], bool]) -> dict[str, T]:
    """A title that is taken by something else is numbered."""
    merged: dict[str, T] = {}
    for mapping in mappings:
        for title, value in mapping.items():
            free, number = title, 1
            while free in merged and not are_same(merged[free], value):
                number += 1
                free = f"{title} ({number})"
            merged.setdefault(free, value)
    return merged


def _distinct(lists: Iterable[list[T]]) -> list[T]:
    return list(dict.fromkeys(item for items in lists for item in items))
