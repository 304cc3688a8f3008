"""Per-op overrides: the JSON object in TILESCOPE_OP_OVERRIDES, from a key to the fields that it sets.

A key is an op's name, a glob, or the parts of a fused op joined by `+`. The last stays with the op when
fusing renumbers it. A key that matches no op's name is a pattern of modules, such as `*.mlp.*`.
"""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from tilescope.chips.formats import FIDELITY_PHASES, FORMATS, format_name
from tilescope.errors import InputError
from tilescope.knobs.op_names import (
    call_keys,
    call_type,
    former_names,
    glob_matches,
    only_moves_values,
    without_repeat,
)
from tilescope.knobs.spelling import nearest
from tilescope.model.module_paths import is_within
from tilescope.wording import listing

KNOB = "TILESCOPE_OP_OVERRIDES"
_JOIN = "+"
_FUSED = "_fused_op_"
# Where a fused op has been split, these go to the op that holds this one of its parts, and the others to all.
_FOLLOWED_PART = {"out_format": -1, "grid": -1, "epoch_break": 0}
# Such as `*.3.*`. It means a layer, though the steps of a decomposed op are numbered between dots too.
_LAYER_NUMBER = re.compile(r"\*\.[0-9?\[\]-]+(\.\*)?")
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
    l1_accumulate: bool | None = None
    approximate: bool | None = None
    """These two are for TT-NN programs."""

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
    modules: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """By the name of each op and sub-op of a model, its module or "". Patterns of modules need it."""

    @classmethod
    def parse(cls, text: str | None) -> OpOverrides:
        try:
            return cls(read_entries(text or ""))
        except ValueError as error:
            raise InputError(f"{KNOB} is not accepted: {error}") from None

    def among(self, modules: Mapping[str, str]) -> OpOverrides:
        """The same overrides, for the model that has these `modules`."""
        return replace(self, modules=modules)

    def for_op(self, name: str, parts: Sequence[str] = ()) -> OpOverride:
        """What is in force for an op. What names one of a fused op's `parts` holds for the whole."""
        keys = self.deciding_keys(name, parts) if self.entries else {}
        return OpOverride(**{field: _normal(field, self.entries[key][field]) for field, key in keys.items()})

    def deciding_keys(self, name: str, parts: Sequence[str] = ()) -> dict[str, str]:
        """For each overridden field of an op, the key that wins.

        A name wins over a pattern, and a pattern over one that covers it. Otherwise the later wins.
        """
        names = (*parts, name)
        found: dict[str, str] = {}
        patterns = [key for each in names for key in self._patterns if self._matches(each, key)]
        for key in reversed(patterns):
            for field_name in self.entries[key]:
                if field_name not in found or self._covers(found[field_name], key):
                    found[field_name] = key
        for key, members in self._groups.items():
            if members.keys().isdisjoint(names):
                continue
            for field_name in self.entries[key]:
                at = _FOLLOWED_PART.get(field_name)
                if at is None or list(members)[at] in names:
                    found[field_name] = key
        for each in names if self.entries else ():
            for key, taken in former_names(each).items():
                found.update({field: key for field in self.entries.get(key, ()) if field in taken})
        own = own_keys(name, parts)
        for key in (*call_keys(name), *(key for part in parts for key in own_keys(part)), *own):
            found.update(dict.fromkeys(self.entries.get(key, ()), key))
        return found

    @cached_property
    def _patterns(self) -> list[str]:
        return [key for key in self.entries if is_glob(key) or key in self._by_module]

    @cached_property
    def _by_module(self) -> dict[str, set[str]]:
        """For each key that is taken as a pattern of modules, the names of the ops in those modules."""
        if not any(self.modules.values()):
            return {}
        keys = {*self._naming_none(self.modules), *filter(_LAYER_NUMBER.fullmatch, self.entries)}
        return {key: reached for key in keys if (reached := self._in_modules(key))}

    def _in_modules(self, pattern: str) -> set[str]:
        matched = {path for path in set(self.modules.values()) if is_within(path, pattern)}
        return {
            name for name, path in self.modules.items() if path in matched and not only_moves_values(name)
        }

    def other_meaning(self, key: str) -> str:
        """A caution for a key that is taken by ops' names, and would reach other ops by their modules."""
        if key in self._by_module or not is_glob(key) or not re.search(r"\w", key):
            return ""
        # A fused op goes with its parts, whatever it is called.
        named = {name for name in self.modules if glob_matches(name, key) and not name.startswith(_FUSED)}
        within = {name for name in self._in_modules(f".{key}") if not name.startswith(_FUSED)}
        if not (named and within) or named == within:
            return ""
        op = next(name for name in self.modules if name in (named - within or named))
        module = next(path for name, path in self.modules.items() if name in (within - named or within))
        return f"{key} means ops by name, such as {op}. For modules, such as {module}, write .{key}"

    def _matches(self, name: str, key: str) -> bool:
        return name in self._by_module[key] if key in self._by_module else glob_matches(name, key)

    def _covers(self, wide: str, narrow: str) -> bool:
        reach = self._by_module
        if wide in reach and narrow in reach:
            return reach[narrow] < reach[wide]
        return covers(wide, narrow)

    @cached_property
    def _groups(self) -> dict[str, dict[str, None]]:
        return {key: dict.fromkeys(key.split(_JOIN)) for key in self.entries if _JOIN in key}

    def without_groups(self) -> OpOverrides:
        """The overrides that may change fusing. A key that lists parts only follows the fused op."""
        return self.with_keys(dict.fromkeys(self._groups))

    def with_field(self, pattern: str, field: str, value: str | bool | None) -> OpOverrides:
        """A copy with one field set, or with None cleared. A new pattern goes last."""
        return self.with_fields(pattern, {field: value})

    def with_fields(self, pattern: str, values: Mapping[str, Any]) -> OpOverrides:
        entries = {**self.entries, pattern: {**self.entries.get(pattern, {}), **values}}
        return OpOverrides.parse(json.dumps(entries)).among(self.modules)

    def with_choice(self, name: str, parts: Sequence[str], field: str, value: Any) -> OpOverrides:
        """A copy with one field of one op set under its lasting key, or with None left to wider rules."""
        entries = {key: dict(values) for key, values in self.entries.items()}
        for key in own_keys(name, parts):
            entries.get(key, {}).pop(field, None)
        entries.setdefault(lasting_key(name, parts), {})[field] = value
        return OpOverrides.parse(json.dumps(entries)).among(self.modules)

    def with_keys(self, renamed: Mapping[str, str | None]) -> OpOverrides:
        """A copy in which these keys are replaced, or with None dropped."""
        entries: dict[str, dict[str, Any]] = {}
        for key, values in self.entries.items():
            if (new_key := renamed.get(key, key)) is not None:
                entries.setdefault(new_key, {}).update(values)
        return OpOverrides(entries, self.modules)

    def text(self) -> str | None:
        """The knob's value; None, which unsets it, when nothing is overridden."""
        return json.dumps(self.entries) if self.entries else None

    def unmatched(self, names: Iterable[str]) -> list[str]:
        """The keys that match none of these ops, by name or by module."""
        return [key for key in self._naming_none(names) if key not in self._by_module]

    def _naming_none(self, names: Iterable[str]) -> list[str]:
        names = {each for name in names for each in (name, *former_names(name))}
        return [
            key
            for key in self.entries
            if names.isdisjoint(self._groups.get(key, [key]))
            and not any(fnmatchcase(name, key) for name in names)
        ]


def modules_of(ops: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """What `OpOverrides.among` takes, from the rows of an op table. An op on the host takes no override."""
    modules = {}
    for op in ops:
        if op.get("host") is not True:
            modules[op["name"]] = op["module"] if isinstance(op.get("module"), str) else ""
        if isinstance(op.get("part_modules"), tuple | list):
            modules.update(zip(op["fused_parts"], op["part_modules"], strict=True))
    return modules


def lasting_key(name: str, parts: Sequence[str] = ()) -> str:
    """The key that means this op under any knobs. The calls of one line of a program share theirs."""
    if call_type(name):
        return without_repeat(name)
    return _JOIN.join(parts) if len(parts) > 1 else glob.escape(name)


def own_keys(name: str, parts: Sequence[str] = ()) -> list[str]:
    """The keys that mean this op and no other, the strongest last."""
    return list(dict.fromkeys([name, lasting_key(name, parts)]))


def is_glob(key: str) -> bool:
    return any(mark in key for mark in "*?[")


def covers(wide: str, narrow: str) -> bool:
    """Whether a glob takes in all that another key does, and more."""
    # Each key is read as a name. Its * is doubled, so that the other's ? cannot stand for it.
    return fnmatchcase(narrow.replace("*", "**"), wide) and not fnmatchcase(wide.replace("*", "**"), narrow)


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
        if _normal(name, value) not in _CHOICES[name]:
            raise ValueError(f"{wrong} {_advice(str(value), _CHOICES[name])}")
    elif name == "grid":
        if not (isinstance(value, str) and re.fullmatch(r"[1-9][0-9]{0,2}x[1-9][0-9]{0,2}", value)):
            raise ValueError(f'{wrong} Write rows x columns, as in "2x4".')
    elif not isinstance(value, bool):
        raise ValueError(f"{wrong} Write true or false.")
    return value


def _normal(name: str, value: Any) -> Any:
    """A format may be spelt as ttnn does."""
    return format_name(value) if name.endswith("_format") else value


def _advice(text: str, choices: list[str]) -> str:
    meant = nearest(text, choices)
    return f"Did you mean {meant}?" if meant else f"Use {listing(choices, 'or')}."
