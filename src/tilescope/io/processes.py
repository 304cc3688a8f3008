"""Start a child process, stream its output, and end it with everything that it started.

Run as a module with a tag, a pid and a start time, it ends the tree of a child whose parent has died.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from tilescope.errors import InputError

_TAG = "TILESCOPE_PROCESS_TAG"
_GRACE_S = 2.0
_START_S = 5.0
"""A process that began this much later than a child, and has its pid, is another process."""
# It is told of the child, and later that the child was ended. If its input closes first, the parent died.
_GUARD = 'read -r pid started; read -r ended || exec "$@" "${pid:-0}" "${started:-0}"'


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    environment: Mapping[str, str | None] = field(default_factory=dict)
    """Changes to this process's environment; None removes a variable."""
    cwd: Path | None = None


class Child:
    """A process in a session of its own, with its two output streams merged. Any thread may end it.

    A guard, which is only a waiting shell, ends it if this process dies first, even by SIGKILL.
    """

    def __init__(self, command: Command, *, piped_input: bool = False) -> None:
        self._tag = uuid.uuid4().hex
        merged = {**os.environ, "PYTHONUNBUFFERED": "1", **command.environment, _TAG: self._tag}
        self._guard = _start_guard(self._tag)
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
            self._guard.communicate(b"0\nended\n")
            reason = getattr(error, "strerror", None) or error
            raise InputError(
                f"Cannot start {command.argv[0]!r}: {reason}. "
                "Check the program's name, that it is executable, and the working folder."
            ) from None
        self._started = time.time()
        assert self._process.stdout is not None and self._guard.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._guard.stdin.write(f"{self.pid} {self._started}\n".encode())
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
        unread = bytearray()
        # A process that is blocked on a full pipe could not end politely.
        _end_tree(self._tag, self.pid, self._started, meanwhile=lambda: unread.extend(self._read(0)))
        if self._guard.stdin and not self._guard.stdin.closed:  # Ctrl-C may have cut an earlier call short.
            self._guard.communicate(b"ended\n")
        self._process.kill()  # Nothing, unless a change of the clock hid it from the search above.
        self._process.wait()
        for _ in range(64):
            unread += self._read(0)
        with self._pipes:
            self._closed = True
            self._output.close()
            if self._process.stdin is not None:
                self._process.stdin.close()
        return bytes(unread)


def printed_by(argv: Sequence[str | Path], *, timeout_s: float = 30, **options: Any) -> str:
    """The output of a short command, or nothing if it fails or is not installed. `options` are Popen's."""
    try:
        output = subprocess.check_output(
            argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=timeout_s, **options
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(output).rstrip("\n")


def _start_guard(tag: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, "tilescope-guard", sys.executable, "-P", "-m", __name__, tag],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )


def _end_tree(tag: str, pid: int, started: float, meanwhile: Callable[[], None] = lambda: None) -> None:
    # The second round of force catches what was forked during the first.
    tree: set[psutil.Process] = set()
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        tree = set(filter(_is_alive, tree | _tree(tag, pid, started)))
        if not tree:
            break
        for process in tree:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
        for _ in range(int(_GRACE_S / 0.02)):
            if not any(map(_is_alive, tree)):
                break
            meanwhile()
            time.sleep(0.02)


def _tree(tag: str, pid: int, started: float) -> set[psutil.Process]:
    """Descendants, members of the child's session, and daemons that left both but kept its tag."""
    found: set[psutil.Process] = set()
    owns_session = pid > 0
    with contextlib.suppress(psutil.Error):
        child = psutil.Process(pid)
        owns_session = pid > 0 and (child.create_time() < started + _START_S or _has_tag(child, tag))
        found.update(child.children(recursive=True) if owns_session else ())
    for process in psutil.process_iter():
        with contextlib.suppress(OSError):
            if (owns_session and os.getsid(process.pid) == pid) or _has_tag(process, tag):
                found.add(process)
    return found


def _has_tag(process: psutil.Process, tag: str) -> bool:
    try:
        return process.environ().get(_TAG) == tag
    except (psutil.Error, OSError):
        return False


def _is_alive(process: psutil.Process) -> bool:
    """A process shows as a zombie once its first thread has ended, though others may still run."""
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


if __name__ == "__main__":
    _end_tree(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
