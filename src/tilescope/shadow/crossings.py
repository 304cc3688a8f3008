"""How values pass between host and device. The mock drops what goes in, and gives zeros back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import ttnn

from tilescope.numerics.api import pack
from tilescope.shadow import describe, host_tensors, overrides, rehearsal
from tilescope.shadow.call import BIT_EXACT, FORMATS, MODELLED, UNKNOWN, Unmodelled, Values
from tilescope.shadow.evaluation import NO_ERROR, Outcome, error_of
from tilescope.shadow.host_tensors import TorchResults, as_array, float32_twin, host_chips, shard_values
from tilescope.shadow.rehearsal import Plan
from tilescope.shadow.runtime import Runtime, UnmodelledError
from tilescope.shadow.signatures import Bound, tensors_in
from tilescope.shadow.source_lines import current_stack
from tilescope.shadow.store import Content, Shadow, Slot, filled

__tracebackhide__ = True


class Crossings:
    """Each public method stands for one or more of ttnn's functions. `op` is the name to record."""

    def __init__(self, runtime: Runtime):
        self._runtime = runtime
        self._hosts = runtime.hosts
        self._recorder = runtime.recorder
        self._results = TorchResults()
        self._diverted: dict[Path, Path] = {}
        self.cached_source: Callable[[], Any] | None = None
        """While `as_tensor` runs: makes the host tensor that it would make without its cache."""

    def _refuse_in_trace(self, op: str, device: Any, what: str) -> None:
        if device.id() in self._runtime.capturing:
            with self._runtime.reporting(self._runtime.begin(op, device)):
                raise RuntimeError(f"{what} are not supported during trace capture.")

    # From the host to the device

    def _upload(
        self,
        op: str,
        device: Any,
        arguments: dict[str, Any],
        transfer: Callable[[], Any],
        host: Callable[[], Any],
        *,
        is_new: bool = True,
    ) -> Any:
        """`transfer` makes the real call and returns the device tensor. `host` gives the same on the host."""
        self._refuse_in_trace(op, device, "Writes")
        runtime = self._runtime
        entry = runtime.begin(op, device)
        described = describe.arguments({name: each for name, each in arguments.items() if each is not None})[
            0
        ]
        described = {name: each for name, each in described.items() if not tensors_in(arguments[name])}
        with runtime.reporting(entry, (), lambda: self._recorder.describe(entry, described, [], [], Plan())):
            with rehearsal.captured() as nodes:
                tensor = transfer()
            source = self._hosts.slot(host())
        target = runtime.settle(entry, device, [tensor])[0]
        dealt = source.spread_over(target.chips)
        target.shadow.changed()
        target.shadow.chips.update(dealt.shadow.chips)
        target.shadow.overridden = source.shadow.overridden
        target.shadow.loaded_at = entry.stack[0] if is_new and not source.shadow.value_ids else None
        plan = replace(rehearsal.plan_of(nodes), cb_bytes=None)
        outcome = Outcome(BIT_EXACT, written=[target], unknown_from=target.unknown_from)
        if plan.device_ops and arguments.get("enable_bfloat_opt") and target.dtype.endswith("_b"):
            self._repack(target)
            outcome.label, outcome.note = MODELLED, "The device's packer made these block floats."
        for content in target.shadow.chips.values():
            content.padding = arguments.get("pad_value") or 0
        if target.unknown_from is not None:
            outcome.label = UNKNOWN
        else:
            outcome.error = error_of(target)
            outcome.alone = NO_ERROR if source.shadow.value_ids else outcome.error
        chosen = asdict(self._changes) if self._changes else None
        target.shadow.overridden |= bool(self._changes and self._changes.overridden)
        self._recorder.describe(entry, described, [("tensor", source)], [target], plan, chosen)
        self._recorder.finish(entry, [source], [source.value_id], outcome, plan.l1_growth)
        return tensor

    _changes: overrides.Changes | None = None

    @staticmethod
    def _repack(slot: Slot) -> None:
        for content in set(slot.shadow.chips.values()):
            if content.reference is not None:
                precise = slot.dtype == "bfloat8_b"
                content.device = pack(content.reference, FORMATS[slot.dtype], fp32_dest=True, precise=precise)

    def _wanted_type(self, op: str, dtype: Any, layout: Any) -> Any:
        """The type that an override asks of a tensor as it is sent to the device, if it is another."""
        self._changes = None
        if dtype is None or describe.type_name(dtype) not in FORMATS:
            return None
        if layout != ttnn.TILE_LAYOUT and not describe.type_name(dtype).endswith("_b"):
            return None
        wanted = overrides.wanted_for(self._runtime.settings.overrides, op, current_stack(), by_name=True)
        if "weight_type" not in wanted:
            return None
        self._changes = overrides.Changes()
        name = self._changes.take(wanted, "weight_type", describe.type_name(dtype))
        return getattr(ttnn, name) if self._changes.overridden else None

    def _send(
        self, op: str, host: Any, device: Any, arguments: dict[str, Any], send: Callable[[Any], Any]
    ) -> Any:
        if (dtype := self._wanted_type(op, host.dtype, host.layout)) and self._hosts.unknown_from(
            host
        ) is None:
            references = self._hosts.references(host) or shard_values(host)
            host = ttnn.to_dtype(float32_twin(host, references), dtype)
            self._hosts.remember_references(host, references)
        return self._upload(op, device, arguments, lambda: send(host), lambda: host)

    def _host_tensor_from(self, bound: Bound) -> Any:
        """Make a `Tensor.__init__` call again for the host alone."""
        given = {**bound.given, "self": ttnn.Tensor.__new__(ttnn.Tensor)}
        for name in ("device", "mem_config", "memory_config"):
            if name in given:
                given[name] = ttnn.DRAM_MEMORY_CONFIG if name == "memory_config" else None
        replace(bound, given=given).run()
        return given["self"]

    def _remember_source(self, host: Any, bound: Bound) -> None:
        """Keep the float32 values from which a host tensor was just made, unless it holds them exactly."""
        source = bound.given.get("tensor")
        if isinstance(source, np.ndarray):
            source = torch.from_numpy(np.array(source))
        if not isinstance(source, torch.Tensor):
            return
        if (cause := self._results.cause_of_unknown(source)) is not None:
            self._hosts.remember_unknown(host, cause)
            return
        dtype = describe.type_name(host.dtype)
        reference, origin = self._results.recognise(source) or (source, None)
        if dtype not in FORMATS or (origin is None and str(source.dtype) == f"torch.{dtype}"):
            return
        if bound.given.get("col_tilize"):
            reference = reference.transpose(-2, -1)
        mapper = bound.given.get("mesh_mapper")
        if mapper is None:
            references = [as_array(reference.float())]
        else:
            wide = reference.detach().float().contiguous()
            references = shard_values(ttnn.Tensor(tensor=wide, data_type=ttnn.float32, mesh_mapper=mapper))
        self._hosts.remember_references(host, references, origin)
        if origin is not None and (shadow := self._hosts.shadow(host)):
            shadow.value_ids = origin.value_ids

    def construct(self, op: str, bound: Bound) -> None:
        """`Tensor.__init__`, which `from_torch` calls."""
        tensor, device = bound.given["self"], bound.given.get("device")
        if device is None:
            bound.run()
            copied = tensors_in(list(bound.given.values())[1:])
            if copied and (shadow := self._hosts.shadow(copied[0])):
                self._hosts.remember(tensor, shadow)
            self._remember_source(tensor, bound)
            return
        if dtype := self._wanted_type(op, bound.given.get("data_type"), bound.given.get("layout")):
            bound = bound.changed(data_type=dtype, layout=ttnn.TILE_LAYOUT)

        def transfer() -> Any:
            bound.run()
            return tensor

        def on_host() -> Any:
            host = self._host_tensor_from(bound)
            self._remember_source(host, bound)
            return host

        arguments = {
            name: each for name, each in bound.given.items() if name not in ("self", "tensor", "data")
        }
        self._upload(op, device, arguments, transfer, on_host)

    def to_device(self, op: str, bound: Bound) -> Any:
        """`to_device` and `Tensor.to`. The latter also changes a host tensor's layout."""
        name, tensor = next((name, each) for name, each in bound.given.items() if tensors_in(each))
        device = bound.given.get("device")
        if describe.is_on_device(tensor):
            return self._runtime.call(op if op == "ttnn.to_device" else "ttnn.Tensor.to", bound, None)
        if device is None:
            return self.rearrange_on_host(op, bound)
        return self._send(
            op, tensor, device, dict(bound.given), lambda host: bound.changed(**{name: host}).run()
        )

    def copy_to_device(self, op: str, bound: Bound) -> None:
        host, target = bound.given.get("host_tensor"), bound.given.get("device_tensor")
        if target is None or not describe.is_on_device(target) or not target.is_allocated():
            bound.run()
            return

        def transfer() -> Any:
            bound.run()
            return target

        self._changes = None
        self._upload(op, target.device(), {}, transfer, lambda: host, is_new=False)

    def load(self, op: str, bound: Bound) -> Any:
        """`load_tensor_flatbuffer`, which `load_tensor` calls, and `as_tensor` on a hit in its cache."""
        device = bound.given.get("device")
        host = bound.changed(device=None).run() if "device" in bound.given else bound.run()
        if self.cached_source is not None:
            self._recover_reference(host, self.cached_source)
        if device is None:
            return host
        loaded = host

        def send(tensor: Any) -> Any:
            return bound.run() if tensor is loaded else tensor.to(device, loaded.memory_config())

        return self._send(op, host, device, dict(bound.given), send)

    def _recover_reference(self, cached: Any, source: Callable[[], Any]) -> None:
        """Take `as_tensor`'s torch tensor as the reference, if the cache was really made from it."""
        try:
            fresh = source()
        except Exception:  # With a warm cache, programs pass None or a placeholder.
            return
        if fresh is None or fresh.shape != cached.shape:
            return
        pairs = zip(shard_values(fresh), shard_values(cached), strict=False)
        if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
            stack = current_stack()
            message = (
                f"The cache that ttnn.as_tensor loads at {stack[0].file}:{stack[0].line} holds other values "
                "than the tensor given. A device would use the cache too, so it is also the reference."
            )
            self._recorder.warn(message, stack)
        elif shadow := self._hosts.shadow(fresh):
            self._hosts.remember(cached, shadow)

    def host_tensor_for_cache(self, *args: Any, **kwargs: Any) -> Any:
        """What `as_tensor` with these arguments converts when its cache is empty."""
        given = {**dict(zip(("tensor", "dtype"), args, strict=False)), **kwargs}
        source = given["preprocess"](given["tensor"]) if given.get("preprocess") else given["tensor"]
        mapper = given.get("mesh_mapper")
        mapper = None if hasattr(mapper, "unwrap") else mapper
        layout = given.get("layout", ttnn.ROW_MAJOR_LAYOUT)
        host = ttnn.from_torch(source, given.get("dtype"), layout=layout, mesh_mapper=mapper)
        self._remember_source(host, Bound(ttnn.Tensor, (), {"tensor": source, "mesh_mapper": mapper}, 0))
        return host

    # From the device to the host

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
        host_tensors.fill(host, shards)
        chips = dict(zip(host_chips(len(contents)), contents, strict=True))
        ids = {} if slot.value_id is None else {slot.shape: slot.value_id}
        self._hosts.remember(host, Shadow(chips, overridden=slot.shadow.overridden, value_ids=ids))

    def _download(self, op: str, tensor: Any, transfer: Callable[[], Any]) -> Any:
        """`transfer` makes the real call, and returns the host tensor that it filled with zeros."""
        if not describe.is_on_device(tensor) or not tensor.is_allocated():
            return transfer()
        self._refuse_in_trace(op, tensor.device(), "Reads")
        entry = self._runtime.begin(op, tensor.device())
        slot = self._runtime.slot(entry, tensor)
        self._recorder.describe(entry, {"tensor": {"tensor": 0}}, [("tensor", slot)], [], Plan())
        with self._runtime.reporting(entry, [slot]):
            host = transfer()
        try:
            self._fill(host, slot)
            outcome = Outcome(BIT_EXACT, error=error_of(slot), alone=NO_ERROR)
        except Unmodelled as error:
            slot.mark_unknown(entry.index)
            self._runtime.refuse(entry, str(error))
            self._fill(host, slot)
        if slot.unknown_from is not None:
            outcome = Outcome(UNKNOWN, unknown_from=slot.unknown_from)
            self._results.unknown_from = slot.unknown_from
            mark = "the extreme of their type" if slot.dtype not in FORMATS else "NaN"
            message = f"{op} at {entry.where} reads values that are unknown. They are given as {mark}."
            self._recorder.warn(message, entry.stack, entry=entry)
        self._recorder.finish(entry, [slot], self._recorder.read(entry, [slot]), outcome)
        return host

    def _on_host(self, op: str, tensor: Any) -> Any:
        return self._download(op, tensor, tensor.cpu) if describe.is_on_device(tensor) else tensor

    def from_device(self, op: str, bound: Bound) -> Any:
        """`from_device` and `Tensor.cpu`."""
        tensor = tensors_in(list(bound.given.values()))[0]
        host = self._download(op, tensor, bound.run)
        if not describe.is_on_device(tensor) and (shadow := self._hosts.shadow(tensor)):
            self._hosts.remember(host, shadow)
        return host

    def copy_to_host(self, op: str, bound: Bound) -> None:
        def transfer() -> Any:
            bound.run()
            return bound.given["host_tensor"]

        self._download(op, bound.given["device_tensor"], transfer)

    def read(self, op: str, bound: Bound) -> Any:
        """`item`, `to_list`, `to_numpy` and the like: the real method, on a host tensor with the values."""
        return bound.run(lambda tensor: self._on_host(op, tensor))

    def to_torch(self, op: str, bound: Bound) -> Any:
        host = self._on_host(op, bound.given["self"])
        result = bound.changed(self=host).run()
        shadow, references = self._hosts.shadow(host), self._hosts.references(host)
        if shadow and shadow.value_ids and references and result.is_floating_point():
            if bound.given.get("mesh_composer") is not None:
                references = [as_array(bound.changed(self=float32_twin(host, references)).run())]
            self._results.remember(result, references[0], shadow)
        return result

    def show(self, op: str, bound: Bound) -> str:
        """`repr`. Debuggers and test reports call it too, so it is not recorded and never stops."""
        tensor = bound.given["self"]
        if not describe.is_on_device(tensor) or not tensor.is_allocated():
            return str(bound.run())
        is_open = tensor.device().id() in self._runtime.memories
        slot = self._runtime.device_slot(tensor) if is_open else None
        if slot is None or slot.unknown_from is not None or tensor.device().id() in self._runtime.capturing:
            return f"ttnn.Tensor(<values unknown>, shape={tensor.shape}, dtype={tensor.dtype})"
        host = tensor.cpu()
        self._fill(host, slot)
        return str(bound.changed(self=host).run())

    def dump(self, op: str, bound: Bound) -> None:
        """`dump_tensor_flatbuffer`. The file gets what the program alone would write, or nothing."""
        path_name, tensor_name = (each.name for each in bound.parameters[:2])
        host = self._on_host(op, bound.given[tensor_name])
        path, shadow, stack = Path(bound.given[path_name]), self._hosts.shadow(host), current_stack()
        where = f"{op} at {stack[0].file}:{stack[0].line}"
        if shadow and any(each.reference is None for each in shadow.chips.values()):
            message = (
                f"{where} would write values that Tilescope does not know to {path}. It was not written."
            )
            self._recorder.write_sources(stack)
            place = {"op": op, "file": stack[0].file, "line": stack[0].line, "stack": stack}
            self._recorder.journal.problem("unmodelled", message, stopped=True, **place)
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

    # On the host

    def rearrange_on_host(self, op: str, bound: Bound) -> Any:
        """A function that only moves host values. The same call on float32 twins moves the references."""
        sources = tensors_in(list(bound.given.values()))
        if any(map(describe.is_on_device, sources)):
            return self._runtime.call(op, bound, None)
        result = bound.run()
        known = [shadow for shadow in map(self._hosts.shadow, sources) if shadow]
        causes = [cause for cause in map(self._hosts.unknown_from, sources) if cause is not None]
        if causes:
            for host in tensors_in(result):
                self._hosts.remember_unknown(host, causes[0])
        elif known and all(describe.type_name(each.dtype) in FORMATS for each in sources):
            twins = bound.run(
                lambda host: float32_twin(host, self._hosts.references(host) or shard_values(host))
            )
            for host, twin in zip(tensors_in(result), tensors_in(twins), strict=True):
                if host.shape == twin.shape:
                    self._hosts.remember_references(host, shard_values(twin), known[0])
        return result

    def split_or_join(self, op: str, bound: Bound) -> Any:
        """`get_device_tensors` and `combine_device_tensors`, whose device tensors share their buffer."""
        if any(map(describe.is_on_device, tensors_in(list(bound.given.values())))):
            return bound.run()
        return self.rearrange_on_host(op, bound)

    def redistribute(self, op: str, bound: Bound) -> Any:
        """`aggregate_tensor` and `distribute_tensor`, which work on the host."""
        device = bound.given.get("mesh_device")
        on_host = bound.changed(tensor=self._on_host(op, bound.given["tensor"]))
        host = self.rearrange_on_host(op, on_host if device is None else on_host.changed(mesh_device=None))
        if device is None:
            return host
        self._changes = None
        return self._upload(op, device, {}, on_host.run, lambda: host)
