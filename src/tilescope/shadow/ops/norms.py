"""LayerNorm and RMSNorm, interleaved, sharded or spread over chips; batch and group norms."""

from __future__ import annotations

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.numerics import rows
from tilescope.shadow.call import GOLDEN, MODELLED, ModelCall, Unmodelled, Values, model
from tilescope.shadow.ops.steps import (
    compute_of,
    first_row,
    fitted,
    floats,
    is_sharded,
    lower_label,
    rounded,
    unpack,
)


def _exact(
    x: Values, mean_square: Values, weight: Values | None, bias: Values | None, epsilon: float
) -> Values:
    x = x / np.sqrt(mean_square + np.float32(epsilon))
    x = x if weight is None else x * weight
    return np.asarray(x if bias is None else x + bias)


def _with_residual(call: ModelCall) -> Values:
    compute, residual = compute_of(call), call["residual_input_tensor"]
    x = unpack(call, compute, call[0])
    if residual is None:
        return x
    return x + floats(residual) if call.exact else compute.add(x, unpack(call, compute, residual))


def _factors(call: ModelCall, width: int) -> tuple[Values | None, Values | None]:
    return first_row(call["weight"], width), first_row(call["bias"], width)


@model("ttnn.layer_norm", "ttnn.rms_norm", label=MODELLED)
def norm(call: ModelCall) -> Values:
    call.ignore("recip_tensor")
    source, centre, epsilon = call[0], call.op == "ttnn.layer_norm", call["epsilon"]
    x = np.atleast_2d(_with_residual(call))
    weight, bias = _factors(call, x.shape[-1])
    by_welford = getattr(call["program_config"], "use_welford", False)
    if by_welford:
        lower_label(call, GOLDEN, "Welford's method is taken to be exact.")
    if call.exact or by_welford:
        x = x - x.mean(axis=-1, keepdims=True) if centre else x
        return rounded(call, _exact(x, np.square(x).mean(axis=-1, keepdims=True), weight, bias, epsilon))
    shard_width = source.memory["shard_shape"][1] if is_sharded(source) else None
    dest = rows.norm(compute_of(call), x, weight, bias, epsilon, centre=centre, shard_width=shard_width)
    return rounded(call, dest)


def _require_interleaved(call: ModelCall) -> None:
    call.ignore("use_2d_core_grid")
    if is_sharded(call[0]):
        raise Unmodelled("its sharded form is not modelled")


@model("ttnn.rms_norm_pre_all_gather", label=MODELLED)
def sum_of_squares(call: ModelCall) -> Values:
    """A tile for each 32 rows, whose first column holds this chip's sums."""
    _require_interleaved(call)
    compute, x = compute_of(call), _with_residual(call)
    sums = np.square(x).sum(axis=-1, keepdims=True) if call.exact else compute.row_sum(compute.multiply(x, x))
    return rounded(call, fitted(sums, call.outputs[0].shape))


@model("ttnn.rms_norm_post_all_gather", label=MODELLED)
def norm_from_sums(call: ModelCall) -> Values:
    _require_interleaved(call)
    compute, width, sums = compute_of(call), call[0].shape[-1], floats(call["stats"])[..., ::TILE]
    mean_square = sums.sum(axis=-1, keepdims=True) / np.float32(width * sums.shape[-1])
    operands = unpack(call, compute, call[0]), mean_square, *_factors(call, width), call["epsilon"]
    return rounded(call, _exact(*operands) if call.exact else rows.scaled(compute, *operands))


def _require_plain_sums(call: ModelCall) -> None:
    _require_interleaved(call)
    if getattr(call["program_config"], "use_welford", False):
        raise Unmodelled("the statistics of use_welford are not modelled")


@model("ttnn.layer_norm_pre_all_gather", label=GOLDEN)
def both_sums(call: ModelCall) -> Values:
    """Two tiles for each 32 rows. Their first columns hold this chip's sums of squares, and then its sums."""
    _require_plain_sums(call)
    x, sums = _with_residual(call), np.zeros(call.outputs[0].shape, np.float32)
    sums[..., 0], sums[..., TILE] = np.square(x).sum(axis=-1), x.sum(axis=-1)
    return rounded(call, sums)


@model("ttnn.layer_norm_post_all_gather", label=GOLDEN)
def norm_from_both_sums(call: ModelCall) -> Values:
    _require_plain_sums(call)
    width, sums = call[0].shape[-1], floats(call["stats"])[..., ::TILE]
    mean_square, mean = (sums[..., at::2].mean(axis=-1, keepdims=True) / np.float32(width) for at in (0, 1))
    variance = mean_square - np.square(mean)
    return rounded(call, _exact(floats(call[0]) - mean, variance, *_factors(call, width), call["epsilon"]))


@model("ttnn.batch_norm", label=GOLDEN)
def batch_norm(call: ModelCall) -> Values:
    call.ignore("momentum", "output")
    if call["training"]:
        raise Unmodelled("training is not modelled")
    weight, bias = (None if call[name] is None else floats(call[name]) for name in ("weight", "bias"))
    centred = floats(call[0]) - floats(call["running_mean"])
    return rounded(call, _exact(centred, floats(call["running_var"]), weight, bias, call["eps"]))


@model("ttnn.group_norm", label=GOLDEN)
def group_norm(call: ModelCall) -> Values:
    call.ignore("input_mask", "negative_mask", "inplace", "num_out_blocks", "use_welford")
    batch, *_, channels = call[0].shape
    if any(call[name] is not None and call[name].values.size != channels for name in ("weight", "bias")):
        raise Unmodelled("a weight or bias that is padded for each core is not modelled")
    x = floats(call[0]).reshape(batch, -1, call["num_groups"], channels // call["num_groups"])
    x = x - x.mean(axis=(1, 3), keepdims=True)
    variance = np.broadcast_to(np.square(x).mean(axis=(1, 3), keepdims=True), x.shape).reshape(-1, channels)
    return rounded(
        call, _exact(x.reshape(-1, channels), variance, *_factors(call, channels), call["epsilon"])
    )
