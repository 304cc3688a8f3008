"""The steps that `NVFUSER_DUMP=transform_propagator` prints, read a line at a time."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from tilescope.readers.nvfuser.tensors import TensorView, parse_tensor

SHARDING = "sharding"
SHARDING_MARK = "Propagating shardings from "
LINES = rf"{SHARDING_MARK}|propagate(C2P|P2C|Sibling)|(^| )(from|to|replayed): T\d|replay skipped"
"""Finds the lines that `StepReader` wants."""

_HEADING = re.compile(r"(?:(\w*TransformPropagator)::|^ *)propagate(C2P|P2C|Sibling) *$")
_FIELD = re.compile(r"(?:^| )(from|to|replayed): (T\d.*?)(?: @ (-?\d+))? *$")
_SKIPPED = re.compile(r"replay skipped(?:\. result position: (-?\d+))? *$")
_SHARDS = re.compile(r"(T\d.+?) to (T\d.+) in (Forward|Backward) for((?: [A-Za-z.]+,)* [A-Za-z.]+)? *")
_WHOLE_TYPES = ("deviceIdx.x", "deviceIdx.y", "deviceIdx.z", "streamIdx")
_RECENT_STEPS = 8
"""How far back a late result is matched: as many segments as compile at once by default."""


@dataclass
class ScheduleStep:
    line: int
    kind: str
    """`sharding`, or the propagator's name."""
    direction: str
    """Forward or P2C: producer to consumer. Backward or C2P: the reverse. Sibling: between outputs."""
    source: TensorView
    target: TensorView
    """As it was before the step."""
    permitted: tuple[str, ...] = ()
    """The parallel types that a sharding step may carry over, sorted."""
    outcome: str = "not printed"
    """replayed, skipped, or `no result` where the replay threw or the log ends."""
    result: TensorView | None = None
    source_position: int | None = None
    result_position: int | None = None


@dataclass
class _Block:
    kind: str
    direction: str
    lines: list[int]
    follows_a_broken_one: bool
    source: tuple[TensorView, int | None] | None = None
    step: ScheduleStep | None = None


@dataclass
class StepReader:
    """Segments that compile at once mix their lines. What cannot be told apart is counted, never guessed."""

    steps: list[ScheduleStep] = field(default_factory=list)
    unread: list[int] = field(default_factory=list)
    """Line numbers."""
    _block: _Block | None = None

    def take(self, number: int, line: str) -> None:
        try:
            if SHARDING_MARK in line:
                for text in line.split(SHARDING_MARK)[1:]:
                    self._sharding(number, text)
            elif heading := _HEADING.search(line):
                self._block = _Block(heading[1] or "printer", heading[2], [number], self.close())
            elif skipped := _SKIPPED.search(line):
                self._result(number, None, _position(skipped[1]))
            elif found := _FIELD.search(line):
                self._field(number, found[1], parse_tensor(found[2]), _position(found[3]))
            elif "Propagator::" in line:
                self.close()
                self.unread.append(number)
        except ValueError:
            self.unread.append(number)
            block = self._block
            if block and (block.step is None or block.follows_a_broken_one):
                self._drop(block)

    def close(self) -> bool:
        """End the open block. Returns whether it was still short of its source or target."""
        block, self._block = self._block, None
        if block is None or block.step is not None:
            return False
        self._drop(block)
        return True

    def _drop(self, block: _Block) -> None:
        self.unread += block.lines
        self._block = None
        if block.step is not None:
            self.steps[-_RECENT_STEPS:] = [s for s in self.steps[-_RECENT_STEPS:] if s is not block.step]

    def _sharding(self, number: int, text: str) -> None:
        try:
            if (found := _SHARDS.fullmatch(text)) is None:
                raise ValueError
            permitted = tuple(sorted((found[4] or "").replace(",", " ").split()))
            if any(whole != each and whole.startswith(each) for each in permitted for whole in _WHOLE_TYPES):
                raise ValueError
            step = ScheduleStep(
                number, SHARDING, found[3], parse_tensor(found[1]), parse_tensor(found[2]), permitted
            )
        except ValueError:
            self.unread.append(number)
        else:
            self.steps.append(step)

    def _field(self, number: int, label: str, tensor: TensorView, position: int | None) -> None:
        block = self._block
        if label == "replayed":
            self._result(number, tensor, position)
        elif block and label == "from" and block.source is None:
            block.source = tensor, position
            block.lines.append(number)
        elif block and label == "to" and block.source and block.step is None:
            source, source_position = block.source
            block.step = ScheduleStep(block.lines[0], block.kind, block.direction, source, tensor)
            block.step.source_position = source_position
            if block.kind != "printer":
                block.step.outcome = "no result"
            block.lines.append(number)
            self.steps.append(block.step)
        else:
            raise ValueError

    def _result(self, number: int, tensor: TensorView | None, position: int | None) -> None:
        recent = self.steps[-_RECENT_STEPS:][::-1]
        waiting = [step for step in recent if step.outcome == "no result"]
        step = next((s for s in waiting if tensor is None or s.target.name == tensor.name), None)
        if step is None and tensor and waiting:
            # "Skipped" names no tensor. If it went to this tensor's step, it was the other waiting one's.
            step = next((s for s in recent if s.outcome == "skipped" and s.target.name == tensor.name), None)
            if step is not None:
                waiting[0].outcome, waiting[0].result_position = step.outcome, step.result_position
        if step is None:
            raise ValueError
        step.outcome = "replayed" if tensor else "skipped"
        step.result, step.result_position = tensor, position
        if self._block and self._block.step is step:
            self._block.lines.append(number)


def _position(text: str | None) -> int | None:
    return None if text is None else int(text)
