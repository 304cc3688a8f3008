"""Matmul epilogues, fused ops, and the knobs that reshape the graph before them."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.golden_runs import checked_graphs, knob_values, saved

from tilescope.golden.importer.examples import Sketch, encoder
from tilescope.golden.ir.evaluate import evaluate
from tilescope.golden.ir.graph import Edge, Node, OpGraph
from tilescope.golden.passes.fusing import FusingOptions, fuse
from tilescope.io.structured import load_yaml


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    net = Sketch()
    x = net.op("Gelu", "gelu", net.dense("dense", net.input("x", (64, 64)), 64, 64))
    x = net.op("Softmax", "softmax", net.op("Sigmoid", "sigmoid", net.op("Mul", "scale", x, 3.0)))
    return checked_graphs(saved(net.model(x), tmp_path_factory.mktemp("block")))


def outline(graph):
    return " ".join("+".join(part.type for part in op.parts) or op.type for op in graph.ops)


PLAIN = "matmul gelu+multiply+sigmoid reduce subtract+exp matmul add+reciprocal+multiply"
UNFUSED = "matmul gelu multiply sigmoid reduce subtract exp matmul add reciprocal multiply"
# An op that cannot be fused at all needs a matmul to spread a column over a tile.
SPREAD = UNFUSED.replace("reduce", "reduce matmul").replace("reciprocal", "reciprocal matmul")
SPLIT_TAIL = PLAIN.replace("reciprocal+multiply", "reciprocal multiply")
SIGMOID_OVERRIDE = {"TILESCOPE_OP_OVERRIDES": {"sigmoid_*": {"out_format": "Float32"}}}


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        ({}, PLAIN),
        ({"PYBUDA_DISABLE_OP_FUSING": 1}, SPREAD),
        ({"PYBUDA_DISABLE_OP_FUSING": 0}, SPREAD),
        ({"PYBUDA_NO_FUSE_MATMUL_BIAS": 1}, PLAIN.replace("gelu", "add+gelu")),
        ({"PYBUDA_FUSE_MATMUL_GELU": 1}, PLAIN.replace("gelu+", "")),
        (
            {"PYBUDA_DISABLE_FUSE_TAGS": "softmax,gelu"},
            SPREAD.replace("multiply sigmoid", "multiply+sigmoid"),
        ),
        ({"PYBUDA_FUSE_STOP_ON_RECIPROCAL": 1}, SPLIT_TAIL),
        ({"PYBUDA_FUSE_DISABLE_BROADCAST": 1}, SPLIT_TAIL),
        ({"PYBUDA_FUSE_REDUCE": 1}, PLAIN.replace("matmul add", "matmul+add")),
        ({"PYBUDA_FUSE_REDUCE": 1, "PYBUDA_NO_FUSE_MATMUL": 1}, PLAIN),
        ({"PYBUDA_DISABLE_STABLE_SOFTMAX": 1}, PLAIN.replace(" reduce subtract", "")),
        ({"PYBUDA_DECOMPOSE_SIGMOID": 1}, PLAIN.replace("sigmoid", "multiply+exp add+reciprocal")),
        (
            {"PYBUDA_DECOMPOSE_GELU": 1},
            PLAIN.replace("gelu", "multiply+multiply+add+multiply+tanh+add+multiply+multiply"),
        ),
        (SIGMOID_OVERRIDE, PLAIN),
        ({**SIGMOID_OVERRIDE, "PYBUDA_FUSE_DF_OVERRIDE": 0}, PLAIN.replace("+sigmoid", " sigmoid")),
        (
            {"TILESCOPE_OP_OVERRIDES": {"sigmoid_*": {"epoch_break": True}}},
            PLAIN.replace("+sigmoid", " sigmoid"),
        ),
        (
            {"TILESCOPE_OP_OVERRIDES": {"sigmoid_*": {"fidelity": "LoFi"}, "gelu_*": {"fidelity": "HiFi4"}}},
            PLAIN.replace("gelu+", "gelu "),
        ),
        ({"TILESCOPE_OP_OVERRIDES": {"_fused_op_*": {"grid": "1x1", "epoch_break": True}}}, PLAIN),
        # Counting from 0: x, weight, bias, matmul, gelu, a constant, multiply, sigmoid, and 9 of softmax.
        ({"PYBUDA_BISECT_FUSING": 1}, UNFUSED.replace("gelu multiply sigmoid", "gelu+multiply+sigmoid")),
        (
            {"PYBUDA_BISECT_FUSING": 1, "PYBUDA_FUSE_OP_LAST_IND": 6},
            UNFUSED.replace("gelu multiply", "gelu+multiply"),
        ),
        (
            {"PYBUDA_BISECT_FUSING": 1, "PYBUDA_FUSE_OP_FIRST_IND": 6},
            UNFUSED.replace("multiply sigmoid", "multiply+sigmoid"),
        ),
        ({"PYBUDA_FUSE_OP_FIRST_IND": 6}, PLAIN),
    ],
)
def test_what_is_fused(block, knobs, expected):
    assert outline(block(**knobs)) == expected


@pytest.mark.parametrize(
    ("netlist", "knobs"),
    [
        ("bert_large_24enc_wh", {}),
        ("bert_large_1enc_wh", {"PYBUDA_DISABLE_STABLE_SOFTMAX": 1, "PYBUDA_FUSE_STOP_ON_RECIPROCAL": 1}),
    ],
)
def test_a_bert_layer_is_fused_as_pybuda_fused_it(corpus, tmp_path, netlist, knobs):
    """The two differ: only the second ends its groups at a reciprocal, and has no row maximum."""
    path = corpus / "pybuda" / "data" / "netlists" / f"{netlist}.yaml"
    definitions = load_yaml("fused_ops:" + path.read_text().rpartition("\nfused_ops:")[2], path)["fused_ops"]
    theirs = [[name for step in each["schedules"][0] for name in step] for each in definitions.values()]

    graph = checked_graphs(saved(encoder(1, width=64, tokens=32), tmp_path))(**knobs)
    ours = [[part.name for part in op.parts] for op in graph.ops if op.parts]

    def steps(groups):
        return {tuple(re.findall("[a-z]+", name)[-1] for name in group) for group in groups}

    # A group of one is how PyBuda gives a lone op a tile broadcast.
    assert steps(ours) == {group for group in steps(theirs) if group[1:]}


def test_a_bias_becomes_the_third_input_and_keeps_both_origins(block):
    matmul = block().ops[0]

    assert (matmul.name, len(matmul.inputs), matmul.attrs) == ("matmul_0", 3, {"bias": True})
    assert matmul.origin == ("dense/MatMul", "dense/Add")


def test_an_op_whose_weights_have_their_own_format_is_not_fused(tmp_path):
    net = Sketch()
    x = net.norm("norm", net.op("Gelu", "gelu", net.input("x", (64, 64))), 64)
    graph_for = checked_graphs(saved(net.model(x), tmp_path))
    fused = graph_for().ops[-1]
    *_, scale, shift = (part.name for part in fused.parts)

    graph = graph_for(TILESCOPE_OP_OVERRIDES={scale: {"weight_format": "Bfp8_b"}})
    assert [op.name for op in graph.ops[-2:]] == [scale, shift]
    assert [graph.nodes[op.sources[1]].out_format for op in graph.ops[-2:]] == ["Bfp8_b", "Float16_b"]

    graph = graph_for(TILESCOPE_OP_OVERRIDES={fused.name: {"weight_format": "Bfp8_b"}})
    assert graph.ops[-1].name == fused.name
    assert {node.out_format for node in graph.nodes.values() if node.kind == "parameter"} == {"Bfp8_b"}


def having(graph, attribute):
    return [op.type for op in graph.ops if op.attrs.get(attribute)]


def test_exp_approx_of_0_still_reaches_ops_that_stand_alone(block):
    assert having(block(), "approximate_mode") == []
    assert having(block(PYBUDA_EXP_APPROX=1), "approximate_mode") == ["fused_op"] * 3
    assert having(block(PYBUDA_EXP_APPROX=0), "approximate_mode") == []
    assert having(block(PYBUDA_EXP_APPROX=0, PYBUDA_DISABLE_OP_FUSING=1), "approximate_mode") == [
        "exp",
        "reciprocal",
    ]


def test_stochastic_rounding_needs_a_16_bit_dest_and_a_chip_that_has_it(block):
    on = {"PYBUDA_ENABLE_STOCHASTIC_ROUNDING": 1}

    assert having(block(**on), "srnd_fpu_en") == ["matmul", "matmul"]
    assert having(block(**on, TILESCOPE_FP32_DEST=1), "srnd_fpu_en") == []
    assert having(block("grayskull", **on), "srnd_fpu_en") == []


def test_concatenate_knobs(tmp_path):
    net = Sketch()
    x = net.input("x", (32, 32))
    joined = net.op("Concat", "joined", *(net.op(op, op, x) for op in ("Sin", "Cos", "Abs")), axis=1)
    graph_for = checked_graphs(saved(net.model(joined), tmp_path))

    assert outline(graph_for()) == "sine cosine abs splice"
    assert outline(graph_for(PYBUDA_MAX_CONCAT_INPUTS=2)) == "sine cosine abs splice splice"
    assert outline(graph_for(PYBUDA_CONCAT_ON_HOST=1)) == "sine cosine abs"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["add", "maximum", "matmul"]), st.integers(1, 3), st.integers(1, 40)),
        max_size=50,
    )
)
def test_fusing_any_graph_keeps_its_values_and_the_limits(steps):
    shape, random = (1, 2, 2), np.random.default_rng(0)
    inputs = {f"x{index}": random.uniform(-0.5, 0.5, shape).astype("f4") for index in range(20)}
    nodes = [Node(name, "input", shape) for name in inputs]
    for op_type, *reaches in steps:
        edges = tuple(Edge(nodes[-min(back, len(nodes))].name, shape) for back in reaches)
        nodes.append(Node(f"op{len(nodes)}", "op", shape, op_type, edges))
    graph = OpGraph("random", {node.name: node for node in nodes}, {"y": nodes[-1].name})

    fused = fuse(graph, graph, FusingOptions(knob_values()))

    before = {node.name: array for node, array in evaluate(graph, inputs)}
    for node, array in evaluate(fused, inputs):
        assert np.array_equal(array, before[node.stands_for or node.name], equal_nan=True)
        assert len(node.inputs) <= 16
        assert sum(edge.source in inputs for edge in node.inputs) <= 8
        assert "matmul" not in [part.type for part in node.parts]
    assert fused.outputs["y"] in fused.nodes
