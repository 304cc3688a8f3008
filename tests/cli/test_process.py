"""Commands as processes: killed, interrupted, piped to a reader that leaves, or in a narrow encoding."""

import json
import os
import signal
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from support import in_process, lacking, tilescope, wait_for
from support.stored_runs import stored

from tilescope.runs import Store

TILESCOPE = [sys.executable, "-m", "tilescope"]
# The shell, a child of it that ignores SIGTERM, and a daemon that has left the session.
TREE = """(trap '' TERM; exec sleep 300) & a=$!
    b=$(sh -c 'setsid sleep 300 >/dev/null 2>&1 & echo $!'); echo $$ $a $b > p; mv p pids; wait"""
RUN = ["run", "--toolchain=plain", "--", "sh", "-c", TREE]
SWEEP = ["sweep", "--toolchain=plain", "--vary", "N=1,2", "--", "sh", "-c", TREE]
KERNEL = "import sys, tilescope as ts; ts.Workbench(command=['sh', '-c', sys.argv[1]]).run()"


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def start(tmp_path):
    started = []

    def start(argv):
        def as_in_a_terminal():
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            argv, cwd=tmp_path, text=True, start_new_session=True, preexec_fn=as_in_a_terminal, **pipes
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.mark.parametrize(
    "argv",
    [[*TILESCOPE, *RUN], [*TILESCOPE, *SWEEP], [sys.executable, "-c", KERNEL, TREE]],
    ids=["run", "sweep", "python"],
)
def test_killing_tilescope_ends_the_commands_whole_tree(argv, start, tmp_path):
    runner = start(argv)
    wait_for(lambda: (tmp_path / "pids").exists() or runner.poll() is not None)
    pids = [int(word) for word in (tmp_path / "pids").read_text().split()]
    assert [alive(pid) for pid in pids] == [True] * 3

    os.killpg(runner.pid, signal.SIGKILL)

    wait_for(lambda: not any(map(alive, pids)))


@pytest.mark.parametrize("words", [RUN, [RUN[0], "--quiet", *RUN[1:]], SWEEP], ids=["run", "quiet", "sweep"])
def test_ctrl_c_during_a_command_gives_130(words, start, tmp_path):
    runner = start([*TILESCOPE, *words])
    wait_for((tmp_path / "pids").exists)
    runner.send_signal(signal.SIGINT)
    said = "".join(runner.communicate())
    assert (runner.returncode, "cancelled" in said.lower(), "Traceback" in said) == (130, True, False)


def test_ctrl_c_while_following_a_log_gives_130(start, tmp_path):
    (tmp_path / "watcher.log").touch()
    runner = start([*TILESCOPE, "watcher", "--follow", "watcher.log"])
    assert runner.stderr.readline().startswith("Following")
    runner.send_signal(signal.SIGINT)
    assert ("Traceback" in runner.communicate()[1], runner.returncode) == (False, 130)


def test_ctrl_c_ends_a_sweep_whose_scheduler_says_nothing(start):
    if find_spec("distributed") is None:
        lacking("Dask is not installed. Install it: pip install 'dask[distributed]'")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        runner = start([*TILESCOPE, SWEEP[0], "--scheduler", address, *SWEEP[1:]])
        with silent.accept()[0]:
            runner.send_signal(signal.SIGINT)
            said = runner.communicate()[1]
    assert (runner.returncode, "Cancelled" in said, "Traceback" in said) == (130, True, False)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["knobs", "list"], 0),
        (["knobs", "list", "--json"], 0),
        (["--help"], 0),
        (["run", "--toolchain=plain", "--", "seq", "20000"], 0),
        (["watcher", "example:wormhole-hang", "--markdown"], 1),
        (["ops", "no-such-file"], 2),
    ],
)
def test_a_reader_that_has_left_does_not_change_the_exit_status(words, status):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        assert subprocess.run([*TILESCOPE, *words], stdout=pipe, stderr=pipe).returncode == status


@pytest.mark.parametrize("encoding", ["latin-1", "ascii", "utf-16"])
def test_any_encoding_of_stdout_works(encoding):
    environment = {**os.environ, "PYTHONIOENCODING": encoding}
    done = tilescope("watcher", "example:wormhole-hang", env=environment, encoding=encoding)
    assert (done.returncode, "HUNG" in done.stdout) == (1, True)
    [first_row] = (line for line in done.stdout.splitlines() if line.startswith("  0  "))
    assert len(first_row.rstrip()) == 3 * 9  # Its number and eight cores.


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /dev/full.")
def test_output_to_a_full_disk_is_one_error():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([*TILESCOPE, "knobs", "list"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: [Errno 28] No space left on device.\n")


@pytest.mark.parametrize(
    "words", [["runs"], ["diff", 1, 2], ["advise", 2], ["rerun", 2], ["prune", "--keep=0"]]
)
def test_a_strangers_escapes_are_spelt_out(words):
    escape = "\x1b]0;owned\x07\x1b[2J"
    stored(Store())
    run = stored(Store(), f"{escape}.onnx", {"PYBUDA_X": escape}, status="failed")
    record = {**run.record, "message": escape, "store": None}
    (run.folder / "run.json").write_text(json.dumps(record))

    done = in_process.tilescope(*words)

    said = done.stdout + done.stderr
    assert ("\x1b" in said, "\x07" in said, r"\x1b" in said) == (False, False, True), said
