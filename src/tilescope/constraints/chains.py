"""Layouts for a chain of ops that keep as much as possible sharded in L1.

A shortest-path search over where each tensor lies. An edge is put to ttnn only when it would be the
cheapest way on, and the path that wins is run once more as a whole, on one allocator.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tilescope.constraints import calls, ops
from tilescope.constraints.answer import Answer
from tilescope.constraints.candidates import INTERLEAVED, shards, variants_reading
from tilescope.constraints.client import Ttnn
from tilescope.constraints.exploration import answer_table
from tilescope.constraints.ops import MOVE
from tilescope.constraints.query import (
    Memory,
    Query,
    Shard,
    Tensor,
    checked_object,
    memory_text,
    parse_tensor,
)
from tilescope.errors import InputError
from tilescope.model.join import join
from tilescope.model.report import Chip, Report
from tilescope.model.status import Basis
from tilescope.readers.l1 import SequencedOp, sequence_report

_SPILL_COSTS: Mapping[Memory | None, float] = {"dram": 1000.0, "l1": 100.0}
_MOVE_COST = 4.0
"""Each halving of an op's cores costs 1, so a reshard must win back a factor of 16."""
_TARGETS_PER_SHARDING = 2
_WITH_EXPECTED = "with: expected, counting the chain's own tensor,"
_MAX_REPLANS = 25

MNIST_MLP = {
    "input": {"shape": [32, 784]},
    "ops": [
        {"op": "matmul", "with": [{"shape": [784, 256]}]},
        {"op": "add", "with": [{"shape": [1, 256]}]},
        {"op": "relu"},
        {"op": "matmul", "with": [{"shape": [256, 10]}]},
        {"op": "add", "with": [{"shape": [1, 10]}]},
        {"op": "softmax", "attrs": {"dim": -1}},
    ],
}


@dataclass(frozen=True)
class ChainStep:
    name: str
    answer: Answer
    action: str
    """`sharded`, `reshard`, `interleaved` (in L1), `spill` (to DRAM), or `refused`."""
    why: str = ""


@dataclass(frozen=True)
class ChainPlan:
    steps: tuple[ChainStep, ...]
    """With a `to_memory_config` wherever a tensor must move. If there is no plan, the last is refused."""
    chip: Chip

    @property
    def confirmed(self) -> bool:
        """Whether ttnn ran every step, in sequence."""
        return all(step.answer.legal for step in self.steps)

    def table(self) -> pd.DataFrame:
        """A row for each step, with its layouts, its L1 use, and why it reshards or spills."""
        table = answer_table([step.answer for step in self.steps], self.chip.usable_l1_bytes)
        table.insert(0, "step", [step.name for step in self.steps])
        table.insert(1, "action", [step.action for step in self.steps])
        return table.drop(columns="reason").assign(why=[step.why for step in self.steps])

    def snippet(self) -> str:
        """A ttnn script that runs the plan."""
        return calls.snippet(*(step.answer.query for step in self.steps if step.answer.query))

    def report(self) -> Report:
        """For `tilescope.show`."""
        sequence = [
            SequencedOp(step.name, step.answer.l1, step.answer.cores, {"type": step.answer.query.op})
            for step in self.steps
            if step.answer.query
        ]
        return join([sequence_report(sequence, self.chip, Basis.SIMULATED)])


def plan_chain(
    ttnn: Ttnn, chain: Mapping[str, Any], *, progress: Callable[[int, int], None] | None = None
) -> ChainPlan:
    """Choose layouts that `ttnn` accepts for a chain of ops, keeping as much as possible sharded in L1.

    Args:
        chain: Has `input` (a tensor), `ops` (each a query whose other inputs are under `with`) and `arch`.
        progress: Told, before each query, how many ops have a layout so far and how many there are.
    """
    queries = _parse(chain)
    search = _LayoutSearch(ttnn, queries, progress or (lambda *_: None))
    for _ in range(_MAX_REPLANS):
        path, refusal = search.cheapest()
        if refusal is not None:
            path.append(refusal)
            break
        answers = ttnn.ask_in_sequence([edge.query for edge in path])
        path = [_Edge(edge.position, edge.query, answer) for edge, answer in zip(path, answers, strict=False)]
        if answers[-1].legal:
            break
        # Each step fits alone, but the allocator left its input where the next buffers are needed.
        search.refused[repr(path[-1].query)] = answers[-1]
    return ChainPlan(tuple(map(search.step, path)), search.chip)


def _parse(chain: Mapping[str, Any]) -> list[Query]:
    """Each op's first input is a stand-in until the search knows what the op before it makes."""
    chain = checked_object(chain, "chain", ("input", "ops"), ("arch",))
    parse_tensor(chain["input"], "chain.input")
    if not isinstance(chain["ops"], list | tuple) or not chain["ops"]:
        raise InputError('chain.ops: expected a list of ops, such as [{"op": "relu"}].')
    queries = []
    for position, item in enumerate(chain["ops"]):
        where = f"chain.ops[{position}]"
        row = checked_object(item, where, ("op",), ("with", "output_dtype", "compute_config", "attrs"))
        others = row.pop("with", [])
        if not isinstance(others, list | tuple):
            raise InputError(f"{where}.with: expected a list of the op's other inputs.")
        for index, other in enumerate(others):
            parse_tensor(other, f"{where}.with[{index}]")
        if row["op"] == MOVE:
            raise InputError(f"{where}.op: leave {MOVE} out; the plan adds one wherever it is needed.")
        row |= {"arch": chain.get("arch"), "inputs": [chain["input"], *others]}
        try:
            queries.append(Query.parse(row))
        except InputError as error:
            message = str(error).replace("inputs: expected", _WITH_EXPECTED)
            raise InputError(f"{'chain' if message.startswith('arch') else where}.{message}") from None
    return queries


@dataclass(frozen=True)
class _Edge:
    position: int
    """Of the op that this runs, or that this move prepares."""
    query: Query
    answer: Answer


class _LayoutSearch:
    def __init__(self, ttnn: Ttnn, queries: Sequence[Query], progress: Callable[[int, int], None]):
        self.ttnn, self.queries, self.progress = ttnn, queries, progress
        self.chip = ttnn.chip(queries[0].arch)
        self.refused: dict[str, Answer] = {}
        self._reached = 0

    def ask(self, query: Query) -> Answer:
        self.progress(self._reached, len(self.queries))
        return self.refused.get(repr(query)) or self.ttnn.ask(query)

    def cheapest(self) -> tuple[list[_Edge], _Edge | None]:
        """The best path; or the furthest one, and the refusal that ends it."""
        order = itertools.count()
        heap: list[tuple[float, int, int, float, Query, list[_Edge]]] = []
        settled: set[tuple[int, Tensor, bool]] = set()
        furthest: list[_Edge] = []

        def expand(position: int, tensor: Tensor, cost: float, path: list[_Edge]) -> None:
            moved = bool(path) and path[-1].query.op == MOVE
            if not settled & {(position, tensor, moved), (position, tensor, False)}:
                settled.add((position, tensor, moved))
                for query in self._next_queries(position, tensor, moved):
                    heapq.heappush(
                        heap, (cost + self._cost(query), -position, next(order), cost, query, path)
                    )

        expand(0, self.queries[0].inputs[0], 0.0, [])
        while heap:
            least_cost, negated, _, before, query, path = heapq.heappop(heap)
            position, answer = -negated, self.ask(query)  # Of equal costs, the later op is taken first.
            if not answer.legal or answer.output is None:
                if not furthest or position > furthest[-1].position:
                    furthest = [*path, _Edge(position, query, answer)]
                    if refusal := self._refusal_in_dram(position, query):
                        return path, refusal
                continue
            # ttnn may overrule the memory asked for, so the cost is checked against what came out.
            cost = before + self._cost(query, answer)
            if cost > least_cost + 1e-9:
                heapq.heappush(heap, (cost, negated, next(order), before, query, path))
                continue
            path = [*path, _Edge(position, query, answer)]
            position += 0 if query.op == MOVE else 1
            self._reached = max(self._reached, position)
            if position == len(self.queries):
                return path, None
            expand(position, answer.output, cost, path)
        return furthest[:-1], furthest[-1]

    def _refusal_in_dram(self, position: int, query: Query) -> _Edge | None:
        """An op that is refused with its tensors in DRAM, for want of anything but room, has no layout."""
        plain = self.queries[position].with_input(0, query.inputs[0].on("dram"))
        answer = self.ask(plain)
        return None if answer.legal or "L1" in (answer.reason or "") else _Edge(position, plain, answer)

    def _next_queries(self, position: int, tensor: Tensor, moved: bool) -> Iterator[Query]:
        query = self.queries[position].with_input(0, tensor)
        for variant in variants_reading(query, tensor.memory, self.chip):
            if variant.inputs[1:] == query.inputs[1:]:
                yield variant
        if not moved:
            options = shards(tensor, self.chip)
            by_sharding = ([s for s in options if s.sharding == sharding] for sharding in ops.SHARDINGS)
            for target in (*(s for same in by_sharding for s in same[:_TARGETS_PER_SHARDING]), *INTERLEAVED):
                if target != tensor.memory:
                    yield Query(MOVE, (tensor,), query.arch, output_memory=target)

    def _cost(self, query: Query, answer: Answer | None = None) -> float:
        """Without an answer, the least that the edge can cost."""
        memory = answer.output.memory if answer and answer.output else query.output_memory
        memory = memory or query.inputs[0].memory
        if query.op == MOVE:
            return _MOVE_COST + _SPILL_COSTS.get(memory, 0.0)
        if not isinstance(memory, Shard):
            return _SPILL_COSTS[memory]
        height, width = query.inputs[0].tiles
        if ops.OPS[query.op].family == "matmul":
            width = query.inputs[1].tiles[1]
        config = query.program_config or {}
        if memory.shard_shape:
            rows, cols = Tensor(memory.shard_shape).tiles
        else:
            rows, cols = config["per_core_M"], config["per_core_N"]
        fewest_tiles = math.ceil(height * width / (self.chip.rows * self.chip.cols))
        # Against the best that the chip allows, so that good steps are free and the search runs deep.
        return max(0.0, math.log2(rows * cols / fewest_tiles))

    def step(self, edge: _Edge) -> ChainStep:
        op, answer = self.queries[edge.position].op, edge.answer
        moves = edge.query.op == MOVE
        name = f"{'move for ' if moves else ''}{edge.position + 1} {op}"
        if not answer.legal or answer.output is None:
            return ChainStep(name, answer, "refused", answer.reason or "")
        memory = answer.output.memory
        if isinstance(memory, Shard) and not moves:
            return ChainStep(name, answer, "sharded")
        action = "reshard" if isinstance(memory, Shard) else "spill" if memory == "dram" else "interleaved"
        return ChainStep(name, answer, action, self._why(edge))

    def _why(self, edge: _Edge) -> str:
        """ttnn's objection to running the op on the tensor where it was, with a sharded output."""
        tensor, op = edge.query.inputs[0], self.queries[edge.position].op
        options = self._next_queries(edge.position, tensor, moved=True)
        sharded_queries = [query for query in options if isinstance(query.output_memory, Shard)]
        unmoved = f"its input as it was ({memory_text(tensor.memory)})"
        if not sharded_queries:
            return f"No sharded output is on offer for {op} with {unmoved}."
        answers = [self.ask(query) for query in sorted(sharded_queries, key=self._cost)[:8]]
        outputs = [answer.output for answer in answers if answer.legal and answer.output]
        if not outputs:
            return f"ttnn refuses {op} a sharded output with {unmoved}: {answers[0].reason}"
        if not isinstance(outputs[0].memory, Shard):
            return f"With {unmoved}, {op} gives an interleaved output whatever is asked for."
        if edge.position + 1 < len(self.queries):
            options = self._next_queries(edge.position + 1, outputs[0], moved=True)
            following = map(self.ask, itertools.islice(options, 8))
            sharded = [a for a in following if a.query and isinstance(a.query.output_memory, Shard)]
            if sharded and not any(answer.legal for answer in sharded):
                consumer = self.queries[edge.position + 1].op
                return f"{consumer} would refuse {memory_text(outputs[0].memory)}: {sharded[0].reason}"
        return f"{op} accepts {unmoved}, but it or the ops after it would then use fewer cores or spill more."
