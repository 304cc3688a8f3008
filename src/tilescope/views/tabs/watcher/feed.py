"""What the Watcher tab draws of a log."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from tilescope.model.report import Report
from tilescope.views.tabs.watcher.history import History
from tilescope.watcher import Finding, WatcherLog
from tilescope.watcher.diagnose.picture import Picture
from tilescope.workbench import Workbench
from tilescope.workbench.following import op_names


@dataclass(frozen=True)
class Scene:
    """All that is slow to work out, done on a thread."""

    picture: Picture
    history: History
    op_names: Mapping[int, str]

    @property
    def finding(self) -> Finding:
        return self.picture.finding


def prepare(bench: Workbench, report: Report, log: WatcherLog, *, live: bool) -> Scene:
    picture = Picture(bench.judge(report, log, live=live))
    return Scene(picture, History(picture), op_names(report))
