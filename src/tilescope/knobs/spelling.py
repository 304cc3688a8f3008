"""Finding the name or value that someone meant."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from tilescope.chips.formats import format_name


def nearest(text: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The candidate most like `text`, whatever the letter case and padding."""
    by_fold = {candidate.lower(): candidate for candidate in candidates}
    word = text.strip().lower()[:200]
    # By letters alone, another stack's bfloat16 would be nearest to the wrong format, Float16.
    if (same_format := format_name(word).lower()) in by_fold:
        return by_fold[same_format]
    matches = difflib.get_close_matches(word, by_fold, n=1, cutoff=cutoff)
    return by_fold[matches[0]] if matches else None
