"""Read nvFuser's output, and the kernels that it dumps to files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from tilescope.io.text import read_text
from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.readers.log import LogFile
from tilescope.readers.log_search import is_log_with, is_run_output, matching_lines, unread_lines
from tilescope.readers.nvfuser import profile, steps
from tilescope.readers.nvfuser.propagation import Propagation

_REFUSAL = r"Parsing (DUMP|ENABLE|DISABLE|PROF) failed.*"
_MARKS = (
    steps.SHARDING_MARK,
    "Propagator::propagate",
    "CuEvtTm(ms)",
    "failed. Invalid option: '",
    "failed when parsing arg",
)
_MIXED = "They are cut off, or mixed with other output."
_UNMIX = "NVFUSER_DISABLE=parallel_compile keeps segments apart; with MPI, keep one log for each rank."
_MAX_KERNEL_BYTES = 32 * 2**20
_MAX_FINDINGS = 20


def _is_kernel(path: Path) -> bool:
    return path.name.startswith("__tmp_") and path.suffix == ".cu"


def _recognises(head: str, path: Path) -> bool:
    is_excerpt = "nvfuser_" in head and profile.ROW.search(head) is not None
    return _is_kernel(path) or is_excerpt or is_log_with(head, path, *_MARKS)


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    logs = {path: _Log(path) for path in paths if not _is_kernel(path)}
    rows = [row for log in logs.values() for row in log.table.rows]
    report = profile.profile_report(rows) if rows else Report()
    if any(log.blocks.steps for log in logs.values()):
        report.parts.append(Propagation(log.blocks.steps for log in logs.values()))
    for path, log in logs.items():
        report.warnings += log.warnings
        report.findings += log.refusals
        report.findings += [
            f"{path.name}, line {step.line}: the replay from {step.source.name} to {step.target.name} has no "
            "result. Either it threw an error, or the log is cut off there."
            for step in log.blocks.steps
            if step.outcome == "no result"
        ][:_MAX_FINDINGS]
        if not is_run_output(path):
            report.parts.append(LogFile(path))
    report.texts = {p.name: read_text(p, max_bytes=_MAX_KERNEL_BYTES) for p in paths if _is_kernel(p)}
    return report


class _Log:
    def __init__(self, path: Path) -> None:
        self.blocks, self.table = steps.StepReader(), profile.ProfileReader()
        self.refusals: list[str] = []
        self.warnings: list[str] = []
        is_step = re.compile(steps.LINES).search
        for number, line in matching_lines(path, f"{steps.LINES}|{profile.LINES}|{_REFUSAL}", self.warnings):
            if is_step(line):
                self.blocks.take(number, line)
            elif refusal := re.search(_REFUSAL, line):
                self.refusals.append(f"nvFuser refused NVFUSER_{refusal[1]}: {refusal[0][:300]}")
            else:
                self.table.take(number, line)
        self.blocks.close()
        self.warnings += unread_lines(path, self.blocks.unread, "propagation line", f"{_MIXED} {_UNMIX}")
        self.warnings += unread_lines(path, self.table.unread, "profiler row", _MIXED)


READER = Reader("nvFuser propagation log or profile", _recognises, _read)
