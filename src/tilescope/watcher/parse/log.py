"""A parsed log. Cores and their states repeat from dump to dump, so each is stored once."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tilescope.chips.floorplans import XY
from tilescope.watcher.parse import status
from tilescope.watcher.parse.console import Console
from tilescope.watcher.parse.prints import Prints
from tilescope.watcher.parse.sections import TriageSection
from tilescope.watcher.parse.status import Core, State

ABSENT = -1


class States:
    """Distinct record texts by number, decoded on demand: a diagnosis looks at few of them."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._numbers: dict[str, int] = {}
        self._decoded: dict[int, State] = {}

    def add(self, text: str, squeezed: str) -> int:
        number = self._numbers.setdefault(squeezed, len(self.texts))
        if number == len(self.texts):
            self.texts.append(text)
        return number

    def __getitem__(self, number: int) -> State:
        if number not in self._decoded:
            self._decoded[number] = status.decode(status.squeeze(self.texts[number]))
        return self._decoded[number]


@dataclass(slots=True)
class Dump:
    number: int | None
    """None for records with no dump line around them."""
    time_s: float | None
    completed: bool = False
    cores: array[int] = field(default_factory=lambda: array("i"))
    states: array[int] = field(default_factory=lambda: array("i"))
    paused: tuple[tuple[int | None, XY, str], ...] = ()
    """Device, NoC address and processor."""

    @property
    def label(self) -> str:
        if self.number is None:
            return "unnumbered dump"
        return f"dump {self.number}" + ("" if self.time_s is None else f" at {self.time_s:,.1f} s")

    def by_core(self, core_count: int) -> NDArray[np.int32]:
        """The state number of every core of the log, ABSENT where this dump has none."""
        # Slices copy: a live log may grow meanwhile, which an array cannot while its memory is lent out.
        states = np.frombuffer(self.states[:], np.int32)
        cores = np.frombuffer(self.cores[: len(states)], np.int32)
        vector = np.full(max(core_count, int(cores.max(initial=0)) + 1), ABSENT, np.int32)
        vector[cores] = states
        return vector[:core_count]


@dataclass(frozen=True)
class StackUse:
    processor: str
    noc: XY | None
    kernel: str
    free_bytes: int
    size_bytes: int | None
    remark: str
    """overflow, near overflow, or empty."""


@dataclass(eq=False)
class LoggedRun:
    """One process's share of a log. Dump numbers, the clock and kernel ids start again with each."""

    source: str
    dumps: list[Dump] = field(default_factory=list)
    kernels: dict[int, str] = field(default_factory=dict)
    processors: tuple[str, ...] = ()
    """In the order of the legend."""
    attached: list[int] = field(default_factory=list)
    detached: bool = False
    """Whether a device was closed after the last record."""
    cut_by_detach: int | None = None
    """The core whose line ran into the detach message."""
    stacks: dict[tuple[int | None, str], StackUse] = field(default_factory=dict)
    """The high-water mark by device and processor."""
    retrainings: dict[tuple[int, XY], int] = field(default_factory=dict)
    console: Console = field(default_factory=Console)


@dataclass(frozen=True)
class Unread:
    """A line that looks like watcher output and was not understood."""

    source: str
    line: int
    text: str


@dataclass(eq=False, repr=False)
class ParsedLog:
    cores: list[Core] = field(default_factory=list)
    states: States = field(default_factory=States)
    runs: list[LoggedRun] = field(default_factory=list)
    kernel_names: dict[int, str] = field(default_factory=dict)
    kernel_binaries: dict[int, str] = field(default_factory=dict)
    """From kernel_names.txt and kernel_elf_paths.txt."""
    unread: list[Unread] = field(default_factory=list)
    """The first thousand."""
    unread_count: int = 0
    warnings: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    stamps: dict[Path, tuple[int, int] | None] = field(default_factory=dict)
    """The size and time of each file when it was read."""
    _numbers: dict[Core, int] = field(default_factory=dict)
    sections: list[TriageSection] = field(default_factory=list)
    """Of tt-triage's output, in the order read."""
    prints: Prints = field(default_factory=Prints)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.dump_count:,} dumps, {self.record_count:,} records>"

    @property
    def dump_count(self) -> int:
        return sum(len(run.dumps) for run in self.runs)

    @property
    def record_count(self) -> int:
        return sum(len(dump.cores) for run in self.runs for dump in run.dumps)

    @property
    def extent(self) -> tuple[int, ...]:
        """Changes whenever more has been read, of whatever kind."""
        triaged = sum(1 + len(section.rows) + len(section.messages) for section in self.sections)
        return len(self.runs), self.record_count, triaged, self.prints.count + self.prints.unplaced

    def is_stale(self) -> bool:
        """Whether a file has changed since it was read."""
        return any(stamp(path) not in (None, then) for path, then in self.stamps.items())

    def number(self, core: Core) -> int:
        """The place of a core in `cores`, to which it is added if new."""
        number = self._numbers.setdefault(core, len(self.cores))
        if number == len(self.cores):
            self.cores.append(core)
        return number

    def kernel(self, run: LoggedRun, kernel_id: int) -> str | None:
        """The source path of a kernel, or None if the id is 0 or no table names it."""
        name = run.kernels.get(kernel_id)
        # The names file is rewritten by each run, so it says nothing of the earlier runs of a log.
        if name is None and self.kernel_names and run in self.latest_runs():
            name = self.kernel_names.get(kernel_id)
        return name if kernel_id and name != "blank" else None

    def latest_runs(self) -> list[LoggedRun]:
        """The last run of each file that has dumps."""
        return list({run.source: run for run in self.runs if run.dumps}.values())


def stamp(path: Path) -> tuple[int, int] | None:
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_size, facts.st_mtime_ns
