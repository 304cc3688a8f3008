"""Softmax and the norms, step by step as ttnn 0.81's kernels take them along a row."""

from __future__ import annotations

import numpy as np

from tilescope.numerics.compute import ComputeCore, scalar
from tilescope.numerics.convert import packed
from tilescope.numerics.kernels import Floats


def softmax(
    compute: ComputeCore,
    x: Floats,
    scale: float | None,
    mask: Floats | None,
    *,
    stable: bool,
    waiting_format: str,
) -> Floats:
    """The contents of dest after the softmax of `x * scale + mask`, whose steps wait in `waiting_format`."""
    if scale is not None:
        x = packed(compute.multiply(x, scalar(scale, truncate=True)), waiting_format)
    if mask is not None:
        x = packed(compute.add(x, mask), waiting_format)
    if stable:
        x = compute.subtract(x, x.max(axis=-1, keepdims=True))
    powers = packed(compute.function("exp", x, approximate=compute.approximate), waiting_format)
    total = compute.row_sum(powers)
    inverse = compute.function("reciprocal", total) if compute.fp32_dest else compute.reciprocal(total)
    return compute.multiply(powers, inverse)


def row_mean(compute: ComputeCore, x: Floats, shard_width: int | None = None) -> Floats:
    """The mean of each row. Where a row is spread over cores, each sums its part and one adds those up."""
    width = x.shape[-1]
    if shard_width is None or shard_width >= width:
        return compute.stored(compute.row_sum(x) * np.float32(1 / width))
    parts = [compute.row_sum(x[..., at : at + shard_width]) for at in range(0, width, shard_width)]
    return compute.stored(compute.row_sum(np.concatenate(parts, axis=-1)) * np.float32(1 / width))


def scaled(
    compute: ComputeCore,
    x: Floats,
    mean_square: Floats,
    weight: Floats | None,
    bias: Floats | None,
    epsilon: float,
) -> Floats:
    """The second half of a norm, once the mean of the squares is known."""
    shifted = compute.add(mean_square, scalar(epsilon, truncate=True))
    x = compute.multiply(x, compute.function("rsqrt", shifted, approximate=compute.approximate))
    if weight is not None:
        x = compute.multiply(x, weight)
    return x if bias is None else compute.add(x, bias)


def norm(
    compute: ComputeCore,
    x: Floats,
    weight: Floats | None,
    bias: Floats | None,
    epsilon: float,
    *,
    centre: bool,
    shard_width: int | None = None,
) -> Floats:
    """The contents of dest after a LayerNorm, or after an RMSNorm, which does not `centre` its rows."""
    if centre:
        x = compute.subtract(x, row_mean(compute, x, shard_width))
    mean_square = row_mean(compute, compute.multiply(x, x), shard_width)
    return scaled(compute, x, mean_square, weight, bias, epsilon)
