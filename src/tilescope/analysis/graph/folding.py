"""Fold a graph's ops into a tree, and find what is in sight when some of its folds are open."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tilescope.errors import InputError
from tilescope.model.graph import GraphOp
from tilescope.wording import listing

Path = list[tuple[str, str]]
"""From the outermost fold in: each one's name, which is unique, and its label."""

_MOST_CHILDREN = 48
_RUN_LENGTH = 20
_FEW_OPS = 24
"""A graph of no more than this starts with every fold open."""
_ENOUGH_BOXES = 8
_NEARLY = 0.8


@dataclass(frozen=True, eq=False)
class Leaf:
    op: GraphOp
    label: str = ""
    """That of the fold which held nothing else."""

    @property
    def name(self) -> str:
        return self.op.key

    @property
    def ops(self) -> list[GraphOp]:
        return [self.op]


@dataclass(eq=False)
class Fold:
    name: str
    label: str
    children: list[Fold | Leaf] = field(default_factory=list)

    @cached_property
    def ops(self) -> list[GraphOp]:
        return [op for child in self.children for op in child.ops]

    def folds(self) -> Iterator[Fold]:
        """All that lie inside it, each before its own."""
        for child in self.children:
            if isinstance(child, Fold):
                yield child
                yield from child.folds()


Box = Fold | Leaf


def _by_module(op: GraphOp) -> Path:
    steps = op.module.split(".") if op.module else []
    return [(".".join(steps[: at + 1]), step) for at, step in enumerate(steps)]


def _by_source(op: GraphOp) -> Path:
    file = op.source.rpartition(":")[0]
    return [(file, file), (op.source, op.source)] if file else []


def _by_epoch(op: GraphOp) -> Path:
    return [] if op.epoch is None else [(f"epoch {op.epoch}",) * 2]


_WAYS: dict[str, Callable[[GraphOp], Path]] = {
    "module": _by_module,
    "source": _by_source,
    "epoch": _by_epoch,
    "order": lambda op: [],
}


def ways_to_fold(ops: Sequence[GraphOp]) -> list[str]:
    """Those that tell some of these ops apart, the most telling first. The last is always `order`."""
    telling = (way for way, path_of in _WAYS.items() if len({tuple(path_of(op)) for op in ops}) > 1)
    return [*telling, "order"]


def fold(ops: Sequence[GraphOp], way: str | None = None) -> Fold:
    """The whole graph as one fold. Any fold with too many children has them in runs."""
    ways = ways_to_fold(ops)
    if way not in (None, *ways):
        raise InputError(f"These ops cannot be folded by {way}. Choose {listing(ways, 'or')}.")
    path_of, root = _WAYS[way or ways[0]], Fold("", "")
    folds: dict[str, Fold] = {}
    for op in ops:
        parent = root
        for name, label in path_of(op):
            if name not in folds:
                folds[name] = Fold(
                    name, f"{parent.label}.{label}".lstrip(".") if label.isdecimal() else label
                )
                parent.children.append(folds[name])
            parent = folds[name]
        parent.children.append(Leaf(op))
    root.children = _in_runs(root, [_tidied(child) for child in root.children])
    return root


def _tidied(box: Box) -> Box:
    """A fold around one thing would only cost a click."""
    if isinstance(box, Leaf):
        return box
    children = [_tidied(child) for child in box.children]
    if len(children) > 1:
        return Fold(box.name, box.label, _in_runs(box, children))
    [only] = children
    label = only.label if only.label.startswith((f"{box.label}.", f"{box.label}:")) else ""
    label = label or ".".join(filter(None, (box.label, only.label)))
    return Leaf(only.op, label) if isinstance(only, Leaf) else Fold(only.name, label, only.children)


def _in_runs(parent: Fold, children: list[Box]) -> list[Box]:
    noun = "ops" if all(isinstance(child, Leaf) for child in children) else "parts"
    total, length = len(children), 1
    while len(children) > _MOST_CHILDREN:
        length *= _RUN_LENGTH
        runs: list[Box] = []
        for number, start in enumerate(range(0, len(children), _RUN_LENGTH)):
            members = children[start : start + _RUN_LENGTH]
            label = f"{noun} {number * length + 1:,}–{min((number + 1) * length, total):,}"
            runs.append(
                Fold(f"{parent.name} {label}".lstrip(), label, members) if members[1:] else members[0]
            )
        children = runs
    return children


def first_opened(root: Fold) -> frozenset[str]:
    """Open the largest folds, until there is enough in sight and none holds nearly all of the model."""
    if len(root.ops) <= _FEW_OPS:
        return frozenset(each.name for each in root.folds())
    opened: set[str] = set()
    while True:
        boxes = in_sight(root, opened)
        largest = max(len(box.ops) for box in boxes)
        if len(boxes) >= _ENOUGH_BOXES and largest <= _NEARLY * len(root.ops):
            return frozenset(opened)
        # Layers differ by an op or two, and the first of them is the one to show.
        opened.add(next(box.name for box in boxes if len(box.ops) >= _NEARLY * largest))


def in_sight(parent: Fold, opened: Collection[str]) -> list[Box]:
    """The ops and closed folds that are drawn."""
    boxes: list[Box] = []
    for child in parent.children:
        boxes += in_sight(child, opened) if isinstance(child, Fold) and child.name in opened else [child]
    return boxes


def folds_around(root: Fold, keys: Collection[str]) -> set[str]:
    """The folds to open in order to see these ops."""
    return {each.name for each in root.folds() if any(op.key in keys for op in each.ops)}


def links(boxes: Sequence[Box]) -> list[tuple[Box, Box]]:
    """From producer to consumer, once for each pair of boxes that any tensor passes between."""
    box_of = {op.key: box for box in boxes for op in box.ops}
    pairs = ((box_of.get(source), box) for box in boxes for op in box.ops for source in op.inputs)
    return list(dict.fromkeys((source, box) for source, box in pairs if source and source is not box))
