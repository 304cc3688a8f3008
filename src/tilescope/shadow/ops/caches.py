"""Plain and paged KV caches, which are changed in place.

A plain cache is (users, heads, positions, head size). A paged one is (blocks, heads, positions of a block,
head size), and each user's row of the page table lists its blocks.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.numerics.convert import packed
from tilescope.shadow.call import BIT_EXACT, MODELLED, ModelCall, TensorOperand, Unmodelled, Values, model
from tilescope.shadow.ops.steps import check_recorded, checked, fitted, floats, in_ttnn

_SKIPPED = (-1, 2**32 - 1)
"""The position of a user who has no token in this step, as int32 and as uint32."""


def user_positions(listed: Any, tensor: TensorOperand | None, users: int) -> list[int | None]:
    """Each user's position, or None for one who is skipped."""
    given = listed if tensor is None else tensor.values.ravel()
    return [None if each in _SKIPPED else int(each) for each in given[:users]]


def checked_position(position: int, cache: TensorOperand, page_table: TensorOperand | None = None) -> int:
    if page_table is None:
        return int(checked(position, cache.shape[2], "position", "positions of the cache"))
    return int(
        checked(position, page_table.shape[-1] * cache.shape[2], "position", "that the page table covers")
    )


def paged_places(
    cache: TensorOperand, page_table: TensorOperand, user: int, start: int, stop: int
) -> tuple[Values, Values]:
    """The block, and the row within it, of each of a user's positions from `start` up to `stop`."""
    table = page_table.values.reshape(-1, page_table.shape[-1])
    checked(user, len(table), "user", "rows of the page table")
    checked_position(stop - 1, cache, page_table)
    pages, rows = np.divmod(np.arange(start, stop), cache.shape[2])
    return checked(table[user, pages], cache.shape[0], "block", "blocks of the cache"), rows


def _as_cached(call: ModelCall, cache: TensorOperand, source: TensorOperand, values: Values) -> Values:
    if call.exact or cache.format is None or cache.dtype == source.dtype:
        return values
    check_recorded(call, cache, source)
    return packed(values, cache.format)


@model(*in_ttnn("fill_cache kv_cache.fill_cache_for_user_"), label=BIT_EXACT, moves=True)
def fill(call: ModelCall) -> None:
    """Whole tiles are copied, so the padding of a short prompt overwrites the cache too."""
    cache, source, start = call[0], call[1], call["update_idx"]
    user = int(checked(call[2], cache.shape[0], "user", "users of the cache"))
    checked_position(start + source.shape[2] - 1, cache)
    length = min(-(-source.shape[2] // TILE) * TILE, cache.shape[2] - start)
    values = fitted(floats(source)[0], (source.shape[1], length, cache.shape[3]))
    call.write(0, _as_cached(call, cache, source, values), np.s_[user, : len(values), start : start + length])


@model(*in_ttnn("update_cache kv_cache.update_cache_for_token_"), label=BIT_EXACT, moves=True)
def update(call: ModelCall) -> None:
    cache, source, first = call[0], call[1], call["batch_offset"]
    users, heads, _, size = cache.shape
    tokens = fitted(floats(source)[0, :, first:].swapaxes(0, 1), (users, heads, size))
    call.write(0, _as_cached(call, cache, source, tokens), np.s_[:, :, checked_position(call[2], cache)])


@model("ttnn.experimental.paged_fill_cache", label=BIT_EXACT, moves=True)
def paged_fill(call: ModelCall) -> None:
    cache, source, only, listed = call[0], call[1], call["batch_idx"], call["batch_idx_tensor"]
    for user, prompt in zip(
        [only] if listed is None else listed.values.ravel(), floats(source), strict=False
    ):
        blocks, rows = paged_places(cache, call["page_table"], user, 0, prompt.shape[1])
        call.write(0, _as_cached(call, cache, source, prompt.swapaxes(0, 1)), np.s_[blocks, :, rows])


def _update_users(call: ModelCall, argument: int) -> None:
    cache, source, table = call[argument], call[argument + 1], call["page_table"]
    if source.shape[-1] != cache.shape[-1]:
        raise Unmodelled("a cache that is viewed with another head size is not modelled")
    tokens = fitted(floats(source)[0], (source.shape[1], cache.shape[1], cache.shape[3]))
    tokens, shared = _as_cached(call, cache, source, tokens), call["share_cache"]
    positions = user_positions(call["update_idxs"], call["update_idxs_tensor"], len(tokens))
    for user, position in enumerate(positions):
        if position is None:
            continue
        block, row = 0 if shared else user, checked_position(position, cache, table)
        if table is not None:
            (block,), (row,) = paged_places(cache, table, user, position, position + 1)
        call.write(argument, tokens[user], np.s_[block, :, row])


@model(*in_ttnn("paged_update_cache paged_fused_update_cache", "experimental"), label=MODELLED, moves=True)
def paged_update(call: ModelCall) -> None:
    for argument in (0, 2) if "fused" in call.op else (0,):
        _update_users(call, argument)
