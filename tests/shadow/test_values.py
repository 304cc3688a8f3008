"""The programs in programs/ assert on their own values. These tests run each once, and check its journal."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from support.shadow import run_program

from tilescope.shadow.settings import Override

PROGRAMS = Path(__file__).parent / "programs"


def checks_in(program):
    return re.findall(r"^def (test_\w+)", (PROGRAMS / program).read_text(), re.MULTILINE)


def lines_with(program, text):
    lines = (PROGRAMS / program).read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if text in line]


def run_checks(program, folders, **options):
    return run_program(["-m", "pytest", PROGRAMS / program], folders.mktemp("run"), **options)


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    return run_checks("values.py", tmp_path_factory, keep_tensors=(0,))


@pytest.fixture(scope="module")
def unknown(tmp_path_factory):
    return run_checks("unknown.py", tmp_path_factory, on_unmodelled="continue")


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    return run_checks("mesh.py", tmp_path_factory, cluster="wormhole_b0_1x2")


@pytest.fixture(scope="module")
def overridden(tmp_path_factory):
    def at(comment, **fields):
        lines = lines_with("overridden.py", f"# {comment}")
        return [Override(file="programs/overridden.py", line=line, **fields) for line in lines]

    rules = (
        *at("fidelity", fidelity="HiFi4"),
        Override(op="matmul", fidelity="HiFi2"),
        Override(approximate=False),
        Override(op="layer_norm", fp32_dest=True),
        Override(op="scaled_dot_product_attention", fp32_dest=True),
        *at("weight", weight_type="bfloat8_b"),
        *at("made", op="as_tensor", weight_type="bfloat16"),
    )
    return run_checks("overridden.py", tmp_path_factory, overrides=rules)


@pytest.mark.parametrize("name", ["values", "unknown", "mesh", "overridden"])
def test_the_programs_own_checks_pass(name, request):
    run = request.getfixturevalue(name)
    assert run.status == 0, run.output
    assert f"{len(checks_in(f'{name}.py'))} passed" in run.output
    assert "leaked" not in run.output
    assert run.records[-1]["kind"] == "end"


def test_a_call_is_recorded_with_its_lines_and_the_reason_for_its_fidelity(values):
    (matmul,) = values.ops("test_core_grid", "ttnn.matmul")
    (line,) = lines_with("values.py", "core_grid=cores(2, 2)")
    assert (Path(matmul["file"]).name, matmul["line"], matmul["end_line"]) == (
        "values.py",
        line - 3,
        line + 1,
    )
    assert (matmul["compute"]["fidelity"], matmul["compute"]["origin"]) == ("LoFi", "default")
    assert "core_grid=" in matmul["compute"]["why"] and "it is HiFi2" in matmul["compute"]["why"]
    assert matmul["cores"] == [[0, 0, 1, 1]]
    assert matmul["cb_bytes"] == sum(each["size"] for each in matmul["circular_buffers"]) > 0
    (upload,) = values.ops("test_core_grid", "ttnn.from_torch")
    assert [Path(file).name for file, _, _ in upload["stack"]] == ["helpers.py", "values.py"]
    assert matmul["reads"] == upload["writes"] * 2


def test_the_users_code_is_kept_apart_from_the_journal(values):
    (sources,) = values.folder.glob("*.sources")
    assert "def test_core_grid" in sources.read_text()
    assert "def test_core_grid" not in sources.with_suffix(".jsonl").read_text()


def test_chosen_tensors_are_saved(values):
    (path,) = values.folder.glob("*-0.npz")
    with np.load(path) as saved:
        assert 0 < abs(saved["device0"] - saved["reference0"]) <= abs(saved["reference0"]) / 256


def test_the_reference_survives_the_host_until_torch_computes(values):
    uploads = [each for each in values.ops("test_reference_survives_the_host") if each["outputs"]]
    *carried, restarted = [each["error"]["rel_rms"] for each in uploads]
    # Three bits of magnitude under a shared exponent lose about a tenth of a normal sample.
    assert len(carried) == 4 and all(0.08 < each < 0.16 for each in carried)
    assert restarted == 0


def test_a_cache_hit_has_the_torch_tensor_as_its_reference_only_if_it_was_made_from_it(values):
    miss, hit, without_tensor, stale = (
        each["error"]["rel_rms"] for each in values.ops("test_caches", "ttnn.as_tensor")
    )
    assert miss == hit > 0.08 and without_tensor == stale == 0
    (warning,) = values.of_kind("problem", "test_caches")
    assert "holds other values" in warning["message"]


def test_blocking_is_learnt_again_when_free_l1_changes(values):
    matmuls = values.ops("test_blocking_follows_free_l1", "ttnn.matmul")
    roomy, tight, roomy_again = (each["compute"]["in0_block_w"] for each in matmuls)
    assert roomy == roomy_again == 4 and tight < 4


def test_blocking_is_learnt_for_a_program_that_ttnn_has_cached(values):
    calls = [each for each in values.ops("test_the_program_cache_is_left_alone") if each["compute"]]
    assert len(calls) == 3 and len({each["compute"]["in0_block_w"] for each in calls}) == 1


def test_buffers_add_up_never_overlap_and_are_all_freed(values):
    live = {}
    for record in values.records:
        if record["kind"] == "buffer":
            start, end = record["address"], record["address"] + record["bank_bytes"]
            same_type = [each for each in live.values() if each["type"] == record["type"]]
            assert all(
                end <= each["address"] or each["address"] + each["bank_bytes"] <= start for each in same_type
            )
            live[record["buffer"]] = record
        elif record["kind"] == "free":
            del live[record["buffer"]]
        elif record["kind"] == "op":
            assert record["l1"] == sum(each["bank_bytes"] for each in live.values() if each["type"] == "L1")
            assert record["l1_peak"] >= record["l1"]
    assert not live


def live_by_holder(problem):
    return {each["holders"][0]["name"]: each for each in problem["live"] if each["holders"]}


def test_out_of_l1_names_the_tensor_that_no_later_line_reads(values):
    (problem,) = values.of_kind("problem", "test_out_of_l1")
    assert (problem["memory"], problem["needed_bytes"]) == ("out_of_memory", 200 * 2048)
    assert {name: each["used_again"] for name, each in live_by_holder(problem).items()} == {
        "forgotten": "no",
        "needed": "yes",
        "listed[0]": "unknown",
    }


def test_a_clash_names_only_the_tensor_below_the_end_of_the_circular_buffers(values):
    (problem,) = values.of_kind("problem", "test_l1_clash")
    assert (problem["memory"], problem["op"]) == ("l1_clash", "ttnn.softmax")
    (fitting,) = values.ops("test_l1_clash", "ttnn.softmax")
    assert problem["cb_end"] == values.of_kind("device")[0]["l1_base"] + fitting["cb_bytes"]
    live = live_by_holder(problem)
    assert (live["low"]["in_the_way"], live["high"]["in_the_way"]) == (True, False)
    assert live["low"]["used_again"] == "no"


def test_a_trace_is_recorded_at_each_execution(values):
    adds = values.ops("test_trace", "ttnn.add_")
    assert [(each["traced"], each["error"] is not None) for each in adds] == [
        (False, True),
        (False, False),
        (True, True),
        (True, True),
    ]


def test_unknown_values_point_to_their_cause(unknown):
    ops = unknown.ops("test_downstream")
    (cause,) = (each["index"] for each in ops if each["op"] == "ttnn.atan_bw")
    relu = next(each for each in ops if each["op"] == "ttnn.relu")
    assert (relu["label"], relu["unknown_from"], relu["error"]) == ("unknown", cause, None)
    assert "reads values that are unknown" in unknown.output
    assert "negative_slope=" in unknown.of_kind("problem", "test_ignored_argument")[0]["message"]


def test_a_meshs_error_is_what_the_program_measures(mesh):
    measured = float(re.search(r"measured error (\S+)", mesh.output)[1])
    (result,) = mesh.ops("test_tensor_parallel_matmul", "ttnn.to_torch")
    assert math.isclose(result["error"]["rel_rms"], measured, rel_tol=1e-3)


def test_a_line_beats_an_op_type_and_other_fields_keep_ttnns_choice(overridden):
    by_type, by_line = overridden.ops("test_fidelity", "ttnn.matmul")
    assert by_type["overridden"] == {"fidelity": {"from": "LoFi", "to": "HiFi2"}}
    assert by_line["overridden"] == {"fidelity": {"from": "LoFi", "to": "HiFi4"}}
    assert by_line["compute"]["origin"] == "override" and by_line["compute"]["l1_accumulate"]
    assert not any(3 in each["rules"] for each in overridden.ops())


def test_a_tensor_that_a_trace_overwrote_is_said_to_be(values):
    (problem,) = values.of_kind("problem", "test_trace_works_on_addresses")
    assert "A trace overwrote" in problem["message"] and "ttnn.relu at" in problem["message"]


def test_approximate_mode_is_overridden_wherever_it_is_chosen(overridden):
    softmax, exp, add, attention, plain_attention = (
        each for each in overridden.ops("test_approximate") if each["op"] != "ttnn.from_torch"
    )
    for each in (softmax, exp, attention, plain_attention):
        assert each["overridden"]["approximate"] == {"from": True, "to": False}
        assert each["compute"]["approximate"] is False
        assert each["alone"]["rel_rms"] < 0.012  # The simulator gives about 0.02 in approximate mode.
    assert "exp_approx_mode" in attention["overridden"] and "exp_approx_mode" in plain_attention["overridden"]
    assert not add["overridden"]
