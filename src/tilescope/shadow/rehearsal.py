"""Learns what ttnn will choose for a call, by making it once without dispatch.

Such a call compiles its kernels and reports its circular buffers. It allocates nothing and adds nothing to
the program cache, so the program cannot tell that it happened.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import re
import shutil
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import ttnn

from tilescope.shadow import describe
from tilescope.shadow.call import Compute, DeviceOp, GeneratedKernel
from tilescope.shadow.signatures import BoundCall

_GRAPH = ttnn._ttnn.graph
_COMPUTE = re.compile(
    r"ComputeKernelConfig\(math_fidelity=(\w+),math_approx_mode=(\d),fp32_dest_acc_en=(\d),packer_l1_acc=(\d)"
)
_CORE_RANGE = re.compile(r"(\d+)-(\d+) - (\d+)-(\d+)")
_KERNEL_ARGUMENT = re.compile(r'\{"(\w+)",\s*(\d+)')
_DEFINE = re.compile(r"^#define (\w+) ?(.*)$", re.MULTILINE)
_CIRCULAR = ("circular_buffer_allocate", "dataflow_buffer_allocate", "scratchpad_allocate")
_Value = TypeVar("_Value")


class Recent(Generic[_Value]):
    """The latest entries only, so that a loop whose arguments keep changing does not fill memory."""

    def __init__(self, most: int):
        self._most = most
        self._entries: OrderedDict[Hashable, _Value] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def forget(self, key: Hashable) -> None:
        del self._entries[key]

    def get(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        if key in self._entries:
            self._entries.move_to_end(key)
            return self._entries[key]
        value = self._entries[key] = make()
        if len(self._entries) > self._most:
            self._entries.popitem(last=False)
        return value


@dataclass(frozen=True)
class Plan:
    device_ops: Sequence[DeviceOp] = ()
    kernels: Sequence[GeneratedKernel] = ()
    circular_buffers: list[dict[str, Any]] = field(default_factory=list)
    cb_bytes: int | None = None
    cores: list[list[int]] = field(default_factory=list)
    l1_growth: int = 0
    """The most L1 per bank that the op holds at once beyond its inputs, circular buffers aside."""
    complete: bool = False
    """The call was accepted."""

    @property
    def compute(self) -> Compute | None:
        return next((each.compute for each in self.device_ops if each.compute), None)


def core_ranges(text: str) -> list[list[int]]:
    return [list(map(int, each)) for each in _CORE_RANGE.findall(text)]


def _device_op(node: dict[str, Any]) -> DeviceOp:
    attributes, inputs = [*node["arguments"], "", ""][:2]
    found = _COMPUTE.search(attributes)
    compute = Compute(found[1], found[3] == "1", found[4] == "1", found[2] == "1") if found else None
    return DeviceOp(node["params"]["name"], attributes, compute, inputs)


def _peak_per_core(buffers: list[dict[str, Any]]) -> int:
    """A circular buffer has one address on all its cores, so it starts above the fullest of them."""
    ends: dict[tuple[int, int], int] = {}
    for buffer in buffers:
        cores = [
            core
            for left, top, right, bottom in buffer["cores"]
            for core in itertools.product(range(left, right + 1), range(top, bottom + 1))
        ]
        start = max((ends.get(core, 0) for core in cores), default=0)
        ends.update(dict.fromkeys(cores, start + buffer["size"]))
    return max(ends.values(), default=0)


def plan_of(nodes: list[dict[str, Any]], stand_ins: int = 0, *, complete: bool = True) -> Plan:
    """What a graph capture shows. Its first allocations are those of the `stand_ins` for the inputs."""
    device_ops: list[DeviceOp] = []
    programs: list[list[dict[str, Any]]] = [[]]
    cores: list[list[int]] = []
    held = growth = 0
    for node in nodes:
        kind, params = node["node_type"], node["params"] or {}
        if kind == "function_start" and (
            "program_factory_type" in params or params["name"].endswith("Operation")
        ):
            device_ops.append(_device_op(node))
            programs.append([])
        elif kind in _CIRCULAR:
            ranges = core_ranges(params["core_range_set"])
            cores += [each for each in ranges if each not in cores]
            if "1" not in (str(params.get("globally_allocated")), str(params.get("borrows_memory"))):
                programs[-1].append({"size": int(params["size"]), "cores": ranges})
        elif kind == "buffer_allocate" and stand_ins:
            stand_ins -= 1
        elif kind in ("buffer_allocate", "buffer_deallocate") and params["type"] == "L1":
            held += int(params["max_size_per_bank"]) * (1 if kind == "buffer_allocate" else -1)
            growth = max(growth, held)
    cb_bytes, largest = max(((_peak_per_core(each), each) for each in programs), key=lambda pair: pair[0])
    return Plan(device_ops, (), largest, cb_bytes if complete else None, cores, growth, complete)


@contextlib.contextmanager
def captured(mode: Any = _GRAPH.RunMode.NORMAL) -> Iterator[list[dict[str, Any]]]:
    """A graph capture. The list has its nodes once the block has ended."""
    nodes: list[dict[str, Any]] = []
    _GRAPH.begin_graph_capture(mode)
    try:
        yield nodes
    finally:
        nodes += _GRAPH.end_graph_capture()


def stand_in(tensor: Any) -> Any:
    """A new tensor like this one, on every chip of its device."""
    other = ttnn._ttnn.operations.core.allocate_tensor_on_device(tensor.spec, tensor.device())
    if len(other.device_coords()) == len(tensor.device_coords()) > 1:
        other.update_tensor_topology(tensor.tensor_topology())
    return other


def _try_with_stand_ins(bound: BoundCall) -> tuple[int, bool]:
    """The real inputs stay out of it: an op that freed one here would leave ttnn's allocator corrupt."""
    made: dict[int, Any] = {}

    def swap(tensor: Any) -> Any:
        if describe.is_on_device(tensor) and id(tensor) not in made:
            made[id(tensor)] = stand_in(tensor)
        return made.get(id(tensor), tensor)

    try:
        replace(bound, function=bound.bare).run(swap)
    except Exception:  # The real call follows, and raises the same for the program to see.
        return len(made), False
    else:
        return len(made), True
    finally:
        made.clear()


def rehearse(bound: BoundCall) -> Plan:
    # A real tensor that the collector freed during this capture would corrupt the allocator too.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with captured(_GRAPH.RunMode.NO_DISPATCH) as nodes:
            count, complete = _try_with_stand_ins(bound)
    finally:
        if was_collecting:
            gc.enable()
    return plan_of(nodes, count, complete=complete)


def compute_config(compute: Compute, like: Any = None) -> Any:
    """ttnn's own form of `compute`, with the other fields of the config `like`."""
    config = ttnn.WormholeComputeKernelConfig(
        math_fidelity=getattr(ttnn.MathFidelity, compute.fidelity),
        math_approx_mode=compute.approximate,
        fp32_dest_acc_en=compute.fp32_dest,
        packer_l1_acc=compute.l1_accumulate,
    )
    if like is not None:
        config.dst_full_sync_en, config.throttle_level = like.dst_full_sync_en, like.throttle_level
    return config


def compute_parameter(bound: BoundCall) -> str | None:
    return next((each.name for each in bound.parameters if "ComputeKernelConfig" in each.annotation), None)


def _read_kernel(folder: Path) -> GeneratedKernel:
    headers = {each.name: each.read_text(errors="replace") for each in folder.glob("*.h")}
    arguments = _KERNEL_ARGUMENT.findall(headers.get("named_ct_arg_map_generated.h", ""))
    defines = _DEFINE.findall(headers.get("defines_generated.h", ""))
    return GeneratedKernel(
        folder.parent.name, {name: int(value) for name, value in arguments}, dict(defines), headers
    )


def _rehearse_afresh(bound: BoundCall, cache: Path, prefixes: Sequence[str]) -> Plan:
    def folders() -> list[Path]:
        return sorted(folder for each in prefixes for folder in cache.glob(f"*/kernels/{each}*/*"))

    for folder in folders():
        shutil.rmtree(folder, ignore_errors=True)
    ttnn._ttnn.device.ClearKernelCache()
    return replace(rehearse(bound), kernels=[_read_kernel(each) for each in folders()])


def rehearse_for_kernels(bound: BoundCall, cache: Path, prefixes: Sequence[str]) -> Plan:
    """Also read the generated headers of the kernels whose names begin with these prefixes."""
    plan = _rehearse_afresh(bound, cache, prefixes)
    parameter = compute_parameter(bound)
    if plan.kernels or not plan.complete or plan.compute is None or parameter is None:
        return plan
    # The program cache had this program, so nothing was generated. Throttling changes no blocking and no
    # arithmetic, but makes it another program, which spares clearing a cache that the user may be counting.
    config = compute_config(plan.compute, bound.given.get(parameter))
    levels = ttnn.ThrottleLevel
    config.throttle_level = levels.LEVEL_4 if config.throttle_level == levels.LEVEL_5 else levels.LEVEL_5
    return replace(
        plan, kernels=_rehearse_afresh(bound.changed(**{parameter: config}), cache, prefixes).kernels
    )
