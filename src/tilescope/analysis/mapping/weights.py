"""Pair the weights of two compiles by name. Front ends spell names differently, and add prefixes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")
Words = tuple[str, ...]

_MOST_PADDING = 1.5
"""Padding makes a weight larger by at most this factor, in tiles."""


def same_size(tiles: int | None, other: int | None) -> bool:
    """An unknown size agrees with any."""
    return not (tiles and other) or max(tiles, other) <= _MOST_PADDING * min(tiles, other)


def unique_pairs(
    ours: Iterable[T], theirs: Iterable[T], key: Callable[[T], Hashable | None]
) -> list[tuple[T, T]]:
    """The pairs that share a key which nothing else on either side has. A key of None pairs nothing."""
    groups: dict[Hashable, tuple[list[T], list[T]]] = defaultdict(lambda: ([], []))
    for side, items in enumerate((ours, theirs)):
        for item in items:
            if (found := key(item)) is not None:
                groups[found][side].append(item)
    return [(left[0], right[0]) for left, right in groups.values() if len(left) == len(right) == 1]


def one_to_one(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Without the pairs in which either name has another partner too."""
    lefts, rights = defaultdict(set), defaultdict(set)
    for one, other in pairs:
        lefts[other].add(one)
        rights[one].add(other)
    return {one: other for one, other in pairs if len(lefts[other]) == len(rights[one]) == 1}


def pair_weights(ours: Mapping[str, int | None], theirs: Mapping[str, int | None]) -> dict[str, str]:
    """Given each weight's size in tiles, their name for each of ours that they have too.

    Names that are not the same must fit no other weight, and the sizes must agree.
    """
    pairs = dict(unique_pairs(ours, theirs, _words))
    for find in (_by_ending, _by_layer_and_role):
        taken = set(pairs.values())
        left, right = ([name for name in ours if name not in pairs], [n for n in theirs if n not in taken])
        pairs |= {one: other for one, other in find(left, right) if same_size(ours[one], theirs[other])}
    return pairs


def _words(name: str) -> Words:
    return tuple(re.findall(r"[a-z]+|\d+", name.lower()))


def _numbers(words: Words) -> Words:
    return tuple(word for word in words if word.isdigit())


def _by_ending(ours: list[str], theirs: list[str]) -> list[tuple[str, str]]:
    """As `bert.encoder.layer.0.output.bias` and `layer.0.output.bias`. A prefix holds no layer's number."""
    found = [*_endings(ours, theirs), *((one, other) for other, one in _endings(theirs, ours))]
    return list(one_to_one(found).items())


def _endings(longer: list[str], shorter: list[str]) -> Iterable[tuple[str, str]]:
    by_words = {_words(name): name for name in shorter}
    for name in longer:
        words = _words(name)
        for start in range(1, len(words) - 1):
            if words[start:] in by_words and not _numbers(words[:start]):
                yield name, by_words[words[start:]]


def _by_layer_and_role(ours: list[str], theirs: list[str]) -> list[tuple[str, str]]:
    """As `layer.0.attention.self.key.weight` and `layer.0.key.weight`: one has all the other's words."""

    def key(name: str) -> Hashable | None:
        words = _words(name)
        return (_numbers(words), words[-2:]) if _numbers(words) else None

    def is_within(name: str, other: str) -> bool:
        return set(_words(name)) <= set(_words(other))

    pairs = unique_pairs(ours, theirs, key)
    return [(one, other) for one, other in pairs if is_within(one, other) or is_within(other, one)]
