"""Checked access to the maps of a netlist or a descriptor, with errors that say where and what."""

from __future__ import annotations

import reprlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tilescope.chips.devices import DEVICES
from tilescope.errors import InputError
from tilescope.netlist.types import Pair

MAX_COUNT = 2**20
"""The largest count that a field may hold. Real ones stay under a few thousand."""


def arch_named(name: object) -> str | None:
    """The key of `DEVICES` for a name in any case. The first Wormhole is modelled as B0."""
    text = str(name).lower()
    text = "wormhole_b0" if text == "wormhole" else text
    return text if text in DEVICES else None


class NetlistFields:
    __slots__ = ("line", "path", "subject", "values")

    def __init__(self, values: Any, subject: str, path: Path | None, line: int | None = None):
        self.subject, self.path, self.line = subject, path, getattr(values, "line", line)
        if not isinstance(values, dict):
            raise self.error(f"expected a map, found {reprlib.repr(values)}.")
        self.values: dict[str, Any] = values

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.subject}: {problem}", path=self.path, line=self.line)

    def wrong(self, key: str, expected: str) -> InputError:
        if self.values.get(key) is None:
            return self.error(f"{key} is missing (expected {expected}). The file may be half-written.")
        return self.error(f"{key} should be {expected}, not {reprlib.repr(self.values[key])}.")

    def within(self, values: Any, subject: str) -> NetlistFields:
        return NetlistFields(values, subject, self.path, self.line)

    def section(self, key: str) -> NetlistFields:
        """A nested map, empty if it is left out."""
        values = self.values.get(key)
        return self.within({} if values is None else values, f"{self.subject}, {key}")

    def count(self, key: str, default: int | None = None, *, least: int = 1, most: int = MAX_COUNT) -> int:
        value = self.values.get(key, default)
        if type(value) is not int or not least <= value <= most:
            raise self.wrong(key, f"a whole number from {least} to {most:,}")
        return value

    def counts(self, key: str, default: Any = None, *, least: int = 0, most: int = MAX_COUNT) -> list[int]:
        """A list of whole numbers. A single one stands for a list of one."""
        value = self.values.get(key, default)
        values = value if isinstance(value, list | tuple) else [value]
        for item in values:
            if type(item) is not int or not least <= item <= most:
                raise self.wrong(key, f"whole numbers from {least} to {most:,}")
        return list(values)

    def pair(self, key: str, default: Pair | None = None, *, least: int = 1, most: int = MAX_COUNT) -> Pair:
        values = self.counts(key, default, least=least, most=most)
        if len(values) != 2:
            raise self.wrong(key, "[rows, columns]")
        return values[0], values[1]

    def text(self, key: str, default: str | None = None) -> str:
        value = self.values.get(key, default)
        if type(value) not in (str, int):
            raise self.wrong(key, "a name")
        return str(value)

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        value = self.values.get(key, default)
        if not isinstance(value, str) or value not in choices:
            raise self.wrong(key, f"one of {', '.join(choices)}")
        return value

    def items(self, key: str, default: list[Any] | None = None) -> list[Any]:
        value = self.values.get(key)
        # Netlists written from Python spell an empty list `None`, which YAML takes for a word.
        value = default if value is None or value == "None" else value
        if not isinstance(value, list):
            raise self.wrong(key, "a list")
        return value

    def names(self, key: str) -> list[str]:
        values = self.items(key)
        if any(type(value) not in (str, int) for value in values):
            raise self.wrong(key, "a list of names")
        return list(map(str, values))

    def flag(self, key: str) -> bool:
        value = self.values.get(key, False)
        if value not in (True, False):
            raise self.wrong(key, "true or false")
        return bool(value)
