"""A run is a folder: `run.json`, `output.log`, and what the compiler left under `files/`."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilescope.errors import InputError
from tilescope.io.text import read_text
from tilescope.knobs import Settings
from tilescope.model.status import Status
from tilescope.runs.labels import Label, read_label
from tilescope.runs.request import GOLDEN, Request

if TYPE_CHECKING:
    import pandas as pd

    from tilescope.model.report import Report
    from tilescope.runs.worker import Tensors

FORMAT = 1
RECORD, LOG, FILES, LOCK = "run.json", "output.log", "files", ".running"
DAMAGED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
"""What making sense of a stranger's JSON can raise."""


class Run:
    """A stored run. It holds no state of its own, so it follows a run that is still going.

    Once its folder is gone, whatever has to be read from there raises an `InputError`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self._record: dict[str, Any] | None = None
        self._report: tuple[object, Report] | None = None

    def __repr__(self) -> str:
        if not self.exists:
            return f"<run {self.id}: deleted>"
        figures = "".join(f", {name}={value:.6g}" for name, value in list(self.figures.items())[:3])
        return f"<run {self.id}: {self.request.title}, {self.status}{figures}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other.folder == self.folder

    def __hash__(self) -> int:
        return hash(self.folder)

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def exists(self) -> bool:
        """False once it has been deleted."""
        return self.folder.is_dir()

    def require_folder(self) -> None:
        if not self.exists:
            raise InputError(
                f"Run {self.id} is gone: {self.folder} was deleted or moved. Choose another run."
            )

    @property
    def name(self) -> str:
        """What the user called it, or an empty string."""
        return self._label().name

    @property
    def starred(self) -> bool:
        return self._label().starred

    def _label(self) -> Label:
        # A damaged label must not keep a run from being shown. The store's summaries report it.
        with contextlib.suppress(InputError):
            return read_label(self.folder)
        return Label()

    @property
    def is_running(self) -> bool:
        """Known even if its record is damaged."""
        return _is_held(self.folder / LOCK)

    @property
    def record(self) -> Mapping[str, Any]:
        """The contents of run.json."""
        if self._record is None or self._record["status"] == Status.RUNNING:
            self.require_folder()
            # The lock is looked at first: its holder writes the last record before letting go.
            held = self.is_running
            self._record = read_record(self.folder / RECORD)
            if self._record["status"] == Status.RUNNING and not held:
                message = "Its end was never recorded: Tilescope was killed, or the disk was full."
                return {**self._record, "status": Status.INTERRUPTED, "message": message}
        return self._record

    @functools.cached_property
    def request(self) -> Request:
        return Request.from_json((self._record or self.record)["request"])

    @property
    def knobs(self) -> Settings:
        return self.request.knobs

    @property
    def changes(self) -> str:
        """In a few words, how its knobs differ from the toolchain's preset."""
        from tilescope.runs import toolchains

        toolchain = toolchains.registered().get(self.request.toolchain or "")
        preset = toolchain.preset if toolchain else Settings()
        # The golden device inherits nothing, so there unsetting matters only against the preset.
        absent = None if self.request.model else object()
        return " ".join(
            f"{name}={value}" if value is not None else f"-{name}"
            for name, value in self.knobs.items()
            if preset.get(name, absent) != value
        )

    @property
    def status(self) -> str:
        """running, passed, mismatch, hung, failed, timeout, cancelled or interrupted."""
        return str(self.record["status"])

    @property
    def is_unverified(self) -> bool:
        """A golden compile that found nothing wrong, but whose knobs kept it from checking accuracy."""
        return self.status == Status.PASSED and bool(self.request.model) and "rel_rms" not in self.figures

    @property
    def status_word(self) -> str:
        """The status as people are shown it, so that a pass is not taken for more than it is."""
        return "unverified" if self.is_unverified else self.status

    @property
    def message(self) -> str | None:
        """Why the run did not pass."""
        return self.record.get("message")

    @property
    def exit_code(self) -> int | None:
        return self.record.get("exit_code")

    @property
    def figures(self) -> dict[str, float]:
        """Headline numbers of a finished run. `report.figures` has their units and bases."""
        return dict(self.record.get("figures", {}))

    @property
    def pcc(self) -> float | None:
        return self.figures.get("pcc")

    @property
    def inputs_per_s(self) -> float | None:
        return self.figures.get("inputs_per_s")

    @property
    def ignored_knobs(self) -> list[str]:
        """Knobs that were set but did nothing in this run."""
        return list(self.record.get("ignored_knobs", []))

    @property
    def log_path(self) -> Path:
        return self.folder / LOG

    @property
    def report(self) -> Report:
        """Everything readable in the folder. It is read again only when a file has changed."""
        # The output of a running command is left to the log view, which reads only what is new.
        return self._read(with_log=False) if self.status == Status.RUNNING else self.final_report()

    def final_report(self) -> Report:
        """The report with the command's output read too, for when no more of it will come."""
        return self._read(with_log=self.log_path.exists())

    def _read(self, *, with_log: bool) -> Report:
        from tilescope.readers.opening import read_paths
        from tilescope.runs import toolchains

        self.require_folder()
        stamp = with_log, self.stamp()
        if self._report is None or self._report[0] != stamp:
            paths = [self.folder / FILES, *([self.log_path] if with_log else [])]
            self._report = stamp, read_paths(paths, toolchains.readers(), lenient=True)
        return self._report[1]

    @property
    def ops(self) -> pd.DataFrame:
        return self.report.ops

    @property
    def cores(self) -> pd.DataFrame:
        return self.report.cores

    def tensors(self, op: str) -> Tensors:
        """The device's and the float32 reference's output of one `op` of a golden run, computed again."""
        from tilescope.runs.worker import Worker

        with Worker() as worker:
            return worker.tensors(self, op)

    def stamp(self) -> object:
        """A value that changes whenever one of the compiler's files does."""
        stamps = []
        for path in (self.folder / FILES).rglob("[!.]*"):
            try:
                status = path.stat()
            except OSError:
                continue
            stamps.append((path, status.st_mtime_ns, status.st_size))
        return sorted(stamps)


def is_run_folder(path: Path) -> bool:
    return (path / RECORD).is_file()


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(read_text(path, max_bytes=16 * 2**20))
        if record["format"] > FORMAT:
            raise InputError(
                f"was written by a newer Tilescope (run format {record['format']}; this one reads up to "
                f"{FORMAT}). Upgrade Tilescope to open it.",
                path=path,
            )
        _check_types(record)
    except DAMAGED as error:
        raise InputError(
            f"is not a Tilescope run record ({type(error).__name__}: {error}). "
            f"The compiler's own files can still be opened from {FILES}/ beside it.",
            path=path,
            line=getattr(error, "lineno", None),
        ) from None
    return dict(record)


def _check_types(record: dict[str, Any]) -> None:
    """A record may be a stranger's, and what reads it later takes these for granted."""
    request, text = Request.from_json(record["request"]), str | None
    expected: dict[str, tuple[Any, Any]] = {
        "status": (record["status"], str),
        "min_pcc": (request.min_pcc, int | float),
        "timeout_s": (request.timeout_s, int | float | None),
        "ignored_knobs": (record.get("ignored_knobs", []), list),
        "message": (record.get("message"), text),
        **{key: (getattr(request, key), text) for key in ("model", "toolchain", "inputs", "python", "cwd")},
        **{key: (record.get(key, {}), dict) for key in ("versions", "inherited")},
        **{key: (value, int | float) for key, value in record.get("figures", {}).items()},
    }
    for key, (value, kind) in expected.items():
        if not isinstance(value, kind):
            raise TypeError(f"{key} cannot be {value!r:.40}")
    # Else a "model" could be taken up as a command line, without being shown as one.
    is_golden = request.toolchain == GOLDEN if request.toolchain else bool(request.model)
    if (bool(request.model), bool(request.command)) != (is_golden, not is_golden):
        raise ValueError("it must have either a model for the golden device, or a command")
    if not -1 <= request.min_pcc <= 1:
        raise ValueError(f"min_pcc cannot be {request.min_pcc!r:.40}")


def _is_held(lock: Path) -> bool:
    """The system drops a lock with its process, so a dead runner cannot look alive."""
    try:
        with lock.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False
