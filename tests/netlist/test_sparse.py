"""Sparse matmuls: pickers, how cores share them, and cycles, against sums and PyBuda's figures."""

import csv
import gzip
import statistics
from dataclasses import replace

import numpy as np
import pytest
from support.netlists import DF, TWO_EPOCHS, one_epoch, op
from support.sweeps import sparse_sweeps

from tilescope.netlist import (
    Block,
    CycleModel,
    Op,
    Operand,
    Tm,
    estimate,
    kernel_cycles,
    parse_netlist,
    simulate,
)
from tilescope.netlist.picker import NOTHING, Picker, WindowAxis, window_picker
from tilescope.netlist.sparse import Sparsity, non_zeros, stored_tiles, streamable_u_kts
from tilescope.netlist.sparse_cycles import cycles_for

WORMHOLE = "wormhole_b0"
# Three taps along 128 pixels. The outer taps straddle tiles: 7 + 4 + 7 tiles hold a value.
LINE = window_picker([WindowAxis(128, 128, 3, pad_before=1)])


def sparse_op(sparsity, block, u_kt, cols=1, fidelity="HiFi2"):
    return Op(
        "picks",
        "matmul",
        [Operand("x", DF)],
        (sparsity.grid_rows, cols),
        block,
        fidelity=fidelity,
        m_k=sparsity.picker.inner_tiles // u_kt,
        u_kt=u_kt,
        attributes={"identity": True},
        sparsity=sparsity,
    )


def test_a_window_picks_each_neighbour_and_nothing_in_the_padding():
    picker = window_picker([WindowAxis(2, 2, 1), WindowAxis(3, 2, 2, stride=2, pad_before=1)])
    assert picker.sources.reshape(2, 32)[:, :5].tolist() == [[-1, 1, -1, 4, -1], [0, 2, 3, 5, -1]]


@pytest.mark.parametrize("seed", range(12))
def test_counts_match_those_of_the_dense_matrix(seed):
    random = np.random.default_rng(seed)
    taps, grid_rows, steps, ublock_rt, u_kt = (int(n) for n in random.integers(1, 4, 5))
    row_tiles, inner = 2 * grid_rows * steps * ublock_rt, 3 * u_kt * 32
    sources = random.integers(0, inner, (taps, row_tiles * 32))
    sources[random.random(sources.shape) < 0.95] = NOTHING
    sources[0, 0] = 0
    dense = (sources[..., None] == np.arange(inner)).reshape(taps, row_tiles, 32, -1, 32).any(axis=(2, 4))
    interleaved = bool(seed % 2)
    ordered = dense.swapaxes(0, 1) if interleaved else dense
    blocks = ordered.reshape(steps, grid_rows, -1, ublock_rt, 3, u_kt)
    expected = [
        (core.sum(), core.any(axis=(2, 4)).sum(), core.any(axis=(1, 2, 4)).sum())
        for core in blocks.swapaxes(0, 1)
    ]
    sparsity = Sparsity(Picker(sources, inner), grid_rows, steps, interleaved)
    assert list(non_zeros(sparsity, ublock_rt, u_kt)) == expected


def test_equal_tiles_are_stored_once():
    # Zeros, the identity, two shifted diagonals, and the corner that each of those leaves in the next tile.
    assert stored_tiles(Sparsity(LINE, 1)) == 6
    assert stored_tiles(Sparsity(LINE, 3)) == 3


def test_a_step_cannot_go_back_to_a_strip():
    assert streamable_u_kts(Sparsity(LINE, 1, 1)) == (1, 2, 4)
    # The first half of the pixels reads into tile 2, and the second from tile 1.
    assert streamable_u_kts(Sparsity(LINE, 1, 2, interleaved=True)) == (4,)
    # With four cores and two steps, each core's two tiles of pixels are far apart.
    long = window_picker([WindowAxis(256, 256, 3, pad_before=1)])
    assert streamable_u_kts(Sparsity(long, 4, 2, interleaved=True)) == (1, 2, 4, 8)


def second_formula(tiles, ublocks, strips):
    """For one 4x1 micro block of a core, with more than one strip."""
    return strips * 80 + ublocks * 80 + strips * 100 + tiles * 55 + ublocks * 4 * 45 + 4 * 40


@pytest.mark.parametrize(
    ("model", "cycles"),
    [
        (CycleModel(), second_formula(6, 4, 4)),
        (CycleModel(sparse_counts="slowest"), second_formula(7, 4, 4)),
        (CycleModel(sparse_counts="total"), second_formula(18, 12, 12)),
        (
            CycleModel(first_sparse_formula=True),
            6 * 18 * 2 + (4 * 20 + 2 * 100) + (25 * 3 + 25 * 2 * 4) + (6 * 12 * 3 + 4 * 8 + 8),
        ),
    ],
)
def test_each_formula_worked_by_hand(model, cycles):
    assert kernel_cycles(sparse_op(Sparsity(LINE, 3), Block(1, 1, 1, 4, 1), 1), WORMHOLE, model) == cycles


def test_waiting_is_charged_for_the_strips_that_a_core_lets_pass():
    identity = Picker(np.tile(np.arange(256), (2, 1)), 256)
    streamed = sparse_op(Sparsity(identity, 4, 2, interleaved=True), Block(2, 1, 1, 2, 1), 1)
    plain, waiting = (
        kernel_cycles(streamed, WORMHOLE, CycleModel(sparse_waiting=on)) for on in (False, True)
    )
    assert waiting == int(plain * (1 + 3 / 8))


def test_the_older_unary_and_fused_models_count_tiles():
    netlist = parse_netlist(TWO_EPOCHS)
    older = estimate(netlist, model=CycleModel(unary_by_tile=True, fused_by_tile=3))
    assert (older["tail"].cycles, older["act"].cycles) == (16 * 56, 3 * 16 * (20 + 700))
    assert older["dense"] == estimate(netlist)["dense"]


def test_a_convolution_is_recognised_from_its_netlist():
    axis = WindowAxis(28, 28, 3, pad_before=1)
    known = sparse_op(Sparsity(window_picker([axis, axis]), 5), Block(1, 9, 1, 5, 1), 1, cols=4)
    known.inputs = [Operand("x", DF), Operand("x", DF)]
    read = replace(known, sparsity=None, attributes={"identity": True, "num_sparse_tiles": 23})
    dense = op("dense", "matmul", ("picks", Tm("vslice", 9), Tm("hstack", 9)), "x", m_k=36, u_kt=1)
    # PyBuda's figure for this op, in op_perf.csv.
    assert estimate(one_epoch(read, dense))["picks"].cycles == kernel_cycles(known, WORMHOLE) == 41_185


@pytest.mark.parametrize("case", ["resnet18-default", "resnet18-fracture", "mobile_block-default"])
def test_pybudas_own_netlists_get_about_its_cycles(corpus, case):
    folder = corpus / "pybuda/recorded" / case
    netlist = parse_netlist(gzip.decompress((folder / "netlist.yaml.gz").read_bytes()).decode())
    rows = csv.DictReader((folder / "op_perf.csv").read_text().splitlines(), skipinitialspace=True)
    stated, ours = {row["name"]: int(row["cycles"]) for row in rows}, estimate(netlist)
    ratios = [ours[each.name].cycles / stated[each.name] for each in netlist.ops() if each.is_sparse]
    assert ratios.count(1) >= 0.7 * len(ratios)
    assert ratios == pytest.approx([1] * len(ratios), rel=0.1)


def test_the_second_formula_is_nearer_to_silicon_than_the_first(corpus):
    sweeps = sparse_sweeps(corpus)
    second, first = (
        statistics.median(
            abs(cycles_for(swept, counts, WORMHOLE, first_formula=older) / float(row["measured_cycles"]) - 1)
            for row, swept, counts in sweeps
        )
        for older in (False, True)
    )
    assert len(sweeps) == 1230
    assert second < 0.2 < first


@pytest.mark.parametrize(("m_k", "hangs"), [(8, False), (1, True)])
def test_a_residual_path_must_hold_a_whole_strip_of_the_sparse_matmul(m_k, hangs):
    strips = {"m_k": m_k, "u_kt": 8 // m_k, "attributes": {"identity": True}}
    netlist = one_epoch(
        op("fork", "exp", "x", t=8),
        op("picks", "matmul", "x", ("fork", Tm("vstack", 8)), "x", t=8, **strips),
        op("join", "add", "fork", "picks", t=8),
    )
    result = simulate(netlist)

    assert (result.deadlock is not None, result.unbounded) == (hangs, ())
