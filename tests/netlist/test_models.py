"""Kernel cycles, L1 use and limiters, against worked sums and Tenstorrent's formula."""

import pytest
from support.netlists import TWO_EPOCHS, op
from support.sweeps import dense_sweeps

from tilescope.chips.devices import DEVICES
from tilescope.netlist import (
    Feed,
    Shape,
    epoch_cycles,
    estimate,
    kernel_cycles,
    l1_buffers,
    limiter,
    parse_netlist,
    preloaded_tiles,
    read_netlist,
)

WORMHOLE = DEVICES["wormhole_b0"]


def test_every_dense_sweep_row_is_within_half_a_percent_of_the_formula(corpus):
    errors = [
        abs(kernel_cycles(swept, row["arch"], model_l1_acc=True) / float(row["formula_cycles"]) - 1)
        for row, swept in dense_sweeps(corpus)
    ]
    assert len(errors) == 8136
    assert max(errors) < 0.005


@pytest.mark.parametrize(("name", "slowest"), [("wh", 56_744), ("gs", 29_865)])
def test_slowest_kernel_of_the_encoder_benchmarks(corpus, name, slowest):
    netlist = read_netlist(corpus / f"pybuda/data/netlists/bert_encoder_perf_{name}.yaml")
    assert max(each.cycles for each in estimate(netlist).values()) == pytest.approx(slowest, abs=1)


def test_a_matmul_worked_by_hand():
    dense = estimate(parse_netlist(TWO_EPOCHS))["dense"]
    # 2 steps of 8 tiles by 4 deep, in 2 phases.
    assert dense.cycles == int(128 * 15.516 + 8 * 47.701 + 2 * 93.197 + 2 * 4 * 2 * 5 * 3.333)
    assert dense.ideal_cycles == 128 * 16
    assert dense.l1_buffers == {
        "in0": 2 * 2 * 4 * 2080,
        "in1": 2 * 4 * 4 * 1120,
        "in1 preloaded": 4 * 4 * 1120,
        "intermediate": 8 * 4128,
        "output": 2 * 8 * 2080,
    }
    # Its weights are preloaded as they are stored, so for each input it fetches all 32 tiles that it reads.
    assert dense.limiter[:2] == (int(32 * 1120 / 10.2), "DRAM preload in1")


def test_a_fused_add_into_dest_counts_half_and_epochs_take_their_slowest():
    netlist = parse_netlist(TWO_EPOCHS)
    estimates = estimate(netlist)
    act = int(0.5 * (2 * 234.25 + 16 * 49.6 * 2) + 2 * 9 + 16 * 1771)
    assert estimates["act"].limiter[:2] == (act, "compute")
    assert epoch_cycles(netlist, estimates) == {0: act, 1: int(16 * 2080 / 10.2)}


@pytest.mark.parametrize(
    ("arch", "kind", "attributes", "cycles"),
    [
        ("grayskull", "exp", {}, 6 * 2666),
        ("grayskull", "tanh", {}, 6 * (305 + 56)),
        ("blackhole", "exp", {"approximate_mode": True}, int(6 * (10.2 + 812.8))),
        ("wormhole_b0", "reduce", {"dim": "c"}, 6 * 91),
        ("wormhole_b0", "reduce", {"dim": "z", "z": 9}, 2 * 9 * (3 * 287 + 268)),
        ("wormhole_b0", "matmul", {"identity": True}, None),
        ("wormhole_b0", "topk", {}, None),
    ],
)
def test_kernel_cycles(arch, kind, attributes, cycles):
    assert (
        kernel_cycles(op("a", kind, "x", t=2, rows=3, attributes=attributes, m_k=1, u_kt=1), arch) == cycles
    )


@pytest.mark.parametrize(
    ("least", "tiles"), [(0, (2 * 3, 2 * 3 * 5)), (1, (2 * 3 * 4, 2 * 3)), (None, (24, 30))]
)
def test_a_matmul_holds_a_strip_of_all_but_its_least_buffered_input(least, tiles):
    matmul = op(
        "a", "matmul", "x", "w", rows=4, cols=5, m_k=2, u_kt=3, attributes={"min_buffer_input": least}
    )
    buffers = l1_buffers(matmul, [Feed("noc", Shape(1, 4, 6)), Feed("dram", Shape(1, 6, 5))])
    assert (buffers["in0"], buffers["in1"]) == tuple(2080 * count for count in tiles)


@pytest.mark.parametrize("field", ["min_buffer_tiles", "kernel_broadcast_tiles"])
def test_a_parameter_stored_as_it_is_read_takes_no_input_buffer_and_is_fetched_once(field):
    reader, feeds = op("a", "nop", "x", rows=10), [Feed("preloaded", Shape(1, 10, 1))]
    setattr(reader.inputs[0], field, 10)

    assert l1_buffers(reader, feeds) == {"in0": 0, "in0 preloaded": 10 * 2080, "output": 2 * 10 * 2080}
    assert limiter(reader, feeds, "noc", 100, WORMHOLE, microbatch=4)[:2] == (1300, "NoC write")


def test_a_parameter_is_split_by_the_largest_divisor_within_the_grid():
    assert preloaded_tiles(Shape(2, 12, 7), (5, 4)) == 2 * 3 * 7


@pytest.mark.parametrize(
    ("route", "output", "options", "expected"),
    [
        ("noc", "dram", {}, (2039, "DRAM write")),
        ("dram", "noc", {"dram_cores": 48}, (int(20800 / 5.1), "DRAM read in0")),
        ("host", "noc", {"host_cores": 12}, (10400, "PCIe read in0")),
        ("preloaded", "noc", {"microbatch": 4}, (2039, "DRAM preload in0")),
    ],
)
def test_limiter_of_ten_tiles(route, output, options, expected):
    feeds = [Feed(route, Shape(1, 10, 1))]
    assert limiter(op("a", "nop", "x", rows=10), feeds, output, 100, WORMHOLE, **options)[:2] == expected
