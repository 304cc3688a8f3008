"""Patterns from real networks: what they lower to, and that the result agrees with onnxruntime."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto
from support.golden_runs import knob_values, opened, saved

from tilescope.golden.importer.examples import Sketch
from tilescope.golden.ir.evaluate import evaluate, operand, rearrange
from tilescope.golden.ir.graph import in_tiles
from tilescope.golden.lowering.layouts import Layout, as_matrices, find_tms
from tilescope.netlist import Tm


@pytest.fixture
def net():
    return Sketch()


@pytest.fixture
def lowered(net, tmp_path):
    """The lowered graph of these outputs, once it and its fused form have been checked."""

    def check(*outputs, opset=20):
        model = net.model(*outputs)
        model.opset_import[0].version = opset
        frontend, sample = opened(saved(model, tmp_path))
        result = frontend.lowered(knob_values())
        for graph in (result.graph, frontend.fused(knob_values(PYBUDA_FUSE_REDUCE=1))):
            outcome = frontend.check(graph, result, sample, lambda: None)
            assert outcome.tensors >= len(outputs)
            assert outcome.worst_rel_rms < 1e-4
        return result.graph

    return check


def types(graph, kind):
    return [node.type for node in graph.nodes.values() if node.kind == kind]


def test_softmax_and_layernorm_take_pybudas_steps_and_names(net, lowered):
    graph = lowered(net.norm("norm", net.op("Softmax", "softmax", net.input("x", (64, 96))), 96))

    softmax = "reduce_max.0 subtract.1 exp.2 reduce_sum.3.lc1 add.5 reciprocal.6 multiply.7"
    layernorm = (
        "reduce_sum.0.lc1 multiply.2 subtract.3 multiply.4 reduce_sum.5.lc1 multiply.7 add.9 sqrt.10 "
        "reciprocal.11 multiply.12 multiply.13 add.14"
    )
    assert [op.name for op in graph.ops] == [
        *(f"softmax_0.dc.{step}" for step in softmax.split()),
        *(f"layernorm_1.dc.{step}" for step in layernorm.split()),
    ]
    assert {op.origin for op in graph.ops} == {("softmax",), ("norm",)}


def test_attention_heads_are_tms_as_in_a_real_bert_netlist():
    graph = opened("example:encoder")[0].lowered(knob_values()).graph
    by_origin = {op.origin[0]: [edge.tms for edge in op.inputs] for op in graph.ops}

    assert by_origin["layer.0.scores/MatMul"] == [(Tm("hslice", 6),), (Tm("transpose"), Tm("vslice", 6))]
    assert by_origin["layer.0.context/MatMul"] == [(), (Tm("hslice", 6),)]
    assert by_origin["layer.0.attention/MatMul"] == [(Tm("hstack", 6),), ()]
    assert types(graph, "host") == ["embedding", "cast", "sub", "mul"]


def test_heads_narrower_than_a_tile_go_by_way_of_the_host(net, lowered):
    split = net.op("Reshape", "split", net.dense("q", net.input("x", (2, 20, 48)), 48, 48), [2, 20, 3, 16])
    heads = net.op("Transpose", "heads", split, perm=[0, 2, 1, 3])
    graph = lowered(net.op("MatMul", "scores", heads, net.op("Transpose", "keys", split, perm=[0, 2, 3, 1])))

    assert types(graph, "host") == ["relayout", "relayout"]


def test_a_sequence_first_tensor_is_one_matrix_and_not_many_rows(net, lowered):
    graph = lowered(net.dense("out", net.input("x", (64, 1, 32)), 32, 32))

    assert [op.shape for op in graph.ops] == [(1, 64, 32)] * 2


@pytest.mark.parametrize(("width", "device", "host"), [(96, 4, []), (60, 1, ["split"] * 2 + ["concat"])])
def test_split_and_concat_are_splices_when_they_cut_between_tiles(net, lowered, width, device, host):
    x = net.op("Tanh", "tanh", net.input("x", (1, 40, width)))
    net.op("Split", "a", x, axis=2, num_outputs=3)
    net._nodes[-1].output.extend(["b", "c"])
    graph = lowered(net.op("Concat", "joined", "c", "a", axis=-1))

    assert (len(graph.ops), types(graph, "host")) == (device, host)


def test_slices_and_picks_along_each_axis(net, lowered):
    x = net.op("Tanh", "tanh", net.input("x", (3, 2, 70, 64)))
    first_token = net.op("Gather", "pick", x, net.constant("zero", np.array(0)), axis=2)
    graph = lowered(net.op("Slice", "cut", x, [1, 32, -32], [3, 999, 64], [0, 2, 3]), first_token)

    assert [op.attrs["dim"] for op in graph.ops[1:]] == ["z", "r", "c", "r"]
    assert not types(graph, "host")


@pytest.mark.parametrize("images", [1, 2])
def test_a_mobile_block_with_depthwise_and_squeeze_excite(net, lowered, images):
    x = net.op("Clip", "relu6", net.conv("expand", net.input("x", (images, 8, 9, 9)), 8, 64, 3), 0.0, 6.0)
    x = net.op(
        "Conv", "depthwise", x, net.weight("w", (64, 1, 3, 3), 0.3), net.weight("b", (64,), 1), group=64
    )
    gate = net.op(
        "HardSigmoid", "gate", net.conv("excite", net.op("GlobalAveragePool", "squeeze", x), 64, 64, 1)
    )
    x = net.op("Mul", "scaled", x, gate)
    pooled = net.op("MaxPool", "pool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    graph = lowered(net.conv("mix", net.op("Concat", "both", x, pooled, axis=1), 128, 10, 1))

    depthwise = [op for op in graph.ops if op.origin == ("depthwise",)][-1]
    assert (depthwise.type, depthwise.shape) == ("depthwise", (images, 49, 64))
    assert "splice" in types(graph, "op")


def test_masked_fill_stays_on_the_device(net, lowered):
    scores = net.op("Tanh", "scores", net.input("x", (1, 2, 32, 32)))
    causal = net.constant("causal", np.tri(32, dtype=bool))
    padding = net.op("Not", "padding", net.input("mask", (1, 1, 1, 32), TensorProto.BOOL))
    filled = net.op("Where", "padded", padding, -1e4, net.op("Where", "filled", causal, scores, -np.inf))
    graph = lowered(net.op("Softmax", "weights", filled))

    assert not {edge.source for n in graph.nodes.values() if n.kind == "host" for edge in n.inputs} & {
        op.name for op in graph.ops
    }


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_old_opsets(net, lowered, opset):
    x = net.op("ReduceMean", "mean", net.input("x", (2, 3, 4, 5)), axes=[0])
    assert "exp" in types(lowered(net.op("Softmax", "softmax", x, axis=2), opset=opset), "op")


def test_a_weight_with_two_readers_and_an_output_that_is_read_again(net, lowered):
    weight = net.weight("onnx::MatMul/w", (32, 32), 0.2)
    first = net.op("MatMul", "first", net.input("x", (8, 32)), weight)
    graph = lowered(first, net.op("MatMul", "second", net.op("Relu", "relu", first), weight))

    held = [node.name for node in graph.nodes.values() if node.kind == "parameter"]
    assert len(held) == 2
    assert all(name.startswith("onnx_MatMul_w") for name in held)


@pytest.mark.parametrize("example", ["encoder", "cnn"])
def test_every_edge_has_the_shape_that_its_tms_give(example):
    frontend, sample = opened(f"example:{example}")
    result = frontend.lowered(knob_values())
    values = {node.name: array for node, array in evaluate(result.graph, result.feed(sample.arrays))}

    for op in result.graph.ops:
        assert values[op.name].shape == op.shape
        assert values[op.name].dtype == np.float32
        for edge in op.inputs:
            tiles = dict(zip("zrc", in_tiles(rearrange(values[edge.source], edge.tms).shape), strict=True))
            for tm in edge.tms:
                if tm.kind == "broadcast":
                    tiles[tm.axis] *= tm.factor
            assert tuple(tiles.values()) == in_tiles(operand(edge, values[edge.source]).shape)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from([1, 2, 3, 32, 64]), min_size=4, max_size=4), st.permutations(range(4)), st.data()
)
def test_tms_that_are_found_do_what_numpy_does(sizes, order, data):
    sizes[0] = min(sizes[0], 3)
    cut = data.draw(st.integers(1, 3))
    stored = (1, math.prod(sizes[:cut]), math.prod(sizes[cut:]))
    array = np.random.default_rng(0).random(stored)
    expected = array.reshape(sizes).transpose(order)
    layout = Layout(stored).reshape(sizes).permute(order)

    assert np.array_equal(layout.apply(array), expected)
    assert np.array_equal(layout.undo(layout).apply(array), array)
    tms = find_tms(layout.reshape(as_matrices(expected.shape)))
    if tms is not None:
        moved = rearrange(array, tms)
        assert np.array_equal(moved, expected.reshape(as_matrices(expected.shape)))
        assert math.prod(in_tiles(moved.shape)) == math.prod(in_tiles(stored))


def test_a_quantised_model_does_not_drift_into_a_mismatch(net, lowered):
    x, step = net.input("x", (64, 64)), net.constant("zero", np.array(0, np.int8))
    for layer in range(30):
        x = net.op("QuantizeLinear", f"q{layer}", net.norm(f"norm{layer}", x, 64), 0.05, step)
        x = net.dense(f"dense{layer}", net.op("DequantizeLinear", f"d{layer}", x, 0.05, step), 64, 64)

    assert "matmul" in types(lowered(x), "op")


def test_the_check_sees_a_wrong_op():
    frontend, sample = opened("example:mlp")
    result = frontend.lowered(knob_values())
    wrong = (replace(n, type="tanh") if n.type == "gelu" else n for n in result.graph.nodes.values())

    check = frontend.check(result.graph.with_nodes(wrong), result, sample, lambda: None)

    assert check.mismatch.startswith("Even in float32, gelu_2 differs from onnxruntime's first/Gelu by")
