"""What a path takes in before it yields anything, and what it can hold, in tiles of the fork's output."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilescope.golden.balancer.fork_join.paths import ForkJoin
from tilescope.golden.balancer.room import Room
from tilescope.golden.balancer.streaming import factor_of
from tilescope.netlist import Shape


class Buffered(NamedTuple):
    """A fork-join that has been seen to. An outer one takes these amounts for that stretch of its path."""

    fork_join: ForkJoin
    needed_tiles: int
    held_tiles: int


class Hop(NamedTuple):
    """One op of a path."""

    room: Room
    ports: list[int]
    """Those that read the op before."""
    scale_in: float
    scale_out: float
    """The tiles of the fork's output that one tile stands for, going in and coming out."""
    inside: Buffered | None
    """The inner fork-join that it is part of, after that one's fork."""
    opens: Buffered | None
    """The inner fork-join of which it is the fork."""

    def operand(self, port: int) -> Shape:
        intake = self.room.model.intakes[port]
        return intake.block.over(intake.grid)


def hops_of(path: Sequence[str], rooms: Mapping[str, Room], inner: Sequence[Buffered]) -> list[Hop]:
    hops: list[Hop] = []
    current: Buffered | None = None
    scale = 1.0
    for before, name in zip(["", *path], path, strict=False):
        room, inside = rooms[name], current
        opens = None
        if current is None or current.fork_join.join == name:
            opens = current = next((each for each in inner if each.fork_join.fork == name), None)
        hop = Hop(
            room, [link.port for link in room.task.inputs if link.producer == before], 1, 1, inside, opens
        )
        if hop.ports:
            scale_in = scale / _copies(room, hop.ports[0])
            (_, rows, cols), made = hop.operand(hop.ports[0]), room.model.op.shape
            scale = scale_in * rows * cols / (made.rows * made.cols * _steps_sharing_input(room))
            hop = hop._replace(scale_in=scale_in, scale_out=scale)
        hops.append(hop)
    return hops


def needed_tiles(hops: Sequence[Hop]) -> int:
    total = sum(int(hop.opens.needed_tiles * hop.scale_out) for hop in hops if hop.opens)
    for before, hop, after in zip(hops, hops[1:], [*hops[2:], None], strict=False):
        if not (hop.inside or hop.room.task.is_buffer):
            total += max(int(_taken_in(before, hop, after, port) * hop.scale_in) for port in hop.ports)
    return total


def held_tiles(hops: Sequence[Hop]) -> int:
    total = sum(int(hop.opens.held_tiles * hop.scale_out) for hop in hops if hop.opens)
    for hop in hops[1:]:
        if not hop.inside:
            total += max(int(hop.room.input_tiles(port) * hop.scale_in) for port in hop.ports)
        if hop is not hops[-1] and (not hop.inside or hop.inside.fork_join.join == hop.room.task.name):
            total += int(hop.room.output_tiles * hop.scale_out)
    return total


def _steps_sharing_input(room: Room) -> int:
    """A sparse matmul reads its activations once for all its steps of t."""
    return room.model.stream.factor if room.task.work.is_sparse else 1


def _copies(room: Room, port: int) -> int:
    return factor_of(room.task.work.inputs[port].tms, "broadcast")


def _taken_in(before: Hop, hop: Hop, after: Hop | None, port: int) -> int:
    """What an op reads while it fills its buffers, in its own tiles."""
    work, model = hop.room.task.work, hop.room.model
    if not work.parts and after is None:
        return 2 * model.intakes[port].step_tiles * model.cores
    if not (work.parts or work.is_matmul):
        return hop.room.output_tiles
    # It takes whole matrices: as many as the op before makes at once, or the op after needs at once.
    operand, made = hop.operand(port), before.room.model.op.shape
    sliced = operand.z / made.z if operand.tiles == made.tiles else 1
    stacked = model.op.block.t / min(after.operand(each).z for each in after.ports) if after else 1
    return math.ceil(2 * operand.rows * operand.cols * max(sliced, stacked, 1)) // _steps_sharing_input(
        hop.room
    )
