"""Copy into a run the files that its command writes elsewhere, and never one that was there before."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tilescope.io.files import FileStamp, file_stamp, replacing

_COMPARED_BYTES = 4096


@dataclass(frozen=True)
class Place:
    folder: Path
    patterns: Sequence[str]
    into: str = ""
    """The subfolder of the run's files that stands for `folder`."""


class Gatherer:
    def __init__(self, files: Path) -> None:
        self._files = files
        self._started_ns = files.stat().st_mtime_ns
        self._places: list[Place] = []
        self._before: dict[Path, FileStamp] = {}
        self._seen: dict[Path, FileStamp] = {}
        self._copied: dict[Path, FileStamp] = {}
        self._targets: dict[Path, Path] = {}
        self.logs_are_appended = False
        """If so, what a log held before the run is left out of its copy."""

    def watch(self, place: Place) -> None:
        """Call this before the command starts."""
        self._places.append(place)
        self._before.update((path, stamp) for path, _, stamp in _matches(place))

    def watch_late(self, place: Place) -> None:
        """For a place that the command's output names. Only the clock can tell its old files."""
        if place not in self._places:
            self._places.append(place)
            for path, _, stamp in _matches(place):
                if stamp.modified_ns < self._started_ns:
                    self._before.setdefault(path, stamp)

    def has(self, pattern: str) -> bool:
        return any(target.match(pattern) for target in self._targets.values())

    def gather(self, *, final: bool) -> None:
        """Logs are followed as they grow. Other files wait until they stop changing, or for the end."""
        found: dict[Path, tuple[Path, FileStamp]] = {}
        for place in self._places:
            for path, name, stamp in _matches(place):
                found.setdefault(path, (self._files / place.into / name, stamp))
        for path, (target, stamp) in found.items():
            settled, self._seen[path] = self._seen.get(path) == stamp, stamp
            is_log = path.suffix == ".log"
            if stamp in (self._before.get(path), self._copied.get(path)) or not (final or settled or is_log):
                continue
            try:
                if is_log:
                    self._extend(path, self._target(path, target))
                else:
                    with replacing(self._target(path, target)) as draft:
                        shutil.copy2(path, draft)
            except FileNotFoundError:  # The command removed it meanwhile.
                continue
            self._copied[path] = stamp

    def _target(self, path: Path, wanted: Path) -> Path:
        if path not in self._targets:
            while wanted in self._targets.values():
                wanted = wanted.parent / "other" / wanted.name
            wanted.parent.mkdir(parents=True, exist_ok=True)
            self._targets[path] = wanted
        return self._targets[path]

    def _extend(self, path: Path, target: Path) -> None:
        with path.open("rb") as source, target.open("a+b") as copy:
            old_size = self._before[path].size_bytes if self.logs_are_appended and path in self._before else 0
            start = old_size if old_size <= os.fstat(source.fileno()).st_size else 0
            overlap = copy.seek(max(copy.tell() - _COMPARED_BYTES, 0))
            source.seek(start + overlap)
            if (tail := copy.read()) != source.read(len(tail)):  # A new process has started the log again.
                copy.truncate(0)
                source.seek(start)
            shutil.copyfileobj(source, copy)


def _matches(place: Place) -> Iterator[tuple[Path, Path, FileStamp]]:
    """Each regular file's real path, its name within the place, and a stamp that changes when it does."""
    for pattern in place.patterns:
        try:
            paths = sorted(place.folder.glob(pattern))
        except OSError:
            continue
        for path in paths:
            if stamp := file_stamp(path):
                yield path.resolve(), path.relative_to(place.folder), stamp
