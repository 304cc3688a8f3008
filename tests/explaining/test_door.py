"""`tilescope explain` and `ts.explain` on anything, and `run` and `ops` on the same."""

import json
import sys

import pytest
from support.failures import CLASH, TIMEOUT, logged, out_of_memory, problems
from support.in_process import tilescope, tilescope_json
from support.watcher_logs import chip, log

import tilescope as ts
from tilescope.model.report import Report
from tilescope.readers.failures import READER, settled
from tilescope.readers.l1 import Holder, L1Map, L1Timeline

STUCK = chip({(2, 2): "NSW,W,W,W,W"})


def test_a_file_and_standard_input_give_the_same(tmp_path):
    (tmp_path / "report.md").write_text(f"It fails:\n```\n{CLASH}\n```\n")

    status, from_file = tilescope_json("explain", tmp_path / "report.md", "--json")
    _, piped = tilescope_json("explain", "--json", input=f"\n\n{CLASH}")

    assert (status, from_file["verdict"], from_file["suspects"]) == (1, "failed", [])
    assert [row | {"source": "report.md"} for row in piped["problems"]] == from_file["problems"]
    assert from_file["problems"][0]["short_by_bytes"] == 100_032


def test_the_terminal_shows_the_shortfall_a_map_and_each_basis():
    done = tilescope("explain", input=CLASH)

    assert done.returncode == 1
    assert "Circular buffers clash with L1 tensors, by 97.7 KiB" in done.stdout
    assert "===!!!!" in done.stdout and "Basis: confirmed" in done.stdout


def test_nothing_recognised_is_said_with_the_last_exception():
    done = tilescope("explain", input='Traceback (most recent call last):\n  File "a.py"\nKeyError: 3\n')

    assert done.returncode == 0
    assert "UNKNOWN  Nothing here was recognised" in done.stdout and "KeyError: 3" in done.stdout


@pytest.mark.parametrize(
    ("content", "says"), [(None, "no such file"), (b"", "is empty"), (b"\0\1\2", "binary")]
)
def test_bad_input(tmp_path, content, says):
    if content is not None:
        (tmp_path / "x.log").write_bytes(content)

    done = tilescope("explain", tmp_path / "x.log")

    assert done.returncode == 2 and says in done.stderr


def test_a_string_that_looks_like_a_path_is_not_taken_for_text():
    with pytest.raises(ts.InputError, match="no such file"):
        ts.explain("logs/missing.log")


def test_a_bug_report_with_a_hang_gives_its_suspect_before_the_time_out(tmp_path):
    watched = log(STUCK, STUCK, STUCK)
    (tmp_path / "issue.md").write_text(
        f"It hangs:\n```\n{logged(TIMEOUT)}\n```\nThe watcher says:\n{watched}"
    )

    result = ts.explain(tmp_path / "issue.md").to_json()

    assert [(row["kind"], row["role"]) for row in result["problems"]] == [
        ("hang", "cause"),
        ("timeout", "effect"),
    ]
    assert result["suspects"][0]["logical"] == [2, 2] and result["problems"][0]["remedies"]


def test_a_watcher_fault_in_the_middle_of_a_long_log_is_read(tmp_path):
    fault = (
        "Watcher detected tripped assert and stopped device.\nDevice 0 worker core(x= 1,y= 0) "
        "virtual(x=19,y=18): brisc tripped an assert on line 12. Current kernel: reader.cpp.\n"
    )
    other_output = ("." * 999 + "\n") * 2200
    (tmp_path / "long.log").write_text(other_output + fault + other_output)

    (problem,) = ts.explain(tmp_path / "long.log").to_json()["problems"]

    assert problem["kind"] == "watcher-fault" and "(1,0)" in problem["message"]


def test_ops_and_run_report_the_same_problem(tmp_path):
    (tmp_path / "console.log").write_text(logged(CLASH))
    (tmp_path / "fails.py").write_text(f"print({logged(CLASH)!r})")

    listed = tilescope_json("ops", tmp_path / "console.log", "--json")
    ran = tilescope_json("run", "--json", "--", sys.executable, tmp_path / "fails.py")
    stored = tilescope_json("explain", "last", "--json")

    for status, result in (listed, ran, stored):
        assert status == 1
        assert [row["message"] for row in result["problems"]] == [problems(CLASH)[0]["message"]]
    assert (listed[1]["verdict"], ran[1]["status"]) == ("failed", "failed")


def test_a_run_that_failed_in_silence_is_not_explained_as_fine():
    tilescope("run", "--", "false")

    status, result = tilescope_json("explain", "last", "--json")

    assert (status, result["verdict"]) == (1, "failed") and "exited" in result["problems"][0]["message"]


def test_text_from_a_log_stays_text_in_markdown():
    assert "\\<img" in ts.explain(logged("<img src=x> [a](b)")).to_markdown()


def with_tensors(tmp_path, message):
    holders = (
        Holder("input from relu_2", "input", 99_136, address=1_400_000),
        Holder("tensor from add_1", "other tensor", 500_000, address=900_000),
    )
    (tmp_path / "console.log").write_text(message)
    report = READER.read([tmp_path / "console.log"], ts.plugin.ReadOptions())
    return settled(Report(parts=[*report.parts, L1Timeline({"matmul_3": L1Map(holders)})]))


def test_only_the_tensors_under_the_buffers_are_in_the_way(tmp_path):
    (problem,) = with_tensors(tmp_path, CLASH).problems.to_dict("records")

    assert [each["name"] for each in problem["facts"]["in_the_way"]] == ["tensor from add_1"]
    assert problem["op"] == "matmul_3" and "tensor from add_1" in problem["remedies"][0]


def test_the_tensors_that_fill_a_bank_are_named_largest_first(tmp_path):
    report = with_tensors(tmp_path, out_of_memory(900_000, 1_393_312, 599_136, 794_176))

    assert [each["per_bank"] for each in report.problems["facts"][0]["in_the_way"]] == [500_000, 99_136]


def test_a_capture_of_another_run_names_nothing(tmp_path):
    report = with_tensors(tmp_path, CLASH.replace("900000", "900032"))

    assert "in_the_way" not in report.problems["facts"][0] and "another run" in report.warnings[0]


def test_a_real_capture_names_the_tensor_at_the_address(corpus):
    capture = corpus / "ttnn/graph/graph-mlp-report.json"
    snapshots = json.loads(capture.read_text())["per_operation_buffers"].values()
    lowest = min(each["address"] for buffers in snapshots for each in buffers if each["buffer_type"] == 1)

    first = ts.explain(
        capture, CLASH.replace("900000", str(lowest)).replace("1000032", str(lowest + 32))
    ).problems

    assert [each["address"] for each in first["facts"][0]["in_the_way"]] == [lowest]
