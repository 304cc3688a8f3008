"""What the golden device's warm process is asked to do."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path

from tilescope.errors import InputError
from tilescope.runs import Run
from tilescope.runs.worker import Task, Tensors, Worker

_MODULE = "tilescope.golden"


def compiling(
    run: Run, worker: Worker, given_up: Callable[[], bool]
) -> contextlib.AbstractContextManager[Task]:
    return worker.task(_MODULE, {"compile": str(run.folder)}, given_up)


def tensors(run: Run, op: str, worker: Worker) -> Tensors:
    import numpy as np

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "tensors.npz")
        output = b""
        with worker.task(_MODULE, {"tensors": str(run.folder), "op": op, "out": str(out)}) as task:
            while task.exit_code is None:
                output += task.read(0.1)
            if task.ended:
                raise InputError("The golden device was closed before it had the tensors. Ask again.")
            output += task.end()
        if task.exit_code:
            text = output.decode(errors="replace").strip()
            raise InputError(text.rpartition("Error: ")[2] or "The golden device stopped unexpectedly.")
        with np.load(out) as arrays:
            return Tensors(arrays["device"], arrays["reference"])
