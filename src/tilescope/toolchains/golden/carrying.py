"""Carry a golden run's per-op overrides over to the ops of a real netlist."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tilescope import wording
from tilescope.analysis.mapping.ops import OpMapping
from tilescope.analysis.mapping.steps import PRODUCT, SUM, MathStep

Fields = dict[str, Any]
_MULTIPLYING = (PRODUCT, SUM, "multiply")


class Carried:
    """What each real op is to be given. It gets a value only if all of our ops whose work it does agree."""

    def __init__(self, overridden: Mapping[str, Fields], mapping: OpMapping) -> None:
        self._overridden, self._mapping = overridden, mapping
        self.ops: dict[str, Fields] = defaultdict(dict)
        """By real name. `weight_format` is a dictionary by operand."""
        self.weights: dict[str, str] = {}
        """The formats of weights that are better set by their own names than through their readers."""
        self.targets: dict[tuple[str, str], list[str]] = defaultdict(list)
        """For an op of ours and a field, the real ops or weights that got it."""
        self._obstacles: dict[tuple[str, str], str] = {}
        for name in mapping.theirs.graph.ops:
            self._carry_precision(name)
            self._carry_weights(name)
        for name, fields in overridden.items():
            self._check_weights(name)
            if "grid" in fields:
                self._carry_grid(name)
            if fields.get("epoch_break"):
                self._carry_epoch_break(name)

    def why_not(self, op: str, field: str) -> str | None:
        """None if the override reached every real op that it is about."""
        side = self._mapping.ours
        if (op, field) in self._obstacles or self.targets.get((op, field)):
            return self._obstacles.get((op, field))
        if not (found := side.counterparts(op)):
            return side.why_unmapped(op)
        return f"there it is only a part of {wording.some_of(found)}, with no such setting of its own"

    def _carry_precision(self, name: str) -> None:
        side = self._mapping.theirs
        steps = side.graph.steps_of[name]
        # A matmul's bias and activation have no say in its fidelity and dest.
        deciding = steps if side.graph.ops[name].fused else steps[:1]
        multiplying = [step for step in deciding if step.kind in _MULTIPLYING]
        self._give(name, "fidelity", self._ours(name, multiplying or deciding))
        self._give(name, "fp32_dest", self._ours(name, deciding))
        writers = self._ours(name, steps[-1:])
        if steps:
            result, our_steps = self._mapping.steps.partner.get(steps[-1]), self._mapping.ours.graph.steps_of
            writers = [op for op in writers if our_steps[op][-1] is result]
        self._give(name, "out_format", writers)

    def _ours(self, name: str, steps: list[MathStep]) -> list[str]:
        """With no steps, it is an op that only moves data."""
        return self._mapping.theirs.counterparts(name, steps or None)

    def _agreed(self, name: str, field: str, ours: list[str]) -> Any:
        """The value that all these ops of ours have for the real op `name`, or None."""
        values = {self._overridden.get(op, {}).get(field) for op in ours}
        if len(values) > 1:
            obstacle = f"{name} does the work of {wording.some_of(ours)}, which differ in this"
            self._obstacles.update({(op, field): obstacle for op in ours})
            return None
        value = next(iter(values), None)
        for op in ours if value is not None else ():
            self.targets[op, field].append(name)
        return value

    def _give(self, name: str, field: str, ours: list[str]) -> None:
        if (value := self._agreed(name, field, ours)) is not None:
            self.ops[name][field] = value

    def _carry_weights(self, name: str) -> None:
        side = self._mapping.theirs
        op = side.graph.ops[name]
        sources = [operand.source for operand in op.inputs]
        is_matmul = not op.fused and any(step.kind == PRODUCT for step in side.graph.steps_of[name])
        for step in side.graph.steps_of[name]:
            partner = self._mapping.steps.partner.get(step)
            if partner is None or not partner.weights:
                continue
            # Folded into a constant, a weight is no longer marked as one.
            held = [each for each in step.stored if each.is_weight] or step.stored[-1:]
            if (value := self._agreed(name, "weight_format", self._ours(name, [step]))) is None:
                continue
            for queue in (each.queue for each in held):
                if is_matmul and queue in sources:
                    self.ops[name].setdefault("weight_format", {})[sources.index(queue)] = value
                elif len(step.ops) == 1:
                    self.weights[queue] = value

    def _check_weights(self, op: str) -> None:
        """An op's other weights may have been carried, which must not hide one that was not."""
        for step in self._mapping.ours.graph.steps_of[op]:
            if step.weights and step not in self._mapping.steps.partner:
                self._obstacles[op, "weight_format"] = f"no op there is known to read {step.weights[0]}"

    def _carry_grid(self, op: str) -> None:
        ours, theirs = self._mapping.ours, self._mapping.theirs
        name = ours.pairs.get(op)
        if name and ours.graph.ops[op].shape.tiles == theirs.graph.ops[name].shape.tiles:
            self._give(name, "grid", [op])
        elif found := ours.counterparts(op):
            differs = "has another size" if name else "does other work"
            self._obstacles[op, "grid"] = f"{name or found[0]} {differs}, so the grid may not be legal for it"

    def _carry_epoch_break(self, op: str) -> None:
        ours, theirs = self._mapping.ours, self._mapping.theirs
        first = [step for step in ours.graph.steps_of[op] if step in self._mapping.steps.partner][:1]
        for name in ours.counterparts(op, first or None)[:1]:
            if op in theirs.counterparts(name)[:1]:
                self._give(name, "epoch_break", [op])
