"""Recognise a fused op in another compile. Its number, as in `_fused_op_8`, changes whenever fusing does."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable

import pandas as pd

_NUMBERED = re.compile(r"_fused_op_\d+")


class FusedOps:
    """The fused ops of one op table, in the order of their numbers."""

    def __init__(self, ops: pd.DataFrame) -> None:
        self._ops = ops
        listed = {name: parts for name, parts in tuple_cells(ops, "part_names") if parts}
        self.parts = {name: listed[name] for name in sorted(listed, key=lambda name: (len(name), name))}
        self._types = dict(tuple_cells(ops, "part_types"))
        uses = Counter(self.parts.values())
        self.own_parts = {name: parts for name, parts in self.parts.items() if uses[parts] == 1}
        """A netlist defines ops that are alike once, under the part names of the first. They are left out."""
        self.has_types = all(self._types.get(name) for name in listed)

    def by_parts(self) -> dict[Hashable, list[str]]:
        found = defaultdict(list)
        for name, parts in self.parts.items():
            found[frozenset(parts)].append(name)
        return dict(found.items())

    def by_neighbour(self, *, with_types: bool) -> dict[Hashable, list[str]]:
        """The key is what an op's parts are, with the name of one producer or consumer that is not fused."""

        def kind(name: str) -> Hashable:
            return self._types[name] if with_types else len(self.parts[name])

        found = defaultdict(list)
        for consumer, producers in tuple_cells(self._ops, "inputs"):
            for producer in dict.fromkeys(producers):
                if consumer in self.parts and not _NUMBERED.search(producer):
                    found[kind(consumer), "reads", producer].append(consumer)
                if producer in self.parts and not _NUMBERED.search(consumer):
                    found[kind(producer), "feeds", consumer].append(producer)
        return {key: names for key, names in found.items() if len(names) == 1}


def earlier_names(before: pd.DataFrame, after: pd.DataFrame) -> dict[str, str]:
    """For each op of `after` that `before` has too, its name there.

    Fused ops are the same if their parts are. A nop that is named after fused ops follows their numbers.
    """
    old, new = FusedOps(before), FusedOps(after)
    known = set(before["name"])
    if not (old.parts and new.parts):
        return {name: name for name in after["name"] if name in known}
    fused = _pair(old, new)
    found: dict[str, str] = {}
    for name in after["name"]:
        if name in new.parts:
            earlier = fused.get(name)
        elif all(each in fused for each in _NUMBERED.findall(name)):
            earlier = _NUMBERED.sub(lambda numbered: fused[numbered[0]], name)
        else:
            continue
        if earlier is not None and earlier in known:
            found[name] = earlier
    return found


def may_be_renumbered(before: pd.DataFrame, after: pd.DataFrame) -> bool:
    """Whether the two have different numbers of fused ops, and no parts to pair them by."""
    counts = {int(ops["name"].astype(str).str.fullmatch(_NUMBERED.pattern).sum()) for ops in (before, after)}
    return len(counts) == 2 and 0 not in counts and not (FusedOps(before).parts and FusedOps(after).parts)


def tuple_cells(ops: pd.DataFrame, column: str) -> list[tuple[str, tuple[str, ...]]]:
    """Each op's name with its cell, where that holds a tuple."""
    cells = zip(ops["name"], ops[column], strict=True) if column in ops else ()
    return [(name, cell) for name, cell in cells if isinstance(cell, tuple)]


def _pair(old: FusedOps, new: FusedOps) -> dict[str, str]:
    lookups = [(old.by_parts(), new.by_parts())]
    if old.own_parts != old.parts or new.own_parts != new.parts:
        with_types = old.has_types and new.has_types
        lookups.insert(0, (old.by_neighbour(with_types=with_types), new.by_neighbour(with_types=with_types)))
    pairs: dict[str, str] = {}
    taken: set[str] = set()
    for earlier, later in lookups:
        for key, names in later.items():
            if len(earlier.get(key, ())) != len(names):
                continue
            for name, name_before in zip(names, earlier[key], strict=True):
                if name not in pairs and name_before not in taken:
                    pairs[name] = name_before
                    taken.add(name_before)
    return pairs
