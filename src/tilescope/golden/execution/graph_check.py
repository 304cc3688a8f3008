"""Check the compiler itself: a graph, evaluated in float32, against onnxruntime on the user's own model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import helper

from tilescope.golden.importer.model import Model
from tilescope.golden.importer.runtime import explained, open_session
from tilescope.golden.ir.evaluate import evaluate
from tilescope.golden.ir.graph import Array, Node, OpGraph
from tilescope.golden.lowering import Lowered
from tilescope.golden.lowering.layouts import Layout
from tilescope.readers.golden_file import GraphCheck

TOLERANCE = 5e-3
"""Relative RMS error. Float32 in another order differs by about 1e-6, and a decomposed gelu by 5e-4."""
COARSE_TOLERANCE = 0.05
"""For a model that rounds to float16 or to integers as it goes."""
_NOISE = 1e-6
"""What is left of a tensor that should cancel to zero."""
_MASKED = 1e30


def onnx_reference(original: Any, model: Model, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Run `original` with no optimisation, for every tensor whose name outlived the import."""
    kept = {name for node in model.nodes for name in node.outputs if name in model.shapes}
    names = [name for node in original.graph.node for name in node.output if name in kept]
    listed = {value.name for value in original.graph.output}
    original.graph.output.extend(
        helper.make_empty_tensor_value_info(name) for name in names if name not in listed
    )
    with explained(
        "onnxruntime cannot run the model on these inputs", "Check Shapes (shapes=) and Inputs (inputs=)."
    ):
        return dict(zip(names, open_session(original).run(names, dict(arrays)), strict=True))


def rounds_coarsely(model: Model) -> bool:
    """In such a model a last bit tips whole steps, and two correct runs drift far apart."""
    return any("Quantize" in node.type for node in model.nodes) or np.dtype("f2") in model.dtypes.values()


def check_graph(
    graph: OpGraph,
    lowered: Lowered,
    arrays: Mapping[str, Array],
    reference: Mapping[str, Array],
    checkpoint: Callable[[], None],
    *,
    coarse: bool,
) -> GraphCheck:
    """`graph` is `lowered.graph`, or a later pass's. Tensors that were merged away are skipped.

    If `coarse`, each op starts from onnxruntime's own tensors, so that drift is not taken for a fault.
    """
    held = defaultdict(list)
    for name, value in lowered.tensors.items():
        if name in reference:
            held[value.name].append(name)

    def from_onnxruntime(node: Node) -> Array | None:
        names = held.get(node.stands_for or node.name)
        if not (coarse and names):
            return None
        array = reference[names[0]]
        stored = Layout(array.shape).undo(lowered.tensors[names[0]].layout).apply(array)
        return stored.astype(np.float32) if stored.dtype.kind == "f" else stored

    errors, mismatch, tolerance = [], None, COARSE_TOLERANCE if coarse else TOLERANCE
    for node, array in evaluate(graph, lowered.feed(arrays), from_onnxruntime):
        checkpoint()
        for name in held.get(node.stands_for or node.name, ()):
            compare = _share_unequal if node.holds_labels else difference
            errors.append(compare(lowered.tensors[name].layout.apply(array), reference[name]))
            if errors[-1] > tolerance and not mismatch:
                extent = _extent(errors[-1], node)
                mismatch = f"Even in float32, {node.name} differs from onnxruntime's {name} {extent}."
    largest = max(errors, default=0.0)
    return GraphCheck(len(errors), float(largest) if np.isfinite(largest) else None, mismatch)


def _extent(error: float, node: Node) -> str:
    if node.holds_labels:
        return f"in {error:.2%} of its labels"
    return f"by {error:.2%} RMS" if np.isfinite(error) else "by values that are not finite"


def _share_unequal(actual: Array, expected: Array) -> float:
    return float(np.mean(actual != expected)) if actual.shape == expected.shape else 1.0


def difference(actual: Array, expected: Array) -> float:
    """Relative RMS error. Masked and non-finite values would drown it, so they only have to agree."""
    if actual.shape != expected.shape:
        return np.inf
    actual, expected = (np.asarray(array, np.float64).ravel() for array in (actual, expected))
    ordinary = np.abs(expected) < _MASKED
    if not ordinary.all():
        ours, theirs = (np.clip(array[~ordinary], -_MASKED, _MASKED) for array in (actual, expected))
        if not np.array_equal(ours, theirs, equal_nan=True):
            return np.inf
        actual, expected = actual[ordinary], expected[ordinary]
    error = _rms(actual - expected) / (_rms(expected) + _NOISE / TOLERANCE)
    return error if np.isfinite(error) else np.inf


def _rms(values: Array) -> float:
    return float(np.sqrt(np.einsum("i,i", values, values) / max(values.size, 1)))
