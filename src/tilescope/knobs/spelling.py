"""Finding the name or value that someone meant."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

# Other stacks' names for data formats. By letters alone, bfloat16 is nearest to the wrong one, Float16.
_SYNONYMS = {
    "bfloat16": "float16_b",
    "bf16": "float16_b",
    "fp16_b": "float16_b",
    "fp16": "float16",
    "fp32": "float32",
    "bfloat8_b": "bfp8_b",
    "bfloat4_b": "bfp4_b",
}


def nearest(text: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The candidate most like `text`, whatever the letter case and padding."""
    by_fold = {candidate.lower(): candidate for candidate in candidates}
    word = text.strip().lower()[:200]
    if _SYNONYMS.get(word) in by_fold:
        return by_fold[_SYNONYMS[word]]
    matches = difflib.get_close_matches(word, by_fold, n=1, cutoff=cutoff)
    return by_fold[matches[0]] if matches else None


def either(words: Iterable[str]) -> str:
    """`a, b or c`."""
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last
