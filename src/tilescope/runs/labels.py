"""A run's name and star. They are kept beside its record, which never changes once the run has ended."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from tilescope.errors import InputError
from tilescope.io.files import write_json
from tilescope.io.text import read_text

FORMAT = 1
LABEL = "label.json"
MAX_NAME_LENGTH = 80


class _NewerLabel(InputError):
    """It may hold more than this release knows of, so it is not written over."""


@dataclass(frozen=True)
class Label:
    name: str = ""
    starred: bool = False

    def to_json(self) -> dict[str, object]:
        return {"format": FORMAT, **asdict(self)}


def read_label(folder: Path) -> Label:
    path = folder / LABEL
    if not path.exists():
        return Label()
    try:
        stored = json.loads(read_text(path, max_bytes=2**16))
        if stored["format"] > FORMAT:
            raise _NewerLabel("was written by a newer Tilescope. Upgrade Tilescope to read it.", path=path)
        label = Label(stored["name"], stored["starred"])
        if not isinstance(label.starred, bool) or _name_problem(label.name):
            raise ValueError("its name or star is not one that a run can have")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"is damaged ({error}). Name or star the run again.", path=path) from None
    return label


def relabel(folder: Path, *, name: str | None, starred: bool | None) -> None:
    if name is not None:
        name = " ".join(name.split())
        if problem := _name_problem(name):
            raise InputError(f"A run cannot be called {name[:MAX_NAME_LENGTH]!r}: {problem}.")
    try:
        old = read_label(folder)
    except _NewerLabel:
        raise
    except InputError:
        old = Label()
    new = Label(old.name if name is None else name, old.starred if starred is None else bool(starred))
    write_json(folder / LABEL, new.to_json())


def _name_problem(name: str) -> str | None:
    if name.isdecimal() or name == "last":
        return "a number or `last` already means a run. Add a word"
    if len(name) > MAX_NAME_LENGTH:
        return f"a name has at most {MAX_NAME_LENGTH} characters"
    if not name.isprintable():
        return "a name cannot hold control characters"
    return None
