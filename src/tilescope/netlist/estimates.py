"""The L1, cycle and limiter models applied to every op of a netlist."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tilescope.chips.devices import DEVICES, Device
from tilescope.netlist.cycle_model import DEFAULT_MODEL, CycleModel
from tilescope.netlist.cycles import ideal_cycles, kernel_cycles
from tilescope.netlist.feeds import wiring
from tilescope.netlist.limiter import Limiter, limiter
from tilescope.netlist.memory import l1_buffers
from tilescope.netlist.sparse_guess import guess_sparsities
from tilescope.netlist.types import Netlist


@dataclass(frozen=True, slots=True)
class Estimate:
    cycles: int | None
    ideal_cycles: int | None
    limiter: Limiter
    """Without contention between ops, as in op_perf.csv. Only a lower bound if `cycles` is None."""
    l1_buffers: dict[str, int]


def estimate(
    netlist: Netlist, device: Device | None = None, model: CycleModel = DEFAULT_MODEL
) -> dict[str, Estimate]:
    """By op name."""
    device = device or DEVICES[netlist.arch]
    wires = wiring(netlist)
    guesses = guess_sparsities(netlist)
    estimates = {}
    for graph in netlist.graphs:
        for op in graph.ops:
            wire = wires[op.name]
            known = replace(op, sparsity=guesses[op.name]) if op.name in guesses else op
            cycles = kernel_cycles(known, netlist.arch, model)
            estimates[op.name] = Estimate(
                cycles,
                ideal_cycles(op, netlist.arch),
                limiter(
                    op,
                    wire.feeds,
                    wire.output,
                    cycles or 0,
                    device,
                    model=model,
                    microbatch=graph.input_count,
                ),
                l1_buffers(op, wire.feeds),
            )
    return estimates


def epoch_cycles(netlist: Netlist, estimates: dict[str, Estimate]) -> dict[int, int]:
    """The slowest limiter of each temporal epoch. The clock over their sum is inputs per second."""
    return {
        epoch: max((estimates[op.name].limiter.cycles for graph in graphs for op in graph.ops), default=0)
        for epoch, graphs in netlist.epochs().items()
    }
