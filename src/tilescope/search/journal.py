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

from tilescope import __version__
from tilescope.errors import InputError, TilescopeError
from tilescope.files import write_json
from tilescope.runs import Request, Run, Store

FORMAT = 1
_RECORD, _LOCK, _REFUSED, _KEPT = "search.json", ".running", ".refused", ".kept"
_UNFINISHED = ("running", "cancelled", "interrupted")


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
    """Takes up the same search if it was left unfinished, unless `fresh`. Hold it open while searching."""

    def __init__(self, home: Store, kind: str, request: Request, question: Any, *, fresh: bool) -> None:
        files = [_stamp(name) for name in (request.model, request.inputs) if name]
        key = _digest([__version__, request.to_json(), files, question])
        self._record = {"format": FORMAT, "kind": kind, "title": request.title, "key": key, "finished": False}
        root = home.root / "searches"
        try:
            root.mkdir(parents=True, exist_ok=True)
            (home.root / "runs").mkdir(exist_ok=True)
            earlier = [] if fresh else sorted(root.glob(f"{kind}-*"), key=lambda path: (len(path.name), path))
            if not any(self._is_unfinished(folder) and self._claim(folder) for folder in reversed(earlier)):
                self._claim(_new_folder(root, kind))
                write_json(self.folder / _RECORD, self._record)
        except OSError as error:
            raise TilescopeError(
                f"Cannot keep a search under {root}: {error.strerror}. Free some space, or point "
                "TILESCOPE_HOME at a folder that you can write."
            ) from None
        self.store = _TrialStore(self.folder, home)
        self._finished: dict[str, list[Run]] = defaultdict(list)
        for run in self.store.runs():
            with contextlib.suppress(InputError):
                if run.status not in _UNFINISHED and not (run.folder / _REFUSED).exists():
                    self._finished[_digest(run.request.to_json())].append(run)

    def _is_unfinished(self, folder: Path) -> bool:
        try:
            return bool(json.loads((folder / _RECORD).read_bytes()) == self._record)
        except (OSError, ValueError):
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

    def close(self, *, finished: bool) -> None:
        with self._lock, contextlib.suppress(OSError):
            if finished:
                write_json(self.folder / _RECORD, {**self._record, "finished": True})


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


def _stamp(name: str) -> tuple[int, int] | None:
    try:
        status = Path(name).stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()
