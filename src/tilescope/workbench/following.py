"""Keeping the diagnosis of an opened watcher log in step with its files, whichever tab is open."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import Any

import pandas as pd
import param

from tilescope.errors import InputError
from tilescope.model.report import Report
from tilescope.readers import watcher as reader
from tilescope.readers.failures.reader import PASTED_LOG
from tilescope.watcher import Finding, Follower, Thresholds, WatcherLog, diagnose
from tilescope.workbench.opening import Opening


class Following(Opening):
    thresholds = param.Parameter(Thresholds(), doc="How long a core has to stand still to be called hung.")
    judged_run = param.Integer(None, allow_None=True, doc="Which of a log's appended runs to judge, from 1.")
    following = param.Boolean(None, allow_None=True, doc="None where what is on show cannot grow.")
    log_is_live = param.Boolean(False, doc="Whether the followed log has grown, and may go on.")
    log_notice = param.String("", doc="That the followed log is still empty, was deleted or was replaced.")

    def __init__(self, *arguments: Any, **params: Any) -> None:
        self._follower: Follower | None = None
        self._met: object = None
        self._reading_log = threading.Lock()
        super().__init__(*arguments, **params)

    @param.depends("report", watch=True)
    def _meet_log(self) -> None:
        log = self.report.part(WatcherLog)
        is_new, self._met = self.subject != self._met, self.subject
        if not is_new and (self.current or (self._follower and self._follower.log is log)):
            return
        # A run's files are read again by its job for as long as it runs.
        can_grow = log is not None and self.current is None and _can_grow(log)
        self._follower = Follower.from_log(log) if can_grow else None
        self.param.update(following=can_grow or None, log_is_live=False, log_notice="")
        if is_new:
            self.judged_run = None

    @property
    def is_log_growing(self) -> bool:
        job = self.job
        return bool(self.log_is_live and self.following) or (job is not None and job.run == self.current)

    def judge(self, report: Report, log: WatcherLog, *, live: bool) -> Finding:
        """Diagnose a log by the session's thresholds. This is slow, so call it on a thread."""
        with self._reading_log:
            runs = sum(bool(each.dumps) for each in log.runs)
            run = self.judged_run if self.judged_run and self.judged_run <= runs else None
            return diagnose(log, self.thresholds, run=run, live=live, op_names=op_names(report))

    def poll_log(self) -> None:
        """Read what was added to the followed log. This is slow, so call it on a thread."""
        follower = self._follower
        if follower is None or not self.following:
            return
        try:
            with self._reading_log:
                log_before, records_before = follower.log, follower.log.record_count
                has_changed = follower.poll()
        except InputError:
            self.following = False
            raise
        has_grown = follower.log is not log_before or follower.log.record_count != records_before
        live = follower.live and (has_grown or self.log_is_live)
        if not has_changed and live == self.log_is_live and follower.notice == self.log_notice:
            return
        finding = self.judge(self.report, follower.log, live=live)

        def show() -> None:
            if follower is self._follower:
                report = with_finding(self.report, finding)
                self.param.update(report=report, log_is_live=live, log_notice=follower.notice)

        self.dispatch(show)


def _can_grow(log: WatcherLog) -> bool:
    return bool(log.paths) and not any(path.suffix == ".gz" or path.name == PASTED_LOG for path in log.paths)


def op_names(report: Report) -> dict[int, str]:
    """The name of each op id, where a profile of the same run is open."""
    if "op_id" not in report.ops:
        return {}
    known = report.ops.dropna(subset="op_id")
    return dict(zip(map(int, known["op_id"]), known["name"], strict=True))


def _replaced(table: pd.DataFrame, outdated: pd.Series, new: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([new, table[~outdated]], ignore_index=True)


def with_finding(report: Report, finding: Finding) -> Report:
    """The report with a newer diagnosis in place of its own. The same report if they say the same."""
    earlier = report.part(Finding)
    old, new = reader.report_of(earlier) if earlier else Report(), reader.report_of(finding)
    says_the_same = (old.verdict, old.findings, old.warnings) == (new.verdict, new.findings, new.warnings)
    if says_the_same and earlier and earlier.log is finding.log:
        return report
    return replace(
        report,
        verdict=new.verdict if report.verdict == old.verdict else report.verdict,
        findings=new.findings + [text for text in report.findings if text not in old.findings],
        problems=_replaced(report.problems, report.problems["message"].isin(old.findings), new.problems),
        events=_replaced(report.events, report.events["source"] == reader.SOURCE, new.events),
        warnings=new.warnings + [text for text in report.warnings if text not in old.warnings],
        parts=new.parts + [part for part in report.parts if not isinstance(part, Finding | WatcherLog)],
    )
