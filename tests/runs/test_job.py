import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support import wait_for

from tilescope.errors import InputError
from tilescope.knobs import Settings
from tilescope.runs import Request, Run, Store, Worker, launch


def python(script, **options):
    return Request(command=(sys.executable, "-c", script), toolchain="plain", **options)


def sleeping(**options):
    job = launch(python("import time; print('up'); time.sleep(60)", **options))
    wait_for(lambda: job.done or job.run.log_path.read_text() == "up\n")
    return job


def test_a_run_records_its_knobs_and_nothing_else_of_the_environment(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2")
    run = launch(python("import os; print(os.environ['KNOB'])", knobs=Settings({"KNOB": "3"}))).result()

    reopened = Store().get(run.id)
    assert (reopened.status, reopened.exit_code, dict(reopened.knobs)) == ("passed", 0, {"KNOB": "3"})
    assert reopened.log_path.read_text() == "3\n"
    assert "hunter2" not in (run.folder / "run.json").read_text()


def test_a_failing_command_is_a_result_not_an_error():
    run = launch(python("raise SystemExit(3)")).result()
    assert (run.status, run.exit_code, run.message) == ("failed", 3, "The command exited with status 3.")


def test_the_log_is_live_and_cancel_ends_the_process():
    job = sleeping()
    assert Store().get("last").status == "running"
    job.cancel()
    assert job.result().status == "cancelled"
    assert not psutil.pid_exists(job.pid)


def test_the_time_limit_ends_the_process():
    job = sleeping(timeout_s=0.3)
    assert (job.result().status, psutil.pid_exists(job.pid)) == ("timeout", False)


def test_a_killed_child_shows_as_interrupted():
    job = sleeping()
    os.kill(job.pid, signal.SIGKILL)
    assert job.result().status == "interrupted"


def test_a_killed_runner_shows_as_interrupted(home):
    script = "import os, time; print(os.getpid()); time.sleep(60)"
    argv = [sys.executable, "-m", "tilescope", "run", "--toolchain=plain", "--", sys.executable, "-c", script]
    log = home / "runs" / "1" / "output.log"
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as runner:
        wait_for(lambda: log.exists() and log.read_text().endswith("\n"))
        assert Store().get(1).status == "running"
        runner.kill()
    os.kill(int(log.read_text()), signal.SIGKILL)
    assert Store().get(1).status == "interrupted"


def test_leaving_python_cancels_what_it_started():
    script = "from tilescope.runs import *; launch(Request(command=('sleep', '60'), toolchain='plain'))"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Store().get(1).status == "cancelled"


def test_runs_started_together_get_numbers_of_their_own():
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda n: launch(python(f"print({n})")).result(), range(8)))
    assert sorted(int(run.id) for run in runs) == list(range(1, 9))
    assert [run.log_path.read_text() for run in runs] == [f"{n}\n" for n in range(8)]


def test_a_record_from_a_newer_release_says_so():
    run = launch(python("")).result()
    record = run.folder / "run.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "format": 2}))
    with pytest.raises(InputError, match=r"newer Tilescope \(format 2"):
        _ = Run(run.folder).status


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Request(), "Give either a model"),
        (Request(model="example:mlp", toolchain="nope"), "There is no toolchain 'nope'"),
        (Request(model="example:mlp", min_pcc=99), "between -1 and 1"),
        (Request(command=("true",), cwd="no/such/folder"), "is not a folder"),
    ],
)
def test_a_faulty_request_leaves_no_run(request_, message):
    with pytest.raises(InputError, match=message):
        launch(request_)
    assert Store().runs() == []


def test_a_worker_is_kept_while_it_lives_and_replaced_when_killed():
    request = Request(model="example:mlp")
    with Worker() as worker:
        first = launch(request, worker=worker)
        figures = first.result().figures
        warm = launch(request, worker=worker)
        assert (warm.result().figures, warm.pid) == (figures, first.pid)

        # Frozen, it looks alive when the next run comes, as a killed one does while its threads end.
        os.kill(first.pid, signal.SIGSTOP)
        last = launch(request, worker=worker)
        wait_for(worker.turn.locked)
        os.kill(first.pid, signal.SIGKILL)
        assert (last.result().status, last.run.figures) == ("passed", figures)
        assert last.pid == worker.pid != first.pid
