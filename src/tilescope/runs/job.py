"""Launch a run and follow it to its end, on a thread of its own."""

from __future__ import annotations

import atexit
import codecs
import contextlib
import fcntl
import os
import platform
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import IO

from tilescope import __version__
from tilescope.errors import InputError, TilescopeError
from tilescope.io.processes import Child
from tilescope.io.stored import write_stored
from tilescope.knobs import combine, inherited
from tilescope.model.status import Status
from tilescope.runs import toolchains
from tilescope.runs.adapter import Adapter, Outcome, Progress
from tilescope.runs.kept_inputs import keep_inputs
from tilescope.runs.record import RECORD, RECORD_FORMAT, Record
from tilescope.runs.request import Request
from tilescope.runs.run import FILES, LOCK, LOG, Run
from tilescope.runs.store import Store
from tilescope.runs.worker import NotStarted, Task, Worker

_POLL_S = 0.05
_FOLLOW_S = 0.5
_MAX_LINE = 1 << 16


def launch(
    request: Request,
    store: Store | None = None,
    worker: Worker | None = None,
    *,
    on_output: Callable[[str], None] | None = None,
) -> Job:
    """Start a run and return at once. A device that can stay warm uses `worker`, if one is given."""
    return Job(complete(request), store or Store(), worker, on_output)


def complete(request: Request) -> Request:
    """Check a request and settle what it leaves open, so that it means the same wherever it is run."""
    toolchains.check(request)
    toolchain = toolchains.choose(request)
    if request.timeout_s is not None and not request.timeout_s > 0:
        raise InputError(f"The time limit must be above zero seconds, not {request.timeout_s}.")
    cwd = Path(request.cwd or ".").expanduser().absolute()
    if not cwd.is_dir():
        raise InputError("is not a folder, so it cannot be the working folder.", path=cwd)
    knobs = combine(toolchain.preset, request.knobs, toolchain.catalogues(request.interpreter))
    return request.with_full_paths().replace(toolchain=toolchain.name, knobs=knobs)


class Job:
    """A run in progress."""

    def __init__(
        self, request: Request, store: Store, worker: Worker | None, on_output: Callable[[str], None] | None
    ) -> None:
        self.progress = Progress("starting", None)
        self.pid: int | None = None
        self._request = request
        self._worker = worker
        self._on_output = on_output
        self._stopped: str | None = None
        self._gently = False
        self._ended = threading.Event()
        self._started = time.monotonic()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._partial_line = ""

        toolchain = toolchains.choose(request)
        catalogues = toolchain.catalogues(request.interpreter)
        versions = {"tilescope": __version__, "python": platform.python_version()}
        self._record: Record = {
            "format": RECORD_FORMAT.newest,
            "request": request.to_json(),
            "versions": versions | {package: version(package) for package in toolchain.adapter.packages},
            "status": Status.RUNNING,
            "started": _now(),
        }
        if toolchain.runs_user_code:
            shell = inherited(os.environ, catalogues)
            self._record["inherited"] = {name: shell[name] for name in shell if name not in request.knobs}
        with store.draft() as draft:
            self._record["store"] = store.mark
            (draft / FILES).mkdir()
            self._lock = (draft / LOCK).open("wb")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            self._log: IO[bytes] = (draft / LOG).open("wb", buffering=0)
            write_stored(draft / RECORD, self._record)
            self.run: Run = store.publish(draft)
            """It can be read while it is going."""
        self._adapter: Adapter = toolchain.adapter(self.run, catalogues)
        self._outcome: Outcome | None = None
        self._store = store
        atexit.register(self._leave)
        threading.Thread(target=self._work, name=f"run {self.run.id}", daemon=True).start()

    @property
    def done(self) -> bool:
        """Whether the run has ended."""
        return self._ended.is_set()

    @property
    def is_stopping(self) -> bool:
        """It was cancelled or met its time limit, and may not have ended yet."""
        return self._stopped is not None

    @property
    def has_results(self) -> bool:
        return self._adapter.has_results()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def wait(self, timeout_s: float | None = None) -> bool:
        """Wait for the end, or at most `timeout_s`, and say whether it came. An interrupt cancels the run."""
        try:
            return self._ended.wait(timeout_s)
        except KeyboardInterrupt:
            self.cancel()
            self._ended.wait()
            raise

    def result(self) -> Run:
        """Wait for the end. A compile that fails is a result; a request that was at fault is an error."""
        self.wait()
        if self._outcome is not None and self._outcome.bad_input:
            raise InputError(self._outcome.message or "The request could not be run.")
        return self.run

    def cancel(self, *, keep_worker: bool = False) -> None:
        """End the whole process tree. With `keep_worker`, a warm device is first asked to give up."""
        self._gently = keep_worker
        self._stopped = self._stopped or Status.CANCELLED

    def _leave(self) -> None:
        """Python is exiting, and the child, in a session of its own, would go on unwatched."""
        self.cancel()
        self._ended.wait()

    def _work(self) -> None:
        exit_code = None
        try:
            try:
                self._keep_inputs()
                with self._process() as process:
                    self._follow(process)
                exit_code = process.exit_code
            finally:
                self._adapter.collect()
            cancelled = self._stopped == Status.CANCELLED
            outcome = (
                Outcome(Status.CANCELLED) if cancelled else self._adapter.conclude(exit_code, self._stopped)
            )
        except NotStarted:
            outcome = Outcome(Status.CANCELLED)
        except TilescopeError as error:
            outcome = Outcome(Status.FAILED, str(error), bad_input=True)
        except OSError as error:
            outcome = Outcome(Status.FAILED, f"The run's files could not be written: {error}", bad_input=True)
        except Exception as error:
            outcome = Outcome(
                Status.FAILED, f"Tilescope itself failed: {error!r}. The log has the traceback."
            )
            with contextlib.suppress(OSError):
                self._log.write(traceback.format_exc().encode())
        self._finish(outcome, exit_code)

    def _keep_inputs(self) -> None:
        """On the job's own thread, since a folder of pictures can take long to copy."""
        if self._request.model and self._request.input_paths:
            earlier = [run.folder for run in self._store.runs() if run != self.run]
            keep_inputs(self._request, self.run.folder, earlier[-1] if earlier else None)

    @contextlib.contextmanager
    def _process(self) -> Iterator[Child | Task]:
        with contextlib.ExitStack() as stack:
            worker = self._worker or stack.enter_context(Worker())
            process = stack.enter_context(self._adapter.start_process(worker, lambda: self.is_stopping))
            self.pid = process.pid
            try:
                yield process
            finally:
                self._take(process.end())

    def _follow(self, process: Child | Task) -> None:
        started = followed = time.monotonic()
        while process.exit_code is None and not self._stopped:
            self._take(process.read(_POLL_S))
            now = time.monotonic()
            if now - followed > _FOLLOW_S:
                followed = now
                self._adapter.follow()
            if self._request.timeout_s and now - started > self._request.timeout_s:
                self._stopped = self._stopped or Status.TIMEOUT
        if process.ended:  # Its worker was closed.
            self._stopped = self._stopped or Status.CANCELLED
        elif self._gently and isinstance(process, Task):
            self._take(process.abandon())

    def _take(self, data: bytes) -> None:
        if not data:
            return
        self._log.write(data)
        text = self._decoder.decode(data)
        if self._on_output:
            self._on_output(text)
        *lines, rest = (self._partial_line + text).split("\n")
        self._partial_line = rest[-_MAX_LINE:]
        for line in lines:
            self.progress = self._adapter.progress(line) or self.progress

    def _finish(self, outcome: Outcome, exit_code: int | None) -> None:
        self._outcome = outcome
        self._record |= {
            "status": outcome.status,
            "message": outcome.message,
            "exit_code": exit_code,
            "figures": outcome.figures,
            "ignored_knobs": list(outcome.ignored_knobs),
            "finished": _now(),
            "duration_s": round(self.elapsed_s, 3),
        }
        try:
            write_stored(self.run.folder / RECORD, self._record)
        except OSError as error:
            # The first record stays, and reads as interrupted once the lock is gone.
            message = f"The result of run {self.run.id} could not be saved: {error.strerror}."
            self._outcome = Outcome(Status.INTERRUPTED, message, bad_input=True)
        finally:
            self._log.close()
            self._lock.close()
            with contextlib.suppress(OSError):
                (self.run.folder / LOCK).unlink()
            self._ended.set()
            atexit.unregister(self._leave)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
