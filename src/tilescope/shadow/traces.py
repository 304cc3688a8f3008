"""Traces and events, which crash the mock.

As on a device, the ops of a capture allocate their tensors and compute nothing. Executing the trace runs them
on the addresses that they had then, whichever tensors are there now.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any

import ttnn

from tilescope.shadow.memory import DeviceMemory
from tilescope.shadow.recorder import Entry
from tilescope.shadow.runtime import Runtime
from tilescope.shadow.signatures import BoundCall, map_tensors
from tilescope.shadow.step import OpStep
from tilescope.shadow.store import Shadow, Slot

__tracebackhide__ = True


@dataclass
class _Trace:
    device: int
    steps: list[tuple[Entry, OpStep]]


def _successors(steps: list[tuple[Entry, OpStep]], memory: DeviceMemory) -> dict[Shadow, Shadow]:
    """For each input of the trace that has been freed, the tensor that now has its place."""
    live = {
        (each.buffer.type, each.buffer.address, each.buffer.bank_bytes): each
        for each in memory.shadows.values()
        if each.buffer
    }
    made: set[Shadow] = set()
    found = {}
    for _, step in steps:
        own = {slot.shadow for _, slot in step.inputs}
        for shadow in own - made:
            buffer = shadow.buffer
            if (
                buffer
                and buffer.freed
                and (now := live.get((buffer.type, buffer.address, buffer.bank_bytes)))
            ):
                found[shadow] = now
        made.update(slot.shadow for slot in step.outputs if slot.shadow not in own)
    return found


def _redirected(step: OpStep, successors: dict[Shadow, Shadow]) -> OpStep:
    def redirect(slot: Slot) -> Slot:
        return replace(slot, shadow=successors.get(slot.shadow, slot.shadow))

    return replace(
        step,
        arguments=map_tensors(step.arguments, redirect, Slot),
        inputs=[(name, redirect(slot)) for name, slot in step.inputs],
        outputs=[redirect(slot) for slot in step.outputs],
    )


class Traces:
    def __init__(self, runtime: Runtime):
        self._runtime = runtime
        self._traces: dict[int, _Trace] = {}
        self._ids = itertools.count()

    def _find(self, op: str, bound: BoundCall) -> tuple[Any, _Trace]:
        device, trace_id = list(bound.with_defaults().values())[:2]
        trace = self._traces.get(int(trace_id))
        if trace is None or trace.device != device.id():
            self._runtime.throw(op, device, f"This device has no trace {int(trace_id)}. Was it released?")
        return device, trace

    def begin(self, op: str, bound: BoundCall) -> Any:
        device = next(iter(bound.with_defaults().values()))
        if device.id() in self._runtime.capturing:
            self._runtime.throw(op, device, "A trace is already being captured on this device.")
        trace_id = next(self._ids)
        self._traces[trace_id] = _Trace(device.id(), [])
        self._runtime.capturing[device.id()] = self._traces[trace_id].steps
        return ttnn.MeshTraceId(trace_id)

    def end(self, op: str, bound: BoundCall) -> None:
        device, _ = self._find(op, bound)
        self._runtime.capturing.pop(device.id(), None)

    def is_capturing(self, op: str, bound: BoundCall) -> bool:
        return any(each.id() in self._runtime.capturing for each in bound.given.values())

    def release(self, op: str, bound: BoundCall) -> None:
        self._traces.pop(int(list(bound.with_defaults().values())[1]), None)

    def close(self, device: Any) -> None:
        self._traces = {key: each for key, each in self._traces.items() if each.device != device.id()}

    def forget(self) -> None:
        self._traces.clear()
        self._runtime.capturing.clear()

    def execute(self, op: str, bound: BoundCall) -> None:
        device, trace = self._find(op, bound)
        if device.id() in self._runtime.capturing:
            self._runtime.throw(op, device, "A trace cannot be executed while one is being captured.")
        recorder, memory = self._runtime.recorder, self._runtime.memory_of(device)
        memory.sweep(device, recorder.count)
        successors = _successors(trace.steps, memory)
        steps = [(entry, _redirected(step, successors)) for entry, step in trace.steps]
        last_reads = {slot.shadow: at for at, (_, step) in enumerate(steps) for _, slot in step.inputs}
        temporaries: dict[Shadow, Entry] = {}
        for position, (captured, step) in enumerate(steps):
            entry = recorder.begin(captured.op, captured.stack, memory)
            entry.form = captured.form
            self._runtime.compute(entry, step, traced=True)
            own = {slot.shadow for _, slot in step.inputs}
            for shadow in {slot.shadow for slot in step.outputs} - own:
                if shadow.buffer and shadow.buffer.freed:
                    temporaries[shadow] = captured
            for shadow in own & temporaries.keys():
                if last_reads[shadow] == position:
                    shadow.chips.clear()
        self._overwrite(memory, temporaries, {slot.shadow for _, step in steps for slot in step.outputs})

    def _overwrite(
        self, memory: DeviceMemory, temporaries: dict[Shadow, Entry], results: set[Shadow]
    ) -> None:
        """A tensor allocated since the capture is lost if it lies where the trace has a temporary."""
        places = {(each.buffer.type, each.buffer.address): each for each in temporaries if each.buffer}
        for shadow in set(memory.shadows.values()) - results:
            for temporary in places.values():
                assert temporary.buffer is not None
                is_newer = shadow.buffer is not None and shadow.buffer.id > temporary.buffer.id
                if is_newer and shadow.buffer and shadow.buffer.overlaps(temporary.buffer):
                    writer = temporaries[temporary]
                    Slot(shadow, {}, tuple(shadow.chips)).mark_unknown(writer.index)
                    self._runtime.why_lost[writer.index] = (
                        "A trace overwrote a tensor that was allocated after its capture, where "
                        f"{writer.op} at {writer.where} puts its output. Allocate it before the capture."
                    )
                    break

    def wait(self, op: str, bound: BoundCall) -> None:
        """Every op has finished by the time that it returns, so there is nothing to wait for."""
