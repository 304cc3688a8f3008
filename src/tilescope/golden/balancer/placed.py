"""The result of balancing and placement, and the files that it leaves."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilescope.accuracy.file import Footprint
from tilescope.golden.balancer.dram import fullest_share
from tilescope.golden.balancer.overflows import Choice
from tilescope.golden.balancer.target import Target
from tilescope.golden.ir.graph import OpGraph
from tilescope.io.files import write_atomic
from tilescope.netlist import Estimate, Netlist, Simulation, descriptor_text, epoch_cycles, netlist_text
from tilescope.netlist.concurrency import concurrency
from tilescope.readers.pybuda.writers import balancer_score_text, op_perf_text
from tilescope.readers.simulation_file import simulation_text

_COMMENT = "Written by Tilescope's golden device, an independent model of PyBuda's compile."


@dataclass(frozen=True)
class Placed:
    graph: OpGraph
    """As given, with `m_k`, `u_kt` and `l1_acc` on its matmuls. Added nops and padding are not in it."""
    target: Target
    netlist: Netlist
    estimates: dict[str, Estimate]
    op_facts: dict[str, dict[str, Any]]
    """By op: what PyBuda's files cannot carry."""
    overflows: dict[str, frozenset[Choice]]
    """By op: the overrides under which it would not fit."""
    simulation: Simulation | None
    """If it was asked for, or the pipeline hangs."""
    notes: list[str]
    """What the user should know."""
    log: list[str]
    """What the passes did, in PyBuda's words where it has any."""
    debug_files: dict[str, str]
    """The text of each file that a knob asked for, by its name."""

    @property
    def epochs(self) -> int:
        return len(self.netlist.epochs())

    @property
    def dram_share(self) -> float:
        return fullest_share(self.netlist, self.target.device)

    @property
    def footprints(self) -> dict[str, Footprint]:
        """Which core makes which tiles, so that an op's error can be told core by core."""
        found = {}
        for epoch in self.netlist.graphs:
            for op in epoch.ops:
                # Interleaved taps are not in the order of the op's values.
                is_interleaved = op.sparsity is not None and op.sparsity.interleaved
                if op.name in self.graph.nodes and op.loc is not None and not is_interleaved:
                    (top, left), (slice_rows, slice_cols) = op.loc, self.op_facts[op.name]["t_stream"]
                    tiles = slice_rows, slice_cols, op.block.rows, op.block.cols
                    found[op.name] = Footprint(
                        epoch.epoch, left, top, *op.grid, op.transposed, *tiles, epoch.devices
                    )
        return found

    @property
    def inputs_per_s(self) -> float | None:
        """From each epoch's slowest op and the chips that overlap. None if no op runs on the device."""
        cycles = concurrency(self.netlist).cycles_per_input(epoch_cycles(self.netlist, self.estimates))
        return self.target.device.clock_hz / cycles if cycles else None

    def carried_by(self, name: str) -> str:
        """The graph's node whose values an added nop passes on. Any other name is returned as it is."""
        ops, queues = {op.name: op for op in self.netlist.ops()}, self.netlist.queues
        while name not in self.graph.nodes and name in ops:
            name = ops[name].inputs[0].source
            if name in queues and queues[name].source in ops:
                name = queues[name].source
        return name

    @property
    def hung(self) -> bool:
        return bool(self.findings)

    @property
    def findings(self) -> list[str]:
        deadlock = self.simulation.deadlock if self.simulation else None
        return [deadlock.message] if deadlock else []


def write_placement(placed: Placed, files: Path) -> None:
    """The netlist comes last, so that whoever sees it finds the files that go with it."""
    netlist = placed.netlist
    write_atomic(files / "device_desc.yaml", descriptor_text(placed.target.device))
    write_atomic(files / "op_perf.csv", op_perf_text(netlist, placed.estimates))
    write_atomic(files / "balancer_score.csv", balancer_score_text(epoch_cycles(netlist, placed.estimates)))
    if placed.simulation:
        write_atomic(files / "simulation.json", simulation_text(placed.simulation))
    for name, text in placed.debug_files.items():
        write_atomic(files / name, text)
    stem = re.sub(r"[^\w.-]", "_", placed.graph.name).lstrip(".")[:100]
    write_atomic(files / f"{stem}_netlist.yaml", netlist_text(netlist, _COMMENT))
