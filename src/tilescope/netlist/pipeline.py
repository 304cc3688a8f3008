"""One temporal epoch as ops that pass macro blocks through finite buffers.

An op may take a step once its producers have finished the blocks that it reads. It may start a block once
its output buffer has room, and a block leaves that buffer when every consumer has read it or holds it in its
own input buffer. Neither rule depends on time, so whether an epoch deadlocks does not either.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from tilescope.errors import InputError
from tilescope.netlist.flow import Flow, even_flow, flow, steps_per_block
from tilescope.netlist.memory import input_buffer_tiles
from tilescope.netlist.types import Graph, Netlist, Op, Queue

MAX_BLOCKS = 500_000
"""Macro blocks that the ops of a netlist may make for one input."""


@dataclass(slots=True, eq=False)
class PipelineEdge:
    producer: Stage
    consumer: Stage
    operand: int
    flow: Flow
    capacity: int | None
    """The producer's macro blocks that fit before the consumer's input buffer. None is unbounded."""
    lookahead: int = 0
    """The reads' worth that the consumer's input buffer holds."""
    queue: Queue | None = None

    def steps_to_free(self, block: int) -> int:
        """How many steps the consumer must have taken for a block, counted over all inputs, to leave."""
        inputs, within = divmod(block, self.producer.op.block.t)
        flow, steps = self.flow, self.consumer.steps
        reads = inputs * (len(flow.pace) or steps) + flow.done_after[within] - self.lookahead
        return flow.steps_for(reads, steps)


@dataclass(slots=True, eq=False)
class Stage:
    op: Op
    graph: Graph
    per_block: int
    steps: int
    """For one input."""
    step_cycles: float = 0.0
    inputs: list[PipelineEdge] = field(default_factory=list)
    outputs: list[PipelineEdge] = field(default_factory=list)
    runs: list[tuple[int, int, list[tuple[PipelineEdge, int]]]] = field(default_factory=list)
    """Stretches of steps with no wait inside: first, last + 1, and the blocks of each edge needed first."""

    steps_done: list[int] = field(default_factory=lambda: [0])
    fed_at: list[float] = field(default_factory=lambda: [0.0])
    began: list[float] = field(default_factory=lambda: [0.0])
    ended: list[float] = field(default_factory=lambda: [0.0])
    """For each run so far: the steps done after it, and when its data came, it began and it ended."""
    block_ends: list[float] = field(default_factory=list)
    waits_on: PipelineEdge | None = None
    starved: bool = False
    """If it waits: for data, or else for room."""

    @property
    def peer(self) -> Stage | None:
        if self.waits_on is None:
            return None
        return self.waits_on.producer if self.starved else self.waits_on.consumer

    def time_of(self, steps: int) -> float:
        run = bisect_left(self.steps_done, steps)
        return self.ended[run] - (self.steps_done[run] - steps) * self.step_cycles

    def advance(self, inputs: int) -> bool:
        """Work until something is missing. False if nothing could be done."""
        before, t = len(self.steps_done), self.op.block.t
        self.waits_on = None
        for position in range(before - 1, inputs * len(self.runs)):
            number, index = divmod(position, len(self.runs))
            first, end, needs = self.runs[index]
            clock = self.ended[-1]
            for edge, blocks in needs:
                made = edge.producer.block_ends
                last = number * edge.producer.op.block.t + blocks - 1
                if last >= len(made):
                    self.waits_on, self.starved = edge, True
                    return len(self.steps_done) > before
                clock = max(clock, made[last])
            fed_at = clock
            if first % self.per_block == 0:
                block = number * t + first // self.per_block
                for edge in self.outputs:
                    if edge.capacity is not None and block >= edge.capacity:
                        steps = edge.steps_to_free(block - edge.capacity)
                        if steps > edge.consumer.steps_done[-1]:
                            self.waits_on, self.starved = edge, False
                            return len(self.steps_done) > before
                        if steps > 0:
                            clock = max(clock, edge.consumer.time_of(steps))
            self.steps_done.append(number * self.steps + end)
            self.fed_at.append(fed_at)
            self.began.append(clock)
            self.ended.append(clock + (end - first) * self.step_cycles)
            if end % self.per_block == 0:
                self.block_ends.append(self.ended[-1])
        return len(self.steps_done) > before


class Pipeline:
    def __init__(self, netlist: Netlist, graphs: Sequence[Graph]):
        self.epoch = graphs[0].epoch
        self.unbounded: list[tuple[str, str, str]] = []
        """Producer, consumer and reason, for each edge that cannot be modelled."""
        self.stages = {
            op.name: Stage(op, graph, steps_per_block(op), op.block.t * steps_per_block(op))
            for graph in graphs
            for op in graph.ops
        }
        operands = [(stage, *each) for stage in self.stages.values() for each in enumerate(stage.op.inputs)]
        for stage, index, operand in operands:
            if operand.source in self.stages:
                self._connect(self.stages[operand.source], stage, index)
            elif operand.source not in netlist.queues:
                self.unbounded.append((operand.source, stage.op.name, "it crosses epochs with no queue"))
        for stage, index, operand in operands:
            queue = netlist.queues.get(operand.source)
            if queue and queue.type == "queue" and queue.source in self.stages:
                self._connect_through(queue, stage, index)
        for stage in self.stages.values():
            _plan_runs(stage)

    def _connect(self, producer: Stage, consumer: Stage, index: int) -> None:
        found = flow(producer.op.shape, consumer.op, index)
        if not isinstance(found, str):
            lookahead = input_buffer_tiles(consumer.op, index) // found.read_tiles
            # Where the consumer's cores share out a stack of blocks, each holds its own block once it has
            # come. They keep step here, so the edge is given the least room that lets them.
            capacity = max(producer.op.buf_size_mb, _least_capacity(found, lookahead, consumer.steps))
            _attach(PipelineEdge(producer, consumer, index, found, capacity, lookahead))
            return
        self.unbounded.append((producer.op.name, consumer.op.name, found))
        _attach(PipelineEdge(producer, consumer, index, even_flow(producer.op.block.t, consumer.steps), None))

    def _connect_through(self, queue: Queue, consumer: Stage, index: int) -> None:
        """A queue in DRAM passes whole tensors."""
        producer = self.stages[queue.source]
        if _reaches(consumer, producer):
            self.unbounded.append((queue.name, consumer.op.name, "it loops back to an earlier op"))
            return
        t, found = producer.op.block.t, flow(queue.shape, consumer.op, index)
        # A splice may be far into its work before it turns to this operand.
        first = found.needed_at[0] if isinstance(found, Flow) and found.pace else 0
        whole = Flow((first,) * t, (consumer.steps,) * t, 1)
        _attach(PipelineEdge(producer, consumer, index, whole, queue.entries * t, queue=queue))

    def run(self, inputs: int) -> list[Stage]:
        """Go on until every op has finished or none can move, and return those left waiting."""
        ready = deque(self.stages.values())
        listed = set(ready)
        while ready:
            stage = ready.popleft()
            listed.remove(stage)
            if stage.advance(inputs):
                for edge in (*stage.outputs, *stage.inputs):
                    other = edge.consumer if edge.producer is stage else edge.producer
                    if other.waits_on is edge and other not in listed:
                        ready.append(other)
                        listed.add(other)
        return [stage for stage in self.stages.values() if stage.waits_on]


def pipelines(netlist: Netlist) -> list[Pipeline]:
    if sum(op.block.t for op in netlist.ops()) > MAX_BLOCKS:
        raise InputError(f"The netlist is too large to simulate: its ops' t add up to over {MAX_BLOCKS:,}.")
    return [Pipeline(netlist, graphs) for graphs in netlist.epochs().values()]


def _least_capacity(found: Flow, lookahead: int, steps: int) -> int:
    """The most blocks that have been needed while the oldest of them could not yet leave."""
    freed_at = (found.steps_for(reads - lookahead, steps) for reads in found.done_after)
    return max(bisect_left(found.needed_at, step) - block for block, step in enumerate(freed_at))


def _attach(edge: PipelineEdge) -> None:
    edge.producer.outputs.append(edge)
    edge.consumer.inputs.append(edge)


def _reaches(start: Stage, goal: Stage) -> bool:
    seen, frontier = {start}, [start]
    while frontier:
        fresh = {edge.consumer for edge in frontier.pop().outputs} - seen
        seen |= fresh
        frontier += fresh
    return goal in seen


def _plan_runs(stage: Stage) -> None:
    needs: dict[int, dict[PipelineEdge, int]] = {step: {} for step in range(0, stage.steps, stage.per_block)}
    for edge in stage.inputs:
        for block, step in enumerate(edge.flow.needed_at):
            if step < stage.steps:
                needs.setdefault(step, {})[edge] = block + 1
    firsts = sorted(needs)
    ends = [*firsts[1:], stage.steps]
    stage.runs = [(first, end, list(needs[first].items())) for first, end in zip(firsts, ends, strict=True)]
