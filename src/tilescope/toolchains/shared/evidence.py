"""Which stack a command is for, judged without running anything."""

from __future__ import annotations

import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilescope.runs.request import Request

_HEAD_BYTES = 512 * 1024
_MAX_FILES = 40
_SCRIPTS = ("", ".py", ".sh", ".bash")


def points_to(request: Request, *, knobs: str, words: str) -> bool:
    """Whether a knob's name starts with `knobs`, or `words` is in the command or a script that it names."""
    if any(re.match(knobs, name) and value is not None for name, value in request.knobs.items()):
        return True
    texts = [" ".join(request.command), *(text for _, text in named_scripts(request))]
    return any(re.search(words, text) for text in texts)


def named_scripts(request: Request) -> list[tuple[Path, str]]:
    """The scripts and tests that a command names, each with the start of its text."""
    folder = Path(request.cwd or ".").expanduser()
    scripts = _scripts(request.command, folder)
    # One step further, for a shell script or launcher that starts the real one.
    texts = "\n".join([" ".join(request.command), *scripts.values()])
    return list((scripts | _scripts(re.findall(r"[\w./-]{1,200}\.(?:py|sh)\b", texts), folder)).items())


def is_installed(request: Request, package: str) -> bool:
    """Whether the command is Python's or pytest's, in an environment that has the package."""
    program = request.command[0] if request.command else ""
    if not re.fullmatch(r"python[\d.]*|pytest|.*\.py", Path(program).name):
        return False
    found = shutil.which(Path(request.python).expanduser() if request.python else program)
    sites = Path(found).absolute().parent.parent.glob("lib/python*/*-packages") if found else ()
    return any(next(site.glob(f"{package}[-.]*"), None) or (site / package).is_dir() for site in sites)


def _scripts(words: Iterable[str], folder: Path) -> dict[Path, str]:
    paths = (path for word in itertools.islice(words, 200) for path in _named(word.split("::")[0], folder))
    heads = {}
    for path in itertools.islice(paths, _MAX_FILES):
        try:
            with path.open("rb") as stream:
                head = stream.read(_HEAD_BYTES)
        except OSError:
            continue
        if path.suffix or head.startswith(b"#!"):
            heads[path] = head.decode(errors="replace")
    return heads


def _named(word: str, folder: Path) -> Iterator[Path]:
    """The script, the module or the folder of tests that a word of a command stands for."""
    path, module = folder / word, folder / f"{word.replace('.', '/')}.py"
    # os.path never raises, whatever the word is.
    if os.path.isdir(path):  # noqa: PTH112
        files: Iterable[Path] = itertools.chain(path.glob("conftest.py"), path.glob("test*.py"))
    else:
        files = [path if path.suffix in _SCRIPTS else module, module]
    return (file for file in dict.fromkeys(files) if os.path.isfile(file))  # noqa: PTH113
