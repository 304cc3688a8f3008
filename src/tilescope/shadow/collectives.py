"""Models of the ops that pass values between the chips of a mesh."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tilescope import numerics
from tilescope.shadow.call import BIT_EXACT, MODELLED, OPAQUE, Chip, ModelCall, Unmodelled, Values, model

_TRANSPORT = (
    "ag_global_semaphores",
    "barrier_semaphore",
    "barrier_semaphores",
    "buffer_tensor",
    "chunks_per_sync",
    "intermediate_memory_config",
    "multi_device_global_semaphore",
    "num_buffers_per_channel",
    "num_devices",
    "num_links",
    "num_workers_per_link",
    "persistent_buffers",
    "persistent_output_buffer",
    "persistent_output_buffers",
    "persistent_output_tensor",
    "rs_global_semaphores",
    "topology",
    "use_broadcast",
    "use_l1_small_for_semaphores",
    "use_noc1_only",
    "use_optimal_ccl_for_llama",
)
"""Arguments that say how values travel, and not what they are."""


def _group(call: ModelCall) -> list[Chip]:
    """The chips that take part with this one: those along `cluster_axis`, or all."""
    call.ignore(*_TRANSPORT)
    axis = call.get("cluster_axis")
    if axis is None:
        return list(call.chips)
    return [each for each in call.chips if each[1 - axis] == call.chip[1 - axis]]


def _shards(call: ModelCall) -> list[Values]:
    return [call["input_tensor"].read_chip(chip) for chip in _group(call)]


def _stored(call: ModelCall, values: Values) -> Values:
    """Block floats that are cut or joined inside a tile get new shared exponents."""
    output = call.outputs[-1]
    if call.exact or output.format is None:
        return values
    return numerics.pack(values, output.format)


def _sum(call: ModelCall) -> Values:
    operation = call.get("math_op")
    if operation is not None and operation.name != "Sum":
        raise Unmodelled(f"only a sum is modelled, and math_op is {operation.name}")
    shards, data_format = _shards(call), call["input_tensor"].format
    if call.exact or data_format is None:
        total: Values = functools.reduce(np.add, shards)
        return total
    config = call.get("compute_kernel_config")
    fp32_dest = bool(call.get("fp32_dest_acc") or (config and config.fp32_dest_acc_en))
    fp32_dest = fp32_dest or data_format == "Float32"

    def add(first: Values, second: Values) -> Values:
        dest = numerics.elementwise("add", first, second, fp32_dest=fp32_dest, arch=call.arch)
        return numerics.pack(dest, data_format, fp32_dest=fp32_dest)

    return functools.reduce(add, shards)


def _own_part(call: ModelCall, values: Values) -> Values:
    group = _group(call)
    return np.split(values, len(group), call["dim"])[group.index(call.chip)]


def _as_last_output(call: ModelCall, values: Values) -> list[Any]:
    """Some forms return their scratch buffers before the result."""
    return [*[OPAQUE] * (len(call.outputs) - 1), _stored(call, values)]


@model(
    "ttnn.all_gather", "ttnn.experimental.all_gather_async", label=BIT_EXACT, moves=True, across_chips=True
)
def all_gather(call: ModelCall) -> Any:
    return _as_last_output(call, np.concatenate(_shards(call), call["dim"]))


@model("ttnn.all_broadcast", label=BIT_EXACT, moves=True, across_chips=True)
def all_broadcast(call: ModelCall) -> Any:
    return _shards(call)


@model("ttnn.mesh_partition", label=BIT_EXACT, moves=True, across_chips=True)
def mesh_partition(call: ModelCall) -> Any:
    return _stored(call, _own_part(call, call["input_tensor"].values))


@model(
    "ttnn.reduce_scatter",
    "ttnn.experimental.reduce_scatter_minimal_async",
    "ttnn.experimental.reduce_scatter_minimal_direct",
    label=MODELLED,
    across_chips=True,
)
def reduce_scatter(call: ModelCall) -> Any:
    return _as_last_output(call, _own_part(call, _sum(call)))


@model("ttnn.all_reduce", "ttnn.experimental.all_reduce_async", label=MODELLED, across_chips=True)
def all_reduce(call: ModelCall) -> Any:
    return _as_last_output(call, _sum(call))
