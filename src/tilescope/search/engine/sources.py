"""The files that a search's results depend on, so that it is not resumed once one of them has changed."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tilescope.io.images import find_images
from tilescope.onnx_files import with_external_data
from tilescope.runs import Request
from tilescope.runs.target import ModelTarget

Stamp = tuple[int, int, int] | None

_CODE = (".py", ".sh", ".bash", ".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".so")
_MODELS = (".onnx", ".pt", ".pth", ".safetensors", ".tflite")
# Compilers write code into these, and installed packages are too many to look through.
_NOT_THE_USERS = re.compile(r"\..*|generated.*|tt_build|built|__pycache__|site-packages|node_modules")
_MOST_ENTRIES = 30_000
_NAME = re.compile(r"\w")
_WORD = re.compile(r"""[^\s=:;,|&<>()'"]+""")


def stamps_of(request: Request, question: Any) -> dict[str, Stamp]:
    """Every file that the search names anywhere. For a command, also the code and models around it."""
    cwd, target = Path(request.cwd or ".").absolute(), request.target
    files = set(filter(os.path.isfile, set(_named([request.to_json(), question], cwd))))
    if not isinstance(target, ModelTarget):
        beside_scripts = (path.parent for path in files if _is_code(path.name))
        for folder in {cwd, *filter(os.path.isdir, _named(target.words, cwd)), *beside_scripts}:
            files.update(_code_under(folder))
        if program := shutil.which(target.words[0]):
            files.add(Path(program).absolute())
    elif target.file and (target.file in files or target.file.is_dir()):
        files.update(with_external_data(target.file))
    if request.images:  # The folder's own stamp tells of a picture that was added.
        files.update([cwd / request.images, *find_images(cwd / request.images)[0]])
    return {str(path): _stamp(path) for path in sorted(files)}


def changed(stamps: Mapping[str, Stamp]) -> list[str]:
    return [path for path, stamp in stamps.items() if _stamp(path) != stamp]


def maybe_outputs(paths: Iterable[str]) -> list[str]:
    """Those that a command may name in order to write them, such as a log."""
    return [path for path in paths if not _is_code(path) and not os.access(path, os.X_OK)]


def _is_code(name: str) -> bool:
    return name.endswith(_CODE + _MODELS)


def _named(value: Any, cwd: Path) -> Iterator[Path]:
    """The paths that any text in plain data may stand for, whole or word by word."""
    if isinstance(value, str):
        words = filter(_NAME.search, {value, *_WORD.findall(value)})
        yield from (cwd / os.path.expanduser(word) for word in words)  # noqa: PTH111 (Path's may raise)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _named(item, cwd)


def _code_under(root: Path) -> Iterator[Path]:
    """The nearest first, since a tree as large as a home folder is not followed to its end."""
    folders, seen = deque([root]), 0
    while folders and seen < _MOST_ENTRIES:
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                seen += 1
                if _NOT_THE_USERS.fullmatch(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry))
                elif _is_code(entry.name):
                    yield Path(entry)


def _stamp(path: str | Path) -> Stamp:
    """The change time tells even of a copy that keeps the old size and date."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
