"""Convolution and pooling: the ops that they become, and that these compute what onnxruntime does."""

import numpy as np
import pytest
from support.golden_runs import knob_values, opened, saved

from tilescope.golden.execution.arithmetic import OpRunner
from tilescope.golden.execution.cache import Caches
from tilescope.golden.importer.examples import Sketch
from tilescope.golden.ir.evaluate import evaluate
from tilescope.golden.op_rows import host_notes
from tilescope.golden.passes.formats import FormatOptions, override_warnings
from tilescope.knobs.overrides import OpOverrides
from tilescope.netlist import Shape, Tm, transformed
from tilescope.numerics.convert import from_host
from tilescope.numerics.dest import Dest
from tilescope.numerics.matrix import exact_matmul

WORMHOLE = "wormhole_b0"
FRACTURE = "PYBUDA_FORCE_CONV_MULTI_OP_FRACTURE"


@pytest.fixture
def net():
    return Sketch()


@pytest.fixture
def compiled(net, tmp_path):
    """The graph that is ready to balance, once it has been checked against onnxruntime."""

    def check(*outputs, **knobs):
        frontend, sample = opened(saved(net.model(*outputs), tmp_path))
        values = knob_values(**knobs)
        lowered, graph = frontend.lowered(values), frontend.formatted(values, WORMHOLE)
        outcome = frontend.check(graph, lowered, sample, lambda: None)
        assert outcome.tensors >= len(outputs)
        assert outcome.worst_rel_rms < 1e-4
        for op in graph.ops:
            for edge in op.inputs:
                assert transformed(Shape(*graph.nodes[edge.source].tiles), edge.tms) == edge.tiles, op.name
        check.inputs = lowered.feed(sample.arrays)
        return graph

    return check


def types(graph, kind="op"):
    return [node.type for node in graph.nodes.values() if node.kind == kind]


def depthwise(net, x, channels):
    weight, bias = net.weight("w", (channels, 1, 3, 3), 0.3), net.weight("b", (channels,), 1)
    return net.op("Conv", "depthwise", x, weight, bias, group=channels, pads=[1] * 4)


@pytest.mark.parametrize("seed", range(40))
def test_any_convolution(net, compiled, seed):
    random = np.random.default_rng(seed)

    def numbers(low, high, count):
        return [int(n) for n in random.integers(low, high + 1, count)]

    rank, images, groups = (int(random.choice(each)) for each in ([1, 2, 2, 2, 3], [1, 1, 2], [1, 1, 2, 35]))
    channels, filters = (groups * n for n in numbers(1, 40 if groups == 1 else 2, 2))
    kernel, is_transposed = numbers(1, 3, rank), seed % 4 == 3
    x = net.input("x", (images, channels, *numbers(5, 9, rank)))
    shape = (channels, filters // groups) if is_transposed else (filters, channels // groups)
    result = net.op(
        "ConvTranspose" if is_transposed else "Conv",
        "conv",
        net.op("Tanh", "tanh", x) if seed % 3 == 0 else x,
        net.weight("w", (*shape, *kernel), 1),
        net.weight("b", (filters,), 1),
        group=groups,
        pads=numbers(0, 2, 2 * rank),
        strides=numbers(1, 3, 1) * rank,
        dilations=numbers(1, 1 + seed % 2, rank),
    )
    assert not types(compiled(result, **{FRACTURE: seed % 5 == 0}), "host")


@pytest.mark.parametrize("seed", range(24))
def test_any_pooling(net, compiled, seed):
    random = np.random.default_rng(seed)
    kernel = [int(n) for n in random.integers(2, 4, 2)]
    is_max = seed % 2 == 0
    result = net.op(
        "MaxPool" if is_max else "AveragePool",
        "pool",
        net.input("x", (1 + seed % 3 // 2, 35, *(int(n) for n in random.integers(6, 12, 2)))),
        kernel_shape=kernel,
        strides=[int(n) for n in random.integers(1, 3, 2)],
        pads=[*(int(n) for n in random.integers(0, 2, 2)), 0, 0] if seed % 3 else [1] * 4,
        ceil_mode=int(seed % 3 == 1),
        **({} if is_max else {"count_include_pad": seed // 2 % 2}),
    )
    graph = compiled(result)
    assert not types(graph, "host")
    assert types(graph)[:2] == ["sparse_matmul", "reduce" if is_max else "depthwise"]


def test_a_matmul_reads_the_gathered_taps_side_by_side(net, compiled):
    gather, matmul, nop = compiled(net.conv("conv", net.input("x", (1, 40, 7, 7)), 40, 64, 3)).ops

    assert (gather.tiles, gather.inputs[1].tms) == ((1, 9 * 2, 2), (Tm("transpose"),))
    assert (matmul.inputs[0].tms, matmul.inputs[0].tiles) == ((Tm("vslice", 9), Tm("hstack", 9)), (1, 2, 18))
    assert (matmul.name, matmul.attrs["bias"], nop.shape) == ("conv2d_0.dc.matmul.1", True, (1, 64, 49))


@pytest.mark.parametrize(
    ("knobs", "image", "taps"),
    [({}, (1, 12, 16 * 16), 16), ({"PYBUDA_PRESTRIDE_DISABLE": 1}, (1, 3, 1024), 49)],
)
def test_the_host_prestrides_the_image_for_a_first_convolution(net, compiled, knobs, image, taps):
    graph = compiled(net.conv("stem", net.input("x", (1, 3, 32, 32)), 3, 8, 7, stride=2), **knobs)

    assert (graph.nodes["x"].shape, graph.ops[0].attrs["picker"].taps) == (image, taps)
    assert not types(graph, "host")


def test_a_patch_embedding_gathers_nothing(net, compiled):
    x, weight = net.input("x", (1, 3, 64, 64)), net.weight("w", (32, 3, 16, 16), 0.1)
    graph = compiled(net.op("Conv", "patches", x, weight, strides=[16, 16]))

    assert (types(graph), graph.ops[0].inputs[0].shape) == (["matmul", "nop"], (1, 16, 768))


def test_an_image_with_two_readers_is_prestrided_by_a_host_op(net, compiled):
    x = net.input("x", (1, 3, 16, 16))
    graph = compiled(net.conv("a", x, 3, 8, 3, stride=2), net.conv("b", x, 3, 8, 3))

    assert types(graph, "host") == ["prestride"]


@pytest.mark.parametrize(
    ("side", "knobs", "matmuls"),
    [(70, {}, 1), (71, {}, 3), (71, {"PYBUDA_DISABLE_CONV_MULTI_OP_FRACTURE": 1}, 1), (8, {FRACTURE: 1}, 3)],
)
def test_fracture_gives_a_convolution_for_each_row_of_the_kernel(net, compiled, side, knobs, matmuls):
    # 9 taps of 70 x 70 pixels are 1,386 rows of tiles, and of 71 x 71 pixels 1,422.
    graph = compiled(net.conv("conv", net.input("x", (1, 2, side, side)), 2, 2, 3), **knobs)

    assert types(graph).count("matmul") == types(graph).count("sparse_matmul") == matmuls
    assert sum(bool(op.attrs.get("bias")) for op in graph.ops) == 1


@pytest.mark.parametrize(
    ("knobs", "op_type", "weight_tiles"),
    [({}, "depthwise", (1, 9, 3)), ({"PYBUDA_DISABLE_DEPTHWISE_CONV2D_DECOMP": 1}, "matmul", (1, 27, 3))],
)
def test_depthwise_keeps_only_the_diagonal_tiles(net, compiled, knobs, op_type, weight_tiles):
    graph = compiled(depthwise(net, net.input("x", (1, 72, 6, 6)), 72), **knobs)

    assert (graph.ops[1].type, graph.nodes["w"].tiles) == (op_type, weight_tiles)


@pytest.mark.parametrize(
    ("knobs", "fidelity"),
    [
        ({}, "HiFi2"),
        ({"PYBUDA_AMP_LIGHT": 3}, "HiFi2"),
        ({"PYBUDA_DISABLE_CAP_SPARSE_MM_FIDELITY": 1}, "HiFi3"),
        ({"PYBUDA_DISABLE_CAP_SPARSE_MM_FIDELITY": 1, "PYBUDA_AMP_LIGHT": 3}, "LoFi"),
    ],
)
def test_a_sparse_matmul_is_held_to_hifi2(net, compiled, knobs, fidelity):
    graph = compiled(net.conv("conv", net.input("x", (1, 2, 8, 8)), 2, 2, 3), **knobs)

    assert graph.ops[0].fidelity == fidelity
    assert graph.in_formats(graph.ops[0]) == ("Bfp2_b", "Float16_b", "RawUInt32")


def test_max_pooling_pads_with_zeros_only_where_they_cannot_win(net, compiled):
    x, window = net.input("x", (1, 4, 8, 8)), {"kernel_shape": [3, 3], "pads": [1] * 4}
    rectified = compiled(net.op("MaxPool", "rectified", net.op("Relu", "relu", x), **window))
    assert not host_notes(rectified)
    signed = compiled(net.op("MaxPool", "signed", net.op("Sub", "lowered", x, 5.0), **window))
    assert "PyBuda pads with zeros" in host_notes(signed)[0]


@pytest.mark.parametrize(
    ("shape", "before", "after"),
    [((32, 28, 28), 3, 4), ((3, 40, 33), 3, 3), ((5, 32, 64), 2, 2), ((1, 5, 7), 2, 3), ((2, 6, 32), 2, 3)],
)
def test_an_input_that_is_also_added_to_the_output_is_reshaped_on_the_device(
    net, compiled, shape, before, after
):
    x = net.input("x", (1, *shape))
    graph = compiled(net.op("Add", "residual", net.conv("conv", x, shape[0], shape[0], 1), x))

    product = "depthwise" if shape[0] == 1 else "matmul"
    assert types(graph) == [*["sparse_matmul"] * before, product, *["sparse_matmul"] * after, "add"]
    assert not types(graph, "host")


def test_a_residual_between_convolutions_stays_in_rows_of_pixels(net, compiled):
    x = net.input("x", (1, 8, 6, 6))
    graph = compiled(net.conv("last", net.op("Add", "residual", net.conv("first", x, 8, 8, 1), x), 8, 8, 1))

    assert (types(graph), types(graph, "host")) == (["matmul", "add", "matmul", "nop"], [])


@pytest.mark.parametrize("side", [5, 8])
def test_a_classifier_after_a_flatten_needs_no_host(net, compiled, side):
    x = net.op("Flatten", "flatten", net.conv("conv", net.input("x", (1, 3, side, side)), 3, 6, 3))
    assert not types(compiled(net.dense("classifier", x, 6 * side * side, 10)), "host")


def on_device(graph, inputs, op):
    """The op's operands in float32, and its result in device arithmetic."""
    values = {node.name: array for node, array in evaluate(graph, inputs)}
    runner = OpRunner(graph, WORMHOLE, Caches().weights, preview=False)
    return values, runner.run(op, values, alone=True)


@pytest.mark.parametrize(("light", "phases"), [(0, 3), (1, 2), (3, 1)])
def test_picking_rounds_as_a_matmul_with_the_dense_picker_does(net, compiled, light, phases):
    result = net.conv("conv", net.input("x", (1, 8, 6, 6)), 8, 8, 3)
    graph = compiled(result, PYBUDA_DISABLE_CAP_SPARSE_MM_FIDELITY=1, PYBUDA_AMP_LIGHT=light or None)
    values, picked = on_device(graph, compiled.inputs, graph.ops[0])

    dense = (graph.ops[0].attrs["picker"].sources[:, None] == np.arange(36)).astype(np.float32)
    rows = np.ascontiguousarray(from_host(values["x"], "Float16_b")[0].T)
    dest = Dest.of("Float16_b", arch=WORMHOLE)
    np.testing.assert_array_equal(picked[0], exact_matmul(dense, rows, dest, phases))
    assert np.array_equal(picked[0], dense @ rows) == (phases > 1)


def test_depthwise_rounds_as_the_matmul_with_all_its_zeros_does(net, compiled):
    result, results = depthwise(net, net.input("x", (2, 40, 6, 6)), 40), []
    for disabled in (None, 1):
        graph = compiled(result, PYBUDA_DISABLE_DEPTHWISE_CONV2D_DECOMP=disabled)
        values, on_chip = on_device(graph, compiled.inputs, graph.ops[1])
        results.append(on_chip)

    np.testing.assert_array_equal(*results)
    assert 0 < np.abs(on_chip - values[graph.ops[1].name]).max() < 0.1


def test_fracture_shifts_no_fused_ops_number(net, compiled):
    x = net.conv("second", net.conv("first", net.input("x", (1, 2, 8, 8)), 2, 2, 3), 2, 2, 1)
    graph = compiled(net.op("Mul", "swish", net.op("Sigmoid", "gate", x), x), **{FRACTURE: 1})

    fused = {op.name: [part.type for part in op.parts] for op in graph.ops if op.parts}
    assert fused == {"_fused_op_0": ["sigmoid", "multiply"], "_fused_op_1": ["add", "add"]}


def test_released_names_reach_the_ops_that_now_do_their_work(net, compiled):
    x = net.conv("wide", net.input("x", (1, 2, 8, 8)), 2, 2, 3)
    x = net.op("GlobalAveragePool", "mean", net.conv("point", x, 2, 2, 1))
    entries = {
        "conv2d_0.dc.matmul.1": {"fidelity": "LoFi"},
        "conv2d_1.dc.matmul.1": {"fidelity": "HiFi4"},
        "avg_pool2d_2.dc.multiply.2": {"fidelity": "HiFi2"},
        "conv2d_0*": {"fp32_dest": True},
    }
    knobs = {FRACTURE: 1, "TILESCOPE_OP_OVERRIDES": OpOverrides(entries).text()}
    graph = compiled(x, **knobs)

    products = [(op.fidelity, op.acc_format) for op in graph.ops if op.type == "matmul"]
    assert products == [*[("LoFi", "Float32")] * 3, ("HiFi4", "Float16_b"), ("HiFi2", "Float16_b")]
    assert {op.acc_format for op in graph.ops if op.type == "sparse_matmul"} == {"Float16_b"}
    assert not override_warnings(graph, FormatOptions(knob_values(**knobs), WORMHOLE))
