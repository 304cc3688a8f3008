"""The lowered graph in float32: the reference that device arithmetic is compared with."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tilescope.golden.ir.graph import TM, Array, Edge, Node, OpGraph

AXES = {"z": 0, "r": 1, "c": 2}


def rearrange(array: Array, tms: Sequence[TM]) -> Array:
    """Apply the TMs that move values. Axes that are broadcast keep their size of one."""
    for tm in tms:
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


def operand(edge: Edge, array: Array) -> Array:
    """The producer's array as the consumer sees it. Broadcast axes are views with a stride of zero."""
    array = rearrange(array, edge.tms)
    return array if array.shape == edge.shape else np.broadcast_to(array, edge.shape)


def gelu(x: Array) -> Array:
    """x times the normal distribution function, by Abramowitz and Stegun 7.1.26 (within 1.5e-7)."""
    distance = np.abs(x) * np.float32(math.sqrt(0.5))
    t = 1 / (1 + 0.3275911 * distance)
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    tail = 0.5 * series * np.exp(-distance * distance)
    return np.asarray(x * np.where(x < 0, tail, 1 - tail))


_PLAIN: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "nop": lambda x: x,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "reciprocal": np.reciprocal,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "gelu": gelu,
    "sine": np.sin,
    "cosine": np.cos,
    "abs": np.abs,
}


def apply_relu(node: Node, result: Array) -> Array:
    """The ReLU that the packer applies on the way out, if the op has one."""
    if not node.attrs.get("relu_en"):
        return result
    cap = node.attrs["relu_threshold"] if node.attrs.get("relu_mode") == "max" else None
    return np.asarray(np.clip(result, 0, cap))


def compute(node: Node, operands: Sequence[Array]) -> Array:
    """One device op in float32, from operands whose TMs have been applied."""
    with np.errstate(all="ignore"):
        return apply_relu(node, _arithmetic(node, operands))


def _arithmetic(node: Node, operands: Sequence[Array]) -> Array:
    first, attrs = operands[0], node.attrs
    if node.type in _PLAIN:
        return _PLAIN[node.type](*operands)
    if node.type == "matmul":
        second = operands[1]
        # BLAS cannot take a stride of zero within a matrix.
        result = first @ (np.ascontiguousarray(second) if 0 in second.strides[1:] else second)
        if attrs.get("bias"):
            result += operands[2]
        return _PLAIN[attrs.get("sfpu_op", "nop")](result)
    if node.type == "fused_op":
        values = {f"input{index}": array for index, array in enumerate(operands)}
        for part in node.parts:
            values[part.name] = evaluate_node(part, values)
        return values[node.parts[-1].name]
    if node.type == "lrelu":
        return np.where(first < 0, first * np.float32(attrs["slope"]), first)
    if node.type == "power":
        return np.asarray(math.prod([first] * attrs["exp"]))
    axis = AXES[attrs["dim"]]
    if node.type == "reduce":
        return np.asarray(first.max(axis=axis, keepdims=True))
    spans = zip(operands, attrs["spans"], strict=True)
    return np.concatenate([array[(slice(None),) * axis + (slice(*span),)] for array, span in spans], axis)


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
