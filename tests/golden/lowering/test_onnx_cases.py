"""Every op that has a rule, against the single-op cases that ship with the onnx package."""

import importlib
import pkgutil
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as onnx_cases
from support.golden_runs import knob_values

from tilescope.golden.importer.model import fix_shapes, import_model
from tilescope.golden.ir.evaluate import evaluate
from tilescope.golden.lowering import RULES, LoweringOptions, lower

# Training, values that are not tensors, and what onnxruntime itself refuses.
LEFT_OUT = ("training", "sequence", "_opt", "gemm_linear", "gemm_high_rank", "test_negative_pad")
# This one counts what ceil_mode adds beyond the padding. onnxruntime does not, and nor do we.
LEFT_OUT += ("dilations_large_count_include_pad_is_1_ceil_mode_is_True",)
TYPES = ("float32", "float64", "int32", "int64", "bool")
HOST_OPS = ["LpPool", "Erf", "TopK", "Pad", "CumSum", "ArgMax", "Tile"]
# The cases feed these straight from the host and cut within a tile. test_lowering.py has them on the device.
MOVES = {"Cast", "Concat", "Dropout", "Expand", "Gather", "Slice", "Split", "Where"}


def cases_of(op_type):
    """Importing a module registers its cases. Importing them all would take a quarter of a minute."""
    stem = op_type.lower().removesuffix("alization")
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(onnx_cases.__path__):
            if module.name.replace("_", "").removesuffix("alization") == stem:
                importlib.import_module(f"{onnx_cases.__name__}.{module.name}")
    return [
        case
        for case in onnx_cases._NodeTestCases
        if [node.op_type for node in case.model.graph.node] == [op_type]
        and not any(word in case.name for word in LEFT_OUT)
        and all(array.dtype.name in TYPES and array.size for arrays in data_of(case) for array in arrays)
    ]


def data_of(case):
    """The inputs and the expected outputs. A layernorm's further outputs serve only training."""
    inputs, outputs = (
        [onnx.numpy_helper.to_array(a) if isinstance(a, onnx.TensorProto) else np.asarray(a) for a in arrays]
        for arrays in case.data_sets[0]
    )
    return inputs, outputs[:1] if "layer_normalization" in case.name else outputs


def run(case, *, weights):
    """Axes and shapes are always constants, as in a real model. With `weights`, so is all but one operand."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    arrays = {value.name: a for value, a in zip(model.graph.input, data_of(case)[0], strict=True)}
    for name in list(arrays)[1:]:
        if weights or arrays[name].dtype.kind != "f":
            model.graph.initializer.append(onnx.numpy_helper.from_array(arrays.pop(name), name))
    del model.graph.output[len(data_of(case)[1]) :]
    model = fix_shapes(model, {name: array.shape for name, array in arrays.items()})
    imported = import_model("case", "token", model)
    lowered = lower(imported, LoweringOptions(knob_values()))
    values = {node.name: array for node, array in evaluate(lowered.graph, lowered.feed(arrays))}
    held = [lowered.tensors[name] for name in imported.outputs]
    return [value.layout.apply(values[value.name]) for value in held], lowered.graph


@pytest.mark.parametrize("op_type", [*RULES, *HOST_OPS])
def test_op_gives_what_the_onnx_standard_expects(op_type):
    graphs = []
    for case in cases_of(op_type):
        inputs, expected = data_of(case)
        for weights in {False, sum(array.dtype.kind == "f" for array in inputs) > 1}:
            results, graph = run(case, weights=weights)
            graphs.append(graph)
            for result, wanted in zip(results, expected, strict=True):
                assert result.shape == wanted.shape, case.name
                np.testing.assert_allclose(result, wanted, rtol=1e-3, atol=1e-5, err_msg=case.name)

    assert graphs
    if op_type in HOST_OPS:
        assert not any(graph.ops for graph in graphs)
    elif op_type not in MOVES and not RULES[op_type].moves_only:
        assert any(graph.ops for graph in graphs)
