"""A message's wording, as `data/messages.toml` gives it, turned into a search that forgives pasting.

Only words and fields count. Punctuation may differ, and a line may break anywhere, even inside a word.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

Facts = dict[str, Any]

_PIECE = re.compile(r"\{(\w+)(?::([^{}]+))?\}|(\.\.\.)|(\w+)")
_FIELD_OR_GAP = re.compile(r"\{\w+(?::[^{}]+)?\}|\.\.\.|\^")
_BETWEEN = r"\W{0,12}?"
_DIGITS = r"\d(?:\n?\d){0,19}"
# A number that ends a message takes digits from the next line only if no word follows them.
_LAST_DIGITS = r"\d{1,20}(?:\n\d{1,19}(?=\.?$|[),:]))?"
_PAIR = re.compile(r"(\d+)(?:, ?y ?= ?|-|, ?)(\d+)")
_CORE = r"(?:\((?:x ?= ?)?\d{1,3}, ?(?:y ?= ?)?\d{1,3}\)|\d{1,3}-\d{1,3})"


def _unbroken(text: str) -> str:
    return text.replace("\n", "")


def _pairs(text: str) -> list[list[int]]:
    cores = re.findall(_CORE, re.sub(r"(?<=\d)\n(?=-\s)|(?<=\s-)\n", " ", text).replace("\n", ""))
    return [[int(number) for number in _PAIR.findall(core)[0]] for core in cores]


_TYPES: dict[str, tuple[str, Callable[[str], Any]]] = {
    # A number that runs into dots may have lost digits, as in pytest's summary.
    "whole": (
        r"(?<!\d)(?:\d{1,3}(?:,\d{3}){1,6}|DIGITS)(?!\d|[\d,]*(?:\.\.\.|…))",
        lambda text: int(_unbroken(text).replace(",", "")),
    ),
    "number": (
        r"(?:-\n?)?(?<![\d.])(?:\d[\d,]{0,24}+(?:\n?\.\n?DIGITS)?(?:e[-+]?\d{1,3})?(?!\d)|nan|NaN|inf)",
        lambda text: float(_unbroken(text).replace(",", "")),
    ),
    "decimal": (r"-?(?<![\d.])[01]\.\d{1,20}+(?:e-\d{1,3})?", float),
    "fraction": (r"-?(?<![\d.])0\.\d{4,20}(?=\W*$)", float),
    "hex": (r"0\n?x(?:\n?[0-9a-fA-F]){1,8}", lambda text: _unbroken(text).lower()),
    "word": (r"\w[\w.]{0,200}+(?<!\.)|\w{1,200}+", str),
    "name": (r"(?<![^\s'\"(\[])[\w/][^\s'\"()\[\]]{0,300}+", lambda text: text.rstrip(",:")),
    "quoted": (r"(?<=['\"])[^'\"]{1,300}(?=['\"])", _unbroken),
    "bracketed": (r"(?<=\[)[^\s\[\]]{1,300}(?=\])", str),
    "line": (r"\w[^\n]{0,300}", str.strip),
    "cores": (r"[(\[]{0,2}[\dx](?:[\d()\[\]xy=,;\s-]){2,2000}", _pairs),
}


def squashed(text: str) -> str:
    return re.sub(r"\W+", "", text)


class Template:
    """`{name}` is a whole number, `{name:TYPE}` one of `_TYPES`, and `{name:a|b}` one of those words.

    A field called `_` is not kept. `...` skips some text, a leading `^` is the start of a line, and a
    closing `$` its end.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        runs = _FIELD_OR_GAP.split(text)
        if not text.startswith(("^", "{")):
            runs[0] = runs[0][1:]  # The first letter may be of either case.
        self.mark = max((re.sub(r"^\W+|\W+$", "", run) for run in runs), key=len)
        """Its longest fixed stretch, by which a long log is searched."""
        self.squashed_mark = squashed(self.mark)
        self._readers: dict[str, Callable[[str], Any]] = {}

    @functools.cached_property
    def pattern(self) -> re.Pattern[str]:
        pieces = _PIECE.findall(self.text)
        parts = []
        for at, (name, kind, gap, word) in enumerate(pieces):
            if word:
                either_case = at == 0 and not self.text.startswith("^")
                first = f"[{word[0].upper()}{word[0].lower()}]" if either_case else word[0]
                parts.append(r"\n?".join([first, *word[1:]]))
            elif gap:
                parts.append(r"(?s:.{0,60}?)")
            else:
                parts.append(self._field(name, kind or "whole", is_last=at == len(pieces) - 1))
        start = r"^[^\w\n]{0,200}?" if self.text.startswith("^") else r"(?<![A-Za-z])"
        end = "$" if self.text.endswith("$") else ""
        return re.compile(start + _BETWEEN.join(parts) + end, re.MULTILINE | re.ASCII)

    def facts(self, found: re.Match[str]) -> Facts:
        read = {name: self._readers[name](text) for name, text in found.groupdict().items()}
        return {name: value for name, value in read.items() if value != []}

    def _field(self, name: str, kind: str, *, is_last: bool) -> str:
        reader: Callable[[str], Any]
        if "|" in kind:
            words = sorted(kind.split("|"), key=len, reverse=True)
            pattern, reader = "|".join(r"\n?".join(word) for word in words), _unbroken
        else:
            pattern, reader = _TYPES[kind]
            pattern = pattern.replace("DIGITS", _LAST_DIGITS if is_last else _DIGITS)
        if name == "_":
            return f"(?:{pattern})"
        self._readers[name] = reader
        return f"(?P<{name}>{pattern})"
