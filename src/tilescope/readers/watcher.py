"""Watcher logs and kernel lists, the output of tt-triage, and console output with faults or DPRINT lines."""

from __future__ import annotations

import functools
import re
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from tilescope import watcher, wording
from tilescope.io.database import is_database
from tilescope.io.text import read_head
from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.model.schema import EVENTS
from tilescope.model.status import PROBLEM_OF_VERDICT, ProblemKind, Verdict
from tilescope.watcher import sources
from tilescope.watcher.parse.log import stamp
from tilescope.watcher.triage import text as triage_text

SOURCE = "watcher"
"""Of its rows in a report's events."""
_NOT_OUTPUT = (".py", ".cpp", ".hpp", ".h", ".cc", ".md", ".rst", ".json", ".ipynb", ".yaml", ".html")
"""Sources and documents may quote the watcher."""
_OWN_FILES = ("watcher.log", "kernel_names.txt", "kernel_elf_paths.txt")
_LOG_NAME = re.compile(r".*watcher.*\.(?:log|txt)", re.IGNORECASE)
_FIRST_LINE = re.compile(r"(?:At [\d.]+s starting)?\s*")
_LARGE_BYTES, _QUIET_S = 4 * 2**20, 30
_following = threading.Lock()
_follower = functools.lru_cache(maxsize=1)(watcher.Follower)


def _recognises(head: str, path: Path) -> bool:
    if is_database(head):
        return sources.has_watcher_text(path)
    if path.suffix == ".csv":
        return triage_text.has_sign(head)
    if path.suffix in _NOT_OUTPUT or "\0" in head[:1000]:
        return False
    return sources.is_watcher_text(head) or _is_just_begun(head, path) or sources.has_watcher_text(path)


def _is_just_begun(head: str, path: Path) -> bool:
    """Until the watcher has written its legend, only the name says what the file is."""
    return bool(_LOG_NAME.fullmatch(path.name) and _FIRST_LINE.fullmatch(head))


def _is_large_and_growing(paths: Sequence[Path]) -> bool:
    """A running command's folder is read again at every change, and should cost only what is new."""
    stamps = filter(None, map(stamp, paths))
    growing = any(size > _LARGE_BYTES and time.time() - at_ns / 1e9 < _QUIET_S for size, at_ns in stamps)
    return growing and all(path.name in _OWN_FILES for path in paths)


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    logs = {path: head for path in paths if not sources.is_kernel_list(head := read_head(path))}
    if logs and not any(head.strip() for head in logs.values()):
        warnings = [f"{path.name} is still empty." for path in logs]
        stamps = {path: stamp(path) for path in paths}
        log = watcher.WatcherLog(paths=list(paths), stamps=stamps, warnings=warnings)
    elif _is_large_and_growing(paths):
        with _following:
            follower = _follower(*paths)
            follower.poll(options.progress)
            log = follower.log
    else:
        log = watcher.read(*paths, progress=options.progress)
    return report_of(watcher.diagnose(log, options.choices.get("watcher_thresholds")))


def report_of(finding: watcher.Finding) -> Report:
    """Its parts are the `WatcherLog` and the `Finding`."""
    report = Report(
        verdict=finding.verdict,
        warnings=[warning.replace("`", "") for warning in finding.warnings],
        parts=[finding.log, finding],
        events=pd.DataFrame(list(_events(finding)), columns=list(EVENTS)).assign(source=SOURCE),
    )
    if finding.failed or finding.verdict == Verdict.WAITING:
        first = finding.worst_fault or next(iter(finding.suspects), None)
        kind = PROBLEM_OF_VERDICT.get(finding.verdict, ProblemKind.OTHER)
        if finding.capture and finding.worst_fault and finding.worst_fault.kind == "link_down":
            kind = ProblemKind.LINK
        report.add_problem(
            kind,
            finding.headline.replace("`", ""),
            device=first and first.core.device,
            op=next((op.name for op in finding.capture.ops), None) if finding.capture else None,
            remedies=tuple(step.replace("`", "") for step in finding.next_steps),
            facts={"only_waits": True} if finding.verdict == Verdict.WAITING else None,
        )
    elif finding.capture:
        report.notes.append(finding.headline.replace("`", ""))
    return report


def _events(finding: watcher.Finding) -> Iterator[dict[str, object]]:
    """The first and last dump of the run that was judged, since a log may have thousands, and its faults."""
    dumps = finding.run.dumps if finding.run else []
    for dump in dumps[:1] + dumps[1:][-1:]:
        message = f"{dump.label.capitalize()}: {wording.count(len(dump.cores), 'core')}."
        yield {"kind": "dump", "time_s": dump.time_s, "message": message}
    for fault in finding.faults:
        yield {"kind": "fault", "device": fault.core.device, "message": fault.message or fault.kind}


READER = Reader(
    "watcher logs, tt-triage's output, and console output with watcher faults or DPRINT lines",
    _recognises,
    _read,
)
