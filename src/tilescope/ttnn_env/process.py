"""A long-lived script in ttnn's own Python, on the mock device of one architecture.

The script is given its scratch folder as an argument. It prints one line of JSON when it is ready, and then
one for each line that it reads.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import select
import shutil
import signal
import subprocess
import time
import weakref
from pathlib import Path
from typing import Any

from tilescope.errors import SetupError
from tilescope.ttnn_env import mock_device, scratch
from tilescope.ttnn_env.install import SETTING, Installation

START_TIMEOUT_S = 180.0


class TtnnCrashed(Exception):
    pass


class TtnnProcess:
    def __init__(self, installation: Installation, arch: str, script: Path):
        self.installation = installation
        folder, log = scratch.create()
        self._log = Path(log.name)
        with log:  # The child holds its lock from here on.
            self._process = subprocess.Popen(
                [installation.python, script, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                env=mock_device.prepare(installation, arch, folder),
                start_new_session=True,
            )
        self.close = weakref.finalize(self, _end, self._process, folder, os.getpid())
        self.pid = self._process.pid
        self.first_reply = self._exchange(b"", START_TIMEOUT_S)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: str, timeout_s: float) -> Any:
        """Raises TtnnCrashed or TimeoutError, after which this child is gone."""
        return self._exchange(request.encode() + b"\n", timeout_s)

    def _exchange(self, request: bytes, timeout_s: float) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None and replies is not None
        deadline = time.monotonic() + timeout_s
        waiting = select.poll()
        waiting.register(replies, select.POLLIN)
        try:
            with contextlib.suppress(BrokenPipeError):
                requests.write(request)
                requests.flush()
            reply = b""
            while not reply.endswith(b"\n"):
                if not waiting.poll(max(0.0, deadline - time.monotonic()) * 1000):
                    raise TimeoutError(f"ttnn gave no answer within {timeout_s:g} s.")
                chunk = os.read(replies.fileno(), 1 << 16)
                if not chunk:
                    raise TtnnCrashed(self._crash_message())
                reply += chunk
        except BaseException:
            # After Ctrl-C too: a late reply would be taken for the answer to the next query.
            self.close()
            raise
        return json.loads(reply)

    def _crash_message(self) -> str:
        code = self._process.wait()
        if code < 0 and -code != signal.SIGABRT:
            return f"ttnn crashed ({signal.strsignal(-code)})."
        lines = self._log.read_bytes()[-2000:].decode(errors="replace").strip().splitlines()
        return f"ttnn {'aborted' if code < 0 else f'exited with status {code}'}. " + "\n".join(lines[-4:])


def start(installation: Installation, arch: str, script: Path) -> TtnnProcess:
    """If the machine's kernel compiler fails, the process has an `installation` that does without it."""
    try:
        return TtnnProcess(installation, arch, script)
    except (TtnnCrashed, OSError) as failure:
        if installation.sfpi is not None:  # It may belong to another release of ttnn.
            return start(dataclasses.replace(installation, sfpi=None), arch, script)
        rebuild = "Run `tilescope setup ttnn --force`"
        remedy = rebuild if installation.managed else f"Unset {SETTING} and run `tilescope setup ttnn`"
        raise SetupError(f"No mock device could be opened: {failure}\n{remedy}.") from None


def _end(process: subprocess.Popen[bytes], folder: Path, owner: int) -> None:
    if os.getpid() != owner:
        return
    if process.poll() is None:
        # The whole group, since a compiler may be running.
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(BrokenPipeError), process:
        pass
    shutil.rmtree(folder, ignore_errors=True)
