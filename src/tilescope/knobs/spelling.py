"""Finding the name or value that someone meant."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


def nearest(text: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The candidate most like `text`, whatever the letter case and padding."""
    by_fold = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(text.strip().lower()[:200], by_fold, n=1, cutoff=cutoff)
    return by_fold[matches[0]] if matches else None


def either(words: Iterable[str]) -> str:
    """`a, b or c`."""
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last
