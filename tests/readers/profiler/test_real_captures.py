"""Real captures, against the output of tt-perf-report 1.4.1."""

import json
import re

import pandas as pd
import pytest

from tilescope.model.report import ReadOptions
from tilescope.readers.profiler import READER, Profile

NUMBERS = {
    "ID": "id",
    "Total %": "share_pct",
    "Device": "device",
    "Device Time": "duration_us",
    "Op-to-Op Gap": "gap_us",
    "Cores": "cores",
    "DRAM": "dram_gb_per_s",
    "DRAM %": "dram_pct",
    "FLOPs": "tflops",
    "FLOPs %": "flops_pct",
    "Global Call Count": "call_count",
    "Available Cores": "available_cores",
}
TEXTS = {"OP Code": "label", "Bound": "bound", "Output Datatype": "out_format", "Op Category": "category"}
STACKED = {
    "Total % [%]": "share_pct",
    "Device Time Sum [μs]": "duration_us",
    "Op Count": "calls",
    "Min FLOPs [%]": "flops_min_pct",
    "Max FLOPs [%]": "flops_max_pct",
    "Mean FLOPs [%]": "flops_mean_pct",
    "Std FLOPs [%]": "flops_std_pct",
    "Weighted Mean FLOPs [%]": "flops_weighted_pct",
}
# How each piece of the peer's advice begins, and how ours does.
ADVICE = {
    "No program_config": "Give a program config",
    "If possible place": "Keep input 0 in L1",
    "in0_block_w=": "The blocking is fine",
    "Use HiFi2 or": "Use HiFi2 or HiFi4",
    "HiFi2 is recommended": "Use HiFi2 for accuracy",
    "If your matmuls": "Use HiFi4",
    "Increase grid": "Use more cores",
}


@pytest.fixture
def data(corpus):
    return corpus / "ttnn-perf" / "data"


def read(path, **choices):
    return READER.read([path], ReadOptions(choices))


def choices_of(flags):
    choices, flags = {"like_tt_perf_report": True}, iter(flags)
    for flag in flags:
        name = flag[2:].replace("-", "_")
        if name == "no_merge_devices":
            choices["merge_devices"] = False
        else:
            choices[name] = name == "ignore_signposts" or next(flags)
    return choices


def close(expected, **tolerance):
    return pytest.approx(expected.astype(float).tolist(), nan_ok=True, **tolerance)


@pytest.mark.parametrize("number", range(14))
def test_like_tt_perf_report_gives_its_numbers(data, number):
    case = json.loads((data / "cases.json").read_text())[number]
    report = read(data / case["input"], **choices_of(case["options"]))
    ops, expected = report.ops, pd.read_csv(data / case["per_op"])

    assert len(ops) == case["rows"]
    assert ops["name"].is_unique
    for theirs, ours in NUMBERS.items():
        assert ops[ours].astype(float).tolist() == close(expected[theirs], rel=1e-9), ours
    for theirs, ours in TEXTS.items():
        assert ops[ours].fillna("").tolist() == expected[theirs].astype(object).fillna("").tolist(), ours
    fidelity = expected["Math Fidelity"].str.extract(r"^(LoFi|HiFi\d)")[0].dropna()
    assert ops.fidelity[fidelity.index].tolist() == fidelity.tolist()
    for ours, theirs in zip(ops.advice.fillna(""), expected.Advice.astype(object).fillna(""), strict=True):
        starts = [ADVICE[start] for start in re.findall(f"(?:^| • )({'|'.join(ADVICE)})", theirs)]
        assert re.fullmatch(" • ".join(f"{start}[^•]*" for start in starts), ours)

    stacked, expected = report.part(Profile).stacked("memory"), pd.read_csv(data / case["stacked"])
    stacked = stacked.sort_values([name for name in ("group", "device") if name in stacked])
    expected = expected.sort_values([name for name in ("Op Code", "Device") if name in expected])
    assert stacked.group.tolist() == expected["Op Code"].tolist()
    assert stacked.category.tolist() == expected["Op Category"].tolist()
    for theirs in STACKED.keys() & set(expected):
        assert stacked[STACKED[theirs]].tolist() == close(expected[theirs], abs=0.01), theirs


def test_the_whole_capture_is_the_default(data):
    report = read(data / "bh20_oft.csv.gz")
    assert len(report.ops) == 1571
    assert report.ops.section[report.ops.id == 177].item() == "ResNet module started"
    assert (report.chip.rows, report.chip.cols) == (4, 5)
    counted = report.cores.groupby("op", observed=True).size()
    assert len(counted) > 1000
    assert (counted == report.ops.set_index("name").cores[counted.index]).all()


def test_the_clock_reveals_the_chip(data):
    report = read(data / "ops_perf_results_2025_09_18_11_39_20.csv.gz")
    expected = pd.read_csv(data / "ops_perf_results_2025_09_18_11_39_20.expected.csv").set_index("ID")
    assert report.part(Profile).peaks.name == "bh20"
    assert report.ops.flops_pct.tolist() == close(expected["FLOPs %"][report.ops.id], rel=1e-9)


def test_long_gaps_are_kept_apart_and_a_given_config_is_seen(data):
    report = read(data / "wh_clip_encoder_2.csv.gz")
    ops = report.ops
    assert len(report.tables["Long gaps"]) == 22
    assert ops.share_pct.idxmax() == ops.duration_us.idxmax()
    advice = ops.advice[ops["type"] == "MinimalMatmulOp"]
    assert len(advice) == 384
    assert advice.str.contains("K_block_size=").all()
    assert ops.useful_pct[ops.id == 8].item() == pytest.approx(100 * 19 / 32)


def test_matmuls_wholly_in_l1_are_judged(data):
    ops = read(data / "ops_perf_results_2025_02_16_18_11_10.csv.gz").ops
    in_l1 = ops[(ops["type"] == "Matmul") & ops.dram_pct.isna()]
    assert in_l1.bound.tolist() == ["SLOW"] * 16


def test_merging_shows_the_imbalance(data):
    ops = read(data / "bh_8xp150_deepseek_v3_d_p.csv.gz").ops
    chips = pd.read_csv(data / "bh_8xp150_deepseek_v3_d_p.unmerged.csv")
    times = chips["Device Time"][chips["OP Code"].str.startswith("RingJointSDPA")]
    assert ops.spread_us.max() == pytest.approx(times.max() - times.min())
