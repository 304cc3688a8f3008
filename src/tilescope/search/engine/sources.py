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

from tilescope.onnx_files import with_external_data
from tilescope.runs import Request

Stamp = list[int] | None

_CODE = (".py", ".sh", ".bash", ".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".so")
_MODELS = (".onnx", ".pt", ".pth", ".safetensors", ".tflite")
# Compilers write code into these, and installed packages are too many to look through.
_NOT_THE_USERS = re.compile(r"\..*|generated.*|tt_build|built|__pycache__|site-packages|node_modules")
_MOST_ENTRIES = 30_000
_NAME = re.compile(r"\w")
_WORD = re.compile(r"""[^\s=:;,|&<>()'"]+""")


def stamps_of(request: Request, question: Any) -> dict[str, Stamp]:
    """Every file that the search names anywhere. For a command, also the code and models around it."""
    cwd = Path(request.cwd or ".").absolute()
    texts = set(_texts([request.to_json(), question]))
    words = texts | {word for text in texts for word in _WORD.findall(text)}
    named = {
        cwd / re.sub("^~(?=/)", lambda _: str(Path.home()), word) for word in words if _NAME.search(word)
    }
    files = set(filter(os.path.isfile, named))
    if request.command:
        folders = {
            cwd,
            *filter(os.path.isdir, named),
            *(path.parent for path in files if _is_code(path.name)),
        }
        files.update(path for folder in folders for path in _code_under(folder))
        files.update(Path(found).absolute() for found in [shutil.which(request.command[0])] if found)
    elif request.model and (model := Path(request.model)) in files:
        files.update(with_external_data(model))
    return {str(path): _stamp(path) for path in sorted(files)}


def changed(stamps: Mapping[str, Stamp]) -> list[str]:
    return [path for path, stamp in stamps.items() if _stamp(path) != stamp]


def maybe_outputs(paths: Iterable[str]) -> list[str]:
    """Those that a command may name in order to write them, such as a log."""
    return [path for path in paths if not _is_code(path) and not os.access(path, os.X_OK)]


def _is_code(name: str) -> bool:
    return name.endswith(_CODE + _MODELS)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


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
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
