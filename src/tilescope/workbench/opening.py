"""Putting files, bundles and stored runs on show. The reading may be left to a thread."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import param

from tilescope.errors import InputError
from tilescope.model.report import Report
from tilescope.runs import Run, open_paths, toolchains
from tilescope.runs.bundle import Bundle, is_bundle, open_bundle
from tilescope.runs.opening import as_run
from tilescope.workbench.display import Opened
from tilescope.workbench.exporting import Exporting

PathName = str | os.PathLike[str]


@dataclass
class Reading:
    """Something that is being read in order to go on show."""

    title: str
    turn: int
    fraction: float | None = None


class Opening(Exporting):
    reading = param.Parameter(None, doc="The Reading that was started last, until it ends or is overtaken.")

    def open(self, *paths: PathName, **choices: Any) -> Report:
        """Put `paths` on show: files, folders or a bundle. `choices` are as for `tilescope.open`."""
        put_on_show = self.load(*paths, **choices)
        with self.lock:
            put_on_show()
            report: Report = self.report
        return report

    def load(self, *paths: PathName, **choices: Any) -> Callable[[], None]:
        """The slow half of `open`, which may be done on any thread. Returns the quick half."""
        return self._load(None, paths, choices)

    def load_bundle(self, bundle: Bundle) -> Callable[[], None]:
        return self._load_bundle(None, bundle)

    def take_up(self, run: Run) -> None:
        """Show a run and adopt its knobs, unless it is of a plug-in that is not installed."""
        self.show_run(run)
        self._adopt_if_installed(run)

    def start_opening(self, *paths: PathName, **choices: Any) -> None:
        """As `open`, but on a thread. An error goes to the banner."""
        turn = self._take_turn()
        reading = Reading(Opened(tuple(map(str, paths))).title, turn)

        def note(fraction: float) -> None:
            reading.fraction = fraction

        self._read(reading, lambda: self._load(turn, paths, {**choices, "progress": note}))

    def start_showing(self, find: Callable[[], Run], then: Callable[[Run], object] | None = None) -> None:
        """Find and read a run on a thread, and put it on show. `then` is called if it got there."""
        turn = self._take_turn()

        def load() -> Callable[[], None]:
            run = find()
            report = run.report

            def show() -> None:
                if self._show(turn, report, run) and then:
                    then(run)

            return show

        self._read(Reading("the run", turn), load)

    def start_showing_compile(self, number: int) -> None:
        """Where what is on show holds several compiles, read this one of them on a thread."""
        paths = self.paths or ([self.current.folder] if self.current else [])
        if not paths:
            raise InputError("This report was made in Python. Open its files again there, with compile=.")
        self.start_opening(*paths, **{**self.choices, "compile": number})

    def new_upload_folder(self) -> Path:
        return self.store.new_folder("uploads")

    def go_back_to(self, opened: Opened) -> None:
        if opened.report is not None:
            self.show_report(opened.report)
        else:
            self.start_opening(*opened.paths, **opened.choices)

    def _read(self, reading: Reading, load: Callable[[], Callable[[], None]]) -> None:
        def finish(put_on_show: Callable[[], None]) -> None:
            try:
                put_on_show()
            except Exception as error:
                self.report_failure(f"opening {reading.title}", error)
            if self.reading is reading:
                self.reading = None

        def work() -> None:
            try:
                put_on_show = load()
            except Exception as error:
                failure = error
                self.dispatch(
                    lambda: finish(lambda: self.report_failure(f"reading {reading.title}", failure))
                )
            else:
                self.dispatch(lambda: finish(put_on_show))

        self.reading = reading
        threading.Thread(target=work, daemon=True).start()

    @param.depends("report", watch=True)
    def _forget_overtaken_reading(self) -> None:
        if self.reading is not None and self.reading.turn < self._turn_on_show:
            self.reading = None

    def _load(
        self, turn: int | None, paths: tuple[PathName, ...], choices: dict[str, Any]
    ) -> Callable[[], None]:
        """With no `turn`, it takes its turn as it goes on show."""
        if len(paths) == 1 and is_bundle(Path(paths[0]).expanduser()):
            return self._load_bundle(turn, open_bundle(paths[0], self.store))
        report, run = open_paths(*paths, **choices), as_run(*paths)
        kept = {name: value for name, value in choices.items() if name != "progress"}

        def show() -> None:
            self._show(turn or self._take_turn(), report, run, paths, kept)

        return show

    def _load_bundle(self, turn: int | None, bundle: Bundle) -> Callable[[], None]:
        runs = list(bundle.runs)
        shown = None if bundle.paths else runs.pop()
        report = open_paths(*([shown.folder] if shown else bundle.paths), **bundle.choices)

        def show() -> None:
            if not self._show(turn or self._take_turn(), report, shown, bundle.paths, bundle.choices):
                return
            if shown:
                self._adopt_if_installed(shown)
            self.baseline = runs[-1] if runs else None
            self.param.update({name: v for name, v in vars(bundle.selection).items() if v is not None})

        return show

    def _adopt_if_installed(self, run: Run) -> None:
        if run.request.toolchain in toolchains.registered():
            self.adopt(run)
