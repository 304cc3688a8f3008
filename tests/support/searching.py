"""For tests of searches, none of which may depend on how quick the machine is."""

import functools
import time
from unittest import mock

import tilescope as ts
from tilescope.runs import Request, Worker, job

TIME_LIMIT_S = 3600


def shell(script, folder=None, **fields):
    return Request(command=("sh", "-c", script), cwd=folder and str(folder), **fields)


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
