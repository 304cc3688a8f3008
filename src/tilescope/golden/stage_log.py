"""Keep the graph after each stage, for the Graph tab to step through."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from weakref import WeakKeyDictionary

from tilescope.chips.op_types import MATMUL, SPARSE_MATMUL
from tilescope.golden.importer.model import Model
from tilescope.golden.ir.graph import OpGraph
from tilescope.golden.passes.formats import weights
from tilescope.model.graph import GraphOp, epilogue_of
from tilescope.readers import stages_file

# The frontend gives a later compile the same graph if its knobs leave that stage alone.
_ENCODED: WeakKeyDictionary[Model | OpGraph, str] = WeakKeyDictionary()


class StageLog:
    def __init__(self) -> None:
        self._stages: dict[str, str] = {}
        self._written = 0

    def add(self, stage: str, graph: Model | OpGraph, *, has_formats: bool = False) -> None:
        if graph not in _ENCODED:
            ops = _imported(graph) if isinstance(graph, Model) else _lowered(graph, has_formats)
            _ENCODED[graph] = stages_file.encoded(ops)
        self._stages[stage] = _ENCODED[graph]

    def write(self, folder: Path) -> None:
        """Unless the file already has every stage."""
        if len(self._stages) > self._written:
            stages_file.write(folder, self._stages)
            self._written = len(self._stages)


def _imported(model: Model) -> Iterator[GraphOp]:
    producers: dict[str, str] = {}
    taken: set[str] = set()
    for index, node in enumerate(model.nodes):
        # A node with no name goes by that of its output, which another node may have.
        key = f"{node.name} ({index})" if node.name in taken else node.name
        inputs = tuple(dict.fromkeys(producers[name] for name in node.inputs if name in producers))
        yield GraphOp(key, node.type, inputs, model.shapes.get(node.outputs[0]), node.module, (node.name,))
        taken.add(key)
        producers |= dict.fromkeys(filter(None, node.outputs), key)


def _lowered(graph: OpGraph, has_formats: bool) -> Iterator[GraphOp]:
    ops = {name: node for name, node in graph.nodes.items() if node.kind in ("op", "host")}
    for name, node in ops.items():
        is_formatted = has_formats and node.kind == "op"
        held = weights(graph, node) if is_formatted else []
        yield GraphOp(
            name,
            MATMUL if node.type == SPARSE_MATMUL else node.type,
            tuple(dict.fromkeys(source for source in node.sources if source in ops)),
            node.shape,
            node.module,
            node.origin,
            tuple(part.name for part in node.parts),
            node.kind == "host",
            epilogue_of(node.attrs),
            node.out_format if is_formatted else None,
            held[0].out_format if held else None,
            node.fidelity if is_formatted else None,
        )
