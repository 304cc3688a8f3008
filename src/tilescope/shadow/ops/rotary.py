"""Rotary position embeddings: `x * cos + rotated(x) * sin`, in two products and a sum on the matrix unit."""

from __future__ import annotations

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.numerics.convert import packed
from tilescope.shadow.call import BIT_EXACT, MODELLED, ModelCall, Values, model
from tilescope.shadow.ops.movement import moved
from tilescope.shadow.ops.steps import checked, compute_of, fitted, floats, rounded


def _halves_rotated(x: Values) -> Values:
    first, second = np.split(x, 2, axis=-1)
    return np.concatenate([-second, first], axis=-1)


def _embedded(call: ModelCall, x: Values, rotated: Values, tables: list[Values], output: int = 0) -> Values:
    cos, sin = tables
    if call.exact:
        result = x * cos + rotated * sin
    else:
        compute = compute_of(call)
        straight = packed(compute.multiply(x, cos), call["cos_cache"].format)
        result = compute.add(straight, packed(compute.multiply(rotated, sin), call["sin_cache"].format))
    return rounded(call, fitted(result, call.outputs[output].shape), output)


def _tables(call: ModelCall, rows: slice, users: slice = slice(None)) -> list[Values]:
    return [floats(call[name])[:, users, rows] for name in ("cos_cache", "sin_cache")]


def _rows(call: ModelCall) -> slice:
    """In decode each user has one row, for all its heads. In prefill each position has its own."""
    return slice(1 if call["is_decode_mode"] else call[0].shape[-2])


@model("ttnn.experimental.rotate_half", label=BIT_EXACT, moves=True)
def rotate_half(call: ModelCall) -> Values:
    return moved(call, call[0], _halves_rotated(call[0].values))


@model("ttnn.experimental.rotary_embedding", label=MODELLED)
def rotary(call: ModelCall) -> Values:
    x, position = floats(call[0]), call["token_index"]
    rows = slice(x.shape[-2])
    if position is not None:
        checked(position, call["cos_cache"].shape[-2], "token_index", "rows of cos_cache")
        rows = slice(position, position + 1)
    return _embedded(call, x, _halves_rotated(x), _tables(call, rows))


@model("ttnn.experimental.rotary_embedding_hf", label=MODELLED)
def rotary_hf(call: ModelCall) -> Values:
    x = floats(call[0])
    return _embedded(call, x, _halves_rotated(x), _tables(call, _rows(call)))


def _by_matrix(call: ModelCall, argument: int, tables: list[Values]) -> Values:
    """Llama's form rotates each 32 columns by a matmul with one tile."""
    x, matrix = floats(call[argument]), floats(call["trans_mat"]).reshape(-1, TILE)[:TILE]
    tiles = x.reshape(-1, TILE)
    rotated = tiles @ matrix if call.exact else packed(compute_of(call).matmul(tiles, matrix), "Float16_b")
    return _embedded(call, x, rotated.reshape(x.shape), tables, output=argument)


@model("ttnn.experimental.rotary_embedding_llama", label=MODELLED)
def rotary_llama(call: ModelCall) -> Values:
    return _by_matrix(call, 0, _tables(call, _rows(call), slice(call[0].shape[1])))


@model("ttnn.experimental.rotary_embedding_llama_fused_qk", label=MODELLED)
def rotary_queries_and_keys(call: ModelCall) -> list[Values]:
    """The tables hold the rows of the queries' users, and then those of the keys' users."""
    users = call[0].shape[1]
    halves = slice(users), slice(users, users + call[1].shape[1])
    return [_by_matrix(call, index, _tables(call, slice(1), half)) for index, half in enumerate(halves)]
