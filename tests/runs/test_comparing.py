import gzip
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import in_process
from support.golden_runs import Compiler
from support.searching import warm_bench

import tilescope as ts
from tilescope.analysis.aligning import op_changes, same_op
from tilescope.model.join import join
from tilescope.model.report import Report
from tilescope.runs import Request, launch


def ops(**columns):
    return join([Report(ops=pd.DataFrame(columns))]).ops


def trace(kinds, times):
    names = [f"{kind}_{at}" for at, kind in enumerate(kinds)]
    return ops(name=names, type=list(kinds), duration_us=list(times), op_id=range(len(names)))


def test_the_largest_change_comes_first_and_fusing_is_explained():
    before = ops(name=["a", "b", "c", "exp"], epoch=0, cycles=[100, 1000, 5, 50], fidelity="HiFi4")
    after = ops(
        name=["a", "b", "c", "fused"],
        epoch=0,
        cycles=[110, 250, 5, 40],
        fidelity=["HiFi4", "LoFi", "HiFi4", "HiFi4"],
        fused_parts=[(), (), (), ("exp", "add")],
    )
    found = op_changes(before, after).astype(object).fillna("")
    assert found[["name", "state", "cycles_change", "settings", "note"]].values.tolist() == [
        ["b", "changed", -750, "fidelity HiFi4 → LoFi", ""],
        ["exp", "removed", "", "", "fused into fused"],
        ["fused", "added", "", "", "a fused group of 2 ops"],
        ["a", "changed", 10, "", ""],
        ["c", "same", 0, "", ""],
    ]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.text("ABC", min_size=1, max_size=30), st.data())
def test_ops_inserted_in_a_trace_are_the_only_ones_unpaired(kinds, data):
    longer = list(kinds)
    for _ in range(inserted := data.draw(st.integers(0, 4))):
        longer.insert(data.draw(st.integers(0, len(longer))), "X")
    found = op_changes(trace(kinds, map(ord, kinds)), trace(longer, map(ord, longer)))
    assert list(found.loc[found["state"] != "same", "type"]) == ["X"] * inserted
    assert len(found) == len(longer)


def test_a_real_profile_aligns_with_itself_less_three_ops(corpus, tmp_path):
    capture = corpus / "ttnn-perf/data/bh_p100_dlv3.csv.gz"
    lines = gzip.decompress(capture.read_bytes()).splitlines(keepends=True)
    (tmp_path / "shorter.csv").write_bytes(b"".join(lines[:40] + lines[43:]))
    found = ts.compare(capture, tmp_path / "shorter.csv").ops
    removed = found[found["state"] == "removed"]
    assert (len(removed), (found["state"] == "added").sum()) == (3, 0)
    assert (found["duration_us_change"].fillna(0) != 0).sum() == 0


@pytest.fixture(scope="module")
def two_fusings(tmp_path_factory):
    """The folders of two compiles. The second ends each group at its reciprocal, which renumbers them."""
    compile_ = Compiler(tmp_path_factory.mktemp("encoder"))
    placed = {"PYBUDA_COMPILE_DEPTH": "generate_netlist"}
    split = placed | {"PYBUDA_FUSE_STOP_ON_RECIPROCAL": 1}
    return [compile_("example:encoder", knobs)["files"] for knobs in (placed, split)]


def pairs_in(found):
    return set(found[["name_before", "name"]][found["state"].isin(["same", "changed"])].itertuples(False))


def test_renumbered_fused_ops_are_paired_by_their_parts(two_fusings):
    before, after = map(ts.open, two_fusings)
    old, new = (dict(report.ops[["name", "fused_parts"]].dropna().values) for report in (before, after))
    found = ts.compare(before, after).ops
    wanted = {(one, other) for one in old for other in new if old[one] and old[one] == new[other]}
    assert {pair for pair in pairs_in(found) if re.fullmatch(r"_fused_op_\d+", pair[0])} == wanted and len(
        wanted
    ) == 12
    notes = found.set_index(["name", "state"])["note"].to_dict()
    assert notes["_fused_op_4", "removed"] == "split into _fused_op_4, _fused_op_5"
    assert notes["_fused_op_5", "added"] == "was part of _fused_op_4"
    assert "was _fused_op_8" in notes.values()


def test_netlists_pair_alike_although_they_define_equal_fused_ops_once(two_fusings):
    netlists = [folder / "encoder_netlist.yaml" for folder in two_fusings]
    wanted = {
        pair for pair in pairs_in(ts.compare(*two_fusings).ops) if re.fullmatch(r"_fused_op_\d+", pair[0])
    }
    for before in (netlists[0], two_fusings[0]):
        assert {
            pair
            for pair in pairs_in(ts.compare(before, netlists[1]).ops)
            if re.fullmatch(r"_fused_op_\d+", pair[0])
        } == wanted


def test_files_that_list_no_parts_say_that_the_pairs_may_be_wrong(two_fusings):
    assert "paired by number" in ts.compare(*(each / "op_perf.csv" for each in two_fusings)).warnings[0]


def test_a_real_netlist_is_the_same_as_itself(corpus):
    netlist = corpus / "pybuda/data/netlists/bert_large_1enc_wh.yaml"
    found = ts.compare(netlist, netlist).ops
    assert set(found["state"]) == {"same"} and found["note"].isna().all()


def test_an_op_is_found_again_in_another_report(two_fusings):
    before, after = map(ts.open, two_fusings)
    assert same_op("_fused_op_8", before, after) == "_fused_op_10"
    assert same_op("_fused_op_2", before, after) == "softmax_17.dc.multiply.7"
    assert same_op("softmax_17.dc.multiply.7", after, before) == "_fused_op_2"
    assert same_op("gelu_31", before, after) == "gelu_31"
    assert same_op("gelu_31", before, Report()) is same_op("conv_1", before, after) is None


def test_a_nop_follows_the_fused_op_that_it_is_named_after():
    before = ops(name=["_fused_op_0", "buffer_0__fused_op_0_add"], epoch=0, fused_parts=[("c", "d"), ()])
    names = ["_fused_op_0", "_fused_op_1", "buffer_0__fused_op_0_add", "buffer_0__fused_op_1_add"]
    after = ops(name=names, epoch=0, fused_parts=[("a", "b"), ("c", "d"), (), ()])
    assert pairs_in(op_changes(before, after)) == {(names[0], names[1]), (names[2], names[3])}


def test_runs_of_different_commands_say_so():
    before, after = (launch(Request(command=("test", rows, "=", "32"))).result() for rows in ("32", "64"))
    assert ts.compare(before, after).summary() == [
        "run 2 against run 1",
        "  Command: test 32 = 32 → test 64 = 32",
        "  Status: passed → failed",
        "  Ops: none",
    ]


def test_two_golden_runs_from_python_and_the_command_line():
    bench = warm_bench("example:mlp")
    before, after = bench.run(), bench.run(PYBUDA_AMP_LIGHT=3)

    found = ts.compare(before, after)
    assert found.knobs.values.tolist() == [["PYBUDA_AMP_LIGHT", None, "3"]]
    assert found.figures.set_index("figure").at["pcc", "change"] == pytest.approx(after.pcc - before.pcc)
    matmuls = found.ops[found.ops["type"] == "matmul"]
    assert matmuls["settings"].str.contains("fidelity HiFi3 → LoFi").all()

    status, printed = in_process.tilescope_json("diff", 1, 2, "--json")
    assert (status, printed["knobs"]) == (0, [{"knob": "PYBUDA_AMP_LIGHT", "before": None, "after": "3"}])
    assert "PYBUDA_AMP_LIGHT: unset → 3" in in_process.tilescope("diff", 1).stdout
    assert [row["changes"] for row in in_process.tilescope_json("runs", "--json")[1]["runs"]] == [
        "",
        "PYBUDA_AMP_LIGHT=3",
    ]
    assert "There is no run 9" in in_process.tilescope("diff", 9).stderr
