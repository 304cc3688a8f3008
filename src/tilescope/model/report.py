"""What every reader returns and every view shows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

import pandas as pd

from tilescope.model.status import Basis

T = TypeVar("T")

OP_COLUMNS = {
    "name": "Unique within the report",
    "type": "Netlist op type, TT-NN op code, or kind of element",
    "device": "Chip number",
    "epoch": "Temporal epoch",
    "cores": "Number of cores",
    "cycles": "Kernel cycles for one core and one input",
    "duration_us": "Time on the device",
    "flops_pct": "Share of the peak FLOP rate of the cores used",
    "bound": "What limits the op",
    "l1_bytes": "L1 use of each core",
    "out_format": "Output data format",
    "fidelity": "Math fidelity",
    "pcc": "PCC against float32, with the error of earlier ops included",
}
"""Columns that every op table has, null where unknown. Readers add others."""

CORE_COLUMNS = ("device", "epoch", "x", "y", "op")
"""One row for each core that an op occupies. `x` is the logical column and `y` the logical row."""


@dataclass(frozen=True)
class Figure:
    """A headline number."""

    label: str
    value: float
    basis: Basis
    unit: str = ""
    better: Literal["higher", "lower"] | None = None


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


@dataclass
class Report:
    ops: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=list(OP_COLUMNS)))
    cores: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=list(CORE_COLUMNS)))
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

    def part(self, kind: type[T]) -> T | None:
        """The first of `parts` that is of this `kind`, such as `tilescope.watcher.Finding`."""
        return next((part for part in self.parts if isinstance(part, kind)), None)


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
