"""simulation.json: the pipeline simulator's result. The format is Tilescope's own, and no device's."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tilescope.errors import InputError
from tilescope.io.structured import load_json
from tilescope.io.text import read_text
from tilescope.model.status import Basis
from tilescope.netlist.deadlock import Deadlock, Wait
from tilescope.netlist.read_ops import MAX_GRID
from tilescope.netlist.simulation import STATES, EpochRun, OpTime, Simulation

MARKER = "tilescope_simulation"
VERSION = 1
MAX_BYTES = 64 * 2**20


def simulation_text(simulation: Simulation) -> str:
    return json.dumps({MARKER: VERSION, "basis": Basis.SIMULATED, **asdict(simulation)}) + "\n"


def read_simulation(path: Path) -> Simulation:
    stored = load_json(read_text(path, max_bytes=MAX_BYTES), path)
    if stored.get(MARKER) != VERSION:
        problem = f"is in format {stored.get(MARKER)!r}, and this Tilescope reads format {VERSION}."
        raise InputError(f"{problem} Simulate the netlist again.", path=path)
    try:
        return Simulation(
            tuple(map(_epoch, stored["epochs"])),
            _deadlock(stored["deadlock"]) if stored["deadlock"] else None,
            tuple((str(source), str(op), str(reason)) for source, op, reason in stored["unbounded"]),
            tuple(map(str, stored["notes"])),
        )
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"is damaged ({error!r}). Simulate the netlist again.", path=path) from None


def _epoch(stored: Any) -> EpochRun:
    times = tuple(map(int, stored["snapshot_cycles"]))
    ops = {name: _op(op, len(times)) for name, op in stored["ops"].items()}
    epoch, inputs, cycles = (int(stored[key]) for key in ("epoch", "inputs", "cycles"))
    return EpochRun(epoch, max(inputs, 1), cycles, int(stored["steady_cycles"]), times, ops)


def _op(stored: Any, snapshots: int) -> OpTime:
    states = stored["states"]
    if not states or len(states) != snapshots or states.strip("".join(STATES)):
        raise ValueError("states do not match the snapshots")
    busy, starved, blocked = (float(stored[f"{state}_pct"]) for state in ("busy", "starved", "blocked"))
    cores = tuple((int(row), int(col)) for row, col in stored["cores"])
    if not all(0 <= place <= 2 * MAX_GRID for core in cores for place in core):
        raise ValueError("a core is off the chip")
    return OpTime(busy, starved, blocked, states, tuple(map(int, stored["devices"])), cores)


def _deadlock(stored: Any) -> Deadlock:
    cycle, others = (tuple(map(_wait, stored[key])) for key in ("cycle", "others"))
    return Deadlock(int(stored["epoch"]), cycle, others, str(stored["summary"]), str(stored["remedy"]))


def _wait(stored: Any) -> Wait:
    op, peer, reason = (str(stored[key]) for key in ("op", "peer", "reason"))
    return Wait(op, "starved" if stored["state"] == "starved" else "blocked", peer, reason)
