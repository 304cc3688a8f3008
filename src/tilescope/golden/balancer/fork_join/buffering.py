"""Giving each short path the room that it lacks: larger buffers first, and then nops or a queue."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tilescope.golden.balancer.fork_join.amounts import Buffered, Hop, held_tiles, hops_of, needed_tiles
from tilescope.golden.balancer.fork_join.paths import ForkJoin, Path, fork_joins
from tilescope.golden.balancer.network import EdgeEnds, Network
from tilescope.golden.balancer.placed_ops import Epoch
from tilescope.golden.balancer.room import Room
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.target import count
from tilescope.knobs import KnobValues
from tilescope.netlist import TILE_BYTES

_NEGLIGIBLE_NOPS = 0.1
_NOPS_A_ROUND_AFTER_PLACEMENT = 3
"""After placement, each round asks for one nop where it reckons on this many."""


class NopRule(NamedTuple):
    """How the nops for a lack are counted."""

    as_tall_as_fork: bool = False
    """A nop is expected to take as many rows of cores as the fork, and not one core."""
    after_placement: bool = False


class Buffering:
    """Of one epoch. Knobs are read only once a path needs them, so a run can tell which did nothing."""

    def __init__(self, epoch: Epoch, nop_rule: NopRule, rules: Rules, knobs: KnobValues):
        self._epoch, self._nop_rule, self._rules, self._knobs = epoch, nop_rule, rules, knobs
        self._buffered: list[Buffered] = []
        self._nops: dict[tuple[str, str], int] = {}
        self._queues: set[EdgeEnds] = set()
        self.rooms = {name: Room(placed, epoch, rules) for name, placed in epoch.ops.items()}
        self.ends: set[str] = set()
        """The forks and joins for which it asks for nops or queues."""
        self.log: list[tuple[ForkJoin, str]] = []
        for each in fork_joins(epoch):
            self._buffer(each)

    def applied_to(self, network: Network) -> Network:
        """The same network, if it asks for nothing or may not."""
        if not (self._nops or self._queues) or self._knobs.flag("PYBUDA_DISABLE_FORK_JOIN_NOPS"):
            return network
        network = network.with_cuts(self._queues)
        queued = {link[:2] for link in self._queues}
        for (producer, consumer), amount in self._nops.items():
            for _ in range(0 if (producer, consumer) in queued else amount):
                network, consumer = network.with_buffer(producer, consumer)
        return network

    def _buffer(self, each: ForkJoin) -> None:
        direct = [path for path in each.paths if not any(isinstance(stop, EdgeEnds) for stop in path)]
        if len(direct) == 1 and not self._knobs.flag("PYBUDA_DISABLE_FORK_JOIN_BUF"):
            self._queues.update(self._links(each.fork, direct[0][1]))
            self.log.append((each, f"one path has a queue, so the other gets one before {direct[0][1]}"))
        if len(direct) < 2:
            return
        short, long = sorted((self._hops(each, path) for path in direct), key=needed_tiles)
        needed, held = needed_tiles(long), held_tiles(short)
        way = " -> ".join(hop.room.task.name for hop in short)
        self.log.append((each, f"the long path needs {needed} tiles, and {way} holds {held}"))
        if needed <= max(held, needed_tiles(short)) or self._knobs.flag("PYBUDA_DISABLE_FORK_JOIN_BUF"):
            return
        lacking = max(needed - held - self._grow(each, short, needed - held), 0)
        gained = self._insert(each, short[:2], lacking) if lacking else 0
        if gained is not None:
            self._buffered.append(Buffered(each, needed, needed - lacking + gained))

    def _hops(self, each: ForkJoin, path: Path) -> list[Hop]:
        inner = [
            done for done in self._buffered if done.fork_join.parent is each and done.fork_join.lies_on(path)
        ]
        return hops_of(list(map(str, path)), self.rooms, inner)

    def _links(self, producer: str, consumer: object) -> list[EdgeEnds]:
        return [link for link in self._epoch.ops[producer].task.readers if link.consumer == consumer]

    def _grow(self, each: ForkJoin, hops: Sequence[Hop], lacking: int) -> int:
        """Returns the tiles gained. Those in the fork's own output buffer do not count."""
        flag, fork = self._knobs.flag, hops[0].room
        if flag("PYBUDA_FORK_JOIN_EXPAND_FORK_OUTPUT_BUF") and lacking > fork.model.op.block.tiles:
            self._grow_output(each, fork)
        gained = 0
        for hop in hops[1:]:
            room = hop.room
            if flag("PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS") and not room.task.is_buffer:
                continue
            if flag("PYBUDA_FORK_JOIN_EXPAND_OUTPUT_BUFFERS"):
                tiles = 0 if hop is hops[-1] else self._grow_output(each, room)
                gained += 0 if hop.inside else int(tiles * hop.scale_out)
                continue
            for port in () if hop.inside else hop.ports:
                wanted = (
                    math.inf if flag("PYBUDA_MAX_FORK_JOIN_BUF") else max(lacking - gained, 0) / hop.scale_in
                )
                if tiles := room.grow_input(port, wanted):
                    gained += int(tiles * hop.scale_in)
                    grown = (
                        f"input buffer {port} of {room.task.name} grown to {room.grown_inputs[port]} tiles"
                    )
                    self.log.append((each, grown))
        return gained

    def _grow_output(self, each: ForkJoin, room: Room) -> int:
        if tiles := room.grow_output():
            self.log.append((each, f"output buffer of {room.task.name} grown to {room.output_blocks} blocks"))
        return tiles

    def _insert(self, each: ForkJoin, first_hops: Sequence[Hop], lacking: int) -> int | None:
        """Ask for nops or a queue after the fork. Returns the tiles gained, or None for a slight lack."""
        fork, first = first_hops
        readers = [path[1] for path in fork.opens.fork_join.paths] if fork.opens else [first.room.task.name]
        links = [link for reader in readers for link in self._links(each.fork, reader)]
        if self._knobs.flag("PYBUDA_FORK_JOIN_BUF_QUEUES"):
            self._queues.update(links)
            self.ends |= {each.fork, each.join}
            self.log.append((each, f"{lacking} tiles are still lacking, so a queue is added"))
            return 0
        nop_tiles = self._rules.device.usable_l1_bytes / TILE_BYTES[fork.room.model.op.out_df]
        if lacking < _NEGLIGIBLE_NOPS * nop_tiles:
            self.log.append((each, f"{lacking} tiles are still lacking, too few for a nop"))
            return None
        nop_tiles *= fork.room.model.grid[0] if self._nop_rule.as_tall_as_fork else 1
        amount = math.ceil(lacking / nop_tiles)
        if self._nop_rule.after_placement:
            amount = min(
                math.ceil(amount / _NOPS_A_ROUND_AFTER_PLACEMENT), count(self._knobs, "PYBUDA_MAX_FORK_NOPS")
            )
        new = {link[:2] for link in links} - self._nops.keys()
        for producer, consumer, _ in links if amount else ():
            self._nops[producer, consumer] = max(self._nops.get((producer, consumer), 0), amount)
        self.ends |= {each.fork, each.join}
        self.log.append((each, f"{lacking} tiles are still lacking, so nops are added: {amount}"))
        return int(len(new) * amount * nop_tiles)
