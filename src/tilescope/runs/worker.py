"""The golden device's process. Kept between runs it stays warm; killed, it is simply started again."""

from __future__ import annotations

import json
import re
import signal
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from tilescope.errors import InputError
from tilescope.processes import Child, Command
from tilescope.runs.request import GOLDEN

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tilescope.runs.run import Run

_DONE = re.compile(rb"\x1edone (-?\d+)\n")
_ABANDON_GRACE_S = 3.0
_ANSWER_S = 20.0


class Tensors(NamedTuple):
    device: NDArray[Any]
    reference: NDArray[Any]


class Worker:
    """Does one task at a time: hold `turn` from `begin` until the task has ended."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = environment or {}
        self.turn = threading.Lock()
        self._children: list[Child] = []
        weakref.finalize(self, _end_all, self._children)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        return self._children[0].pid if self._children else None

    def close(self) -> None:
        _end_all(self._children)

    def begin(self, message: dict[str, str]) -> Task:
        if self._children and not _answers(self._children[0]):
            self.close()
        if not self._children:
            # -P: a stray numpy.py in the user's folder must not be imported.
            argv = [sys.executable, "-P", "-m", "tilescope.golden", "--serve"]
            self._children.append(Child(Command(argv, self._environment), piped_input=True))
        self._children[0].send_line(json.dumps(message))
        return Task(self._children[0])

    def tensors(self, run: Run, op: str) -> Tensors:
        import numpy as np

        if run.request.toolchain != GOLDEN:
            raise InputError(f"Run {run.id} is not a golden compile, so its tensors cannot be computed.")
        with self.turn, tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "tensors.npz")
            task = self.begin({"tensors": str(run.folder), "op": op, "out": str(out)})
            output = b""
            try:
                while task.exit_code is None:
                    output += task.read(0.1)
            finally:
                output += task.end()
            if task.exit_code:
                text = output.decode(errors="replace").strip()
                raise InputError(text.rpartition("Error: ")[2] or "The golden device stopped unexpectedly.")
            with np.load(out) as arrays:
                return Tensors(arrays["device"], arrays["reference"])


class Task:
    """One piece of the worker's work, followed and ended as if it were a process of its own."""

    def __init__(self, child: Child) -> None:
        self._child = child
        self._pending = b""
        self._done: int | None = None

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def exit_code(self) -> int | None:
        return self._done if self._done is not None else self._child.exit_code

    def read(self, timeout_s: float) -> bytes:
        lines, newline, self._pending = (self._pending + self._child.read(timeout_s)).rpartition(b"\n")
        if done := _DONE.search(lines + newline):
            self._done = int(done[1])
            return lines[: done.start()]
        return lines + newline

    def abandon(self) -> bytes:
        """Ask the worker to drop the task and keep its caches. `end` kills it if it did not."""
        output, deadline = b"", time.monotonic() + _ABANDON_GRACE_S
        while self.exit_code is None and time.monotonic() < deadline:
            self._child.signal(signal.SIGUSR1)
            output += self.read(0.05)
        return output

    def end(self) -> bytes:
        return b"" if self._done is not None else self._pending + self._child.end()


def _answers(idle: Child) -> bool:
    """Give it an empty task. Its exit code would not do: a killed process has none until its threads end."""
    idle.send_line("{}")
    task, deadline = Task(idle), time.monotonic() + _ANSWER_S
    while task.exit_code is None and time.monotonic() < deadline:
        task.read(0.05)
    return task.exit_code == 0 and idle.exit_code is None


def _end_all(children: list[Child]) -> None:
    while children:
        children.pop().end()
