"""What one stage of a compile did to the graph, and which later ops do the work of an earlier one."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tilescope import wording
from tilescope.model.graph import GraphOp

ADDED, CHANGED, REMOVED = "added", "changed", "removed"
_COMPARED = {
    "type": "type",
    "shape": "shape",
    "epilogue": "epilogue",
    "out_format": "output",
    "weight_format": "weights",
    "fidelity": "fidelity",
    "grid": "grid",
    "epoch": "epoch",
}
_DECISIONS = {"fidelity": "given formats and a fidelity", "grid": "placed"}


class OpChange(NamedTuple):
    op: GraphOp
    change: str
    detail: str
    related: tuple[str, ...] = ()
    """The keys of the ops that it was made from, or that it went into."""

    @property
    def sentence(self) -> str:
        return self.detail if self.change == CHANGED else f"{self.change} {self.detail}".strip()


def successors(before: Sequence[GraphOp], after: Sequence[GraphOp]) -> dict[str, list[str]]:
    """For each earlier op, the later ones that do its work: itself, a fused op, or what it was split into."""
    later = {op.key for op in after}
    by_name: dict[str, list[str]] = defaultdict(list)
    by_origin: dict[str, list[str]] = defaultdict(list)
    for op in after:
        # Both compilers name the steps of a decomposed op by adding to its name, after a dot.
        for name in {prefix for each in (op.key, *op.parts) for prefix in _prefixes(each)}:
            by_name[name].append(op.key)
        for origin in op.origin:
            by_origin[origin].append(op.key)

    def of(op: GraphOp) -> list[str]:
        if op.key in later:
            return [op.key]
        named = by_name.get(op.key, [])
        related = list(dict.fromkeys(key for origin in op.origin for key in by_origin.get(origin, ())))
        # An op of the framework is known by its origin. The steps of one share theirs, so names tell more.
        return (related or named) if op.key in op.origin else (named or related)

    return {op.key: of(op) for op in before}


def _prefixes(name: str) -> list[str]:
    steps = name.split(".")
    return [".".join(steps[: end + 1]) for end in range(len(steps))]


def changes(before: Sequence[GraphOp], after: Sequence[GraphOp]) -> list[OpChange]:
    """The added and changed ops in the order of the graph, and then the removed ones."""
    earlier, later = {op.key: op for op in before}, {op.key: op for op in after}
    went_into = {key: found for key, found in successors(before, after).items() if key not in later}
    made_from: dict[str, list[str]] = defaultdict(list)
    for key, found in went_into.items():
        for successor in found:
            made_from[successor].append(key)
    kept = earlier.keys() & later.keys()
    read_before, read_after = _kept_producers(before, kept), _kept_producers(after, kept)
    rows = []
    for op in after:
        sources = tuple(made_from[op.key])
        if op.key not in kept:
            rows.append(OpChange(op, ADDED, f"from {wording.some_of(sources)}" if sources else "", sources))
            continue
        details = _differences(earlier[op.key], op)
        if sources:
            details.append(f"took in {wording.some_of(sources)}")
        if read_before[op.key] != read_after[op.key]:
            details.append(f"now reads {wording.some_of(op.inputs) or 'no op'}")
        if details:
            rows.append(OpChange(op, CHANGED, "; ".join(details), sources))
    for key, found in went_into.items():
        detail = f"into {wording.some_of(found)}" if found else ""
        rows.append(OpChange(earlier[key], REMOVED, detail, tuple(found)))
    return rows


def _kept_producers(ops: Sequence[GraphOp], kept: Collection[str]) -> dict[str, frozenset[str]]:
    """For each op, its nearest producers among the `kept`. An op is no different for a new neighbour."""
    found: dict[str, frozenset[str]] = {}
    for op in ops:
        reached = ([source] if source in kept else found.get(source, ()) for source in op.inputs)
        found[op.key] = frozenset().union(*reached)
    return found


def _differences(before: GraphOp, after: GraphOp) -> list[str]:
    """What only one side states has been decided, not changed."""
    details = []
    for field, title in _COMPARED.items():
        old, new = (_written(getattr(op, field)) for op in (before, after))
        if None not in (old, new) and old != new:
            details.append(f"{title} {old} → {new}")
    return details


def _written(value: object) -> str | None:
    if isinstance(value, tuple):  # Lowering gives every tensor the same number of axes.
        first = next((at for at, size in enumerate(value) if size != 1), len(value))
        return wording.shape(value[first:] or (1,))
    return None if value is None else str(value) or "none"


def summary(before: Sequence[GraphOp], after: Sequence[GraphOp], rows: Sequence[OpChange]) -> str:
    """`62 → 53 ops: 9 added, 12 changed, 18 removed, 53 placed`."""
    counts: Mapping[str, int] = Counter(row.change for row in rows)
    facts = [f"{counts[kind]:,} {kind}" for kind in (ADDED, CHANGED, REMOVED) if counts[kind]]
    for field, words in _DECISIONS.items():
        had, has = (sum(getattr(op, field) is not None for op in ops) for ops in (before, after))
        if has and not had:
            facts.append(f"{has:,} {words}")
    start = f"{len(before):,} → " if len(before) != len(after) else ""
    return f"{start}{wording.count(len(after), 'op')}: {', '.join(facts) or 'none changed'}"
