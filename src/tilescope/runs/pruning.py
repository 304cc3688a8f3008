"""Choose what a store can do without: old runs that nobody marked, and files that nothing refers to."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tilescope.errors import InputError
from tilescope.model.status import Status
from tilescope.runs.record import RECORD
from tilescope.runs.run import Run
from tilescope.runs.store import TRASH, Store
from tilescope.runs.summary import Summary

_FILE_KINDS = ("uploads", "models", "inputs", "imports")
_UNUSED_FOR = timedelta(days=7)
"""A live notebook may hold a file that no run or session refers to yet, so newer ones stay."""
_USERS_FOLDERS = ("replaced", ".mirror")
"""Where a PyBuda run keeps the user's earlier files, and new ones that could not be handed back."""


@dataclass(frozen=True)
class Pruning:
    runs: Sequence[Summary]
    folders: Sequence[Path]
    """Uploads, exported models, inputs and imported files, and what a crash left half written."""
    size_bytes: int
    warnings: Sequence[str]


def plan_pruning(store: Store, *, keep: int, older_than_days: float | None = None) -> Pruning:
    """The newest `keep` runs stay, and so does each that is starred, named, running or unreadable."""
    summaries, going, warnings = store.summaries(), [], []
    for summary in summaries[: max(len(summaries) - keep, 0)]:
        if summary.starred or summary.name or summary.status == Status.RUNNING:
            continue
        if summary.problem:
            warnings.append(f"Run {summary.id} stays, since it cannot be read. {summary.problem}")
        elif theirs := users_files(_run(store, summary)):
            warnings.append(f"Run {summary.id} holds files of yours in {theirs}, so it stays.")
        elif older_than_days is None or _age_days(summary) > older_than_days:
            going.append(summary)
    run_folders = {_run(store, summary).folder for summary in going}
    try:
        folders = _unused_folders(store, run_folders)
    except OSError as error:
        folders = []
        warnings.append(f"Uploads and models stay, since {error.filename} cannot be read: {error.strerror}.")
    return Pruning(going, folders, sum(map(_size_bytes, [*run_folders, *folders])), warnings)


def prune(store: Store, plan: Pruning) -> Pruning:
    """Carry out a plan, less whatever was marked or taken into use since. Returns what went."""
    runs, size_bytes, warnings = [], 0, list(plan.warnings)
    for summary in plan.runs:
        run = _run(store, summary)
        if run.exists and not (run.starred or run.name):
            run_bytes = _size_bytes(run.folder)
            with contextlib.suppress(InputError):  # Another process deleted it first.
                store.delete(run)
                runs.append(summary)
                size_bytes += run_bytes
    folders = []
    for folder in sorted(set(plan.folders) & set(_unused_folders(store, set()) if plan.folders else ())):
        folder_bytes = _size_bytes(folder)
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            warnings.append(f"{folder} could not be removed. Check that you may write to it.")
        else:
            folders.append(folder)
            size_bytes += folder_bytes
    return Pruning(runs, folders, size_bytes, warnings)


def users_files(run: Run) -> Path | None:
    """The folder in which a run holds what may be the only copy of a user's files."""
    return next((run.folder / name for name in _USERS_FOLDERS if (run.folder / name).exists()), None)


def _run(store: Store, summary: Summary) -> Run:
    return Run(store.root / "runs" / summary.id)


def _age_days(summary: Summary) -> float:
    """A run that does not say when it started counts as new."""
    try:
        return (datetime.now(UTC) - datetime.fromisoformat(summary.started)) / timedelta(days=1)
    except (ValueError, TypeError):
        return 0


def _unused_folders(store: Store, going: set[Path]) -> list[Path]:
    """Each has a random name, so it is in use if that name is anywhere in a record or the app's session."""
    patterns = [*(f"{kind}/*" for kind in _FILE_KINDS), "runs/.draft-*", f"runs/{TRASH}*"]
    found = (path for pattern in patterns for path in store.root.glob(pattern))
    unused = [path for path in found if path.is_dir() and not path.is_symlink() and _is_old(path)]
    for record in _records(store):
        if unused and record.parent not in going:
            with contextlib.suppress(FileNotFoundError):
                text = record.read_bytes()
                unused = [path for path in unused if path.name.encode() not in text]
    return sorted(unused)


def _records(store: Store) -> Iterator[Path]:
    for pattern in ("*.json", f"runs/[0-9]*/{RECORD}", "searches/*/*.json", f"searches/*/runs/*/{RECORD}"):
        yield from store.root.glob(pattern)


def _is_old(folder: Path) -> bool:
    changed = max(path.lstat().st_mtime for path in [folder, *folder.rglob("*")])
    return datetime.now(UTC) - datetime.fromtimestamp(changed, UTC) > _UNUSED_FOR


def _size_bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(OSError):
            total += 0 if path.is_dir() else path.lstat().st_size
    return total
