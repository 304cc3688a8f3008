import json

import pytest
from support import profiles

import tilescope as ts

DEVICE_REPORT = """\
GLOBAL CALL COUNT,METAL TRACE ID,METAL TRACE REPLAY SESSION ID,DEVICE ID,OP NAME,CORE COUNT,\
DEVICE KERNEL DURATION [ns],DEVICE KERNEL START CYCLE,DEVICE KERNEL END CYCLE
1024,0,1,0,,8,1000,100,1100
1024,0,2,0,,8,2000,9000,11000
2048,0,1,0,,64,3000,2000,5000
2048,0,2,0,,64,6000,12000,18000
"""
PERF_REPORT = """\
ID,Total %,Bound,OP Code,Device,Device Time,Op-to-Op Gap,Cores,FLOPs %,Math Fidelity,\
Output Datatype,DRAM Sharded
2,,,decode (signpost),,,,,,nan,nan,False
3,80,SLOW,MatmulDeviceOperation 32 x 2048 x 3072,0,15.5,0.5,48.0,9.8,LoFi BF16 x BFP4 => BF16,BFLOAT16,False
4,20,DRAM,MatmulDeviceOperation 32 x 64 x 64,0,4.5,,12,30,HiFi2 BF16 x BFP8 => BF16,BFLOAT16,True
"""


def test_real_tables_give_the_facts_of_their_index(corpus):
    folder = corpus / "evidence/data"
    files = [
        each for each in json.loads((folder / "index.json").read_text())["files"] if "per-op" in each["file"]
    ]
    assert len(files) >= 5
    for each in files:
        report, facts = ts.open(folder / each["file"]), each["computed"]
        assert len(report.ops) == facts["rows"] == report.ops["name"].nunique()
        if "kernel_ns_by_replay" in facts:
            replays = report.tables["Replays"]
            found = dict(
                zip(replays["section"].str.split().str[-1], 1000 * replays["duration_us"], strict=True)
            )
            assert found == pytest.approx(facts["kernel_ns_by_replay"])
            assert f"{facts['mhz']:,} MHz" in report.notes[-1]
        else:
            assert report.figures["device_time_us"].value == pytest.approx(facts["device_time_us"])


def test_replays_are_put_in_order_of_time_and_summed_apart(tmp_path):
    (path := tmp_path / "cpp_device_perf_report.csv").write_text(DEVICE_REPORT)
    report = ts.open(path)
    assert report.ops["name"].tolist() == ["op_1_replay1", "op_2_replay1", "op_1_replay2", "op_2_replay2"]
    assert report.ops["share_pct"].tolist() == [25, 75, 25, 75]
    assert report.figures["device_time_us"].value == 8


def test_tt_perf_reports_own_table(tmp_path):
    (path := tmp_path / "report.csv").write_text(PERF_REPORT)
    ops = ts.open(path).ops.set_index("name")
    wanted = ["duration_us", "cores", "cores_basis", "fidelity", "sizes", "bound"]
    assert ops.loc["Matmul_1", wanted].tolist() == [15.5, 48, "measured", "LoFi", "32 x 2048 x 3072", "SLOW"]
    assert (ops.at["Matmul_2", "cores_basis"], ops["type"].iloc[0]) == ("estimated", "signpost")


def test_beside_the_profile_a_lesser_table_is_left_out(tmp_path):
    (tmp_path / "report.csv").write_text(PERF_REPORT)
    profiles.write_capture(tmp_path / "ops_perf_results.csv", [profiles.op("Add")])
    report = ts.open(tmp_path)
    assert report.ops["name"].tolist() == ["Add_1"]
    assert "report.csv is left out, since the profile says more." in report.notes


def test_a_table_without_gaps_does_not_claim_that_there_were_none(tmp_path):
    path = tmp_path / "report.csv"
    path.write_text(PERF_REPORT.replace("Op-to-Op Gap", "Mine"))

    assert "gap_time_us" not in ts.open(path).figures
