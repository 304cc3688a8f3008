"""Start a child process, stream its output, and end it with everything that it started."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tilescope.errors import InputError

_TAG = "TILESCOPE_PROCESS_TAG"
_GRACE_S = 2.0


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    environment: Mapping[str, str | None] = field(default_factory=dict)
    """Changes to this process's environment; None removes a variable."""
    cwd: Path | None = None


class Child:
    """A process in a session of its own, with its two output streams merged. Any thread may end it."""

    def __init__(self, command: Command, *, piped_input: bool = False) -> None:
        self._tag = uuid.uuid4().hex
        merged = {**os.environ, "PYTHONUNBUFFERED": "1", **command.environment, _TAG: self._tag}
        try:
            self._process = subprocess.Popen(
                list(command.argv),
                cwd=command.cwd,
                env={name: value for name, value in merged.items() if value is not None},
                stdin=subprocess.PIPE if piped_input else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(
                f"Cannot start {command.argv[0]!r}: {reason}. "
                "Check the program's name, that it is executable, and the working folder."
            ) from None
        assert self._process.stdout is not None
        self._output = self._process.stdout
        self._closed = False
        self.ended = False
        """Whether `end` has been called."""
        self._pipes, self._ending = threading.Lock(), threading.Lock()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        """None while it runs; negative if a signal ended it."""
        return self._process.poll()

    def read(self, timeout_s: float) -> bytes:
        """Whatever output is waiting, or arrives within the time."""
        if not self.ended and not self._closed:
            return self._read(timeout_s)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)
        return b""

    def _read(self, timeout_s: float) -> bytes:
        with self._pipes:
            if self._closed:
                return b""
            poller = select.poll()
            poller.register(self._output, select.POLLIN)
            if not poller.poll(timeout_s * 1000):
                return b""
            data = os.read(self._output.fileno(), 1 << 20)
            self._closed = not data
            return data

    def send_line(self, line: str) -> None:
        """A child that has died or was ended is noticed through `exit_code`, not here."""
        assert self._process.stdin is not None
        with self._pipes, contextlib.suppress(BrokenPipeError):
            if not self.ended:
                self._process.stdin.write(line.encode() + b"\n")

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def end(self) -> bytes:
        """Stop the whole tree, politely and then by force. Returns the output that was still unread."""
        self.ended = True
        with self._ending:
            return b"" if self._output.closed else self._end()

    def _end(self) -> bytes:
        unread = b""
        # The second round of force catches what was forked during the first.
        for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
            tree = self._tree()
            if not tree:
                break
            for process in tree:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
            for _ in range(int(_GRACE_S / 0.02)):
                if not any(map(_is_alive, tree)):
                    break
                unread += self._read(0)
                time.sleep(0.02)
        self._process.wait()
        for _ in range(64):
            unread += self._read(0)
        with self._pipes:
            self._closed = True
            self._output.close()
            if self._process.stdin is not None:
                self._process.stdin.close()
        return unread

    def _tree(self) -> list[psutil.Process]:
        """Descendants, members of the child's session, and daemons that left both but kept its tag."""
        found = set()
        if self.exit_code is None:
            with contextlib.suppress(psutil.Error):
                found.update(psutil.Process(self.pid).children(recursive=True))
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == self.pid or process.environ().get(_TAG) == self._tag:
                    found.add(process)
        return [process for process in found if _is_alive(process)]


def _is_alive(process: psutil.Process) -> bool:
    """A process shows as a zombie once its first thread has ended, though others may still run."""
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False
