"""Scaled dot-product attention: whole, in chunks of a prompt, and for one new token of each user."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.numerics.attention import Attention, by_key_head, unscaled, visible_keys
from tilescope.shadow.call import MODELLED, ModelCall, TensorOperand, Unmodelled, Values, model
from tilescope.shadow.ops.caches import checked_position, paged_places, user_positions
from tilescope.shadow.ops.softmax import exact_softmax
from tilescope.shadow.ops.steps import compute_of, device_op, fitted, floats, in_ttnn, rounded

_QUERIES_AT_ONCE = 512
"""The exact pass holds the scores of this many queries."""
_CHOSEN_DECODE_CHUNK = 128
"""Stands for the chunk where the kernel is left to choose one from the position."""


def _scale(call: ModelCall) -> float:
    return float(call[0].shape[-1] ** -0.5 if call["scale"] is None else call["scale"])


def _exp_approx_mode(call: ModelCall) -> bool:
    config = call["program_config"]
    if getattr(config, "matmul_math_fidelity", None) is not None:
        raise Unmodelled("the program config's matmul_math_fidelity is not modelled")
    return getattr(config, "exp_approx_mode", None) is not False


def _exact(q: Values, k: Values, v: Values, visible: Any, mask: Values | None, scale: float) -> Values:
    parts = []
    for start in range(0, q.shape[-2], _QUERIES_AT_ONCE):
        rows = slice(start, start + _QUERIES_AT_ONCE)
        scores = q[..., rows, :] @ k.swapaxes(-1, -2) * np.float32(scale)
        if mask is not None:
            scores += mask[..., rows, :] if mask.shape[-2] > 1 else mask
        if visible is not None:
            scores = np.where(visible[rows], scores, np.float32(-np.inf))
        parts.append(exact_softmax(scores) @ v)
    return np.concatenate(parts, axis=-2)


def _prefill(call: ModelCall, k: Values, v: Values, visible: Any, mask: Values | None) -> Values:
    scale, key_heads = _scale(call), k.shape[1]
    q, k, v = by_key_head(floats(call[0]), key_heads), k[:, :, None], v[:, :, None]
    if mask is not None:
        mask = by_key_head(mask if call.exact else unscaled(mask, scale), key_heads)
    if call.exact:
        result = _exact(q, k, v, visible, mask, scale)
    else:
        chunk = getattr(call["program_config"], "k_chunk_size", TILE)
        attend = Attention.prefill(compute_of(call, "SDPA"), scale, chunk, _exp_approx_mode(call))
        result = attend(q, k, v, visible, mask)
    return result.reshape(*call[0].shape[:3], -1)


@model("ttnn.transformer.scaled_dot_product_attention", label=MODELLED)
def whole(call: ModelCall) -> Values:
    k, v, mask = floats(call[1]), floats(call[2]), call["attn_mask"]
    window = call["sliding_window_size"]
    visible = visible_keys(call[0].shape[2], k.shape[2], causal=call["is_causal"], window=window)
    result = _prefill(call, k, v, visible, None if mask is None else floats(mask))
    return rounded(call, result.swapaxes(1, 2) if call.get("output_concat_heads") else result)


def _history(cache: TensorOperand, page_table: TensorOperand | None, user: int, length: int) -> Values:
    """A user's first positions, as (heads, positions, head size). A cache for one user serves them all."""
    if page_table is None:
        return floats(cache)[user % cache.shape[0], :, :length]
    blocks, rows = paged_places(cache, page_table, user, 0, length)
    return floats(cache)[blocks, :, rows].swapaxes(0, 1)


@model("ttnn.transformer.chunked_scaled_dot_product_attention", label=MODELLED)
def chunk_of_prompt(call: ModelCall) -> Values:
    users, _, queries, _ = call[0].shape
    table, first, held = call["page_table_tensor"], call["chunk_start_idx"], call["chunk_start_idx_tensor"]
    first = checked_position(first if held is None else held.values.item(), call[1], table)
    length = first + queries
    k, v = (np.stack([_history(call[each], table, user, length) for user in range(users)]) for each in (1, 2))
    visible = visible_keys(queries, length, causal=True, first=first, window=call["sliding_window_size"])
    return rounded(call, _prefill(call, k, v, visible, None))


def _decode_attention(call: ModelCall) -> Attention:
    chosen = device_op(call, "SdpaDecode")
    found = chosen and re.search(r"ComputeKernelConfig\([^)]*\), (\d+)", chosen.attributes)
    if not found:
        raise Unmodelled("the length of its key chunks could not be read from ttnn")
    chunk = int(found[1]) or _CHOSEN_DECODE_CHUNK
    return Attention(compute_of(call, "SdpaDecode"), _scale(call), chunk, _exp_approx_mode(call))


def _last_positions(call: ModelCall, table: TensorOperand | None, users: int) -> list[int | None]:
    """Where attention is not causal, it covers the whole mask or else the whole cache."""
    positions = user_positions(call.get("cur_pos", []), call["cur_pos_tensor"], users)
    if call["is_causal"] and positions:
        return positions
    length = call[1].shape[2] * (1 if table is None else table.shape[-1])
    mask = call["attn_mask"]
    return [(length if mask is None else min(length, mask.shape[-1])) - 1] * users


def _one_user(call: ModelCall, table: TensorOperand | None, user: int, position: int) -> Values:
    length = checked_position(position, call[1], table) + 1
    k, v = _history(call[1], table, user, length), _history(call[2], table, user, length)
    queries, mask = floats(call[0])[0, user], call["attn_mask"]
    q = queries.reshape(len(k), -1, queries.shape[-1])
    visible = None
    if window := call["sliding_window_size"]:
        visible = np.broadcast_to(np.arange(length) >= length - window, (q.shape[1], length))
    if mask is not None:
        rows = floats(mask).reshape(-1, *mask.shape[-2:])
        mask = rows[user % len(rows), : len(queries), :length].reshape(*q.shape[:2], length)
    if call.exact:
        return _exact(q, k, v, visible, mask, _scale(call))
    return _decode_attention(call)(q, k, v, visible, mask)


_DECODE = "scaled_dot_product_attention_decode paged_scaled_dot_product_attention_decode"


@model(*in_ttnn(_DECODE, "transformer"), label=MODELLED)
def decode(call: ModelCall) -> Values:
    """The device shares a user's chunks among cores and merges the results. Here they follow one another."""
    call.ignore("share_cache", "scale", "sliding_window_size", "attn_mask", *call.names[1:3])
    table, (_, users, heads, _) = call.get("page_table_tensor"), call[0].shape
    result = np.zeros((users, heads, call[2].shape[-1]), np.float32)
    for user, position in enumerate(_last_positions(call, table, users)):
        if position is not None:
            result[user] = _one_user(call, table, user, position).reshape(heads, -1)
    return rounded(call, fitted(result, call.outputs[0].shape))
