"""Matrix products, and convolution as im2col on the host and a matmul on the device."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilescope.chips.formats import TILE
from tilescope.golden.ir.graph import Array
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.rules import Call, NoDeviceForm, lowers
from tilescope.golden.lowering.values import OnnxValue, constant


@lowers(MatMul="matmul")
def _matmul(b: Builder, call: Call) -> OnnxValue:
    left, right = call.operands
    left = left.reshape((1, *left.shape)) if left.rank == 1 else left
    right = right.reshape((*right.shape, 1)) if right.rank == 1 else right
    return b.matmul(left, right).reshape(call.shape)


@lowers(Gemm="matmul")
def _gemm(b: Builder, call: Call) -> OnnxValue:
    left, right = (
        call[at].permute((1, 0)) if call.attrs.get(f"trans{side}") else call[at]
        for at, side in enumerate("AB")
    )
    alpha, beta = call.attrs.get("alpha", 1.0), call.attrs.get("beta", 1.0)
    result = b.matmul(left, right)
    if alpha != 1:
        result = b.elementwise("multiply", result, alpha)
    if call.optional(2) is None or beta == 0:
        return result
    return b.elementwise("add", result, call[2] if beta == 1 else b.elementwise("multiply", call[2], beta))


@lowers(Einsum="matmul")
def _einsum(b: Builder, call: Call) -> OnnxValue:
    """Only the equations that are one batched matmul."""
    terms, arrow, result = call.attrs["equation"].replace(" ", "").partition("->")
    left, _, right = terms.partition(",")
    letters = left + right + result
    is_plain = all(len(set(term)) == len(term) for term in (left, right)) and letters.isalpha()
    if not (arrow and right and is_plain) or any(letters.count(letter) < 2 for letter in letters):
        raise NoDeviceForm
    sizes = dict(zip(left + right, call[0].shape + call[1].shape, strict=True))
    if tuple(sizes[letter] for letter in left) != call[0].shape:
        raise NoDeviceForm
    batch = [letter for letter in result if letter in left and letter in right]
    rows, cols = (
        [letter for letter in own if letter not in other] for own, other in ((left, right), (right, left))
    )
    inner = [letter for letter in left if letter not in result]

    def grouped(value: OnnxValue, term: str, *groups: list[str]) -> OnnxValue:
        moved = value.permute([term.index(letter) for group in groups for letter in group])
        return moved.reshape([math.prod(sizes[letter] for letter in group) for group in groups])

    product = b.matmul(
        grouped(call[0], left, batch, rows, inner), grouped(call[1], right, batch, inner, cols)
    )
    order = batch + rows + cols
    product = product.reshape([sizes[letter] for letter in order])
    return product.permute([order.index(letter) for letter in result])


@lowers(Conv="conv2d")
def _convolve(b: Builder, call: Call) -> OnnxValue:
    x, weight = call[0], call[1]
    images, filters, *pixels = call.shape
    kernel, groups = weight.shape[2:], call.attrs.get("group", 1)
    if x.is_constant:
        raise NoDeviceForm
    if groups > 1 and weight.is_constant:
        weight, groups = _pack_groups(weight, groups)
    depth = math.prod(weight.shape[1:])
    shape = (images, groups, math.prod(pixels), depth)
    strides, dilations = (call.attrs.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    padding = _padding(call, spans, strides)

    def im2col(image: Array) -> Array:
        axes = tuple(range(2, image.ndim))
        windows = sliding_window_view(np.pad(image, [(0, 0), (0, 0), *padding]), spans, axes)
        windows = windows[tuple(slice(None, None, step) for step in [1, 1, *strides, *dilations])]
        windows = windows.reshape(images, groups, -1, *windows.shape[2:])
        return np.moveaxis(windows, 2, 2 + len(kernel))

    if groups == 1 and set(kernel) | set(strides) == {1} and not np.any(padding):
        patches = x.by_pixel().reshape(shape)
    else:
        patches = b.host("im2col", [x], (images * groups, *shape[2:]), im2col).reshape(shape)
    result = b.matmul(patches, weight.reshape((groups, filters // groups, depth)).permute((0, 2, 1)))
    if call.optional(2):
        result = b.elementwise("add", result, call[2].reshape((groups, 1, filters // groups)))
    return result.permute((0, 2, 1, 3)).reshape((images, shape[2], filters)).as_image(pixels)


def _padding(call: Call, spans: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    mode, count = call.attrs.get("auto_pad", "NOTSET"), len(spans)
    if not mode.startswith("SAME"):
        pads = call.attrs.get("pads", [0] * 2 * count)
        return list(zip(pads[:count], pads[count:], strict=True))
    sizes = zip(call[0].shape[2:], call.shape[2:], spans, strides, strict=True)
    totals = [max(0, (out - 1) * stride + span - size) for size, out, span, stride in sizes]
    return [(t // 2, t - t // 2) if mode == "SAME_UPPER" else (t - t // 2, t // 2) for t in totals]


def _pack_groups(weight: OnnxValue, groups: int) -> tuple[OnnxValue, int]:
    """Join narrow groups, with zeros between them, until each fills a tile's width."""
    filters, channels, *kernel = weight.shape
    width = filters // groups
    joined = max(count for count in range(1, max(1, TILE // width) + 1) if groups % count == 0)
    blocks = weight.array.reshape(groups // joined, joined, width, 1, channels, -1)
    packed = blocks * np.eye(joined, dtype=np.float32).reshape(joined, 1, joined, 1, 1)
    return constant(packed.reshape(filters, joined * channels, *kernel), weight.name), groups // joined
