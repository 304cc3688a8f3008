"""The list of stored runs, and keeping up with what other programs do to the files on show."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import param

from tilescope.model.status import Status
from tilescope.runs import Run
from tilescope.workbench.following import Following

_POLL_S = 1.0


class Library(Following):
    summaries = param.List([], doc="Of each stored run, newest first. Kept up while a page is open.")

    def __init__(self, *arguments: Any, **params: Any) -> None:
        self._pages = 0
        self._stale = threading.Event()
        self._keeper: threading.Thread | None = None
        super().__init__(*arguments, **params)

    def label(self, run: Run | str | int, *, name: str | None = None, starred: bool | None = None) -> None:
        """Name or star a stored run. What is left out stays as it is."""
        self.store.label(run, name=name, starred=starred)
        self._list_soon()

    def delete(self, runs: Iterable[Run | str | int]) -> None:
        """Delete stored runs for good, and take them off the screen."""
        try:
            for run in runs:
                self.store.delete(run)
        finally:
            with self.lock:
                self._forget_deleted()
            self._list_soon()

    @contextlib.contextmanager
    def on_a_page(self) -> Iterator[None]:
        """While any page shows the session, a thread lists the runs and follows the files on show."""
        with self.lock:
            self._pages += 1
            if self._keeper is None:
                self._keeper = threading.Thread(target=self._keep_up, name="tilescope upkeep", daemon=True)
                self._keeper.start()
        try:
            yield
        finally:
            with self.lock:
                self._pages -= 1

    @param.depends("job", "current", watch=True)
    def _list_soon(self) -> None:
        self._stale.set()

    def _keep_up(self) -> None:
        while True:
            with self.lock:
                if not self._pages:
                    self._keeper = None
                    return
            self._stale.clear()
            try:
                self._look_at_files()
            except Exception as error:
                self.report_failure("following the files on show", error)
            self._stale.wait(_POLL_S)

    def _look_at_files(self) -> None:
        summaries = self.store.summaries()[::-1]
        with self.lock:
            if gone := self._forget_deleted():
                self.error = f"Run {gone.id} was on show, and has been deleted."
            if summaries != self.summaries:
                self.summaries = summaries
            run, job, was_running = self.current, self.job, self._was_running
        self.poll_log()
        # A run that another program started has no job here to follow it.
        if run is not None and was_running and (job is None or job.run != run):
            report = run.report
            with self.lock:
                if self.current == run and (report is not self.report or run.status != Status.RUNNING):
                    self._show(self._turn_on_show, report, run, self.paths, self.choices)

    def _forget_deleted(self) -> Run | None:
        """Returns the run on show if that is one of them."""
        if self.baseline is not None and not self.baseline.exists:
            self.param.update(baseline=None, pinned=False)
        if self.unseen is not None and not self.unseen.exists:
            self.unseen = None
        run: Run | None = self.current
        if run is None or run.exists:
            return None
        self._show_nothing()
        return run
