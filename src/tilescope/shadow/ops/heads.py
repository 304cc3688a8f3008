"""Splitting a fused projection into attention heads, and joining heads again."""

from __future__ import annotations

import numpy as np

from tilescope.shadow.call import BIT_EXACT, ModelCall, TensorOperand, Values, model
from tilescope.shadow.ops.movement import moved
from tilescope.shadow.ops.steps import checked, fitted, in_ttnn, is_sharded


def _sections(fused: Values, head_counts: list[int], groups: int) -> list[Values]:
    """Each section of (batch, positions, width) as (batch, heads, positions, head size).

    The width is `groups` runs, each with its share of every section's heads in turn.
    """
    batch, positions, width = fused.shape
    size = width // sum(head_counts)
    heads = fused.reshape(batch, positions, groups, -1, size)
    parts = np.split(heads, np.cumsum(head_counts)[:-1] // groups, axis=3)
    return [part.reshape(batch, positions, -1, size).swapaxes(1, 2) for part in parts]


def _as_rows(operand: TensorOperand) -> Values:
    return operand.values.reshape(operand.shape[0], -1, operand.shape[-1])


def _split(
    call: ModelCall, keys_and_values: TensorOperand | None, groups: int, *, transposed: bool
) -> list[Values]:
    call.ignore("num_heads", "num_kv_heads", "output_tensors")  # The outputs' shapes tell them.
    counts = [each.shape[1] for each in call.outputs]
    if keys_and_values is None:
        q, k, v = _sections(_as_rows(call[0]), counts, groups)
    else:
        (q,) = _sections(_as_rows(call[0]), counts[:1], 1)
        k, v = _sections(_as_rows(keys_and_values), counts[1:], groups)
    parts = q, k.swapaxes(2, 3) if transposed else k, v
    return [
        moved(call, call[0], fitted(part, call.outputs[index].shape), index)
        for index, part in enumerate(parts)
    ]


def _groups(call: ModelCall) -> int:
    """A sharded input has each key head beside its value head and its query heads."""
    return call.outputs[1].shape[1] if is_sharded(call[0]) else 1


@model("ttnn.experimental.nlp_create_qkv_heads", label=BIT_EXACT, moves=True)
def create_heads(call: ModelCall) -> list[Values]:
    return _split(call, call["input_kv"], _groups(call), transposed=call["transpose_k_heads"])


@model("ttnn.transformer.split_query_key_value_and_split_heads", label=BIT_EXACT, moves=True)
def split_heads(call: ModelCall) -> list[Values]:
    return _split(call, call["kv_input_tensor"], _groups(call), transposed=call["transpose_key"])


@model("ttnn.experimental.create_qkv_heads", label=BIT_EXACT, moves=True)
def create_grouped_heads(call: ModelCall) -> list[Values]:
    return _split(call, None, call.outputs[1].shape[1], transposed=call["transpose_k_heads"])


@model("ttnn.experimental.nlp_create_qkv_heads_vit", label=BIT_EXACT, moves=True)
def create_vit_heads(call: ModelCall) -> list[Values]:
    return _split(call, None, 1, transposed=False)


@model("ttnn.experimental.split_query_key_value_and_split_heads", label=BIT_EXACT, moves=True)
def split_bert_heads(call: ModelCall) -> list[Values]:
    """Here each core's shard holds its queries, then its keys, then its values."""
    call.ignore("compute_with_storage_grid_size")
    source = call[0]
    groups = source.shape[-1] // source.memory["shard_shape"][1] if is_sharded(source) else 1
    return _split(call, None, groups, transposed=True)


@model("ttnn.experimental.nlp_create_qkv_heads_decode", label=BIT_EXACT, moves=True)
def create_decode_heads(call: ModelCall) -> list[Values]:
    call.ignore("output_tensors", "overlap_qk_coregrid")
    heads, key_heads = call["num_heads"], call["num_kv_heads"] or call["num_heads"]
    users = call[0].values.reshape(1, -1, call[0].shape[-1])
    if call["batch_offset"] is not None:
        starts = users.shape[1] - call["slice_size"] + 1
        first = checked(call["batch_offset"].values, starts, "batch_offset", "offsets that fit").item()
        users = users[:, first : first + call["slice_size"]]
    parts = _sections(users, [heads, key_heads, key_heads], 1)
    return [
        moved(call, call[0], fitted(part.swapaxes(1, 2), call.outputs[index].shape), index)
        for index, part in enumerate(parts)
    ]


_JOIN = "experimental.nlp_concat_heads transformer.concatenate_heads"


@model(*in_ttnn(_JOIN), label=BIT_EXACT, moves=True)
def join_heads(call: ModelCall) -> Values:
    return moved(call, call[0], call[0].values.swapaxes(1, 2))


@model("ttnn.experimental.nlp_concat_heads_decode", label=BIT_EXACT, moves=True)
def join_decode_heads(call: ModelCall) -> Values:
    """The batch is padded to 32 rows. The device leaves the extra ones unwritten, and here they are zero."""
    users = call[0].values[0, :, : call["num_heads"]]
    return moved(call, call[0], fitted(users.reshape(len(users), -1), call.outputs[0].shape))
