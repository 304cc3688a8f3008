"""Takes one op from the program's call to its record: overrides, the real call, the model and the journal."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

import ttnn

from tilescope.errors import TilescopeError
from tilescope.shadow import describe, failures, host_calls, overrides, rehearsal
from tilescope.shadow.call import BIT_EXACT, MODELS, UNKNOWN, BadIndex, Chip, Unmodelled
from tilescope.shadow.evaluation import StepOutcome, evaluate
from tilescope.shadow.host_tensors import HostTensors, TorchResults, host_chips
from tilescope.shadow.journal import JournalWriter
from tilescope.shadow.memory import DeviceMemory
from tilescope.shadow.recorder import Entry, Recorder, digest
from tilescope.shadow.rehearsal import Plan, Recent
from tilescope.shadow.settings import ShadowSettings
from tilescope.shadow.signatures import BoundCall, map_tensors, tensors_in
from tilescope.shadow.source_lines import current_stack
from tilescope.shadow.step import OpStep
from tilescope.shadow.store import Shadow, Slot, UnknownInput

__tracebackhide__ = True

UNINITIALISED = ("ttnn.empty", "ttnn.empty_like", "ttnn.allocate_tensor_on_device")
"""These write nothing. What is read from them before a write is NaN, where a device has leftovers."""
_GO_ON = "To go on with all that depends on it marked unknown, set TILESCOPE_UNMODELLED=continue."


class UnmodelledError(TilescopeError):
    """Tilescope cannot say what the device would compute. It is no RuntimeError, as ttnn's refusals are."""


class DeviceIndexError(TilescopeError):
    """An index is out of range. A device would read or write the wrong memory without a word."""


def chips_of(tensor: Any) -> tuple[Chip, ...]:
    return tuple(map(tuple, tensor.device_coords()))


def _run_on_whole_mesh(bound: BoundCall, chips: Sequence[Chip]) -> Any:
    """The mock crashes on an op that leaves a chip of its mesh idle, so give it stand-ins that use all."""
    pairs: list[tuple[Any, Any]] = []

    def widen(tensor: Any) -> Any:
        if not describe.is_on_device(tensor):
            return tensor
        pairs.append((rehearsal.stand_in(tensor), tensor))
        return pairs[-1][0]

    def narrow(output: Any) -> Any:
        if not describe.is_on_device(output):
            return output
        for wide, own in pairs:
            if wide.is_allocated() and wide.buffer_unique_id() == output.buffer_unique_id():
                same_shape = own.shape == output.shape
                return own if same_shape else ttnn.reshape(own, output.shape, output.padded_shape)
        shards = ttnn._ttnn.multi_device.get_device_tensors(output)
        used = [each for each in shards if chips_of(each)[0] in chips]
        return used[0] if len(used) == 1 else ttnn.combine_device_tensors(tensors=used)

    return map_tensors(bound.run(widen), narrow)


@dataclass
class _Prepared:
    """A call as it is to be made, what ttnn will choose for it, and the journal's account of both."""

    bound: BoundCall
    arguments: dict[str, Any]
    plan: Plan = field(default_factory=Plan)
    chosen: dict[str, Any] = field(default_factory=dict)

    def change_to(self, bound: BoundCall) -> bool:
        """Returns whether that is a change."""
        if bound is self.bound:
            return False
        self.bound, self.arguments = bound, describe.arguments(bound.given)
        return True


class Runtime:
    def __init__(self, settings: ShadowSettings, journal: JournalWriter, kernel_cache: Path):
        self.settings = settings
        self.recorder = Recorder(journal, settings.keep_tensors)
        self.hosts = HostTensors()
        self.results = TorchResults()
        self.memories: dict[int, DeviceMemory] = {}
        self.capturing: dict[int, list[tuple[Entry, OpStep]]] = {}
        """For each device that is capturing a trace, the steps so far."""
        self.why_lost: dict[int, str] = {}
        """By the index of a captured op, how executing its trace overwrote a tensor."""
        self._closed: set[int] = set()
        self.scratch = kernel_cache
        self._plans: dict[str, Recent[Plan]] = {}

    def memory_of(self, device: Any) -> DeviceMemory:
        if device.id() in self._closed:
            raise RuntimeError("This tensor's device has been closed.")
        if device.id() not in self.memories:
            self.memories[device.id()] = DeviceMemory(device, self.recorder.journal)
        return self.memories[device.id()]

    def close(self, device: Any) -> None:
        self._closed.add(device.id())
        if memory := self.memories.pop(device.id(), None):
            memory.sweep(device, self.recorder.count)
            memory.close(self.recorder.count)
        self.capturing.pop(device.id(), None)
        self.hosts.sweep()

    def begin(self, op: str, device: Any) -> Entry:
        memory = self.memory_of(device)
        memory.sweep(device, self.recorder.count)
        self.hosts.sweep()
        return self.recorder.begin(op, current_stack(), memory)

    def device_slot(self, tensor: Any) -> Slot | None:
        """None for a tensor that was made in some way that the runtime does not follow."""
        shadow = self.memory_of(tensor.device()).shadows.get(tensor.buffer_unique_id())
        return Slot(shadow, describe.tensor(tensor), chips_of(tensor)) if shadow else None

    def slot(self, entry: Entry, tensor: Any) -> Slot:
        if not describe.is_on_device(tensor):
            return self.hosts.slot(tensor)
        slot = self.device_slot(tensor)
        if slot is None:
            slot = self.settle(entry, tensor.device(), [tensor])[0]
            slot.mark_unknown(entry.index)
            self.refuse(entry, "one of its tensors was made by a function that Tilescope does not follow")
        return slot

    def settle(
        self, entry: Entry, device: Any, outputs: Sequence[Any], kept: Sequence[Slot] = ()
    ) -> list[Slot]:
        """Slots for what an op returned. Each has a new shadow, unless its buffer had one."""
        slots, made = [], []
        for tensor in outputs:
            if describe.is_on_device(tensor):
                slots.append(Slot(Shadow(), describe.tensor(tensor), chips_of(tensor)))
                made.append((tensor, slots[-1]))
            else:
                count = len(ttnn._ttnn.multi_device.get_device_tensors(tensor))
                slots.append(Slot(Shadow(), describe.tensor(tensor), host_chips(count)))
        entry.memory.settle(device, entry.index, made, {slot.shadow for slot in kept})
        return slots

    @contextlib.contextmanager
    def reporting(
        self, entry: Entry, inputs: Sequence[Slot] = (), describe_call: Callable[[], None] | None = None
    ) -> Iterator[None]:
        """Record what ttnn throws, and let it reach the program."""
        try:
            yield
        except Exception as error:
            if describe_call is not None:
                describe_call()
            message = failures.readable(str(error))
            facts = failures.memory_facts(message, entry.memory, inputs)
            self.recorder.problem(entry, "ttnn", message, stopped=True, text=str(error), **facts)
            raise

    def throw(self, op: str, device: Any, message: str) -> NoReturn:
        """Refuse what the real runtime refuses, where the mock cannot be asked."""
        with self.reporting(self.begin(op, device)):
            raise RuntimeError(message)

    def refuse(self, entry: Entry, reason: str, cause: str = "unmodelled", text: str | None = None) -> None:
        """Stop the program at an op whose values cannot be computed, unless the user chose to go on."""
        message = f"{entry.op} at {entry.where} cannot be computed: {reason.rstrip('.')}."
        if self.settings.on_unmodelled == "continue":
            self.recorder.warn(f"{message} All that depends on it is unknown.", entry.stack, cause, entry)
            return
        self.recorder.problem(entry, cause, message, stopped=True, text=text or message)
        raise UnmodelledError(f"{message} {_GO_ON}") from None

    def compute(self, entry: Entry, step: OpStep, *, traced: bool = False) -> None:
        """Evaluate a step and record it. If that fails, whatever it may have written becomes unknown."""
        inputs = [slot for _, slot in step.inputs]
        reads = self.recorder.read(entry, inputs)
        failure = None
        try:
            outcome = evaluate(step)
        except Exception as error:
            cause = error.index if isinstance(error, UnknownInput) else entry.index
            outcome = StepOutcome(UNKNOWN, unknown_from=cause, written=step.may_have_written())
            for slot in outcome.written:
                slot.mark_unknown(cause)
            if not isinstance(error, UnknownInput):
                outcome.note = str(error)
                failure = type(error), traceback.format_exc()
        self.recorder.finish(entry, inputs, reads, outcome, step.plan.l1_growth, traced=traced)
        if failure is None:
            return
        kind, text = failure
        if issubclass(kind, BadIndex):
            message = f"{entry.op} at {entry.where}: {str(outcome.note).rstrip('.')}."
            self.recorder.problem(entry, "index", message, stopped=True)
            raise DeviceIndexError(message)
        if issubclass(kind, Unmodelled):
            self.refuse(entry, str(outcome.note))
        else:
            self.refuse(entry, f"its model failed with {kind.__name__}: {outcome.note}", "model", text)

    def _plan(self, entry: Entry, prepared: _Prepared) -> Plan:
        bound, model = prepared.bound, MODELS.get(entry.op)
        prefixes = model.kernels if model else ()
        facts = [describe.tensor(tensor) for _, tensor in bound.tensors]
        # Where ttnn chooses the blocking, it fits it to the L1 that is free.
        is_automatic = (prefixes or bound.takes("conv_config")) and bound.given.get("program_config") is None
        lowest = entry.lowest_before if is_automatic else None
        key = digest((entry.op, entry.memory.id, prepared.arguments, facts, lowest))
        if entry.op not in self._plans:
            # Reading a kernel's headers takes a hundred times as long as a plain rehearsal.
            self._plans[entry.op] = Recent(1024 if prefixes else 96)
        plans = self._plans[entry.op]
        if not prefixes and key not in plans and ttnn._ttnn.graph.is_graph_capture_active():
            return Plan()  # The program's own capture would show a rehearsal as a second op.

        def rehearse() -> Plan:
            if prefixes:
                return rehearsal.rehearse_for_kernels(bound, self.scratch, prefixes)
            return rehearsal.rehearse(bound)

        plan = plans.get(key, rehearse)
        if not plan.complete:
            plans.forget(key)  # The same call may fit when more L1 is free.
        return plan

    def _prepare(self, entry: Entry, prepared: _Prepared, inputs: list[tuple[str, Slot]]) -> None:
        """Apply the overrides, and learn what ttnn will choose."""
        rules, changes = self.settings.overrides, overrides.Changes()
        wanted = overrides.wanted_for(rules, entry.op, entry.stack)
        prepared.chosen = vars(changes)  # If ttnn refuses the call, its record tells what had been changed.
        prepared.change_to(overrides.with_weight(entry.op, prepared.bound, inputs, rules, wanted, changes))
        written, prepared.plan = prepared.bound, self._plan(entry, prepared)
        if prepared.change_to(overrides.with_compute(entry.op, written, prepared.plan, wanted, changes)):
            prepared.plan = self._plan(entry, prepared)
        compute = overrides.compute_facts(entry.op, written, prepared.plan, changes)
        prepared.chosen = {"compute": compute, **vars(changes)}

    def call(self, op: str, original: BoundCall) -> Any:
        """Make a call of any op but a crossing between host and device."""
        on_device = [tensor for _, tensor in original.tensors if describe.is_on_device(tensor)]
        if not all(map(describe.is_live, on_device)):
            self.refuse_freed_tensor(op)
        devices = (each for each in original.given.values() if isinstance(each, ttnn.MeshDevice))
        device = on_device[0].device() if on_device else next(devices, None)
        if device is None:
            return host_calls.call_with_model(self.hosts, op, original)
        return self._call_on_device(self.begin(op, device), original, device)

    def _call_on_device(self, entry: Entry, original: BoundCall, device: Any) -> Any:
        tensors = [tensor for _, tensor in original.tensors]
        inputs = [(name, self.slot(entry, tensor)) for name, tensor in original.tensors]
        slots = [slot for _, slot in inputs]
        prepared = _Prepared(original, describe.arguments(original.given))
        programs = device.num_program_cache_entries()

        def describe_call(outputs: Sequence[Slot] = ()) -> None:
            self.recorder.describe(entry, prepared.arguments, inputs, outputs, prepared.plan, prepared.chosen)

        with self.reporting(entry, slots, describe_call):
            self._prepare(entry, prepared, inputs)
            result = self._run(entry, prepared, slots)
        self.recorder.read(entry, slots)
        step = OpStep.of(entry.op, prepared.bound, inputs, prepared.plan, entry.memory.arch)
        step.overridden = bool(prepared.chosen["overridden"])
        prepared.bound = original  # This frees a weight that stood in for the program's.
        kept = [slot for slot, each in zip(slots, tensors, strict=True) if describe.is_live(each)]
        step.place(self.settle(entry, device, tensors_in(result), kept))
        describe_call(step.outputs)
        if entry.memory.id in self.capturing and device.num_program_cache_entries() > programs:
            message = (
                f"{entry.op} at {entry.where} is compiled while a trace is being captured, which a device "
                "refuses. Run it once before the capture."
            )
            self.recorder.warn(message, entry.stack, entry=entry)
        self._conclude(entry, step, tensors_in(result))
        return result

    def _run(self, entry: Entry, prepared: _Prepared, inputs: Sequence[Slot]) -> Any:
        partial = [slot for slot in inputs if slot.on_device and len(slot.chips) < entry.memory.chip_count]
        if partial:
            return _run_on_whole_mesh(prepared.bound, partial[0].chips)
        if prepared.plan.complete:
            return prepared.bound.run()
        with rehearsal.captured() as nodes:
            result = prepared.bound.run()
        prepared.plan = replace(rehearsal.plan_of(nodes), kernels=prepared.plan.kernels, cb_bytes=None)
        return result

    def _conclude(self, entry: Entry, step: OpStep, results: Sequence[Any]) -> None:
        inputs = [slot for _, slot in step.inputs]
        for tensor, slot in zip(results, step.outputs, strict=True):
            if not slot.on_device:
                self.hosts.remember(tensor, slot.shadow)
        if step.op in UNINITIALISED or not (step.outputs or any(slot.on_device for slot in inputs)):
            outcome = StepOutcome(BIT_EXACT, "Nothing is written yet.", written=step.outputs)
        elif entry.memory.id in self.capturing and step.model is not None:
            self.capturing[entry.memory.id].append((entry, step))
            note = "Captured in a trace. It is computed when the trace is executed."
            outcome = StepOutcome(step.model.label, note, written=step.outputs)
        else:
            if entry.memory.id in self.capturing:
                self.capturing[entry.memory.id].append((entry, step))
            self.compute(entry, step)
            return
        self.recorder.finish(entry, inputs, self.recorder.read(entry, inputs), outcome, step.plan.l1_growth)

    def refuse_freed_tensor(self, op: str) -> NoReturn:
        """ttnn throws for some ops, and crashes for others."""
        stack = current_stack()
        message = f"{op} at {stack[0].where} was given a deallocated tensor, or a view of one."
        self.recorder.problem_at(op, stack, "ttnn", message, stopped=True, **failures.NOT_MEMORY)
        raise RuntimeError(f"Tensor is not allocated. {message}")
