"""The TT-NN op profiler's CSV: device time, gaps, utilisation and advice for each op."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tilescope.io.tables import find_header
from tilescope.io.text import read_head
from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.readers.profiler.capture import REQUIRED
from tilescope.readers.profiler.other_tables import (
    DEVICE_REPORT,
    PERF_REPORT,
    read_device_report,
    read_perf_report,
)
from tilescope.readers.profiler.peaks import PEAKS
from tilescope.readers.profiler.profile import GROUPINGS, Profile, ProfileOptions
from tilescope.readers.profiler.report import read_profile

__all__ = ["GROUPINGS", "PEAKS", "READER", "Profile", "ProfileOptions"]

_OTHER_TABLES = {DEVICE_REPORT: read_device_report, PERF_REPORT: read_perf_report}


def _recognises(head: str, path: Path) -> bool:
    return any(find_header(head, columns) for columns in (REQUIRED, *_OTHER_TABLES))


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    """The other tables say less about the same ops, so they are read only where the profile is missing."""
    if profiles := [path for path in paths if find_header(read_head(path), REQUIRED)]:
        report = read_profile(profiles, options)
        report.notes += [
            f"{path.name} is left out, since the profile says more." for path in paths if path not in profiles
        ]
        return report
    newest = max(paths, key=lambda path: (path.stat().st_mtime, path))
    read = next(read for columns, read in _OTHER_TABLES.items() if find_header(read_head(newest), columns))
    report = read(newest)
    report.sources = [newest]
    if others := [str(path) for path in paths if path != newest]:
        report.warnings.append(f"Only the newest op table is shown. Open these alone: {', '.join(others)}.")
    return report


READER = Reader("TT-NN profiler and tt-perf-report CSVs", _recognises, _read)
