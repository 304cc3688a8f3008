"""Hand any file, run or pasted text to the readers."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from tilescope.errors import InputError
from tilescope.explaining.confirming import confirmed
from tilescope.explaining.explanation import Explanation
from tilescope.io.text import read_head, read_tail
from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.model.status import ProblemKind, Status
from tilescope.readers import failures, pybuda_log, watcher
from tilescope.readers.failures.reader import EVERY_COMPILE, PASTED_LOG, is_output, is_text, scanned
from tilescope.readers.log import LogFile
from tilescope.readers.opening import read_paths, resolve
from tilescope.readers.tracebacks import last_raised
from tilescope.runs import Run, Store, open_paths, toolchains
from tilescope.runs.bundle import is_bundle
from tilescope.runs.opening import find_run
from tilescope.watcher.sources import is_watcher_text

_LOOKS_LIKE_PATH = re.compile(r"example:\S+|\S*/\S*|\S+\.\w{1,6}")
_LARGE_BYTES, _TAIL_BYTES = 4 * 2**20, 2**20


def explain(*sources: str | os.PathLike[str] | Run | Report, ask_ttnn: bool = True) -> Explanation:
    """Find every problem in some output, and say what happened and what to try.

    Args:
        sources: Files, folders, pasted text, or one run or report. A string is text unless it names a path.
        ask_ttnn: Have ttnn confirm the nearest legal value for a shard or matmul rule, if it is set up.

    Returns:
        It has a `verdict`, `suspects`, and the table `problems`, with the first cause first.
    """
    if not sources:
        raise InputError("Give a file, a folder, a run or some text to explain.")
    with tempfile.TemporaryDirectory(prefix="tilescope-") as scratch:
        report = _report(sources, Path(scratch))
    return Explanation(confirmed(report) if ask_ttnn else report)


def _report(sources: Sequence[str | os.PathLike[str] | Run | Report], scratch: Path) -> Report:
    first, paths = sources[0], []
    if len(sources) == 1 and isinstance(first, Report):
        return first
    for source in sources:
        if isinstance(source, Report):
            raise InputError("A report is explained alone. To add to it, name its files.")
        is_paste = isinstance(source, str) and _is_paste(source)
        run = source if isinstance(source, Run) else None if is_paste else find_run(source, Store())
        if run is not None and len(sources) == 1:
            return _of_run(run)
        if run is not None:
            paths += [path for path in (run.files, run.log_path) if path.exists()]
        elif is_paste:
            paths.append(keep_paste(str(source), lambda: Path(tempfile.mkdtemp(dir=scratch))))
        elif not isinstance(source, Run):
            paths.append(resolve(source))
    return _of_files(paths, scratch)


def _is_paste(source: str) -> bool:
    if "\n" in source or not source.strip():
        return True
    if os.path.lexists(Path(source).expanduser() if source.startswith("~/") else source):
        return False
    is_run = source.isdecimal() or source == "last" or Store().named(source) is not None
    return not (is_run or _LOOKS_LIKE_PATH.fullmatch(source))


def keep_paste(text: str, new_folder: Callable[[], Path]) -> Path:
    """Keep pasted text as a file, so that it opens, exports and reloads like any other."""
    if not text.strip():
        raise InputError("There is no text to explain. Paste an error, a log or a whole bug report.")
    path = new_folder() / PASTED_LOG
    path.write_text(text, encoding="utf-8", errors="replace")
    return path


def _of_run(run: Run) -> Report:
    """A run knows how it ended, even where its files do not say why."""
    report = run.report
    if run.status in (Status.PASSED, Status.RUNNING) or report.findings or not run.message:
        return report
    report = replace(report, findings=[])
    report.add_problem(
        ProblemKind.TIMEOUT if run.status == Status.TIMEOUT else ProblemKind.OTHER, run.message
    )
    return report


def _of_files(paths: list[Path], scratch: Path) -> Report:
    if any(map(is_bundle, paths)):
        return open_paths(*paths)  # Which says what to do with a bundle.
    readers = toolchains.readers()
    given = {_as_output(path, readers, scratch / f"text-{at}"): path for at, path in enumerate(paths)}
    texts = [
        path for path in given if path.is_file() and is_output(head := read_head(path), path) and head.strip()
    ]
    readers = [_widened(reader, texts) for reader in readers]
    report = read_paths(list(given), readers, ReadOptions({EVERY_COMPILE: True}))
    names = {path.name: original.name for path, original in given.items()}
    report.problems = report.problems.assign(source=report.problems["source"].replace(names))
    report.parts = [_in_place(part, given) for part in report.parts]
    report.sources = [given.get(path, path) for path in report.sources]
    if not report.findings:
        raised = ((given[path].name, last_raised(path)) for path in texts)
        notes = (f"The last exception in {name}: {found}" for name, found in raised if found)
        report.notes = list(dict.fromkeys([*report.notes, *notes]))
    return report


def _as_output(path: Path, readers: Sequence[Reader], folder: Path) -> Path:
    """A file that was named outright is read whatever it is called, so a bug report gets a log's name."""
    if path.is_dir():
        return path
    if not path.is_file():  # A pipe can be read only once.
        folder.mkdir()
        return keep_stream(path.open("rb"), folder)
    head = read_head(path)
    if not is_text(head) or is_output(head, path):
        return path
    if any(reader.recognises(head, path) for reader in readers if reader is not pybuda_log.READER):
        return path
    folder.mkdir()
    link = folder / f"{path.name}.txt"
    link.symlink_to(path.absolute())
    return link


def _widened(reader: Reader, texts: list[Path]) -> Reader:
    """Every text is searched for errors. That one pass also shows which other readers a long log needs."""

    def recognises(head: str, path: Path) -> bool:
        if path not in texts:
            return reader.recognises(head, path)
        if reader is failures.READER:
            return True
        if path.stat().st_size > _LARGE_BYTES:
            if reader is pybuda_log.READER and not scanned(path).tally.has_compile:
                return False
            if reader is watcher.READER:
                return _needs_watcher(head, path)
        return reader.recognises(head, path)

    return replace(reader, recognises=recognises)


def _needs_watcher(head: str, path: Path) -> bool:
    """A fault or tt-triage's output may be anywhere in a log. A time-out alone needs no second pass."""
    tally = scanned(path).tally
    if tally.has_triage or any(failure.message.name == "watcher" for failure in tally.failures):
        return True
    return is_watcher_text((head + read_tail(path, _TAIL_BYTES)).replace("TIMEOUT: device timeout", ""))


def keep_stream(stream: IO[bytes], folder: Path) -> Path:
    path = folder / PASTED_LOG
    with stream, path.open("wb") as kept:
        shutil.copyfileobj(stream, kept)
    if not read_head(path).strip():
        raise InputError("There is no text to explain. Give a file, or pipe some output in.")
    return path


def _in_place(part: object, given: dict[Path, Path]) -> object:
    return LogFile(given.get(part.path, part.path)) if isinstance(part, LogFile) else part
