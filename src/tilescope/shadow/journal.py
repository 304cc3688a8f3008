"""The file of records that a process leaves. Each line is written as it happens, so a crash loses none."""

from __future__ import annotations

import importlib.metadata
import json
import os
import platform
import sys
import time
from pathlib import Path
from typing import Any

FORMAT = "tilescope-ttnn"
VERSION = 1
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


class JournalWriter:
    def __init__(self, folder: Path):
        self.folder = folder
        self.name = ""
        self._descriptor: int | None = None
        os.register_at_fork(after_in_child=self._leave_to_parent)

    @property
    def is_open(self) -> bool:
        return self._descriptor is not None

    def _leave_to_parent(self) -> None:
        self._descriptor = None

    def _open(self) -> int:
        self.folder.mkdir(parents=True, exist_ok=True)
        number = os.getpid()
        while self._descriptor is None:
            self.name = f"ttnn-{number}"
            try:
                path = self.folder / f"{self.name}.jsonl"
                self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
            except FileExistsError:  # An earlier process of this run had the same id.
                number += 10_000_000
        self.write(
            "start",
            format=FORMAT,
            version=VERSION,
            pid=os.getpid(),
            argv=sys.argv,
            cwd=str(Path.cwd()),
            time=time.time(),
            python=platform.python_version(),
            ttnn=_version("ttnn"),
            torch=_version("torch"),
        )
        return self._descriptor

    def write(self, kind: str, /, **fields: Any) -> None:
        descriptor = self._open() if self._descriptor is None else self._descriptor
        line = (_ENCODER.encode({"kind": kind, **fields}) + "\n").encode()
        while line:
            line = line[os.write(descriptor, line) :]

    def write_source(self, file: str, text: str | None) -> None:
        """The user's code goes in a file of its own, so that a run can be shared without it."""
        if self._descriptor is None:
            self._open()
        with (self.folder / f"{self.name}.sources").open("a", encoding="ascii") as sources:
            sources.write(_ENCODER.encode({"kind": "source", "file": file, "text": text}) + "\n")

    def problem(self, cause: str, message: str, *, stopped: bool, **fields: Any) -> None:
        place: dict[str, Any] = dict.fromkeys(("index", "op", "file", "line", "form"))
        fields = {**place, "stack": [], "text": message, **fields}
        self.write("problem", cause=cause, message=message, stopped=stopped, **fields)
