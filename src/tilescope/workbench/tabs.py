"""The app's tabs, what each needs in order to show something, and where a new report is best met."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tilescope.accuracy.task_file import TaskScores
from tilescope.analysis.graph.ops import has_graph
from tilescope.analysis.source_lines import has_calls
from tilescope.inside_ops.zones.log import ZoneFile
from tilescope.model.graph import Stages
from tilescope.model.report import Report
from tilescope.model.status import ProblemKind
from tilescope.netlist import Netlist, Simulation
from tilescope.readers.failures import PrintedFailures
from tilescope.readers.inside_ops import NocTraces
from tilescope.readers.l1 import L1Timeline
from tilescope.readers.log import LogFile
from tilescope.readers.nvfuser.propagation import Propagation
from tilescope.watcher import Finding, WatcherLog

if TYPE_CHECKING:
    from tilescope.workbench.display import Display

FIRST_TAB, LOG_TAB, EXPLAIN_TAB = "Op perf", "Log", "Explain"


@dataclass(frozen=True)
class Tab:
    title: str
    has_data: Callable[[Display], bool] = lambda bench: True
    suits: Callable[[Report], bool] = lambda report: False
    """Whether a newly opened report is best met here. The first such tab is opened."""
    optional: bool = False
    """Listed only while it has data. The others stay, and say how to get theirs."""


def _has(report: Report, *kinds: type) -> bool:
    return any(isinstance(part, kinds) for part in report.parts)


def _is_best_explained(report: Report) -> bool:
    """Stuck cores are best met on the chip, and a compile that left ops is best met with those."""
    printed, finding = report.part(PrintedFailures), report.part(Finding)
    if printed is None or (finding and (finding.suspects or not printed.failures)):
        return False
    if finding and any(fault.kind != "timeout" for fault in finding.faults):
        return False
    if _has(report, L1Timeline) and not report.fills("source"):
        return bool(report.findings)
    return report.ops.empty and (bool(report.findings) or not _has(report, Propagation))


def _has_extras(report: Report) -> bool:
    return bool(report.tables or report.texts)


def _ran_out_of_room(report: Report) -> bool:
    kinds = ProblemKind.CB_CLASH, ProblemKind.CB_TOO_LARGE, ProblemKind.OUT_OF_MEMORY
    return bool(report.problems["kind"].isin(kinds).any())


TABS = (
    Tab(
        FIRST_TAB,
        has_data=lambda bench: not bench.ops.empty,
        suits=lambda report: not (report.ops.empty or _has(report, L1Timeline, WatcherLog)),
    ),
    Tab(
        EXPLAIN_TAB,
        has_data=lambda bench: len(bench.report.problems) > 0 or _has(bench.report, PrintedFailures),
        suits=_is_best_explained,
    ),
    Tab(
        "Precision",
        has_data=lambda bench: bench.report.fills("out_format", "fidelity", "pcc"),
        suits=lambda report: has_calls(report) and not _ran_out_of_room(report),
    ),
    Tab("Answers", has_data=lambda bench: _has(bench.report, TaskScores), optional=True),
    Tab(
        "Memory",
        has_data=lambda bench: bench.report.fills("l1_bytes"),
        suits=lambda report: _has(report, L1Timeline),
    ),
    Tab(
        "Graph",
        has_data=lambda bench: has_graph(bench.report),
        suits=lambda report: _has(report, Stages) and not _has(report, WatcherLog, LogFile),
    ),
    Tab("Layers", has_data=lambda bench: bench.can_map, optional=True),
    Tab(
        "Watcher",
        has_data=lambda bench: _has(bench.report, WatcherLog, Simulation, Netlist),
        suits=lambda report: _has(report, WatcherLog),
    ),
    Tab(
        "Zones",
        has_data=lambda bench: _has(bench.report, ZoneFile),
        suits=lambda report: _has(report, ZoneFile),
        optional=True,
    ),
    Tab(
        "NoC",
        has_data=lambda bench: _has(bench.report, NocTraces, Netlist),
        suits=lambda report: _has(report, NocTraces),
        optional=True,
    ),
    Tab("Compare", has_data=lambda bench: bench.baseline not in (None, bench.current)),
    Tab("Search"),
    Tab("Constraints"),
    Tab(
        "Propagation",
        has_data=lambda bench: _has(bench.report, Propagation),
        suits=lambda report: _has(report, Propagation),
        optional=True,
    ),
    Tab(
        LOG_TAB,
        has_data=lambda bench: bench.current is not None or _has(bench.report, LogFile),
        suits=lambda report: _has(report, LogFile),
    ),
    Tab("More", has_data=lambda bench: _has_extras(bench.report), suits=_has_extras, optional=True),
    Tab("Runs"),
    Tab("Share", has_data=lambda bench: bench.has_subject),
)


def listed_tabs(bench: Display) -> dict[str, bool]:
    """Each tab's title and whether it has data. Those that have come first."""
    filled = {tab.title: tab.has_data(bench) for tab in TABS}
    listed = [tab.title for tab in TABS if filled[tab.title] or not tab.optional]
    if bench.has_subject:
        listed.sort(key=lambda title: not filled[title])
    return {title: filled[title] for title in listed}


def suited_tab(report: Report) -> str | None:
    return next((tab.title for tab in TABS if tab.suits(report)), None)
