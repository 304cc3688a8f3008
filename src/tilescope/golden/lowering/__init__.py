"""From ONNX nodes to netlist ops. Whatever has no device form becomes a host op."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from tilescope.golden.departures import Departure
from tilescope.golden.importer.model import Model, OnnxNode
from tilescope.golden.ir.graph import Array, Node, OpGraph
from tilescope.golden.lowering import (  # noqa: F401 (they fill RULES)
    convolution,
    elementwise,
    movement,
    pooling,
    products,
    reductions,
)
from tilescope.golden.lowering.builder import Builder, LoweringOptions
from tilescope.golden.lowering.host import host_type, on_host
from tilescope.golden.lowering.images import bound_for_windows, for_the_host
from tilescope.golden.lowering.rules import RULES, Call, NoDeviceForm
from tilescope.golden.lowering.values import OnnxValue, constant

__all__ = ["RULES", "Lowered", "LoweringOptions", "lower"]

_MAKES_ACTIVATIONS = {"embedding", "gathernd", "dequantizelinear", "onehot"}
"""Host ops that turn integers into a network's activations, not into a mask."""
_ALWAYS_ON_DEVICE = {"MatMul", "Gemm", "Conv"}


@dataclass(frozen=True, eq=False)
class Lowered:
    graph: OpGraph
    tensors: Mapping[str, OnnxValue]
    """Where each ONNX tensor is to be found."""
    inputs: Mapping[str, str]
    """The node of each ONNX input that is used."""
    preparations: Mapping[str, Callable[[Array], Array]]
    """By input node, what the host does besides reshaping, such as prestriding an image."""
    notes: tuple[str, ...] = ()

    def feed(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """ONNX inputs as the graph's input nodes take them."""
        return {
            node: self.preparations.get(node, np.asarray)(arrays[name])
            .astype(np.float32 if arrays[name].dtype.kind == "f" else arrays[name].dtype)
            .reshape(self.graph.nodes[node].shape)
            for name, node in self.inputs.items()
        }


def lower(model: Model, options: LoweringOptions) -> Lowered:
    b = Builder(model, options, bound_for_windows(model))
    values = {name: constant(array, name) for name, array in model.constants.items()}
    values |= {
        name: constant(np.zeros(shape, model.dtypes[name]))
        for name, shape in model.shapes.items()
        if 0 in shape
    }
    values |= {name: b.input(name) for name in model.inputs if name not in values}
    b.masks.update(values[name].name for name in model.inputs if model.dtypes[name].kind != "f")
    used = {name for node in model.nodes for name in node.inputs if name} | set(model.outputs)
    last_uses = set(model.outputs) - {name for node in model.nodes for name in node.inputs}
    for index, node in enumerate(model.nodes):
        wanted = [name for name in node.outputs if name in used and name not in values]
        if not wanted:
            continue
        results = _on_device(b, node, index, values, wanted)
        if results is None:
            op_type = host_type(node, values)
            b.begin(node, op_type, index)
            results = {name: on_host(b, node, values, name) for name in wanted}
            if op_type not in _MAKES_ACTIVATIONS and _reads_only_masks(b, node, values):
                b.masks.update(value.name for value in results.values())
        values |= results
        values |= {name: for_the_host(b, values[name]) for name in results if name in last_uses}
    outputs = {name: values[name].name for name in model.outputs if not values[name].is_constant}
    graph = OpGraph(model.name, _needed(b.nodes, outputs), outputs)
    tensors = {
        name: value for name, value in values.items() if not value.is_constant and value.name in graph.nodes
    }
    inputs = {name: tensors[name].name for name in model.inputs if name in tensors}
    return Lowered(graph, tensors, inputs, b.preparations, _notes(b))


def _notes(b: Builder) -> tuple[str, ...]:
    if not b.own_forms:
        return ()
    forms = " or ".join(sorted(b.own_forms))
    return (Departure(f"No recording of PyBuda has {forms}, so PyBuda may use other ops for that."),)


def _reads_only_masks(b: Builder, node: OnnxNode, values: Mapping[str, OnnxValue]) -> bool:
    return all(values[name].is_constant or values[name].name in b.masks for name in node.inputs if name)


def _on_device(
    b: Builder, node: OnnxNode, index: int, values: Mapping[str, OnnxValue], wanted: list[str]
) -> dict[str, OnnxValue] | None:
    rule, model = RULES.get(node.type), b.model
    if rule is None or node.outputs[0] not in model.shapes:
        return None
    operands = [values[name] if name else None for name in node.inputs]
    if not rule.moves_only:
        data = node.inputs[1 if node.type == "Where" else 0]
        is_float = model.dtypes[data].kind == model.dtypes[node.outputs[0]].kind == "f"
        is_empty = any(
            value and not math.prod(value.shape) and model.dtypes[name].kind == "f"
            for name, value in zip(node.inputs, operands, strict=True)
        )
        # Positions times their rates of rotation are a product with nothing to add up, and need float32.
        is_outer_product = node.type == "MatMul" and model.shapes[data][-1] == 1
        is_layer = node.type in _ALWAYS_ON_DEVICE and not is_outer_product
        is_mask = _reads_only_masks(b, node, values) and not is_layer
        if is_empty or is_mask or not is_float:
            return None
    b.begin(node, rule.original_type, index)
    with contextlib.suppress(NoDeviceForm):
        result = rule.lower(
            b, Call(node.type, operands, dict(node.attrs), node.outputs, model.shapes[node.outputs[0]])
        )
        results = dict(zip(node.outputs, [result] if isinstance(result, OnnxValue) else result, strict=False))
        if all(name in results for name in wanted):
            return results
    return None


def _needed(nodes: Mapping[str, Node], outputs: Mapping[str, str]) -> dict[str, Node]:
    """Drop unused inputs, and what a rule emitted before it gave up."""
    live = set(outputs.values())
    for node in reversed(list(nodes.values())):
        if node.name in live:
            live.update(edge.source for edge in node.inputs)
    return {name: node for name, node in nodes.items() if name in live}
