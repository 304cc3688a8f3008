"""Errors that a user can mend. Any other exception is a bug in Tilescope."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from os import PathLike


class TilescopeError(Exception):
    """A problem whose message names the cause and the remedy. Shown without a traceback."""

    def _render_traceback_(self) -> list[str]:
        """IPython prints this in place of a traceback."""
        return [f"{type(self).__name__}: {self}"]


class InputError(TilescopeError):
    """A file, knob or argument is not what was expected."""

    def __init__(self, message: str, *, path: str | PathLike[str] | None = None, line: int | None = None):
        place = [str(path)] if path is not None else []
        if line is not None:
            place.append(f"line {line}")
        super().__init__(f"{', '.join(place)}: {message}" if place else message)
        self.path = path
        self.line = line


class SetupError(TilescopeError):
    """Something optional is not installed. The message says how to get it."""


def unknown_op(name: str, names: Iterable[str]) -> InputError:
    near = " or ".join(difflib.get_close_matches(str(name), list(names)))
    advice = f"Did you mean {near}?" if near else "Take a name from the op table or `tilescope ops`."
    return InputError(f"There is no op called {name!r}. {advice}")
