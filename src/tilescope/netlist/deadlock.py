"""Deadlocks: the cycle of waits in plain words, and the buffering that would break it.

One input is enough to find them. No op ever waits for a later input, so a cycle of waits lies within one
input, and every input is alike.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from tilescope.netlist.pipeline import Pipeline, PipelineEdge, Stage, pipelines
from tilescope.netlist.types import Graph, Netlist


@dataclass(frozen=True)
class Wait:
    op: str
    state: Literal["starved", "blocked"]
    peer: str
    reason: str
    """A sentence that names both ops."""


@dataclass(frozen=True)
class Deadlock:
    epoch: int
    cycle: tuple[Wait, ...]
    """Each op waits for the next, and the last for the first. A fork comes first."""
    others: tuple[Wait, ...]
    """Ops that are held up by the cycle."""
    summary: str
    remedy: str
    doubt: str = ""
    """Why a card might not hang here. It is also the end of `summary`."""

    @property
    def message(self) -> str:
        return f"Epoch {self.epoch} deadlocks (simulated). {self.summary} {self.remedy}"

    @property
    def blocked(self) -> list[str]:
        return [wait.op for wait in self.cycle + self.others]


@dataclass(frozen=True)
class Shortfall:
    """What the edge into a join lacks. Any one of the three amounts makes it up."""

    epoch: int
    producer: str
    consumer: str
    operand: int
    blocks: int
    """More macro blocks in the producer's `buf_size_mb`."""
    tiles: int
    """The same in tiles over the producer's whole grid, for a nop or a queue to hold."""
    buffer_tiles: int
    """The value for the operand's `min_buffer_tiles`, on each core."""


def find_deadlock(netlist: Netlist) -> Deadlock | None:
    """The first epoch that cannot finish, if there is one."""
    for pipeline in pipelines(netlist):
        if waiting := pipeline.run(1):
            return describe(netlist, pipeline, waiting)
    return None


def shortfalls(netlist: Netlist, graphs: list[Graph] | None = None) -> list[Shortfall]:
    """The buffering that lets every epoch finish, or only the epoch that `graphs` make up."""
    chosen = [Pipeline(netlist, graphs)] if graphs else pipelines(netlist)
    return [shortfall for pipeline in chosen for shortfall in _grow_until_finished(pipeline)]


def _grow_until_finished(pipeline: Pipeline) -> list[Shortfall]:
    """Parks' method: whenever nothing can move, give one more block of room to a full edge of the cycle."""
    grown: dict[PipelineEdge, tuple[int, int]] = {}
    while waiting := pipeline.run(1):
        edge = _edge_into_join(_cycle(waiting))
        if edge is None or edge.capacity is None:
            break
        blocks, lookahead = grown.get(edge, (0, 0))
        oldest = len(edge.producer.block_ends) - edge.producer.op.buf_size_mb
        unread = edge.flow.done_after[oldest] - edge.flow.reads_in(edge.consumer.steps_done[-1])
        grown[edge] = blocks + 1, max(lookahead, unread)
        edge.capacity += 1
    return [
        Shortfall(
            pipeline.epoch,
            edge.producer.op.name,
            edge.consumer.op.name,
            edge.operand,
            blocks,
            blocks * edge.producer.op.shape.tiles // edge.producer.op.block.t,
            lookahead * edge.flow.read_tiles,
        )
        for edge, (blocks, lookahead) in grown.items()
    ]


def _cycle(waiting: list[Stage]) -> list[Stage]:
    seen: dict[Stage, int] = {}
    stage: Stage | None = waiting[0]
    while stage is not None and stage not in seen:
        seen[stage] = len(seen)
        stage = stage.peer
    cycle = list(seen)[seen[stage] :] if stage else []
    fork = next((at for at, each in enumerate(cycle) if not each.starved and cycle[at - 1].starved), 0)
    return cycle[fork:] + cycle[:fork]


def _edge_into_join(cycle: list[Stage]) -> PipelineEdge | None:
    pairs = pairwise([*cycle, *cycle[:1]])
    return next((stage.waits_on for stage, peer in pairs if not stage.starved and peer.starved), None)


def describe(netlist: Netlist, pipeline: Pipeline, waiting: list[Stage]) -> Deadlock:
    cycle = _cycle(waiting)
    edge = _edge_into_join(cycle)
    if edge is None:
        summary = f"{cycle[0].op.name} depends on its own output, with no queue in the loop."
        remedy = "Check the `inputs` of the ops in the cycle."
    else:
        fork, join = cycle[0], edge.consumer
        summary = (
            f"Two paths fork at {fork.op.name} and meet at {join.op.name}. The long one needs more from the "
            "fork before it yields anything, and the short one has no room to hold that much."
        )
        remedy = _remedy(edge, shortfalls(netlist, netlist.epochs()[pipeline.epoch]))
    waits = {stage: _wait(stage, stage.waits_on) for stage in waiting if stage.waits_on}
    in_cycle = tuple(waits.pop(stage) for stage in cycle)
    doubt = _doubt(cycle) if edge else ""
    return Deadlock(
        pipeline.epoch, in_cycle, tuple(waits.values()), f"{summary} {doubt}".strip(), remedy, doubt
    )


def _doubt(cycle: list[Stage]) -> str:
    """Tenstorrent has published netlists for silicon with such a cycle, and whether they ran is unknown."""
    for op in (stage.op for stage in cycle):
        span = op.attributes.get("input0") if op.attributes.get("granularity") == "t" else None
        if (
            op.type == "splice"
            and isinstance(span, list)
            and len(span) == 3
            and (span[0] or span[1] != span[2])
        ):
            return (
                f"This is not certain: the splice {op.name} drops slices of its input, and how much a card "
                "buffers around such a splice is inferred, not checked."
            )
    return ""


def _remedy(edge: PipelineEdge, lacking: list[Shortfall]) -> str:
    producer, consumer = edge.producer.op, edge.consumer.op
    place = f"{producer.name} → {consumer.name}"
    short = next((s for s in lacking if (s.consumer, s.operand) == (consumer.name, edge.operand)), None)
    if short is None:
        return f"Put a buffer nop or a DRAM queue on {place}."
    more = f" Other edges of this epoch need room too: {len(lacking) - 1}." if len(lacking) > 1 else ""
    return (
        f"{place} needs room for {short.tiles:,} more tiles. Put buffer nops or a DRAM queue there, raise "
        f"{producer.name}'s buf_size_mb to {producer.buf_size_mb + short.blocks}, or set input "
        f"{edge.operand} of {consumer.name}'s input_buf_min_size_tiles to {short.buffer_tiles}.{more}"
    )


def _wait(stage: Stage, edge: PipelineEdge) -> Wait:
    producer, consumer = edge.producer.op, edge.consumer.op
    number, index = divmod(len(stage.steps_done) - 1, len(stage.runs))
    made = len(edge.producer.block_ends) - number * producer.block.t
    if stage.starved:
        needed = dict(stage.runs[index][2])[edge]
        if edge.queue:
            lack = f"queue {edge.queue.name} passes only whole tensors, so it needs all {needed} blocks"
        else:
            lack = f"it needs block {needed}"
        reason = f"{consumer.name} waits for data on input {edge.operand}: {lack} from {producer.name}"
        return Wait(consumer.name, "starved", producer.name, f"{reason}, which has made {made}.")
    full = f"queue {edge.queue.name}" if edge.queue else f"its {producer.buf_size_mb}-block output buffer"
    reason = (
        f"{producer.name} waits for room after {made} of {producer.block.t} blocks: {full} is full "
        f"until {consumer.name} reads input {edge.operand}."
    )
    return Wait(producer.name, "blocked", consumer.name, reason)
