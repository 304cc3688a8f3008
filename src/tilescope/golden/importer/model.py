"""From an ONNX model with dynamic shapes to a plain list of nodes in which every shape is known.

onnxruntime folds the constants and recognises LayerNorm and Gelu, which it does only at a recent opset.
"""

from __future__ import annotations

import contextlib
import math
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from tilescope.errors import InputError
from tilescope.golden.importer.modules import ModulePaths
from tilescope.golden.importer.runtime import explained, newest_versions, open_session
from tilescope.golden.importer.weightless import detach_unread_weights, fold_stand_ins
from tilescope.golden.ir.graph import Array, Dims
from tilescope.wording import some_of

OPSET = 20
_STANDARD = ("", "ai.onnx")
_OLDEST_OPSET = 7
"""That onnxruntime runs."""
_FOLDING_ROUNDS = 4
_USER_DEFINED = 2
_SMALL_VALUES = 1024
"""A constant that is a shape or a list of axes has no more values than this."""
_REASONS = {
    "control flow": "If Loop Scan",
    "its output shape depends on the data": "NonZero Unique NonMaxSuppression Compress",
    "random, so there is nothing to compare": "RandomNormal RandomNormalLike RandomUniform RandomUniformLike "
    "Bernoulli Multinomial",
}
_UNSUPPORTED = {op: reason for reason, ops in _REASONS.items() for op in ops.split()}


@dataclass(frozen=True, eq=False)
class OnnxNode:
    type: str
    name: str
    inputs: tuple[str, ...]
    """An optional input that is left out is ""."""
    outputs: tuple[str, ...]
    attrs: Mapping[str, Any]
    proto: bytes
    module: str = ""


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    token: str
    """Changes with the model's files and shapes."""
    opset: int
    nodes: tuple[OnnxNode, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    constants: Mapping[str, Array]
    shapes: Mapping[str, Dims]
    dtypes: Mapping[str, np.dtype[Any]]
    is_half: bool
    """It computes in float16. Folding hides that, since onnxruntime widens such ops."""
    why_no_weights: str = ""
    """If it is set, the large weights are stand-ins. The model can be placed, but not run."""


def fix_shapes(model: Any, shapes: Mapping[str, Dims]) -> Any:
    """Make the model static, in place if it can be, and forget shapes that it recorded for other sizes."""
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    graph = model.graph
    # Old exporters list weights as inputs too, which would keep them from being folded.
    inputs = [
        helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shapes[value.name])
        for value in graph.input
        if value.name in shapes
    ]
    del graph.input[:], graph.value_info[:]
    graph.input.extend(inputs)
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    # onnx stamps a model with its newest versions by default, often before onnxruntime reads them.
    ir_version, opset = newest_versions()
    model.ir_version = min(max(model.ir_version, 4), ir_version)
    for entry in model.opset_import:
        if entry.domain in _STANDARD:
            entry.version = min(entry.version, opset)
    return _upgraded(model, _OLDEST_OPSET)


def _upgraded(model: Any, opset: int) -> Any:
    """The converter lacks a few old ops. The model then stays at its own opset, which lowering also reads."""
    if _opset(model) < opset:
        with contextlib.suppress(
            RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError
        ):
            outline = _outline(model)
            converted, graph = onnx.version_converter.convert_version(outline, opset), model.graph
            known = {tensor.name for tensor in outline.graph.initializer}
            del graph.node[:], model.opset_import[:]
            graph.node.extend(converted.graph.node)
            graph.initializer.extend(each for each in converted.graph.initializer if each.name not in known)
            model.opset_import.extend(converted.opset_import)
    return model


def _outline(model: Any) -> Any:
    """The model with its big weights as inputs, for the parts of onnx that copy all that they are given."""
    graph = model.graph
    small = [tensor for tensor in graph.initializer if math.prod(tensor.dims) <= _SMALL_VALUES]
    big = [
        helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in graph.initializer
        if math.prod(tensor.dims) > _SMALL_VALUES
    ]
    outline = helper.make_graph(
        graph.node, "outline", [*graph.input, *big], graph.output, small, value_info=graph.value_info
    )
    return helper.make_model(outline, opset_imports=model.opset_import, ir_version=model.ir_version)


def import_model(name: str, token: str, model: Any, why_no_weights: str = "") -> Model:
    """`model` has been through `fix_shapes`."""
    if not all(map(_is_standard, model.graph.node)):
        _refuse_unsupported(model.graph.node, (), {})
    is_half, modules = _is_half(model.graph), ModulePaths(model.graph)
    unread = detach_unread_weights(model.graph)
    model = _upgraded(model, OPSET)
    for _ in range(_FOLDING_ROUNDS):
        model = _fold(model)
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        shapes, dtypes = _infer_types(model, constants)
        nodes = _in_order(model.graph)
        used = {name for node in nodes for name in node.input} | {value.name for value in model.graph.output}
        shapeless = [
            node for node in nodes if any(out in used and out not in shapes for out in node.output if out)
        ]
        if not shapeless:
            break
    nodes = fold_stand_ins(nodes, unread, constants, shapes, dtypes)
    causes = [node for node in shapeless if all(name in shapes for name in node.input if name)]
    _refuse_unsupported(nodes, causes, dtypes)
    return Model(
        name=name,
        token=token,
        opset=_opset(model),
        nodes=tuple(_plain(node, modules.of(node)) for node in nodes),
        inputs=tuple(value.name for value in model.graph.input if value.name not in constants),
        outputs=tuple(value.name for value in model.graph.output),
        constants=constants,
        shapes=shapes,
        dtypes=dtypes,
        is_half=is_half,
        why_no_weights=why_no_weights,
    )


def _is_half(graph: Any) -> bool:
    """By most of its weights. Those that are cast before use say nothing about the arithmetic."""
    cast = {name for node in graph.node if node.op_type == "Cast" for name in node.input}
    sizes: Counter[int] = Counter()
    for tensor in graph.initializer:
        sizes[tensor.data_type] += 0 if tensor.name in cast else math.prod(tensor.dims)
    return sizes[onnx.TensorProto.FLOAT16] > sizes[onnx.TensorProto.FLOAT]


def is_foreign(dtype: np.dtype[Any]) -> bool:
    """bfloat16, the 8-bit floats and the 4-bit integers, which NumPy knows only through an extension."""
    return dtype.isbuiltin == _USER_DEFINED


def _opset(model: Any) -> int:
    return next((int(entry.version) for entry in model.opset_import if entry.domain in _STANDARD), OPSET)


def _is_standard(node: Any) -> bool:
    return node.domain in _STANDARD and bool(onnx.defs.has(node.op_type))


def _refuse_unsupported(
    nodes: Iterable[Any], shapeless: Iterable[Any], dtypes: Mapping[str, np.dtype[Any]]
) -> None:
    found: dict[tuple[str, str], list[str]] = {}
    unknown_shapes = {tuple(node.output) for node in shapeless}
    for node in nodes:
        reason = _UNSUPPORTED.get(node.op_type) if _is_standard(node) else "not a standard ONNX op"
        if reason is None and tuple(node.output) in unknown_shapes:
            reason = "its output is not a tensor of known shape"
        if foreign := [dtypes[name] for name in node.output if name in dtypes and is_foreign(dtypes[name])]:
            reason = reason or f"its output is {foreign[0]}, which onnxruntime cannot hand over"
        if reason:
            label = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
            found.setdefault((label, reason), []).append(node.name or node.output[0])
    if found:
        listed = "; ".join(f"{label} at {some_of(names, 1)} ({why})" for (label, why), names in found.items())
        remedy = "Export the model without them, or cut it before them with onnx.utils.extract_model."
        if any(label.startswith("com.microsoft.") for label, _ in found):
            remedy += (
                " onnxruntime's optimiser and quantiser add com.microsoft ops: give the model from before."
            )
        raise InputError(f"Unsupported ops: {listed}. {remedy}")


def _fold(model: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "folded.onnx")
        try:
            with explained(
                "onnxruntime rejects the model", "Check Shapes (shapes=), or export the model again."
            ):
                open_session(model, optimised_path=path)
        except InputError:
            if not path.exists():  # It writes only once it has accepted the model.
                raise
            raise InputError(
                "a copy of the model could not be written here. Free some space, or point TMPDIR elsewhere.",
                path=path.parents[1],
            ) from None
        return onnx.load(path)


def _infer_types(
    model: Any, constants: Mapping[str, Array]
) -> tuple[dict[str, Dims], dict[str, np.dtype[Any]]]:
    inferred = onnx.shape_inference.infer_shapes(_outline(model), data_prop=True).graph
    shapes = {name: array.shape for name, array in constants.items()}
    dtypes = {name: array.dtype for name, array in constants.items()}
    for value in [*inferred.input, *inferred.value_info, *inferred.output]:
        tensor = value.type.tensor_type
        if tensor.HasField("shape") and all(axis.HasField("dim_value") for axis in tensor.shape.dim):
            shapes[value.name] = tuple(axis.dim_value for axis in tensor.shape.dim)
            dtypes[value.name] = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return shapes, dtypes


def _in_order(graph: Any) -> list[Any]:
    """Depth first from the outputs. Op names count in this order, which the graph alone decides."""
    nodes = list(graph.node)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    seen = set()
    order = []
    stack = [(producers.get(value.name), False) for value in reversed(graph.output)]
    while stack:
        index, ready = stack.pop()
        if index is None:
            continue
        if ready:
            order.append(nodes[index])
        elif index not in seen:
            seen.add(index)
            stack.append((index, True))
            stack.extend((producers.get(name), False) for name in reversed(nodes[index].input))
    return order


def _plain(node: Any, module: str) -> OnnxNode:
    """Nothing here refers to the protobuf, which would keep a second copy of the weights alive."""
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    attrs = {
        name: value.decode() if isinstance(value, bytes) else value
        for name, value in values.items()
        if isinstance(value, bytes | int | float | list)
    }
    name = node.name or node.output[0]
    return OnnxNode(
        node.op_type, name, tuple(node.input), tuple(node.output), attrs, node.SerializeToString(), module
    )
