"""How values reach the device. The mock drops them, so they are taken from the same tensor on the host."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import ttnn

from tilescope.numerics.api import pack
from tilescope.shadow import describe, host_calls, overrides, rehearsal
from tilescope.shadow.call import BIT_EXACT, FORMATS, MODELLED, UNKNOWN
from tilescope.shadow.evaluation import NO_ERROR, StepOutcome, error_of
from tilescope.shadow.host_tensors import as_array, float32_twin, shard_values
from tilescope.shadow.rehearsal import Plan
from tilescope.shadow.runtime import Runtime
from tilescope.shadow.signatures import BoundCall, tensors_in
from tilescope.shadow.source_lines import current_stack
from tilescope.shadow.store import Slot

__tracebackhide__ = True


def _repack(slot: Slot) -> None:
    for content in set(slot.shadow.chips.values()):
        if content.reference is not None:
            precise = slot.dtype == "bfloat8_b"
            content.device = pack(content.reference, FORMATS[slot.dtype], fp32_dest=True, precise=precise)


def _host_tensor_from(bound: BoundCall) -> Any:
    """Make a `Tensor.__init__` call again, for the host alone."""
    host = ttnn.Tensor.__new__(ttnn.Tensor)
    places = {"device": None, "mem_config": None, "memory_config": ttnn.DRAM_MEMORY_CONFIG}
    bound.changed(self=host, **{name: each for name, each in places.items() if name in bound.given}).run()
    return host


class Uploads:
    """Each public method stands for one or more of ttnn's functions. `op` is the name to record."""

    def __init__(self, runtime: Runtime):
        self._runtime = runtime
        self._hosts = runtime.hosts
        self._recorder = runtime.recorder
        self._results = runtime.results
        self.cached_source: Callable[[], Any] | None = None
        """While `as_tensor` runs: makes the host tensor that it would make without its cache."""

    def upload(
        self,
        op: str,
        device: Any,
        arguments: Mapping[str, Any],
        transfer: Callable[[], Any],
        host: Callable[[], Any],
        changes: overrides.Changes | None = None,
    ) -> Any:
        """`transfer` makes the real call and returns the device tensor. `host` gives the same on the host."""
        runtime = self._runtime
        if device.id() in runtime.capturing:
            runtime.throw(op, device, "Writes are not supported during trace capture.")
        entry = runtime.begin(op, device)
        described = describe.arguments(
            {name: each for name, each in arguments.items() if each is not None and not tensors_in(each)}
        )
        with runtime.reporting(entry, (), lambda: self._recorder.describe(entry, described, [], [], Plan())):
            with rehearsal.captured() as nodes:
                tensor = transfer()
            source = self._hosts.slot(host())
        plan = replace(rehearsal.plan_of(nodes), cb_bytes=None)
        target = runtime.settle(entry, device, [tensor])[0]
        came_from_device = source.value_id is not None
        shadow = target.shadow
        is_weight = not shadow.value_ids and not came_from_device
        shadow.changed()
        shadow.chips.update(source.spread_over(target.chips).shadow.chips)
        shadow.overridden = source.shadow.overridden or bool(changes and changes.overridden)
        shadow.loaded_at = entry.stack if is_weight else None
        outcome = StepOutcome(BIT_EXACT, written=[target], unknown_from=target.unknown_from)
        if plan.device_ops and arguments.get("enable_bfloat_opt") and target.dtype.endswith("_b"):
            _repack(target)
            outcome.label, outcome.note = MODELLED, "The device's packer made these block floats."
        if target.unknown_from is not None:
            outcome.label = UNKNOWN
        else:
            outcome.error = error_of(target)
            outcome.alone = NO_ERROR if came_from_device else outcome.error
        chosen = vars(changes) if changes else None
        self._recorder.describe(entry, described, [("tensor", source)], [target], plan, chosen)
        self._recorder.finish(entry, [source], [source.value_id], outcome, plan.l1_growth)
        return tensor

    def _overridden_type(self, op: str, dtype: Any, layout: Any, changes: overrides.Changes) -> Any:
        """The type that an override asks of a tensor as it is sent to the device, if it is another."""
        name = dtype and describe.type_name(dtype)
        if name not in FORMATS or (layout != ttnn.TILE_LAYOUT and not name.endswith("_b")):
            return None
        wanted = overrides.wanted_for(self._runtime.settings.overrides, op, current_stack(), by_name=True)
        # A block float is where precision is lost, so that call says that it takes an override.
        if "weight_type" not in wanted and not name.endswith("_b"):
            return None
        name = changes.take(wanted, "weight_type", name)
        return getattr(ttnn, name) if changes.overridden else None

    def _send(self, op: str, host: Any, bound: BoundCall, send: Callable[[Any], Any]) -> Any:
        changes = overrides.Changes()
        is_known = self._hosts.unknown_from(host) is None
        if is_known and (dtype := self._overridden_type(op, host.dtype, host.layout, changes)):
            references = self._hosts.references(host) or shard_values(host)
            host = ttnn.to_dtype(float32_twin(host, references), dtype)
            self._hosts.remember_references(host, references)
        return self.upload(op, bound.given["device"], bound.given, lambda: send(host), lambda: host, changes)

    def _remember_source(self, host: Any, given: Mapping[str, Any]) -> None:
        """Keep the float32 values from which a host tensor was just made, unless it holds them exactly."""
        source = given.get("tensor")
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
        if given.get("col_tilize"):
            reference = reference.transpose(-2, -1)
        mapper = given.get("mesh_mapper")
        if mapper is None:
            references = [as_array(reference.float())]
        else:
            wide = reference.detach().float().contiguous()
            references = shard_values(ttnn.Tensor(tensor=wide, data_type=ttnn.float32, mesh_mapper=mapper))
        self._hosts.remember_references(host, references, origin)
        if origin is not None and (shadow := self._hosts.shadow(host)):
            shadow.value_ids = origin.value_ids
            for content in shadow.chips.values():
                content.padding = given.get("pad_value") or 0

    def construct(self, op: str, bound: BoundCall) -> None:
        """`Tensor.__init__`, which `from_torch` calls."""
        tensor, device = bound.given["self"], bound.given.get("device")
        if device is None:
            bound.run()
            copied = tensors_in(list(bound.given.values())[1:])
            if copied and (shadow := self._hosts.shadow(copied[0])):
                self._hosts.remember(tensor, shadow)
            self._remember_source(tensor, bound.given)
            return
        changes = overrides.Changes()
        if dtype := self._overridden_type(
            op, bound.given.get("data_type"), bound.given.get("layout"), changes
        ):
            bound = bound.changed(data_type=dtype, layout=ttnn.TILE_LAYOUT)

        def transfer() -> Any:
            bound.run()
            return tensor

        def on_host() -> Any:
            host = _host_tensor_from(bound)
            self._remember_source(host, bound.given)
            return host

        arguments = {
            name: each for name, each in bound.given.items() if name not in ("self", "tensor", "data")
        }
        self.upload(op, device, arguments, transfer, on_host, changes)

    def to_device(self, op: str, bound: BoundCall) -> Any:
        """`to_device` and `Tensor.to`. The latter also changes a host tensor's layout."""
        name, tensor = bound.tensors[0]
        device = bound.given.get("device")
        if describe.is_on_device(tensor):
            return self._runtime.call(op if op == "ttnn.to_device" else "ttnn.Tensor.to", bound)
        if device is None:
            return host_calls.rearrange(self._hosts, bound)
        return self._send(op, tensor, bound, lambda host: bound.changed(**{name: host}).run())

    def copy_to_device(self, op: str, bound: BoundCall) -> None:
        host, target = bound.given.get("host_tensor"), bound.given.get("device_tensor")
        if target is None or not describe.is_on_device(target):
            bound.run()
            return
        if not describe.is_live(target):
            self._runtime.refuse_freed_tensor(op)

        def transfer() -> Any:
            bound.run()
            return target

        self.upload(op, target.device(), {}, transfer, lambda: host)

    def load(self, op: str, bound: BoundCall) -> Any:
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

        return self._send(op, host, bound, send)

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
                f"The cache that ttnn.as_tensor loads at {stack[0].where} holds other values "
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
        self._remember_source(host, {"tensor": source, "mesh_mapper": mapper})
        return host
