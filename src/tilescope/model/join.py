"""Join what several readers found into one report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

import pandas as pd

from tilescope.model.report import CORE_COLUMNS, OP_COLUMNS, Report
from tilescope.model.status import Verdict

T = TypeVar("T")

_WORST_FIRST = (Verdict.FAULT, Verdict.HUNG, Verdict.PROBABLY_HUNG, Verdict.FAILED, Verdict.MISMATCH)


def join(reports: Sequence[Report]) -> Report:
    """Where two reports know the same thing, the earlier one wins."""
    joined = Report(
        ops=_join_tables([report.ops for report in reports], ["name"], list(OP_COLUMNS)),
        cores=_join_tables([report.cores for report in reports], list(CORE_COLUMNS), list(CORE_COLUMNS)),
        chip=next((report.chip for report in reports if report.chip), None),
        figures=_first_wins(report.figures for report in reports),
        basis=_first_wins(report.basis for report in reports),
        tables=_first_wins(report.tables for report in reports),
        texts=_first_wins(report.texts for report in reports),
        findings=_distinct(report.findings for report in reports),
        notes=_distinct(report.notes for report in reports),
        warnings=_distinct(report.warnings for report in reports),
        sources=_distinct(report.sources for report in reports),
        parts=[part for report in reports for part in report.parts],
    )
    verdicts = [report.verdict for report in reports if report.verdict]
    joined.verdict = next((v for v in _WORST_FIRST if v in verdicts), verdicts[0] if verdicts else None)
    joined.warnings.extend(_strangers([report for report in reports if len(report.ops)]))
    return joined


def _join_tables(tables: Sequence[pd.DataFrame], keys: list[str], required: list[str]) -> pd.DataFrame:
    tables = [table for table in tables if len(table)]
    if not tables:
        return pd.DataFrame(columns=required)
    joined = tables[0]
    if len(tables) > 1:
        # Row order is the longest table's: a partial one, such as accuracy so far, must not reorder the ops.
        keyed = [table.drop_duplicates(keys).set_index(keys) for table in tables]
        longest_first = sorted(keyed, key=len, reverse=True)
        index = longest_first[0].index.append([table.index for table in longest_first[1:]]).unique()
        columns: dict[str, pd.Series] = {}
        for table in keyed:
            for name, column in table.reindex(index).items():
                known = columns.get(name)
                if known is None or known.isna().all():
                    columns[name] = column
                elif known.hasnans:
                    columns[name] = known.astype(object).where(known.notna(), column).infer_objects()
        joined = pd.DataFrame(columns, index=index).reset_index()
    return joined.reindex(columns=[*required, *(name for name in joined if name not in required)])


def _strangers(reports: Sequence[Report]) -> list[str]:
    def title(report: Report) -> str:
        return report.sources[0].name if report.sources else "one report"

    return [
        f"{title(other)} and {title(reports[0])} have no op in common, so they do not seem to belong "
        "together. Their ops are listed one after the other; open them apart for clean figures."
        for other in reports[1:]
        if not other.ops["name"].isin(reports[0].ops["name"]).any()
    ]


def _first_wins(mappings: Iterable[dict[str, T]]) -> dict[str, T]:
    merged: dict[str, T] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            merged.setdefault(key, value)
    return merged


def _distinct(lists: Iterable[list[T]]) -> list[T]:
    return list(dict.fromkeys(item for items in lists for item in items))
