"""Follow a log while it is being written."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from tilescope.errors import InputError
from tilescope.io.text import is_gzip, stream_decoder
from tilescope.watcher.log import WatcherLog, stamp
from tilescope.watcher.parser import Parser
from tilescope.watcher.sources import CHUNK_BYTES, Lines, Progress, is_kernel_list, read_kernel_list

_MARK_BYTES = 512
_LONGEST_DUMP_S = 10


class _Tail:
    """One file: how far it has been read, and enough of what was read to notice that it is gone."""

    def __init__(self, path: Path, parser: Parser) -> None:
        self.path = path
        self.offset = 0
        self._inode: int | None = None
        self._head = self._end = b""
        self._text_head = self._names = ""
        self._decoder = stream_decoder()
        self._log = parser.log
        parser.open(str(path))
        self._lines = Lines(parser)

    def was_replaced(self) -> bool:
        """A new run truncates the file, and may have written past our offset before we look again."""
        if not self.offset:
            return False
        try:
            with self.path.open("rb") as stream:
                head = stream.read(len(self._head))
                stream.seek(self.offset - len(self._end))
                now = os.fstat(stream.fileno()).st_ino, head, stream.read(len(self._end))
        except OSError:
            return False  # Deleted: keep what was read until another takes its place.
        return now != (self._inode, self._head, self._end)

    def read(self, progress: Progress | None) -> bool:
        start, self._log.stamps[self.path] = self.offset, stamp(self.path)
        try:
            with self.path.open("rb") as stream:
                facts = os.fstat(stream.fileno())
                self._inode = facts.st_ino
                stream.seek(start)
                # Stopping at the size seen now keeps a fast writer from holding the reader for ever.
                while self.offset < facts.st_size and (data := stream.read(CHUNK_BYTES)):
                    self._take(data, more_ready=self.offset + len(data) < facts.st_size)
                    if progress:
                        progress(min(1.0, self.offset / facts.st_size))
        except FileNotFoundError:
            pass
        except OSError as error:
            raise InputError(f"cannot be followed ({error.strerror}).", path=self.path) from None
        return self.offset > start

    def _take(self, data: bytes, *, more_ready: bool) -> None:
        self.offset += len(data)
        self._head = (self._head + data[:_MARK_BYTES])[:_MARK_BYTES]
        self._end = (self._end + data[-_MARK_BYTES:])[-_MARK_BYTES:]
        if is_gzip(self._head):
            raise InputError("is compressed, so it cannot be followed. Open it instead.", path=self.path)
        text = self._decoder.decode(data)
        self._text_head = (self._text_head + text[:_MARK_BYTES])[:_MARK_BYTES]
        if is_kernel_list(self._text_head):
            whole, _, self._names = (self._names + text).rpartition("\n")
            read_kernel_list(self._log, whole)
        else:
            self._lines.feed(text, more_ready=more_ready)


class Follower:
    """Reads only what was added to its files since the last `poll`. They need not exist yet.

    A half-written line waits for its end. When a file is truncated or replaced, `log` starts again.
    """

    def __init__(self, *paths: str | PathLike[str]) -> None:
        self.paths: Sequence[Path] = [file for path in paths for file in _files(Path(path).expanduser())]
        self.restarts = 0
        self._grew_at = time.monotonic()
        self._start()

    def _start(self) -> None:
        self.log = WatcherLog(paths=list(self.paths))
        self._tails = [_Tail(path, Parser(self.log)) for path in self.paths]

    def poll(self, progress: Progress | None = None) -> bool:
        """Read what is new, and say whether `log` changed."""
        replaced = any(tail.was_replaced() for tail in self._tails)
        if replaced:
            self.restarts += 1
            self._start()
        grown = [tail.read(progress) for tail in self._tails]
        if any(grown):
            self._grew_at = time.monotonic()
        return any(grown) or replaced

    @property
    def live(self) -> bool:
        """False once the log has stayed inside a dump for longer than a dump takes to write."""
        unfinished = any(not run.dumps[-1].completed for run in self.log.latest_runs())
        return not unfinished or time.monotonic() - self._grew_at < _LONGEST_DUMP_S


def _files(path: Path) -> list[Path]:
    # tt-metal's own folder may be named before the run has made it.
    if not path.is_dir() and (path.exists() or path.name != "watcher"):
        return [path]
    folder = path if path.name == "watcher" or (path / "watcher.log").exists() else path / "generated/watcher"
    return [folder / "watcher.log", folder / "kernel_names.txt"]
