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
from typing import IO, Any

from tilescope import __version__
from tilescope.errors import InputError, TilescopeError
from tilescope.io.files import write_json
from tilescope.io.processes import Child
from tilescope.knobs import combine, inherited
from tilescope.model.status import Status
from tilescope.runs import toolchains
from tilescope.runs.adapter import Adapter, Outcome, Progress
from tilescope.runs.request import GOLDEN, Request
from tilescope.runs.run import FILES, FORMAT, LOCK, LOG, RECORD, Run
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
    """Start a run and return at once. A golden compile uses `worker` if given, and so may be warm."""
    return Job(complete(request), store or Store(), worker, on_output)


def complete(request: Request) -> Request:
    """Check a request and settle what it leaves open, so that it means the same wherever it is run."""
    if bool(request.model) == bool(request.command):
        raise InputError(
            "Give either a model (an ONNX file, hf:OWNER/REPO or example:NAME) or a command to run."
        )
    toolchain = toolchains.choose(request)
    if (toolchain.name == GOLDEN) != bool(request.model):
        raise InputError("The golden device takes a model, and every other toolchain takes a command.")
    if not -1 <= request.min_pcc <= 1:
        raise InputError(f"A PCC lies between -1 and 1, so {request.min_pcc} cannot be a floor. Try 0.99.")
    if request.timeout_s is not None and not request.timeout_s > 0:
        raise InputError(f"The time limit must be above zero seconds, not {request.timeout_s}.")
    cwd = Path(request.cwd or ".").expanduser().absolute()
    if not cwd.is_dir():
        raise InputError("is not a folder, so it cannot be the working folder.", path=cwd)
    model = request.model
    if model and not model.startswith(("hf:", "example:")):
        model = str(cwd / Path(model).expanduser())
    return request.replace(
        toolchain=toolchain.name,
        knobs=combine(toolchain.preset, request.knobs, toolchain.catalogues(request.interpreter)),
        model=model,
        inputs=request.inputs and str(cwd / Path(request.inputs).expanduser()),
        cwd=str(cwd) if request.command else None,
    )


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
        self._record = _first_record(request)
        if request.command:
            shell = inherited(os.environ, catalogues)
            self._record["inherited"] = {name: shell[name] for name in shell if name not in request.knobs}
        with store.draft() as draft:
            self._record["store"] = store.mark
            (draft / FILES).mkdir()
            self._lock = (draft / LOCK).open("wb")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            self._log: IO[bytes] = (draft / LOG).open("wb", buffering=0)
            write_json(draft / RECORD, self._record)
            self.run = store.publish(draft)
        self._adapter: Adapter = toolchain.adapter(self.run, catalogues)
        self._outcome: Outcome | None = None
        atexit.register(self._leave)
        threading.Thread(target=self._work, name=f"run {self.run.id}", daemon=True).start()

    @property
    def done(self) -> bool:
        return self._ended.is_set()

    @property
    def is_stopping(self) -> bool:
        """It was cancelled or met its time limit, and may not have ended yet."""
        return self._stopped is not None

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def wait(self, timeout_s: float | None = None) -> bool:
        """Whether the run has ended. An interrupt while waiting cancels it."""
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
        """End the whole process tree. With `keep_worker`, a golden compile is first asked to give up."""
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

    @contextlib.contextmanager
    def _process(self) -> Iterator[Child | Task]:
        with contextlib.ExitStack() as stack:
            process: Child | Task
            if self._request.model:
                worker = self._worker or stack.enter_context(Worker())
                task = worker.task({"compile": str(self.run.folder)}, lambda: bool(self._stopped))
                process = stack.enter_context(task)
            else:
                process = Child(self._adapter.command())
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
        self._record.update(
            status=outcome.status,
            message=outcome.message,
            exit_code=exit_code,
            figures=outcome.figures,
            ignored_knobs=list(outcome.ignored_knobs),
            finished=_now(),
            duration_s=round(self.elapsed_s, 3),
        )
        try:
            write_json(self.run.folder / RECORD, self._record)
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


def _first_record(request: Request) -> dict[str, Any]:
    versions = {"tilescope": __version__, "python": platform.python_version()}
    if request.model:
        versions.update({package: version(package) for package in ("numpy", "numba", "onnx", "onnxruntime")})
    return {
        "format": FORMAT,
        "request": request.to_json(),
        "versions": versions,
        "status": Status.RUNNING,
        "started": _now(),
    }


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
