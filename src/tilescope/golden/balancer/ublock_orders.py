"""Whether micro blocks travel along each edge by row or by column.

Some kernels need one order. An op that can take either reads as its first such consumer wants it to write.
"""

from __future__ import annotations

from tilescope.golden.balancer.kernel_table import kernel_of
from tilescope.golden.ir.graph import Edge, OpGraph

_OTHER = {"r": "c", "c": "r"}
_SUITS_SLICE = {"vslice": "r", "hslice": "c"}


def ublock_orders(graph: OpGraph) -> dict[str, str]:
    """For each device op, a letter for each of its operands."""
    needs = {op.name: kernel_of(op).input_orders(op) for op in graph.ops}
    orders = {name: letters for name, letters in needs.items() if letters}
    # PyBuda makes its fused ops last, so their needs reach a producer after those of the others.
    for op in sorted((op for op in graph.ops if needs[op.name]), key=lambda op: bool(op.parts)):
        for first in zip(op.inputs, needs[op.name], strict=True):
            pending = [first]
            while pending:
                edge, order = pending.pop()
                if edge.source in needs and edge.source not in orders:
                    inputs, wanted = graph.nodes[edge.source].inputs, _before_tms(edge, order)
                    orders[edge.source] = wanted * len(inputs)
                    pending += [(each, wanted) for each in inputs]
    return {op.name: orders.get(op.name) or "r" * len(op.inputs) for op in graph.ops}


def _before_tms(edge: Edge, order: str) -> str:
    kinds = [tm.kind for tm in edge.tms]
    if "transpose" in kinds:
        return _OTHER[order]
    return _SUITS_SLICE.get(kinds[0], order) if len(kinds) == 1 else order
