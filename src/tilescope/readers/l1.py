"""Who holds L1 while each op of a sequence runs, in tt-metal's terms."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, Literal

import pandas as pd

from tilescope.chips.formats import format_name
from tilescope.model.report import CORE_COLUMNS, Chip, Report
from tilescope.model.schema import EDGES
from tilescope.model.status import Basis, ProblemKind
from tilescope.wording import count

Cores = frozenset[tuple[int, int]]
Role = Literal["circular buffers", "input", "output", "temporary", "other tensor"]

METAL_CHIPS = {
    "wormhole_b0": Chip("wormhole_b0", rows=8, cols=8, usable_l1_bytes=1_393_312),
    "blackhole": Chip("blackhole", rows=10, cols=13, usable_l1_bytes=1_461_120),
}
"""An n150 and a p150 as ttnn 0.81.1 opens them, for files that do not describe their chip."""
MAX_GRID_SIDE = 64

_RANGE = re.compile(
    r"\[(\d+)-(\d+) - (\d+)-(\d+)\]"
    r"|\((?:x=)?(\d+), ?(?:y=)?(\d+)\)(?: - |, ?)\((?:x=)?(\d+), ?(?:y=)?(\d+)\)"
    r'|"start":\{"x":(\d+),"y":(\d+)\},\s*"end":\{"x":(\d+),"y":(\d+)\}'
)


@lru_cache(maxsize=1024)
def parse_cores(text: str) -> Cores:
    """The (x, y) of each core in a set of ranges, in any of the ways that ttnn and tt-mlir print one."""
    cores: set[tuple[int, int]] = set()
    for match in _RANGE.finditer(text):
        x0, y0, x1, y1 = (min(int(group), MAX_GRID_SIDE) for group in match.groups() if group is not None)
        cores.update((x, y) for x in range(x0, x1 + 1) for y in range(y0, y1 + 1))
    return frozenset(cores)


@lru_cache(maxsize=1024)
def rectangle(cols: int, rows: int) -> Cores:
    return frozenset(product(range(min(cols, MAX_GRID_SIDE + 1)), range(min(rows, MAX_GRID_SIDE + 1))))


@dataclass(frozen=True)
class Holder:
    label: str
    role: Role
    bytes_per_core: int
    cores: Cores | None = None
    """None for every core, as for an interleaved tensor."""
    detail: str = ""
    address: int | None = None
    """Where a tensor starts in L1, if the file says."""


@dataclass(frozen=True)
class L1Map:
    """L1 at the fullest moment of one op."""

    holders: tuple[Holder, ...]

    def on_core(self, x: int, y: int) -> list[Holder]:
        return [holder for holder in self.holders if holder.cores is None or (x, y) in holder.cores]

    def bytes_by_core(self, everywhere: Cores) -> dict[tuple[int, int], int]:
        """What lies on each core, given all the cores of the chip."""
        by_placement: Counter[Cores | None] = Counter()
        for holder in self.holders:
            by_placement[holder.cores] += holder.bytes_per_core
        sizes = dict.fromkeys(everywhere, by_placement.pop(None, 0))
        for cores, size in by_placement.items():
            for core in cores or ():
                sizes[core] = sizes.get(core, 0) + size
        return sizes

    @cached_property
    def counted(self) -> list[Holder]:
        """What must fit together: the circular buffers of the core that has most, and every tensor.

        The allocator gives a tensor the same addresses on all cores, also those that hold none of it.
        """
        buffers = [holder for holder in self.holders if holder.role == "circular buffers"]
        if len({holder.cores for holder in buffers}) > 1:
            load: Counter[tuple[int, int]] = Counter()
            for holder in buffers:
                load.update(dict.fromkeys(sorted(holder.cores or ()), holder.bytes_per_core))
            busiest = max(load, key=load.__getitem__, default=None)
            buffers = [holder for holder in buffers if holder.cores is None or busiest in holder.cores]
        return buffers + [holder for holder in self.holders if holder.role != "circular buffers"]

    @property
    def total_bytes(self) -> int:
        return sum(holder.bytes_per_core for holder in self.counted)

    def sizes(self) -> dict[str, int]:
        """Bytes by label, adding up to `total_bytes`."""
        sizes: Counter[str] = Counter()
        for holder in self.counted:
            sizes[holder.label] += holder.bytes_per_core
        return dict(sizes)

    def table(self) -> pd.DataFrame:
        """The holders, largest first."""
        rows = [
            (h.label, h.role, h.bytes_per_core, len(h.cores) if h.cores else None, h.detail)
            for h in sorted(self.counted, key=lambda holder: -holder.bytes_per_core)
        ]
        return pd.DataFrame(rows, columns=["holder", "role", "bytes_per_core", "cores", "detail"])


def circular_buffers(buffers: Iterable[tuple[int, Cores]]) -> list[Holder]:
    """One holder for each set of cores, from the size and the cores of each buffer."""
    groups: dict[Cores, list[int]] = {}
    for size, cores in buffers:
        groups.setdefault(cores, []).append(size)
    return [
        Holder("circular buffers", "circular buffers", sum(sizes), cores or None, count(len(sizes), "buffer"))
        for cores, sizes in groups.items()
    ]


@dataclass(frozen=True)
class L1Timeline:
    """The part of a report that holds L1 over its op sequence."""

    maps: Mapping[str, L1Map]
    """By op name, in the order of execution."""

    @cached_property
    def peak_op(self) -> str:
        return max(self.maps, key=lambda name: self.maps[name].total_bytes)

    @property
    def peak(self) -> L1Map:
        return self.maps[self.peak_op]


@dataclass(frozen=True)
class SequencedOp:
    name: str
    l1: L1Map
    cores: Cores
    """Where the op is known to run; empty if the file does not say."""
    columns: Mapping[str, Any]
    producers: Sequence[str | None] = ()
    """For each input, the op that made it, if one did."""


def sequence_report(ops: Sequence[SequencedOp], chip: Chip, basis: Basis) -> Report:
    """The tables, figures and timeline of ops that run one after another."""
    capacity = chip.usable_l1_bytes or 0
    rows = [
        {
            "name": op.name,
            "device": 0,
            "cores": len(op.cores) or None,
            "l1_bytes": op.l1.total_bytes,
            "l1_pct": 100 * op.l1.total_bytes / capacity if capacity else None,
            "l1_buffers": op.l1.sizes(),
            **op.columns,
            "in_formats": ", ".join(op.columns.get("in_dtypes", ())),
            "inputs": tuple(filter(None, op.producers)),
        }
        for op in ops
    ]
    edges = [
        (producer, op.name, at, op.columns["in_shapes"][at], format_name(op.columns["in_dtypes"][at]))
        for op in ops
        for at, producer in enumerate(op.producers)
        if producer
    ]
    everywhere = rectangle(chip.cols, chip.rows)
    cores = [
        (0, None, x, y, op.name, size)
        for op in ops
        for (x, y), size in sorted(op.l1.bytes_by_core(everywhere).items())
        if (x, y) in op.cores or (size and not op.cores)
    ]
    timeline = L1Timeline({op.name: op.l1 for op in ops})
    peak_bytes = timeline.peak.total_bytes
    report = Report(
        ops=pd.DataFrame(rows),
        edges=pd.DataFrame(edges, columns=list(EDGES)),
        cores=pd.DataFrame(cores, columns=[*CORE_COLUMNS, "l1_bytes"]),
        chip=chip,
        basis={"l1_bytes": basis, "l1_pct": basis},
        parts=[timeline],
    )
    report.add_figure("peak_l1_bytes", peak_bytes, basis)
    if any(op.l1.holders and not op.cores for op in ops):
        report.notes.append(
            "Where an op's cores are not known, the grid shows those that hold L1 while it runs."
        )
    if capacity:
        report.add_figure("peak_l1_pct", 100 * peak_bytes / capacity, basis)
    if 0 < capacity < peak_bytes:
        message = (
            f"{timeline.peak_op} needs {peak_bytes:,} bytes of L1 per core, and {capacity:,} are usable."
        )
        report.add_problem(ProblemKind.OUT_OF_MEMORY, message, op=timeline.peak_op)
    return report


def holdings(report: Report) -> pd.DataFrame:
    """A row for each holder of L1 at each op of any report, with a `role` by which like ones are grouped."""
    timelines = (part for part in report.parts if isinstance(part, L1Timeline))
    maps = {name: l1 for timeline in timelines for name, l1 in timeline.maps.items()}
    ops = report.ops[report.ops["l1_bytes"].notna()].reindex(columns=["name", "l1_bytes", "l1_buffers"])
    rows: list[tuple[str, str, str, int, str]] = []
    for name, total, buffers in ops.itertuples(index=False):
        if name in maps:
            rows += [(name, h.label, h.role, h.bytes_per_core, h.detail) for h in maps[name].counted]
            continue
        for label, size in (buffers if isinstance(buffers, dict) else {"in use": total}).items():
            if size:
                role = re.sub(r"^in\d+$", "input", re.sub(r"^in\d+ ", "", label))
                rows.append((name, label, role, int(size), ""))
    return pd.DataFrame(rows, columns=["op", "holder", "role", "bytes_per_core", "detail"])
