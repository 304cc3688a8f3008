"""`tilescope simulate`: run a netlist's pipelines, to time them or to find why they hang."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table
from rich.text import Text

from tilescope.cli.common import FINDING, Json, out, print_json, status_text, warn
from tilescope.errors import InputError
from tilescope.model.status import Basis, Verdict

if TYPE_CHECKING:
    from tilescope.chips.devices import Device
    from tilescope.netlist import Deadlock, Netlist, Simulation


def command(
    netlist: Annotated[
        Path,
        typer.Argument(
            metavar="NETLIST",
            help="A netlist or placement.json, or a folder or run with one.",
            show_default=False,
        ),
    ],
    ops: Annotated[
        bool, typer.Option("--ops", help="List each op's busy, starved and blocked time.")
    ] = False,
    save: Annotated[
        Path | None, typer.Option("--save", metavar="FILE", help="Write the result for `tilescope serve`.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Simulate a netlist's pipelines: cycles per input, stalls and deadlocks."""
    from tilescope.io.files import write_atomic
    from tilescope.netlist import simulate
    from tilescope.readers.simulation_file import simulation_text

    if save and save.resolve() == netlist.resolve():
        raise InputError("is the netlist being read. Give --save another name.", path=save)
    parsed, device, warnings = _read(netlist)
    simulation = simulate(parsed, device)
    if save:
        write_atomic(save, simulation_text(simulation))
    if as_json:
        print_json(_result(simulation) | {"arch": parsed.arch, "warnings": warnings})
    else:
        if simulation.deadlock:
            _show_deadlock(simulation.deadlock)
        else:
            _show_epochs(simulation, parsed.arch)
        if ops:
            _show_ops(simulation)
        for note in simulation.notes:
            out.print(Text(note, style="dim"))
        warn(warnings)
    if simulation.deadlock:
        raise typer.Exit(FINDING)


def _read(path: Path) -> tuple[Netlist, Device | None, list[str]]:
    """As the app reads it, so that both choose the same chip."""
    from tilescope.chips.devices import Device
    from tilescope.netlist import Netlist
    from tilescope.runs import Store, open_paths
    from tilescope.runs.opening import find_run

    run = find_run(str(path), Store())
    report = run.report if run else open_paths(path)
    if (netlist := report.part(Netlist)) is None:
        cause = "".join(f"{warning} " for warning in report.warnings[:1])
        raise InputError(f"holds no netlist. {cause}Give a *_netlist.yaml or a placement.json.", path=path)
    return netlist, report.part(Device), report.warnings


def _result(simulation: Simulation) -> dict[str, Any]:
    deadlock = simulation.deadlock
    return {
        "verdict": simulation.verdict,
        "basis": Basis.SIMULATED,
        "cycles_per_input": simulation.cycles_per_input,
        "steady_cycles_per_input": simulation.steady_cycles_per_input,
        "blocked": deadlock.blocked if deadlock else [],
        "deadlock": asdict(deadlock) if deadlock else None,
        "ops": [
            {"name": name, "epoch": run.epoch}
            | {"busy_pct": op.busy_pct, "starved_pct": op.starved_pct, "blocked_pct": op.blocked_pct}
            for run in simulation.epochs
            for name, op in run.ops.items()
        ],
        "unbounded": [
            {"producer": producer, "consumer": consumer, "reason": reason}
            for producer, consumer, reason in simulation.unbounded
        ],
        "notes": simulation.notes,
    }


def _show_deadlock(deadlock: Deadlock) -> None:
    verdict = Verdict.PROBABLY_HUNG if deadlock.doubt else Verdict.HUNG
    out.print(status_text(verdict), f"in epoch {deadlock.epoch} (simulated)\n\n{deadlock.summary}\n")
    for number, wait in enumerate(deadlock.cycle, 1):
        out.print(f"  {number}. {wait.reason}")
    if deadlock.others:
        out.print(f"\nHeld up behind them: {', '.join(wait.op for wait in deadlock.others)}.")
    out.print(f"\n{deadlock.remedy}")


def _table(*numbers: str, name: str) -> Table:
    columns = (Column(title, justify="right", no_wrap=True) for title in numbers)
    return Table(*columns, Column(name, overflow="fold"), box=None, pad_edge=False)


def _show_epochs(simulation: Simulation, arch: str) -> None:
    cycles, steady = simulation.cycles_per_input, simulation.steady_cycles_per_input
    when_full = f", or {steady:,} with every pipeline full" if steady != cycles else ""
    out.print(
        Text("FINISHED", style="bold green"), f"{cycles:,} cycles per input{when_full} (simulated, {arch})\n"
    )
    table = _table("epoch", "inputs", "cycles per input", "when full", "busy", name="busiest op")
    for run in simulation.epochs:
        name, op = max(run.ops.items(), key=lambda item: item[1].busy_pct)
        counts = run.epoch, run.inputs, round(run.cycles / run.inputs), run.steady_cycles
        table.add_row(*(f"{count:,}" for count in counts), f"{op.busy_pct:.0f}%", Text(name))
    out.print(table, soft_wrap=False)


def _show_ops(simulation: Simulation) -> None:
    table = _table("epoch", "busy", "starved", "blocked", name="op")
    for run in simulation.epochs:
        for name, op in run.ops.items():
            shares = (f"{share:.0f}%" for share in (op.busy_pct, op.starved_pct, op.blocked_pct))
            table.add_row(str(run.epoch), *shares, Text(name))
    out.print()
    out.print(table, soft_wrap=False)
