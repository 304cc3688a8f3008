"""What goes on show and when, and what a saved session brings back."""

import json
import shutil
import threading

import pytest
from support import wait_for
from support.searching import warm_bench

import tilescope as ts
from tilescope.runs.target import CommandTarget
from tilescope.views.shell.headline import Headline
from tilescope.workbench.commands import shell_syntax, through_shell
from tilescope.workbench.session_file import SessionFile

LOG = "example:wormhole-hang"


def resumed():
    bench = ts.Workbench()
    SessionFile(bench).resume()
    return bench


def test_a_run_that_ends_leaves_the_screen_to_a_file_that_was_opened_since():
    bench = warm_bench("example:mlp")
    with bench.worker.turn:
        job = bench.start()
        bench.open(LOG)
    wait_for(lambda: bench.job is None)
    assert (bench.paths, bench.current, bench.unseen, job.run.status) == ([LOG], None, job.run, "passed")
    bench.show_run(job.run)
    assert (bench.unseen, bench.tab) == (None, "Op perf")


def test_a_slow_read_leaves_the_screen_to_what_was_asked_for_since():
    bench, may_end = warm_bench("example:mlp"), threading.Event()
    run = bench.run()
    changes = []
    bench.dispatch = changes.append
    bench.start_showing(lambda: may_end.wait() and run)
    headline = Headline(bench).pane
    assert "Reading the run…" in headline.html and "PASSED" not in headline.html
    bench.open(LOG)
    assert "Reading" not in headline.html
    may_end.set()
    wait_for(lambda: changes)
    changes[0]()
    assert bench.paths == [LOG]


def test_a_pinned_baseline_comes_back_after_another_has_stood_in_for_it():
    bench = warm_bench("example:mlp")
    first, second, _ = (bench.run() for _ in range(3))
    bench.param.update(baseline=first, pinned=True)
    bench.compare_once_with(second)
    assert bench.baseline == second
    bench.run()
    assert (bench.baseline, bench.pinned) == (first, True)


def test_going_back_to_a_run_finds_its_selection_tab_and_baseline():
    bench = warm_bench("example:mlp")
    first, second = bench.run(), bench.run(PYBUDA_AMP_LIGHT=1)
    op = second.cores["op"].iloc[-1]
    bench.select(op)
    bench.tab = "Precision"
    bench.open(LOG)
    assert (bench.tab, bench.op) == ("Watcher", None)
    bench.show_run(second)
    assert (bench.tab, bench.op, bench.baseline) == ("Precision", op, first)


def test_a_change_that_cannot_be_run_is_still_shown():
    bench, seen = ts.Workbench(), []
    bench.param.update(target="", run_on_change=True)
    bench.param.watch(seen.append, "knobs")
    bench.set(PYBUDA_AMP_LIGHT=1)
    assert (len(seen), bench.job) == (1, None) and "Give either a model" in bench.error


def test_an_error_goes_when_its_cause_is_changed():
    bench = warm_bench("missing.onnx")
    bench.start()
    wait_for(lambda: bench.job is None)
    assert "missing.onnx" in bench.error and bench.unseen is None
    bench.target = "example:mlp"
    assert bench.error == ""


def test_a_saved_session_brings_back_knobs_files_selection_and_every_kind_of_search():
    bench = warm_bench("example:mlp", min_pcc=0.999)
    good, bad = bench.run(), bench.run(PYBUDA_AMP_LIGHT=3)
    advice = ts.advise(bench).try_it(1)
    bisection = ts.bisect(bench, good, bad)
    tuning = ts.tune(bench, samples=1)
    sweep = ts.sweep(bench, {"PYBUDA_AMP_LIGHT": [1, 2]})
    bench.open(LOG)
    bench.show_run(bad)
    bench.select(bad.cores["op"].iloc[0])
    bench.param.update(baseline=good, pinned=True, run_on_change=False)
    bench.set(PYBUDA_EXP_APPROX=True)
    bench.use("plain")
    bench.target = "echo 'not run'"
    SessionFile(bench).write()
    runs = bench.store.ids()

    again = resumed()

    assert (again.toolchain, again.target, again.error) == ("plain", "echo 'not run'", "")
    assert (again.current, again.baseline, again.pinned, again.op) == (bad, good, True, bench.op)
    assert [each.paths for each in again.opened] == [(LOG,)]
    again.use("golden")
    assert (again.target, again.knobs["PYBUDA_EXP_APPROX"], again.min_pcc) == ("example:mlp", "1", 0.999)
    assert again.search.table.equals(sweep.table)
    assert (again.searches["bisect"].summary, again.searches["bisect"].knobs) == (
        bisection.summary,
        {"PYBUDA_AMP_LIGHT": "3"},
    )
    assert (again.searches["tune"].summary, again.searches["tune"].knobs) == (tuning.summary, tuning.knobs)
    assert again.searches["advice"].advice.suggestions == advice.suggestions
    assert again.store.ids() == runs


def test_a_run_made_since_goes_on_show_and_knobs_that_were_never_run_stay():
    bench = warm_bench("example:mlp")
    bench.run()
    bench.set(PYBUDA_EXP_APPROX=True)
    SessionFile(bench).write()
    newer = warm_bench("example:mlp").run(PYBUDA_AMP_LIGHT=1)

    again = resumed()

    assert (again.current, again.knobs) == (newer, bench.knobs)


def test_someone_elses_command_still_waits_for_approval_after_a_restart(tmp_path):
    sender = ts.Workbench(command="echo theirs", home=tmp_path / "theirs")
    sender.run()
    sender.export(tmp_path / "theirs.zip")
    SessionFile(ts.Workbench.showing(tmp_path / "theirs.zip")).write()
    assert resumed().concerns == ["Command: echo theirs"]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda session: {**session, "format": 2}, "newer Tilescope"),
        (lambda session: {**session, "store": "elsewhere"}, "saved in another store"),
        (lambda session: {**session, "sidebar": 3}, "`$.sidebar`"),
    ],
)
def test_a_session_that_cannot_be_taken_up_is_told_of_and_set_aside(home, spoil, said):
    SessionFile(ts.Workbench(command="echo theirs")).write()
    text = json.dumps(spoil(json.loads((home / "session.json").read_text())))
    (home / "session.json").write_text(text)

    again = resumed()

    assert said in again.error and again.target == "example:encoder"
    assert (home / "session.unread.json").read_text() == text


def test_a_file_that_is_gone_is_named_and_the_rest_of_the_session_kept(tmp_path):
    bench = ts.Workbench("example:mlp")
    shutil.copy(ts.open(LOG).sources[0], tmp_path / "watcher.log.gz")
    bench.open(tmp_path / "watcher.log.gz")
    SessionFile(bench).write()
    (tmp_path / "watcher.log.gz").unlink()

    again = resumed()

    assert "watcher.log.gz" in again.error and again.target == "example:mlp"


def test_two_stored_runs_are_bisected_on_their_own_model_and_floor():
    bench = warm_bench("example:mlp", min_pcc=0.999)
    good, bad = bench.run(), bench.run(PYBUDA_AMP_LIGHT=2, PYBUDA_EXP_APPROX=True)
    bench.param.update(target="example:fork-join", min_pcc=0.5)
    found = ts.bisect(bench, good, bad)
    assert (found.knobs, found.request.model, found.warnings) == (
        {"PYBUDA_AMP_LIGHT": "2"},
        "example:mlp",
        [],
    )


@pytest.mark.parametrize(
    ("command", "parts"),
    [
        ("cd x && pytest -k a", ["&&"]),
        ("pytest ~/t.py 2>&1 | tee log > out", ["~", "2>&1", "|", ">"]),
        ('A=1 python t.py --root=~/x "$HOME/y" tests/*.py', ["A=", "~", "$HOME", "tests/*.py"]),
        ("sh -c 'echo a && echo $HOME > ~/x'", []),
        (r'pytest "t.py::a[x>1]" -k "a and b" a\&b backup~ HEAD~1 --x=1', []),
    ],
)
def test_what_only_a_shell_would_act_on_is_found(command, parts):
    assert shell_syntax(command) == parts
    assert shell_syntax(through_shell(command)) == []
    assert CommandTarget.parse(through_shell(command)).words[-1] == command
