"""Pair the steps of two compiles: first those that read the same weight, and then their neighbours.

A step is paired only where there is one candidate on each side. Pairs that the edges contradict are undone.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Iterator

from tilescope.analysis.mapping.steps import OUTPUT, PRODUCT, MathStep, StepGraph, Stored
from tilescope.analysis.mapping.weights import one_to_one, pair_weights, same_size, unique_pairs

_COMMUTATIVE = ("add", "multiply", "maximum")
_DEEPEST_LOOK = 4
"""How many steps back two operands of an addition are followed, to tell them apart."""


class StepPairs:
    def __init__(self, ours: StepGraph, theirs: StepGraph) -> None:
        self._ours, self._theirs = ours, theirs
        self.partner: dict[MathStep, MathStep] = {}
        """In both directions."""
        self.by_weight: set[MathStep] = set()
        """The steps of either side that a weight's name paired."""
        self.contradicted: set[MathStep] = set()
        self.refusal: str | None = None
        """Why the two are not taken for compiles of one model, in which case nothing is paired."""
        self._waiting: deque[MathStep] = deque()
        names = pair_weights(_weight_sizes(ours), _weight_sizes(theirs))
        self._shared_names = {step: _shared(step, names) for step in ours.steps}
        their_names = {name: name for name in names.values()}
        self._shared_names |= {step: _shared(step, their_names) for step in theirs.steps}
        self._activations = _activations(ours) | _activations(theirs)

        self._start_from_weights()
        if not self.by_weight:
            self._start_from_the_ends()
        self._spread()
        self._undo_contradictions()
        self.refusal = self._sizes_differ() if self.by_weight else self._structures_differ()
        if self.refusal:
            self.partner.clear()

    def operands(self, step: MathStep) -> Iterator[tuple[int, int]]:
        """The positions in a step and in its partner of each operand that is the same tensor in both."""
        others = list(enumerate(self.partner[step].operands))
        for index, operand in enumerate(step.operands):
            for at, other in others:
                both_stored = isinstance(operand, Stored) and isinstance(other, Stored)
                is_same = both_stored or (
                    isinstance(operand, MathStep) and self.partner.get(operand) is other
                )
                if is_same and (at == index or step.kind in _COMMUTATIVE):
                    others.remove((at, other))
                    yield index, at
                    break

    def _pair(self, pairs: Iterable[tuple[MathStep, MathStep]], *, by_weight: bool = False) -> None:
        for one, other in pairs:
            if one in self.partner or other in self.partner:
                continue
            if by_weight or same_size(one.weight_tiles, other.weight_tiles):
                self.partner |= {one: other, other: one}
                self._waiting.append(one)
                self.by_weight.update((one, other) if by_weight else ())

    def _start_from_weights(self) -> None:
        def reading(step: MathStep) -> Hashable | None:
            return (step.kind, names) if (names := self._shared_names[step]) else None

        def reading_first(step: MathStep) -> Hashable | None:
            """Where layers share a weight, only the first layer reads it with the model's input."""
            return reading(step) if _is_first(step) else None

        for key in (reading, reading_first):
            self._pair(unique_pairs(self._ours.steps, self._theirs.steps, key), by_weight=True)

    def _start_from_the_ends(self) -> None:
        def at_an_end(step: MathStep) -> Hashable | None:
            return self._outline(step, 0) if step.kind == OUTPUT or _is_first(step) else None

        self._pair(unique_pairs(self._ours.steps, self._theirs.steps, at_an_end))

    def _spread(self) -> None:
        while self._waiting:
            while self._waiting:
                step = self._waiting.popleft()
                self._pair_operands(step, self.partner[step])
                self._pair_readers(step, self.partner[step])
            # A later pair may have taken one of two candidates away, which leaves the other certain.
            for step in [step for step in self._ours.steps if step in self.partner]:
                self._pair_operands(step, self.partner[step])
                self._pair_readers(step, self.partner[step])
            if not self._waiting:
                for step in [step for step in self._ours.steps if step in self.partner]:
                    self._pair_only_readers(step, self.partner[step])
                self._pair_readers_of_inputs()

    def _pair_operands(self, one: MathStep, other: MathStep) -> None:
        if one.kind not in _COMMUTATIVE:
            for left, right in zip(one.operands, other.operands, strict=False):
                self._pair_alike([left], [right])
        else:
            self._pair_alike(one.operands, other.operands)

    def _pair_alike(self, ours: Iterable[MathStep | Stored], theirs: Iterable[MathStep | Stored]) -> None:
        for depth in range(_DEEPEST_LOOK):
            left, right = self._unpaired(ours), self._unpaired(theirs)
            if not (left and right):
                return
            self._pair(unique_pairs(left, right, lambda step: self._outline(step, depth)))  # noqa: B023

    def _pair_readers(self, one: MathStep, other: MathStep) -> None:
        left, right = self._unpaired(self._ours.readers[one]), self._unpaired(self._theirs.readers[other])

        def reads(step: MathStep) -> Hashable | None:
            made = [each for each in step.operands if isinstance(each, MathStep)]
            if not all(each in self.partner for each in made):
                return None
            # Either step of a pair stands for it, so long as both sides choose the same.
            pairs = [min(id(each), id(self.partner[each])) for each in made]
            return self._outline(step, 0), tuple(sorted(pairs) if step.kind in _COMMUTATIVE else pairs)

        self._pair(unique_pairs(left, right, reads))

    def _pair_only_readers(self, one: MathStep, other: MathStep) -> None:
        """Get past a softmax or a norm that the two decompose differently, by one operand of what follows."""
        left, right = self._unpaired(self._ours.readers[one]), self._unpaired(self._theirs.readers[other])

        def reads(step: MathStep) -> Hashable:
            places = tuple(each in (one, other) for each in step.operands)
            return self._outline(step, 0), sum(places) if step.kind in _COMMUTATIVE else places

        def reads_another_pair(step: MathStep) -> bool:
            return any(each in self.partner and each not in (one, other) for each in step.operands)

        # Had both read the same other pair, they would be paired by now.
        found = unique_pairs(left, right, reads)
        self._pair(pair for pair in found if not all(map(reads_another_pair, pair)))

    def _pair_readers_of_inputs(self) -> None:
        """Inputs have other names on each side. Two are the same if the steps of a pair read them."""
        seen = []
        for step in self._ours.steps:
            if step in self.partner:
                left, right = _inputs(step), _inputs(self.partner[step])
                seen += [(left[0], right[0])] if len(left) == len(right) == 1 else []
        inputs = one_to_one(seen)
        theirs = set(self._theirs.steps)

        def reads(step: MathStep) -> Hashable | None:
            names = [name if step in theirs else inputs.get(name) for name in _inputs(step)]
            is_known = _is_first(step) and names and None not in names
            return (self._outline(step, 0), *names) if is_known else None

        self._pair(unique_pairs(self._unpaired(self._ours.steps), self._unpaired(self._theirs.steps), reads))

    def _unpaired(self, steps: Iterable[MathStep | Stored]) -> list[MathStep]:
        return [
            step for step in dict.fromkeys(steps) if isinstance(step, MathStep) and step not in self.partner
        ]

    def _outline(self, step: MathStep, depth: int) -> str:
        """What a step does and to what, with its operands described to this depth."""

        def describe(operand: MathStep | Stored) -> str:
            if isinstance(operand, Stored):
                return "made" if operand in self._activations[step] else "stored"
            return self._outline(operand, depth - 1) if depth else "made"

        operands = list(map(describe, step.operands))
        listed = sorted(operands) if step.kind in _COMMUTATIVE else operands
        return f"{step.kind}{self._shared_names[step]}({','.join(listed)})"

    def _undo_contradictions(self) -> None:
        for step in self._ours.steps:
            if step in self.partner:
                self.contradicted.update(self._in_doubt(step, self.partner[step]))
        for step in list(self.contradicted):
            if other := self.partner.pop(step, None):
                del self.partner[other]
                self.contradicted.add(other)

    def _in_doubt(self, one: MathStep, other: MathStep) -> Iterator[MathStep]:
        """Where a pair's operands are not each other's partners, though they could be."""
        same = list(self.operands(one))
        ours = [each for at, each in enumerate(one.operands) if at not in {index for index, _ in same}]
        theirs = [each for at, each in enumerate(other.operands) if at not in {index for _, index in same}]
        for left, right in zip(ours, theirs, strict=False):
            if isinstance(left, Stored) or isinstance(right, Stored):
                continue
            paired = [each for each in (left, right) if each in self.partner]
            if len(paired) == 2:
                yield from paired
                yield from {one} - self.by_weight
            elif self._outline(left, 0) == self._outline(right, 0):
                # One side takes two such steps in a row, and nothing tells which is the other side's one.
                yield from set(paired) - self.by_weight

    def _sizes_differ(self) -> str | None:
        sized = [step for step in self._ours.steps if step in self.by_weight and step in self.partner]
        sized = [step for step in sized if step.weight_tiles and self.partner[step].weight_tiles]
        differing = [s for s in sized if not same_size(s.weight_tiles, self.partner[s].weight_tiles)]
        if 2 * len(differing) <= len(sized):
            return None
        step = differing[0]
        return (
            f"weights of the same name differ in size: {step.weights[0]} has {step.weight_tiles:,} tiles in "
            f"one and {self.partner[step].weight_tiles:,} in the other"
        )

    def _structures_differ(self) -> str | None:
        """With no name to go by, a part of one model could match any layer of another."""
        steps = [*self._ours.steps, *self._theirs.steps]
        telling = [step for step in steps if step.kind == PRODUCT] or steps
        if all(step in self.partner for step in telling):
            return None
        return "no weight has a name in common, and their ops differ in number, size or order"


def _is_first(step: MathStep) -> bool:
    return all(isinstance(each, Stored) for each in step.operands)


def _inputs(step: MathStep) -> list[str]:
    return [each.queue for each in step.operands if isinstance(each, Stored) and not each.is_weight]


def _activations(graph: StepGraph) -> dict[MathStep, frozenset[Stored]]:
    """For each step, its graph's inputs that a matmul takes as activations.

    The other side may make such a tensor on the device, as when only one leaves the embeddings to the host.
    """
    firsts = (step.operands[0] for step in graph.steps if step.kind == PRODUCT)
    inputs = frozenset(each for each in firsts if isinstance(each, Stored) and not each.is_weight)
    return dict.fromkeys(graph.steps, inputs)


def _weight_sizes(graph: StepGraph) -> dict[str, int | None]:
    """A bias or a gain has its own size, and a convolution's weight none."""
    return {
        each.name: step.weight_tiles if step.kind == PRODUCT else each.tiles
        for step in graph.steps
        for each in step.stored
        if each.is_weight
    }


def _shared(step: MathStep, names: dict[str, str]) -> tuple[str, ...]:
    return tuple(names[name] for name in step.weights if name in names)
