"""Where a search keeps its trials: in a store of its own, so that they stay out of the user's run list.

The trials' own records are the journal. Nothing else has to be written for a finished one to count.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import itertools
import json
import os
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from tilescope import __version__
from tilescope.errors import InputError, TilescopeError
from tilescope.io.stored import StoredFormat, write_stored
from tilescope.model.status import Status
from tilescope.runs import Request, Run, Store, toolchains
from tilescope.search.engine import sources

_RECORD, _LOCK, _REFUSED, _KEPT = "search.json", ".running", ".refused", ".kept"
_SOURCES = "sources.json"
_UNFINISHED = (Status.RUNNING, Status.CANCELLED, Status.INTERRUPTED)


class _SearchRecord(msgspec.Struct):
    format: int
    kind: str
    title: str
    key: str
    """The same for two searches that ask the same of the same release."""
    finished: bool


_RECORD_FORMAT = StoredFormat(_SearchRecord, "a search's record", newest=2)
_SOURCES_FORMAT = StoredFormat(dict[str, sources.Stamp], "a list of a search's files")
"""Its version is that of the record beside it."""


@dataclass(frozen=True)
class Trial:
    run: Run
    refused: bool = False
    """The request was at fault, so the run says nothing of the compiler."""


class _TrialStore(Store):
    """Its runs bear the mark of the user's own store, so that they are not taken for a stranger's."""

    def __init__(self, root: Path, home: Store) -> None:
        super().__init__(root)
        self._home = home

    @property
    def mark(self) -> str:
        return self._home.mark


class Journal:
    """Takes up the same search if it was left unfinished, unless `fresh` or its files have changed.

    Hold it open while searching.
    """

    def __init__(self, home: Store, kind: str, request: Request, question: Any, *, fresh: bool) -> None:
        self.outdated_by: str | None = None
        """The changed file that kept an unfinished search from being taken up."""
        key = _digest([__version__, request.to_json(), question])
        self._record = _SearchRecord(_RECORD_FORMAT.newest, kind, request.title, key, finished=False)
        root = home.root / "searches"
        try:
            root.mkdir(parents=True, exist_ok=True)
            (home.root / "runs").mkdir(exist_ok=True)
            earlier = sorted(root.glob(f"{kind}-*"), key=lambda path: (len(path.name), path), reverse=True)
            if not any(self._resume(folder, fresh=fresh) for folder in earlier):
                self._stamps = sources.stamps_of(request, question)
                self._claim(_new_folder(root, kind))
                write_stored(self.folder / _SOURCES, self._stamps)
                write_stored(self.folder / _RECORD, self._record)
        except OSError as error:
            raise TilescopeError(
                f"Cannot keep a search under {root}: {error.strerror}. Free some space, or point "
                "TILESCOPE_HOME at a folder that you can write."
            ) from None
        self._outputs = (
            sources.maybe_outputs(self._stamps) if toolchains.choose(request).runs_user_code else []
        )
        self.store = _TrialStore(self.folder, home)
        self._finished: dict[str, list[Run]] = defaultdict(list)
        for run in self.store.runs():
            with contextlib.suppress(InputError):
                if run.status not in _UNFINISHED and not (run.folder / _REFUSED).exists():
                    self._finished[_digest(run.request.to_json())].append(run)

    def _resume(self, folder: Path, *, fresh: bool) -> bool:
        """Whether the folder holds this search, unfinished and up to date. If so, it is now this journal's.

        One that is out of date, or passed over by `fresh`, is marked finished so that it is never resumed.
        """
        try:
            if _RECORD_FORMAT.read(folder / _RECORD) != self._record:
                return False
            self._stamps = _SOURCES_FORMAT.read(folder / _SOURCES)
        except InputError:
            return False
        if not self._claim(folder):
            return False
        if not fresh:
            self.outdated_by = next(iter(sources.changed(self._stamps)), None)
            if self.outdated_by is None:
                return True
        self.close(finished=True)
        return False

    def _claim(self, folder: Path) -> bool:
        self.folder, self._lock = folder, (folder / _LOCK).open("wb")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            return False
        return True

    def recall(self, request: Request) -> Trial | None:
        """A trial that an earlier attempt finished. Each is given once, so that a repeat is a real one."""
        runs = self._finished.get(_digest(request.to_json()))
        return Trial(runs.pop(0)) if runs else None

    def note(self, trial: Trial) -> None:
        if trial.refused:  # The user may have mended the cause by the next attempt.
            (trial.run.folder / _REFUSED).touch()
        # A file that is not code, and changed while a trial ran, is taken for the command's own output.
        if written := sources.changed({path: self._stamps[path] for path in self._outputs}):
            self._outputs = [path for path in self._outputs if path not in written]
            self._stamps = {path: stamp for path, stamp in self._stamps.items() if path not in written}
            write_stored(self.folder / _SOURCES, self._stamps)

    def close(self, *, finished: bool) -> None:
        with self._lock, contextlib.suppress(OSError):
            if finished:
                write_stored(self.folder / _RECORD, msgspec.structs.replace(self._record, finished=True))


def keep(run: Run, home: Store) -> Run:
    """A trial as a run in the user's own list. It is added once, however often it is asked for."""
    if run.folder.parent == home.root / "runs":
        return run
    with contextlib.suppress(OSError, InputError):
        kept = home.get((run.folder / _KEPT).read_text())
        if kept.record == run.record:
            return kept
    with home.draft() as draft:
        shutil.copytree(
            run.folder,
            draft,
            symlinks=True,
            ignore=shutil.ignore_patterns(_KEPT, _REFUSED),
            copy_function=_link_or_copy,
            dirs_exist_ok=True,
        )
        kept = home.publish(draft)
        (run.folder / _KEPT).write_text(kept.id)
    return kept


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _new_folder(root: Path, kind: str) -> Path:
    taken = (path.name.rpartition("-")[2] for path in root.glob(f"{kind}-*"))
    numbers = itertools.count(1 + max((int(name) for name in taken if name.isdecimal()), default=0))
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := root / f"{kind}-{next(numbers)}").mkdir()
            return folder


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()
