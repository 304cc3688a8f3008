"""The folder that keeps runs, shared safely by any number of processes."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tilescope.errors import InputError, TilescopeError
from tilescope.io.files import write_atomic
from tilescope.model.status import Status
from tilescope.runs.labels import relabel
from tilescope.runs.run import Run, is_run_folder
from tilescope.runs.summary import Summary, stamp_of, summarise

TRASH = ".trash-"
"""How the folder of a run that is being deleted is named."""
_DELETED = ".deleted-"
"""With a number, the name of an empty file that says: no run may get this number or a lower one."""


class Store:
    """The runs kept in the folder `root`, which by default is `$TILESCOPE_HOME`, else `./.tilescope`."""

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = Path(root or os.environ.get("TILESCOPE_HOME") or ".tilescope").expanduser().absolute()
        self._runs = self.root / "runs"
        self._summaries: dict[str, tuple[object, Summary]] = {}

    def ids(self) -> list[str]:
        """Oldest first."""
        return sorted((name for name in self._entries() if name.isascii() and name.isdecimal()), key=int)

    def _entries(self) -> list[str]:
        try:
            return os.listdir(self._runs)  # noqa: PTH208 (no Path is made for each of thousands of runs)
        except OSError:
            return []

    def runs(self) -> list[Run]:
        """Oldest first. A run whose record is damaged raises its error when it is used."""
        return [Run(self._runs / name) for name in self.ids()]

    def summaries(self) -> list[Summary]:
        """A line's worth of each run, oldest first. Only what has changed is read again."""
        # The cache is replaced whole and never changed, so threads need no lock.
        known, fresh = self._summaries, {}
        for number in self.ids():
            stamp = stamp_of(f"{self._runs}/{number}")
            known_stamp, summary = known.get(number, (None, None))
            if summary is None or stamp != known_stamp or summary.status in (Status.RUNNING, Status.DAMAGED):
                summary = summarise(run := Run(self._runs / number))
                if not run.exists:
                    continue
            fresh[number] = stamp, summary
        self._summaries = fresh
        return [summary for _, summary in fresh.values()]

    def get(self, reference: str | int | os.PathLike[str]) -> Run:
        """The run that `reference` names: by its number, as `last`, by its folder, or by its name."""
        name, ids = str(reference), self.ids()
        if name == "last" and ids:
            name = ids[-1]
        if name in ids:
            return Run(self._runs / name)
        if is_run_folder(Path(name)):
            return Run(name)
        if not name.isdecimal() and (run := self.named(name)):
            return run
        if name.isdecimal() and 0 < int(name) <= self._highest_number():
            raise InputError(
                f"There is no run {name} in {self.root}: it was deleted. `tilescope runs` lists the rest."
            )
        held = f"its runs go up to {ids[-1]}" if ids else "it has no runs yet"
        raise InputError(f"There is no run {name} in {self.root}: {held}. `tilescope runs` lists them.")

    def named(self, name: str) -> Run | None:
        """The one run that has this name."""
        runs = [run for run in self.runs() if name and run.name == name]
        if len(runs) > 1:
            numbers = ", ".join(run.id for run in runs)
            raise InputError(f"Runs {numbers} are all called {name!r}. Give the number of the one you mean.")
        return runs[0] if runs else None

    def label(self, run: Run | str | int, *, name: str | None = None, starred: bool | None = None) -> None:
        """Give a `run` a `name`, or make it `starred`. What is left out stays. An empty name removes it."""
        run = self._own(run)
        with self.writing(), self._locked():
            run.require_folder()
            relabel(run.folder, name=name, starred=starred)

    def delete(self, run: Run | str | int) -> None:
        """Remove a `run` for good. It vanishes at once, and its number is never given out again."""
        run = self._own(run)
        trash = self._runs / f"{TRASH}{uuid.uuid4().hex}"
        try:
            with self._locked():
                self.check_deletable(run)
                self._retire_numbers(self._highest_number())
                run.folder.rename(trash)
        except OSError as error:
            raise TilescopeError(
                f"Run {run.id} cannot be deleted: {error.strerror}. Check that you may write to {self._runs}."
            ) from None
        if trash.is_symlink():
            trash.unlink()
        shutil.rmtree(trash, ignore_errors=True)

    def check_deletable(self, run: Run) -> None:
        if self._own(run).is_running:
            raise InputError(f"Run {run.id} is still running. Cancel it or wait for it, then delete it.")

    def _own(self, reference: Run | str | int) -> Run:
        run = reference if isinstance(reference, Run) else self.get(reference)
        run.require_folder()
        if not run.id.isdecimal() or run.folder.parent.resolve() != self._runs.resolve():
            raise InputError(
                f"is not one of the runs in {self.root}, so it is left as it is.", path=run.folder
            )
        return run

    def _highest_number(self) -> int:
        numbers = (name.removeprefix(_DELETED) for name in self._entries())
        return max((int(number) for number in numbers if number.isdecimal()), default=0)

    def _retire_numbers(self, highest: int) -> None:
        marker = self._runs / f"{_DELETED}{highest}"
        if not marker.exists():
            earlier = list(self._runs.glob(f"{_DELETED}*"))
            marker.touch()
            for path in earlier:
                path.unlink()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """One thread of one process at a time gives out a number, labels or deletes."""
        # Whoever may write to the store's folder may take the lock, no matter who made the file.
        path = self.root / ".lock"
        mode = os.O_RDWR if os.access(path, os.W_OK) or not path.exists() else os.O_RDONLY
        descriptor = os.open(path, mode | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    @property
    def mark(self) -> str:
        """Written into each run made here. A run that was imported or copied in cannot have it."""
        return hashlib.sha256(f"{self._runs.stat().st_ino} {self._runs.resolve()}".encode()).hexdigest()[:16]

    def made(self, run: Run) -> bool:
        return self._runs.exists() and run.record.get("store") == self.mark

    def new_folder(self, kind: str) -> Path:
        """A fresh folder for what runs and views refer to, such as an exported model or an upload."""
        (self.root / kind).mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="", dir=self.root / kind))

    def keep_arrays(self, arrays: Mapping[str, Any]) -> Path:
        import numpy as np

        from tilescope.numerics.arguments import from_torch

        plain: dict[str, Any] = {}
        for name, values in arrays.items():
            samples = list(map(from_torch, values)) if isinstance(values, list | tuple) else values
            try:
                plain[name] = np.asarray(from_torch(samples))
            except (TypeError, ValueError):
                plain[name] = np.asarray(None)
            if plain[name].dtype.hasobject:
                raise InputError(
                    f"{name} of Inputs (inputs=) is not an array of numbers. Give all its samples one shape."
                )
        path = self.new_folder("inputs") / "inputs.npz"
        np.savez(path, allow_pickle=False, **plain)
        return path

    def keep_lines(self, lines: Iterable[str]) -> Path:
        """A file of these samples of text. The same lines give the same file, so runs on them compare."""
        lines = list(lines)
        for number, line in enumerate(lines, 1):
            if not isinstance(line, str) or "\n" in line.strip():
                raise InputError(
                    f"Sample {number} of Text (text=) is not one line of text. Give a string for each."
                )
        text = "".join(f"{line.strip()}\n" for line in lines).encode(errors="replace").decode()
        path = self.root / "inputs" / hashlib.sha256(text.encode()).hexdigest()[:16] / "typed.txt"
        with self.writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists() or path.read_bytes() != text.encode():
                write_atomic(path, text)
        return path

    def keep_pictures(self, pictures: Iterable[Any]) -> Path:
        """A folder of these files or Pillow images, whose names keep their order."""
        folder = self.new_folder("inputs") / "pictures"
        folder.mkdir()
        for number, picture in enumerate(pictures, 1):
            if hasattr(picture, "getbands"):
                picture.convert("RGB").save(folder / f"{number:05}.png")
            elif isinstance(picture, str | os.PathLike) and (file := Path(picture).expanduser()).is_file():
                shutil.copyfile(file, folder / f"{number:05} {file.name}")
            else:
                raise InputError(
                    f"Picture {number} of Images (images=) is neither a file nor a Pillow image."
                )
        return folder

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """A hidden folder in which to put a new run together. It is removed unless it is published."""
        with self.writing():
            self._runs.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=".draft-", dir=self._runs))
            try:
                folder.chmod(self._runs.stat().st_mode & 0o777)
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Say what to do if the block meets a full disk or a folder that cannot be written."""
        try:
            yield
        except OSError as error:
            raise TilescopeError(
                f"Cannot write a run under {self.root}: {error.strerror or error}. Earlier runs are "
                "untouched. Free some space, or point TILESCOPE_HOME at a folder that you can write."
            ) from None

    def publish(self, draft: Path) -> Run:
        """Give a draft the next number. Renaming is atomic, and fails if another process got there first."""
        with self._locked():
            number = self._highest_number()
            while True:
                number += 1
                folder = self._runs / str(number)
                try:
                    draft.rename(folder)
                except OSError:
                    if not folder.exists():
                        raise
                else:
                    # Its folder may be removed by hand. Should the disk be too full, the run still stands.
                    with contextlib.suppress(OSError):
                        self._retire_numbers(number)
                    return Run(folder)
