"""simulation.json: the pipeline simulator's result. The format is Tilescope's own, and no device's."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tilescope.errors import InputError
from tilescope.files import read_text
from tilescope.netlist.deadlock import Deadlock, Wait
from tilescope.netlist.simulation import STATES, EpochRun, OpTime, Simulation
from tilescope.structured import load_json

MARKER = "tilescope_simulation"
VERSION = 1
MAX_BYTES = 64 * 2**20


def simulation_text(simulation: Simulation) -> str:
    return json.dumps({MARKER: VERSION, "basis": "simulated", **asdict(simulation)}) + "\n"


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
    ops = {
        name: OpTime(float(op["busy_pct"]), float(op["starved_pct"]), float(op["blocked_pct"]), op["states"])
        for name, op in stored["ops"].items()
    }
    if not times or any(
        len(op.states) != len(times) or op.states.strip("".join(STATES)) for op in ops.values()
    ):
        raise ValueError("states do not match the snapshots")
    epoch, inputs, cycles, steady = (
        int(stored[key]) for key in ("epoch", "inputs", "cycles", "steady_cycles")
    )
    return EpochRun(epoch, max(inputs, 1), cycles, steady, times, ops)


def _deadlock(stored: Any) -> Deadlock:
    cycle, others = (
        tuple(
            Wait(
                str(w["op"]),
                "starved" if w["state"] == "starved" else "blocked",
                str(w["peer"]),
                str(w["reason"]),
            )
            for w in stored[key]
        )
        for key in ("cycle", "others")
    )
    return Deadlock(int(stored["epoch"]), cycle, others, str(stored["summary"]), str(stored["remedy"]))
