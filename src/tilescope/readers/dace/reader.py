"""Join DaCe's files, whether from a run, a `.dacecache` folder or a saved output."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from tilescope.errors import InputError
from tilescope.io.stored import StoredFormat
from tilescope.io.text import read_head, read_text
from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.model.status import Verdict
from tilescope.readers.dace.failures import last_failure
from tilescope.readers.dace.timings import Timings
from tilescope.readers.log import LogFile
from tilescope.readers.log_search import is_log_with, is_run_output, matching_lines

PROFILING_TRAP = (
    "DaCe's profiler repeats each call on the same arrays, so a program that updates them in place gives "
    "other results. Never compare numbers from a profiled run."
)
_FORMAT_KEY = "tilescope_dace"
_MAX_BYTES = 32 * 2**20
_OUTPUT_MARKS = (
    *("\nProfiling...", "Profiling:   0%|", "dace.codegen.exceptions.", "DaceSyntaxError: "),
    *('/dace/frontend/python/parser.py", line', '/dace/__init__.py", line'),
)
_PROFILED = r"^(\w+) (\d+\.\d+(?:e-\d+)?) ms *$"
# These differ from run to run, since they name its build folder, and they hide the code that matters.
_TIMER_LINE = re.compile(
    r"^[ \t]*(?:auto __dace_t(?:begin|end)_|unsigned long int __dace_ts_|__state->report\.|"
    r"dace::perf::Report report;|#include <chrono>).*\n",
    re.MULTILINE,
)


class Remarks(Struct, tag_field=_FORMAT_KEY, tag=1):
    """dace.json: what only the runner knows, such as which config file was in force."""

    notes: list[str]
    warnings: list[str]


_FORMAT = StoredFormat(Remarks, "a whole dace.json", "Run the program again.", version_key=_FORMAT_KEY)


def _kind(head: str, path: Path) -> str | None:
    if head.lstrip().startswith("{"):
        if f'"{_FORMAT_KEY}"' in head[:100]:
            return "remarks"
        if '"traceEvents"' in head and re.search('"(cfg_id|sdfg_id|sdfgHash)"', head):
            return "timings"
    is_source = path.suffix in (".cpp", ".cu") and path.parent.name != "sample"
    if is_source and ("DaCe AUTO-GENERATED" in head[:200] or "#include <dace/dace.h>" in head[:500]):
        return "code"
    return "output" if is_log_with(head, path, *_OUTPUT_MARKS) else None


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    kinds = {path: _kind(read_head(path), path) for path in paths}
    timings = Timings()
    for path, kind in kinds.items():
        if kind == "timings":
            try:
                timings.add_report(path)
            except InputError as error:
                if len(paths) == 1:
                    raise
                timings.warnings.append(f"{error} Time less with TILESCOPE_DACE_TIMERS=calls.")
    has_reports = bool(timings.elements)
    for path, kind in kinds.items():
        profiled = _profiled_calls(path, timings.warnings) if kind == "output" else []
        if profiled and PROFILING_TRAP not in timings.warnings:
            timings.warnings.append(PROFILING_TRAP)
        for program, median_us in () if has_reports else profiled:
            timings.add_call(program, median_us)
    report = timings.report()
    for path, kind in kinds.items():
        if kind == "code":
            title = path.name if path.name not in report.texts else "/".join(path.parts[-4:])
            report.texts[title] = _TIMER_LINE.sub("", read_text(path, max_bytes=_MAX_BYTES))
        elif kind == "remarks":
            remarks = _FORMAT.read(path)
            report.notes += remarks.notes
            report.warnings += remarks.warnings
        elif kind == "output":
            _add_failure(report, path)
    if report.texts:
        report.notes.append("Generated code is shown without the lines that time it.")
    return report


def _profiled_calls(path: Path, warnings: list[str]) -> list[tuple[str, float]]:
    calls, announced = [], False
    for _, line in matching_lines(path, rf"^Profiling(\.\.\. *$|: +\d+%)|{_PROFILED}", warnings):
        if (found := re.match(_PROFILED, line)) and announced:
            calls.append((found[1], 1000 * float(found[2])))
        announced = not found
    return calls


def _add_failure(report: Report, path: Path) -> None:
    # A run has an exit status to go by: its program may have caught the error that it printed.
    if is_run_output(path):
        return
    report.parts.append(LogFile(path))
    if failure := last_failure(path):
        report.findings.append(failure)
        report.verdict = Verdict.FAILED


READER = Reader("DaCe report, code or output", lambda head, path: _kind(head, path) is not None, _read)
