import signal
import subprocess
import sys
import time

import psutil
import pytest
from support import in_process, wait_for, watcher_logs
from support.searching import TIME_LIMIT_S, hanging, shell

import tilescope as ts
from tilescope.runs import Request
from tilescope.search.sweep.axes import parse_axes
from tilescope.search.sweep.search import Sweep


def test_a_golden_sweep_has_a_front_and_stays_out_of_the_run_list(bench):
    bench.min_pcc = 0.999
    vary = {"PYBUDA_AMP_LIGHT": [None, 1, 2], "PYBUDA_DEFAULT_DF": ["Float16_b", "Nonsense"]}
    sweep = ts.sweep(bench, vary, jobs=1)

    table = sweep.table
    assert list(table["status"]) == ["passed", "failed", "passed", "failed", "mismatch", "failed"]
    assert sweep.counts == {"passed": 2, "failed": 4, "hung": 0}
    assert "Nonsense" in sweep.warnings[0]
    assert table["pareto"][0] and table["pareto"][2] and not table["pareto"][1]
    assert bench.runs == []
    kept = sweep.keep(sweep.points[2].run)
    assert bench.runs == [kept] == [sweep.keep(sweep.points[2].run)]
    assert bench.store.made(kept)
    assert kept.figures == bench.run(PYBUDA_AMP_LIGHT=1).figures


def test_placeholders_failures_and_hangs_grouped_by_finding(monkeypatch, tmp_path):
    for name, waypoints in {"a": "CWFW,CRBW,W,W,W", "b": "NSW,W,W,W,W"}.items():
        for x in (1, 2):
            dump = watcher_logs.chip({(x, 0): waypoints})
            (tmp_path / f"{name}{x}").write_text(watcher_logs.log(*[dump] * 20))
    script = """
        case {case} in ok) exit 0;; bad) exit 3;; esac
        mkdir -p "${TT_METAL_LOGS_PATH}/generated/watcher"
        [ {case} = silent ] || cp {case} "${TT_METAL_LOGS_PATH}/generated/watcher/watcher.log"
    """ + hanging(monkeypatch, tmp_path)
    cases = ["ok", "bad", "a1", "b1", "a2", "silent"]
    sweep = ts.sweep(shell(script, tmp_path, timeout_s=TIME_LIMIT_S), {"case": cases})

    assert sweep.counts == {"passed": 1, "failed": 1, "hung": 4}
    groups = {finding: [point.values["case"] for point in group] for finding, group in sweep.hangs.items()}
    assert list(groups.values()) == [["a1", "a2"], ["b1"], ["silent"]]
    assert "NSW" in list(groups)[1]
    assert sweep.warnings == []


def test_commands_run_one_at_a_time_with_the_reset_between(tmp_path):
    request = shell("echo in{n} >> seen; sleep 0.1; echo out{n} >> seen", tmp_path)
    ts.sweep(request, {"n": [1, 2, 3]}, between="sh -c 'echo reset >> seen'")
    assert (tmp_path / "seen").read_text() == "in1\nout1\nreset\nin2\nout2\nreset\nin3\nout3\n"


def test_commands_run_side_by_side_when_asked_to(tmp_path):
    script = "touch {n}; until [ -e 1 ] && [ -e 2 ] && [ -e 3 ]; do sleep 0.02; done; exit $(({n} == 2))"
    sweep = ts.sweep(shell(script, tmp_path, timeout_s=120), {"n": [1, 2, 3]}, jobs=3)
    assert list(sweep.table["status"]) == ["passed", "failed", "passed"]


def test_a_reset_that_is_not_there_is_refused_before_any_work(tmp_path):
    for missing in ("tt-smy -r 0", "./reset"):
        with pytest.raises(ts.InputError, match="between trials, was not found"):
            ts.sweep(shell("touch {n}", tmp_path), {"n": [1, 2]}, between=missing)
    assert not (tmp_path / "1").exists()
    (tmp_path / "reset").write_text("#!/bin/sh\n")
    (tmp_path / "reset").chmod(0o755)
    assert ts.sweep(shell("touch {n}", tmp_path), {"n": [1, 2]}, between="./reset").counts["passed"] == 2


def test_a_reset_that_fails_stops_the_sweep_which_then_resumes(tmp_path):
    request = shell("echo {n} >> seen", tmp_path)
    with pytest.raises(ts.TilescopeError, match=r"(?s)exited with status 4.*no board"):
        ts.sweep(request, {"n": [1, 2, 3]}, between="sh -c 'echo no board; exit 4'")
    assert ts.sweep(request, {"n": [1, 2, 3]}, between="true").reused == 1
    assert (tmp_path / "seen").read_text().split() == ["1", "2", "3"]
    # A finished sweep is not recalled: the user's code may have changed since.
    assert ts.sweep(request, {"n": [1, 2, 3]}).reused == 0


def test_cancelling_keeps_what_is_finished_and_progress_tells_the_time_left(tmp_path):
    request = shell("touch began{n}; exec sleep {n}", tmp_path)
    sweep = ts.sweep(request, {"n": [0, 300, 301, 302]}, wait=False)
    wait_for((tmp_path / "began300").exists)
    sweep._last_end = time.monotonic()
    progress = sweep.progress
    sweep._last_end -= 600
    overdue = sweep.progress
    sweep.cancel()

    assert sweep.result().status == "cancelled"
    assert (progress.done, progress.expected) == (1, 4)
    assert progress.left_s > 0 and "left" in str(progress)
    assert str(overdue) == "1 of 4 runs · none has ended for 10 min · sweeping"
    assert sweep.summary == "1 of 4 points: 1 passed, 0 failed, 0 hung."


def test_a_killed_sweep_resumes_without_repeating_finished_points(tmp_path):
    script = "echo {n} >> seen; while [ {n} = 3 ] && [ ! -e go ]; do sleep 0.1; done"
    arguments = ["sweep", "--vary", "n=1..4", "--json", "--csv", "all.csv", "--", "sh", "-c", script]
    seen = tmp_path / "seen"
    # The first attempt is killed and the second cancelled, both in the middle of point 3.
    try:
        for attempts, (stop, code) in enumerate([(signal.SIGKILL, -9), (signal.SIGTERM, 130)], 1):
            child = subprocess.Popen([sys.executable, "-m", "tilescope", *arguments], cwd=tmp_path)
            try:
                wait_for(lambda n=attempts: seen.exists() and seen.read_text().count("3") == n)
            finally:
                child.send_signal(stop)
            assert child.wait() == code
    finally:
        (tmp_path / "go").touch()

    code, result = in_process.tilescope_json(*arguments, cwd=tmp_path)
    assert (code, result["reused"], result["counts"]["passed"]) == (0, 2, 4)
    assert seen.read_text().split() == ["1", "2", "3", "3", "3", "4"]
    assert len((tmp_path / "all.csv").read_text().splitlines()) == 5


def test_a_script_that_ends_does_not_wait_for_its_sweep_or_leave_it_running(tmp_path):
    script = """if True:
        import os, time, tilescope as ts
        from tilescope.runs import Request
        command = "sh", "-c", "echo $$ > p; mv p pid{n}; exec sleep 120"
        ts.sweep(Request(command=command), {"n": [1, 2]}, wait=False)
        while not os.path.exists("pid1"):
            time.sleep(0.02)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not psutil.pid_exists(int((tmp_path / "pid1").read_text()))
    assert not (tmp_path / "pid2").exists()


def test_a_missing_model_is_bad_input_and_not_a_table_of_failures(bench):
    bench.target = "absent.onnx"
    with pytest.raises(ts.InputError, match=r"absent\.onnx: does not exist"):
        ts.sweep(bench, {"PYBUDA_AMP_LIGHT": [1, 2]})


def test_a_table_that_could_not_be_saved_is_refused_before_any_work(tmp_path):
    done = in_process.tilescope(
        "sweep", "--vary", "n=1,2", "--csv", "absent/all.csv", "--", "touch", "{n}", cwd=tmp_path
    )
    assert (done.returncode, done.stdout, (tmp_path / "1").exists()) == (2, "", False)
    assert "folder that exists" in done.stderr


def test_values_are_read_as_people_write_them():
    assert parse_axes(["A=unset, 1,4..8:2", 'B=["x,y", null]']) == {
        "A": [None, "1", "4", "6", "8"],
        "B": ["x,y", None],
    }


@pytest.mark.parametrize(
    "texts", ["A", "A=", "A=1,,2", "A=5..1", "A=[1", "A=1 A=2", "A=0..9999999", "A=0.1..0.5", "A=1..8:0"]
)
def test_values_that_cannot_be_meant_are_refused(texts):
    with pytest.raises(ts.InputError, match="A"):
        parse_axes(texts.split())


def test_off_unsets_a_switch_that_zero_would_turn_on():
    knob, request = "PYBUDA_DISABLE_OP_FUSING", Request(model="example:mlp")
    assert Sweep(request, {knob: ["off", "on"]}).axes == {knob: [None, "1"]}
    assert knob in Sweep(request, {knob: [0, 1]}).warnings[0]
