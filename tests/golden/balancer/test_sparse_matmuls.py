"""Placing convolutions: their op models, their pairs, and the knobs of these and of the cycle model."""

import numpy as np
import pytest
from support.golden_runs import knob_values, opened, saved
from support.placing import one_dense, one_op, ops, placed

from tilescope.golden.balancer import DoesNotFit, place
from tilescope.golden.importer.examples import Sketch
from tilescope.netlist import Tm, kernel_cycles, netlist_text, parse_netlist, transformed

POLICY = "PYBUDA_BALANCER_POLICY_TYPE"
RIBBON, STREAMED = {POLICY: "Ribbon"}, {POLICY: "MaximizeTMinimizeGrid"}
GATHER, WEIGH = "conv2d_0.dc.sparse_matmul.0", "conv2d_0.dc.matmul.1"


@pytest.fixture
def placing(tmp_path):
    def placed_with(net, output, grids=None, **changes):
        overrides = {name: {"grid": grid} for name, grid in (grids or {}).items()}
        knobs = knob_values(**{"TILESCOPE_OP_OVERRIDES": overrides or None} | changes)
        frontend, _ = opened(saved(net.model(output), tmp_path))
        return place(frontend.formatted(knobs, "wormhole_b0"), knobs)

    return placed_with


def line(pixels=128, channels=32, groups=1):
    """Three taps along one line. On 128 pixels, the taps have 7, 4 and 7 tiles that are not zero."""
    net = Sketch()
    weight = net.weight("w", (channels, channels // groups, 1, 3), 0.1)
    x = net.input("x", (1, channels, 1, pixels))
    return net, net.op("Conv", "conv", x, weight, pads=[0, 1, 0, 1], group=groups)


def stack(layers, side, channels, size=3):
    net = Sketch()
    x = net.input("x", (1, channels, side, side))
    for layer in range(layers):
        x = net.conv(f"conv{layer}", x, channels, channels, size)
    return net, x


def test_a_sparse_matmul_is_written_as_pybuda_writes_it(placing):
    result = placing(*line(), {GATHER: "3x1"}, **{POLICY: "MinimizeGrid"})
    netlist = parse_netlist(netlist_text(result.netlist))
    gather, weigh, _ = netlist.ops()

    assert [each.df for each in gather.inputs] == ["Bfp2_b", "Float16_b", "RawUInt32"]
    # An outer tap has a diagonal and a corner, and the tile of zeros is always stored.
    assert netlist.queues[gather.inputs[0].source].shape == (1, 3, gather.attributes["num_sparse_tiles"])
    assert (gather.is_sparse, gather.attributes["num_sparse_tiles"]) == (True, 3)
    assert weigh.inputs[0].tms == (Tm("vslice", 3), Tm("hstack", 3))


def test_a_streamed_pair_interleaves_its_taps(placing):
    gather, weigh, _ = placing(*line(), **STREAMED).netlist.ops()

    assert (gather.block.t, gather.block.rows, weigh.block.t) == (4, 3, 4)
    # Every tile of pixels overlaps the next, so all four must stay in L1 as one strip.
    assert gather.u_kt == 4
    assert transformed(gather.shape, weigh.inputs[0].tms) == (4, 1, 3)


def test_ribbon_puts_each_pair_side_by_side_in_one_epoch(placing):
    result = placing(*stack(10, 28, 128), **RIBBON)

    assert result.epochs > 1
    for graph in result.netlist.graphs:
        for at, gather in enumerate(graph.ops):
            if gather.is_sparse:
                weigh = graph.ops[at + 1]
                assert (weigh.inputs[0].source, weigh.grid[0]) == (gather.name, gather.grid[0])
                assert weigh.loc == (gather.loc[0], gather.loc[1] + 1)


def test_ribbon_lets_a_sparse_matmul_take_two_columns_on_request(placing):
    hurried = RIBBON | {"PYBUDA_RIBBON_TARGET_CYCLES": 2000}
    widths = [
        ops(placing(*stack(1, 14, 256), **hurried, PYBUDA_ALLOW_MULTICOLUMN_SPARSE_MATMUL=on))[GATHER].grid[1]
        for on in (None, 1)
    ]
    assert widths == [1, 2]


def test_depthwise_buffers_a_micro_block_or_a_whole_column_of_them(placing):
    results = [
        placing(
            *line(512, 32, 32),
            {WEIGH: "1x1"},
            **{POLICY: "MinimizeGrid"},
            PYBUDA_DISABLE_MIN_DEPTHWISE_BUFFER=off,
        )
        for off in (None, 1)
    ]
    assert [each.estimates[WEIGH].l1_buffers["in0"] for each in results] == [2 * 8 * 2080, 2 * 16 * 2080]


def second_formula(tiles, strips):
    """One 4x1 micro block and strips of one tile."""
    return strips * (80 + 80 + 100 + 4 * 45) + tiles * 55 + 4 * 40


@pytest.mark.parametrize(
    ("knobs", "cycles"),
    [
        ({}, second_formula(6, 4)),
        ({"PYBUDA_TEMP_SCALE_SPARSE_ESTIMATE_ARGS": 0}, second_formula(18, 12)),
        ({"PYBUDA_TEMP_SPARSE_ESTIMATE_ARGS_PER_CORE": 1}, second_formula(7, 4)),
        ({"PYBUDA_TEMP_ENABLE_NEW_SPARSE_ESTIMATES": 0}, 216 + 280 + 275 + 256),
    ],
)
def test_the_knobs_of_the_sparse_formula(placing, knobs, cycles):
    # Out of reach, the target makes NLP take the slowest model, which has the shortest strips.
    result = placing(*line(), {GATHER: "3x1"}, PYBUDA_NLP_MANUAL_TARGET=10**6, **knobs)

    assert (ops(result)[GATHER].u_kt, result.estimates[GATHER].cycles) == (1, cycles)
    assert any("PyBuda itself would stop" in note for note in result.notes) == ("PER_CORE" in str(knobs))


def test_cores_are_charged_for_the_strips_that_they_wait_out(placing):
    slowest = {"PYBUDA_NLP_MANUAL_TARGET": 10**6, "PYBUDA_SUPRESS_T_FACTOR_MM": 2}
    result = placing(
        *line(256), {GATHER: "4x1"}, **slowest, PYBUDA_TEMP_ENABLE_SPARSE_MM_SERIALIZATION_FACTOR=1
    )
    gather = ops(result)[GATHER]

    assert (gather.block.t, gather.m_k) == (2, 8)
    # The last core has the fourth tile of pixels, and so lets two of the eight strips pass before it starts.
    assert result.estimates[GATHER].cycles == int(kernel_cycles(gather, "wormhole_b0") * (1 + 2 / 8))


def test_a_unary_op_can_be_counted_by_its_tiles_alone():
    knobs = {POLICY: "MinimizeGrid"}
    cycles = [
        placed(one_op("nop", 1, 2, 8), **knobs, PYBUDA_TEMP_ELT_UNARY_ESTIMATES_LEGACY=on)
        .estimates["op"]
        .cycles
        for on in (None, 1)
    ]
    assert cycles == [2 * 305 + 16 * 56, 16 * 56]


@pytest.mark.parametrize("multiplier", [None, 3])
def test_a_fused_op_can_be_counted_by_a_table(placing, multiplier):
    net = Sketch()
    gate = net.op("Sigmoid", "gate", net.input("x", (64, 64)))
    knobs = {"PYBUDA_TEMP_ENABLE_NEW_FUSED_ESTIMATES": 0, "PYBUDA_FUSED_OP_MULTIPLIER": multiplier}
    result = placing(net, net.op("Mul", "gated", gate, "x"), **{POLICY: "MinimizeGrid"}, **knobs)

    assert result.estimates["_fused_op_0"].cycles == 4 * (168 + 3 * 20) * (multiplier or 1)


def test_preloaded_weights_can_be_counted_as_traffic_on_the_noc():
    plain, older = (
        placed(one_dense(1, 8, 8), **{POLICY: "MinimizeGrid"}, PYBUDA_TEMP_DISABLE_MODEL_KB_PROLOGUE_BW=on)
        .estimates["op"]
        .limiter
        for on in (None, 1)
    )
    assert plain.cause == "compute"
    assert older[:2] == (64 * 2080 // 16, "NoC read in1")


def test_ribbon_can_take_pcie_for_dram():
    """One reader gets all of PCIe's 24 bytes a cycle, and more cores gain nothing. Of DRAM each gets 10.2."""
    cores = [
        ops(placed(one_op("abs", 1, 8, 8), **RIBBON, PYBUDA_TEMP_BALANCER_MODEL_PCIE_BW=on))["op"].grid
        for on in (None, 0)
    ]
    assert np.prod(cores[0]) < np.prod(cores[1])


def test_a_sparse_matmul_whose_rows_are_prime_is_padded(placing):
    net = Sketch()
    x, weight = net.input("x", (1, 32, 1, 2 * 251 * 32)), net.weight("w", (32, 32, 1, 1), 0.1)
    output = net.op("Conv", "conv", net.op("Abs", "abs", x), weight, strides=[1, 2])
    unstreamed = {"PYBUDA_SUPRESS_T_FACTOR_MM": 1}

    assert placing(net, output, **unstreamed).op_facts["conv2d_1.dc.sparse_matmul.0"]["padded_tiles"] == [
        252,
        1,
    ]
    with pytest.raises(DoesNotFit, match="unset PYBUDA_PADDING_PASS_SPARSE_MATMUL, so that it is padded"):
        placing(net, output, **unstreamed, PYBUDA_PADDING_PASS_SPARSE_MATMUL=0)


def test_a_window_that_pybuda_cannot_stream_is_placed_with_a_note(placing):
    net = Sketch()
    x = net.op("Relu", "relu", net.input("x", (1, 1, 149, 149)))
    result = placing(
        net,
        net.op("MaxPool", "pool", x, kernel_shape=[3, 3], pads=[1] * 4),
        **{POLICY: "MinimizeGrid"},
    )

    assert any("reads parts of the image twice" in note for note in result.notes)
