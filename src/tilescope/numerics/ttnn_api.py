"""Whole TT-NN ops on arrays, with TT-NN's defaults and every argument checked.

Unlike the functions of `api`, these return the op's result after the packer, in `data_format`.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from tilescope.errors import InputError
from tilescope.numerics import compute as steps
from tilescope.numerics import rows
from tilescope.numerics.arguments import (
    Name,
    broadcast,
    chip,
    count,
    dest_mode,
    float_format,
    floats,
    phase_count,
)
from tilescope.numerics.attention import Attention, by_key_head, unscaled, visible_keys
from tilescope.numerics.compute import ComputeCore
from tilescope.numerics.convert import from_host, packed
from tilescope.numerics.convolution import CHANNEL_ALIGNMENT, ChannelShards, Window, convolve, dense_weights
from tilescope.numerics.kernels import Floats


def _compute(fidelity: Name, fp32_dest: bool, arch: Name, approximate: bool = False) -> ComputeCore:
    dest_mode(fp32_dest, arch)  # Refuses what the chip does not have.
    return ComputeCore(phase_count(fidelity), fp32_dest, approximate, chip(arch))


def _tensor(name: str, values: ArrayLike, axes: str | None = None) -> Floats:
    """An array that has values, and one axis for each word of `axes`."""
    array = floats(name, values)
    if axes and array.ndim != len(axes.split(", ")):
        raise InputError(f"{name} has shape {array.shape}. Give it the axes ({axes}).")
    if not array.ndim or not array.size:
        raise InputError(f"{name} has shape {array.shape}. Give it at least one axis, and no empty one.")
    return array


def _row(name: str, values: ArrayLike | None, width: int) -> Floats | None:
    if values is None:
        return None
    array = floats(name, values)
    if array.size != width:
        raise InputError(f"{name} has shape {array.shape}. Give {width} values, one for each column.")
    return array.reshape(1, width)


def _mask(values: ArrayLike | None, scores: tuple[int, ...]) -> Floats | None:
    if values is None:
        return None
    mask = floats("mask", values)
    if broadcast(mask.shape, scores, "shapes of the mask and the scores") != scores:
        raise InputError(f"mask has shape {mask.shape}, which is larger than the scores, {scores}.")
    mask = mask.reshape((1,) * (len(scores) - mask.ndim) + mask.shape)
    return np.broadcast_to(mask, (*mask.shape[:-1], scores[-1]))


def _pair(name: str, value: int | tuple[int, int], least: int) -> tuple[int, int]:
    both = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(both) != 2:
        raise InputError(
            f"{name} is {value!r}. Give one number, or one for the height and one for the width."
        )
    return count(name, both[0], least), count(name, both[1], least)


def typecast(x: ArrayLike, data_format: Name) -> Floats:
    """`x` after `ttnn.typecast` to `data_format`. The device rounds otherwise than the host's `quantize`."""
    return np.array(steps.typecast(floats("x", x), float_format(data_format)))


def softmax(
    x: ArrayLike,
    *,
    scale: float | None = None,
    mask: ArrayLike | None = None,
    stable: bool = True,
    fidelity: Name = "HiFi3",
    approximate: bool = True,
    fp32_dest: bool = True,
    intermediate_format: Name = "Float16_b",
    arch: Name = "wormhole_b0",
    data_format: Name = "Float16_b",
) -> Floats:
    """A model of `ttnn.softmax` of `x * scale + mask`, along the last axis.

    Args:
        x: The values.
        scale, mask: Each is left out if it is None.
        fidelity, fp32_dest, arch: As for `matmul`.
        data_format: The format of the tensors on the device.
        stable: Subtracts each row's maximum first.
        approximate: Chooses the fast exponential.
        intermediate_format: Where the exponentials wait. TT-NN makes it Float32 when it is given a
            compute kernel config with a 32-bit dest, but not by default.
    """
    array, compute = _tensor("x", x), _compute(fidelity, fp32_dest, arch, approximate)
    added, waiting = _mask(mask, array.shape), float_format(intermediate_format)
    dest = rows.softmax(compute, np.atleast_2d(array), scale, added, stable=stable, waiting_format=waiting)
    return packed(dest, float_format(data_format)).reshape(array.shape)


def _norm(
    compute: ComputeCore,
    x: ArrayLike,
    weight: ArrayLike | None,
    bias: ArrayLike | None,
    epsilon: float,
    centre: bool,
) -> Floats:
    array = _tensor("x", x)
    width = array.shape[-1]
    factors = _row("weight", weight, width), _row("bias", bias, width)
    return rows.norm(compute, np.atleast_2d(array), *factors, epsilon, centre=centre).reshape(array.shape)


def rms_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    epsilon: float = 1e-12,
    fidelity: Name = "HiFi4",
    approximate: bool = True,
    fp32_dest: bool = False,
    arch: Name = "wormhole_b0",
    data_format: Name = "Float16_b",
) -> Floats:
    """A model of `ttnn.rms_norm` of `x`, along the last axis.

    Args:
        weight, bias: One value for each place along that axis.
        epsilon: Added under the square root.
        approximate: The config's `math_approx_mode`.
        fidelity, fp32_dest, arch: As for `matmul`.
        data_format: The format of the tensors on the device.
    """
    dest = _norm(_compute(fidelity, fp32_dest, arch, approximate), x, weight, bias, epsilon, centre=False)
    return packed(dest, float_format(data_format))


def layer_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    epsilon: float = 1e-12,
    fidelity: Name = "HiFi4",
    approximate: bool = False,
    fp32_dest: bool = True,
    arch: Name = "wormhole_b0",
    data_format: Name = "Float16_b",
) -> Floats:
    """A model of `ttnn.layer_norm` of `x`, along the last axis.

    Args:
        weight, bias: One value for each place along that axis.
        epsilon: Added under the square root.
        approximate: The config's `math_approx_mode`.
        fidelity, fp32_dest, arch: As for `matmul`.
        data_format: The format of the tensors on the device.
    """
    dest = _norm(_compute(fidelity, fp32_dest, arch, approximate), x, weight, bias, epsilon, centre=True)
    return packed(dest, float_format(data_format))


def scaled_dot_product_attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    *,
    causal: bool = True,
    mask: ArrayLike | None = None,
    scale: float | None = None,
    key_chunk: int = 32,
    fidelity: Name = "HiFi2",
    approximate: bool = True,
    fp32_dest: bool = False,
    arch: Name = "wormhole_b0",
    data_format: Name = "Float16_b",
) -> Floats:
    """A model of `ttnn.transformer.scaled_dot_product_attention`.

    Args:
        q, k, v: Each (batch, heads, positions, head size). Several query heads may share a key head.
        causal: Hides later positions from earlier ones.
        mask: Added to the scaled scores.
        scale: Of the scores. If it is None, 1 over the square root of the head size.
        fidelity, fp32_dest, arch: As for `matmul`.
        data_format: The format of the tensors on the device.
        key_chunk: The program config's `k_chunk_size`.
        approximate: Both `math_approx_mode` and the program config's `exp_approx_mode`.
    """
    axes = "batch, heads, positions, head size"
    query, key, value = _tensor("q", q, axes), _tensor("k", k, axes), _tensor("v", v, axes)
    (batch, heads, length, size), key_heads = query.shape, key.shape[1]
    if key.shape[:3] != value.shape[:3] or key.shape[::3] != (batch, size) or heads % key_heads:
        raise InputError(
            f"q has shape {query.shape}, k {key.shape} and v {value.shape}. q and k need one batch and head "
            "size, k and v the same first three axes, and q's heads must be a multiple of k's."
        )
    scale = size**-0.5 if scale is None else scale
    if not scale > 0:
        raise InputError(f"scale is {scale!r}. Give a number above 0.")
    added = _mask(mask, (batch, heads, length, key.shape[2]))
    if added is not None:
        added = by_key_head(unscaled(added, scale), key_heads)
    compute = _compute(fidelity, fp32_dest, arch, approximate)
    attend = Attention.prefill(compute, scale, count("key_chunk", key_chunk), approximate)
    visible = visible_keys(length, key.shape[2], causal=causal)
    dest = attend(by_key_head(query, key_heads), key[:, :, None], value[:, :, None], visible, added)
    return packed(dest.reshape(batch, heads, length, -1), float_format(data_format))


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, int] = 0,
    dilation: int | tuple[int, int] = 1,
    groups: int = 1,
    channel_shards: int = 1,
    weight_format: Name = "Float16_b",
    fidelity: Name = "HiFi4",
    fp32_dest: bool = False,
    l1_accumulate: bool = False,
    arch: Name = "wormhole_b0",
    data_format: Name = "Float16_b",
) -> Floats:
    """`ttnn.conv2d` of NHWC `x` with OIHW `weight`, as NHWC.

    Args:
        bias: One value for each output channel.
        stride, padding, dilation, groups: As in torch.
        l1_accumulate: The config's `packer_l1_acc`.
        fidelity, fp32_dest, arch: As for `matmul`.
        data_format: The format of the tensors on the device.
        channel_shards: Over how many cores the input channels are spread: 1 when sharded by height.
        weight_format: What the weight and the bias are converted to.
    """
    image = _tensor("x", x, "batch, height, width, channels")
    filters = _tensor("weight", weight, "outputs, inputs, height, width")
    outputs, per_group, height, width = filters.shape
    if per_group * count("groups", groups) != image.shape[3] or outputs % groups:
        raise InputError(
            f"x has {image.shape[3]} channels, which weight of shape {filters.shape} does not fit in "
            f"{groups} group(s). x has its channels last, and weight has them second."
        )
    top, left = _pair("padding", padding, 0)
    edges = top, top, left, left
    window = Window((height, width), _pair("stride", stride, 1), edges, _pair("dilation", dilation, 1))
    if window.span[0] > image.shape[1] + 2 * top or window.span[1] > image.shape[2] + 2 * left:
        raise InputError(
            f"The window spans {window.span}, which is more than x, {image.shape}, with its padding."
        )
    units = -(-image.shape[3] // (count("channel_shards", channel_shards) * CHANNEL_ALIGNMENT))
    held, out_format = float_format(weight_format), float_format(data_format)
    offsets = _row("bias", bias, outputs)
    dest = convolve(
        _compute(fidelity, fp32_dest, arch),
        image,
        dense_weights(filters, groups, held),
        None if offsets is None else from_host(offsets, held),
        window,
        ChannelShards(units * CHANNEL_ALIGNMENT),
        out_format=out_format,
        l1_accumulate=l1_accumulate,
    )
    return packed(dest, out_format)
