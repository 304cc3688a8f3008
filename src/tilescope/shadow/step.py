"""A call with slots in place of its tensors, ready to be evaluated."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tilescope.shadow.call import MODELS, Chip, ValueModel
from tilescope.shadow.rehearsal import Plan
from tilescope.shadow.signatures import BoundCall, map_tensors
from tilescope.shadow.store import Slot

_WRITTEN_PARAMETER = re.compile(r"cache|running_|_out$|output|buffer")
_CACHE_UPDATE = re.compile(r"(update|fill)_cache")


@dataclass
class OpStep:
    """A call that ttnn has accepted, with slots for its tensors. A trace keeps these to run them again."""

    op: str
    model: ValueModel | None
    arguments: dict[str, Any]
    given_names: Sequence[str]
    positional_count: int
    not_default: Sequence[str]
    inputs: list[tuple[str, Slot]]
    outputs: list[Slot]
    chips: tuple[Chip, ...]
    plan: Plan
    arch: str
    golden: Callable[..., Any] | None
    overridden: bool = False

    @classmethod
    def of(cls, op: str, bound: BoundCall, inputs: list[tuple[str, Slot]], plan: Plan, arch: str) -> OpStep:
        """A step with no outputs yet. `inputs` has a slot for each tensor of the call, in order."""
        slots = iter([slot for _, slot in inputs])
        with_slots = replace(bound, given=map_tensors(dict(bound.given), lambda _: next(slots)))
        return cls(
            op=op,
            model=MODELS.get(op),
            arguments=with_slots.with_defaults(),
            given_names=tuple(bound.given),
            positional_count=bound.positional_count,
            not_default=bound.not_default(),
            inputs=inputs,
            outputs=[],
            chips=(),
            plan=plan,
            arch=arch,
            golden=bound.golden,
        )

    def place(self, outputs: list[Slot]) -> None:
        """Take the outputs, settle which chips the step runs on, and deal host tensors' shards to those."""
        self.outputs = outputs
        slots = [*outputs, *(slot for _, slot in self.inputs)]
        on_device = [slot.chips for slot in slots if slot.on_device]
        self.chips = on_device[0] if on_device else max((slot.chips for slot in slots), key=len, default=())
        for _, slot in self.inputs:
            if not slot.on_device:
                dealt = slot.spread_over(self.chips)
                slot.shadow, slot.chips = dealt.shadow, dealt.chips

    def may_have_written(self) -> list[Slot]:
        """The tensors that cannot be trusted once this op's values could not be computed."""
        inputs = [(name, slot) for name, slot in self.inputs if slot.on_device]
        named = [slot for name, slot in inputs if _WRITTEN_PARAMETER.search(name)]
        if _CACHE_UPDATE.search(self.op):
            return [*self.outputs, *(named or [inputs[0][1]])]
        if not self.outputs:
            return [slot for _, slot in inputs]
        return [*self.outputs, *named] if self.model is None else list(self.outputs)
