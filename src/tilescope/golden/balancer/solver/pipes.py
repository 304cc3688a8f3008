"""What the pipes of one edge take on the busiest core at each end.

A pipe is programmed in phases, each a run of consecutive tiles from one core. The more that the consumer's
blocks differ from the producer's, the more phases there are.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.kernels import Intake
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.streaming import edge_tms
from tilescope.golden.balancer.tile_order import MAX_TILES, as_read, numbered
from tilescope.golden.balancer.work import Input
from tilescope.netlist import Block, Tm
from tilescope.netlist.flow import Labels

_BUFFER_HALVES = 2
"""Phases are programmed anew for each half of the producer's output buffer."""


class Usage(NamedTuple):
    fan_out: int
    """The cores that one of the producer's sends to."""
    fan_in: int
    """The cores, or buffers of a queue, that one of the consumer's reads from."""
    sending_phases: int = 0
    receiving_phases: int = 0


Measure = Callable[[OpModel, OpModel, Input, int], Usage]
"""From the producer, the consumer, and the operand with its port."""


def at_most(producer: OpModel, consumer: OpModel, source: Input, port: int) -> Usage:
    """Quick, and enough to clear most edges: as if every tile had a phase to itself."""
    intake, cores = consumer.intakes[port], producer.cores
    readers, tiles = intake.cores, intake.tiles
    sending, receiving = -(-readers * tiles // cores), tiles if cores > 1 else 1
    return Usage(readers, cores, _BUFFER_HALVES * sending, _BUFFER_HALVES * receiving)


def roughly(producer: OpModel, consumer: OpModel, source: Input, port: int) -> Usage:
    """From the grids alone, with no count of phases."""
    intake = consumer.intakes[port]
    rows, cols = (-(-made // read) for made, read in zip(producer.grid, intake.grid, strict=True))
    return Usage(-(-intake.cores // producer.cores), rows * cols)


def exactly(producer: OpModel, consumer: OpModel, source: Input, port: int) -> Usage:
    op, intake = producer.op, consumer.intakes[port]
    is_padded = op.shape.tiles != source.stored.tiles or any(tm.kind == "pad" for tm in source.tms)
    if is_padded or intake.cores * intake.tiles > MAX_TILES:
        return roughly(producer, consumer, source, port)
    tms = edge_tms(producer.stream, source, consumer.stream)
    if producer.stream.interleaved and producer.stream.rows == consumer.stream.rows:
        tms = source.tms  # PyBuda counts the pipes before it has interleaved the taps.
    return traced(op.grid, op.block, op.ublock_order, tms, intake._replace(step_tiles=0), source.order)


@lru_cache(maxsize=2**15)
def traced(
    grid: Pair, block: Block, order: str, tms: tuple[Tm, ...], intake: Intake, read_order: str
) -> Usage:
    read = as_read(numbered(grid, block, order), tms, intake, read_order)
    sender, address = np.divmod(read, block.t * block.tiles)
    joined = np.zeros((intake.cores, grid[0] * grid[1]), bool)
    joined[np.arange(intake.cores)[:, None], sender] = True

    switches = _differs_from_last(sender.ravel()).reshape(read.shape)
    step = address // block.tiles
    # While the producer's steps of t are read in turn, the phases of the first serve for the rest.
    in_turn = np.logical_and.accumulate((step[:, 1:] >= step[:, :-1]).all(axis=1))
    receiving = np.where(in_turn, (switches & (step == 0)).sum(axis=1), switches.sum(axis=1))
    sending = _sending_phases(sender.ravel(), address.ravel(), switches.ravel(), block, bool(in_turn[-1]))
    return Usage(
        int(joined.sum(axis=0).max()),
        int(joined.sum(axis=1).max()),
        _BUFFER_HALVES * sending,
        _BUFFER_HALVES * int(receiving.max()),
    )


def _differs_from_last(values: Labels) -> Labels:
    return np.concatenate(([True], values[1:] != values[:-1]))


def _sending_phases(sender: Labels, address: Labels, switches: Labels, block: Block, in_turn: bool) -> int:
    """On the busiest core. Only one pass over its output counts, since later ones use the same phases."""
    by_core = np.argsort(sender.astype(np.int16), kind="stable")
    sender, address, switches = sender[by_core], address[by_core], switches[by_core]
    is_first, place = _differs_from_last(sender), np.arange(len(sender))
    follows_on = ~(is_first | _differs_from_last(address - place))
    # After a jump PyBuda loses track of the address for one tile, so it counts two phases there.
    is_tracked = (place - np.maximum.accumulate(np.where(follows_on | is_first, place, 0))) % 2 == 0
    starts_phase = ~(follows_on & np.roll(is_tracked, 1)) | switches

    firsts = np.flatnonzero(is_first)
    first = firsts[np.cumsum(is_first) - 1]
    phases = np.cumsum(starts_phase)
    phases += 1 - phases[first]
    unbroken_tiles = place - first + 2 - phases
    never = len(sender) + 1
    one_pass = np.minimum.reduceat(np.where(unbroken_tiles == block.t * block.tiles, phases, never), firsts)
    otherwise = np.maximum.reduceat(np.where(address < block.tiles, phases, 0) if in_turn else phases, firsts)
    return int(np.where(one_pass < never, one_pass, otherwise).max())
