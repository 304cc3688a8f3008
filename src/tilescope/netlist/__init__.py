"""PyBuda's netlist: its types and text, the L1 and cycle models, and a pipeline simulator."""

from tilescope.netlist.cycle_model import CycleModel
from tilescope.netlist.cycles import ideal_cycles, kernel_cycles
from tilescope.netlist.deadlock import Deadlock, Shortfall, Wait, find_deadlock, shortfalls
from tilescope.netlist.descriptors import Descriptor, descriptor_text, read_descriptor
from tilescope.netlist.estimates import Estimate, epoch_cycles, estimate
from tilescope.netlist.feeds import Feed, Route, wiring
from tilescope.netlist.limiter import Limiter, limiter
from tilescope.netlist.memory import TILE_BYTES, input_buffer_tiles, l1_buffers, preloaded_tiles
from tilescope.netlist.read import parse_netlist, read_netlist
from tilescope.netlist.simulation import Simulation, simulate
from tilescope.netlist.types import (
    HOST,
    Block,
    Fused,
    FusedPart,
    Graph,
    Netlist,
    Op,
    Operand,
    Queue,
    Shape,
    Tm,
    transformed,
)
from tilescope.netlist.write import netlist_text

__all__ = [
    "HOST",
    "TILE_BYTES",
    "Block",
    "CycleModel",
    "Deadlock",
    "Descriptor",
    "Estimate",
    "Feed",
    "Fused",
    "FusedPart",
    "Graph",
    "Limiter",
    "Netlist",
    "Op",
    "Operand",
    "Queue",
    "Route",
    "Shape",
    "Shortfall",
    "Simulation",
    "Tm",
    "Wait",
    "descriptor_text",
    "epoch_cycles",
    "estimate",
    "find_deadlock",
    "ideal_cycles",
    "input_buffer_tiles",
    "kernel_cycles",
    "l1_buffers",
    "limiter",
    "netlist_text",
    "parse_netlist",
    "preloaded_tiles",
    "read_descriptor",
    "read_netlist",
    "shortfalls",
    "simulate",
    "transformed",
    "wiring",
]
