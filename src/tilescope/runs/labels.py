"""A run's name and star. They are kept beside its record, which never changes once the run has ended."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from tilescope.errors import InputError
from tilescope.io.stored import NewerFormatError, StoredFormat, write_stored

LABEL = "label.json"
MAX_NAME_LENGTH = 80


class Label(Struct, frozen=True, kw_only=True):
    format: int = 1
    name: str = ""
    starred: bool = False


_FORMAT = StoredFormat(Label, "a run's label", "Name or star the run again.")


def read_label(folder: Path) -> Label:
    path = folder / LABEL
    label = _FORMAT.read(path) if path.exists() else Label()
    if problem := _name_problem(label.name):
        raise _FORMAT.refusal(path, problem)
    return label


def relabel(folder: Path, *, name: str | None, starred: bool | None) -> None:
    if name is not None:
        name = " ".join(name.split())
        if problem := _name_problem(name):
            raise InputError(f"A run cannot be called {name[:MAX_NAME_LENGTH]!r}: {problem}.")
    try:
        old = read_label(folder)
    except NewerFormatError:
        raise
    except InputError:
        old = Label()
    name = old.name if name is None else name
    write_stored(folder / LABEL, Label(name=name, starred=old.starred if starred is None else bool(starred)))


def _name_problem(name: str) -> str | None:
    if name.isdecimal() or name == "last":
        return "a number or `last` already means a run. Add a word"
    if len(name) > MAX_NAME_LENGTH:
        return f"a name has at most {MAX_NAME_LENGTH} characters"
    if not name.isprintable():
        return "a name cannot hold control characters"
    return None
