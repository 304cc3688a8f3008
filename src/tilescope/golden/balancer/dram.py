"""Addresses for the queues. A queue between epochs gives its DRAM back once its last reader has run."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from tilescope.chips.devices import Device
from tilescope.chips.floorplans import FLOOR_PLANS
from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.legalize import DoesNotFit
from tilescope.knobs import KnobValues
from tilescope.netlist import TILE_BYTES, Netlist, Op, Queue

_HEADER_BYTES = 32
"""A queue's read and write pointers."""


class _Channel:
    def __init__(self) -> None:
        self.fixed_bytes = 0
        self._dynamic: list[tuple[int, int, int]] = []
        """Start, end and last epoch of each dynamic buffer, by address."""

    def used_bytes(self) -> int:
        return self.fixed_bytes + sum(end - start for start, end, _ in self._dynamic)

    def take(self, size_bytes: int, epochs: Pair | None) -> int:
        """Fixed buffers must all come first, and then the dynamic ones in order of their first epoch."""
        address = self.fixed_bytes
        if epochs is None:
            self.fixed_bytes += size_bytes
            return address
        self._dynamic = sorted(span for span in self._dynamic if span[2] >= epochs[0])
        for start, end, _ in self._dynamic:
            if address + size_bytes <= start:
                break
            address = end
        self._dynamic.append((address, address + size_bytes, epochs[1]))
        return address


class DramOverflow(DoesNotFit):
    def __init__(self, message: str, fitting_microbatch: int) -> None:
        super().__init__(message)
        self.fitting_microbatch = fitting_microbatch
        """The largest, by halving, at which the same queues would fit. It is 0 if even 1 is too many."""


def allocate(netlist: Netlist, device: Device, knobs: KnobValues) -> None:
    if not (overflow := _give_addresses(netlist, device, knobs)):
        return
    microbatch = smaller = netlist.graphs[0].input_count
    while smaller := smaller // 2:
        queues = {
            name: replace(queue, entries=math.ceil(queue.entries * smaller / microbatch))
            for name, queue in netlist.queues.items()
        }
        if not _give_addresses(replace(netlist, queues=queues), device, knobs):
            break
    raise DramOverflow(_overflow(netlist, *overflow, device, smaller), smaller)


def fullest_share(netlist: Netlist, device: Device) -> float:
    """Of the DRAM of the fullest chip, the share up to the last queue in each channel."""
    ends: dict[tuple[int, int], int] = defaultdict(int)
    for queue in netlist.queues.values():
        for channel, address in queue.addresses if queue.loc == "dram" else ():
            key = queue.devices[0], channel
            ends[key] = max(ends[key], address + _cell_bytes(queue))
    by_chip: Counter[int] = Counter()
    for (chip, _), end in ends.items():
        by_chip[chip] += end
    return max(by_chip.values(), default=0) / (device.dram_channels * device.dram_channel_bytes)


def _give_addresses(netlist: Netlist, device: Device, knobs: KnobValues) -> tuple[Queue, int] | None:
    """If a queue does not fit, it is returned, with the bytes that are lacking."""
    epoch_of = {op.name: graph.epoch for graph in netlist.graphs for op in graph.ops}
    chips_of = {op.name: graph.devices for graph in netlist.graphs for op in graph.ops}
    last_reader = {operand.source: op for op in netlist.ops() for operand in op.inputs}
    ops = {op.name: op for op in netlist.ops()}
    lives = {
        name: (epoch_of[queue.source], epoch_of[last_reader[name].name])
        for name, queue in netlist.queues.items()
        if queue.role == "epoch_to_epoch"
        and queue.devices == chips_of[queue.source]  # Another chip could write before the space is free.
        and not knobs.flag("PYBUDA_DISABLE_DYNAMIC_DRAM")
    }
    first = 1 if device.dram_channels > 1 and knobs.flag("PYBUDA_DISABLE_DRAM0") else 0
    host, drams = _Channel(), {}
    for chip in {queue.devices[0] for queue in netlist.queues.values()}:
        channels = {number: _Channel() for number in range(first, device.dram_channels)}
        drams[chip] = channels, _chooser(channels, device, knobs)
    for queue in sorted(netlist.queues.values(), key=lambda queue: lives.get(queue.name, (-1, -1))):
        channels, choose = drams[queue.devices[0]]
        queue.dynamic = queue.name in lives
        size_bytes, addresses = _cell_bytes(queue), []
        for _ in range(queue.grid[0] * queue.grid[1]):
            if queue.loc == "host":
                addresses.append((0, host.take(size_bytes, None)))
                continue
            number = choose(last_reader.get(queue.name) or ops[queue.source])
            if channels[number].used_bytes() + size_bytes > device.dram_channel_bytes:
                number = min(channels, key=lambda each: channels[each].used_bytes())
            address = channels[number].take(size_bytes, lives.get(queue.name))
            if (over_bytes := address + size_bytes - device.dram_channel_bytes) > 0:
                return queue, over_bytes
            addresses.append((number, address))
        queue.addresses = tuple(addresses)
    return None


def _cell_bytes(queue: Queue) -> int:
    return _HEADER_BYTES + queue.entries * queue.block.t * queue.block.tiles * TILE_BYTES[queue.df]


def _chooser(channels: dict[int, _Channel], device: Device, knobs: KnobValues) -> Callable[[Op], int]:
    """The channel for the next buffer of a queue that this op uses."""
    if knobs.flag("PYBUDA_DRAM_CLOSEST"):
        return lambda op: min(channels, key=lambda number: _hops(op, number, device))
    if knobs.flag("PYBUDA_DRAM_PICK_CAPACITY"):
        return lambda _: min(channels, key=lambda number: channels[number].used_bytes())
    turns = itertools.cycle(channels)
    return lambda _: next(turns)


def _hops(op: Op, channel: int, device: Device) -> float:
    plan = FLOOR_PLANS[device.arch]
    row, col = op.loc or (0, 0)
    if channel >= len(plan.dram) or row >= len(plan.worker_ys) or col >= len(plan.worker_xs):
        return math.inf
    return min(abs(x - plan.worker_xs[col]) + abs(y - plan.worker_ys[row]) for x, y in plan.dram[channel])


def _overflow(
    netlist: Netlist, queue: Queue, over_bytes: int, device: Device, fitting_microbatch: int
) -> str:
    totals: Counter[str] = Counter()
    for each in netlist.queues.values():
        if each.loc == "dram" and each.devices[0] == queue.devices[0]:
            totals[each.role] += _cell_bytes(each) * each.grid[0] * each.grid[1]
    graph = netlist.graphs[0]
    listed = ", ".join(f"{role} {size / 2**20:,.0f} MiB" for role, size in totals.most_common(3))
    copies = len(graph.devices)
    remedy = (
        f"Lower TILESCOPE_MICROBATCH (now {graph.input_count * copies}) to {fitting_microbatch * copies}, "
        "since it sizes all but the parameters, or narrow those with PYBUDA_AMP_LIGHT."
        if fitting_microbatch
        else "No microbatch is small enough. Narrow the weights with PYBUDA_AMP_LIGHT (1 for 8 bits, 3 for "
        "4), spread them with PYBUDA_OVERRIDE_NUM_CHIPS, or give smaller Shapes (shapes=)."
    )
    dram_bytes, weights = device.dram_channels * device.dram_channel_bytes, ""
    if totals["parameter"] > dram_bytes:
        weights = (
            f"The weights alone take {totals['parameter'] / 2**20:,.0f} MiB of a chip that has "
            f"{dram_bytes / 2**20:,.0f} MiB of DRAM. "
        )
    return (
        f"{weights}Queue {queue.name} overflows the emptiest of {device.dram_channels} DRAM channels of "
        f"{device.dram_channel_bytes / 2**20:,.0f} MiB by {over_bytes:,} bytes. Queues by role: {listed}. "
        + remedy
    )
