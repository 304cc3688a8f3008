"""Open whatever a user points at: a stored run, a folder that a compile left, or single files."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilescope.errors import InputError
from tilescope.runs import toolchains
from tilescope.runs.bundle import is_bundle
from tilescope.runs.record import RECORD
from tilescope.runs.run import Run, is_run_folder
from tilescope.runs.store import Store

if TYPE_CHECKING:
    from tilescope.model.report import Report


def open_paths(
    *paths: str | os.PathLike[str], progress: Callable[[float], None] | None = None, **choices: Any
) -> Report:
    """Read files or folders, recognised by their content, into one report.

    Args:
        paths: Files, folders, or `example:NAME`.
        progress: Called with the share that has been read, from 0 to 1.
        choices: For the readers, such as `arch="blackhole"` for a TT-NN profile, or `compile=2` for
            one of several PyBuda compiles.
    """
    from tilescope.model.report import ReadOptions
    from tilescope.readers.opening import read_paths, resolve

    if not paths:
        raise InputError("Name at least one file or folder to open.")
    if bundle := next(filter(is_bundle, map(resolve, paths)), None):
        advice = "Open it alone in the workbench or with `tilescope import`, and then name one of its runs."
        raise InputError(f"is a bundle. {advice}", path=bundle)
    options = ReadOptions(choices, progress)
    if run := as_run(*paths):
        if not choices:
            return run.report
        own = [run.files, *([run.log_path] if run.log_path.exists() else [])]
        return read_paths(own, toolchains.readers(), options, lenient=True)
    return read_paths([resolve(path) for path in paths], toolchains.readers(), options)


def as_run(*paths: str | os.PathLike[str]) -> Run | None:
    """The run that the paths name, if they name exactly one."""
    from tilescope.readers.opening import resolve

    if len(paths) != 1:
        return None
    path = resolve(paths[0])
    folder = path.parent if path.name == RECORD else path
    return Run(folder) if is_run_folder(folder) else None


def is_run_name(subject: object) -> bool:
    return str(subject).isdecimal() or subject == "last"


def require_run(subject: Run | int | str | os.PathLike[str]) -> Run:
    found = subject if isinstance(subject, Run) else find_run(subject, Store())
    if found is None and is_run_name(subject):
        message = "is a file or folder here, and not a run. Rename it, or give the run's folder."
        raise InputError(message, path=str(subject))
    if found is None:
        raise InputError("is not a run. Give a run's number, its name or `last`.", path=str(subject))
    return found


def report_of(subject: Report | Run | int | str | os.PathLike[str], **choices: Any) -> Report:
    """That of a run or of files, read with the `choices` of `open_paths`, or the report itself."""
    from tilescope.model.report import Report

    if isinstance(subject, Report):
        if choices:
            raise InputError(
                f"This report has been read already. Give {', '.join(choices)} when you open it."
            )
        return subject
    run = subject if isinstance(subject, Run) else find_run(subject, Store())
    if run is not None and not choices:
        return run.report
    return open_paths(run.folder if run else str(subject), **choices)


def find_run(subject: int | str | os.PathLike[str], store: Store) -> Run | None:
    """A number, `last` or a run's name means a stored run, unless a file has that name. None for files."""
    if isinstance(subject, int) or (is_run_name(subject) and not Path(subject).exists()):
        return store.get(subject)
    if isinstance(subject, str) and not os.path.lexists(subject) and (run := store.named(subject)):
        return run
    return as_run(subject)
