"""The ways in which compilers read the text of a variable. Most traps follow from these."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass

ON_WORDS = frozenset({"1", "true", "yes", "y", "on", "enable", "enabled"})
OFF_WORDS = frozenset({"0", "false", "no", "n", "off", "disable", "disabled", "none"})


@dataclass(frozen=True)
class Rule:
    name: str
    read: Callable[[str], object]
    """The value the compiler gets. Where that stops it, raises ValueError, with or without a reason."""
    reading: str = ""
    """Completes "NAME ...", as in "is on whenever it is set"."""
    on: str = "1"
    off: str = "0"


def intended_flag(text: str) -> bool | None:
    """What a person who writes `text` for a switch means by it, if that is plain."""
    word = text.strip().lower()
    if word in ON_WORDS:
        return True
    return False if word in OFF_WORDS or not word else None


def atoi(text: str) -> int:
    """C's atoi: the leading integer, or 0."""
    digits = re.match(r"\s*([+-]?[0-9]{1,100})", text)
    return int(digits[1]) if digits else 0


def _without_reason(convert: Callable[[str], object]) -> Callable[[str], object]:
    """Drop Python's wording from a failed conversion; the rule's `reading` says it better."""

    def read(text: str) -> object:
        try:
            return convert(text)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise ValueError from None

    return read


def _word(text: str) -> bool:
    flag = intended_flag(text)
    if flag is None:
        raise ValueError
    return flag


def _dictionary(text: str) -> object:
    value = ast.literal_eval(text.strip())
    if not isinstance(value, dict):
        raise ValueError
    return value


RULES = {
    rule.name: rule
    for rule in (
        Rule("presence", lambda text: True, "is on whenever it is set, whatever its value"),
        Rule("nonempty", bool, "is on for any text but an empty one", off=""),
        Rule("env_as_bool", lambda text: atoi(text) != 0, "is read as a number, and a word counts as 0"),
        Rule("int", _without_reason(lambda text: int(text) != 0), "must be a whole number, 1 for on"),
        Rule("eq1", lambda text: text == "1", "is on only for exactly 1"),
        Rule("starts1", lambda text: text.startswith("1"), "is on only if its first character is 1"),
        Rule("ne0", lambda text: text != "0", "is on for anything but exactly 0"),
        Rule("word", _word, "must be 1, true, yes or on, or else 0, false, no or off"),
        Rule("atoi", atoi, "is read only as far as its leading digits go"),
        Rule("py_int", _without_reason(int), "must be a whole number"),
        Rule("float", _without_reason(float), "must be a number"),
        Rule("string", str),
        Rule(
            "comma_list", lambda text: text.split(",") if text else [], "is split at commas and not trimmed"
        ),
        Rule("py_literal", _without_reason(_dictionary), "must be a Python dict such as {13: 16}"),
        Rule("unread", str),
    )
}
