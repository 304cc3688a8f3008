"""For tests of searches, none of which may depend on how quick the machine is."""

import contextlib
import functools
import io
import json
import signal
import subprocess
import sys
import time
from unittest import mock

import pytest

import tilescope as ts
from tilescope import cli
from tilescope.runs import Request, Worker, job

TIME_LIMIT_S = 3600


def shell(script, folder=None, **fields):
    return Request(command=("sh", "-c", script), cwd=folder and str(folder), **fields)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@functools.cache
def _worker():
    return Worker()


def warm_bench(model, **options):
    """These share one golden device, since starting it costs more than a search. Do not close one."""
    bench = ts.Workbench(model, **options)
    bench.worker = _worker()
    return bench


def hanging(monkeypatch, folder):
    """Shell code that never ends. While it runs, the clock of runs races past TIME_LIMIT_S."""
    (ticks := folder / "ticks").touch()
    clock = mock.Mock(wraps=time, monotonic=lambda: time.monotonic() + TIME_LIMIT_S * ticks.stat().st_size)
    monkeypatch.setattr(job, "time", clock)
    return f"while :; do echo >> '{ticks}'; sleep 0.05; done"


def command_line(*arguments, cwd="."):
    """Run the command line in this process, which spares it the imports."""
    words, out, err = ["tilescope", *map(str, arguments)], io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", words),
        mock.patch.object(signal, "signal"),
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        cli.main()
    return subprocess.CompletedProcess(words, ended.value.code, out.getvalue(), err.getvalue())


def command_line_json(*arguments, cwd="."):
    """The exit status and the parsed result of a command given `--json`."""
    done = command_line(*arguments, cwd=cwd)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)
