"""What is on show, what it is compared with, and what is selected in it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import param

from tilescope.errors import unknown_op
from tilescope.reports.model import Report
from tilescope.runs import Run, Store
from tilescope.runs.opening import as_run


class Display(param.Parameterized):
    error = param.String("", doc="Why the last thing asked of the app could not be done.")
    current = param.Parameter(None, doc="The Run on show; None while opened files are.")
    baseline = param.Parameter(None, doc="The Run that changes are shown against.")
    pinned = param.Boolean(False, doc="Keep the baseline, rather than moving it to the previous run.")
    report = param.Parameter(None, doc="The Report on show.")
    paths = param.List([], doc="The files on show, if they were opened rather than run.")
    choices = param.Dict({}, doc="What their readers were told.")

    tab = param.String("Op perf")
    colour_by = param.String("op")
    search_page = param.Selector(objects=["Advice", "Sweep", "Bisect", "Tune"], doc="Of the Search tab.")
    op = param.String(None, allow_None=True)
    core = param.Parameter(None, doc="Logical (x, y): column, then row.")
    epoch = param.Integer(None, allow_None=True)
    device = param.Integer(None, allow_None=True)
    dump = param.Integer(None, allow_None=True)

    def __init__(self, store: Store, **params: Any) -> None:
        super().__init__(report=Report(), **params)
        self.store = store

    @property
    def runs(self) -> list[Run]:
        return self.store.runs()

    @property
    def ops(self) -> pd.DataFrame:
        return self.report.ops

    @property
    def has_baseline(self) -> bool:
        """A change is worth showing between runs of the same thing, or when the baseline was chosen."""
        run, baseline = self.current, self.baseline
        if baseline is None or baseline == run:
            return False
        return bool(self.pinned or (run and run.request.title == baseline.request.title))

    def show_run(self, run: Run | str | int) -> None:
        """Put a stored run on show. The knobs stay as they are; `adopt` takes the run's."""
        run = run if isinstance(run, Run) else self.store.get(run)
        self._show(run.report, run)

    def show_report(
        self,
        report: Report,
        paths: Sequence[str | os.PathLike[str]] = (),
        choices: Mapping[str, Any] | None = None,
    ) -> None:
        """Put on show what was read elsewhere, from these paths with these choices."""
        self._show(report, as_run(*paths), [os.fspath(path) for path in paths], dict(choices or {}))

    def _show(
        self, report: Report, run: Run | None, paths: Sequence[str] = (), choices: object = None
    ) -> None:
        changes: dict[str, Any] = {"paths": list(paths), "choices": choices or {}, "error": ""}
        previous = self.current
        moved_on = previous is not None and previous != run and not self.pinned
        if moved_on and previous.status not in ("running", "cancelled", "interrupted"):
            changes["baseline"] = previous
        if self.op is not None and (report.ops["name"] == self.op).any():
            changes.update(_locate(report, self.op, self.core))
        else:
            changes.update(_first_place(report), op=None)
            if run != previous or changes["paths"] != self.paths:
                changes.update(core=None, dump=None)
            elif (report.cores["epoch"] == self.epoch).any():
                changes.update(epoch=self.epoch, device=self.device)
        self.param.update(report=report, current=run, **changes)

    # Selection

    def select(self, op: str | None = None, *, core: tuple[int, int] | None = None) -> None:
        """Select an op and go to its epoch, or select a core of the epoch on show and the op on it."""
        if op is None and core is not None:
            here = self.cores_on_show()
            names = here.loc[(here["x"] == core[0]) & (here["y"] == core[1]), "op"]
            op = self.op if (names == self.op).any() else next(iter(names), None)
            self.param.update(op=op, core=tuple(core))
        elif op is None:
            self.param.update(op=None, core=None)
        elif (self.ops["name"] == op).any():
            self.param.update(op=op, **_locate(self.report, op, core))
        else:
            raise unknown_op(op, self.ops["name"])

    def cores_on_show(self) -> pd.DataFrame:
        """The core table's rows for the selected epoch and chip; with no epochs, the selected op's."""
        cores = self.report.cores
        if self.epoch is None:
            cores = cores[cores["op"] == self.op]
            return cores[cores["device"] == self.device] if (cores["device"] == self.device).any() else cores
        on_chip = cores["device"].isna() if self.device is None else cores["device"] == self.device
        return cores[(cores["epoch"] == self.epoch) & on_chip]

    @param.depends("op", watch=True)
    def _go_to_op(self) -> None:
        here = self.cores_on_show()
        if self.op is not None and not (here["op"] == self.op).any():
            self.param.update(_locate(self.report, self.op, self.core))


def _locate(report: Report, op: str, core: tuple[int, int] | None) -> dict[str, Any]:
    """The epoch and chip of an op, and `core` if the op is on it."""
    cores = report.cores[report.cores["op"] == op]
    if cores.empty:
        return {"core": None, **({} if report.cores["epoch"].notna().any() else _place(cores))}
    on_it = core is not None and ((cores["x"] == core[0]) & (cores["y"] == core[1])).any()
    return {**_place(cores), "core": core if on_it else None}


def _first_place(report: Report) -> dict[str, Any]:
    epochs = report.cores["epoch"].dropna()
    return _place(report.cores.loc[epochs.index[epochs == epochs.min()]].sort_values("device"))


def _place(cores: pd.DataFrame) -> dict[str, Any]:
    first: dict[str, Any] = {name: next(iter(cores[name]), None) for name in ("epoch", "device")}
    return {name: None if pd.isna(value) else int(value) for name, value in first.items()}
