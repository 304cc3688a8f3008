"""The knobs of a TT-NN program, and the rules for the runtime that they stand for."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tilescope.chips.formats import format_name
from tilescope.errors import InputError
from tilescope.knobs import Catalogue, OpOverrides, Preset, Problem, Settings, check, pybuda
from tilescope.knobs.overrides import KNOB
from tilescope.knobs.table import read_table
from tilescope.shadow.settings import FIELDS, WEIGHT_TYPES, Override

NAME = "ttnn-golden"
DEVICE, UNMODELLED, HOLD_FLOOR = "TILESCOPE_DEVICE", "TILESCOPE_UNMODELLED", "TILESCOPE_HOLD_FLOOR"
GLOBALS = {f"TILESCOPE_{field.upper()}": field for field in FIELDS}
"""The knobs that override a field of every call."""
CAREFUL = {"TILESCOPE_FIDELITY": "HiFi4", "TILESCOPE_FP32_DEST": "1", "TILESCOPE_APPROXIMATE": "0"}

_EVERY_OP = "*"
_KEY = re.compile(r"(?P<op>[A-Za-z_][\w.]*)?(?:(?(op)@)(?P<file>[^*?@]+):(?P<line>[0-9]{1,9}))?")
_WEIGHT_TYPES = {format_name(name): name for name in WEIGHT_TYPES}
_OVERRIDES_HELP = (
    "JSON from a source line, an op type or an op at a line to its fidelity, fp32_dest, l1_accumulate, "
    'approximate or weight_format, such as {"test_mlp.py:31": {"fidelity": "HiFi4"}}. '
    "A line wins over a type, and a type over the knobs for the whole program."
)


@functools.cache
def catalogue() -> Catalogue:
    knobs = read_table(Path(__file__).with_name("knobs.csv"), NAME)
    overrides = dataclasses.replace(
        pybuda.catalogue()[KNOB], toolchain=NAME, group="Precision", help=_OVERRIDES_HELP
    )
    presets = [
        Preset("As written", "No override for the whole program.", Settings(dict.fromkeys(GLOBALS))),
        Preset("Careful", "HiFi4, a 32-bit dest and no approximation, everywhere.", Settings(CAREFUL)),
    ]
    return Catalogue(
        NAME, [*knobs, overrides], prefixes=["TILESCOPE_"], presets=presets, checks=[_check_keys]
    )


def _check_keys(settings: Settings) -> Iterator[Problem]:
    try:
        entries = OpOverrides.parse(settings.get(KNOB)).entries
    except InputError:  # The knob's own rule reports it.
        return
    for key, fields in entries.items():
        try:
            _rule(key, fields)
        except InputError as error:
            yield Problem(KNOB, "error", str(error))


def refuse_errors(settings: Settings) -> None:
    """Raises InputError for a value that is not accepted, before any time is spent on the program."""
    own = {name: text for name, text in settings.items() if name in catalogue()}
    if errors := [each.message for each in check(own, [catalogue()]) if each.level == "error"]:
        raise InputError(" ".join(errors))


def choice(settings: Settings, name: str) -> Any:
    """A knob's value as the runtime takes it, or None if it is left to the program."""
    knob = catalogue()[name]
    text = settings.get(name) or knob.default
    if not text:
        return None
    return knob.is_on(text) if knob.type == "bool" else knob.choice(text)


def rules(settings: Settings) -> dict[str, Override]:
    """By the knob or the key that each comes from. Of two that are as specific, the later wins."""
    chosen = {name: choice(settings, name) for name in GLOBALS}
    found = {name: Override(**{GLOBALS[name]: value}) for name, value in chosen.items() if value is not None}
    keyed = {key: _rule(key, fields) for key, fields in OpOverrides.parse(settings.get(KNOB)).entries.items()}
    return found | dict(sorted(keyed.items(), key=lambda item: item[1].op is not None))


def _rule(key: str, fields: Mapping[str, Any]) -> Override:
    named = _KEY.fullmatch("" if key == _EVERY_OP else key)
    if named is None or not key or (named["op"] or "").endswith(".py"):
        raise InputError(
            f"The override's key {key!r} means nothing in a TT-NN program. Write a line "
            "(test_mlp.py:31), an op type (linear), an op at a line (linear@test_mlp.py:31), or * for all."
        )
    taken = dict(fields)
    if weight := taken.pop("weight_format", None):
        if format_name(weight) not in _WEIGHT_TYPES:
            raise InputError(f"ttnn has no {weight}, which {key} asks for. Use {', '.join(WEIGHT_TYPES)}.")
        taken["weight_type"] = _WEIGHT_TYPES[format_name(weight)]
    if others := [name for name in taken if name not in FIELDS]:
        raise InputError(f"A TT-NN program takes no override of {others[0]}. Remove it from {key}.")
    line = int(named["line"]) if named["line"] else None
    return Override(op=named["op"], file=named["file"], line=line, **taken)
