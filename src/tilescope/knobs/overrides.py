"""Per-op overrides: the JSON object in TILESCOPE_OP_OVERRIDES, from an op's name or a glob to its fields."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from typing import Any

from tilescope.chips.formats import FIDELITY_PHASES, FORMATS
from tilescope.errors import InputError
from tilescope.knobs.spelling import either, nearest

KNOB = "TILESCOPE_OP_OVERRIDES"
_EXAMPLE = '{"matmul_14": {"fidelity": "HiFi4"}}'
# The golden device has no arithmetic for Lf8.
_FLOAT_FORMATS = [n for n, fmt in FORMATS.items() if fmt.family and fmt.code is not None and n != "Lf8"]
_CHOICES = {"out_format": _FLOAT_FORMATS, "weight_format": _FLOAT_FORMATS, "fidelity": list(FIDELITY_PHASES)}


@dataclass(frozen=True)
class OpOverride:
    """None leaves the choice to the compiler."""

    out_format: str | None = None
    weight_format: str | None = None
    fidelity: str | None = None
    fp32_dest: bool | None = None
    grid: str | None = None
    """Rows x columns, as in "2x4"."""
    epoch_break: bool | None = None

    @property
    def grid_shape(self) -> tuple[int, int] | None:
        if self.grid is None:
            return None
        rows, cols = self.grid.split("x")
        return int(rows), int(cols)


_FIELDS = [each.name for each in fields(OpOverride)]


@dataclass(frozen=True)
class OpOverrides:
    entries: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Where several match an op, the later one wins, field by field."""

    @classmethod
    def parse(cls, text: str | None) -> OpOverrides:
        try:
            return cls(read_entries(text or ""))
        except ValueError as error:
            raise InputError(f"{KNOB} is not accepted: {error}") from None

    def for_op(self, name: str) -> OpOverride:
        chosen: dict[str, Any] = {}
        for pattern, values in self.entries.items():
            if _matches(name, pattern):
                chosen.update(values)
        return OpOverride(**chosen)

    def with_field(self, pattern: str, field: str, value: str | bool | None) -> OpOverrides:
        """A copy with one field set, or with None cleared. A new pattern goes last, so that it wins."""
        values = {**self.entries.get(pattern, {}), field: value}
        return OpOverrides.parse(json.dumps({**self.entries, pattern: values}))

    def text(self) -> str | None:
        """The knob's value; None, which unsets it, when nothing is overridden."""
        return json.dumps(self.entries) if self.entries else None

    def unmatched(self, names: Iterable[str]) -> list[str]:
        """The patterns that match none of these ops."""
        names = list(names)
        return [pattern for pattern in self.entries if not any(_matches(name, pattern) for name in names)]


def read_entries(text: str) -> dict[str, dict[str, Any]]:
    """The knob's parse rule. Null fields are dropped. Raises ValueError with the reason."""
    try:
        entries = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error}). Write it like {_EXAMPLE}.") from None
    if not isinstance(entries, dict) or not all(isinstance(values, dict) for values in entries.values()):
        raise ValueError(f"it must map op names to their fields, like {_EXAMPLE}.")
    kept = {
        pattern: {name: _checked(pattern, name, value) for name, value in values.items() if value is not None}
        for pattern, values in entries.items()
    }
    return {pattern: values for pattern, values in kept.items() if values}


def _checked(pattern: str, name: str, value: object) -> object:
    if name not in _FIELDS:
        raise ValueError(f"{pattern} has the unknown field {name!r}. {_advice(name, _FIELDS)}")
    wrong = f"{name} of {pattern} is {json.dumps(value)}."
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            raise ValueError(f"{wrong} {_advice(str(value), _CHOICES[name])}")
    elif name == "grid":
        if not (isinstance(value, str) and re.fullmatch(r"[1-9][0-9]{0,2}x[1-9][0-9]{0,2}", value)):
            raise ValueError(f'{wrong} Write rows x columns, as in "2x4".')
    elif not isinstance(value, bool):
        raise ValueError(f"{wrong} Write true or false.")
    return value


def _advice(text: str, choices: list[str]) -> str:
    meant = nearest(text, choices)
    return f"Did you mean {meant}?" if meant else f"Use {either(choices)}."


def _matches(name: str, pattern: str) -> bool:
    # An op's own name may hold brackets, which a glob would take for a character class.
    return name == pattern or fnmatchcase(name, pattern)
