"""A run is a folder: `run.json`, `output.log`, and what the compiler left under `files/`."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilescope.errors import InputError
from tilescope.io.files import file_stamp
from tilescope.knobs import Settings
from tilescope.model.status import Status
from tilescope.runs import toolchains
from tilescope.runs.adapter import Toolchain
from tilescope.runs.labels import Label, read_label
from tilescope.runs.record import RECORD, Record, read_record
from tilescope.runs.request import Request
from tilescope.runs.worker import Tensors, Worker

if TYPE_CHECKING:
    import pandas as pd

    from tilescope.model.report import Report

LOG, FILES, LOCK = "output.log", "files", ".running"


class Run:
    """A stored run. It holds no state of its own, so it follows a run that is still going.

    Once its folder is gone, whatever has to be read from there raises an `InputError`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self._record: Record | None = None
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
    def record(self) -> Record:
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
    def toolchain(self) -> Toolchain:
        return toolchains.of_stored(self.request)

    @property
    def knobs(self) -> Settings:
        return self.request.knobs

    @property
    def inherited(self) -> dict[str, str | None]:
        """The knobs that it got from the shell."""
        return dict(self.record.get("inherited", {}))

    @property
    def changes(self) -> str:
        """In a few words, how its knobs differ from the toolchain's preset."""
        toolchain = self.toolchain
        # Only user code inherits the shell's knobs. Elsewhere, unsetting matters only against the preset.
        absent = object() if toolchain.runs_user_code else None
        return " ".join(
            f"{name}={value}" if value is not None else f"-{name}"
            for name, value in self.knobs.items()
            if toolchain.preset.get(name, absent) != value
        )

    @property
    def status(self) -> str:
        """running, passed, mismatch, hung, failed, timeout, cancelled or interrupted."""
        return self.record["status"]

    @property
    def is_unverified(self) -> bool:
        """A run that found nothing wrong, but whose knobs kept it from checking accuracy."""
        return (
            self.status == Status.PASSED and self.toolchain.checks_accuracy and "rel_rms" not in self.figures
        )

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
    def judged_pcc(self) -> float | None:
        """What the floor was held to: the PCC or, where that is not informative, the PCC by error."""
        return self.figures.get("judged_pcc", self.pcc)

    @property
    def task(self) -> dict[str, Any] | None:
        """How its answers compare with float32: `samples`, `agreement`, and what else its task has."""
        if not self.figures.keys() & {"agreement", "cosine"}:
            return None
        from tilescope.accuracy.file import FILE_NAME, read_accuracy

        scores = read_accuracy(self.files / FILE_NAME).task
        return scores.to_json() if scores else None

    @property
    def inputs_per_s(self) -> float | None:
        return self.figures.get("inputs_per_s")

    @property
    def ignored_knobs(self) -> list[str]:
        """Knobs that were set but did nothing in this run."""
        return list(self.record.get("ignored_knobs", []))

    @property
    def files(self) -> Path:
        """The folder of what the compiler left."""
        return self.folder / FILES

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

        self.require_folder()
        stamp = with_log, self.stamp()
        if self._report is None or self._report[0] != stamp:
            paths = [self.files, *([self.log_path] if with_log else [])]
            self._report = stamp, read_paths(paths, toolchains.readers(), lenient=True)
        return self._report[1]

    @property
    def ops(self) -> pd.DataFrame:
        return self.report.ops

    @property
    def cores(self) -> pd.DataFrame:
        return self.report.cores

    def tensors(self, op: str) -> Tensors:
        """The device's and the float32 reference's output of one `op`, where the toolchain has them."""
        with Worker() as worker:
            return worker.tensors(self, op)

    def stamp(self) -> object:
        """A value that changes whenever one of the compiler's files does."""
        return {path: file_stamp(path) for path in self.files.rglob("[!.]*")}


def is_run_folder(path: Path) -> bool:
    return (path / RECORD).is_file()


def _is_held(lock: Path) -> bool:
    """The system drops a lock with its process, so a dead runner cannot look alive."""
    try:
        with lock.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False
