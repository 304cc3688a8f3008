"""The lowered graph in float32: the reference that device arithmetic is compared with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tilescope.golden.ir.graph import Array, Edge, Node, OpGraph, Shape
from tilescope.golden.ir.kinds import whole_tiles
from tilescope.netlist import Shape as Tiles
from tilescope.netlist import Tm, transformed

_CUT_AXIS = {"vslice": 1, "vstack": 1, "hslice": 2, "hstack": 2}


def rearrange(array: Array, tms: Sequence[Tm]) -> Array:
    """Apply the TMs that move values. Axes that are broadcast keep their size of one."""
    for tm in tms:
        if tm.kind in _CUT_AXIS:
            array = whole_tiles(array, _CUT_AXIS[tm.kind])
        (z, rows, cols), n = array.shape, tm.factor
        if tm.kind == "transpose":
            array = array.swapaxes(1, 2)
        elif tm.kind == "hslice":
            array = array.reshape(z, rows, n, cols // n).swapaxes(1, 2).reshape(z * n, rows, cols // n)
        elif tm.kind == "hstack":
            array = array.reshape(z // n, n, rows, cols).swapaxes(1, 2).reshape(z // n, rows, cols * n)
        elif tm.kind == "vslice":
            array = array.reshape(z * n, rows // n, cols)
        elif tm.kind == "vstack":
            array = array.reshape(z // n, rows * n, cols)
    return array


def rearranged_shape(shape: Shape, tms: Sequence[Tm]) -> Shape:
    """What `rearrange` makes of a shape."""
    z, rows, cols = transformed(Tiles(*shape), (tm for tm in tms if not tm.axis))
    return z, rows, cols


def received(edge: Edge, array: Array) -> Array:
    """The producer's array after the edge's TMs, less trailing padding. Broadcast axes are not yet spread."""
    return rearrange(array, edge.tms)[:, : edge.shape[1], : edge.shape[2]]


def operand(edge: Edge, array: Array) -> Array:
    """The producer's array as the consumer sees it. Broadcast axes are views with a stride of zero."""
    return spread(edge, received(edge, array))


def spread(edge: Edge, array: Array) -> Array:
    return array if array.shape == edge.shape else np.broadcast_to(array, edge.shape)


def apply_relu(node: Node, result: Array) -> Array:
    """The ReLU that the packer applies on the way out, if the op has one."""
    if not node.attrs.get("relu_en"):
        return result
    cap = node.attrs["relu_threshold"] if node.attrs.get("relu_mode") == "max" else None
    return np.asarray(np.clip(result, 0, cap))


def compute(node: Node, operands: Sequence[Array]) -> Array:
    """One device op in float32, from operands whose TMs have been applied."""
    if (function := node.op_kind.compute) is not None:
        with np.errstate(all="ignore"):
            return apply_relu(node, function(node.attrs, *operands))
    values = {f"input{index}": array for index, array in enumerate(operands)}
    for part in node.parts:
        values[part.name] = evaluate_node(part, values)
    return apply_relu(node, values[node.parts[-1].name])


def evaluate_node(node: Node, values: Mapping[str, Array]) -> Array:
    """Any node, given the arrays of its producers, or its own array if it is a graph input."""
    if node.data is not None:
        return node.data
    if node.function is not None:
        return node.function(*(values[edge.source] for edge in node.inputs))
    if node.kind == "input":
        return values[node.name]
    return compute(node, [operand(edge, values[edge.source]) for edge in node.inputs])


def evaluate(
    graph: OpGraph,
    inputs: Mapping[str, Array],
    substitute: Callable[[Node], Array | None] = lambda node: None,
) -> Iterator[tuple[Node, Array]]:
    """Yield every node with its value, holding each value only until its last reader has run.

    Where `substitute` gives an array, the node's readers are given that instead.
    """
    values = dict(inputs)
    readers = Counter(edge.source for node in graph.nodes.values() for edge in node.inputs)
    for node in graph.nodes.values():
        values[node.name] = evaluate_node(node, values)
        yield node, values[node.name]
        if (other := substitute(node)) is not None:
            values[node.name] = other
        for edge in node.inputs:
            readers[edge.source] -= 1
            if not readers[edge.source]:
                del values[edge.source]
