"""Each op's module path, from the three places in which exporters leave it."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.golden_runs import Compiler, saved

import tilescope


def linear(names=("", "", ""), scopes=(), bias="b"):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], names[0]),
        helper.make_node("Add", ["product", bias], ["sum"], names[1]),
        helper.make_node("Tanh", ["sum"], ["y"], names[2]),
    ]
    for node, scope in zip(nodes, scopes, strict=False):
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(scope))
    random = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(random.standard_normal(shape, np.float32) / 8, name)
        for name, shape in (("w", (64, 64)), (bias, 64))
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, (32, 64)) for name in "xy")
    graph = helper.make_graph(nodes, "linear", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)])


UP = ["", "layers.2", "layers.2.up", "linear"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (linear(scopes=[UP, UP, ["", "layers.2", "tanh"]]), ["layers.2.up", "layers.2"]),
        (linear(scopes=[UP, UP, ["", "tanh"]]), ["layers.2.up", None]),
        (
            linear(["/layer1/layer1.0/fc/MatMul", "/layer1/layer1.0/fc/Add", "/pooler/activation/Tanh"]),
            ["layer1.0.fc", "pooler.activation"],
        ),
        (linear(bias="head.dense.bias"), ["head.dense", None]),
        (linear(), [None, None]),
    ],
    ids=["metadata", "top level", "node names", "weight names", "nothing"],
)
def test_ops_carry_their_module(tmp_path, model, expected):
    run = Compiler(tmp_path)(saved(model, tmp_path), {"PYBUDA_COMPILE_DEPTH": "generate_netlist"})

    assert [op["module"] for op in run["ops"]] == expected


def test_an_op_that_the_balancer_adds_has_the_module_of_its_producer(tmp_path):
    model = linear(scopes=[UP, UP])
    del model.graph.node[2]
    model.graph.output[0].name = "sum"
    run = Compiler(tmp_path)(saved(model, tmp_path), {"PYBUDA_COMPILE_DEPTH": "generate_netlist"})

    ops = tilescope.open(run["files"]).ops

    assert list(ops["type"]) == ["matmul", "nop"]
    assert list(ops["module"]) == ["layers.2.up", "layers.2.up"]
