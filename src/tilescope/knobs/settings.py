"""What a run is told: each knob set to a text, explicitly unset, or left to be inherited."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Mapping

from tilescope.errors import InputError

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z0-9_-]+)*")
NESTED_MARK = "#: "
"""Starts the line of a nested key, which no shell can assign: a comment there, a setting for Tilescope."""


def as_text(value: object) -> str | None:
    """A Python value as it is spelt in the environment."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, Mapping):
        # JSON would turn the integer keys of PyBuda's padding tables into strings.
        plain = dict(value)
        return json.dumps(plain, default=str) if all(isinstance(key, str) for key in plain) else repr(plain)
    if isinstance(value, list | tuple | set | frozenset):
        items = [as_text(item) or "" for item in value]
        return ",".join(items if isinstance(value, list | tuple) else sorted(items))
    return str(value)


def quote(text: str) -> str:
    """One shell word, on one line, in which nothing expands."""
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(map(_escaped, text)) + "'"


def _escaped(character: str) -> str:
    # A quote is written in hex, so that a shell without $'...' still sees a single word.
    if character.isprintable() and character not in "'\\!":
        return character
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))


class Settings(Mapping[str, str | None]):
    """Immutable `values` in order. None means unset, and a name that is absent is inherited."""

    __slots__ = ("_texts",)

    def __init__(self, values: Mapping[str, object] | None = None):
        self._texts = {name: as_text(value) for name, value in (values or {}).items()}
        for name, text in self._texts.items():
            if not NAME.fullmatch(name):
                raise InputError(
                    f"{name!r} cannot be the name of a knob. Use letters, digits and underscores, "
                    "as in PYBUDA_AMP_LEVEL, and a dot before a nested key."
                )
            if text is not None and "\0" in text:
                raise InputError(
                    f"The value of {name} holds a NUL character, which no variable can. Remove it."
                )

    def __getitem__(self, name: str) -> str | None:
        return self._texts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    def __hash__(self) -> int:
        return hash(frozenset(self._texts.items()))

    def __repr__(self) -> str:
        return f"Settings({self._texts!r})"

    def changed(self, changes: Mapping[str, object]) -> Settings:
        """A copy with `changes` laid over it, literally. `combine` also knows how to switch knobs off."""
        return Settings({**self._texts, **changes})

    def without(self, *names: str) -> Settings:
        """A copy in which these knobs are inherited again."""
        return Settings({name: text for name, text in self._texts.items() if name not in names})

    def to_shell(self) -> str:
        """`export` and `unset` lines. The function `to_shell` also folds nested keys into their variable."""
        return "".join(f"{_shell_line(name, text)}\n" for name, text in self._texts.items())


def _shell_line(name: str, text: str | None) -> str:
    command = f"unset {name}" if text is None else f"export {name}={quote(text)}"
    return NESTED_MARK + command if "." in name else command
