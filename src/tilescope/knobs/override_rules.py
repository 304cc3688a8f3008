"""The short way to write an override: `*.mlp.*=Bfp4_b,LoFi`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tilescope.chips.formats import FIDELITY_PHASES, format_name
from tilescope.errors import InputError
from tilescope.knobs.overrides import OpOverrides

_EXAMPLE = "as in '*.mlp.*=Bfp4_b' or 'lm_head=Bfp8_b,HiFi2,fp32_dest=true'"
_FIDELITIES = {name.lower(): name for name in FIDELITY_PHASES}
_SWITCHES = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


def with_rule(overrides: OpOverrides, rule: str) -> OpOverrides:
    pattern, _, settings = rule.partition("=")
    words = [word.strip() for word in settings.split(",")]
    if not (pattern.strip() and all(words)):
        raise InputError(f"An override is a pattern, = and its settings, {_EXAMPLE}. Found {rule!r}.")
    return overrides.with_fields(pattern.strip(), fields_of(words))


def fields_of(words: Iterable[str]) -> dict[str, Any]:
    """Each word is `field=value`, or alone a fidelity or the format of the weights."""
    fields: dict[str, Any] = {}
    for word in words:
        field, _, text = (part.strip() for part in word.rpartition("="))
        is_fidelity = text.lower() in _FIDELITIES or text.lower().startswith(("hifi", "lofi"))
        field = field or ("fidelity" if is_fidelity else "weight_format")
        if field in fields:
            raise InputError(f"{field} is given twice in one override. Keep one, or write out_format={text}.")
        fields[field] = _value(text)
    return fields


def _value(text: str) -> str | bool:
    if text.lower() in _SWITCHES:
        return _SWITCHES[text.lower()]
    return _FIDELITIES.get(text.lower()) or format_name(text)
