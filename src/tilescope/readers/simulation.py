"""A simulation as a report: its verdict, and how each op and core spends its time."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tilescope.model.report import CORE_COLUMNS, Reader, ReadOptions, Report
from tilescope.model.status import Basis, ProblemKind
from tilescope.netlist import Simulation
from tilescope.readers.simulation_file import MARKER, read_simulation

SHARES = ("busy_pct", "starved_pct", "blocked_pct")


def simulation_report(simulation: Simulation) -> Report:
    timed = [(run.epoch, name, op) for run in simulation.epochs for name, op in run.ops.items()]
    ops = [(name, epoch, op.busy_pct, op.starved_pct, op.blocked_pct) for epoch, name, op in timed]
    cores = [
        (device, epoch, x, y, name, op.busy_pct, op.starved_pct, op.blocked_pct)
        for epoch, name, op in timed
        for device in op.devices
        for y, x in op.cores
    ]
    report = Report(
        ops=pd.DataFrame(ops, columns=["name", "epoch", *SHARES]),
        cores=pd.DataFrame(cores, columns=[*CORE_COLUMNS, *SHARES]),
        basis=dict.fromkeys(SHARES, Basis.SIMULATED),
        notes=list(simulation.notes),
        parts=[simulation],
    )
    if deadlock := simulation.deadlock:
        report.verdict = simulation.verdict
        report.add_problem(ProblemKind.HANG, deadlock.message, op=next(iter(deadlock.blocked), None))
    elif (cycles := simulation.cycles_per_input) is not None:
        report.add_figure("cycles_per_input", cycles, Basis.SIMULATED)
    return report


def _recognises(head: str, path: Path) -> bool:
    return head.lstrip("{ \t\n").startswith(f'"{MARKER}"') and head.lstrip().startswith("{")


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    report = simulation_report(read_simulation(paths[0]))
    report.warnings += [
        f"{path} is another simulation, and is left out. Open it alone." for path in paths[1:]
    ]
    return report


READER = Reader("Tilescope's simulation results", _recognises, _read)
