"""A last resort, which PyBuda does not have: room for edges on which the pipeline model still deadlocks."""

from __future__ import annotations

from tilescope.chips.devices import Device
from tilescope.golden.balancer.building import queue_between
from tilescope.netlist import TILE_BYTES, Netlist, estimate, input_buffer_tiles, shortfalls


def break_deadlocks(netlist: Netlist, device: Device) -> list[str]:
    """Grow the input buffer if L1 allows, and otherwise add a queue. Returns the edges, by their ends."""
    ops, edges = {op.name: op for op in netlist.ops()}, []
    while lacking := shortfalls(netlist):
        estimates = estimate(netlist, device)
        for short in {short.consumer: short for short in lacking}.values():
            join = ops[short.consumer]
            operand = join.inputs[short.operand]
            more_bytes = (short.buffer_tiles - input_buffer_tiles(join, short.operand)) * TILE_BYTES[
                operand.df
            ]
            if operand.source in netlist.queues:
                netlist.queues[operand.source].entries *= 2
            elif 0 < more_bytes <= device.usable_l1_bytes - sum(estimates[join.name].l1_buffers.values()):
                operand.min_buffer_tiles = short.buffer_tiles
            else:
                queue = queue_between(ops[short.producer], join, short.operand, netlist.graphs[0].input_count)
                queue.devices = next(graph.devices for graph in netlist.graphs if join in graph.ops)
                netlist.queues[queue.name] = queue
            edges.append(f"{short.producer} -> {short.consumer}")
    return list(dict.fromkeys(edges))
