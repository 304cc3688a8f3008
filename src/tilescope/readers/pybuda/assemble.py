"""Join the files of one compile, by op name, into a report."""

from __future__ import annotations

import contextlib
import filecmp
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd

from tilescope.chips.devices import Device
from tilescope.errors import InputError
from tilescope.io.text import read_head
from tilescope.model.report import Chip, Report
from tilescope.model.status import Basis
from tilescope.netlist import Descriptor, Graph, Netlist, read_descriptor, read_netlist
from tilescope.netlist.concurrency import Concurrency, concurrency
from tilescope.netlist.descriptors import descriptor_from
from tilescope.netlist.read import netlist_from
from tilescope.readers.pybuda import merge, placed, settings, sheets
from tilescope.readers.pybuda.kinds import kind_of
from tilescope.readers.pybuda.sheets import Rows
from tilescope.readers.pybuda.summary import summarise
from tilescope.readers.pybuda.target import choose_target, with_margins
from tilescope.readers.pybuda.writers import SCORE_CLOCK_HZ
from tilescope.wording import some_of

T = TypeVar("T")
_SET_ASIDE = ("estimated_cycles", "estimated_limiter_cycles")
_ESTIMATED = (*merge.TIMING, *_SET_ASIDE, "l1_bytes", "l1_pct", "l1_buffers")


class _CompileFiles:
    """The files by kind. One that cannot be read does not hide the others."""

    def __init__(self, paths: Sequence[Path], warnings: list[str]):
        self.kinds = {path: kind_of(read_head(path), path) for path in paths}
        self.warnings = warnings
        self.errors: list[InputError] = []
        self.opened: list[Path] = []

    def of(self, *kinds: str) -> list[Path]:
        return [path for kind in kinds for path in self.kinds if self.kinds[path] == kind]

    @contextlib.contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.errors.append(error)
        else:
            self.opened.append(path)

    def first(self, kind: str, read: Callable[[Path, list[str]], T]) -> tuple[Path, T] | None:
        """A compile leaves one file of the kind, so any other that differs is another compile's."""
        paths = self.of(kind)
        for at, path in enumerate(paths):
            with self.reading(path):
                content = read(path, self.warnings)
                self.leave_out(paths[at + 1 :], path)
                return path, content
        return None

    def leave_out(self, others: Sequence[Path], chosen: Path) -> None:
        if names := [str(path) for path in others if not filecmp.cmp(path, chosen, shallow=False)]:
            self.warnings.append(
                f"These files come from more than one compile. {chosen} is shown, and not "
                f"{some_of(names)}. Open each alone."
            )


def assemble(paths: Sequence[Path]) -> Report:
    report = Report()
    files = _CompileFiles(paths, report.warnings)
    op_perf = files.first("op_perf", sheets.read_op_perf)
    netlist, descriptors = _netlist_and_descriptors(files, op_perf[1] if op_perf else {})
    target = (
        choose_target(netlist, descriptors, report.warnings)
        if netlist
        else next(iter(descriptors.values()), None)
    )
    device = target.device if target else None
    if config := files.first("config", settings.read_config):
        variables = pd.DataFrame(config[1].items(), columns=["variable", "value"])
        report.tables[settings.VARIABLES_TABLE] = variables
        device = device and with_margins(device, config[1])
    if target and device:
        sizes = device.rows, device.cols, device.usable_l1_bytes
        report.chip = Chip(device.arch, *sizes, device.clock_hz, target.noc_xs, target.noc_ys)

    rows = _add_netlist(report, netlist, device) if netlist and device else {}
    if op_perf:
        _add_op_perf(report, rows, *op_perf, netlist, device)
    if amp := files.first("amp", settings.read_amp_settings):
        merge.add(rows, merge.matching(rows, amp[1], amp[0].name, report.warnings))
    scores = _scores(report, rows, files)
    _add_silicon(report, rows, files, device)
    if not files.opened:
        raise files.errors[0]

    chips = concurrency(netlist) if netlist else Concurrency()
    summarise(report, rows, device, scores, chips)
    score, rate = (report.figures.get(key) for key in ("balancer_score", "inputs_per_s"))
    if score and rate and device:
        # PyBuda's score takes the epochs in turn, on one copy of the model.
        at_score_clock = SCORE_CLOCK_HZ / report.tables["Epochs"]["cycles per input"].sum()
        if math.isclose(score.value, at_score_clock, rel_tol=1e-4):
            del report.figures["balancer_score"]  # It would tell no more than the throughput.
    if netlist:
        report.add_figure("microbatch", netlist.graphs[0].input_count * chips.copies, Basis.STATED)
    report.ops = pd.DataFrame(list(rows.values())).drop(columns="bandwidths", errors="ignore")
    report.basis = {name: Basis.ESTIMATED for name in _ESTIMATED if name in report.ops} | report.basis
    report.warnings[:0] = map(str, files.errors)
    report.sources = files.opened
    return report


def _netlist_and_descriptors(
    files: _CompileFiles, timed: Rows
) -> tuple[Netlist | None, dict[Path, Descriptor]]:
    """Of several netlists, the first that has the ops in op_perf.csv."""
    netlists: dict[Path, Netlist] = {}
    descriptors: dict[Path, Descriptor] = {}
    chosen = None
    for path in files.of("netlist", "placement"):
        with files.reading(path):
            if files.kinds[path] == "placement":
                document = settings.read_object(path)
                netlists[path] = netlist_from(document.get("netlist"), path)
                if document.get("device_info"):
                    descriptors[path] = descriptor_from(document["device_info"], path)
            elif chosen is None:
                netlists[path] = read_netlist(path)
        if chosen is None and path in netlists and set(timed) <= {op.name for op in netlists[path].ops()}:
            chosen = path
    chosen = chosen or next(iter(netlists), None)
    if chosen:
        graphs = netlists[chosen].graphs
        others = [
            path
            for path in files.opened
            if path in files.of("netlist", "placement")
            and not (path in netlists and _alike(netlists[path].graphs, graphs))
        ]
        files.leave_out(others, chosen)
        descriptors = {path: each for path, each in descriptors.items() if path not in others}
        files.opened = [path for path in files.opened if path not in others]
    for path in files.of("descriptor"):
        with files.reading(path):
            descriptors[path] = read_descriptor(path)
    return netlists[chosen] if chosen else None, descriptors


def _alike(one: Sequence[Graph], other: Sequence[Graph]) -> bool:
    """JSON writers may sort the ops."""
    first, second = ({op.name: op for graph in graphs for op in graph.ops} for graphs in (one, other))
    return first == second


def _add_netlist(report: Report, netlist: Netlist, device: Device) -> Rows:
    netlist.arch = device.arch
    report.cores = placed.core_table(netlist)
    report.tables["Queues"] = placed.queue_table(netlist)
    report.parts += [netlist, device]
    placed.add_overlaps(report, netlist)
    report.warnings += netlist.warnings
    report.notes.append("L1 use, and any cycles that no file states, are estimated with PyBuda's formulas.")
    if netlist.listed_archs not in ((device.arch,), (device.arch.upper(),)):
        report.notes.append(
            f"The netlist is for {', '.join(netlist.listed_archs)}. It is shown on {device.arch}."
        )
    rows = placed.op_rows(netlist, device)
    report.edges = placed.edge_table(rows)
    return rows


def _add_op_perf(
    report: Report, rows: Rows, path: Path, timed: Rows, netlist: Netlist | None, device: Device | None
) -> None:
    absent = [name for name in rows if name not in timed]
    timed = merge.matching(rows, timed, path.name, report.warnings)
    if timed and absent:
        report.warnings.append(
            f"{path.name} has no row for {len(absent)} of the {len(rows)} ops, such as {absent[0]}, "
            "so it may be half-written. Their cycles are Tilescope's estimates."
        )
    if netlist and device:
        merge.explain_limiters(timed, netlist, device)
    merge.add(rows, timed, merge.TIMING)


def _scores(report: Report, rows: Rows, files: _CompileFiles) -> dict[int, float]:
    found = files.first("score", sheets.read_scores)
    if found is None:
        return {}
    path, (scores, total) = found
    epochs = {row["epoch"] for row in rows.values() if "epoch" in row}
    if epochs and scores and (max(scores) > max(epochs) or (total and len(scores) < len(epochs))):
        report.warnings.append(
            f"{path.name} may be from another compile: it scores {len(scores)} epochs, and the ops are in "
            f"{len(epochs)}. Its scores are shown in a table of their own."
        )
        report.tables["Balancer scores"] = pd.DataFrame(scores.items(), columns=["epoch", "score"])
        return {}
    if total:
        report.add_figure("balancer_score", total, Basis.ESTIMATED)
    return scores


def _add_silicon(report: Report, rows: Rows, files: _CompileFiles, device: Device | None) -> None:
    measured: Rows = {}
    for path in files.of("silicon"):
        with files.reading(path):
            found = sheets.read_silicon(path, report.warnings)
            # The analyzer writes several reports on each op, and the fullest includes data movement.
            for name, row in merge.matching(rows, found, str(path), report.warnings).items():
                measured[name] = max(measured.get(name, {}), row, key=len)
    if not any("cycles" in row for row in measured.values()):
        merge.add(rows, measured)
        return
    merge.set_estimates_aside(rows)
    for row in measured.values():
        if device and "limiter_cycles" in row:
            row["duration_us"] = 1e6 * row["limiter_cycles"] / device.clock_hz
    merge.add(rows, measured)
    report.basis |= dict.fromkeys((*merge.TIMING, "duration_us"), Basis.MEASURED)
    report.notes.append("Cycles are for one input, measured on silicon by the perf analyzer.")
