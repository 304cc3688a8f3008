"""A device's process that is kept between runs, so that it stays warm. If killed, it is started again.

It reads one line of JSON for each task, ends each with a `_DONE` line, and abandons one on SIGUSR1.
"""

from __future__ import annotations

import contextlib
import json
import re
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tilescope.errors import InputError
from tilescope.io.processes import Child, Command

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tilescope.runs.run import Run

_DONE = re.compile(rb"\x1edone (-?\d+)\n")
_ABANDON_GRACE_S = 3.0
_ANSWER_S = 20.0
_POLL_S = 0.05


class Tensors(NamedTuple):
    """The output of one op on the device, and in float32."""

    device: NDArray[Any]
    reference: NDArray[Any]


class NotStarted(Exception):
    """A task was given up while it waited for the worker."""


class Worker(contextlib.AbstractContextManager["Worker"]):
    """The process in which a device stays warm between runs. A toolchain with no such device ignores it.

    It does one task at a time. Any thread may close it, and the next task starts it again.
    """

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = environment or {}
        self._module = ""
        self.turn = threading.Lock()
        self._children: list[Child] = []
        weakref.finalize(self, _end_all, self._children)

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        return next((child.pid for child in list(self._children) if not child.ended), None)

    def close(self) -> None:
        _end_all(self._children)

    @contextlib.contextmanager
    def task(
        self, module: str, message: dict[str, str], given_up: Callable[[], bool] = lambda: False
    ) -> Iterator[Task]:
        """Wait for this task's turn and give it to `python -m MODULE --serve`. It is ended with the block."""
        while not self.turn.acquire(timeout=_POLL_S):
            if given_up():
                raise NotStarted
        try:
            task = Task(child := self._ready_child(module, given_up))
            try:
                child.send_line(json.dumps(message))
                yield task
            finally:
                task.end()
        finally:
            self.turn.release()

    def _ready_child(self, module: str, given_up: Callable[[], bool]) -> Child:
        child = next(iter(self._children), None)
        if child is not None and not (module == self._module and _answers(child, given_up)):
            child = None
            self.close()
        if given_up():
            raise NotStarted
        if child is None:
            # -P: a stray numpy.py in the user's folder must not be imported.
            argv = [sys.executable, "-P", "-m", module, "--serve"]
            self._module = module
            self._children.append(child := Child(Command(argv, self._environment), piped_input=True))
        return child

    def tensors(self, run: Run, op: str) -> Tensors:
        if run.toolchain.tensors is None:
            raise InputError(f"Run {run.id} is of {run.toolchain.name}, which cannot give an op's tensors.")
        run.require_folder()
        return run.toolchain.tensors(run, op, self)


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

    @property
    def ended(self) -> bool:
        """Whether the worker was ended before the task was done."""
        return self._done is None and self._child.ended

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
            output += self.read(_POLL_S)
        return output

    def end(self) -> bytes:
        return b"" if self._done is not None else self._pending + self._child.end()


def _answers(idle: Child, given_up: Callable[[], bool]) -> bool:
    """Give it an empty task. Its exit code would not do: a killed process has none until its threads end."""
    idle.send_line("{}")
    task, deadline = Task(idle), time.monotonic() + _ANSWER_S
    while task.exit_code is None and time.monotonic() < deadline:
        task.read(_POLL_S)
        if given_up():
            deadline = min(deadline, time.monotonic() + _ABANDON_GRACE_S)
    return task.exit_code == 0 and idle.exit_code is None and not idle.ended


def _end_all(children: list[Child]) -> None:
    for child in list(children):
        child.end()
        with contextlib.suppress(ValueError):  # Another thread is closing the worker too.
            children.remove(child)
