"""Watcher logs, console output with watcher faults, and kernel lists."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tilescope import watcher
from tilescope.reports.model import Reader, ReadOptions, Report
from tilescope.watcher import sources

_NOT_OUTPUT = (".py", ".cpp", ".hpp", ".h", ".cc", ".md", ".rst", ".json", ".ipynb", ".yaml", ".csv", ".html")
"""Sources and documents may quote the watcher."""


def _recognises(head: str, path: Path) -> bool:
    if path.suffix in _NOT_OUTPUT or "\0" in head[:1000]:
        return False
    return sources.is_watcher_text(head) or sources.has_watcher_text(path)


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    log = watcher.read(*paths, progress=options.progress)
    return report_of(watcher.diagnose(log, options.choices.get("watcher_thresholds")))


def report_of(finding: watcher.Finding) -> Report:
    """Its parts are the `WatcherLog` and the `Finding`."""
    told = finding.failed or finding.verdict == "waiting"
    return Report(
        verdict=finding.verdict,
        findings=[finding.headline.replace("`", "")] if told else [],
        warnings=[warning.replace("`", "") for warning in finding.warnings],
        parts=[finding.log, finding],
    )


READER = Reader("watcher logs and console output with watcher faults", _recognises, _read)
