"""Why each candidate was dropped, and what the solver saw on each edge."""

import json

from support.golden_runs import Compiler
from support.placing import Tiles, one_op, pinned, placed

from tilescope.knobs import check, pybuda
from tilescope.runs.opening import open_paths

DETAILED = {"PYBUDA_LEGALIZER_DETAILED_DEBUGGING": "1"}
NAME = "PYBUDA_LEGALIZER_DEBUG_NODE_NAME"


def candidates(result):
    verdicts = result.op_facts["op"]["candidates"].items()
    return {verdict: [label.partition(":")[0] for label in labels] for verdict, labels in verdicts}


def test_every_candidate_has_one_verdict():
    """A row of 251 tiles, a prime, has one grid and two ways to stream. Twice the row overflows L1."""
    result = placed(one_op("exp", 1, 1, 251), **DETAILED, **{NAME: "op"})

    assert candidates(result) == {
        "chosen": ["1x1 in 251 slices of columns"],
        "illegal: its buffers would overflow L1": ["1x1"],
    }
    at = result.log.index("Candidates of op: 2")
    assert [line.strip() for line in result.log[at + 3 :]] == [
        "1 illegal: its buffers would overflow L1",
        "1x1",
    ]


def test_what_an_override_and_the_host_rule_out_is_told_apart():
    assert candidates(placed(one_op("exp", 1, 1, 2), **DETAILED, **pinned("1x1"))) == {
        "chosen": ["1x1"],
        "dropped: the host wants whole rows": ["1x1 in 2 slices of columns"],
        "dropped: an override pins another grid": ["1x2"],
    }


def test_a_name_that_is_no_op_is_pointed_out():
    result = placed(one_op("exp", 1, 1, 1), **DETAILED, **{NAME: "po"})
    assert result.notes == [f"{NAME} is po, which names no op. Take a name from the op table."]


def test_constraints_tell_of_each_edge():
    net = Tiles()
    net.op("op", "abs", net.op("first", "exp", net.input(1, 2, 1)))
    overrides = {"first": {"grid": "1x1"}, "op": {"grid": "2x1"}}

    result = placed(net, PYBUDA_COLLECT_CONSTRAINT_INFO=1, TILESCOPE_OP_OVERRIDES=overrides)

    [edge] = json.loads(result.debug_files["constraints.json"])["edges"]
    # Each op may be on one core, whole or in two slices, or on two cores.
    wanted = {"producer": "first", "consumer": "op", "cut": False, "pairs": 9, "fan_out": 2, "fan_in": 1}
    assert {key: edge[key] for key in wanted} == wanted


def test_a_run_with_every_diagnostic_opens_cleanly(tmp_path):
    knobs = {
        **DETAILED,
        NAME: "matmul_0",
        "PYBUDA_COLLECT_CONSTRAINT_INFO": 1,
        "PYBUDA_BALANCER_PLACER_DATA": 1,
    }
    run = Compiler(tmp_path)("example:mlp", knobs)

    report = open_paths(run["files"])

    assert (run["files"] / "constraints.json").exists()
    assert (run["idle_knobs"], list(report.warnings)) == ([], [])
    assert list(report.ops.loc[report.ops["candidates"].notna(), "name"]) == ["matmul_0"]


def test_logging_knobs_need_no_debug_build_or_log_level_on_the_golden_device():
    knobs = {**DETAILED, "PYBUDA_FORK_JOIN_DEBUG_INFO": "1"}
    assert check(knobs, [pybuda.catalogue()], golden=True) == []
    assert {problem.knob for problem in check(knobs, [pybuda.catalogue()])} == set(knobs)
