"""The last exception in a program's output, as Python, pytest or the C++ runtime prints it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tilescope.io.text import read_tail, without_colours

MAX_MESSAGE = 600
_TAIL_BYTES = 4 * 2**20
_TRACEBACK = "Traceback (most recent call last):"
_MARKS = (_TRACEBACK, "\nE  ", "mE  ", "what():")
_ONE_LINE = re.compile(r"E +[\w.]+(?:Error|Exception)\b| +what\(\): ")


class Raised(NamedTuple):
    exception: str
    """Its first line."""
    before: list[str]
    after: list[str]

    def __str__(self) -> str:
        # TT_FATAL and TT_THROW name only a source line at first, and give their reason under `info:`.
        reason = self.after[1:2] if self.after and self.after[0].strip() == "info:" else []
        return " - ".join([self.exception, *map(str.strip, reason)])[:MAX_MESSAGE]


def last_raised(path: Path) -> Raised | None:
    text = read_tail(path, _TAIL_BYTES)
    if not any(mark in text for mark in _MARKS):
        return None
    lines = [line.rstrip() for line in without_colours(text).split("\n")]
    at = _last_exception(lines)
    if at is None:
        return None
    lines = [re.sub(r"^E {3}", "", line) for line in lines]
    return Raised(lines[at].strip().removeprefix("what():").strip(), lines[:at], lines[at + 1 :])


def _last_exception(lines: Sequence[str]) -> int | None:
    for start in reversed(range(len(lines))):
        if lines[start].endswith(_TRACEBACK):
            return next((at for at in range(start + 1, len(lines)) if lines[at][:1].strip()), None)
        if _ONE_LINE.match(lines[start]):
            return start
    return None
