"""What every search shares: a thread, progress with the time left, cancelling, and resuming."""

from __future__ import annotations

import atexit
import os
import shutil
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, TypedDict, Unpack

from tilescope.errors import InputError
from tilescope.knobs import Settings, combine, inherited
from tilescope.model.figures import SHORT_LABELS, figure_text
from tilescope.model.status import Status
from tilescope.runs import Request, Run, Store, Worker, toolchains
from tilescope.runs.job import complete
from tilescope.runs.target import CommandTarget
from tilescope.search.engine.cluster import ClusterExecutor
from tilescope.search.engine.executors import Cancelled, LocalExecutor, default_jobs
from tilescope.search.engine.journal import Journal, Trial, keep
from tilescope.search.engine.progress import SearchProgress, show_until

_RECENT_TRIALS = 16
_PATIENCE_S = 20


class Bench(Protocol):
    """What a search needs of a `Workbench`."""

    store: Store
    worker: Worker
    current: Run | None
    search: Search | None

    def request(self) -> Request: ...


class Options(TypedDict, total=False):
    jobs: int | None
    """Trials at once. By default one for a command, and for a model what the machine or cluster holds."""
    scheduler: str | None
    """A Dask scheduler's address."""
    between: str | Sequence[str] | None
    """A command to run between trials, such as a board reset."""
    fresh: bool
    """Start again, although the same search was left unfinished."""
    home: str | PathLike[str] | None
    """The folder of the run store, if not the workbench's."""


class Search:
    """It can be read at any time, and holds what has been found so far."""

    kind: ClassVar[str]
    parallel: ClassVar[bool] = False
    """Whether it has more than one trial to run at a time."""
    folder: Path
    """Set when it starts. Its trials are under `runs` there."""

    def __init__(self, subject: Bench | Request, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.request = complete(subject if isinstance(subject, Request) else subject.request())
        self.toolchain = toolchains.choose(self.request)
        self.catalogues = self.toolchain.catalogues(self.request.interpreter)
        self._inherited = (
            dict(inherited(os.environ, self.catalogues)) if self.toolchain.runs_user_code else {}
        )
        self.status = Status.RUNNING
        """running, and then finished, cancelled or failed."""
        self.error: Exception | None = None
        self.warnings: list[str] = []
        self.events: list[str] = []
        """A line for each step worth telling."""
        self.runs = self.reused = 0
        """The trials so far, and how many of them an earlier attempt had finished."""
        self._stage = "starting"
        self._options = options
        self.lent_by(None if isinstance(subject, Request) else subject)
        between = options.get("between") or ()
        self._between = (
            CommandTarget.parse(between).words if isinstance(between, str) else [*map(str, between)]
        )
        jobs = options.get("jobs")
        if jobs is not None and jobs < 1:
            raise InputError(f"At least one trial has to run at a time, so jobs cannot be {jobs}.")
        if self._between and (jobs or 1) > 1 and not options.get("scheduler"):
            raise InputError("A command between trials would disturb those still running. Use one job.")
        if self._between and not options.get("scheduler"):
            _check_program(self._between[0], self.request.cwd)
        self._stop, self._ended, self._counting = threading.Event(), threading.Event(), threading.Lock()
        self._durations_s: deque[float] = deque(maxlen=_RECENT_TRIALS)
        self._has_run = False
        self._last_end, self._jobs = time.monotonic(), 1

    def lent_by(self, bench: Bench | None) -> Self:
        """Use a workbench's store and warm device, and appear in its Search tab."""
        self._bench, home = bench, self._options.get("home")
        self.home = bench.store if bench and not home else Store(home)
        return self

    # For subclasses

    def _question(self) -> Any:
        """With the request, what makes this the same search as an earlier one. Plain data."""
        raise NotImplementedError

    def _search(self) -> None:
        raise NotImplementedError

    def _steps_left(self) -> int:
        raise NotImplementedError

    def _with(self, changes: Any) -> Request:
        return self.request.replace(knobs=self._changed(self.request.knobs, changes))

    def _changed(self, knobs: Settings, changes: Any) -> Settings:
        return combine(knobs, changes, self.catalogues)

    def _try(self, request: Request) -> Trial:
        if self._stop.is_set():
            raise Cancelled
        request, began = complete(request), time.monotonic()
        with self._counting:
            trial = self._journal.recall(request)
            self.reused += trial is not None
            # After a kill, too, the board may have been left jammed.
            before = self._between if self._has_run else ()
            self._has_run = True
        if trial is None:
            trial = self._executor.run(request, self._journal.store, before, self._stop.is_set)
            with self._counting:
                self._journal.note(trial)
            self._last_end = time.monotonic()
            # A model's first compile is cold, and says little of the others.
            if self.runs > self.reused or self.toolchain.runs_user_code:
                self._durations_s.append(self._last_end - began)
        with self._counting:
            self.runs += 1
        return trial

    def _try_all(self, requests: Sequence[Request], told: Callable[[int, Trial], None]) -> None:
        """`told` hears of each as it ends, from any thread."""
        waiting, ended = iter(range(len(requests))), []

        def take_turns() -> None:
            try:
                for index in waiting:
                    told(index, self._try(requests[index]))
                    ended.append(index)
            except Exception as error:
                if not isinstance(error, Cancelled):
                    self.error = self.error or error
                self._stop.set()

        # Python would not exit until a ThreadPoolExecutor had run every trial in its queue.
        threads = [threading.Thread(target=take_turns, daemon=True) for _ in requests[: self._jobs]]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if len(ended) < len(requests):
            raise self.error or Cancelled

    # For users

    @property
    def done(self) -> bool:
        return self._ended.is_set()

    @property
    def stage(self) -> str:
        return self._stage

    @property
    def progress(self) -> SearchProgress:
        left = 0 if self.status == Status.FINISHED else max(self._steps_left(), 0)
        left_s = overdue_s = None
        if (durations_s := tuple(self._durations_s)) and not self.done:
            each_s, under_way_s = statistics.fmean(durations_s), time.monotonic() - self._last_end
            left_s = each_s * max(left / self._jobs, 1) - min(under_way_s, each_s)
            overdue_s = under_way_s if under_way_s > 2 * max(durations_s) + _PATIENCE_S else None
        return SearchProgress(self.stage, self.runs, self.runs + left, left_s, overdue_s)

    def start(self) -> Self:
        """Begin, and return at once."""
        fresh = self._options.get("fresh", False)
        question = [self._question(), self._inherited]
        self._journal = Journal(self.home, self.kind, self.request, question, fresh=fresh)
        self.folder = self._journal.folder
        if self._journal.outdated_by:
            self.warnings.append(
                f"The same search was left unfinished, but {self._journal.outdated_by} has changed since. "
                "So it starts again."
            )
        self._has_run = bool(self._journal.store.ids())
        if self._has_run:
            self.events.append(f"Resuming {self.folder.name}: the runs that it finished are not repeated.")
        threading.Thread(target=self._work, name=self.folder.name, daemon=True).start()
        if self._bench:
            self._bench.search = self
        return self

    def cancel(self) -> None:
        """What is finished is kept, and the same search started again goes on from there."""
        self._stop.set()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Whether it has ended. An interrupt while waiting cancels it."""
        try:
            return self._ended.wait(timeout_s)
        except KeyboardInterrupt:
            self._abandon()
            raise

    def result(self, *, tell: bool = False) -> Self:
        """Wait for the end under a progress bar. With `tell`, `events` are printed above it."""
        try:
            show_until(self._ended.wait, lambda: self.progress, self.events if tell else ())
        except BaseException:
            self._abandon()
            raise
        if self.error:
            raise self.error
        return self

    def keep(self, run: Run) -> Run:
        """Put one of the trials in the user's own run list."""
        return keep(run, self.home)

    def _abandon(self) -> None:
        self.cancel()
        self._ended.wait()

    def _work(self) -> None:
        atexit.register(self._abandon)
        try:
            self._executor = self._connect()
            self._jobs = self._executor.jobs
            try:
                self._search()
            finally:
                self._executor.close()
            self.status = Status.FINISHED
        except Cancelled:
            self.status = Status.FAILED if self.error else Status.CANCELLED
        except Exception as error:
            self.status, self.error = Status.FAILED, error
        finally:
            # A question that was at fault is asked afresh once the user has mended something.
            at_fault = isinstance(self.error, InputError) and self.runs > self.reused
            self._journal.close(finished=self.status == Status.FINISHED or at_fault)
            self._stage = self.status
            self._ended.set()
            atexit.unregister(self._abandon)

    def _connect(self) -> LocalExecutor | ClusterExecutor:
        jobs = self._options.get("jobs")
        # Trials may share a card, or write the same files. Only the user can tell that they do not.
        may_clash = self.toolchain.needs_card or self.toolchain.runs_user_code or self._between
        if not self.parallel or (jobs is None and may_clash):
            jobs = 1
        if address := self._options.get("scheduler"):
            self._stage = f"connecting to {address}"
            return ClusterExecutor(address, jobs, self._stop.is_set)
        jobs = jobs or min(default_jobs(), max(self._steps_left() // 4, 1))
        return LocalExecutor(jobs, self._bench.worker if self._bench else None)


def figures_text(run: Run) -> str:
    """The first two figures of a run, for a line of text. The PCC is the one that it was judged by."""
    figures = run.figures
    keys = dict.fromkeys("judged_pcc" if key == "pcc" and "judged_pcc" in figures else key for key in figures)
    shown = [(key, figures[key]) for key in list(keys)[:2]]
    labels = SHORT_LABELS | {"judged_pcc": "PCC by error"}
    return ", ".join(f"{labels.get(key, key)} {figure_text(key, value)}" for key, value in shown)


def _check_program(name: str, cwd: str | None) -> None:
    """It is first run after a trial, which may take an hour."""
    if not shutil.which(Path(cwd or ".", name).absolute() if os.sep in name else name):
        raise InputError(f"{name!r}, the command between trials, was not found or is not executable.")
