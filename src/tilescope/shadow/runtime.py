"""Takes one op from the program's call to its record: overrides, the real call, the model and the journal."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import ttnn

from tilescope.errors import TilescopeError
from tilescope.shadow import describe, failures, overrides, rehearsal
from tilescope.shadow.call import MODELS, UNKNOWN, BadIndex, Chip, Model, Unmodelled
from tilescope.shadow.evaluation import Outcome, Step, evaluate
from tilescope.shadow.host_tensors import HostTensors, host_chips
from tilescope.shadow.journal import Journal
from tilescope.shadow.memory import DeviceMemory
from tilescope.shadow.recorder import Entry, Recorder, digest
from tilescope.shadow.rehearsal import Plan, Recent
from tilescope.shadow.settings import Settings
from tilescope.shadow.signatures import Bound, map_tensors, tensors_in
from tilescope.shadow.source_lines import current_stack
from tilescope.shadow.store import Shadow, Slot, UnknownInput

__tracebackhide__ = True

UNINITIALISED = ("ttnn.empty", "ttnn.empty_like", "ttnn.allocate_tensor_on_device")
"""These write nothing. What is read from them before a write is NaN, where a device has leftovers."""
_GO_ON = "To go on with all that depends on it marked unknown, set on_unmodelled to continue."


class UnmodelledError(TilescopeError):
    """Tilescope cannot say what the device would compute. It is no RuntimeError, as ttnn's refusals are."""


class DeviceIndexError(TilescopeError):
    """An index is out of range. A device would read or write the wrong memory without a word."""


def chips_of(tensor: Any) -> tuple[Chip, ...]:
    return tuple(map(tuple, tensor.device_coords()))


def _run_on_whole_mesh(bound: Bound, chip: Chip) -> Any:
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
        shard = ttnn._ttnn.multi_device.get_device_tensors(output)[chips_of(output).index(chip)]
        for wide, own in pairs:
            if wide.is_allocated() and wide.buffer_unique_id() == output.buffer_unique_id():
                same_shape = own.shape == output.shape
                return own if same_shape else ttnn.reshape(own, output.shape, output.padded_shape)
        return shard

    return map_tensors(bound.run(widen), narrow)


class Runtime:
    def __init__(self, settings: Settings, journal: Journal, kernel_cache: Path):
        self.settings = settings
        self.recorder = Recorder(journal, settings.keep_tensors)
        self.hosts = HostTensors()
        self.memories: dict[int, DeviceMemory] = {}
        self.capturing: dict[int, list[tuple[Entry, Step]]] = {}
        """For each device that is capturing a trace, the steps so far."""
        self.scratch = kernel_cache
        self._plans: Recent[Plan] = Recent(1024)

    def memory_of(self, device: Any) -> DeviceMemory:
        if device.id() not in self.memories:
            self.memories[device.id()] = DeviceMemory(device, self.recorder.journal)
        return self.memories[device.id()]

    def close(self, device: Any) -> None:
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
        return shadow and Slot(shadow, describe.tensor(tensor), chips_of(tensor))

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

    def refuse(self, entry: Entry, reason: str, cause: str = "unmodelled", text: str | None = None) -> None:
        """Stop the program at an op whose values cannot be computed, unless the user chose to go on."""
        message = f"{entry.op} at {entry.where} cannot be computed: {reason.rstrip('.')}."
        if self.settings.on_unmodelled == "continue":
            self.recorder.warn(f"{message} All that depends on it is unknown.", entry.stack, cause, entry)
            return
        self.recorder.problem(entry, cause, message, stopped=True, text=text or message)
        raise UnmodelledError(f"{message} {_GO_ON}") from None

    def compute(self, entry: Entry, step: Step, *, traced: bool = False) -> None:
        """Evaluate a step and record it. If that fails, whatever it may have written becomes unknown."""
        inputs = [slot for _, slot in step.inputs]
        reads = self.recorder.read(entry, inputs)
        failure = None
        try:
            outcome = evaluate(step)
        except Exception as error:
            cause = error.index if isinstance(error, UnknownInput) else entry.index
            outcome = Outcome(UNKNOWN, unknown_from=cause, written=step.may_have_written())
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

    def _plan(self, entry: Entry, bound: Bound, prefixes: Sequence[str] = ()) -> Plan:
        arguments, tensors = describe.arguments(dict(bound.given))
        facts = [describe.tensor(tensor) for _, tensor in tensors]
        # Where ttnn chooses the blocking, it fits it to the L1 that is free.
        is_automatic = (prefixes or bound.takes("conv_config")) and bound.given.get("program_config") is None
        free = entry.lowest_before if is_automatic else None
        key = digest((entry.op, entry.memory.id, arguments, facts, prefixes, free))
        if prefixes:
            return self._plans.get(key, lambda: rehearsal.rehearse_for_kernels(bound, self.scratch, prefixes))
        return self._plans.get(key, lambda: rehearsal.rehearse(bound))

    def _prepare(
        self, entry: Entry, original: Bound, inputs: list[tuple[str, Slot]], model: Model | None
    ) -> tuple[Bound, Plan, dict[str, Any]]:
        """The call as it is to be made, what ttnn will choose for it, and the journal's account of both."""
        wanted = overrides.wanted_for(self.settings.overrides, entry.op, entry.stack)
        changes = overrides.Changes()
        prefixes = model.kernels if model else ()
        written = overrides.with_weight(entry.op, original, inputs, wanted, changes)
        plan = self._plan(entry, written, prefixes)
        bound = overrides.with_compute(written, plan, wanted, changes)
        if bound is not written:
            plan = self._plan(entry, bound, prefixes)
        compute = overrides.compute_facts(
            entry.op, written, plan, changes, lambda other: self._plan(entry, other)
        )
        return bound, plan, {"compute": compute, **asdict(changes)}

    def call(self, op: str, original: Bound, golden: Callable[..., Any] | None) -> Any:
        """Make a call of any op but a crossing between host and device."""
        named = [(name, each) for name, value in original.given.items() for each in tensors_in(value)]
        on_device = [tensor for _, tensor in named if describe.is_on_device(tensor)]
        live = [tensor for tensor in on_device if tensor.is_allocated()]
        devices = (each for each in original.given.values() if isinstance(each, ttnn.MeshDevice))
        device = live[0].device() if live else next(devices, None)
        if len(live) < len(on_device):
            return self._call_with_freed_tensor(op, original)
        if device is None:
            return self._call_on_host(op, original, named, golden)

        entry, model = self.begin(op, device), MODELS.get(op)
        inputs = [(name, self.slot(entry, tensor)) for name, tensor in named]
        bound, plan, chosen = original, Plan(), {}  # type: Bound, Plan, dict[str, Any]
        outputs: list[Slot] = []

        def describe_call() -> None:
            arguments = describe.arguments(dict(bound.given))[0]
            self.recorder.describe(entry, arguments, inputs, outputs, plan, chosen)

        is_captured = entry.memory.id in self.capturing
        programs = device.num_program_cache_entries() if is_captured else 0
        with self.reporting(entry, [slot for _, slot in inputs], describe_call):
            bound, plan, chosen = self._prepare(entry, original, inputs, model)
            result, plan = self._run(entry, bound, plan, [slot for _, slot in inputs if slot.on_device])
        self.recorder.read(entry, [slot for _, slot in inputs])
        kept = [
            slot
            for (_, tensor), (_, slot) in zip(named, inputs, strict=True)
            if slot.on_device and tensor.is_allocated()
        ]
        arguments = describe.arguments(dict(bound.given))[0]
        step = self._step(op, bound, inputs, plan, entry.memory.arch, golden)
        step.overridden = bool(chosen["overridden"])
        bound = original  # This frees a weight that stood in for the program's.
        step.outputs = outputs = self.settle(entry, device, tensors_in(result), kept)
        self._place(step)
        self.recorder.describe(entry, arguments, inputs, outputs, plan, chosen)
        if is_captured and device.num_program_cache_entries() > programs:
            message = (
                f"{op} at {entry.where} is compiled while a trace is being captured, which a device refuses. "
                "Run it once before the capture."
            )
            self.recorder.warn(message, entry.stack, entry=entry)
        self._conclude(entry, step, tensors_in(result))
        return result

    def _run(self, entry: Entry, bound: Bound, plan: Plan, inputs: Sequence[Slot]) -> tuple[Any, Plan]:
        partial = [slot for slot in inputs if len(slot.chips) < entry.memory.chip_count]
        if partial:
            return _run_on_whole_mesh(bound, partial[0].chips[0]), plan
        if plan.complete:
            return bound.run(), plan
        with rehearsal.captured() as nodes:
            result = bound.run()
        return result, replace(rehearsal.plan_of(nodes), kernels=plan.kernels, cb_bytes=None)

    def _conclude(self, entry: Entry, step: Step, results: Sequence[Any]) -> None:
        inputs = [slot for _, slot in step.inputs]
        for tensor, slot in zip(results, step.outputs, strict=True):
            if not slot.on_device:
                self.hosts.remember(tensor, slot.shadow)
        if step.op in UNINITIALISED or not (step.outputs or any(slot.on_device for slot in inputs)):
            outcome = Outcome("bit-exact", "Nothing is written yet.", written=step.outputs)
        elif entry.memory.id in self.capturing and step.model is not None:
            self.capturing[entry.memory.id].append((entry, step))
            note = "Captured in a trace. It is computed when the trace is executed."
            outcome = Outcome(step.model.label, note, written=step.outputs)
        else:
            if entry.memory.id in self.capturing:
                self.capturing[entry.memory.id].append((entry, step))
            self.compute(entry, step)
            return
        self.recorder.finish(entry, inputs, self.recorder.read(entry, inputs), outcome, step.plan.l1_growth)

    @staticmethod
    def _step(
        op: str, bound: Bound, inputs: list[tuple[str, Slot]], plan: Plan, arch: str, golden: Any
    ) -> Step:
        slots = iter([slot for _, slot in inputs])
        given = replace(bound, given=map_tensors(dict(bound.given), lambda _: next(slots)))
        names, count = tuple(bound.given), bound.positional_count
        not_default = bound.not_default()
        return Step(
            op,
            MODELS.get(op),
            given.with_defaults(),
            names,
            count,
            not_default,
            inputs,
            [],
            (),
            plan,
            arch,
            golden,
        )

    @staticmethod
    def _place(step: Step) -> None:
        """Settle which chips the step runs on, and deal the shards of its host tensors to them."""
        slots = [*step.outputs, *(slot for _, slot in step.inputs)]
        on_device = [slot for slot in slots if slot.on_device]
        step.chips = (
            on_device[0].chips if on_device else max((slot.chips for slot in slots), key=len, default=())
        )
        for _, slot in step.inputs:
            if not slot.on_device:
                dealt = slot.spread_over(step.chips)
                slot.shadow, slot.chips = dealt.shadow, dealt.chips

    def _call_with_freed_tensor(self, op: str, bound: Bound) -> Any:
        stack = current_stack()
        message = f"{op} at {stack[0].file}:{stack[0].line} was given a tensor that has been deallocated."
        self.recorder.write_sources(stack)
        place = {"op": op, "file": stack[0].file, "line": stack[0].line, "stack": stack}
        facts = {**dict.fromkeys(("memory", "cb_end", "needed_bytes", "buffer_type")), "live": []}
        self.recorder.journal.problem("ttnn", message, stopped=True, **place, **facts)
        # ttnn throws for some ops and crashes for others.
        raise RuntimeError(f"Tensor is not allocated. {message}")

    def _call_on_host(self, op: str, bound: Bound, named: list[tuple[str, Any]], golden: Any) -> Any:
        """ttnn computes these values itself. The model only carries references and notes."""
        result = bound.run()
        outputs = [each for each in tensors_in(result) if not describe.is_on_device(each)]
        model = MODELS.get(op)
        causes = [self.hosts.unknown_from(tensor) for _, tensor in named]
        if (cause := next((each for each in causes if each is not None), None)) is not None:
            for output in outputs:
                self.hosts.remember_unknown(output, cause)
            return result
        is_remembered = any(self.hosts.shadow(tensor) for _, tensor in named)
        if outputs and model and ((model.moves and is_remembered) or (model.host and not model.moves)):
            inputs = [(name, self.hosts.slot(tensor)) for name, tensor in named]
            step = self._step(op, bound, inputs, Plan(), "wormhole_b0", golden)
            step.outputs = [Slot(Shadow(), describe.tensor(each), ()) for each in outputs]
            self._place(step)
            # If the model cannot follow, the reference starts again from the tensor's real values.
            with contextlib.suppress(Exception):
                evaluate(step)
                for output, slot in zip(outputs, step.outputs, strict=True):
                    self.hosts.remember(output, slot.shadow)
        return result
