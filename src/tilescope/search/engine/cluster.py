"""Run trials on a Dask cluster. No file system is shared: files go out and run folders come back as data."""

from __future__ import annotations

import concurrent.futures
import contextlib
import json
import socket
import tempfile
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tilescope import __version__
from tilescope.errors import InputError, SetupError, TilescopeError
from tilescope.io.stored import write_stored
from tilescope.onnx_files import is_checkpoint, model_files
from tilescope.runs import Request, Store, toolchains
from tilescope.runs.kept_inputs import files_of
from tilescope.runs.record import RECORD, read_record
from tilescope.runs.request import INPUT_FIELDS
from tilescope.runs.run import FILES, LOG
from tilescope.search.engine.executors import POLL_S, Cancelled, LocalExecutor
from tilescope.search.engine.journal import Trial

T = TypeVar("T")

_CONNECT_S = 15
_READY_S = 3 * _CONNECT_S
_CLOSE_S = 3
_ATTEMPTS = 4
_GONE = ("closing", "closed")


class _Order(msgspec.Struct):
    """What a worker is asked. It has no version, since every worker has the client's release."""

    request: dict[str, Any]
    before: Sequence[str]
    """The command to run first."""
    paths: tuple[str, ...]
    """The client's files that the trial needs."""


class _Answer(msgspec.Struct):
    files: dict[str, bytes]
    """The run's folder, each file compressed."""
    refused: bool
    ran_on: dict[str, str | None]


class ClusterExecutor:
    """Any call to Dask may hang, so each is made on a thread that can be left behind."""

    def __init__(self, address: str, jobs: int | None, stopped: Callable[[], bool] = lambda: False) -> None:
        """With no `jobs`, one trial for each worker."""
        connecting = _in_background(lambda: self._connect(address, jobs))
        # Dask's own time limit does not cover a server that accepts the connection and then says nothing.
        deadline = time.monotonic() + _READY_S
        try:
            self.jobs: int = _result(connecting, lambda: stopped() or time.monotonic() > deadline)
        except Cancelled:
            connecting.add_done_callback(lambda late: late.exception() or self._client.close())
            if stopped():
                raise
            raise _no_answer(address, f"it was not ready within {_READY_S} s") from None
        self._search = uuid.uuid4().hex

    def _connect(self, address: str, jobs: int | None) -> int:
        try:
            import distributed
        except ImportError:
            raise SetupError("A scheduler needs Dask. Install it: pip install 'dask[distributed]'") from None
        try:
            # A client that fails on a malformed address takes half a minute to close.
            distributed.comm.get_address_host_port(address)
            self._client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise _no_answer(address, str(error)) from None
        try:
            self._check_workers(address)
            return jobs or len(self._client.nthreads())
        except Exception:
            self._client.close()
            raise

    def _check_workers(self, address: str) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_S)
        except TimeoutError:
            raise SetupError(f"The scheduler has no workers. Start some: dask worker {address}") from None
        found = self._client.run(version, "tilescope", on_error="return")
        if others := [worker for worker, its in found.items() if its != __version__]:
            raise SetupError(f"Install Tilescope {__version__} on every worker. It is not on {others[0]}.")

    def run(
        self, request: Request, store: Store, before: Sequence[str], stopped: Callable[[], bool]
    ) -> Trial:
        """Dask itself moves a trial off a worker that dies. What is lost beyond that is asked for again."""
        from distributed import KilledWorker

        # Files go only to a worker that says it lacks them, so one that joins late is served too.
        paths, sending, problem = _needed_files(request), False, ""
        order = json.dumps(msgspec.to_builtins(_Order(request.to_json(), before, paths)))
        for _ in range(_ATTEMPTS):
            try:
                files = _result(_in_background(lambda: self._send(paths)), stopped) if sending else None
                answer = self._wait(
                    self._client.submit(_trial, self._search, order, files, pure=False), stopped
                )
            except Exception as error:
                if self._client.status in _GONE and not isinstance(error, Cancelled):
                    raise TilescopeError(
                        "The Dask scheduler is gone. Finished trials are kept: start the same search again."
                    ) from None
                if not isinstance(error, KilledWorker | concurrent.futures.CancelledError | OSError):
                    raise
                problem = str(error)
                continue
            if answer is not None:
                return _stored(answer, request, store)
            sending = True
        raise TilescopeError(
            f"The cluster lost a trial {_ATTEMPTS} times ({problem}). Finished trials are kept: check the "
            "workers and start the same search again."
        )

    def _send(self, paths: Sequence[str]) -> Any:
        return self._client.scatter([_contents(paths)], hash=False)[0]

    def _wait(self, future: Any, stopped: Callable[[], bool]) -> _Answer | None:
        ended = threading.Event()
        future.add_done_callback(lambda _: ended.set())
        while not ended.wait(POLL_S):
            if stopped():
                concurrent.futures.wait([_in_background(future.cancel)], _CLOSE_S)
                raise Cancelled
            if self._client.status in _GONE:
                raise OSError("the scheduler is gone")
        answer: _Answer | None = _result(_in_background(future.result), stopped)
        return answer

    def close(self) -> None:
        concurrent.futures.wait([_in_background(self._tidy_and_close)], _CLOSE_S)

    def _tidy_and_close(self) -> None:
        with contextlib.suppress(Exception):  # A cluster that is gone has nothing left to tidy.
            self._client.run(_leave, self._search, on_error="ignore")
        self._client.close()


def _no_answer(address: str, reason: str) -> InputError:
    return InputError(
        f"No Dask scheduler answers at {address} ({reason}). Give the address that "
        "`dask scheduler` prints, such as tcp://HOST:8786."
    )


def _in_background(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    """Python would not exit until the thread of a ThreadPoolExecutor had ended."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return future


def _result(future: concurrent.futures.Future[T], stopped: Callable[[], bool]) -> T:
    while not concurrent.futures.wait([future], POLL_S).done:
        if stopped():
            raise Cancelled
    return future.result()


def _needed_files(request: Request) -> tuple[str, ...]:
    """A command must be installed on the workers, with whatever it reads."""
    toolchain = toolchains.choose(request)
    if toolchain.runs_user_code:
        return ()
    knobs = (request.knobs.get(knob.name) for knob in toolchain.acting_knobs() if knob.type == "path")
    named = request.model, request.inputs, request.text, *knobs
    pictures = [request.images] if request.images and Path(request.images).exists() else []
    files = (name for name in named if name and (Path(name).is_file() or is_checkpoint(Path(name))))
    return (*files, *pictures)


def _contents(paths: Sequence[str]) -> dict[str, bytes]:
    """By name on the worker. Each file has a numbered folder, where a model's external data joins it."""
    contents = {}
    for number, path in enumerate(map(Path, paths)):
        try:
            files = model_files(path) if path.is_file() or is_checkpoint(path) else files_of("images", path)
            for name, file in files.items():
                contents[f"{number}/{name}"] = file.read_bytes()
        except OSError as error:
            raise InputError(
                f"cannot be sent to the workers ({error.strerror}).", path=error.filename
            ) from None
    return contents


def _stored(answer: _Answer, request: Request, store: Store) -> Trial:
    with store.draft() as draft:
        (draft / FILES).mkdir()
        _write(draft, {name: zlib.decompress(data) for name, data in answer.files.items()})
        record = read_record(draft / RECORD)
        # The worker's paths mean nothing here. With ours, the run can be repeated and recognised.
        record |= {"request": request.to_json(), "store": store.mark, "ran_on": answer.ran_on}
        write_stored(draft / RECORD, record)
        return Trial(store.publish(draft), answer.refused)


def _write(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        if not Path(name).is_absolute() and ".." not in Path(name).parts:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


# What follows runs on the workers.


class _SearchOnWorker:
    """What a worker keeps for one search: the files it was sent, and a warm device."""

    def __init__(self) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="tilescope-", ignore_cleanup_errors=True)
        self.executor = LocalExecutor(1)
        self.received: dict[tuple[str, ...], Path] = {}

    def close(self) -> None:
        self.executor.close()
        self.scratch.cleanup()


_searches: dict[str, _SearchOnWorker] = {}
_one_at_a_time = threading.Lock()
"""However many threads a worker has, it may have only one card."""


def _trial(search: str, order: str, files: dict[str, bytes] | None) -> _Answer | None:
    """None if the files have to be sent."""
    from distributed import get_worker

    worker, asked = get_worker(), msgspec.convert(json.loads(order), _Order)
    key, paths = worker.get_current_task(), asked.paths

    def stopped() -> bool:
        """Also true once the client has died, so that a hung test does not keep the card."""
        return getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled"

    with _one_at_a_time:
        # A search whose client was killed was never tidied up.
        for other in _searches.keys() - {search}:
            _searches.pop(other).close()
        kept = _searches[search] = _searches.get(search) or _SearchOnWorker()
        if paths not in kept.received:
            if paths and files is None:
                return None
            kept.received[paths] = Path(tempfile.mkdtemp(dir=kept.scratch.name))
            _write(kept.received[paths], files or {})
        here = {path: str(kept.received[paths] / str(at) / Path(path).name) for at, path in enumerate(paths)}
        with tempfile.TemporaryDirectory(dir=kept.scratch.name) as home, contextlib.suppress(Cancelled):
            request = _relocated(Request.from_json(asked.request), here)
            trial = kept.executor.run(request, Store(home), asked.before, stopped)
            folder = trial.run.folder
            wanted = [folder / RECORD, folder / LOG, *filter(Path.is_file, (folder / FILES).rglob("*"))]
            packed = {str(path.relative_to(folder)): zlib.compress(path.read_bytes(), 1) for path in wanted}
            ran_on = {"host": socket.gethostname(), "worker": worker.address}
            ran_on |= {name: getattr(trial.run.request, name) for name in ("cwd", "model", *INPUT_FIELDS)}
            return _Answer(packed, trial.refused, ran_on)
    return None


def _relocated(request: Request, here: dict[str, str]) -> Request:
    return request.replace(
        model=here.get(request.model or "", request.model),
        **{name: here.get(path, path) for name, path in request.input_paths.items()},
        knobs=request.knobs.changed(
            {name: here[text] for name, text in request.knobs.items() if text in here}
        ),
        cwd=request.cwd if request.cwd and Path(request.cwd).is_dir() else None,
    )


def _leave(search: str) -> None:
    """Called on a worker's event loop, which must not wait for a trial that is being cancelled."""

    def tidy() -> None:
        with _one_at_a_time:
            if search in _searches:
                _searches.pop(search).close()

    threading.Thread(target=tidy, daemon=True).start()
