"""Limiter cycles: the slowest of an op's kernel, its reads and its write, as PyBuda's balancer has it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tilescope.chips.devices import Device
from tilescope.netlist.cycle_model import DEFAULT_MODEL, CycleModel
from tilescope.netlist.feeds import Feed, Route, reading_cores, tiles_read
from tilescope.netlist.memory import TILE_BYTES
from tilescope.netlist.types import Op, Operand

NOC_BYTES_PER_CYCLE = 16.0
PCIE_BYTES_PER_CYCLE = 24.0
_READS = {"noc": "NoC read", "dram": "DRAM read", "host": "PCIe read", "preloaded": "DRAM preload"}
_WRITES = {"noc": "NoC write", "dram": "DRAM write", "host": "PCIe write"}


class Limiter(NamedTuple):
    cycles: int
    cause: str
    """`compute`, `DRAM read in1`, `NoC write` and the like."""
    input_bandwidths: tuple[float, ...]
    output_bandwidth: float
    """Bytes per cycle on each core."""


def limiter(
    op: Op,
    feeds: Sequence[Feed],
    output: Route,
    kernel_cycles: int,
    device: Device,
    *,
    model: CycleModel = DEFAULT_MODEL,
    microbatch: int = 1,
    dram_cores: int = 0,
    host_cores: int = 0,
) -> Limiter:
    """`dram_cores` and `host_cores` count the epoch's cores that use each; 0 ignores contention."""
    cores_per_channel = math.ceil(dram_cores / (device.dram_channels * device.dram_subchannels / 1.5))
    preload_rate = device.dram_bytes_per_cycle / 2
    if model.preloads_as_noc:
        op = replace(op, inputs=[replace(operand, kernel_broadcast_tiles=0) for operand in op.inputs])
        feeds = [feed._replace(route="noc") if feed.route == "preloaded" else feed for feed in feeds]

    def rate(route: Route, cores: int) -> float:
        if route == "host" and not (host_cores and model.pcie_as_dram):
            return PCIE_BYTES_PER_CYCLE / (host_cores or cores)
        if route in ("dram", "host"):
            return device.dram_bytes_per_cycle / max(2, cores_per_channel)
        return NOC_BYTES_PER_CYCLE if route == "noc" else preload_rate

    bandwidths = tuple(
        preload_rate * microbatch
        if _is_read_once(operand, feed)
        else rate(feed.route, reading_cores(op, index))
        for index, (operand, feed) in enumerate(zip(op.inputs, feeds, strict=True))
    )
    return limiter_at(op, feeds, output, kernel_cycles, bandwidths, rate(output, op.grid[0] * op.grid[1]))


def _is_read_once(operand: Operand, feed: Feed) -> bool:
    """A parameter that is preloaded before its TMs must still be put through them for every input."""
    if operand.kernel_broadcast_tiles:
        return feed.route != "noc"
    return feed.route == "preloaded" and operand.min_buffer_tiles > 0


def limiter_at(
    op: Op,
    feeds: Sequence[Feed],
    output: Route,
    kernel_cycles: int,
    input_bandwidths: tuple[float, ...],
    output_bandwidth: float,
) -> Limiter:
    """The same for given bandwidths, such as those in op_perf.csv. An input with none is left out."""
    worst, cause = kernel_cycles, "compute"
    for index, (operand, feed, rate) in enumerate(zip(op.inputs, feeds, input_bandwidths, strict=False)):
        tiles = operand.kernel_broadcast_tiles or tiles_read(op, index, feed.stored)
        cycles = int(tiles * TILE_BYTES[operand.df] / rate) if rate > 0 else 0
        if cycles > worst:
            worst, cause = cycles, f"{_READS[feed.route]} in{index}"
    cycles = int(op.block.t * op.block.tiles * TILE_BYTES[op.out_df] / output_bandwidth)
    if cycles > worst:
        worst, cause = cycles, _WRITES[output]
    return Limiter(worst, cause, input_bandwidths, output_bandwidth)
