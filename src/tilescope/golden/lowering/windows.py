"""The windows of a convolution or a pooling, from its ONNX attributes."""

from __future__ import annotations

from collections.abc import Sequence

from tilescope.golden.lowering.rules import Call, NoDeviceForm
from tilescope.netlist.picker import WindowAxis

Window = tuple[WindowAxis, ...]


def window_of(call: Call, kernel: Sequence[int]) -> Window:
    """A transposed convolution's is that of a convolution over the image with zeros between its pixels."""
    if call[0].is_constant:
        raise NoDeviceForm
    strides, dilations = (call.attrs.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    sizes = zip(call[0].shape[2:], call.shape[2:], kernel, strides, dilations, strict=True)
    axes = [WindowAxis(size, out, taps, stride, 0, dilation) for size, out, taps, stride, dilation in sizes]
    if call.type != "ConvTranspose":
        return tuple(axis._replace(pad_before=padding(call, at, axis)[0]) for at, axis in enumerate(axes))
    if call.attrs.get("auto_pad", "NOTSET").startswith("SAME") or "output_shape" in call.attrs:
        raise NoDeviceForm
    return tuple(
        axis._replace(stride=1, spacing=axis.stride, pad_before=axis.span - 1 - padding(call, at, axis)[0])
        for at, axis in enumerate(axes)
    )


def padding(call: Call, index: int, axis: WindowAxis) -> tuple[int, int]:
    """Before and after, along one axis."""
    mode, count = call.attrs.get("auto_pad", "NOTSET"), call[0].rank - 2
    if not mode.startswith("SAME"):
        pads = call.attrs.get("pads", [0] * 2 * count)
        return pads[index], pads[count + index]
    total = max(0, (axis.out_size - 1) * axis.stride + axis.span - axis.size)
    less, more = total // 2, total - total // 2
    return (less, more) if mode == "SAME_UPPER" else (more, less)
