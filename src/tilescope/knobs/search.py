"""Searching catalogues by words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilescope.knobs.catalogue import Knob


def search(knobs: Iterable[Knob], words: Sequence[str]) -> list[Knob]:
    """The knobs that mention every word, in any letter case. Those with all the words in their name lead."""
    wanted = [word.lower() for text in words for word in text.split()]

    def mentions(*texts: str) -> bool:
        return all(word in " ".join(texts).lower() for word in wanted)

    found = [
        k for k in knobs if mentions(k.name, k.group, k.help, *k.choices, *k.options, *k.options.values())
    ]
    return sorted(found, key=lambda knob: not mentions(knob.name))
