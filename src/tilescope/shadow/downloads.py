"""How values leave the device. The mock gives zeros, and the shadow's values are put in their place."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from tilescope.shadow import describe, host_tensors
from tilescope.shadow.call import BIT_EXACT, FORMATS, UNKNOWN, Unmodelled, Values
from tilescope.shadow.evaluation import NO_ERROR, StepOutcome, error_of
from tilescope.shadow.host_tensors import as_array, float32_twin, host_chips
from tilescope.shadow.rehearsal import Plan
from tilescope.shadow.runtime import Runtime, UnmodelledError
from tilescope.shadow.signatures import BoundCall
from tilescope.shadow.source_lines import current_stack
from tilescope.shadow.store import Content, Shadow, Slot, corner, filled, implausible

__tracebackhide__ = True


class Downloads:
    """Each public method stands for one or more of ttnn's functions. `op` is the name to record."""

    def __init__(self, runtime: Runtime):
        self._runtime = runtime
        self._hosts = runtime.hosts
        self._recorder = runtime.recorder
        self._results = runtime.results
        self._diverted: dict[Path, Path] = {}

    def _fill(self, host: Any, slot: Slot) -> None:
        shards: list[Values] = []
        contents = []
        for chip in slot.chips:
            content = slot.shadow.chips.get(chip) or Content()
            if content.unknown_from is None and (content.device is not None or chip not in slot.shadow.chips):
                shards.append(slot.values(chip))
                reference = slot.values(chip, reference=True)
                reference = reference.copy() if content.private else reference
                content = replace(content, device=reference, reference=reference, private=False)
            else:
                shards.append(filled(slot.shape, slot.dtype))
            contents.append(content)
        # Padding that is not known stays zero, since this tensor may end up in a cache that a card reads.
        host_tensors.fill(host, shards, contents[0].padding or 0)
        chips = dict(zip(host_chips(len(contents)), contents, strict=True))
        ids = {} if slot.value_id is None else {slot.shape: slot.value_id}
        self._hosts.remember(host, Shadow(chips, overridden=slot.shadow.overridden, value_ids=ids))

    def _download(self, op: str, tensor: Any, transfer: Callable[[], Any]) -> Any:
        """`transfer` makes the real call, and returns the host tensor that it filled with zeros."""
        if not describe.is_on_device(tensor):
            return transfer()
        if not describe.is_live(tensor):
            self._runtime.refuse_freed_tensor(op)
        if tensor.device().id() in self._runtime.capturing:
            self._runtime.throw(op, tensor.device(), "Reads are not supported during trace capture.")
        entry = self._runtime.begin(op, tensor.device())
        slot = self._runtime.slot(entry, tensor)
        self._recorder.describe(entry, {"tensor": {"tensor": 0}}, [("tensor", slot)], [], Plan())
        with self._runtime.reporting(entry, [slot]):
            host = transfer()
        try:
            self._fill(host, slot)
            outcome = StepOutcome(BIT_EXACT, error=error_of(slot), alone=NO_ERROR)
        except Unmodelled as error:
            slot.mark_unknown(entry.index)
            self._runtime.refuse(entry, str(error))
            self._fill(host, slot)
        if slot.unknown_from is not None:
            outcome = StepOutcome(UNKNOWN, unknown_from=slot.unknown_from)
            self._results.unknown_from = slot.unknown_from
            mark = "the extreme of their type" if slot.dtype not in FORMATS else "NaN"
            message = f"{op} at {entry.where} reads values that are unknown. They are given as {mark}."
            if why := self._runtime.why_lost.get(slot.unknown_from):
                message += f" {why}"
            self._recorder.warn(message, entry.stack, entry=entry)
        self._recorder.finish(entry, [slot], self._recorder.read(entry, [slot]), outcome)
        return host

    def on_host(self, op: str, tensor: Any) -> Any:
        return self._download(op, tensor, tensor.cpu) if describe.is_on_device(tensor) else tensor

    def from_device(self, op: str, bound: BoundCall) -> Any:
        """`from_device` and `Tensor.cpu`."""
        tensor = bound.tensors[0][1]
        host = self._download(op, tensor, bound.run)
        if not describe.is_on_device(tensor) and (shadow := self._hosts.shadow(tensor)):
            self._hosts.remember(host, shadow)
        return host

    def copy_to_host(self, op: str, bound: BoundCall) -> None:
        def transfer() -> Any:
            bound.run()
            return bound.given["host_tensor"]

        self._download(op, bound.given["device_tensor"], transfer)

    def read(self, op: str, bound: BoundCall) -> Any:
        """`item`, `to_list`, `to_numpy` and the like: the real method, on a host tensor with the values."""
        return bound.run(lambda tensor: self.on_host(op, tensor))

    def read_with_padding(self, op: str, bound: BoundCall) -> Any:
        """`to_torch_with_padded_shape`. What an op leaves in the padding is not modelled."""
        host = self.on_host(op, bound.given["self"])
        result, shadow = bound.changed(self=host).run(), self._hosts.shadow(host)
        if (
            not shadow
            or not shadow.value_ids
            or all(each.padding is not None for each in shadow.chips.values())
        ):
            return result
        if tuple(result.shape) == tuple(host.shape):
            return result
        stack = current_stack()
        self._recorder.warn(f"{op} at {stack[0].where} reads padding, whose values are unknown.", stack)
        marked = torch.full_like(result, implausible(describe.type_name(host.dtype)))
        known = (..., *corner(tuple(host.shape)))
        marked[known] = result[known]
        return marked

    def to_torch(self, op: str, bound: BoundCall) -> Any:
        host = self.on_host(op, bound.given["self"])
        result = bound.changed(self=host).run()
        shadow, references = self._hosts.shadow(host), self._hosts.references(host)
        if shadow and shadow.value_ids and references and result.is_floating_point():
            if bound.given.get("mesh_composer") is not None:
                references = [as_array(bound.changed(self=float32_twin(host, references)).run())]
            self._results.remember(result, references[0], shadow)
        return result

    def show(self, op: str, bound: BoundCall) -> str:
        """`repr`. Debuggers and test reports call it too, so it is not recorded and never stops."""
        tensor = bound.given["self"]
        if not describe.is_on_device(tensor) or not tensor.is_allocated():
            return str(bound.run())
        is_open = describe.is_live(tensor) and tensor.device().id() in self._runtime.memories
        slot = self._runtime.device_slot(tensor) if is_open else None
        if slot is None or slot.unknown_from is not None or tensor.device().id() in self._runtime.capturing:
            return f"ttnn.Tensor(<values unknown>, shape={tensor.shape}, dtype={tensor.dtype})"
        host = tensor.cpu()
        self._fill(host, slot)
        return str(bound.changed(self=host).run())

    def dump(self, op: str, bound: BoundCall) -> None:
        """`dump_tensor_flatbuffer`. The file gets what the program alone would write, or nothing."""
        path_name, tensor_name = (each.name for each in bound.parameters[:2])
        host = self.on_host(op, bound.given[tensor_name])
        path, shadow, stack = Path(bound.given[path_name]), self._hosts.shadow(host), current_stack()
        where = f"{op} at {stack[0].where}"
        if shadow and any(each.reference is None for each in shadow.chips.values()):
            message = (
                f"{where} would write values that Tilescope does not know to {path}. It was not written."
            )
            self._recorder.problem_at(op, stack, "unmodelled", message, stopped=True)
            raise UnmodelledError(message)
        self._diverted.pop(path.absolute(), None)
        if shadow and shadow.overridden:
            other = self._runtime.scratch / f"dump-{self._recorder.count}-{path.name}"
            self._diverted[path.absolute()] = other
            message = f"{where} holds values that an override changed, so {path} was left as it was."
            self._recorder.warn(message, stack)
            path = other
        bound.changed(**{path_name: str(path), tensor_name: host}).run()

    def diverted(self, path: Any) -> Any:
        """The file that this process wrote in place of `path`, or else `path`."""
        return self._diverted.get(Path(path).absolute(), path)
