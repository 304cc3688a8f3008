import signal
import sys
import time

import psutil
import pytest

from tilescope.errors import InputError
from tilescope.io.processes import Child, Command

# One child stays in the session, one leaves it and ignores SIGTERM, and one is orphaned as a daemon is.
FAMILY = """
import os, signal, subprocess, sys, time
sleep = [sys.executable, "-c", "import time; time.sleep(60)"]
signal.signal(signal.SIGTERM, signal.SIG_IGN)
pids = [subprocess.Popen(sleep).pid, subprocess.Popen(sleep, start_new_session=True).pid]
daemon = f"import subprocess as s; print(s.Popen({sleep}, start_new_session=True, stdout=s.DEVNULL).pid)"
pids.append(int(subprocess.run([sys.executable, "-c", daemon], stdout=subprocess.PIPE).stdout))
print(os.getpid(), *pids)
time.sleep(60)
"""


def first_line(child):
    output, deadline = b"", time.monotonic() + 60
    while b"\n" not in output and time.monotonic() < deadline:
        output += child.read(0.1)
    return output.decode().strip()


def alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_ending_a_child_ends_its_whole_tree_and_nothing_else():
    bystander = Child(Command([sys.executable, "-c", "import time; time.sleep(60)"]))
    child = Child(Command([sys.executable, "-c", FAMILY]))
    pids = [int(word) for word in first_line(child).split()]
    assert [alive(pid) for pid in pids] == [True] * 4

    child.end()

    assert [alive(pid) for pid in pids] == [False] * 4
    assert bystander.exit_code is None
    bystander.end()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows such a process as a zombie.")
def test_a_child_that_outlives_its_first_thread_is_ended():
    script = (
        "import ctypes, threading, time; threading.Thread(target=time.sleep, args=[60]).start(); "
        "ctypes.CDLL(None).pthread_exit(None)"
    )
    child = Child(Command([sys.executable, "-c", script]))
    while alive(child.pid):
        child.read(0.02)
    assert child.exit_code is None

    child.end()

    assert child.exit_code == -signal.SIGTERM


def test_variables_are_set_and_removed(monkeypatch):
    monkeypatch.setenv("GONE", "1")
    script = "import os; print(os.environ.get('GONE'), os.environ['NEW'])"
    child = Child(Command([sys.executable, "-c", script], {"GONE": None, "NEW": "a b; $(c)"}))
    assert first_line(child) == "None a b; $(c)"
    child.end()


def test_a_missing_program_is_named():
    with pytest.raises(InputError, match="Cannot start 'no-such-program'"):
        Child(Command(["no-such-program"]))
