"""The device profiler's files that look inside an op: its log of zones, and its NoC traces."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tilescope import wording
from tilescope.errors import InputError
from tilescope.inside_ops.noc.trace import is_trace, read_trace
from tilescope.inside_ops.noc.traffic import NocTraffic
from tilescope.inside_ops.zones.log import ZoneFile
from tilescope.inside_ops.zones.marks import is_device_log
from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.model.status import Basis
from tilescope.readers.profiler.peaks import chosen_peaks

_TRACE_NAME = re.compile(r"noc_trace_dev(\d+).*_ID(\d+)")


@dataclass(frozen=True, eq=False)
class NocTraces:
    """The profiler writes one for each op on each chip, so each is read when it is first wanted."""

    paths: tuple[Path, ...]
    arch: str | None

    def read(self, path: Path, chip: int | None = None) -> NocTraffic:
        return _read_trace(self, path, chip)

    def of_chip(self, chip: int) -> NocTraces:
        """Without the files whose names say that they are of another."""
        paths = tuple(path for path in self.paths if _place(path)[0] < 0 or _place(path)[1] == chip)
        if not paths:
            chips = wording.listing([str(each) for each in sorted({_place(path)[1] for path in self.paths})])
            raise InputError(f"There is no trace of chip {chip}, only of {chips}.")
        return NocTraces(paths, self.arch)

    def of_op(self, call_count: int) -> Path | None:
        return next((path for path in self.paths if _place(path)[0] == call_count), None)

    def named(self, part: str) -> Path:
        """The only trace whose file name holds this. `ID1` is not taken for the start of `ID11`."""
        found = [path for path in self.paths if part in path.name]
        found = [path for path in found if re.search(rf"{re.escape(part)}(?!\d)", path.name)] or found
        if len(found) != 1:
            names = ", ".join(path.name for path in (found or self.paths)[:8])
            raise InputError(
                f"{len(found) or 'No'} traces have {part!r} in their name. Choose one of: {names}."
            )
        return found[0]


@functools.lru_cache(maxsize=4)
def _read_trace(traces: NocTraces, path: Path, chip: int | None) -> NocTraffic:
    return read_trace(path, traces.arch, chip)


def _place(path: Path) -> tuple[int, int]:
    """The op's id and the chip, from the name that the profiler gave the file."""
    found = _TRACE_NAME.match(path.name)
    return (int(found[2]), int(found[1])) if found else (-1, 0)


def _has_op_profile_beside(path: Path) -> bool:
    """The profile then gives the headline, and a large log waits until someone looks at it."""
    return any(any(path.parent.glob(folders + "ops_perf_results*")) for folders in ("", "*/"))


def _read_zones(paths: Sequence[Path], options: ReadOptions) -> Report:
    newest = max(paths, key=lambda path: (path.stat().st_mtime, path))
    file = ZoneFile(newest)
    report = Report(parts=[file], sources=[newest])
    if others := [str(path) for path in paths if path != newest]:
        report.warnings.append(f"Only the newest device log is shown. Open these alone: {', '.join(others)}.")
    if _has_op_profile_beside(newest):
        return report
    log = file.read(options.progress)
    report.notes += log.notes
    report.warnings += log.warnings
    if len(launches := log.launch_table):
        report.add_figure("launches", len(launches), Basis.MEASURED)
    if launches["duration_us"].notna().any():
        report.add_figure("launch_time_us", float(launches["duration_us"].median()), Basis.MEASURED)
    return report


def _read_traces(paths: Sequence[Path], options: ReadOptions) -> Report:
    arch = options.choices.get("arch")
    traces = NocTraces(tuple(sorted(paths, key=_place)), arch and chosen_peaks(arch).family)
    report = Report(parts=[traces])
    if len(paths) == 1:
        traffic = traces.read(paths[0])
        report.notes += traffic.notes
        report.warnings += traffic.warnings
        report.add_figure("span_cycles", traffic.span_cycles or 0, Basis.MEASURED)
        if len(traffic.floors):
            report.add_figure(
                "noc_floor_cycles", round(traffic.floors["floor_cycles"].max()), Basis.ESTIMATED
            )
    return report


def _is_trace(head: str, path: Path) -> bool:
    return is_trace(head) or bool(_TRACE_NAME.match(path.name) and "".join(head.split()) == "[]")


ZONES_READER = Reader("the device profiler's log", lambda head, _: is_device_log(head), _read_zones)
NOC_READER = Reader("NoC traces", _is_trace, _read_traces)
