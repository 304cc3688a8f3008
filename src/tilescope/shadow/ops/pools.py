"""Pooling and upsampling of NHWC images."""

from __future__ import annotations

import dataclasses

import numpy as np

from tilescope.numerics.compute import ComputeCore
from tilescope.numerics.convert import from_host
from tilescope.numerics.convolution import Window
from tilescope.shadow.call import BIT_EXACT, GOLDEN, MODELLED, ModelCall, Unmodelled, Values, model
from tilescope.shadow.ops.convolution import as_output, edges, images, pair, window_of
from tilescope.shadow.ops.movement import moved
from tilescope.shadow.ops.reductions import device_sum
from tilescope.shadow.ops.steps import compute_of, device_op, floats, lower_label, rounded

_ABOUT_MEMORY = (
    "applied_shard_scheme",
    "config_tensor_in_dram",
    "deallocate_input",
    "dram_slice_config",
    "reallocate_halo_output",
    "reallocate_output",
)


def _input(call: ModelCall) -> Values:
    call.ignore(*_ABOUT_MEMORY)
    return images(call[0], call["batch_size"], call["input_h"], call["input_w"], call["channels"])


def _window(call: ModelCall, x: Values) -> Window:
    """With ceil_mode the padding grows by a last, partial window, if that starts inside the image."""
    window = window_of(call)
    if not call["ceil_mode"]:
        return window
    padding = list(window.padding)
    for axis, (span, step) in enumerate(zip(window.span, window.stride, strict=True)):
        reached = x.shape[1 + axis] + padding[2 * axis]
        last_start = -(-(reached + padding[2 * axis + 1] - span) // step) * step
        if last_start < reached:
            padding[2 * axis + 1] = last_start + span - reached
    return dataclasses.replace(window, padding=edges(padding))


@model("ttnn.max_pool2d", label=BIT_EXACT, moves=True)
def max_pool(call: ModelCall) -> Values:
    if call["return_indices"]:
        raise Unmodelled("return_indices is not modelled")
    x = _input(call)
    return moved(call, call[0], as_output(call, _window(call, x).over(x, -np.inf).max(axis=(3, 4))))


def _average(call: ModelCall, windows: Values, divisors: Values | int) -> Values:
    """The matrix unit multiplies each window by the reciprocal of its divisor, which is held in bf16."""
    factors = np.array(1 / divisors, np.float32, ndmin=4)
    if call.exact:
        return rounded(call, as_output(call, windows.sum(axis=(3, 4)) * factors))
    stacks = windows.reshape(-1, windows.shape[3] * windows.shape[4], windows.shape[5])
    if device_op(call, "Reduce"):  # A window that covers the whole image is a plain reduction.
        return rounded(call, as_output(call, device_sum(call, stacks, (1,), factors.item())))
    compute = compute_of(call) if call.compute else ComputeCore(arch=call.arch)
    rows = np.broadcast_to(from_host(factors, "Float16_b"), (*windows.shape[:3], stacks.shape[1]))
    means = compute.matmul(np.ascontiguousarray(rows).reshape(len(stacks), 1, -1), stacks)
    return rounded(call, as_output(call, means))


@model("ttnn.avg_pool2d", label=MODELLED)
def average_pool(call: ModelCall) -> Values:
    x = _input(call)
    window, (top, bottom, left, right) = _window(call, x), edges(call["padding"])
    pixels, counts_padding = np.ones((1, *x.shape[1:3], 1), np.float32), call["count_include_pad"]
    counted = np.pad(pixels, [(0, 0), (top, bottom), (left, right), (0, 0)], constant_values=counts_padding)
    by_ceil_mode = 0, window.padding[1] - bottom, 0, window.padding[3] - right  # It is never counted.
    divisors = dataclasses.replace(window, padding=by_ceil_mode).over(counted).sum(axis=(3, 4))
    override = call["divisor_override"]
    if override == 0:
        raise Unmodelled("its divisor_override is 0")
    return _average(call, window.over(x), override or divisors)


@model("ttnn.adaptive_avg_pool2d", "ttnn.adaptive_max_pool2d", label=MODELLED)
def adaptive_pool(call: ModelCall) -> Values:
    x, (rows, columns) = _input(call), pair(call["output_size"])
    if x.shape[1] % rows or x.shape[2] % columns:
        raise Unmodelled("an output size that does not divide the input's is not modelled")
    size = x.shape[1] // rows, x.shape[2] // columns
    windows = Window(size, size).over(x)
    if "max" in call.op:
        return rounded(call, as_output(call, windows.max(axis=(3, 4))))
    return _average(call, windows, size[0] * size[1])


@model("ttnn.upsample", label=BIT_EXACT)
def upsample(call: ModelCall) -> Values:
    import torch

    factors = np.broadcast_to(call["scale_factor"], 2).astype(float).tolist()
    if call["mode"] != "nearest":
        lower_label(call, GOLDEN, "The interpolation is exact, and rounded once.")
    elif any(each % 1 for each in factors):
        lower_label(call, MODELLED, "With such a factor the device may pick a neighbouring pixel.")
    x = torch.tensor(floats(call[0])).permute(0, 3, 1, 2)
    result = torch.nn.functional.interpolate(x, scale_factor=factors, mode=call["mode"])
    return rounded(call, result.permute(0, 2, 3, 1).numpy())
