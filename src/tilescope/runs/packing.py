"""Which files and texts go into a bundle, and under which names."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from tilescope.accuracy.task_file import FILE_NAME as ANSWERS
from tilescope.errors import InputError
from tilescope.model.status import Status
from tilescope.onnx_files import model_files
from tilescope.runs.database_sources import copy_without_code, is_sqlite
from tilescope.runs.kept_inputs import FOLDER as KEPT_INPUTS
from tilescope.runs.kept_inputs import files_of, with_kept_inputs
from tilescope.runs.labels import LABEL, Label
from tilescope.runs.record import RECORD
from tilescope.runs.run import FILES, Run
from tilescope.runs.target import ModelTarget

_MODEL_SUFFIXES = (".onnx", ".onnx_data", ".data", ".pt", ".pth", ".ckpt", ".safetensors", ".npy", ".npz")
_SOURCES_SUFFIX = ".sources"
"""Of the files that hold the text of a user's program. That is as much their own as a model is."""
_HOW_TO_SEND = "use Include my model and inputs (with_model=True)."


@dataclass
class Packing:
    texts: dict[str, Any] = field(default_factory=dict)
    """Written as JSON."""
    files: dict[str, Path] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def leave_out_database_code(self) -> None:
        """ttnn-visualizer's database holds the user's source files, and a copy without them goes instead."""
        for name, path in list(self.files.items()):
            if name not in self.files or not is_sqlite(path):
                continue
            copy = Path(tempfile.mkdtemp(prefix="tilescope-"), path.name)
            weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
            try:
                if not copy_without_code(path, copy):
                    continue
                self.files[name], what = copy, f"The copies of your source files in {path.name} are left out."
            except InputError:
                del self.files[name]
                what = (
                    f"{path.name} is left out, since it cannot be read to see if it holds your source files."
                )
            for ending in ("-wal", "-shm", "-journal"):
                self.files.pop(name + ending, None)
            self.warnings.append(f"{what} To send all, {_HOW_TO_SEND}")

    def add_run(self, run: Run, index: int, *, with_model: bool) -> None:
        run.require_folder()
        if run.status == Status.RUNNING:
            raise InputError(f"Run {run.id} is still running. Export it when it has ended.")
        record = {key: value for key, value in run.record.items() if key not in ("store", "bundled")}
        for source in (run.log_path, run.files):
            found = _contents(source, f"runs/{index}", self.warnings)
            self.files.update(found if with_model else _without_sources(found, self.warnings))
        if with_model:
            record["bundled"] = _add_model(run, index, self.files) | _add_inputs(run, index, self.files)
        elif run.request.input_paths and (answers := f"runs/{index}/{FILES}/{ANSWERS}") in self.files:
            del self.files[answers]
            self.warnings.append(
                f"The answers of run {run.id} quote its inputs, so only their figures are sent. "
                f"To send them too, {_HOW_TO_SEND}"
            )
        self.texts[f"runs/{index}/{RECORD}"] = record
        if run.name:
            self.texts[f"runs/{index}/{LABEL}"] = msgspec.to_builtins(Label(name=run.name))

    def add_opened(self, source: Path, index: int, *, with_model: bool) -> None:
        found = _contents(source.resolve(), f"files/{index}", self.warnings)
        if not found:
            raise InputError(
                "is gone or holds no files, so it cannot be exported. Open it again.", path=source
            )
        self.files.update(found if with_model or source.is_file() else _without_models(found, self.warnings))


def _contents(source: Path, prefix: str, warnings: list[str]) -> dict[str, Path]:
    """A file, or the visible files of a folder. A link may lead to anything private, so it is left out."""
    found = {}
    for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
        name = file.relative_to(source.parent)
        if any(part.startswith(".") for part in name.parts[1:]):
            continue
        if file.is_symlink() and not file.resolve().is_relative_to(source.resolve()):
            warnings.append(f"{name} is a link to somewhere else, and was left out.")
        elif file.is_file():
            found[f"{prefix}/{name}"] = file
    return found


def _without_sources(found: dict[str, Path], warnings: list[str]) -> dict[str, Path]:
    kept = {name: file for name, file in found.items() if file.suffix != _SOURCES_SUFFIX}
    warning = (
        "The text of your program is left out, apart from what its log quotes. "
        f"To send it too, {_HOW_TO_SEND}"
    )
    if len(kept) < len(found) and warning not in warnings:
        warnings.append(warning)
    return kept


def _is_model_or_input(file: Path) -> bool:
    """A run's folder may be opened as plain files. It holds the inputs, and answers that quote them."""
    is_kept_input = any(
        folder.name == KEPT_INPUTS and folder.with_name(RECORD).is_file() for folder in file.parents
    )
    return is_kept_input or file.name == ANSWERS or file.suffix.lower() in _MODEL_SUFFIXES


def _without_models(found: dict[str, Path], warnings: list[str]) -> dict[str, Path]:
    """A folder that a compile left may also hold the model that was compiled."""
    found = _without_sources(found, warnings)
    kept = {name: file for name, file in found.items() if not _is_model_or_input(file)}
    if left := [file.name for name, file in found.items() if name not in kept]:
        listed = ", ".join(left[:5]) + ", ..." * (len(left) > 5)
        warnings.append(f"Left out as a model or its inputs: {listed}. To send them too, {_HOW_TO_SEND}")
    return kept


def _add_model(run: Run, index: int, entries: dict[str, Path]) -> dict[str, str]:
    """The name in the bundle of the run's own model. Bundled and Hub models need no copy."""
    if run.request.model is None or (path := ModelTarget(run.request.model).file) is None:
        return {}
    _check_is_own(run, "model", path)
    files = model_files(path) if path.exists() else {}
    return _add(run, "model", path, files, f"models/{index}", entries)


def _add_inputs(run: Run, index: int, entries: dict[str, Path]) -> dict[str, str]:
    """The name in the bundle of the run's inputs, as they were when it ran."""
    names: dict[str, str] = {}
    for key, text in with_kept_inputs(run.request, run.folder).input_paths.items():
        _check_is_own(run, key, Path(text))
        names |= _add(run, key, Path(text), files_of(key, Path(text)), f"models/{index}", entries)
    return names


def _check_is_own(run: Run, key: str, path: Path) -> None:
    """A stranger's record may name any file of this machine, to have it sent back."""
    store = run.folder.parents[1].resolve()
    own = run.folder.resolve() / KEPT_INPUTS, store / "imports"
    if "imported" in run.record and not any(map(path.resolve().is_relative_to, own)):
        raise InputError(f"Run {run.id} was imported without its {key}. Export it without the model.")


def _add(
    run: Run, key: str, path: Path, files: Mapping[Path, Path], folder: str, entries: dict[str, Path]
) -> dict[str, str]:
    """`files` are by their names beside `path`. What another run of the bundle has brought is used again."""
    if not files:
        raise InputError(f"is gone, so run {run.id} cannot be exported with its {key}.", path=path)
    first_name, first = next(iter(files.items()))
    if known := next((name for name, file in entries.items() if file == first), None):
        folder = known.removesuffix(f"/{first_name}")
    entries |= {f"{folder}/{name}": file for name, file in files.items()}
    return {key: f"{folder}/{path.name}"}
