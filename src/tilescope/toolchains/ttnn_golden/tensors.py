"""One call's output. No run keeps its tensors, so the program is run again for it."""

from __future__ import annotations

import tempfile
from pathlib import Path

from tilescope.errors import InputError, unknown_op
from tilescope.io.processes import Child
from tilescope.runs import Run, Store
from tilescope.runs.worker import Tensors, Worker
from tilescope.toolchains.ttnn_golden import knobs
from tilescope.toolchains.ttnn_golden.adapter import ProgramAdapter

_POLL_S = 0.1


def tensors(run: Run, op: str, worker: Worker) -> Tensors:
    import numpy as np

    from tilescope.readers.opening import read_paths
    from tilescope.readers.program.calls import ProgramRun
    from tilescope.readers.program.reader import READER

    if "imported" in run.record or not Store(run.folder.parents[1]).made(run):
        raise InputError(
            f"Run {run.id} was made elsewhere, and its tensors come only from running its program. "
            "If you trust it, adopt the run, approve it and run it here."
        )
    calls = (run.report.part(ProgramRun) or ProgramRun()).by_name
    if op not in calls:
        raise unknown_op(op, list(calls))
    call = calls[op]
    if call.is_result and call.producers and call.producers[0] and len(call.producers[0].form.outputs) == 1:
        call = call.producers[0]
    if call.done is None or call.is_unknown or not call.form.outputs:
        raise InputError(f"{op} has no output whose values are known.")
    with tempfile.TemporaryDirectory() as name:
        with ProgramAdapter(run, [knobs.catalogue()]).prepared(Path(name), (call.index,)) as command:
            child = Child(command)
            try:
                while child.exit_code is None:
                    child.read(_POLL_S)
            finally:
                child.end()
        again = (
            read_paths([Path(name)], [READER], lenient=True).part(ProgramRun) or ProgramRun()
        ).by_name.get(call.name)
        saved = sorted(Path(name).glob(f"ttnn-*-{call.index}.npz"))
        if not (again and again.done and (again.index, again.done.error) == (call.index, call.done.error)):
            raise InputError(
                f"The program was run again for the tensors of {op}, and differed from run {run.id}. "
                "It may have been edited, or use random numbers with no seed."
            )
        if len(saved) != 1:
            raise InputError(f"The tensors of {op} can be had only from a program that runs in one process.")
        with np.load(saved[0]) as arrays:
            return Tensors(arrays["device0"], arrays["reference0"])
