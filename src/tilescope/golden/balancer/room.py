"""An op's buffers while fork-join buffering grows them into its spare L1."""

from __future__ import annotations

import math

from tilescope.golden.balancer.blocks import largest_divisor
from tilescope.golden.balancer.placed_ops import Epoch, PlacedOp
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.solver.limits import OVERLAY_BYTES, needs_larger_overlay
from tilescope.netlist import TILE_BYTES

L1_SHARE = 0.95
"""Buffers are grown only up to this much of the usable L1."""


class Room:
    def __init__(self, placed: PlacedOp, epoch: Epoch, rules: Rules):
        self.task, self.model = placed.task, placed.model
        self._epoch, self._rules = epoch, rules
        self._spare_bytes: float | None = None
        self.output_blocks = self.model.op.buf_size_mb
        self.grown_inputs: dict[int, int] = {}
        """By port, the tiles on each core."""

    @property
    def output_tiles(self) -> int:
        """Over all of its cores, as are the other amounts."""
        return self.output_blocks * self.model.op.block.tiles * self.model.cores

    def input_tiles(self, port: int) -> int:
        return self.grown_inputs.get(port, 2 * self.model.intakes[port].step_tiles) * self.model.cores

    def grow_input(self, port: int, wanted_tiles: float) -> int:
        """By whole steps of the kernel. Returns the tiles gained."""
        step_tiles, cores = self.model.intakes[port].step_tiles, self.model.cores
        tile_bytes = TILE_BYTES[self.task.work.inputs[port].df]
        more = int(min(self._spare() // tile_bytes, wanted_tiles / cores)) // step_tiles * step_tiles
        if more:
            self.grown_inputs[port] = self.input_tiles(port) // cores + more
            self._spare_bytes = self._spare() - more * tile_bytes
        return more * cores

    def grow_output(self) -> int:
        """To twice a number of blocks that divides t. Returns the tiles gained."""
        block, before = self.model.op.block, self.output_tiles
        block_bytes = block.tiles * TILE_BYTES[self.model.op.out_df]
        most = min(int(self._spare() // block_bytes + self.output_blocks) // 2, block.t)
        if most > 1 and (blocks := 2 * self._suiting_readers(most)) > self.output_blocks:
            self._spare_bytes = self._spare() - (blocks - self.output_blocks) * block_bytes
            self.output_blocks = blocks
        return self.output_tiles - before

    def _suiting_readers(self, most: int) -> int:
        """Half of the buffer must also divide what a consumer stacks, if it cannot hold all of that."""
        t, stream = self.model.op.block.t, self.model.stream
        half = largest_divisor(t, most)
        for link in filter(self._epoch.is_direct, self.task.readers):
            stacked = stream.factor // self._epoch.ops[link.consumer].model.stream.factor
            if stacked > half:
                half = largest_divisor(math.gcd(t, stacked), most)
        return half

    def _spare(self) -> float:
        if self._spare_bytes is None:
            ops, direct = self._epoch.ops, self._epoch.is_direct
            sent, received = (
                [
                    (ops[source].model, ops[reader].model, ops[reader].task.work.inputs[port], port)
                    for source, reader, port in filter(direct, links)
                ]
                for links in (self.task.readers, self.task.inputs)
            )
            used_bytes = self.model.l1_bytes + OVERLAY_BYTES * needs_larger_overlay(
                sent, received, self._rules
            )
            self._spare_bytes = max(L1_SHARE * self._rules.device.usable_l1_bytes - used_bytes, 0)
        return self._spare_bytes
