"""Convolutions. Prepared weights are not computed: each keeps its original beside it, as a note."""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np

from tilescope.numerics.convert import from_host
from tilescope.numerics.convolution import ChannelShards, Window, convolve, dense_weights
from tilescope.shadow.call import (
    BIT_EXACT,
    FORMATS,
    MODELLED,
    OPAQUE,
    DeviceOp,
    ModelCall,
    TensorOperand,
    Unmodelled,
    Values,
    model,
)
from tilescope.shadow.ops.activations import Activation
from tilescope.shadow.ops.matmul import blocks_of
from tilescope.shadow.ops.steps import (
    BLOCK_FLOATS,
    check_recorded,
    compute_of,
    device_op,
    fitted,
    floats,
    in_ttnn,
    lower_label,
    rounded,
)


def pair(value: Any) -> tuple[int, int]:
    first, second = (value, value) if isinstance(value, int) else value
    return first, second


def edges(padding: Any) -> tuple[int, int, int, int]:
    """Top, bottom, left and right, from those four or from one number for each axis."""
    if isinstance(padding, int) or len(padding) == 2:
        height, width = pair(padding)
        return height, height, width, width
    top, bottom, left, right = padding
    return top, bottom, left, right


def window_of(call: ModelCall) -> Window:
    size, stride, dilation = (pair(call.get(name, 1)) for name in ("kernel_size", "stride", "dilation"))
    return Window(size, stride, edges(call["padding"]), dilation)


def images(source: TensorOperand, batch: int, height: int, width: int, channels: int) -> Values:
    """NHWC values, from a tensor that may have its pixels in one long axis, and spare channels."""
    pixels = floats(source).reshape(-1, source.shape[-1])
    if len(pixels) < batch * height * width:
        raise Unmodelled(f"its input has {len(pixels)} pixels, and its sizes say {batch * height * width}")
    return fitted(pixels, (batch * height * width, channels)).reshape(batch, height, width, channels)


def as_output(call: ModelCall, result: Values) -> Values:
    """An NHWC result with a row for each pixel, and with any spare channels that the output has."""
    pixels = result.reshape(-1, result.shape[-1])
    return fitted(pixels, (len(pixels), call.outputs[0].shape[-1]))


def _groups(call: ModelCall) -> int:
    """ttnn takes 0 for no groups as well."""
    return int(call["groups"] or 1)


def _original(operand: TensorOperand) -> Values:
    return floats(operand) if operand.note is None else np.asarray(operand.note)


_PREPARE = """prepare_conv_weights prepare_conv_bias
    prepare_conv_transpose2d_weights prepare_conv_transpose2d_bias"""


@model(*in_ttnn(_PREPARE), label=BIT_EXACT, moves=True, host=True)
def prepare(call: ModelCall) -> Any:
    call.ignore(*call.names)  # They decide the layout, which the convolution's model does not need.
    if call.get("mirror_kernel") is False:
        raise Unmodelled("weights that are prepared without mirroring are not modelled")
    call.keep(_original(call["weight_tensor"] if "weight_tensor" in call else call["bias_tensor"]))
    return OPAQUE


@functools.lru_cache(maxsize=1024)
def _weight_formats(inputs: str) -> list[str]:
    """The formats of the weight and the bias as they reached the device operation."""
    return [FORMATS[name.lower()] for name in re.findall(r"dtype=DataType::(\w+)", inputs)[1:3]]


def _shards(call: ModelCall, chosen: DeviceOp, window: Window) -> ChannelShards:
    shard = re.search(r"memory_layout=TensorMemoryLayout::(\w+).*?shape=\[\d+, (\d+)\]", chosen.inputs)
    if shard is None:
        raise Unmodelled("the shards of its input could not be read from ttnn")
    config = call["conv_config"]
    whole_window = (
        shard[1] == "WIDTH_SHARDED"
        or (shard[1] == "BLOCK_SHARDED" and getattr(config, "full_inner_dim", False))
        or getattr(config, "enable_activation_reuse", False)
    )
    is_sliced = sum(each.name == chosen.name for each in call.device_ops) > 1
    if whole_window or is_sliced or device_op(call, "Fold") or window.dilation != (1, 1):
        lower_label(call, MODELLED, "No convolution with this order of K blocks was recorded.")
    return ChannelShards(int(shard[2]), whole_window)


def _on_device(call: ModelCall, x: Values, weight: Values, bias: Values | None, window: Window) -> Values:
    chosen = device_op(call, "Conv2d") or device_op(call, "Matmul")
    if chosen is None or chosen.compute is None:
        raise Unmodelled("the device operation that ttnn chose for it is not known")
    compute, formats, out = compute_of(call, chosen.name), _weight_formats(chosen.inputs), call.outputs[0]
    check_recorded(call, call["input_tensor"])
    if _groups(call) > 1 or out.dtype in BLOCK_FLOATS or chosen.compute.l1_accumulate:
        lower_label(call, MODELLED, "Groups, block-float outputs and L1 accumulation were not recorded.")
    blocks = None
    if chosen.name.startswith("Matmul"):
        shards = ChannelShards(x.shape[-1], whole_window=True)
        blocks = blocks_of(call, compute, x.shape[-1] * weight[0, 0].size, has_bias=bias is not None)
        if window.size != (1, 1):
            lower_label(call, MODELLED, "No convolution that is folded into a matmul was recorded.")
    else:
        shards = _shards(call, chosen, window)
    return convolve(
        compute,
        compute.unpack(x, call["input_tensor"].format),
        compute.unpack(dense_weights(weight, _groups(call), formats[0]), formats[0]),
        None if bias is None else from_host(bias, formats[-1]),
        window,
        shards,
        out_format=out.format or compute.dest_format,
        l1_accumulate=chosen.compute.l1_accumulate,
        as_matmul=blocks,
    )


def _exact(x: Values, weight: Values, bias: Values | None, window: Window, groups: int) -> Values:
    import torch

    padded = np.pad(x, [(0, 0), window.padding[:2], window.padding[2:], (0, 0)])
    operands = torch.from_numpy(padded).permute(0, 3, 1, 2), torch.tensor(weight)
    result = torch.nn.functional.conv2d(*operands, None, window.stride, 0, window.dilation, groups)
    return np.asarray(result.permute(0, 2, 3, 1).numpy() + (0 if bias is None else bias))


def _weight(call: ModelCall, size: tuple[int, int]) -> Values:
    weight = _original(call["weight_tensor"])
    if [each for each in weight.shape[2:] if each > 1] != [each for each in size if each > 1]:
        raise Unmodelled(
            "its weights were prepared elsewhere, as in an earlier run, so the original is unknown"
        )
    return weight.reshape(*weight.shape[:2], *size)


def _convolution(call: ModelCall, x: Values, weight: Values, window: Window) -> list[Any]:
    call.ignore("slice_config", "dram_slice_config", "compute_config")
    call.ignore("return_output_dim", "return_weights_and_bias")
    config, outputs, given = call["conv_config"], call["out_channels"], call["bias_tensor"]
    if config is not None and config.padding_mode.name != "Zeros":
        raise Unmodelled(f"the padding mode {config.padding_mode.name} is not modelled")
    weight = fitted(weight, (outputs, x.shape[-1] // _groups(call), *window.size))
    bias = None if given is None else fitted(_original(given).reshape(1, -1), (1, outputs))
    if call.exact:
        result = _exact(x, weight, bias, window, _groups(call))
    else:
        result = _on_device(call, x, weight, bias, window)
    if config is not None and config.activation is not None:
        result = Activation.of(config.activation).apply(call, compute_of(call), result)
    prepared = [call["weight_tensor"], given][: len(call.outputs) - 1]
    for index, each in enumerate(prepared, 1):
        call.keep(_original(each), index)
    return [rounded(call, as_output(call, result)), *[OPAQUE] * len(prepared)]


def _input(call: ModelCall, height: int, width: int) -> Values:
    return images(call["input_tensor"], call["batch_size"], height, width, call["in_channels"])


@model("ttnn.conv2d", label=BIT_EXACT, kernels="bmm")
def conv2d(call: ModelCall) -> list[Any]:
    x, window = _input(call, call["input_height"], call["input_width"]), window_of(call)
    return _convolution(call, x, _weight(call, window.size), window)


@model("ttnn.conv1d", label=MODELLED, kernels="bmm")
def conv1d(call: ModelCall) -> list[Any]:
    size, padding = (1, call["kernel_size"]), (0, 0, *pair(call["padding"]))
    window = Window(size, (1, call["stride"]), padding, (1, call["dilation"]))
    return _convolution(call, _input(call, 1, call["input_length"]), _weight(call, size), window)


@model("ttnn.conv_transpose2d", label=MODELLED, kernels="bmm")
def conv_transpose2d(call: ModelCall) -> list[Any]:
    """A plain convolution of the input with zeros between its pixels."""
    x, given = _input(call, call["input_height"], call["input_width"]), window_of(call)
    (batch, height, width, channels), (down, across) = x.shape, given.stride
    spread = np.zeros((batch, (height - 1) * down + 1, (width - 1) * across + 1, channels), np.float32)
    spread[:, ::down, ::across] = x
    below, beside = pair(call["output_padding"])
    padding = np.repeat(given.span, 2) - 1 - given.padding + (0, below, 0, beside)
    if (padding < 0).any():
        raise Unmodelled("padding beyond the window is not modelled")
    weight, groups = _weight(call, given.size), _groups(call)
    by_group = weight.reshape(groups, -1, *weight.shape[1:])
    weight = by_group.swapaxes(1, 2).reshape(-1, len(weight) // groups, *given.size)
    weight = weight[..., ::-1, ::-1].copy() if call["mirror_kernel"] else weight
    return _convolution(call, spread, weight, Window(given.size, (1, 1), edges(padding), given.dilation))
