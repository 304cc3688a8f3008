"""Compare two reports: their knobs, headline figures, ops and texts."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from html import escape

import pandas as pd

from tilescope import wording
from tilescope.analysis.aligning import op_changes
from tilescope.analysis.fused_ops import may_be_renumbered
from tilescope.analysis.mapping.reports import mapping_between, mapping_warnings
from tilescope.inside_ops.zones.cores import zone_changes
from tilescope.inside_ops.zones.log import ZoneFile
from tilescope.knobs import Settings
from tilescope.model.figures import change_text, figure_text
from tilescope.model.report import Report
from tilescope.model.schema import COMPARED, Field
from tilescope.model.status import Basis
from tilescope.readers.pybuda.compiles import Compiles
from tilescope.readers.pybuda.settings import VARIABLES_TABLE

_SHOWN_OPS = 10


@dataclass(frozen=True)
class ReportSide:
    """One side of a comparison, as far as its files tell."""

    title: str
    report: Report

    @property
    def status(self) -> str | None:
        return self.report.verdict

    @property
    def knobs(self) -> Settings | None:
        """All that were in force; None if the files do not say."""
        return self.report.part(Settings)

    @property
    def setup(self) -> dict[str, str]:
        """What was run, apart from the knobs. Only a run records it."""
        return {}


@dataclass(frozen=True, repr=False)
class Comparison:
    before: ReportSide
    after: ReportSide
    knobs: pd.DataFrame
    """`knob`, `before` and `after` for each that differs; null is unset."""
    figures: pd.DataFrame
    """`figure`, `label`, `unit`, `basis`, `before`, `after` and `change` for each headline number."""
    ops: pd.DataFrame
    """Every op of either side, the largest change first. See `analysis.aligning.op_changes`."""
    texts: dict[str, str]
    """A unified diff of each text, such as generated code, that differs."""
    warnings: list[str]
    zones: pd.DataFrame | None = None
    """Where both sides have a device log: each zone's count, median and longest time, before and after."""

    @property
    def changed_ops(self) -> pd.DataFrame:
        return self.ops[self.ops["state"] != "same"]

    @property
    def numbers(self) -> list[Field]:
        """The numbers worth showing for each op. Kernel cycles are left out beside the limiter's."""
        known = [field for field in COMPARED if f"{field.name}_after" in self.ops]
        return [field for field in known if field.name != "cycles" or "limiter_cycles_after" not in self.ops]

    def tally(self) -> str:
        counts = self.ops["state"].value_counts()
        states = (state for state in ("changed", "added", "removed", "same") if state in counts)
        return ", ".join(f"{counts[state]:,} {state}" for state in states) or "none"

    @property
    def setup(self) -> list[tuple[str, str, str]]:
        """Whichever of the model, command, shapes and inputs differ: its label, before and after."""
        before, after = self.before.setup, self.after.setup
        return [(key, before[key], now) for key, now in after.items() if before.get(key, now) != now]

    def summary(self) -> list[str]:
        changes = [*self.setup, *self.knobs.fillna("unset").itertuples(index=False)]
        lines = [*(f"{name}: {was} → {now}" for name, was, now in changes), *self.outcomes()]
        head = f"{self.after.title} against {self.before.title}"
        if len(self.ops) or self.zones is None:
            lines.append(f"Ops: {self.tally()}")
        return [head, *(f"  {line}" for line in lines)]

    def outcomes(self) -> list[str]:
        """A line for each headline number, and for the status if it differs."""
        lines = []
        if self.before.status != self.after.status:
            lines.append(f"Status: {self.before.status or 'none'} → {self.after.status or 'none'}")
        for row in self.figures.itertuples():
            was, now = (
                "none" if pd.isna(v) else figure_text(row.figure, v, row.unit)
                for v in (row.before, row.after)
            )
            moved = pd.notna(row.change) and change_text(row.figure, row.before, row.after, row.unit)
            shown = now if was == now else f"{was} → {now}"
            figures = (side.report.figures.get(row.figure) for side in (self.before, self.after))
            bases = " → ".join(dict.fromkeys(figure.basis for figure in figures if figure))
            lines.append(f"{row.label}: {shown} ({f'{moved}, ' if moved else ''}{bases})")
        return lines

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), *self.warnings])

    def _repr_html_(self) -> str:
        wanted = [
            name for name in self.ops if name in ("name", "state", "settings", "note") or "_change" in name
        ]
        largest = self.changed_ops[wanted].head(_SHOWN_OPS).dropna(axis=1, how="all")
        table = largest.to_html(index=False, na_rep="", float_format=wording.number) if len(largest) else ""
        return f"<pre>{escape(repr(self))}</pre>{table}"


def compare_reports(old: ReportSide, new: ReportSide) -> Comparison:
    mapping = mapping_between(new.report, old.report)
    ops = op_changes(old.report.ops, new.report.ops, mapping)
    warnings = [
        _why_no_knobs(side)
        for side, other in ((old, new), (new, old))
        if side.knobs is None and other.knobs is not None
    ]
    warnings += [
        f"{side.title} holds {len(several.titles)} compiles. Compared is {several.label(several.shown)}."
        for side in (old, new)
        if (several := side.report.part(Compiles)) and not several.was_asked_for
    ]
    warnings += mapping_warnings(new.report, old.report, mapping)
    is_unpaired = (
        len(old.report.ops) and len(new.report.ops) and not ops["state"].isin(["same", "changed"]).any()
    )
    if is_unpaired and mapping is None:
        warnings.append("The two have no op in common, so they seem to be of different models.")
    if may_be_renumbered(old.report.ops, new.report.ops):
        warnings.append(
            "Fusing differs, and these files do not list the parts of fused ops. Those are paired by "
            "number, which may be wrong. Open the netlists with them."
        )
    knobs, figures = _knob_changes(old.knobs, new.knobs), _figure_changes(old.report, new.report)
    return Comparison(old, new, knobs, figures, ops, _diffs(old, new), warnings, _zone_changes(old, new))


def _zone_changes(old: ReportSide, new: ReportSide) -> pd.DataFrame | None:
    before, after = old.report.part(ZoneFile), new.report.part(ZoneFile)
    return zone_changes(before.read(), after.read()) if before and after else None


def _why_no_knobs(side: ReportSide) -> str:
    if VARIABLES_TABLE in side.report.tables:
        return (
            f"{side.title} records only its PYBUDA_ and TT_BACKEND_ variables, so knobs are not compared. "
            f'They are in its table "{VARIABLES_TABLE}".'
        )
    return f"{side.title} does not record its knobs, so they are not compared."


def _knob_changes(before: Settings | None, after: Settings | None) -> pd.DataFrame:
    rows = []
    if before is not None and after is not None:
        rows = [(name, before.get(name), after.get(name)) for name in sorted({*before, *after})]
    differing = [row for row in rows if row[1] != row[2]]
    return pd.DataFrame(differing, columns=["knob", "before", "after"], dtype=object)


def _figure_changes(old: Report, new: Report) -> pd.DataFrame:
    rows = []
    for key, figure in (old.figures | new.figures).items():
        before, after = old.figures.get(key), new.figures.get(key)
        basis = Basis.MIXED if before and before.basis != figure.basis else figure.basis
        rows.append((key, figure.label, figure.unit, basis, before and before.value, after and after.value))
    table = pd.DataFrame(rows, columns=["figure", "label", "unit", "basis", "before", "after"])
    table = table.astype({"before": float, "after": float})
    return table.assign(change=table["after"] - table["before"])


def _diffs(old: ReportSide, new: ReportSide) -> dict[str, str]:
    before, after = old.report.texts, new.report.texts

    def diff(title: str) -> str:
        was, now = (side.get(title, "").splitlines() for side in (before, after))
        return "\n".join(difflib.unified_diff(was, now, old.title, new.title, lineterm=""))

    return {title: diff(title) for title in {**before, **after} if before.get(title) != after.get(title)}
