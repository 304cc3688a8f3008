"""Running what the sidebar holds, so that its results go on show, and keeping the searches."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import param

from tilescope.errors import InputError, TilescopeError
from tilescope.model.report import Report
from tilescope.model.status import Status
from tilescope.runs import Job, Run, Store, Worker, launch
from tilescope.runs.worker import Tensors
from tilescope.workbench.maps import Maps

SEARCH_PAGES = {"advice": "Advice", "sweep": "Sweep", "bisect": "Bisect", "tune": "Tune"}


class Controls(Maps):
    job = param.Parameter(None, doc="The Job in progress.")
    unseen = param.Parameter(None, doc="The Run that ended last, if it did not go on show.")
    search = param.Parameter(None, doc="The sweep, bisection, tune or check of advice that was started last.")
    search_page = param.Selector(objects=list(SEARCH_PAGES.values()), doc="Of the Search tab.")

    def __init__(self, store: Store, **params: Any) -> None:
        super().__init__(store, **params)
        self.worker = Worker()
        self.searches: dict[str, Any] = {}
        """The latest search of each kind."""
        self._job_turn = 0

    @property
    def awaited(self) -> Run | None:
        """The run in progress, unless something else has been put on show since it was started."""
        job = self.job
        if job is None or (self._job_turn < self._turn_on_show and job.run != self.current):
            return None
        run: Run = job.run
        return run

    def run(self, changes: Mapping[str, Any] | None = None, /, **knobs: Any) -> Run:
        """Run, wait, and put the result on show. `changes` and `knobs` set knobs for this run only."""
        job, turn = self._launch({**(changes or {}), **knobs})
        try:
            report = job.result().report
            with self.lock:
                if self.job is job:
                    self._show(turn, report, job.run)
        finally:
            self._end(job)
        return job.run

    def start(self, changes: Mapping[str, Any] | None = None, /, **knobs: Any) -> Job:
        """As `run`, with its `changes` and `knobs`, but without waiting. Results go on show as they come.

        Returns:
            Its `result()` waits for the end and gives the run, which goes on show a moment later.
        """
        job, turn = self._launch({**(changes or {}), **knobs})
        threading.Thread(target=self._follow, args=(job, turn), daemon=True).start()
        return job

    def cancel(self) -> None:
        """Stop the run in progress."""
        if (job := self.job) is not None:
            job.cancel()

    def close(self) -> None:
        """End the run and the search in progress, and the warm device."""
        self.cancel_maps()
        if (search := self.search) is not None:
            search.cancel()
            search.wait()
        if (job := self.job) is not None:
            job.cancel()
            job.wait()
        self.worker.close()

    def tensors(self, op: str | None = None) -> Tensors:
        """The device's and the reference's output of an `op` of the run on show, or of the selected one."""
        op = op or self.op
        if self.current is None or op is None:
            raise InputError("Put a run on show, then select an op or give its name.")
        return self.worker.tensors(self.current, op)

    def _launch(self, changes: Mapping[str, Any]) -> tuple[Job, int]:
        with self.lock:
            request = self.request(changes)
            searching = self.search and not self.search.done
            if self.capabilities.needs_card and searching and self.search.toolchain.needs_card:
                raise InputError("A search is still running commands. Wait for it, or cancel it first.")
            earlier = self.job if self.job is not None and not self.job.done else None
            if earlier and earlier.run.toolchain.needs_card:
                raise InputError("A command is still running. Wait for it, or cancel it first.")
            job = launch(request, self.store, self.worker)
            if earlier:
                earlier.cancel(keep_worker=True)
            self._job_turn = self._take_turn()
            self.param.update(job=job, unseen=None)
            return job, self._job_turn

    def _follow(self, job: Job, turn: int) -> None:
        def tell(change: Callable[[], object]) -> None:
            def unless_superseded() -> None:
                if self.job is job:
                    change()

            self.dispatch(unless_superseded)

        def show(report: Report) -> None:
            tell(lambda: self._show(turn, report, job.run))

        shown, pause_s, is_explained = None, 0.02, False
        try:
            while not job.wait(pause_s):
                if not job.has_results:
                    continue
                began = time.monotonic()
                if self.awaited == job.run and (report := job.run.report) is not shown:
                    show(shown := report)
                    pause_s = max(0.5, 4 * (time.monotonic() - began))
            if job.result().status != Status.CANCELLED or shown is not None or self.current == job.run:
                show(job.run.report)
        except Exception as error:
            is_explained = True
            is_bug = not isinstance(error, TilescopeError)
            failure = error if is_bug else InputError(f"Run {job.run.id} failed: {error}")
            tell(lambda: self.report_failure(f"following run {job.run.id}", failure))
        finally:
            self.dispatch(lambda: self._end(job, is_explained=is_explained))

    def _end(self, job: Job, *, is_explained: bool = False) -> None:
        with self.lock:
            if self.job is job:
                self.param.update(
                    job=None, unseen=None if is_explained or self.current == job.run else job.run
                )

    @param.depends("current", watch=True)
    def _note_seen(self) -> None:
        if self.unseen is not None and self.unseen == self.current:
            self.unseen = None

    @param.depends("knobs", watch=True)
    def _rerun(self) -> None:
        try:
            if self.run_on_change and not (self._quiet or self.capabilities.needs_card or self.concerns):
                self.start()
        except TilescopeError as error:  # Raising it would keep the change from the views that watch it next.
            self.error = str(error)

    @param.depends("search", watch=True)
    def _keep_search(self) -> None:
        if (search := self.search) is not None:
            self.searches[search.kind] = search
            self.search_page = SEARCH_PAGES[search.kind]
