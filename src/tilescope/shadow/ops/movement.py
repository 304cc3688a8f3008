"""Ops that move values, or change only their format, layout or place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilescope.numerics.compute import scalar, typecast
from tilescope.numerics.convert import packed
from tilescope.shadow.call import BIT_EXACT, MODELLED, ModelCall, TensorOperand, Unmodelled, Values, model
from tilescope.shadow.ops.steps import (
    BLOCK_FLOATS,
    device_op,
    fitted,
    in_ttnn,
    is_sharded,
    lower_label,
    wrapped,
)


def _to_integers(call: ModelCall, values: Values, dtype: str) -> Values:
    if values.dtype.kind == "f":
        lower_label(call, MODELLED, "No conversion to integers was recorded.")
        limits, values = np.iinfo(dtype), np.nan_to_num(values).astype(np.float64)
        values = np.floor(values + 0.5) if dtype == "uint16" else np.trunc(values)
        if limits.bits > 8:
            values = np.clip(values, limits.min, limits.max)
    return wrapped(values, dtype)


def moved(call: ModelCall, source: TensorOperand, values: Values, output: int = 0) -> Values:
    """Values of `source` in their new order, as that output holds them.

    A block float is packed again, since its values may now share an exponent with other neighbours.
    """
    out = call.outputs[output]
    values, is_same = values.reshape(out.shape), out.dtype == source.dtype
    if out.format is None:
        return values if is_same else _to_integers(call, values, out.dtype)
    values = np.asarray(values, np.float32)
    widens = out.dtype == "float32" or (source.dtype in BLOCK_FLOATS and out.dtype == "bfloat16")
    if call.exact or widens or (is_same and (out.dtype not in BLOCK_FLOATS or not call.device_ops)):
        return values
    by_typecast = device_op(call, "Typecast") is not None
    if not is_same and not (by_typecast and source.dtype == "bfloat16" and call.arch == "wormhole_b0"):
        lower_label(call, MODELLED, f"This conversion from {source.dtype} to {out.dtype} was not recorded.")
    return typecast(values, out.format) if by_typecast else packed(values, out.format)


def _with_padding(call: ModelCall, source: TensorOperand) -> Values:
    """The values under another logical shape, which may hide some of them or show the tiles' padding."""
    out = call.outputs[0]
    if math.prod(out.shape) == math.prod(source.shape):
        return source.values
    if math.prod(out.padded_shape) != math.prod(source.padded_shape):
        raise Unmodelled(f"it changes the number of values, from shape {source.shape} to {out.shape}")
    if math.prod(out.shape) > math.prod(source.shape):
        lower_label(call, MODELLED, "It shows the tiles' padding, which is taken to hold zeros.")
    return fitted(fitted(source.values, source.padded_shape).reshape(out.padded_shape), out.shape)


_KEEP_THE_ORDER = """clone fill_implicit_tile_padding interleaved_to_sharded reshape reshape_on_device reshard
    sharded_to_interleaved squeeze tilize to_dtype to_layout to_memory_config typecast unsqueeze
    unsqueeze_to_4D untilize view experimental.typecast experimental.view"""
_CHANGE_THE_PADDING = "tilize_with_val_padding tilize_with_zero_padding untilize_with_unpadding"


@model(*in_ttnn(_KEEP_THE_ORDER), label=BIT_EXACT, moves=True, host=True)
def same_order(call: ModelCall) -> Values:
    call.ignore(*call.names)  # They decide the output's shape, type and place, and the output tells those.
    return moved(call, call[0], _with_padding(call, call[0]))


@model(*in_ttnn(_CHANGE_THE_PADDING), label=BIT_EXACT, moves=True)
def change_padding(call: ModelCall) -> Values:
    call.ignore("output_tensor_shape", "output_tensor_end")
    return moved(call, call[0], fitted(call[0].values, call.outputs[0].shape, call.get("pad_value", 0)))


@model("ttnn.copy", "ttnn.assign", label=BIT_EXACT, moves=True)
def copy(call: ModelCall) -> Values:
    call.ignore("input_b")  # It is the output.
    return moved(call, call[0], call[0].values)


@model("ttnn.permute", label=BIT_EXACT, moves=True)
def permute(call: ModelCall) -> Values:
    call.ignore("pad_value")
    return moved(call, call[0], call[0].values.transpose(tuple(call["dims"])))


@model("ttnn.transpose", label=BIT_EXACT, moves=True)
def transpose(call: ModelCall) -> Values:
    call.ignore("pad_value")
    return moved(call, call[0], call[0].values.swapaxes(call[1], call[2]))


def _slices(starts: Any, ends: Any, steps: Any) -> tuple[slice, ...]:
    starts, ends = (
        each.values.ravel() if isinstance(each, TensorOperand) else each for each in (starts, ends)
    )
    steps = [1] * len(starts) if steps is None else steps
    return tuple(slice(*map(int, each)) for each in zip(starts, ends, steps, strict=True))


@model("ttnn.slice", label=BIT_EXACT, moves=True, host=True)
def cut(call: ModelCall) -> Values:
    call.ignore("pad_value", "slice_dim", "num_devices")
    source, index = call[0], _slices(call[1], call[2], call[3])
    values = source.values[index]
    if values.size != math.prod(call.outputs[0].shape):
        lower_label(call, MODELLED, "It reaches into the tiles' padding, which is taken to hold zeros.")
        values = fitted(source.values, source.padded_shape)[index]
    return moved(call, source, values)


@model("ttnn.experimental.nlp_kv_cache_load_slice", label=BIT_EXACT, moves=True)
def cache_slice(call: ModelCall) -> Values:
    return moved(call, call[0], call[0].values[:, :, call["seq_len_start"] : call["seq_len_end"]])


@model("ttnn.experimental.slice_write", label=BIT_EXACT, moves=True)
def slice_write(call: ModelCall) -> None:
    index = _slices(call["start"], call["end"], call["step"])
    call.write(1, call[0].values.reshape(call[1].values[index].shape), index)


@model("ttnn.split", "ttnn.chunk", label=BIT_EXACT, moves=True)
def split(call: ModelCall) -> list[Values]:
    call.ignore("split_size", "chunks")
    edges = np.cumsum([each.shape[call["dim"]] for each in call.outputs])[:-1]
    parts = np.split(call[0].values, edges, axis=call["dim"])
    return [moved(call, call[0], part, index) for index, part in enumerate(parts)]


@model("ttnn.concat", label=BIT_EXACT, moves=True)
def concat(call: ModelCall) -> Values:
    axis, groups = call["dim"], call["groups"]
    pieces = [np.split(each.values, groups, axis) for each in call[0]]
    in_order = [piece[group] for group in range(groups) for piece in pieces]
    return moved(call, call[0][0], np.concatenate(in_order, axis))


@model("ttnn.stack", label=BIT_EXACT, moves=True)
def stack(call: ModelCall) -> Values:
    return moved(call, call[0][0], np.stack([each.values for each in call[0]], call["dim"]))


@model("ttnn.pad", label=BIT_EXACT, moves=True, host=True)
def pad(call: ModelCall) -> Values:
    call.ignore("output_padded_shape")
    source, out, fill = call[0], call.outputs[0], call["value"]
    if out.format and out.dtype != "float32" and not call.exact and scalar(fill) != fill:
        lower_label(call, MODELLED, "The padding's value is taken to be rounded to nearest.")
        fill = scalar(fill).item()
    before = [pair[0] for pair in call["padding"]] if "padding" in call else list(call["input_tensor_start"])
    values = source.values.reshape((1,) * (len(out.shape) - len(source.shape)) + source.shape)
    before = ([0] * values.ndim + before)[-values.ndim :]
    values = np.pad(values, [(each, 0) for each in before], constant_values=fill)
    return moved(call, source, fitted(values, out.shape, fill))


@model("ttnn.repeat", label=BIT_EXACT, moves=True)
def repeat(call: ModelCall) -> Values:
    return moved(call, call[0], np.tile(call[0].values, tuple(call[1])))


@model("ttnn.repeat_interleave", label=BIT_EXACT, moves=True)
def repeat_interleave(call: ModelCall) -> Values:
    return moved(call, call[0], np.repeat(call[0].values, call["repeats"], call["dim"]))


@model("ttnn.expand", "ttnn.experimental.broadcast_to", label=BIT_EXACT, moves=True)
def expand(call: ModelCall) -> Values:
    call.ignore("output_shape", "output")
    return moved(call, call[0], np.broadcast_to(call[0].values, call.outputs[0].shape).copy())


@model("ttnn.roll", label=BIT_EXACT, moves=True)
def roll(call: ModelCall) -> Values:
    return moved(call, call[0], np.roll(call[0].values, call["shifts"], call.get("dim")))


@model("ttnn.interleaved_to_sharded_partial", label=BIT_EXACT, moves=True)
def take_rows(call: ModelCall) -> Values:
    call.ignore("grid", "shard_shape", "shard_scheme", "shard_orientation")
    return moved(call, call[0], call[0].values.reshape(call["num_slices"], -1)[call["slice_index"]])


@model("ttnn.sharded_to_interleaved_partial", label=BIT_EXACT)
def put_rows(call: ModelCall) -> Values:
    """It writes into `cache_tensor`, and returns that."""
    whole = np.array(call["cache_tensor"].values)
    whole.reshape(call["num_slices"], -1)[call["slice_index"]] = call[0].values.ravel()
    return moved(call, call[0], whole)


@model("ttnn.fold", label=BIT_EXACT, moves=True)
def fold(call: ModelCall) -> Values:
    """Each patch of stride_h by stride_w pixels becomes one pixel."""
    call.ignore("output_shape", "grid_size", "override_memory_config", "collapse_output")
    source, down, across, padding = call[0], call["stride_h"], call["stride_w"], list(call["padding"])
    if len(padding) == 2:
        padding = [padding[0], padding[0], padding[1], padding[1]]
    top, bottom, left, right, front, back = [*padding, 0, 0][:6]
    values = source.values
    if call["use_transpose_as_fold"]:  # This form takes NCHW, and reads only one number of each pair.
        values, bottom, right, front = values.transpose(0, 2, 3, 1), top, left, 0
        if not is_sharded(source):
            top = left = 0
    values = np.pad(values, [(0, 0), (top, bottom), (left, right), (front, back)])
    batch, height, width, channels = values.shape
    patches = values.reshape(batch, height // down, down, width // across, across, channels)
    return moved(call, source, patches.swapaxes(2, 3))
