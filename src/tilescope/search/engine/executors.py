"""Run trials on this machine. Models go to processes that stay warm from one trial to the next."""

from __future__ import annotations

import os
import queue
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from tilescope.errors import InputError, TilescopeError
from tilescope.io.processes import Child, Command
from tilescope.model.status import Status
from tilescope.runs import Request, Store, Worker, launch
from tilescope.runs.adapter import describe_exit
from tilescope.search.engine.journal import Trial

POLL_S = 0.1
_BETWEEN_LIMIT_S = 600
_WORKER_BYTES = 2 * 2**30
_MOST_JOBS = 8


class Cancelled(Exception):
    """The search was asked to stop."""


class LocalExecutor:
    def __init__(self, jobs: int, warm: Worker | None = None) -> None:
        """`jobs` trials may run at once. `warm` is borrowed if one process is enough, and is left running."""
        self.jobs = jobs
        environment = {"TILESCOPE_THREADS": os.environ.get("TILESCOPE_THREADS", "1")} if jobs > 1 else {}
        self._own = [] if warm and jobs == 1 else [Worker(environment) for _ in range(jobs)]
        # Last in, first out: a process starts only when all the warm ones are busy.
        self._idle: queue.LifoQueue[Worker | None] = queue.LifoQueue()
        workers: Sequence[Worker | None] = self._own
        for worker in workers or [warm]:
            self._idle.put(worker)

    def run(
        self, request: Request, store: Store, before: Sequence[str], stopped: Callable[[], bool]
    ) -> Trial:
        """Run the command `before`, if there is one, and then the trial. Safe from several threads."""
        worker = self._idle.get()
        try:
            if before:
                _run_between(before, request.cwd, stopped)
            job = launch(request, store, worker)
            while not job.wait(POLL_S):
                if stopped():
                    job.cancel(keep_worker=not self._own)
        finally:
            self._idle.put(worker)
        if job.run.status == Status.CANCELLED:
            raise Cancelled
        try:
            return Trial(job.result())
        except InputError:
            return Trial(job.run, refused=True)

    def close(self) -> None:
        for worker in self._own:
            worker.close()


def default_jobs() -> int:
    """For models. One process already uses several threads, and each more starts cold."""
    processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(processors // 2, psutil.virtual_memory().available // _WORKER_BYTES, _MOST_JOBS))


def _run_between(words: Sequence[str], cwd: str | None, stopped: Callable[[], bool]) -> None:
    """After a reset that fails, every later result would be in doubt. So the search stops."""
    child, output = Child(Command(words, cwd=Path(cwd) if cwd else None)), b""
    deadline = time.monotonic() + _BETWEEN_LIMIT_S
    try:
        while (exit_code := child.exit_code) is None and time.monotonic() < deadline:
            if stopped():
                raise Cancelled
            output = (output + child.read(POLL_S))[-2000:]
    finally:
        output += child.end()
    if exit_code != 0:
        problem = f"ran for over {_BETWEEN_LIMIT_S} s" if exit_code is None else describe_exit(exit_code)
        said = "".join(f"\n  {line}" for line in output.decode(errors="replace").strip().splitlines()[-5:])
        raise TilescopeError(
            f"The command between trials, `{shlex.join(words)}`, {problem}. Finished trials are kept: "
            f"mend it and start the same search again.{said}"
        )
