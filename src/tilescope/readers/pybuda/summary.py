"""Each epoch's bottlenecks, and the headline figures that follow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import pandas as pd

from tilescope.chips.devices import Device
from tilescope.model.report import Report
from tilescope.model.status import Basis
from tilescope.netlist.concurrency import Concurrency
from tilescope.readers.pybuda.sheets import Row, Rows
from tilescope.readers.pybuda.writers import SCORE_CLOCK_HZ

_L1_DOUBT_PCT = 110
"""Up to here, an excess may be the estimate's fault: real netlists that ran show some."""


def summarise(
    report: Report, rows: Rows, device: Device | None, scores: Mapping[int, float], chips: Concurrency
) -> None:
    """Mark the slowest ops of each epoch in `rows`, and add the figures and the table of epochs."""
    clock_hz = device.clock_hz if device else SCORE_CLOCK_HZ
    epochs: dict[int, list[Row]] = {}
    for row in rows.values():
        if "epoch" in row:
            epochs.setdefault(row["epoch"], []).append(row)
    table = [
        _epoch(epoch, epochs.get(epoch, []), device, clock_hz, chips.copies)
        for epoch in sorted(epochs or scores)
    ]
    if table:
        scored = [line | {"balancer score": scores.get(line["epoch"])} for line in table]
        report.tables["Epochs"] = pd.DataFrame(scored).dropna(axis="columns", how="all")

    if table and all("cycles per input" in line for line in table):
        rate = clock_hz / chips.cycles_per_input({line["epoch"]: line["cycles per input"] for line in table})
        untimed = [name for name, row in rows.items() if "limiter_cycles" not in row]
        basis = Basis.UPPER_BOUND if untimed else report.basis.get("limiter_cycles", Basis.ESTIMATED)
        report.add_figure("inputs_per_s", rate, basis)
        report.notes += _overlaps(chips)
        if device is None:
            report.notes.append("No file names the chip, so throughput is for a clock of 1 GHz.")
        if untimed:
            report.notes.append(
                f"Cycles are unknown for {len(untimed)} of {len(rows)} ops, such as {untimed[0]}. They may "
                "be slower than their epochs' bottlenecks, so throughput is an upper bound."
            )
    if table:
        report.add_figure("epochs", len(table), Basis.STATED)
    if shares := {name: row["l1_pct"] for name, row in rows.items() if "l1_pct" in row}:
        fullest = max(shares, key=shares.__getitem__)
        report.add_figure("peak_l1_pct", shares[fullest], Basis.ESTIMATED)
        if over := sum(share > 100 for share in shares.values()):
            slight = shares[fullest] <= _L1_DOUBT_PCT
            (report.notes if slight else report.warnings).append(
                f"Estimated L1 use is above what is usable for {over} of {len(rows)} ops, most for {fullest} "
                f"({shares[fullest]:.1f}%). Other PyBuda releases, and L1 margins, allow a few percent more."
            )


def _overlaps(chips: Concurrency) -> Iterator[str]:
    if chips.copies > 1:
        yield (
            f"Data parallel: {chips.copies} chips each run the model on inputs of their own, and throughput "
            "counts them all. Cycles and cores are for one copy."
        )
    if chips.stages:
        yield (
            f"The chips form a pipeline of {len(chips.stages)} stages, on successive microbatches. "
            "Throughput is that of the slowest stage, given a steady flow of them."
        )


def _epoch(epoch: int, rows: list[Row], device: Device | None, clock_hz: float, copies: int) -> Row:
    line: Row = {"epoch": epoch}
    if rows:
        line.update(ops=len(rows), cores=sum(row.get("cores", 0) for row in rows))
    if timed := [row for row in rows if row.get("limiter_cycles", 0) > 0]:
        cycles = max(row["limiter_cycles"] for row in timed)
        for row in rows:
            row["bottleneck"] = row.get("limiter_cycles") == cycles
        slowest = [row for row in timed if row["bottleneck"]]
        bounds = dict.fromkeys(row["bound"] for row in slowest if row.get("bound"))
        line["bottleneck"] = ", ".join(row["name"] for row in slowest)
        line |= {"bound": ", ".join(bounds) or None, "cycles per input": cycles}
        line["inputs/s"] = copies * clock_hz / cycles
        if device:
            available = device.rows * device.cols * len({row.get("device") for row in rows})
            busy = sum(row.get("cores", 0) * row.get("cycles", 0) for row in rows) / cycles
            line["utilisation %"] = 100 * busy / available
    return line
