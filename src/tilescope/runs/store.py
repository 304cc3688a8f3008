"""The folder that keeps runs, shared safely by any number of processes."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tilescope.errors import InputError, TilescopeError
from tilescope.runs.run import Run, is_run_folder


class Store:
    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = Path(root or os.environ.get("TILESCOPE_HOME") or ".tilescope").expanduser().absolute()
        self._runs = self.root / "runs"

    def ids(self) -> list[str]:
        """Oldest first."""
        names = (path.name for path in self._runs.glob("[0-9]*"))
        return sorted((name for name in names if name.isdecimal()), key=int)

    def runs(self) -> list[Run]:
        """Oldest first. A run whose record is damaged raises its error when it is used."""
        return [Run(self._runs / name) for name in self.ids()]

    def get(self, reference: str | int | os.PathLike[str]) -> Run:
        """A run by its number, as `last`, or by its folder."""
        name, ids = str(reference), self.ids()
        if name == "last" and ids:
            name = ids[-1]
        if name in ids:
            return Run(self._runs / name)
        if is_run_folder(Path(name)):
            return Run(name)
        held = f"its runs go up to {ids[-1]}" if ids else "it has no runs yet"
        raise InputError(f"There is no run {name} in {self.root}: {held}. `tilescope runs` lists them.")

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

        path = self.new_folder("inputs") / "inputs.npz"
        np.savez(path, allow_pickle=False, **arrays)
        return path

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
        number = int((self.ids() or ["0"])[-1])
        while True:
            number += 1
            folder = self._runs / str(number)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():
                    raise
            else:
                return Run(folder)
