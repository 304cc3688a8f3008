"""Typed reads of settings, each by its knob's own parse rule."""

from __future__ import annotations

from collections.abc import Mapping

from tilescope.errors import InputError
from tilescope.knobs.catalogue import Catalogue
from tilescope.knobs.checks import refusal
from tilescope.knobs.rules import atoi


class KnobValues:
    """What the compiler makes of `settings`, traps included. A value that stops it raises InputError."""

    def __init__(self, settings: Mapping[str, str | None], catalogue: Catalogue):
        self._settings = settings
        self._catalogue = catalogue
        self.read: set[str] = set()
        """The names consulted so far: what a cached result depends on."""

    def _given(self, name: str) -> str | None:
        self.read.add(name)
        text = self._settings.get(name)
        problem = None if text is None else refusal(self._catalogue[name], text)
        if problem:
            raise InputError(problem.message)
        return text

    def is_set(self, name: str) -> bool:
        """For a knob whose default depends on another."""
        return self._given(name) is not None

    def flag(self, name: str) -> bool:
        return self._catalogue[name].is_on(self._given(name))

    def text(self, name: str) -> str | None:
        knob, text = self._catalogue[name], self._given(name)
        return (knob.default or None) if text is None else (knob.choice(text) or text)

    def number(self, name: str) -> int | None:
        """For a switch, the number that C++ makes of it, which is not always what `flag` says."""
        knob, text = self._catalogue[name], self.text(name)
        if text is None:
            return None
        return int(text) if knob.parse.name == "py_int" else atoi(text)

    def items(self, name: str) -> list[str]:
        text = self.text(name)
        return text.split(",") if text else []
