"""A run keeps a copy of its inputs, so that it can be repeated and sent after the user's files change."""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
from pathlib import Path

from tilescope.io.images import find_images
from tilescope.runs.request import INPUT_FIELDS, Request

FOLDER = "inputs"


def files_of(field: str, path: Path) -> dict[Path, Path]:
    """The files that a request's field stands for, by their names from the named file or folder down."""
    files = find_images(path)[0] if field == "images" else [path]
    return {file.relative_to(path.parent): file for file in files if file.is_file()}


def keep_inputs(request: Request, folder: Path, earlier: Path | None) -> None:
    """A file that the `earlier` run has too is linked, so that runs on the same inputs share the room."""
    draft = folder / f".{FOLDER}"  # Until it is whole, a copy must not be taken for the inputs.
    for field in INPUT_FIELDS:
        for name, file in files_of(field, Path(getattr(request, field) or os.devnull)).items():
            if not os.access(file, os.R_OK):  # The compile says what is wrong with it.
                continue
            copy = draft / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(OSError):
                if earlier and filecmp.cmp(file, earlier / FOLDER / name, shallow=False):
                    copy.hardlink_to(earlier / FOLDER / name)
                    continue
            shutil.copyfile(file, copy)
            os.utime(copy, ns=(file.stat().st_atime_ns, file.stat().st_mtime_ns))
    if draft.exists():
        draft.rename(folder / FOLDER)


def with_kept_inputs(request: Request, folder: Path) -> Request:
    """The request of the run in `folder`, naming the run's copy of any inputs that have changed or gone."""
    for field in INPUT_FIELDS:
        if (
            not (named := getattr(request, field))
            or not (copy := folder / FOLDER / Path(named).name).exists()
        ):
            continue
        kept, present = files_of(field, copy), files_of(field, Path(named))
        with contextlib.suppress(OSError):
            if kept.keys() == present.keys() and all(filecmp.cmp(kept[name], present[name]) for name in kept):
                continue
        request = request.replace(**{field: str(copy)})
    return request
