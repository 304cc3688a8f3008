"""The op, core, epoch and chip that are selected in a report."""

from __future__ import annotations

from typing import Any

import pandas as pd
import param

from tilescope.analysis.source_lines import has_calls
from tilescope.errors import unknown_op
from tilescope.model.report import Report
from tilescope.workbench.shared_state import SharedState

SELECTED = ("op", "core", "epoch", "device", "dump")


class Selecting(SharedState):
    report: Any = param.Parameter(None, doc="The Report on show.")

    op = param.String(None, allow_None=True, doc="The selected op's name.")
    core = param.Parameter(None, doc="Logical (x, y): column, then row.")
    epoch = param.Integer(None, allow_None=True, doc="The epoch on show.")
    device = param.Integer(None, allow_None=True, doc="The chip on show.")
    dump = param.Integer(None, allow_None=True, doc="The watcher dump on show.")

    @property
    def ops(self) -> pd.DataFrame:
        return self.report.ops

    def select(self, op: str | None = None, *, core: tuple[int, int] | None = None) -> None:
        """Select an `op` and go to its epoch, or select a `core` of the epoch on show and the op on it."""
        with self.lock:
            if op is None and core is not None:
                here = self.cores_on_show()
                names = here.loc[(here["x"] == core[0]) & (here["y"] == core[1]), "op"]
                # Every core has an address map during a program's call, even an idle core.
                op = (
                    self.op if (names == self.op).any() or has_calls(self.report) else next(iter(names), None)
                )
                self.param.update(op=op, core=tuple(core))
            elif op is None:
                self.param.update(op=None, core=None)
            elif has_op(self.report, op):
                self.param.update(op=op, **locate(self.report, op, core))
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
            self.param.update(locate(self.report, self.op, self.core))


def has_op(report: Report, op: str | None) -> bool:
    return op is not None and bool((report.ops["name"] == op).any())


def locate(report: Report, op: str, core: tuple[int, int] | None) -> dict[str, Any]:
    """The epoch and chip of an op, and `core` if the op is on it."""
    cores = report.cores[report.cores["op"] == op]
    if cores.empty:
        return {"core": None, **({} if report.cores["epoch"].notna().any() else _place(cores))}
    on_it = core is not None and ((cores["x"] == core[0]) & (cores["y"] == core[1])).any()
    return {**_place(cores), "core": core if on_it else None}


def first_place(report: Report) -> dict[str, Any]:
    """The first epoch and its first chip."""
    epochs = report.cores["epoch"].dropna()
    return _place(report.cores.loc[epochs.index[epochs == epochs.min()]].sort_values("device"))


def fitted(report: Report, selected: dict[str, Any]) -> dict[str, Any]:
    """As much of a selection as holds for this report, which may differ from the one it was made in."""
    kept = {name: selected.get(name) for name in SELECTED}
    has_epochs = report.cores["epoch"].notna().any()
    if not (report.cores["epoch"] == kept["epoch"]).any() and (has_epochs or kept["epoch"] is not None):
        kept |= first_place(report)
    if not has_op(report, kept["op"]):
        return kept | {"op": None}
    if (report.cores["op"] == kept["op"]).any():
        kept |= locate(report, str(kept["op"]), kept["core"])
    return kept


def _place(cores: pd.DataFrame) -> dict[str, Any]:
    first: dict[str, Any] = {name: next(iter(cores[name]), None) for name in ("epoch", "device")}
    return {name: None if pd.isna(value) else int(value) for name, value in first.items()}
