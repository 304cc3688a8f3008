"""Propagation steps in order, and how each tensor came by its sharding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from tilescope.errors import InputError
from tilescope.readers.nvfuser.steps import SHARDING, ScheduleStep
from tilescope.readers.nvfuser.tensors import TensorView

MESH, TRANSFORMS = "device mesh", "loop transforms"
_NAMED_TENSORS = 6


@dataclass(frozen=True)
class Trail:
    """How one aspect reached a tensor: a parallel type, its mesh, or its loop transforms."""

    aspect: str
    tensors: tuple[str, ...]
    """From the one that had it with no step to explain it, to the one asked about."""
    steps: tuple[int, ...]
    """The numbers of the steps between them."""
    confirmed: bool
    """False where a step could have carried it, but the log never shows the tensor again."""

    def __str__(self) -> str:
        *before, name = self.tensors
        if not before:
            return f"{name} has its {self.aspect} from no step in this log: it was set directly, or earlier."
        verb = "got" if self.confirmed else "may have got"
        between = before[1:]
        if len(between) > _NAMED_TENSORS:
            between = [f"{len(between) - _NAMED_TENSORS + 1:,} others", *between[1 - _NAMED_TENSORS :]]
        through = f", through {', '.join(between)}" if between else ""
        return f"{name} {verb} its {self.aspect} from {before[0]}{through}."


@dataclass
class Fusion:
    """A stretch of the log within which a name means one tensor."""

    number: int
    steps: dict[int, ScheduleStep] = field(default_factory=dict)
    tensors: dict[str, TensorView] = field(default_factory=dict)
    """Each as it was last printed."""
    passed_on: dict[int, dict[str, bool]] = field(default_factory=dict)
    """By step: what it gave its target, and whether a later line confirms that."""
    _steps_by_target: dict[str, list[int]] = field(default_factory=dict)

    def add(self, number: int, step: ScheduleStep) -> None:
        for tensor in (step.source, step.target):
            self._see(tensor)
        self.steps[number] = step
        self._steps_by_target.setdefault(step.target.name, []).append(number)
        self.passed_on[number] = dict.fromkeys(_candidates(step), False)
        if step.result is not None:
            self.passed_on[number] = dict.fromkeys([TRANSFORMS, *_gained(step.target, step.result)], True)
            self.tensors[step.result.name] = step.result

    def _see(self, tensor: TensorView) -> None:
        """A sharding line comes before its work, so the outcome shows when the target is next printed."""
        self.tensors[tensor.name] = tensor
        for number in self._steps_by_target.get(tensor.name, [])[-1:]:
            gained = _gained(self.steps[number].target, tensor)
            self.passed_on[number] = {
                aspect: True for aspect, sure in self.passed_on[number].items() if sure or aspect in gained
            }

    def is_contradicted_by(self, tensor: TensorView) -> bool:
        """Within a fusion a tensor keeps its type and mesh, and new axes get higher numbers."""
        known = self.tensors.get(tensor.name)
        return known is not None and (
            known.dtype != tensor.dtype
            or (known.mesh is not None and tensor.mesh is None)
            or _newest_axis(tensor) < _newest_axis(known)
        )

    def explain(self, name: str) -> list[Trail]:
        """Where each part of a tensor's sharding, and its loop transforms, came from."""
        if name not in self.tensors:
            raise InputError(f"Fusion {self.number} has no tensor {name!r}. Its names look like T0.")
        received = [self.passed_on[number] for number in self._steps_by_target.get(name, [])]
        tensor = self.tensors[name]
        aspects = {*_has(tensor), *tensor.reduced, *(received[-1] if received else ())}
        aspects |= {TRANSFORMS for each in received if TRANSFORMS in each}
        if aspects - {MESH, TRANSFORMS}:
            aspects.discard(MESH)
        return [self._trail(name, aspect) for aspect in sorted(aspects, key=lambda a: (a == TRANSFORMS, a))]

    def unconfirmed(self, name: str) -> list[str]:
        """The parallel types that its last step may have given it, with no later line to tell."""
        numbers = self._steps_by_target.get(name)
        last = self.passed_on[numbers[-1]] if numbers else {}
        return [aspect for aspect, sure in last.items() if aspect != MESH and not sure]

    def _trail(self, name: str, aspect: str) -> Trail:
        names, numbers = [name], list[int]()
        while carrying := [
            number
            for number in self._steps_by_target.get(names[-1], [])
            if aspect in self.passed_on[number] and (not numbers or number < numbers[-1])
        ]:
            numbers.append(carrying[-1])
            names.append(self.steps[carrying[-1]].source.name)
        confirmed = all(self.passed_on[number][aspect] for number in numbers)
        return Trail(aspect, tuple(reversed(names)), tuple(reversed(numbers)), confirmed)

    def effect(self, number: int) -> str:
        """In a few words, what came of a step."""
        step, passed_on = self.steps[number], self.passed_on[number]
        if step.kind != SHARDING:
            return step.outcome
        if not passed_on:
            return "no change"
        given = ", ".join(aspect for aspect in passed_on if aspect != MESH) or MESH
        return f"gave {given}" if all(passed_on.values()) else f"may give {given}"


class Propagation:
    """The part of a report that holds nvFuser's propagation steps, numbered from 1."""

    def __init__(self, logs: Iterable[Sequence[ScheduleStep]]) -> None:
        self.fusions: list[Fusion] = []
        """The log does not mark where one ends, so that is inferred from names being used afresh."""
        number = 0
        for steps in logs:
            for index, step in enumerate(steps):
                if index == 0 or any(map(self.fusions[-1].is_contradicted_by, (step.source, step.target))):
                    self.fusions.append(Fusion(len(self.fusions) + 1))
                number += 1
                self.fusions[-1].add(number, step)

    def explain(self, tensor: str, fusion: int = 1) -> list[Trail]:
        if not 1 <= fusion <= len(self.fusions):
            raise InputError(f"There is no fusion {fusion}. The log has 1 to {len(self.fusions)}.")
        return self.fusions[fusion - 1].explain(tensor)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "step": number,
                "fusion": fusion.number,
                "source": step.source.name,
                "target": step.target.name,
                "direction": step.direction,
                "permitted": (", ".join(step.permitted) or "none") if step.kind == SHARDING else None,
                "effect": fusion.effect(number),
                "position": step.result_position,
                "kind": step.kind,
                "line": step.line,
            }
            for fusion in self.fusions
            for number, step in fusion.steps.items()
        )


def _candidates(step: ScheduleStep) -> list[str]:
    if step.kind != SHARDING:
        return []
    offered = (each for each in _has(step.source) if each == MESH or each in step.permitted)
    return [each for each in offered if each not in _has(step.target)]


def _gained(before: TensorView, after: TensorView) -> list[str]:
    reduced = (each for each in after.reduced if each not in before.reduced)
    return [*(each for each in _has(after) if each not in _has(before)), *reduced]


def _has(tensor: TensorView) -> tuple[str, ...]:
    return tensor.sharding + (MESH,) * (tensor.mesh is not None)


def _newest_axis(tensor: TensorView) -> int:
    return max((axis.id for axis in tensor.axes), default=-1)
