"""Keeps the Watcher tab's diagnosis in step with a log that grows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tilescope.reports import watcher as reader
from tilescope.reports.model import Report
from tilescope.views.watcher.history import History
from tilescope.watcher import Finding, Follower, Thresholds, WatcherLog, diagnose
from tilescope.watcher.diagnose.picture import Picture
from tilescope.watcher.parse.log import ParsedLog


@dataclass(frozen=True)
class Scene:
    """All that is slow to work out, done on a thread."""

    picture: Picture
    history: History
    op_names: Mapping[int, str]

    @property
    def finding(self) -> Finding:
        return self.picture.finding


def prepare(log: WatcherLog, report: Report, thresholds: Thresholds, run: int | None, *, live: bool) -> Scene:
    names: dict[int, str] = {}
    if "op_id" in report.ops:
        known = report.ops.dropna(subset="op_id")
        names = dict(zip(map(int, known["op_id"]), known["name"], strict=True))
    runs = sum(bool(each.dumps) for each in log.runs)
    picture = Picture(
        diagnose(log, thresholds, run=run if run and run <= runs else None, live=live, op_names=names)
    )
    return Scene(picture, History(picture), names)


def with_finding(report: Report, finding: Finding) -> Report:
    """The report with a newer diagnosis in place of the one that it was read with."""
    earlier = report.part(Finding)
    old, new = reader.report_of(earlier) if earlier else Report(), reader.report_of(finding)
    if (
        (old.verdict, old.findings, old.warnings) == (new.verdict, new.findings, new.warnings)
        and earlier
        and earlier.log is finding.log
    ):
        return report
    return replace(
        report,
        verdict=new.verdict if report.verdict == old.verdict else report.verdict,
        findings=new.findings + [text for text in report.findings if text not in old.findings],
        warnings=new.warnings + [text for text in report.warnings if text not in old.warnings],
        parts=new.parts + [part for part in report.parts if not isinstance(part, Finding | WatcherLog)],
    )


class Growth:
    """Watches the files of an opened log. Nothing is read again until one of them changes."""

    def __init__(self, log: WatcherLog) -> None:
        self.paths = log.paths
        self.follower: Follower | None = None
        self.live = False
        self.log: ParsedLog = log
        """The log on show."""

    @property
    def possible(self) -> bool:
        return bool(self.paths) and not any(
            path.suffix == ".gz" or path.name == "pasted.log" for path in self.paths
        )

    def poll(self) -> WatcherLog | None:
        """The log, if it has changed."""
        if self.follower is None and not self.log.is_stale():
            return None
        self.follower = self.follower or Follower(*self.paths)
        changed, was_live = self.follower.poll(), self.live
        self.live = self.follower.live
        return self.follower.log if changed or was_live != self.live else None
