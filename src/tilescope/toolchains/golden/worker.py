"""Ask the golden device's warm process for the tensors of a run, or for its sensitivity map."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tilescope.errors import InputError
from tilescope.runs import Run
from tilescope.runs.worker import Tensors, Worker

MODULE = "tilescope.golden"
_MAP_LINE = "Sensitivity: "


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


def sensitivity(
    run: Run, data_format: str, of: str, stop: Callable[[], bool]
) -> Iterator[list[dict[str, Any]]]:
    """In a process of its own, so that no compile has to wait for it."""
    asked = {"sensitivity": str(run.folder), "format": data_format, "of": of}
    rows: list[dict[str, Any]] = []
    log = ""
    with Worker() as worker, worker.task(MODULE, asked) as task:
        while task.exit_code is None:
            if stop():
                return
            for line in task.read(0.1).decode(errors="replace").splitlines():
                if not line.startswith(_MAP_LINE):
                    log += f"{line}\n"
                elif isinstance(told := json.loads(line.removeprefix(_MAP_LINE)), list):
                    yield (rows := told)
                else:
                    rows[told.pop("cell")] |= told
                    yield rows
        log += task.end().decode(errors="replace")
        if task.exit_code:
            raise InputError(
                log.strip().rpartition("Error: ")[2] or "The golden device stopped unexpectedly."
            )
