"""From placed ops to a netlist: names, edges with their TMs, and a queue wherever data leaves the cores."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tilescope.golden.balancer.blocks import Pair, block_of, largest_divisor
from tilescope.golden.balancer.network import EdgeEnds
from tilescope.golden.balancer.placed_ops import Epoch, PlacedOp
from tilescope.golden.balancer.room import Room
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.streaming import UNSTREAMED, edge_tms
from tilescope.golden.balancer.target import count
from tilescope.golden.balancer.work import Input
from tilescope.knobs import KnobValues
from tilescope.netlist import HOST, Graph, Netlist, Op, Operand, Queue, Shape, Tm, l1_buffers

_ROLES = ("input", "output", "parameter", "constant", "epoch_to_epoch", "buffering")


@dataclass
class Draft:
    """One epoch's part of the netlist, while it is being made."""

    graph: Graph
    epoch: Epoch
    ops: dict[str, Op] = field(default_factory=dict)
    queues: dict[str, Queue] = field(default_factory=dict)
    """Those that no earlier epoch has."""
    preloaded: dict[str, bool] = field(default_factory=dict)
    """For each new parameter or constant queue, whether its readers preload it."""

    def l1_bytes(self, op: Op) -> int:
        return sum(l1_buffers(op, self.epoch.ops[op.name].model.feeds).values())


def queue_between(producer: Op, consumer: Op, index: int, microbatch: int) -> Queue:
    """Send one edge within an epoch through DRAM."""
    name = consumer.inputs[index].source = f"buf_{index}_{producer.name}_{consumer.name}"
    return _queue_behind(producer, name, 2 * microbatch, "buffering")


class NetlistBuilder:
    def __init__(self, name: str, rules: Rules, knobs: KnobValues):
        self._name = name
        self._rules = rules
        self._input_entries = count(knobs, "PYBUDA_OVERRIDE_INPUT_QUEUE_ENTRIES") or 2 * rules.microbatch
        self._reblock_inputs = knobs.flag("PYBUDA_REBLOCK_INPUT_ACT")
        self._queues: dict[str, Queue] = {}
        self._preloaded: dict[str, bool] = {}
        self.graphs: list[Graph] = []
        self.placed_ops: dict[str, PlacedOp] = {}
        self.ops: dict[str, Op] = {}

    def draft(self, epoch: Epoch, rooms: Mapping[str, Room]) -> Draft:
        number, microbatch = len(self.graphs), self._rules.microbatch
        suffix = "" if self._rules.device.arch == "grayskull" else f"_temporal_epoch_{number}"
        draft = Draft(Graph(f"fwd_0_{number}{suffix}", number, [], microbatch), epoch)
        for name, placed in epoch.ops.items():
            op = draft.ops[name] = _named(placed, rooms[name])
            draft.graph.ops.append(op)
            for index in range(len(op.inputs)):
                self._wire(draft, placed, op, index)
            if placed.task.work.to_host:
                queue = _queue_behind(op, f"{self._name}.output_{name}", 2 * microbatch, "output")
                block = block_of(op.block.t, *op.shape[1:], op.block[3:])
                draft.queues[queue.name] = replace(
                    queue, grid=(1, 1), block=block, loc=self._rules.output_route
                )
        return draft

    def commit(self, draft: Draft) -> None:
        self.graphs.append(draft.graph)
        self._queues.update(draft.queues)
        self._preloaded.update(draft.preloaded)
        self.placed_ops.update(draft.epoch.ops)
        self.ops.update(draft.ops)

    def netlist(self) -> Netlist:
        queues = sorted(self._queues.values(), key=lambda queue: _ROLES.index(queue.role))
        return Netlist(self._rules.device.arch, {queue.name: queue for queue in queues}, self.graphs)

    def _wire(self, draft: Draft, placed: PlacedOp, op: Op, index: int) -> None:
        source, operand = placed.model.inputs[index], op.inputs[index]
        if source.kind == "op":
            self._wire_to_op(draft, placed, op, index)
            return
        operand.tms = edge_tms(UNSTREAMED, source, placed.model.stream)
        if source.is_fixed:
            preloaded = placed.model.feeds[index].route == "preloaded"
            operand.source = self._fixed_queue(draft, operand.source, source, op.grid, preloaded)
        elif operand.source not in self._queues and operand.source not in draft.queues:
            queue = _host_filled(operand.source, source, op.grid if self._reblock_inputs else (1, 1))
            queue.entries, queue.loc, queue.role = self._input_entries, self._rules.input_route, "input"
            draft.queues[queue.name] = queue

    def _wire_to_op(self, draft: Draft, placed: PlacedOp, op: Op, index: int) -> None:
        source, operand = placed.task.work.inputs[index], op.inputs[index]
        name, microbatch = operand.source, self._rules.microbatch
        in_this_epoch = name in draft.ops
        producer = (draft if in_this_epoch else self).ops[name]
        made = (draft.epoch.ops if in_this_epoch else self.placed_ops)[name]
        operand.tms = edge_tms(made.model.stream, source, placed.model.stream)
        if draft.epoch.is_direct(EdgeEnds(name, op.name, index)):
            return
        if in_this_epoch:
            queue = queue_between(producer, op, index, microbatch)
            draft.queues[queue.name] = queue
        else:
            queue = _queue_behind(producer, f"e2e_{name}_0", microbatch, "epoch_to_epoch")
            operand.source = queue.name
            if queue.name not in self._queues:
                draft.queues[queue.name] = queue
        work = made.task.work
        if any(work.padding):
            # A netlist unpads before any other TM, so the queue holds the tensor with its slices put back.
            rows, cols = work.shape.rows // queue.grid[0], work.shape.cols // queue.grid[1]
            queue.block = block_of(work.shape.z, rows, cols, queue.block[3:])
            operand.tms = (
                Tm("unpad", tiles=work.padding),
                *edge_tms(UNSTREAMED, source, placed.model.stream),
            )

    def _fixed_queue(self, draft: Draft, name: str, source: Input, grid: Pair, preloaded: bool) -> str:
        """Readers share a queue if they agree on its padding and on preloading it. Otherwise it is cloned."""
        queues, preloads = ChainMap(draft.queues, self._queues), ChainMap(draft.preloaded, self._preloaded)
        for clone in itertools.count():
            candidate = f"{name}_fork_clone{clone}" if clone else name
            if candidate not in queues:
                queue = queues[candidate] = _host_filled(candidate, source, grid)
                queue.role, queue.type = source.kind, "ram" if source.kind == "parameter" else "queue"
                preloads[candidate] = preloaded
            if (queues[candidate].shape, preloads[candidate]) == (source.stored, preloaded):
                break
        if preloaded:
            draft.graph.preloaded.add(candidate)
        return candidate


def _named(placed: PlacedOp, room: Room) -> Op:
    node, kernel = placed.task.node, placed.model.op
    op = replace(
        kernel,
        name=node.name,
        inputs=[
            Operand(
                source,
                each.df,
                (),
                room.grown_inputs.get(port, each.min_buffer_tiles),
                each.kernel_broadcast_tiles,
            )
            for port, (source, each) in enumerate(zip(node.sources, kernel.inputs, strict=True))
        ],
        buf_size_mb=room.output_blocks,
        loc=placed.position.loc,
        transposed=placed.position.transposed,
        attributes=dict(kernel.attributes),
        untilize_output=placed.task.work.to_host,
    )
    if op.fused:
        parts = zip(op.fused.parts, node.parts, strict=True)
        op.fused = replace(op.fused, schedules=(tuple(replace(part, name=own.name) for part, own in parts),))
    return op


def _queue_behind(op: Op, name: str, entries: int, role: str) -> Queue:
    return Queue(
        name, op.name, op.grid, op.block, op.out_df, entries, ublock_order=op.ublock_order, role=role
    )


def _host_filled(name: str, source: Input, reader_grid: Pair) -> Queue:
    """Spread over as much of its reader's grid as its shape allows."""
    stored: Shape = source.stored
    grid = largest_divisor(stored.rows, reader_grid[0]), largest_divisor(stored.cols, reader_grid[1])
    block = block_of(stored.z, stored.rows // grid[0], stored.cols // grid[1], (1, 1))
    return Queue(name, HOST, grid, block, source.df)
