"""Ops that only move values: layouts where they keep every value, splices where they cut between tiles."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilescope.chips.formats import TILE
from tilescope.golden.importer.decoding import is_cache
from tilescope.golden.lowering.attention import append_to_cache, repeat_heads
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.images import as_one_row
from tilescope.golden.lowering.layouts import as_matrices, find_tms, heads_first
from tilescope.golden.lowering.rules import Call, NoDeviceForm, lowers
from tilescope.golden.lowering.values import OnnxValue

Piece = tuple[OnnxValue, int, int]
"""A value, with where to start and stop along an axis."""

_LONGEST_SPLICE = 130 * TILE
"""Cores cannot share the joined axis. Two lines of this many 16-bit tiles fill the smallest chip's L1."""


@lowers(
    moves_only=True,
    Reshape="reshape",
    Flatten="reshape",
    Squeeze="reshape",
    Unsqueeze="reshape",
    Identity="nop",
)
def _reshape(b: Builder, call: Call) -> OnnxValue:
    is_one_row = call.shape == (1, math.prod(call.shape)) and call.outputs[0] not in b.model.outputs
    return ((as_one_row(b, call[0]) if is_one_row else None) or call[0]).reshape(call.shape)


@lowers(moves_only=True, Transpose="transpose")
def _transpose(b: Builder, call: Call) -> OnnxValue:
    return call[0].permute(call.attrs.get("perm", range(call[0].rank)[::-1]))


@lowers(Cast="cast", Dropout="dropout")
def _unchanged(b: Builder, call: Call) -> OnnxValue:
    """A cast between floats is the format pass's business, and dropout does nothing in inference."""
    if math.prod(call.shape) != math.prod(call[0].shape) or call.setting("", 2):
        raise NoDeviceForm
    return call[0].reshape(call.shape)


@lowers(Expand="broadcast")
def _expand(b: Builder, call: Call) -> OnnxValue:
    if math.prod(call.shape) == math.prod(call[0].shape):
        return call[0].reshape(call.shape)
    return repeat_heads(b, call[0], call.shape)


def _are_reachable(pieces: Sequence[Piece]) -> bool:
    sources = (value.reshape(as_matrices(value.shape)) for value, _, _ in pieces)
    return all(value.is_constant or find_tms(value.layout) is not None for value in sources)


def _splice(b: Builder, pieces: Sequence[Piece], axis: int) -> OnnxValue:
    first = pieces[0][0]
    axis %= first.rank
    if axis == 1 and all(value.is_stored_channels_last for value, _, _ in pieces):
        by_pixel = [(value.by_pixel(), start, stop) for value, start, stop in pieces]
        return _splice(b, by_pixel, -1).as_image(first.shape[2:])
    dim = max(0, axis - first.rank + 3)
    # Along z, each index of the axis stands for a run of whole matrices.
    run = math.prod(first.shape[axis + 1 : -2]) if dim == 0 else 1
    cuts = [start for _, start, _ in pieces] + [stop for _, _, stop in pieces[:-1]]
    is_aligned = math.prod(first.shape[:axis]) == 1 if dim == 0 else not any(cut % TILE for cut in cuts)
    sources = [value.reshape(as_matrices(value.shape)) for value, _, _ in pieces]
    is_reachable = _are_reachable(pieces)
    if dim == 2 and first.rank > 3 and not is_reachable:
        order = heads_first(first.rank)
        if _are_reachable(swapped := [(value.permute(order), start, stop) for value, start, stop in pieces]):
            return _splice(b, swapped, axis).permute(order)
    length = sum(stop - start for _, start, stop in pieces)
    fits = dim == 0 or length <= _LONGEST_SPLICE
    if not (is_aligned and is_reachable and fits and any(map(b.on_device, sources))):
        raise NoDeviceForm
    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    edges = [b.edge(value, as_matrices(value.shape)) for value in sources]
    spans = tuple((start * run, stop * run) for _, start, stop in pieces)
    return b.op("splice", edges, as_matrices(shape), dim="zrc"[dim], spans=spans).reshape(shape)


@lowers(Concat="concatenate")
def _concatenate(b: Builder, call: Call) -> OnnxValue:
    if b.options.concat_on_host and call.outputs[0] in b.model.outputs:
        raise NoDeviceForm
    axis, most = call.attrs["axis"], b.options.max_concat_inputs
    values = call.operands
    if len(values) == 2 and len(call.shape) == 4 and axis in (2, -2) and is_cache(values[0].name):
        held = values[0].shape[axis]
        b.own_forms.update(["a KV cache"] if held else [])
        if held % TILE or call.shape[axis] > _LONGEST_SPLICE:
            return append_to_cache(b, *values)
    while len(values) > 1:
        batches = [values[start : start + most] for start in range(0, len(values), most)]
        values = [
            _splice(b, [(value, 0, value.shape[axis]) for value in batch], axis) if batch[1:] else batch[0]
            for batch in batches
        ]
    return values[0]


@lowers(Split="select")
def _split(b: Builder, call: Call) -> list[OnnxValue]:
    axis, start, results = call.attrs.get("axis", 0), 0, []
    for name in call.outputs:
        if name not in b.model.shapes:
            raise NoDeviceForm
        stop = start + b.model.shapes[name][axis]
        results.append(_splice(b, [(call[0], start, stop)], axis))
        start = stop
    return results


@lowers(Slice="select")
def _slice(b: Builder, call: Call) -> OnnxValue:
    result, starts = call[0], call.setting("starts", 1)
    axes = call.setting("axes", 3, range(len(starts)))
    if set(call.setting("steps", 4, [1])) != {1}:
        raise NoDeviceForm
    for axis, start, stop in zip(axes, starts, call.setting("ends", 2), strict=True):
        span = range(result.shape[axis])[start:stop]
        if len(span) < result.shape[axis]:
            result = _splice(b, [(result, span.start, span.stop)], axis)
    return result


@lowers(Gather="select")
def _pick(b: Builder, call: Call) -> OnnxValue:
    """One constant index. A lookup by a tensor of them is an embedding, which the host does."""
    if not call[1].is_constant or math.prod(call[1].shape) != 1:
        raise NoDeviceForm
    axis = call.attrs.get("axis", 0)
    start = int(call[1].array.item()) % call[0].shape[axis]
    return _splice(b, [(call[0], start, start + 1)], axis).reshape(call.shape)
