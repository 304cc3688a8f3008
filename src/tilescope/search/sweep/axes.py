"""What a sweep varies, as people write it: lists and ranges of values, and placeholders in a command."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tilescope.errors import InputError

MAX_POINTS = 20_000
UNSET = "unset"
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_RANGE = re.compile(r"(-?[0-9]{1,12})\.\.(-?[0-9]{1,12})(?::([1-9][0-9]{0,11}))?")
_MEANT_AS_RANGE = re.compile(r"-?[0-9][0-9.]* *\.\. *-?[0-9][0-9.]*( *: *-?[0-9.]+)?")


def filled(words: Iterable[str], values: Mapping[str, str | None]) -> tuple[str, ...]:
    """A value stays within its word, whatever spaces or quotes it holds."""
    return tuple(_PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]) or "", word) for word in words)


def heading(name: str) -> str:
    """An axis's name, short enough to head a column."""
    return name.removeprefix("PYBUDA_").removeprefix("TILESCOPE_")


def placeholders(words: Iterable[str]) -> list[str]:
    """The names in braces. A shell's `${NAME}` is not one."""
    return list(dict.fromkeys(name for word in words for name in _PLACEHOLDER.findall(word)))


def parse_axes(texts: Sequence[str]) -> dict[str, list[Any]]:
    """Read `NAME=a,b,c`, with `unset` and ranges such as `32..128:32`, or `NAME=` and a JSON list."""
    axes: dict[str, list[Any]] = {}
    for text in texts:
        name, _, listed = (part.strip() for part in text.partition("="))
        if not name or not listed:
            raise InputError(f"{text!r} gives nothing to vary. Write NAME=a,b,c or NAME=1..4.")
        if name in axes:
            raise InputError(f"{name} is varied twice. List all its values once.")
        axes[name] = _json_values(name, listed) if listed.startswith("[") else _values(name, listed)
    return axes


def _json_values(name: str, listed: str) -> list[Any]:
    try:
        return list(json.loads(listed))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'The values of {name} are not a JSON list such as ["a,b", null]: {error}.'
        ) from None


def _values(name: str, listed: str) -> list[Any]:
    values: list[Any] = []
    for item in map(str.strip, listed.split(",")):
        if found := _RANGE.fullmatch(item):
            span = range(int(found[1]), int(found[2]) + 1, int(found[3] or 1))
            if not 0 < len(span) <= MAX_POINTS:
                raise InputError(f"The range {item} of {name} must hold from 1 to {MAX_POINTS:,} values.")
            values += map(str, span)
        elif _MEANT_AS_RANGE.fullmatch(item):
            raise InputError(
                f"{item} is no range for {name}. Write whole numbers, such as 32..128:32, or list the values."
            )
        elif not item:
            raise InputError(f'{name} has an empty value. Write {UNSET}, or a JSON list such as ["", "a"].')
        else:
            values.append(None if item == UNSET else item)
    return values
