"""Take a run's knobs and per-op overrides to the real compiler, under that compiler's names for the ops."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tilescope.errors import InputError
from tilescope.runs.opening import find_run, open_paths, require_run
from tilescope.runs.run import Run
from tilescope.runs.store import Store
from tilescope.runs.tunable import HandOff

if TYPE_CHECKING:
    from tilescope.model.report import Report

    RealCompile = Run | Report | int | str | os.PathLike[str]


def hand_off(run: Run | int | str | os.PathLike[str], netlist: RealCompile | None = None) -> HandOff:
    """Write a run's knobs and per-op overrides as Python for the real compiler.

    Args:
        run: A run of a model or of a TT-NN program, or its number, name or folder.
        netlist: The real compiler's netlist of the same model: a path, a run or a report. It gives the ops'
            names there. Without it the overrides are only listed.
    """
    found = require_run(run)
    tunable = found.toolchain.tunable
    if tunable is None:
        raise InputError(
            f"Run {found.id} is of {found.toolchain.title}, which has no other compiler to hand off to. "
            "Name a run of a model."
        )
    if tunable.hand_off is not None:
        return tunable.hand_off(found, None if netlist is None else open_netlist(netlist))
    if netlist is not None:
        raise InputError(f"{found.toolchain.title} cannot map its ops to a netlist. Leave the netlist out.")
    return HandOff(tunable.snippet(found))


def open_netlist(subject: RealCompile, store: Store | None = None) -> Report:
    """A report that is sure to hold a real compiler's netlist."""
    from tilescope.model.report import Report
    from tilescope.netlist import Netlist
    from tilescope.readers.golden_file import GoldenSummary

    if isinstance(subject, Report):
        report, title = subject, "The report"
    elif run := subject if isinstance(subject, Run) else find_run(subject, store or Store()):
        report, title = run.report, f"Run {run.id}"
    else:
        report, title = open_paths(str(subject)), str(subject)
    if report.part(Netlist) is None:
        raise InputError(
            f"{title} holds no netlist. Give the <graph>_netlist.yaml that PyBuda links in its working "
            "folder, or the number of the run that compiled it."
        )
    if report.part(GoldenSummary):
        raise InputError(
            f"{title} is of the golden device. Give the netlist that PyBuda wrote for this model."
        )
    return report
