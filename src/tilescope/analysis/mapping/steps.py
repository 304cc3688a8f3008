"""A netlist as the steps of arithmetic that it takes, apart from how they were fused and buffered."""

from __future__ import annotations

import contextlib
import graphlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tilescope.chips.op_types import MATMUL
from tilescope.netlist import Netlist, Op

PRODUCT, SUM, OUTPUT = "product", "sum", "output"
"""Kinds of step that are no op type. A netlist writes a row's sum as a matmul with a constant."""

_PRODUCT_TYPES = (MATMUL, "depthwise")
_COPY_TYPES = ("nop", "buffer", "datacopy", "ethernet_datacopy", "tilizer")
_NOT_FORWARD = ("bwd_", "opt_")
_LOWERING_CONSTANT = "lc.input_tensor."
_BROADCAST_MARK = "_brcst_"
_DECOMPOSED_MARK = ".dc."
_CLONE = re.compile(r"(_fork_clone\d+)+$")


@dataclass(frozen=True)
class Stored:
    """A tensor that no op of the forward pass makes: an input, a constant or a weight."""

    queue: str
    tiles: int = 0
    is_weight: bool = False

    @property
    def name(self) -> str:
        """PyBuda copies a weight for each op that reads it. The copies share this name."""
        return _CLONE.sub("", self.queue)


class Carrier(NamedTuple):
    """An op that only moves or regroups a tensor on its way to a step."""

    role: str
    op: str


@dataclass(eq=False)
class MathStep:
    kind: str
    operands: list[MathStep | Stored] = field(repr=False)
    carriers: list[list[Carrier]]
    """For each operand."""
    ops: list[str]
    """The op that takes the step, or the several between which a convolution is split."""
    stored: list[Stored]
    """What it reads from memory, with the copy that each of `ops` has."""

    @property
    def weights(self) -> list[str]:
        return [each.name for each in self.operands if isinstance(each, Stored) and each.is_weight]

    @property
    def weight_tiles(self) -> int | None:
        """Of a plain matmul. A convolution's weights are laid out in too many ways to compare."""
        if self.kind != PRODUCT or _DECOMPOSED_MARK in self.ops[0]:
            return None
        return sum(each.tiles for each in self.operands[1:] if isinstance(each, Stored)) or None


class _Value(NamedTuple):
    source: MathStep | Stored
    carriers: tuple[Carrier, ...] = ()

    def through(self, role: str, op: str) -> _Value:
        return _Value(self.source, (*self.carriers, Carrier(role, op)))


def source_name(op: str) -> str:
    """The name of the model's op from which this one was decomposed."""
    return op.partition(_DECOMPOSED_MARK)[0]


def forward_ops(netlist: Netlist) -> dict[str, Op]:
    graphs = (graph for graph in netlist.graphs if not graph.name.startswith(_NOT_FORWARD))
    return {op.name: op for graph in graphs for op in graph.ops}


def weight_of(op: Op, netlist: Netlist) -> str | None:
    """The weight by which a matmul or convolution multiplies, if the op is one."""
    if op.type not in _PRODUCT_TYPES or op.is_sparse or len(op.inputs) < 2 or _BROADCAST_MARK in op.name:
        return None
    queue = netlist.queues.get(op.inputs[1].source)
    return Stored(queue.name).name if queue and queue.type == "ram" else None


class StepGraph:
    """The forward pass only."""

    def __init__(self, netlist: Netlist) -> None:
        self.netlist = netlist
        self.ops = forward_ops(netlist)
        self.steps: list[MathStep] = []
        self.steps_of: dict[str, list[MathStep]] = defaultdict(list)
        """By op, in order. An op that only carries a tensor has none."""
        self.readers: dict[MathStep, list[MathStep]] = defaultdict(list)
        self._values: dict[str, _Value] = {}
        self._pieces = self._split_convolutions()
        for name in self._in_order():
            self._add_op(self.ops[name])
        self._add_outputs()

    def main_step(self, op: str) -> MathStep | None:
        """What an op is known by: a fused op's last step, and another's first, ahead of any bias."""
        steps = self.steps_of.get(op)
        return steps[-1 if self.ops[op].fused else 0] if steps else None

    def _split_convolutions(self) -> dict[str, list[str]]:
        """For each matmul that is one of several pieces of a convolution, all of them, by kernel row."""
        groups = defaultdict(list)
        for name, op in self.ops.items():
            if _DECOMPOSED_MARK in name and (weight := weight_of(op, self.netlist)):
                groups[source_name(name), weight].append(name)
        return {name: sorted(names, key=_numbers) for names in groups.values() if names[1:] for name in names}

    def _producer(self, source: str) -> str:
        """The op behind any queues that join epochs, or else the queue that holds the tensor."""
        queues, seen = self.netlist.queues, set()
        while source in queues and queues[source].type != "ram" and source not in seen:
            seen.add(source)
            if queues[source].source not in self.ops and queues[source].source not in queues:
                break
            source = queues[source].source
        return source

    def _in_order(self) -> Iterator[str]:
        """Producers first. Ops on a circle of edges, and those after it, are left out."""
        sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for name in self.ops:
            operands = (each for piece in self._pieces.get(name, [name]) for each in self.ops[piece].inputs)
            producers = (self._producer(each.source) for each in operands)
            sorter.add(name, *(each for each in producers if each in self.ops))
        with contextlib.suppress(graphlib.CycleError):
            sorter.prepare()
        while ready := sorter.get_ready():
            yield from ready
            sorter.done(*ready)

    def _read(self, source: str) -> _Value:
        producer = self._producer(source)
        if queue := self.netlist.queues.get(producer):
            return _Value(Stored(producer, queue.shape.tiles, queue.type == "ram"))
        return self._values.get(producer) or _Value(Stored(producer))

    def _inputs(self, op: Op) -> list[_Value]:
        return [self._read(each.source) for each in op.inputs]

    def _add_op(self, op: Op) -> None:
        if op.name in self._values:
            return
        inputs = self._inputs(op)
        if op.name in self._pieces:
            self._add_convolution(self._pieces[op.name])
        elif op.fused:
            self._add_fused(op, inputs)
        elif op.is_sparse and inputs[1:]:
            self._values[op.name] = inputs[1].through("sparse matmul", op.name)
        else:
            value = self._apply(op.name, op.name, op.type, inputs)
            if activation := op.attributes.get("sfpu_op"):
                value = self._step(str(activation), [value], [op.name])
            self._values[op.name] = value

    def _add_fused(self, op: Op, inputs: Sequence[_Value]) -> None:
        held = {f"input{index}": value for index, value in enumerate(inputs)}
        value = _Value(Stored(op.name))
        for part in op.fused.parts if op.fused else ():
            operands = [held.get(name) or _Value(Stored(name)) for name in part.inputs]
            value = held[part.output] = self._apply(op.name, part.name, part.type, operands)
        self._values[op.name] = value

    def _add_convolution(self, pieces: list[str]) -> None:
        """One product for all the pieces, and one addition for the bias that one of them has."""
        inputs = [self._inputs(self.ops[piece]) for piece in pieces]
        carriers = dict.fromkeys(carrier for each in inputs for carrier in each[0].carriers)
        activation = _Value(inputs[0][0].source, tuple(carriers))
        value = self._step(PRODUCT, [activation, inputs[0][1]], pieces)
        self.steps[-1].stored = [each[1].source for each in inputs if isinstance(each[1].source, Stored)]
        if bias := next((each[2] for each in inputs if each[2:]), None):
            value = self._step("add", [value, bias], pieces)
        self._values.update(dict.fromkeys(pieces, value))

    def _apply(self, op: str, name: str, op_type: str, inputs: Sequence[_Value]) -> _Value:
        """The result of an op, or of the part of a fused op that has this `name`."""
        if op_type in _COPY_TYPES and inputs:
            return inputs[0].through("copy", op)
        if op_type in _PRODUCT_TYPES and inputs[1:]:
            data = [each for each in inputs[:2] if not _is_lowering_constant(each.source)]
            if len(data) == 1 and _BROADCAST_MARK in name:
                return data[0].through("broadcast", op)
            value = self._step(SUM, data, [op]) if len(data) == 1 else self._step(PRODUCT, inputs[:2], [op])
            return self._step("add", [value, inputs[2]], [op]) if inputs[2:] else value
        if op_type == "add" and _are_pieces(inputs):
            carriers = dict.fromkeys([*inputs[0].carriers, *inputs[1].carriers, Carrier("sum of pieces", op)])
            return _Value(inputs[0].source, tuple(carriers))
        if op_type == "square":
            return self._step("multiply", [*inputs, *inputs], [op])
        return self._step(op_type, inputs, [op])

    def _step(self, kind: str, inputs: Sequence[_Value], ops: list[str]) -> _Value:
        operands = [each.source for each in inputs]
        # A fused op may work the same value out again in each of its schedules.
        for earlier in self.steps_of[ops[0]] if ops else ():
            if (earlier.kind, earlier.operands) == (kind, operands):
                return _Value(earlier)
        stored = [each for each in operands if isinstance(each, Stored)]
        step = MathStep(kind, operands, [list(each.carriers) for each in inputs], ops, stored)
        self.steps.append(step)
        for op in ops:
            self.steps_of[op].append(step)
        for operand in dict.fromkeys(operands):
            if isinstance(operand, MathStep):
                self.readers[operand].append(step)
        return _Value(step)

    def _add_outputs(self) -> None:
        read = {each.source for op in self.netlist.ops() for each in op.inputs}
        for name, queue in self.netlist.queues.items():
            if name not in read and queue.source in self._values:
                self._step(OUTPUT, [self._values[queue.source]], [])


def _numbers(name: str) -> list[int]:
    return [int(digits[:18]) for digits in re.findall(r"[0-9]+", name)]


def _is_lowering_constant(source: MathStep | Stored) -> bool:
    return isinstance(source, Stored) and source.queue.startswith(_LOWERING_CONSTANT)


def _are_pieces(inputs: Sequence[_Value]) -> bool:
    if len(inputs) != 2:
        return False
    first, second = (each.source for each in inputs)
    return first is second and isinstance(first, MathStep) and len(first.ops) > 1
