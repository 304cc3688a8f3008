"""Standard output and error, made so that neither their reader nor their encoding can fail a command."""

from __future__ import annotations

import io
import sys
from typing import Any, TextIO


class _Unread(io.FileIO):
    """Once the reader has left, as `head` does, the rest is dropped and the command goes on to its end."""

    _has_failed = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # Any other failure is raised once, and not again when Python flushes the stream as it exits.
            is_news = not (self._has_failed or isinstance(error, BrokenPipeError))
            self._has_failed = True
            if is_news:
                raise
            return len(data)


def prepare() -> None:
    """Streams that a program has put in the place of the process's own are left alone."""
    if sys.stdout is sys.__stdout__ and sys.stdout is not None:
        sys.stdout = _reopened(sys.stdout)
    if sys.stderr is sys.__stderr__ and sys.stderr is not None:
        sys.stderr = _reopened(sys.stderr)


def _reopened(stream: TextIO) -> TextIO:
    raw = _Unread(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, "backslashreplace", line_buffering=True)
