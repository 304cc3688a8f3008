"""Fork-join buffering: where two paths split and meet in one epoch, the short one must hold what the long one
consumes before it yields anything. The pipeline model says which edges lack how much; this pass provides it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from tilescope.golden.balancer.blocks import block_of, dest_tiles, divisors, ublock
from tilescope.golden.balancer.building import Draft
from tilescope.golden.balancer.free_cores import FreeCores
from tilescope.golden.balancer.placer import Placer
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.streaming import stacking_factor
from tilescope.golden.balancer.target import count
from tilescope.knobs import KnobValues
from tilescope.netlist import (
    TILE_BYTES,
    Netlist,
    Op,
    Operand,
    Shortfall,
    input_buffer_tiles,
    kernel_cycles,
    shortfalls,
)

_L1_SHARE = 0.95


class ForkJoin:
    """Buffers one epoch. Knobs are read only once a path needs them, so a run can tell which did nothing."""

    def __init__(self, draft: Draft, placer: Placer, rules: Rules, knobs: KnobValues):
        self._draft = draft
        self._placer = placer
        self._rules = rules
        self._knobs = knobs
        self._free_cores: FreeCores | None = None
        self._grown: list[tuple[Op, int]] = []
        self.log: list[str] = []

    def buffer(self) -> bool:
        """False if a nop found no free cores, so that the epoch must give up an op."""
        draft = self._draft
        netlist = Netlist(self._rules.device.arch, draft.queues, [draft.graph])
        while (lacking := shortfalls(netlist)) and not self._knobs.flag("PYBUDA_DISABLE_FORK_JOIN_BUF"):
            # Room in a producer serves all of its edges, so the others are measured again first.
            firsts = {short.producer: short for short in reversed(lacking)}.values()
            unmet = [short for short in firsts if not self._grow(short)]
            if len(unmet) < len(firsts):
                continue
            if self._knobs.flag("PYBUDA_DISABLE_FORK_JOIN_NOPS"):
                break
            if not all(self._insert(short) for short in unmet):
                return False
        if self._grown and self._knobs.flag("PYBUDA_MAX_FORK_JOIN_BUF"):
            for op, index in self._grown:
                # Two inputs' worth lets the fork start the next input while the join finishes this one.
                if placed := draft.placed_ops.get(op.name):
                    self._grow_input(op, index, 2 * placed.task.work.inputs[index].seen.tiles)
        return True

    def _room_bytes(self, op: Op) -> int:
        return max(int(_L1_SHARE * self._rules.device.usable_l1_bytes) - self._draft.l1_bytes(op), 0)

    def _say(self, short: Shortfall, what: str) -> None:
        self.log.append(f"{short.producer} -> {short.consumer} lacks {short.tiles} tiles: {what}")

    def _grow(self, short: Shortfall) -> bool:
        """Use spare L1 at either end of the edge. False if there is none."""
        knobs, ops = self._knobs, self._draft.ops
        if knobs.flag("PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS"):
            return False
        producer, join = ops[short.producer], ops[short.consumer]
        if not knobs.flag("PYBUDA_FORK_JOIN_EXPAND_OUTPUT_BUFFERS"):
            if self._grow_input(join, short.operand, short.buffer_tiles):
                self._grown.append((join, short.operand))
                self._say(short, f"input buffer grown to {join.inputs[short.operand].min_buffer_tiles} tiles")
                return True
            readers = sum(operand.source == producer.name for op in ops.values() for operand in op.inputs)
            if readers < 2 or not knobs.flag("PYBUDA_FORK_JOIN_EXPAND_FORK_OUTPUT_BUF"):
                return False
        blocks = min(short.blocks, self._room_bytes(producer) // _block_bytes(producer))
        if blocks:
            producer.buf_size_mb += blocks
            self._say(short, f"output buffer grown to {producer.buf_size_mb} blocks")
        return blocks > 0

    def _grow_input(self, op: Op, index: int, tiles: int) -> bool:
        operand, held = op.inputs[index], input_buffer_tiles(op, index)
        tiles = min(tiles, held + self._room_bytes(op) // TILE_BYTES[operand.df])
        if tiles > held:
            operand.min_buffer_tiles = tiles
        return tiles > held

    def _insert(self, short: Shortfall) -> bool:
        draft = self._draft
        producer, join = draft.ops[short.producer], draft.ops[short.consumer]
        nops = [] if self._knobs.flag("PYBUDA_FORK_JOIN_BUF_QUEUES") else self._nops(short, producer, join)
        if not nops:
            entries = min(2 * self._rules.microbatch, -(-short.tiles // producer.shape.tiles))
            queue = draft.queue_between(producer, join, short.operand, entries)
            self._say(short, f"queue {queue.name} added")
            return True
        if self._free_cores is None:
            self._free_cores = self._placer.all_cores()
            for placed in draft.placed_ops.values():
                self._free_cores.take(placed.model.grid)
        operand = join.inputs[short.operand]
        for nop in nops:
            position = self._free_cores.take(nop.grid)
            if position is None:
                return False
            names = (f"buffer_{number}_{producer.name}_{join.name}" for number in itertools.count())
            nop.name = next(name for name in names if name not in draft.ops)
            nop.loc, nop.transposed = position
            nop.inputs[0].source, operand.source = operand.source, nop.name
            draft.ops[nop.name] = nop
            draft.graph.ops.insert(draft.graph.ops.index(join), nop)
            self._say(short, f"nop {nop.name} added")
        return True

    def _nops(self, short: Shortfall, producer: Op, join: Op) -> list[Op]:
        """On the fewest cores that keep up with the epoch and need at most PYBUDA_MAX_FORK_NOPS in a row."""
        most = max(count(self._knobs, "PYBUDA_MAX_FORK_NOPS"), 1)
        slowest = max(placed.model.limiter_cycles for placed in self._draft.placed_ops.values())
        blocks = 2 * stacking_factor(join.inputs[short.operand].tms, producer)
        options = []
        for nop in self._nop_shapes(producer, blocks):
            held = nop.buf_size_mb + input_buffer_tiles(nop, 0) // nop.block.tiles
            needed, cores = -(-short.blocks // held), nop.grid[0] * nop.grid[1]
            lag = max(kernel_cycles(nop, self._rules.device.arch) or 0, slowest)
            options.append(((max(needed, most), lag, needed * cores, cores), min(needed, most), nop.grid))
        if not options:
            return []
        _, number, grid = min(options)
        return [next(n for n in self._nop_shapes(producer, blocks) if n.grid == grid) for _ in range(number)]

    def _nop_shapes(self, producer: Op, blocks: int) -> Iterator[Op]:
        """Nops that pass on the producer's blocks, each with all the input buffer that fits."""
        (t, rows, cols), df = producer.shape, producer.out_df
        for grid in itertools.product(divisors(producer.grid[0]), divisors(producer.grid[1])):
            size = rows // grid[0], cols // grid[1]
            block = block_of(t, *size, ublock(*size, dest_tiles(producer.acc_df)))
            nop = Op("", "nop", [Operand("", df)], grid, block, df, producer.intermed_df, producer.acc_df)
            nop.buf_size_mb = blocks
            if self._room_bytes(nop):
                self._grow_input(nop, 0, 2 * t * block.tiles)
                yield nop


def _block_bytes(op: Op) -> int:
    return op.block.tiles * TILE_BYTES[op.out_df]
