"""Which ops of one netlist are which in another, and why the rest are none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from tilescope import wording
from tilescope.analysis.mapping.pairing import StepPairs
from tilescope.analysis.mapping.steps import Carrier, MathStep, StepGraph, forward_ops, source_name, weight_of
from tilescope.analysis.mapping.weights import one_to_one
from tilescope.netlist import Netlist

BY_WEIGHT, BY_STRUCTURE = "weight", "structure"


def named_alike(one: Netlist, other: Netlist) -> bool:
    """Whether an op's name can be trusted to mean the same in both, as far as the weights tell."""
    first, second = (
        {(source_name(name), weight) for name, op in forward_ops(n).items() if (weight := weight_of(op, n))}
        for n in (one, other)
    )
    for column in (0, 1):
        if {each[column] for each in first - second} & {each[column] for each in second - first}:
            return False
    return bool(first & second) or not (first and second)


class MappedSide:
    """One netlist's ops, and where each is in the other."""

    def __init__(self, graph: StepGraph, steps: StepPairs, pairs: dict[str, str]) -> None:
        self.graph, self._steps = graph, steps
        self.pairs = pairs
        """For each op that is one op in the other netlist too, its name there."""

    def counterparts(self, op: str, steps: list[MathStep] | None = None) -> list[str]:
        """The other side's ops that do this op's work, or the work of these of its steps."""
        found = []
        for step in self.graph.steps_of.get(op, []) if steps is None else steps:
            holders = self._steps.partner[step].ops if step in self._steps.partner else []
            # Of a convolution that both sides split alike, a piece stands for one piece.
            found += [self.pairs[op]] if self.pairs.get(op) in holders else holders
        is_carrier = steps is None and not found and op in self.pairs
        return [self.pairs[op]] if is_carrier else list(dict.fromkeys(found))

    def evidence(self, op: str) -> str | None:
        if not self.counterparts(op):
            return None
        return BY_WEIGHT if self._steps.by_weight.intersection(self.graph.steps_of[op]) else BY_STRUCTURE

    def why_unmapped(self, op: str) -> str:
        """For an op with no counterparts."""
        steps = self.graph.steps_of.get(op)
        if self._steps.refusal:
            return "the two seem to be different models"
        if op not in self.graph.ops:
            return "it is not in the forward pass on the device"
        if not steps:
            return "it only moves data, and the other compile does that differently"
        if self._steps.contradicted.intersection(steps):
            return "its neighbours disagree about which op it is"
        if weights := [name for step in steps for name in step.weights]:
            return f"no op there is known to read {weights[0]}"
        return "no single op there does the same between the same neighbours"


class OpMapping:
    """The ops of `ours` in `theirs`, and the other way round. No op's name is taken as evidence."""

    def __init__(self, ours: Netlist, theirs: Netlist) -> None:
        self._graphs = StepGraph(ours), StepGraph(theirs)
        self.steps = StepPairs(*self._graphs)
        pairs = one_to_one([*self._same_work(), *self._same_carriers()])
        self.ours = MappedSide(self._graphs[0], self.steps, pairs)
        self.theirs = MappedSide(self._graphs[1], self.steps, {other: one for one, other in pairs.items()})

    @property
    def warnings(self) -> list[str]:
        if self.steps.refusal:
            return [f"No op is paired, since the two seem to be different models: {self.steps.refusal}."]
        found = []
        if not self.steps.by_weight:
            found.append("No weight has a name in common, so ops are paired by structure and size alone.")
        doubted = [op for step in self._graphs[0].steps if step in self.steps.contradicted for op in step.ops]
        if doubted:
            names = wording.some_of(list(dict.fromkeys(doubted)))
            found.append(
                f"The two compiles connect their ops differently around {names}. Check the pairs there."
            )
        return found

    def table(self) -> pd.DataFrame:
        """A row for each of our ops: `name`, its `counterparts`, what it was found `by`, or `why_not`."""
        side = self.ours
        rows = [
            (op.name, tuple(found), side.evidence(op.name), None if found else side.why_unmapped(op.name))
            for op in side.graph.netlist.ops()
            for found in [side.counterparts(op.name)]
        ]
        return pd.DataFrame(rows, columns=["name", "counterparts", "by", "why_not"], dtype=object)

    def _paired_steps(self) -> Iterator[tuple[MathStep, MathStep]]:
        """Without the convolutions that the two sides split into different numbers of pieces."""
        for step in self._graphs[0].steps:
            if (other := self.steps.partner.get(step)) and len(step.ops) == len(other.ops):
                yield step, other

    def _same_work(self) -> Iterator[tuple[str, str]]:
        ours, theirs = self._graphs
        for step, other in self._paired_steps():
            for one, partner in zip(step.ops, other.ops, strict=True):
                are_main = ours.main_step(one) is step and theirs.main_step(partner) is other
                is_grouped = _is_group(ours, one) or _is_group(theirs, partner)
                if are_main and (not is_grouped or self._hold_the_same(one, partner)):
                    yield one, partner

    def _hold_the_same(self, one: str, other: str) -> bool:
        """Whether neither op has a step that the other side takes in some other op."""
        ours, theirs = self._graphs
        partner = self.steps.partner
        sides = (ours.steps_of[one], other), (theirs.steps_of[other], one)
        return all(op in partner[step].ops for steps, op in sides for step in steps if step in partner)

    def _same_carriers(self) -> Iterator[tuple[str, str]]:
        """Nops and sparse matmuls are the same if as many of them lie on the same edge."""
        ours, theirs = self._graphs
        for step, other in self._paired_steps():
            for index, at in self.steps.operands(step):
                left, right = _by_role(step.carriers[index], ours), _by_role(other.carriers[at], theirs)
                for role, names in left.items():
                    if len(names) == len(right[role]):
                        yield from zip(names, right[role], strict=True)


def _is_group(graph: StepGraph, op: str) -> bool:
    return graph.ops[op].fused is not None and len(graph.steps_of[op]) > 1


def _by_role(carriers: list[Carrier], graph: StepGraph) -> dict[str, list[str]]:
    found = defaultdict(list)
    for role, op in carriers:
        if not graph.steps_of.get(op):
            found[role].append(op)
    return found
