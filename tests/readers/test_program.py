import json
import math
import random

import pytest
from support.journals import TENSOR, Journal

import tilescope as ts
from tilescope.readers.program.blame import Blame

LOFI = {"compute": {"fidelity": "LoFi", "fp32_dest": False, "why": "Passing core_grid= did it."}}


def residual_block():
    """The branch has the larger error of its own, but little of it is left after the sum."""
    journal = Journal()
    x = journal.call("from_torch", 1)
    branch = journal.call("exp", 2, x, error=0.2, alone=0.2)
    total = journal.call("add", 3, x, branch, error=0.003)
    y = journal.call("matmul", 4, total, x, error=0.005, alone=0.004, form=LOFI)
    journal.call("exp", 5, x, error=0.5, alone=0.5)  # Nothing reads it.
    journal.call("to_torch", 6, y, error=0.005, form={"outputs": []})
    return journal


def test_the_blame_follows_the_results_error_and_not_the_largest_anywhere(tmp_path):
    report = residual_block().report(tmp_path)
    shares = dict(zip(report.ops.source, report.ops.error_share, strict=True))
    # Of 5 squared, the matmul makes 4 squared and inherits 3 squared.
    assert (shares["model.py:4"], shares["model.py:2"]) == pytest.approx((16 / 25, 9 / 25))
    assert str(report.part(Blame)) == (
        "ttnn.matmul at model.py:4 makes about 64% of the error of the result read at model.py:6. "
        "Passing core_grid= did it. LoFi multiplies only the top 5 bits of one operand by the top 7 of the "
        "other. Its 512 products are summed in a 16-bit dest."
    )
    assert report.figures["rel_rms"].value == 0.005 and not report.fills("duration_us", "cycles")
    # 2 x 16 tiles of output, each of 16 products, in one phase.
    assert report.figures["math_phases"].value == 512
    into_add = report.edges[report.edges.consumer == "add@model.py:3"]
    assert list(into_add.producer) == ["from_torch@model.py:1", "exp@model.py:2"]


def test_the_first_op_to_overflow_is_blamed(tmp_path):
    journal = Journal()
    x = journal.call("matmul", 1, error=0.1, alone=0.1)
    y = journal.call("add", 3, journal.call("exp", 2, x, non_finite=3), x, non_finite=3)
    journal.call("to_torch", 4, y, non_finite=3)
    assert journal.report(tmp_path).part(Blame).op == "exp@model.py:2"


def test_the_shares_of_any_program_add_up_to_one(tmp_path):
    chance = random.Random(0)
    for _ in range(5):
        journal = Journal()
        for line in range(30):
            reads = chance.sample(range(line), min(line, chance.randint(1, 3)))
            last = journal.call(
                "add", line % 7, *reads, error=chance.uniform(0.1, 1), alone=chance.uniform(0, 0.3)
            )
        journal.call("to_torch", 99, last, error=0.5)
        report = journal.report(tmp_path)
        lines = ts.by_source_line(report)
        assert report.ops.error_share.sum() == pytest.approx(1) == lines.error_share.sum()
        assert list(lines.calls) == [5, 5, 4, 4, 4, 4, 4, 1]
        assert list(lines.rel_rms) == list(report.ops.groupby("source", sort=False).rel_rms.max())


def test_files_of_one_name_and_repeated_calls_are_told_apart(tmp_path):
    journal = Journal()
    for file in ("/w/bert/mlp.py", "/w/vit/mlp.py", "/w/vit/mlp.py", "/w/vit/run.py"):
        journal.call("relu", 7, form={"file": file})
    names = ["relu@bert/mlp.py:7", "relu@vit/mlp.py:7", "relu@vit/mlp.py:7#2", "relu@run.py:7"]
    assert list(journal.report(tmp_path).ops.name) == names


@pytest.mark.parametrize(
    ("summary", "verdict", "warns"),
    [
        ({}, None, False),
        ({"exit_code": 0, "floor": 0.9}, "passed", False),
        ({"exit_code": 0, "floor": 0.99999}, "passed", True),
        ({"exit_code": 0, "floor": 0.99999, "holds_floor": True}, "mismatch", False),
        ({"exit_code": 1, "floor": 0.9, "failed_check": "assert pcc > 0.99999"}, "mismatch", False),
        ({"exit_code": 1, "floor": 0.9}, "failed", False),
    ],
)
def test_the_program_judges_itself_unless_the_floor_is_to_be_held(summary, verdict, warns, tmp_path):
    report = residual_block().report(tmp_path, **summary)
    assert (report.verdict, bool(report.warnings)) == (verdict, warns)
    assert list(report.problems.op) == ["matmul@model.py:4"] * (verdict == "mismatch")


def test_one_unknown_result_takes_the_headline_away(tmp_path):
    journal = residual_block()
    odd = journal.call("odd", 7, label="unknown")
    journal.add("problem", cause="unmodelled", index=odd, op="ttnn.odd", message="No model.")
    journal.call("to_torch", 8, odd, unknown_from=odd)
    report = journal.report(tmp_path, exit_code=1, failed_check="assert nan > 0.99")
    assert "pcc" not in report.figures and list(report.ops.arithmetic[-2:]) == ["unknown"] * 2
    assert report.verdict == "failed" and "follows from ttnn.odd" in report.findings[0]


def clash():
    journal = Journal()
    journal.buffer(1, 0, 1200, 300)
    journal.call("from_torch", 1, buffers_out=[1])
    journal.buffer(2, 1, 700, 500, cores=[[0, 0, 1, 0]])
    journal.call("relu", 2, 0, buffers_in=[1], buffers_out=[2], l1_peak=850, form={"cb_bytes": 64})
    journal.buffer(3, 2, 600, 100)
    journal.call("exp", 3, 0, buffers_in=[1], buffers_out=[3])
    journal.add("free", buffer=3, before=3)
    index = journal.enter("matmul", 4, inputs=[TENSOR], outputs=[])
    live = [
        {"buffer": 1, "input": True, "used_again": "yes"},
        {"buffer": 2, "in_the_way": True, "used_again": "no", "holders": [{"name": "spare"}]},
    ]
    facts = {"memory": "l1_clash", "cb_end": 900, "buffer_type": "L1", "live": live}
    place = {"index": index, "form": index, "op": "ttnn.matmul", "file": "/repo/model.py", "line": 4}
    journal.add("problem", cause="ttnn", stopped=True, message="They clash", **place, **facts)
    return journal


def test_a_clash_keeps_what_came_before_and_names_what_is_in_the_way(tmp_path):
    report = clash().report(tmp_path, exit_code=1)
    assert list(report.ops.l1_bytes) == [300, 850 + 64, 900, 800 + 800]
    assert (report.verdict, *report.problems.kind, *report.problems.op) == (
        "failed",
        "cb-clash",
        "matmul@model.py:4",
    )
    assert "No later line reads `spare` (500 B, made at model.py:2)" in report.findings[0]
    table = ts.address_map(report, "matmul@model.py:4", core=(5, 5))
    assert table[["address", "bytes", "source", "on_core", "in_the_way"]].to_numpy().tolist() == [
        [100, 800, "model.py:4", True, False],
        [700, 500, "model.py:2", False, True],
        [1200, 300, "model.py:1", True, False],
    ]


def test_a_refusal_that_the_program_expects_is_only_a_warning(tmp_path):
    journal = clash()
    journal.call("relu", 5, 0, buffers_in=[1])
    report = journal.report(tmp_path, exit_code=0)
    assert report.verdict == "passed" and "ttnn refused ttnn.matmul at model.py:4" in report.warnings[0]
    assert list(ts.address_map(report, "relu@model.py:5").used_again) == ["no", "yes"]


def test_a_journal_that_is_cut_anywhere_opens_with_what_it_has(tmp_path):
    path = clash().write(tmp_path)
    whole = path.read_bytes()
    for end in range(whole.index(b"\n") + 1, len(whole), 97):
        path.write_bytes(whole[:end])
        entered = sum(b'"enter"' in line for line in whole[:end].split(b"\n")[:-1])
        assert len(ts.open(path).ops) == entered


def test_damage_is_told_and_a_newer_journal_is_refused(tmp_path):
    journal = residual_block()
    journal.add("something new")
    journal.add("op", index="seven")
    assert "1 of its lines are left out (line 22" in journal.report(tmp_path).warnings[0]
    journal.records[0]["version"] = 2
    with pytest.raises(ts.InputError, match="newer Tilescope"):
        ts.open(journal.write(tmp_path))


def test_any_field_may_be_missing_or_null(tmp_path):
    chance = random.Random(1)
    for _ in range(40):
        journal = chance.choice([clash, residual_block])()
        journal.records = json.loads(json.dumps(journal.records))
        for record in chance.sample(journal.records[1:], 3):
            record[chance.choice([*record][1:])] = chance.choice([None, [], -1])
        assert len(journal.report(tmp_path, exit_code=1).ops) >= 1


def test_a_wrong_scale_misses_the_floor_although_pcc_cannot_see_it(tmp_path):
    journal = Journal()
    journal.call("to_torch", 2, journal.call("sum", 1, error=0.5, alone=0.5), error=0.5)
    journal.records[-1]["error"] |= {"pcc": 1.0, "gain": 0.5, "judged_pcc": 0.866}
    report = journal.report(tmp_path, exit_code=0, floor=0.99, holds_floor=True)
    assert report.verdict == "mismatch" and "judged by error" in report.findings[0]


def test_a_weight_that_an_override_narrowed_is_blamed_on_the_line_that_uses_it(tmp_path):
    journal = Journal()
    weight = journal.call("from_torch", 1, error=0.002, alone=0.002)
    narrowed = {"overridden": {"weight_type": {"from": "bfloat16", "to": "bfloat4_b"}}}
    y = journal.call("matmul", 2, weight, weight, error=0.1, alone=0.005, form=narrowed)
    journal.call("to_torch", 3, y, error=0.1)
    blame = journal.report(tmp_path).part(Blame)
    assert (blame.source, blame.why) == ("model.py:2", "An override makes its weight bfloat4_b.")


@pytest.mark.parametrize(
    ("first", "told"),
    [
        (0.01, "model.py:2, called from model.py:8, makes about 100% of the error of the result read at"),
        (0.2, "model.py:2 makes about 100% of the error of the result read at model.py:9, over its 2 calls."),
    ],
)
def test_a_helpers_caller_is_named_if_it_makes_most_of_the_error(first, told, tmp_path):
    def through(line):
        return {"stack": [["/repo/model.py", each, "f"] for each in (2, 4, line, 20)]}

    journal = Journal()
    x = journal.call("exp", 2, error=first, alone=first, form=through(7))
    y = journal.call("exp", 2, x, error=math.hypot(first, 0.2), alone=0.2, form=through(8))
    journal.call("to_torch", 9, y, error=math.hypot(first, 0.2))
    assert told in journal.report(tmp_path).part(Blame).headline


def test_reading_what_nothing_wrote_is_not_blamed_on_the_ops_arithmetic(tmp_path):
    journal = Journal()
    y = journal.call("relu", 2, journal.call("empty", 1), non_finite=9)
    journal.call("to_torch", 3, y, non_finite=9)
    assert "ttnn.empty at model.py:1, which nothing has written" in journal.report(tmp_path).part(Blame).why


def test_an_override_of_a_later_line_of_a_call_is_told_the_first(tmp_path):
    journal = Journal()
    journal.call("linear", 3, form={"end_line": 6})
    inside, after = journal.report(tmp_path, exit_code=0, rules=["linear@model.py:6", "model.py:7"]).warnings
    assert inside.endswith("that of ttnn.linear is model.py:3.") and "names no call" in after
