"""What the model's output loses if one kind of op, in one layer, has a narrower format.

Everything else stays in float32, so a cell's error is its own. Each cell runs the rest of the model once.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tilescope.accuracy.scores import Real, score_labels, score_part, score_values
from tilescope.accuracy.task import total
from tilescope.chips.formats import FORMATS
from tilescope.errors import InputError
from tilescope.golden.execution.accuracy import Examiner
from tilescope.golden.execution.overlap import in_order
from tilescope.golden.execution.padding import Padding, real_part
from tilescope.golden.ir.evaluate import evaluate_node
from tilescope.golden.ir.graph import Array, Node, OpGraph
from tilescope.golden.passes.formats import weights
from tilescope.model.module_paths import split_at_layer
from tilescope.numerics.convert import from_host, packed
from tilescope.numerics.kernels import thread_count

Values = dict[str, Array]


@dataclass(frozen=True)
class MapCell:
    ops: tuple[str, ...]
    """In the order of the graph."""
    data_format: str
    rounds_weights: bool
    """Otherwise it rounds the ops' outputs."""
    described: Mapping[str, Any]


def plan(graph: OpGraph, data_format: str, tensors: str) -> list[MapCell]:
    """A cell for each module. `tensors` is `weights` or `outputs`."""
    rounds_weights = tensors == "weights"
    groups: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for op in graph.ops:
        if weights(graph, op) or not rounds_weights:
            # With no module to go by, an op of the framework stands for one.
            groups[op.module, "" if op.module else op.original_name or op.name].append(op)
    if not groups:
        raise InputError("No op on the device has weights. Map the outputs instead.")
    cells = []
    for (module, name), ops in groups.items():
        layer, kind = split_at_layer(module)
        leading = next((op for op in ops if op.op_kind.is_product and weights(graph, op)), ops[0])
        rounded = {each.name: each for op in ops for each in (weights(graph, op) if rounds_weights else [op])}
        tiles = sum(math.prod(each.tiles) for each in rounded.values())
        described = {
            "layer": layer or module or name,
            "kind": (layer and kind) or leading.original_type or leading.type,
            "module": module or None,
            "op": leading.name,
            "ops": len(ops),
            "saved_bytes": tiles
            * (FORMATS["Float16_b"].metal_tile_bytes - FORMATS[data_format].metal_tile_bytes),
        }
        cells.append(MapCell(tuple(op.name for op in ops), data_format, rounds_weights, described))
    return cells


def costs(
    graph: OpGraph,
    inputs: Mapping[str, Array],
    cells: Sequence[MapCell],
    checkpoint: Callable[[], None],
    padding: Padding | None,
    examiner: Examiner | None,
) -> Iterator[tuple[int, dict[str, float | None]]]:
    """Each cell's number, with the figures of the output that it harms most, and those of the task."""
    walk = _Walk(graph, checkpoint)
    reference = walk.finish(0, dict(inputs), None)
    real: dict[str, Real | None] = {}
    if padding:
        repadded = walk.finish(0, dict(padding.other_inputs), None)
        real = {
            name: real_part(array, repadded[name], padding.real_places) for name, array in reference.items()
        }

    def cost(number: int, start: int, values: Values) -> tuple[int, dict[str, float | None]]:
        outputs = walk.finish(start, values, cells[number])
        figures = _worst(graph, outputs, reference, real)
        if examiner:
            task = total(examiner.kind, [examiner.judge(outputs[examiner.node], reference[examiner.node])])
            figures |= {"agreement": task.agreement, "kl": task.kl}
        return number, figures

    def jobs() -> Iterator[Callable[[], tuple[int, dict[str, float | None]]]]:
        """One float32 pass goes ahead, and each cell branches off from it at its first op."""
        starting_at, values = {cell.ops[0]: number for number, cell in enumerate(cells)}, dict(inputs)
        for at, node in enumerate(walk.nodes):
            if node.name in starting_at:
                yield partial(cost, starting_at[node.name], at, dict(values))
            walk.step(at, values, None)

    return in_order(jobs(), helpers=thread_count())


class _Walk:
    """Evaluates the nodes in order, and holds a value only until its last reader has run."""

    def __init__(self, graph: OpGraph, checkpoint: Callable[[], None]) -> None:
        self.graph, self.nodes, self._checkpoint = graph, list(graph.nodes.values()), checkpoint
        self._last_read = {source: at for at, node in enumerate(self.nodes) for source in node.sources}
        self._outputs = set(graph.outputs.values())

    def finish(self, start: int, values: Values, cell: MapCell | None) -> Values:
        for at in range(start, len(self.nodes)):
            self.step(at, values, cell)
        return {name: values[name] for name in self._outputs}

    def step(self, at: int, values: Values, cell: MapCell | None) -> None:
        self._checkpoint()
        node = self.nodes[at]
        if cell is None or node.name not in cell.ops:
            values[node.name] = evaluate_node(node, values)
        elif cell.rounds_weights:
            held = weights(self.graph, node)
            rounded = {each.name: from_host(_floats(values[each.name]), cell.data_format) for each in held}
            values[node.name] = evaluate_node(node, values | rounded)
        else:
            values[node.name] = packed(_floats(evaluate_node(node, values)), cell.data_format)
        for source in set(node.sources) - self._outputs:
            if self._last_read[source] == at:
                del values[source]


def _floats(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)


def _worst(
    graph: OpGraph, outputs: Values, reference: Values, real: Mapping[str, Real | None]
) -> dict[str, float | None]:
    figures = []
    for name, array in outputs.items():
        score = score_labels if graph.nodes[name].holds_labels else score_values
        errors = score_part(score, array, reference[name], real.get(name)).errors
        figures.append((math.inf if errors.non_finite else errors.rel_rms, errors.pcc))
    rel_rms, pcc = max(figures, key=lambda pair: pair[0])
    return {"rel_rms": rel_rms, "pcc": pcc}
