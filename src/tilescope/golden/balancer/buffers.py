"""Sharing out one core's L1 among an op's buffers, which settles its `u_kt` and what it preloads."""

from __future__ import annotations

from tilescope.golden.balancer.access import output_blocks
from tilescope.golden.balancer.kernel_table import kernel_of
from tilescope.golden.balancer.kernels import Intake, Split
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.tile_order import repeating_tiles
from tilescope.golden.balancer.work import Input, Work
from tilescope.netlist import TILE_BYTES, Feed, Op, Operand, Route, preloaded_tiles


class Buffers:
    """They may add up to more than L1, if nothing that can be given up makes them fit."""

    def __init__(self, work: Work, split: Split, longest_u_kt: int, rules: Rules):
        self._split, self._rules, self._kernel = split, rules, kernel_of(work)
        self._work = work = self._kernel.sized(work, split, 1)
        self._may_preload = rules.preload_parameters or self._kernel.always_preloads
        self._usable_bytes = rules.device.usable_l1_bytes
        self._tile_bytes = [TILE_BYTES[source.df] for source in work.inputs]
        self._block_bytes = split.block.tiles * TILE_BYTES[work.out_df]
        self._blocks = output_blocks(work, split.stream)
        self._may_halve_output = rules.single_buffer_fallback

        self.preloads = [source.is_fixed and self._may_preload for source in work.inputs]
        self._stored_tiles = [
            preloaded_tiles(source.stored, split.grid) if preloads else 0
            for source, preloads in zip(work.inputs, self.preloads, strict=True)
        ]
        self._incoming_tiles = [0] * len(work.inputs)
        self._repeated_tiles = [0] * len(work.inputs)
        self._unrolled_tiles = [0] * len(work.inputs)
        self._u_kt, self._has_u_kt = 0, True
        self.intakes: list[Intake] = []

        self.l1_bytes = self._blocks * self._block_bytes + self._kernel.intermediate_bytes(work, split.block)
        self.l1_bytes += sum(
            tiles * size for tiles, size in zip(self._stored_tiles, self._tile_bytes, strict=True)
        )
        self._settle(longest_u_kt)

    @property
    def fits(self) -> bool:
        return self._has_u_kt and self.l1_bytes <= self._usable_bytes

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self._work.inputs

    def op(self) -> Op:
        """A netlist op with no name or place yet."""
        work, (grid, _, block) = self._work, self._split
        sizes = zip(work.inputs, self._unrolled_tiles, self._repeated_tiles, strict=True)
        operands = [Operand("", source.df, (), unrolled, repeated) for source, unrolled, repeated in sizes]
        op = Op(
            "", work.type, operands, grid, block, work.out_df, work.intermed_df, work.acc_df, work.fidelity
        )
        op.ublock_order, op.buf_size_mb, op.attributes = work.order, self._blocks, dict(work.attributes)
        self._kernel.describe(op, work, self._split, self._u_kt, self._rules)
        return op

    def feeds(self) -> tuple[Feed, ...]:
        """As if every producer were in the same epoch."""
        return tuple(Feed(self._route(port), source.stored) for port, source in enumerate(self._work.inputs))

    def _route(self, port: int) -> Route:
        source = self._work.inputs[port]
        if source.is_fixed:
            return "preloaded" if self.preloads[port] or self._repeated_tiles[port] else "dram"
        return "noc" if source.kind == "op" else self._rules.input_route

    def _settle(self, longest_u_kt: int) -> None:
        """As in PyBuda, a later try finds the room less the input buffers of the try before."""
        for attempt in range(sum(self.preloads) + 2):
            if attempt:
                self._give_something_up()
            if self.l1_bytes < self._usable_bytes:
                self._add_inputs(longest_u_kt)
                if self.fits:
                    break
        if not self.intakes:
            self._add_inputs(longest_u_kt)
        if self._kernel.can_unroll_inputs and self._may_preload:
            self._unroll_parameters()

    def _give_something_up(self) -> None:
        """Preloading goes first, largest first, and then double buffering."""
        sizes = [tiles * size for tiles, size in zip(self._stored_tiles, self._tile_bytes, strict=True)]
        if max(sizes) and not self._kernel.always_preloads:
            port = sizes.index(max(sizes))
            self._resize(port, 0, self._incoming_tiles[port])
            self.preloads[port] = False
        elif self._may_halve_output:
            self._may_halve_output = False
            self._blocks //= 2
            self.l1_bytes -= self._blocks * self._block_bytes

    def _add_inputs(self, longest_u_kt: int) -> None:
        work, split, rules, kernel = self._work, self._split, self._rules, self._kernel
        u_kt = kernel.u_kt(work, split, longest_u_kt, self._usable_bytes - self.l1_bytes, rules)
        self._u_kt, self._has_u_kt = (longest_u_kt, False) if u_kt is None else (u_kt, True)
        self._work = work = kernel.sized(work, split, self._u_kt)
        self.intakes = kernel.intakes(work, split, self._u_kt, rules)
        for port, intake in enumerate(self.intakes):
            self._resize(port, self._stored_tiles[port], 2 * intake.step_tiles)
            self._repeated_tiles[port] = 0
        if not (kernel.can_repeat_inputs and rules.kernel_broadcast):
            return
        for port, (source, intake) in enumerate(zip(work.inputs, self.intakes, strict=True)):
            if source.kind == "op" or (source.is_fixed and not rules.preload_parameters):
                continue
            tiles = repeating_tiles(source, split.stream, intake)
            if tiles and self._replace(port, 0, tiles if source.is_fixed else 2 * tiles):
                self._repeated_tiles[port] = tiles

    def _unroll_parameters(self) -> None:
        """One that is stored just as the core reads it needs no input buffer."""
        for port, (source, intake) in enumerate(zip(self._work.inputs, self.intakes, strict=True)):
            if source.is_fixed and not self._repeated_tiles[port] and self._replace(port, intake.tiles, 0):
                self._unrolled_tiles[port], self.preloads[port] = intake.tiles, True

    def _replace(self, port: int, stored_tiles: int, incoming_tiles: int) -> bool:
        """Resize an operand's buffers only if everything then fits."""
        more_tiles = stored_tiles + incoming_tiles - self._stored_tiles[port] - self._incoming_tiles[port]
        if self.l1_bytes + more_tiles * self._tile_bytes[port] > self._usable_bytes:
            return False
        self._resize(port, stored_tiles, incoming_tiles)
        return True

    def _resize(self, port: int, stored_tiles: int, incoming_tiles: int) -> None:
        more_tiles = stored_tiles + incoming_tiles - self._stored_tiles[port] - self._incoming_tiles[port]
        self.l1_bytes += more_tiles * self._tile_bytes[port]
        self._stored_tiles[port], self._incoming_tiles[port] = stored_tiles, incoming_tiles
