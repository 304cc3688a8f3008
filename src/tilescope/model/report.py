"""What every reader returns and every view shows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from tilescope.model.schema import BASIS_SUFFIX, EDGES, EVENTS, FIGURES, OPS, PROBLEMS, Better
from tilescope.model.status import Basis, ProblemKind

T = TypeVar("T")

_ALWAYS = "name type device epoch cores cycles duration_us flops_pct bound l1_bytes out_format fidelity pcc"
OP_COLUMNS = {name: OPS[name].help for name in _ALWAYS.split()}
"""Columns that every op table has, null where unknown. `schema.OPS` has the others."""

CORE_COLUMNS = ("device", "epoch", "x", "y", "op")
"""One row for each core that an op occupies. `x` is the logical column and `y` the logical row."""


@dataclass(frozen=True)
class Figure:
    """A headline number."""

    label: str
    value: float
    basis: Basis
    unit: str = ""
    better: Better | None = None
    checked: str = ""
    """For an estimate, how near its method came to the real thing."""

    @classmethod
    def declared(cls, key: str, value: float, basis: Basis, label: str = "") -> Figure:
        """One of `schema.FIGURES`, under its own title or a more exact `label`."""
        field = FIGURES[key]
        return cls(label or field.title, value, basis, field.unit.removesuffix("fraction"), field.better)


@dataclass(frozen=True)
class Chip:
    """The worker grid that the core table refers to."""

    arch: str
    rows: int
    cols: int
    usable_l1_bytes: int | None = None
    clock_hz: float | None = None
    noc_xs: tuple[int, ...] = ()
    noc_ys: tuple[int, ...] = ()
    """NoC coordinate of each logical column and row; empty where harvesting leaves them unknown."""


def _empty_table(columns: Iterable[str]) -> Callable[[], pd.DataFrame]:
    """Makes tables with no rows. Copying one is many times as fast as building one."""
    empty = pd.DataFrame(columns=list(columns))
    return lambda: empty.copy()


@dataclass
class Report:
    ops: pd.DataFrame = field(default_factory=_empty_table(OP_COLUMNS))
    cores: pd.DataFrame = field(default_factory=_empty_table(CORE_COLUMNS))
    chip: Chip | None = None
    figures: dict[str, Figure] = field(default_factory=dict)
    basis: dict[str, Basis] = field(default_factory=dict)
    """Where the numbers of each op column came from."""
    verdict: str | None = None
    findings: list[str] = field(default_factory=list)
    """What is wrong with the compile or the run, most important first."""
    notes: list[str] = field(default_factory=list)
    """How the numbers were made."""
    warnings: list[str] = field(default_factory=list)
    """What could not be read, or cannot be trusted."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    """Further tables and source texts by title. The app shows them with no view of their own."""
    parts: list[object] = field(default_factory=list)
    """Richer objects, such as a netlist or a watcher log, for the views that know their types."""
    sources: list[Path] = field(default_factory=list)
    edges: pd.DataFrame = field(default_factory=_empty_table(EDGES))
    """A row for each input of each op."""
    events: pd.DataFrame = field(default_factory=_empty_table(EVENTS))
    """What the logs tell of, in the order of each."""
    problems: pd.DataFrame = field(default_factory=_empty_table(PROBLEMS))
    """A row for each finding, with its kind and, where that is known, its place."""

    def part(self, kind: type[T]) -> T | None:
        """The first of `parts` that is of this `kind`, such as `tilescope.watcher.Finding`."""
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def fills(self, *columns: str) -> bool:
        """Whether any op has a value in any of these columns."""
        return any(name in self.ops and self.ops[name].notna().any() for name in columns)

    def basis_of(self, column: str, op: Mapping[str, Any]) -> Basis | None:
        """Where one op's value came from, given its row."""
        if column + BASIS_SUFFIX not in self.ops:
            return self.basis.get(column)
        own = op.get(column + BASIS_SUFFIX)
        return Basis(own) if isinstance(own, str) else None

    def bases_in_words(self, titles: Mapping[str, str]) -> str:
        """`Measured: Time, Gap. Estimated: L1`, given the title of each op column on show."""
        by_basis: dict[str, list[str]] = {}
        for name, title in titles.items():
            if name in self.basis and self.fills(name):
                by_basis.setdefault(self.basis[name], []).append(title)
        return ". ".join(f"{basis.capitalize()}: {', '.join(names)}" for basis, names in by_basis.items())

    def add_figure(self, key: str, value: float, basis: Basis, label: str = "") -> None:
        self.figures[key] = Figure.declared(key, value, basis, label)

    def add_problem(self, kind: ProblemKind, message: str, **place: object) -> None:
        """Add a finding with its row of `problems`. `place` has further cells of that row."""
        row = pd.DataFrame([{"kind": kind, "message": message, **place}], columns=list(PROBLEMS))
        self.problems = pd.concat([self.problems, row], ignore_index=True) if len(self.problems) else row
        if message not in self.findings:
            self.findings.append(message)


@dataclass(frozen=True)
class ReadOptions:
    """Choices that readers may consult, by name, and where to report on a long read."""

    choices: Mapping[str, Any] = field(default_factory=dict)
    progress: Callable[[float], None] | None = None


@dataclass(frozen=True)
class Reader:
    """One family of files."""

    title: str
    recognises: Callable[[str, Path], bool]
    """Given the first 64 KiB of a file as text (unzipped, decoded, LF line ends), and its path."""
    read: Callable[[Sequence[Path], ReadOptions], Report]
    """Given every recognised file at once, so that those which belong together can be joined."""
