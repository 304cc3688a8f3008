"""Made-up rows with worked answers, including the rules that no real capture exercises."""

import csv
import os

import pytest
from support.profiles import L1, matmul, op, signpost, tensor, write_capture

from tilescope.errors import InputError
from tilescope.model.report import ReadOptions
from tilescope.readers.profiler import READER, Profile

SHARDED = "{'program_config': 'MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig(in0_block_w=4)'}"


@pytest.fixture
def read(tmp_path):
    def read(*hosts, **choices):
        paths = [write_capture(tmp_path / f"{at}.csv", rows) for at, rows in enumerate(hosts)]
        for at, path in enumerate(paths):
            os.utime(path, (at, at))
        return READER.read(paths, ReadOptions(choices))

    return read


def times(report, column="duration_us"):
    return report.ops[column].fillna(-1).tolist()


def test_a_matmul_worked_by_hand(read):
    row = read([matmul(32, 1280, 1280, 60_893, MATH_FIDELITY="HiFi4")]).ops.iloc[0]
    assert (row.tflops, row.flops_pct, row.dram_pct) == pytest.approx((1.7220, 2.618, 19.619), abs=1e-3)
    assert (row["name"], row.label, row.bound) == ("Matmul_1", "Matmul 32 x 1280 x 1280", "SLOW")
    assert row.in_shapes == ((1, 1, 32, 1280), (1, 1, 1280, 1280))
    assert (row.in_memory, row.weight_format) == (("DRAM_INTERLEAVED",) * 2, "BFLOAT16")


def test_block_float_traffic_includes_the_exponents(read):
    rows = [matmul(32, 32, 32, 1000, weights="BFLOAT4_B")]
    assert read(rows).ops.dram_gb_per_s.item() == pytest.approx((2048 + 576 + 2048) / 1000)
    assert read(rows, like_tt_perf_report=True).ops.dram_gb_per_s.item() == pytest.approx(4.608)


@pytest.mark.parametrize(
    ("row", "bound", "theirs", "ours"),
    [
        (matmul(32, 4096, 4096, 150_000), "DRAM", "Shard the weights", "Shard the weights"),
        (matmul(256, 4096, 4096, 150_000), "DRAM", "Shard the weights", "Keep input 0 in L1"),
        (matmul(32, 4096, 4096, 150_000, attributes=SHARDED), "DRAM", "Use HiFi4", "Keep input 0 in L1"),
        (matmul(256, 4096, 4096, 150_000, cores=32), "BOTH", "Shard the weights", "Keep input 0 in L1"),
        (matmul(4096, 4096, 4096, 2_500_000, cores=32), "FLOP", "Use more cores", "Use more cores: 32 of 64"),
        (matmul(32768, 4096, 4096, 10**9), "SLOW", "Keep input 0 in L1", "Give a program config"),
    ],
)
def test_advice_follows_the_bound_and_is_possible(read, row, bound, theirs, ours):
    for like, advice in ((True, theirs), (False, ours)):
        ops = read([row], like_tt_perf_report=like).ops
        assert ops.bound.item() == bound
        assert ops.advice.item().startswith(advice)


def test_dram_sharded_and_sparse_matmuls(read):
    report = read(
        [
            matmul(32, 64, 64, 1000, attributes=SHARDED),
            matmul(32, 64, 64, 1000, code="SparseMatmul", attributes="{'nnz': '4'}"),
            matmul(32, 64, 64, 1000, code="SparseMatmul", attributes="{'nnz': 'std::nullopt'}"),
        ]
    )
    like_peer = read([matmul(32, 64, 64, 1000, attributes=SHARDED)], like_tt_perf_report=True)
    assert (report.ops.cores.tolist(), report.basis["cores"]) == ([64, 64, 64], "measured")
    assert (like_peer.ops.cores.tolist(), like_peer.basis["cores"]) == ([12], "estimated")
    assert report.ops.flops_pct[0] == like_peer.ops.flops_pct[0]
    assert times(report, "tflops") == pytest.approx([0.262144, 4 * 0.262144, -1])
    assert "nnz" in report.warnings[0]


def test_ops_beyond_the_peers_model_are_judged(read):
    big = tensor(1024, 1024)
    rows = [matmul(64, 64, 64, 1000, memory=L1), op("Unary", 16_000, tensors=[big] * 3)]
    assert read(rows).ops.bound.tolist() == ["SLOW", "DRAM"]
    assert read(rows, like_tt_perf_report=True).ops.bound.isna().all()


def test_a_grouped_convolution_is_mostly_wasted_work(read):
    attributes = "{'groups': '4'; 'input_tensor_shape': '{1; 8; 8; 16}'; 'c': 'Config(window_hw=(3;3))'}"
    tensors = [tensor(100, 32), tensor(288, 64), tensor(64, 64)]
    row = read([op("Conv2d", attributes=attributes, tensors=tensors)]).ops.iloc[0]
    assert (row.label, row.useful_pct) == ("Conv2d 64 x 288 x 64 [ABH=x|x ADB SR]", 12.5)


def test_corrupt_times_are_blank_and_reported(read):
    rows = [op(), op(ns="", gap=2_000_000), op(gap=2_000_000), op(gap=-5), op(gap=-2_000_000), op(cores=-3)]
    report = read(rows)
    assert times(report) == [1, -1, 1, 1, -1, 1]
    assert times(report, "gap_us") == [-1, -1, -1, -1, -1, 0.5]
    assert times(report, "cores")[-1] == -1
    assert "no valid time: 2, from ID 3" in report.warnings[0]


WINDOWS = [op(ns=1000), signpost("a"), op(ns=2000), signpost("b"), op(ns=3000), signpost("a"), op(ns=4000)]


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ({}, [1, 2, 3, 4]),
        ({"start_signpost": "b"}, [3, 4]),
        ({"end_signpost": "b"}, [1, 2]),
        ({"start_signpost": "a", "end_signpost": "a"}, [2, 3]),
        ({"start_signpost": "b", "end_signpost": "a"}, [3]),
        ({"like_tt_perf_report": True}, [2, 3, 4]),
        ({"like_tt_perf_report": True, "ignore_signposts": True}, [1, -1, 2, -1, 3, -1, 4]),
        ({"like_tt_perf_report": True, "start_signpost": "b", "end_signpost": "a"}, []),
    ],
)
def test_signpost_windows(read, choices, expected):
    report = read(WINDOWS, **choices)
    assert times(report) == expected
    assert report.part(Profile).stacked("memory").duration_us.sum() == sum(t for t in expected if t > 0)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"start_signpost": "c"}, "no signpost 'c'. It has 'a', 'b'"),
        ({"arch": "gpu"}, "no architecture 'gpu'"),
        ({"ignore_signposts": True, "end_signpost": "a"}, "contradicts"),
    ],
)
def test_wrong_options_are_refused(read, choices, message):
    with pytest.raises(InputError, match=message):
        read(WINDOWS, **choices)


def test_merging_takes_the_slowest_chip_and_the_mean_of_a_collective(read):
    rows = [op("Add", 1000), op("Add", 4000, device=1), op("Exp", 9000)]
    rows += [op("AllGather", 2000), op("AllGather", 6000, device=1)]
    report = read(rows)
    assert times(report) == [4, 9, 4]
    assert times(report, "imbalance_pct") == pytest.approx([75, -1, 200 / 3])
    assert "did not all run the same ops" in report.warnings[0]
    apart = read(rows, merge_devices=False)
    assert apart.ops["name"].tolist() == ["Add_1@0", "Add_1@1", "Exp_1", "AllGather_1@0", "AllGather_1@1"]
    assert apart.figures["device_time_us"].value == 12


def test_several_files_are_hosts_only_if_they_ran_the_same_ops(read):
    hosts = read([op(ns=1000)], [op(ns=3000)])
    assert (times(hosts), times(hosts, "device")) == ([3], [1])
    strangers = read([op("Add")], [op("Exp")])
    assert strangers.ops["type"].tolist() == ["Exp"]
    assert "do not belong together" in strangers.warnings[0]


def test_two_runs_of_one_model_in_the_profilers_folder_are_not_hosts(tmp_path):
    paths = [
        write_capture(tmp_path / "reports" / f"2025_01_01_10_0{minute}_00" / "ops.csv", [op(ns=ns)])
        for minute, ns in enumerate((3000, 1000))
    ]
    report = READER.read(paths, ReadOptions())
    assert (times(report), "a dated folder for each run" in report.warnings[0]) == ([1], True)


def test_a_replayed_trace_keeps_the_files_order(read):
    rows = [op(ns=1000, HOST_START_TS=9), op(ns=2000, HOST_START_TS=5)]
    assert times(read(rows)) == [2, 1]
    assert times(read([row | {"METAL TRACE ID": 0} for row in rows])) == [1, 2]


@pytest.mark.parametrize(
    ("cycles", "cores", "name"),
    [(1000, 64, "wormhole"), (1350, 110, "blackhole"), (1350, 20, "bh20"), (1202, 108, "grayskull")],
)
def test_the_clock_names_the_chip(read, cycles, cores, name):
    clock = {"DEVICE FW START CYCLE": 0, "DEVICE FW END CYCLE": cycles, "DEVICE FW DURATION [ns]": 1000}
    report = read([matmul(32, 32, 32, 1000, cores=cores, DEVICE_ARCH="") | clock])
    assert report.part(Profile).peaks.name == name
    assert report.ops.flops_pct.isna().item() == (name == "grayskull")


def test_stated_cores_are_drawn_only_if_they_are_all_that_ran(read):
    ranges = "{'m': 'Spec(grid={[(x=0;y=0) - (x=1;y=0)]; [(x=3;y=2) - (x=3;y=2)]})'}"
    size = "{'c': 'Config(compute_with_storage_grid_size=(x=2;y=1))'}"
    report = read([op(attributes=size), op(cores=3, attributes=ranges), op(cores=2, attributes=size)])
    assert report.cores[["op", "x", "y"]].to_numpy().tolist() == [
        ["Unary_2", 0, 0],
        ["Unary_2", 1, 0],
        ["Unary_2", 3, 2],
        ["Unary_3", 0, 0],
        ["Unary_3", 1, 0],
    ]
    assert report.ops.grid.fillna("").tolist() == ["", "", "1x2"]


def test_op_ids_drop_the_chip_number(read):
    assert times(read([op(device=5, GLOBAL_CALL_COUNT=7 * 1024 + 5)]), "op_id") == [7]
    assert times(read([op(GLOBAL_CALL_COUNT=1), op(GLOBAL_CALL_COUNT=1024)]), "op_id") == [1, 1024]


def test_a_spreadsheets_copy_gives_the_same_table(tmp_path):
    clean = write_capture(
        tmp_path / "a.csv", [matmul(32, 4096, 4096, 150_000, attributes=SHARDED + ";"), op()]
    )
    header, *rows = csv.reader(clean.read_text().splitlines())
    rows[0][header.index("DEVICE KERNEL DURATION [ns]")] = "150.000,0"
    with (tmp_path / "b.csv").open("w", encoding="utf-8-sig", newline="") as saved:
        csv.writer(saved, delimiter=";").writerows([["Title"], [name.title() for name in header], [], *rows])
    first, second = (READER.read([tmp_path / name], ReadOptions()) for name in ("a.csv", "b.csv"))
    assert second.ops.equals(first.ops)
    assert second.warnings == []
