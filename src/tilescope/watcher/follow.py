"""Follow a log while it is being written."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from enum import StrEnum
from os import PathLike
from pathlib import Path

from tilescope.errors import InputError
from tilescope.io.database import is_database
from tilescope.io.text import is_gzip, stream_decoder
from tilescope.watcher.log import WatcherLog
from tilescope.watcher.parse.log import stamp
from tilescope.watcher.reading import PIECE_BYTES, LogReader
from tilescope.watcher.sources import Progress, is_kernel_list, read_kernel_list
from tilescope.watcher.triage.database import read_sections

_MARK_BYTES = 512
_LONGEST_DUMP_S = 10


class FollowState(StrEnum):
    WAITING = "waiting"
    """The files are empty, or do not exist yet."""
    FOLLOWING = "following"
    DELETED = "deleted"
    """A file is gone. What was read is kept until another takes its place."""


class _FollowedFile:
    """How far a file has been read, and enough of what was read to notice that it was written anew."""

    def __init__(self, path: Path, log: WatcherLog) -> None:
        self.path, self.offset, self.deleted = path, 0, False
        self._inode: int | None = None
        self._first_bytes = self._last_bytes = b""
        self._first_text = self._unfinished_name = ""
        self._log, self._decoder = log, stream_decoder()
        self._reader = LogReader(log, str(path))

    def skip(self, size: int) -> None:
        """Take it that the first `size` bytes were read by someone else."""
        self.offset = size
        self._inode, _, self._first_bytes, self._last_bytes = self._marks() or (-1, 0, b"", b"")

    def _marks(self) -> tuple[int, int, bytes, bytes] | None:
        """The file's inode and size, and the first and last bytes up to `offset`. None if it is gone."""
        length = min(self.offset, _MARK_BYTES)
        try:
            with self.path.open("rb") as stream:
                facts, first = os.fstat(stream.fileno()), stream.read(length)
                stream.seek(self.offset - length)
                return facts.st_ino, facts.st_size, first, stream.read(length)
        except OSError:
            return None

    def restart_cause(self) -> str | None:
        """A new run truncates the file, and may have written past our offset before we look again."""
        marks = self._marks()
        was_deleted, self.deleted = self.deleted, marks is None and self._inode is not None
        if marks is None or not self.offset:
            return None
        inode, size, first, last = marks
        if was_deleted or inode != self._inode:
            return "replaced"
        if size < self.offset:
            return "truncated"
        return None if (first, last) == (self._first_bytes, self._last_bytes) else "replaced"

    def read(self, progress: Progress | None) -> bool:
        start, self._log.stamps[self.path] = self.offset, stamp(self.path)
        try:
            with self.path.open("rb") as stream:
                facts = os.fstat(stream.fileno())
                self._inode = facts.st_ino
                stream.seek(start)
                # Stopping at the size seen now keeps a fast writer from holding the reader for ever.
                while self.offset < facts.st_size and (data := stream.read(PIECE_BYTES)):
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
        self._first_bytes = (self._first_bytes + data[:_MARK_BYTES])[:_MARK_BYTES]
        self._last_bytes = (self._last_bytes + data[-_MARK_BYTES:])[-_MARK_BYTES:]
        if is_gzip(self._first_bytes):
            raise InputError("is compressed, so it cannot be followed. Open it instead.", path=self.path)
        text = self._decoder.decode(data)
        self._first_text = (self._first_text + text[:_MARK_BYTES])[:_MARK_BYTES]
        if is_database(self._first_text):
            if not more_ready:
                others = [section for section in self._log.sections if section.source != str(self.path)]
                self._log.sections[:] = others + read_sections(self.path)
        elif is_kernel_list(self._first_text):
            names, _, self._unfinished_name = (self._unfinished_name + text).rpartition("\n")
            read_kernel_list(self._log, names)
        else:
            self._reader.feed(text, more_ready=more_ready)


class Follower:
    """Reads only what was added to `paths` since the last `poll`. They need not exist yet.

    A half-written line waits for its end. When a file is truncated or replaced, `log` starts again.
    """

    def __init__(self, *paths: str | PathLike[str]) -> None:
        self.paths: Sequence[Path] = [file for path in paths for file in _files(Path(path).expanduser())]
        self.restarts = 0
        self._restart_notice = ""
        self._grew_at = time.monotonic()
        self._start()

    @classmethod
    def from_log(cls, log: WatcherLog) -> Follower:
        """Follow the files of a log that has been read. It stays as `log` until one of them changes."""
        follower = cls(*log.paths)
        follower.log, follower._log_was_given = log, True
        for file in follower._files:
            if size_and_time := log.stamps.get(file.path):
                file.skip(size_and_time[0])
        return follower

    def _start(self) -> None:
        self.log, self._log_was_given = WatcherLog(paths=list(self.paths)), False
        self._files = [_FollowedFile(path, self.log) for path in self.paths]

    def poll(self, progress: Progress | None = None) -> bool:
        """Read what is new, telling `progress` the share read. True if `log` or `state` changed."""
        state_before, log_before = self.state, self.log
        rewritten = [(file, cause) for file in self._files if (cause := file.restart_cause())]
        if rewritten:
            file, cause = rewritten[0]
            self.restarts += 1
            self._restart_notice = f"{file.path.name} was {cause} at {time.strftime('%H:%M:%S')}."
        if rewritten or (self._log_was_given and self.log.is_stale() and self.state != FollowState.DELETED):
            self._start()
        grown = [file.read(progress) for file in self._files if not self._log_was_given]
        if any(grown):
            self._grew_at = time.monotonic()
        return any(grown) or self.log is not log_before or self.state != state_before

    @property
    def state(self) -> FollowState:
        """As of the last `poll`."""
        if any(file.deleted for file in self._files):
            return FollowState.DELETED
        return FollowState.FOLLOWING if any(file.offset for file in self._files) else FollowState.WAITING

    @property
    def notice(self) -> str:
        """What the user should be told about the files. It is empty while they simply grow."""
        if gone := next((file for file in self._files if file.deleted), None):
            return f"{gone.path.name} was deleted. What was read is kept until a new log takes its place."
        if self.state == FollowState.WAITING:
            return f"{self._restart_notice} Waiting for {self.paths[0].name} to be written.".lstrip()
        return self._restart_notice and f"{self._restart_notice} It was read again from its start."

    @property
    def live(self) -> bool:
        """False once the log is deleted, or has stayed inside a dump for longer than one takes to write."""
        if self.state == FollowState.DELETED:
            return False
        unfinished = any(not run.dumps[-1].completed for run in self.log.latest_runs())
        return not unfinished or time.monotonic() - self._grew_at < _LONGEST_DUMP_S


def _files(path: Path) -> list[Path]:
    # tt-metal's own folder may be named before the run has made it.
    if not path.is_dir() and (path.exists() or path.name != "watcher"):
        return [path]
    folder = path if path.name == "watcher" or (path / "watcher.log").exists() else path / "generated/watcher"
    return [folder / "watcher.log", folder / "kernel_names.txt"]
