"""The session's sensitivity maps. They go on when a page is closed, and outlast a change of formats."""

from __future__ import annotations

import functools
import threading

import param

from tilescope.errors import InputError
from tilescope.readers.golden_file import GoldenSummary
from tilescope.runs import Run
from tilescope.runs.sensitivity import SensitivityMap
from tilescope.workbench.sidebar import Sidebar

_MOST_MAPS = 12


class Maps(Sidebar):
    maps = param.List([], doc="Each SensitivityMap of this session, the latest first.")

    def map_on_show(self, data_format: str, of: str) -> SensitivityMap | None:
        """The latest that was made for the model and inputs on show. A run's formats do not bear on it."""
        alike = (each for each in self.maps if (each.data_format, each.of) == (data_format, of))
        return next((each for each in alike if _same_subject(each.run, self.current)), None)

    def start_map(self, data_format: str, of: str) -> SensitivityMap:
        """Map the run on show in the background, in place of any map in progress."""
        if self.current is None:
            raise InputError("Put a run of a model on show first.")
        made = SensitivityMap(self.current, data_format, of)
        with self.lock:
            self.cancel_maps()
            self.maps = [made, *self.maps][:_MOST_MAPS]
        threading.Thread(target=self._compute, args=(made,), daemon=True).start()
        return made

    def cancel_maps(self) -> None:
        for each in self.maps:
            each.cancel()

    def _compute(self, made: SensitivityMap) -> None:
        try:
            made.compute()
        except Exception as error:
            self.dispatch(functools.partial(self.report_failure, "the sensitivity map", error))


def _same_subject(one: Run, other: Run | None) -> bool:
    if other is None or one == other or not (one.exists and other.exists):
        return one == other
    return _tokens(one) is not None and _tokens(one) == _tokens(other)


def _tokens(run: Run) -> tuple[str, str] | None:
    summary = run.report.part(GoldenSummary)
    if summary is None or not (summary.graph_token and summary.inputs_token):
        return None
    return summary.graph_token, summary.inputs_token
