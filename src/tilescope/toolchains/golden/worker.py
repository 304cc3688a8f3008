"""Ask the golden device's warm process for the tensors of a run."""

from __future__ import annotations

import tempfile
from pathlib import Path

from tilescope.errors import InputError
from tilescope.runs import Run
from tilescope.runs.worker import Tensors, Worker

MODULE = "tilescope.golden"


def tensors(run: Run, op: str, worker: Worker) -> Tensors:
    import numpy as np

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "tensors.npz")
        output = b""
        with worker.task(MODULE, {"tensors": str(run.folder), "op": op, "out": str(out)}) as task:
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
