"""The balancer's rules, each against a worked calculation or real netlists."""

import pytest
from support.placing import Tiles, one_dense, one_op, ops, pinned, placed, small_chip

from tilescope.errors import InputError
from tilescope.golden.balancer import DoesNotFit, write_placement
from tilescope.golden.balancer.blocks import dest_tiles, legacy_ublock, ublock
from tilescope.golden.balancer.free_cores import FreeCores
from tilescope.golden.balancer.l1_accumulate import accumulates_in_l1
from tilescope.golden.ir.kinds import KINDS, OpKind
from tilescope.netlist import Block, Op, read_descriptor, read_netlist

TILE_BYTES = 2080
USABLE_L1 = 1_027_968
SMALLEST = {"PYBUDA_BALANCER_POLICY_TYPE": "MinimizeGrid"}


@pytest.mark.parametrize(
    ("block", "limit", "expected"),
    [
        ((8, 8), 8, (1, 8)),
        ((4, 12), 8, (4, 2)),
        ((7, 1), 8, (7, 1)),
        ((6, 6), 4, (1, 3)),
        ((11, 13), 8, (1, 1)),
    ],
)
def test_the_ublock_is_the_largest_that_fits_dest_and_the_wider_on_a_tie(block, limit, expected):
    assert ublock(*block, limit) == expected


@pytest.mark.parametrize(("order", "expected"), [("r", (1, 4)), ("c", (2, 2))])
def test_the_legacy_ublock_serves_columns_first_unless_the_order_is_c(order, expected):
    assert legacy_ublock(8, 8, 8, order) == (2, 4)
    assert legacy_ublock(8, 8, 4, order) == expected


def test_the_legacy_ublock_rule_gives_the_ublocks_of_real_netlists(corpus):
    misses = {}
    for name in ("bert_large_1enc_wh", "bert_large_24enc_wh", "bert_base_lofi_gs", "resnet50_wh"):
        netlist = read_netlist(corpus / "pybuda" / "data" / "netlists" / f"{name}.yaml")
        plain = [op for op in netlist.ops() if op.type not in ("fused_op", "splice") and not op.is_sparse]
        assert len(plain) > 15
        misses[name] = sum(
            legacy_ublock(op.block.rows, op.block.cols, dest_tiles(op.acc_df), op.ublock_order)
            != op.block[3:]
            for op in plain
        )
    assert misses == {
        "bert_large_1enc_wh": 0,
        "bert_large_24enc_wh": 0,
        "bert_base_lofi_gs": 0,
        "resnet50_wh": 34,
    }


def test_a_matmul_takes_the_largest_u_kt_that_fits_beside_its_weights():
    # Weights 12 x 12 and output 2 x 4 x 12 leave 494 - 240 = 254 tiles. A step of u_kt takes 2 x (4 + 12).
    result = placed(one_dense(4, 12, 12), **SMALLEST)
    op = ops(result)["op"]

    assert (op.block, op.m_k, op.u_kt) == (Block(1, 1, 6, 4, 2), 2, 6)
    # In the end the weights are stored as the kernel reads them, and need no input buffer.
    tiles = {"in0": 2 * 4 * 6, "in1": 0, "in1 preloaded": 144, "output": 96}
    assert result.estimates["op"].l1_buffers == {label: n * TILE_BYTES for label, n in tiles.items()}
    assert result.graph.nodes["op"].attrs == {"m_k": 2, "u_kt": 6, "l1_acc": True}


def test_weights_that_overflow_l1_are_streamed_from_dram():
    result = placed(one_dense(1, 64, 8), **pinned("1x1"))

    assert result.netlist.graphs[0].preloaded == set()
    assert result.estimates["op"].limiter[:2] == (int(512 * TILE_BYTES / 10.2), "DRAM read in1")


def test_legal_grids_divide_the_output_and_fit_the_chip():
    grids = placed(one_op("exp", 1, 14, 9)).op_facts["op"]["legal_grids"]

    assert grids == ["1x1", "1x3", "2x1", "2x3", "7x1", "7x3"]


def test_an_output_too_big_for_l1_is_streamed_by_rows():
    # Two blocks must fit in 494 tiles: 64 x 8 / 2 is too big, and 64 x 8 / 4 is not.
    op = ops(placed(one_op("exp", 1, 64, 8), **pinned("1x1")))["op"]

    assert (op.block.t, op.block.rows, op.block.cols) == (4, 16, 8)
    assert [tuple(tm[:2]) for tm in op.inputs[0].tms] == [("vslice", 4)]


def test_a_producer_holds_twice_what_its_consumer_stacks():
    net = Tiles()
    net.op("merged", "exp", (net.op("heads", "exp", net.input(12, 2, 1)), ("hstack", 12)))

    assert ops(placed(net))["heads"].buf_size_mb == 24


@pytest.mark.parametrize(("cols", "cycles"), [(8, 45_000), (4096, 125_000)])
def test_the_nlp_target_is_clamped(cols, cycles):
    assert placed(one_dense(8, 8, cols)).log[1].endswith(f"set to {cycles}")


def test_nlp_takes_the_slowest_grid_within_target_at_a_row_for_six_tiles():
    # An exp costs 1,771 cycles a tile: 12 x 8 tiles take 170,000 on one core, and 42,500 on four.
    assert ops(placed(one_op("exp", 1, 12, 8), PYBUDA_NLP_MANUAL_TARGET=45_000))["op"].grid == (2, 2)


def test_throughput_is_the_clock_over_each_epochs_slowest_op():
    net = Tiles()
    net.op("second", "exp", net.op("first", "exp", net.input(1, 1, 8)))
    cycles = 9 + 8 * 1771

    assert placed(net).inputs_per_s == pytest.approx(1e9 / cycles, rel=0.01)
    assert placed(net, PYBUDA_SINGLE_OP_EPOCHS=1).inputs_per_s == pytest.approx(1e9 / (2 * cycles), rel=0.01)


def test_rectangles_go_to_the_first_free_place_row_by_row():
    free_cores = FreeCores(3, 4, auto_transpose=False)

    spots = [free_cores.take(grid) for grid in [(2, 2), (1, 2), (1, 3), (1, 1), (3, 1), (2, 1)]]

    assert [position and position.loc for position in spots] == [(0, 0), (0, 2), (2, 0), (1, 2), None, (1, 3)]


def test_a_tall_op_is_turned_only_if_it_sticks_out_and_lands_no_later():
    free_cores = FreeCores(6, 8, auto_transpose=True)

    spots = [free_cores.take(grid) for grid in [(2, 2), (2, 1), (4, 1), (3, 1)]]

    assert [spot[:2] for spot in spots] == [((0, 0), False), ((0, 2), False), ((0, 3), True), ((0, 7), False)]


@pytest.mark.parametrize(
    ("intermed", "acc", "out", "m_k", "relu", "expected"),
    [
        ("Float16_b", "Float16_b", "Float16_b", 2, False, True),
        ("Float16_b", "Float16_b", "Float16_b", 1, False, False),
        ("Float16_b", "Float16_b", "Float16_b", 4, True, False),
        ("Float16_b", "Float16_b", "Bfp8_b", 2, False, False),
        ("Float16_b", "Float16_b", "Bfp8_b", 2, True, True),
        ("Float16_b", "Float16_b", "Bfp8_b", 3, False, True),
        ("Bfp8_b", "Float16_b", "Bfp8_b", 4, False, False),
        ("Float16_b", "Float32", "Float16_b", 4, False, False),
        ("Float32", "Float32", "Float16_b", 4, False, True),
    ],
)
def test_l1_accumulation(intermed, acc, out, m_k, relu, expected):
    op = Op("op", "matmul", [], (1, 1), Block(1, 1, 1, 1, 1), out, intermed, acc, m_k=m_k, u_kt=1)
    op.attributes["relu_en"] = relu

    assert accumulates_in_l1(op) is expected


def test_a_vocabulary_of_50257_is_streamed_a_column_at_a_time_unless_padding_is_asked_for():
    plain, padded = (
        placed(one_dense(4, 24, 1571), **knobs) for knobs in ({}, {"PYBUDA_PAD_OUTPUT_BUFFER": 1})
    )

    assert (ops(plain)["op"].grid[1], plain.op_facts["op"]["t_stream"]) == (1, [1, 1571])
    assert padded.op_facts["op"]["padded_tiles"] == [4, 1575]
    assert padded.inputs_per_s > 2 * plain.inputs_per_s


def test_an_op_with_no_model_is_padded_and_its_reader_drops_the_padding():
    net = Tiles()
    net.dense("back", net.dense("head", net.input(1, 251, 2), 257), 2)

    result = placed(net, TILESCOPE_MICROBATCH=1)

    assert result.notes[0] == "head is padded from 251 x 257 tiles to 252 x 270."
    assert result.netlist.queues["head.weight"].shape == (1, 2, 270)
    operand = ops(result)["back"].inputs[0]
    assert (operand.source in result.netlist.queues, operand.tms[0].kind) == (True, "unpad")
    assert operand.tms[0].tiles == (1, 13)


def test_an_op_that_fits_no_grid_says_by_how_much_and_what_would_help():
    net = one_op("exp", 1, 1, 251)
    net.op("twin", "exp", "x")
    over = (2 * 251 + 2) * TILE_BYTES - USABLE_L1
    knobs = {"PYBUDA_DISABLE_PADDING_PASS": 1, "PYBUDA_DISABLE_STREAM_OUTPUT": 1}

    with pytest.raises(DoesNotFit) as caught:
        placed(net, **knobs)

    message = str(caught.value)
    assert "op (exp, 1 x 1 x 251 tiles) fits no grid" in message
    assert f"(in0 4,160, output 1,044,160): {over:,} more than the 1,027,968 usable" in message
    assert "unset PYBUDA_DISABLE_PADDING_PASS, so that it is padded to 1 x 252 tiles" in message
    assert "set PYBUDA_ENABLE_SINGLE_BUFFER_FALLBACK=1" in message
    assert f"raise PYBUDA_EXTRA_L1_MARGIN by {over}" in message
    assert "unset PYBUDA_DISABLE_STREAM_OUTPUT" in message
    assert "SUPRESS" not in message
    assert message.endswith("fit no grid either: twin.")
    assert placed(net, **knobs, PYBUDA_EXTRA_L1_MARGIN=over).epochs == 1


def test_a_margin_larger_than_the_backends_share_is_not_offered():
    with pytest.raises(DoesNotFit) as caught:
        placed(one_op("exp", 1, 1571, 1571), PYBUDA_DISABLE_PADDING_PASS=1)

    assert "MARGIN" not in str(caught.value)


def test_a_splice_takes_its_span():
    net = Tiles()
    source = net.op("qkv", "nop", net.input(1, 4, 6))
    net.node("key", "op", (1, 4, 2), "splice", (source,), dim="c", spans=((64, 128),))

    result = placed(net, **pinned("1x1", "*"))

    assert result.op_facts["key"]["legal_grids"] == ["1x1", "2x1", "4x1"]
    assert ops(result)["key"].block.ublock_ct == 2
    assert ops(result)["key"].attributes == {"granularity": "ublock", "input0": [1, 1, 2]}
    assert result.notes == []


def test_an_edge_that_the_deadlock_check_cannot_follow_is_named(monkeypatch):
    monkeypatch.setitem(KINDS, "topk", OpKind(None))
    net = Tiles()
    net.op("best", "topk", net.op("scores", "exp", net.input(1, 1, 1)))

    assert "unlimited room to 1 of the edges" in placed(net).notes[0]


def test_matrices_that_a_splice_takes_later_need_buffering():
    net = Tiles()
    fork = net.op("fork", "nop", net.input(16, 1, 1))
    net.node("both", "op", (32, 1, 1), "splice", (fork, fork), dim="z", spans=((0, 16), (0, 16)))

    assert placed(net, PYBUDA_DISABLE_FORK_JOIN_BUF=1).hung
    assert not placed(net).hung


def test_queues_that_overflow_dram_name_the_microbatch():
    net = Tiles()
    net.op("second", "exp", net.op("first", "exp", net.input(1, 8, 8)))

    with pytest.raises(
        DoesNotFit, match=r"e2e_first_0 overflows .* Lower TILESCOPE_MICROBATCH \(now 1000000\)"
    ):
        placed(net, PYBUDA_SINGLE_OP_EPOCHS=1, TILESCOPE_MICROBATCH=10**6)


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        (pinned("3x1"), "does not divide its 4 x 251 tiles. Choose one of 1x1, 2x1, 4x1"),
        (pinned("20x1"), "the chip is only 10x8"),
        (pinned("1x1") | {"PYBUDA_DISABLE_STREAM_OUTPUT": 1}, "would overflow L1. Choose one of 4x1"),
        ({"TILESCOPE_HARVESTED_ROWS": 10}, "Give at most 9"),
        ({"TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE": 2**21}, "a core has only"),
        ({"PYBUDA_NLP_MANUAL_TARGET": -5}, "cannot be negative"),
        ({"PYBUDA_PAD_MM": "{7: 3}"}, "larger counts"),
        ({"PYBUDA_LIMIT_GRID_SHAPE_PER_SUBGRAPH": "0,2"}, "id,rows,columns"),
        ({"PYBUDA_OVERRIDE_DEVICE_YAML": "wormhole_b0_4x6.yaml"}, "Give the full path"),
    ],
)
def test_bad_knobs_name_the_remedy(knobs, message):
    net = one_op("exp", 1, 4, 251)
    net.dense("other", "x", 1)

    with pytest.raises(InputError, match=message):
        placed(net, **knobs, PYBUDA_ENABLE_SINGLE_BUFFER_FALLBACK=1)


def test_an_epoch_gives_up_ops_when_a_nop_has_no_core(tmp_path):
    knobs = small_chip(tmp_path, 5) | SMALLEST

    grown = placed("fork-join", **knobs)
    crowded = placed("fork-join", **knobs, PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS=1)

    assert [len(graph.ops) for graph in grown.netlist.graphs] == [5]
    assert [len(graph.ops) for graph in crowded.netlist.graphs] == [4, 1]
    assert not crowded.hung


def test_the_files_hold_what_was_placed(tmp_path):
    result = placed("cnn", TILESCOPE_HARVESTED_ROWS=2, PYBUDA_EXTRA_L1_MARGIN=1000)

    write_placement(result, tmp_path)

    assert read_descriptor(tmp_path / "device_desc.yaml").device == result.target.device
    assert [op.name for op in read_netlist(tmp_path / "cnn_netlist.yaml").ops()] == list(ops(result))
    assert len((tmp_path / "op_perf.csv").read_text().splitlines()) == 1 + len(ops(result))
    total = (tmp_path / "balancer_score.csv").read_text().split()[-1]
    assert float(total) == pytest.approx(result.inputs_per_s, rel=1e-5)
    assert not (tmp_path / "simulation.json").exists()
