"""ONNX ops with no device form. onnxruntime runs each as a model of one node."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tilescope.errors import InputError
from tilescope.golden.importer.inputs import spell
from tilescope.golden.importer.model import Model, OnnxNode, is_foreign
from tilescope.golden.importer.runtime import explained, open_session
from tilescope.golden.ir.graph import Array
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.layouts import as_matrices
from tilescope.golden.lowering.values import OnnxValue, constant


def host_type(node: OnnxNode, values: Mapping[str, OnnxValue]) -> str:
    return "embedding" if node.type == "Gather" and values[node.inputs[0]].is_constant else node.type.lower()


def on_host(b: Builder, node: OnnxNode, values: Mapping[str, OnnxValue], output: str) -> OnnxValue:
    """One output of the node. If it reads only constants, it is worked out here and now."""
    operands = {name: values[name] for name in node.inputs if name}
    fixed = {name: value.array for name, value in operands.items() if value.is_constant}
    varying = {name: value for name, value in operands.items() if not value.is_constant}
    op_type = host_type(node, values)
    run = _lookup(node) if op_type == "embedding" else _one_node(b.model, node, output)
    if not varying:
        return constant(run(fixed), output)
    shape, dtype = b.model.shapes[output], b.model.dtypes[output]
    # Pooling, padding and resizing sit between convolutions, which want a row for each pixel.
    by_pixel = len(shape) >= 4 and any(value.is_stored_channels_last for value in varying.values())

    def function(*arrays: Array) -> Array:
        result = run(fixed | dict(zip(varying, arrays, strict=True)))
        if result.shape != shape:
            raise InputError(
                f"onnxruntime makes {spell(result.shape)} of {node.type} at {node.name}, where the ONNX "
                f"standard says {spell(shape)}. Export it with explicit padding, or at opset 22 or later."
            )
        return np.moveaxis(result, 1, -1) if by_pixel else result

    if not by_pixel:
        return b.host(op_type, list(varying.values()), as_matrices(shape), function, dtype).reshape(shape)
    stored = (shape[0], int(np.prod(shape[2:])), shape[1])
    return b.host(op_type, list(varying.values()), stored, function, dtype).as_image(shape[2:])


def _lookup(node: OnnxNode) -> Callable[[Mapping[str, Array]], Array]:
    def run(arrays: Mapping[str, Array]) -> Array:
        (table, indices), axis = (arrays[name] for name in node.inputs), node.attrs.get("axis", 0)
        rows = table.shape[axis]
        out_of_range = indices[(indices >= rows) | (indices < -rows)]
        if out_of_range.size:
            raise InputError(
                f"{node.inputs[1]} holds {out_of_range[0]}, but {node.name} looks it up in a table of "
                f"{rows:,} rows. Give Inputs (inputs=) with values from 0 to {rows - 1}."
            )
        return np.asarray(np.take(table, indices, axis))

    return run


def _one_node(model: Model, node: OnnxNode, output: str) -> Callable[[Mapping[str, Array]], Array]:
    # onnxruntime takes 4-bit weights and the like only as part of a model.
    built_in = {name for name in node.inputs if name in model.constants and is_foreign(model.dtypes[name])}
    dtypes = {name: model.dtypes[name] for name in node.inputs if name and name not in built_in}
    opsets = [helper.make_opsetid("", model.opset)]

    @cache
    def session() -> Any:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
            for name, dtype in dtypes.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(output)]
        weights = [numpy_helper.from_array(model.constants[name], name) for name in built_in]
        graph = helper.make_graph([onnx.NodeProto.FromString(node.proto)], "host", inputs, outputs, weights)
        version = max(4, helper.find_min_ir_version_for(opsets))
        return open_session(helper.make_model(graph, opset_imports=opsets, ir_version=version))

    def run(arrays: Mapping[str, Array]) -> Array:
        with explained(f"{node.type} at {node.name} failed on the host", "Check the inputs."):
            feed = {name: np.asarray(arrays[name], dtype, order="C") for name, dtype in dtypes.items()}
            return np.asarray(session().run([output], feed)[0])

    return run
