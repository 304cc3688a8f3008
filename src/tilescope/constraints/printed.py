"""Configs in an op's attributes, as a profile, a graph capture or tt-mlir prints them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from tilescope.constraints import ops

_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def program_config(attributes: str, kinds: Sequence[str]) -> dict[str, Any] | None:
    """The config of one of these kinds, if the text holds all of it."""
    # tt-mlir writes the same names in snake case.
    squashed = attributes.replace("_", "").lower()
    for kind in kinds:
        if kind.lower() in squashed:
            found = fields(attributes, ops.PROGRAM_CONFIGS[kind])
            if found.keys() >= ops.PROGRAM_CONFIGS[kind].required.keys():
                return {"type": kind, **found}
    return None


def fields(attributes: str, wanted: ops.Fields) -> dict[str, Any]:
    """Those of the wanted fields that have a readable value."""
    found = {}
    for key, kind in wanted.kinds.items():
        text = re.search(rf"\b{key}(?: ?= ?|': ')(.{{1,120}})", attributes, re.IGNORECASE)
        if text and (value := _value(text[1].lower(), kind)) is not None:
            found[key] = value
    return found


def _value(text: str, kind: ops.Kind) -> Any:
    """From the start of `text`, which runs on into the fields that follow."""
    if kind == "grid":
        pair = re.match(r"(?:[\w#.]*[(<\[](?:x=)?)?(\d\d?)(?:[;,] ?(?:y=)?|-)(\d\d?)\b", text)
        return pair and [int(pair[1]), int(pair[2])]
    first = re.split(r"[;,]", text)[0]
    if isinstance(kind, tuple):
        return next((word for word in kind if re.search(rf"\b{word.lower()}\b", first)), None)
    word = re.split(r"\W", first)[0]
    if kind == "flag":
        return _FLAGS.get(word)
    return int(word) if word.isdecimal() else None
