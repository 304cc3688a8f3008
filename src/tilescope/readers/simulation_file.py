"""simulation.json: the pipeline simulator's result. The format is Tilescope's own, and no device's."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

from tilescope.io.stored import StoredFormat
from tilescope.model.status import Basis
from tilescope.netlist.read_ops import MAX_GRID
from tilescope.netlist.simulation import STATES, Simulation

MARKER = "tilescope_simulation"
_FORMAT = StoredFormat(Simulation, "a simulation's result", "Simulate the netlist again.", version_key=MARKER)


def simulation_text(simulation: Simulation) -> str:
    return json.dumps({MARKER: _FORMAT.newest, "basis": Basis.SIMULATED, **asdict(simulation)}) + "\n"


def read_simulation(path: Path) -> Simulation:
    simulation = _FORMAT.read(path)
    for epoch in simulation.epochs:
        if epoch.inputs < 1:
            raise _FORMAT.refusal(path, f"epoch {epoch.epoch} has no inputs")
        for name, op in epoch.ops.items():
            if not op.states or len(op.states) != len(epoch.snapshot_cycles) or set(op.states) - set(STATES):
                raise _FORMAT.refusal(path, f"the states of {name} do not match the snapshots")
            if not all(0 <= place <= 2 * MAX_GRID for core in op.cores for place in core):
                raise _FORMAT.refusal(path, f"a core of {name} is off the chip")
    return simulation
