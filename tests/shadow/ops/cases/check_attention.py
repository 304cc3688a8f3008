import pytest
import torch
import torch.nn.functional as F
import ttnn
from common import BFP8, PRECISE, assert_close, assert_equal, down, integers, randn, refused, shards, up

experimental, transformer = ttnn.experimental, ttnn.transformer
CAREFUL = {
    "compute_kernel_config": PRECISE,
    "program_config": ttnn.SDPAProgramConfig(
        compute_with_storage_grid_size=(4, 2), q_chunk_size=32, k_chunk_size=64, exp_approx_mode=False
    ),
}


def attend(q, k, v, mask=None, **options):
    k, v = (each.repeat_interleave(q.shape[-3] // k.shape[-3], -3) for each in (k, v))
    return F.scaled_dot_product_attention(q, k, v, mask, **options)


def joined(heads):
    return heads.transpose(1, 2).flatten(2)[:, None]


def assert_all_equal(tensors, wanted):
    for ours, theirs in zip(tensors, wanted, strict=True):
        assert_equal(ours, theirs)


def by_user(tokens):
    """(1, users, heads, head size), each user on a core."""
    return up(tokens, memory_config=shards("HEIGHT", (tokens.shape[1], 1), (32, tokens.shape[-1])))


def test_splitting_and_joining_heads():
    q, k, v = randn(2, 4, 32, 64), randn(2, 2, 32, 64), randn(2, 2, 32, 64)
    fused, counts = torch.cat([joined(each) for each in (q, k, v)], -1), {"num_heads": 4, "num_kv_heads": 2}
    assert_all_equal(experimental.nlp_create_qkv_heads(up(fused), **counts), (q, k.mT, v))
    apart = up(fused[..., :256]), up(fused[..., 256:])
    assert_all_equal(experimental.nlp_create_qkv_heads(*apart, transpose_k_heads=False, **counts), (q, k, v))
    assert_all_equal(
        transformer.split_query_key_value_and_split_heads(up(fused[:, 0]), **counts), (q, k.mT, v)
    )
    assert_equal(experimental.nlp_concat_heads(up(q)), joined(q))
    assert_equal(transformer.concatenate_heads(up(q)), joined(q)[:, 0])

    by_group = torch.cat([q[:, :2], k[:, :1], v[:, :1], q[:, 2:], k[:, 1:], v[:, 1:]], 1)
    sharded = up(joined(by_group), memory_config=shards("BLOCK", (2, 2), (32, 256)))
    result = experimental.create_qkv_heads(
        sharded, memory_config=ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG, **counts
    )
    assert_all_equal(result, (q, k.mT, v))


def test_the_heads_of_vit_and_bert():
    q, k, v = (randn(1, 12, 32, 64) for _ in range(3))
    assert_all_equal(experimental.nlp_create_qkv_heads_vit(up(joined(torch.cat([q, k, v], 1)))), (q, k, v))
    q, k, v = (randn(2, 4, 32, 64) for _ in range(3))
    by_core = torch.cat([each[:, half] for half in (slice(2), slice(2, 4)) for each in (q, k, v)], 1)
    sharded = up(joined(by_core), memory_config=shards("BLOCK", (2, 2), (32, 384)))
    options = {"num_heads": 4, "memory_config": ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG}
    result = experimental.split_query_key_value_and_split_heads(sharded, ttnn.CoreCoord(2, 2), **options)
    assert_all_equal(result, (q, k.mT, v))


def test_the_heads_of_a_decode_step():
    q, k, v = randn(1, 2, 4, 64), randn(1, 2, 2, 64), randn(1, 2, 2, 64)
    fused = up(torch.cat([q, k, v], 2).reshape(1, 1, 2, -1), memory_config=ttnn.L1_MEMORY_CONFIG)
    options = {"num_heads": 4, "num_kv_heads": 2, "memory_config": ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG}
    assert_all_equal(experimental.nlp_create_qkv_heads_decode(fused, **options), (q, k, v))
    result = down(experimental.nlp_concat_heads_decode(by_user(q), num_heads=4))
    assert torch.equal(result[0, 0, :2], q.reshape(2, -1).double())


def turned(x, angles, *, pairs):
    """Each pair of values as a complex number, turned by its angle."""
    real, imaginary = (x[..., ::2], x[..., 1::2]) if pairs else x.chunk(2, -1)
    result = torch.complex(real, imaginary) * torch.polar(torch.ones_like(angles), angles)
    parts = [result.real, result.imag]
    return torch.stack(parts, -1).flatten(-2) if pairs else torch.cat(parts, -1)


def test_rotary_by_halves():
    x, angles = randn(1, 2, 32, 64), randn(1, 1, 64, 32)
    tables = [up(each.repeat(1, 1, 1, 2)) for each in (angles.cos(), angles.sin())]
    for function in (experimental.rotary_embedding, experimental.rotary_embedding_hf):
        assert_close(function(up(x), *tables), turned(x, angles[:, :, :32], pairs=False))
    assert_close(
        experimental.rotary_embedding(up(x), *tables, 40), turned(x, angles[:, :, 40:41], pairs=False)
    )
    assert_equal(experimental.rotate_half(up(x)), torch.cat([-x[..., 32:], x[..., :32]], -1))


def test_rotary_by_pairs():
    matrix = torch.block_diag(*[torch.tensor([[0.0, 1], [-1, 0]])] * 16)[None, None]
    x, angles = randn(1, 2, 32, 64), randn(1, 1, 32, 32)
    tables = [up(each.repeat_interleave(2, -1)) for each in (angles.cos(), angles.sin())]
    assert_close(
        experimental.rotary_embedding_llama(up(x), *tables, up(matrix)), turned(x, angles, pairs=True)
    )

    x, angles = randn(1, 2, 8, 64), randn(1, 2, 1, 32)
    tables = [by_user(each.repeat_interleave(2, -1)) for each in (angles.cos(), angles.sin())]
    matrices = up(matrix.repeat(1, 1, 2, 1), memory_config=shards("HEIGHT", (2, 1), (32, 32)))
    wanted = turned(x, angles, pairs=True)
    assert_close(
        experimental.rotary_embedding_llama(by_user(x), *tables, matrices, is_decode_mode=True), wanted
    )
    q, k = experimental.rotary_embedding_llama_fused_qk(
        by_user(x[:, :1]), on_second_core(x[:, 1:]), *tables, matrices
    )
    assert_close(torch.cat([down(q), down(k)], 1), wanted)


def on_second_core(tokens):
    core = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(1, 0), ttnn.CoreCoord(1, 0))])
    spec = ttnn.ShardSpec(core, (32, 64), ttnn.ShardOrientation.ROW_MAJOR)
    return up(
        tokens,
        memory_config=ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, spec),
    )


@pytest.mark.parametrize("case", ["causal", "mask", "window", "centred_window", "joined"])
def test_attention(case):
    q, k, v = randn(2, 4, 100, 64), randn(2, 2, 100, 64), randn(2, 2, 100, 64)
    behind, bias = torch.arange(100)[:, None] - torch.arange(100), randn(2, 1, 100, 100)
    options, mask = {
        "causal": ({}, behind >= 0),
        "mask": ({"is_causal": False, "attn_mask": up(bias)}, bias),
        "window": ({"sliding_window_size": 40}, (behind >= 0) & (behind < 40)),
        "centred_window": ({"sliding_window_size": 40, "is_causal": False}, behind.abs() <= 20),
        "joined": ({"output_concat_heads": True}, behind >= 0),
    }[case]
    result = transformer.scaled_dot_product_attention(up(q), up(k), up(v), scale=0.25, **options, **CAREFUL)
    wanted = attend(q, k, v, mask, scale=0.25)
    assert_close(result, joined(wanted) if case == "joined" else wanted, 0.008)


def decoded(q, k, v, spans):
    return torch.stack(
        [
            attend(q[0, user, :, None], k[user, :, span], v[user, :, span])[:, 0]
            for user, span in enumerate(spans)
        ]
    )[None]


def test_decode():
    q, k, v = randn(1, 2, 4, 64), randn(2, 2, 128, 64), randn(2, 2, 128, 64)
    operands, decode = (up(q), up(k), up(v)), transformer.scaled_dot_product_attention_decode
    wanted = decoded(q, k, v, [slice(6), slice(101)])
    assert_close(decode(*operands, cur_pos=[5, 100]), wanted, 0.04)
    assert_close(decode(*operands, cur_pos_tensor=integers([5, 100]), **CAREFUL), wanted, 0.01)
    assert_close(
        down(decode(*operands, cur_pos_tensor=integers([-1, 100]), **CAREFUL))[:, 1], wanted[:, 1], 0.01
    )
    windowed = decode(*operands, cur_pos_tensor=integers([5, 100]), sliding_window_size=32, **CAREFUL)
    assert_close(windowed, decoded(q, k, v, [slice(6), slice(69, 101)]), 0.01)
    mask = torch.zeros(1, 2, 4, 128)
    mask[:, 0, :, 6:] = mask[:, 1, :, 101:] = -torch.inf
    assert_close(decode(*operands, is_causal=False, attn_mask=up(mask), **CAREFUL), wanted, 0.01)


@pytest.mark.parametrize(
    "fill", [ttnn.fill_cache, ttnn.kv_cache.fill_cache_for_user_], ids=["plain", "kv_cache"]
)
def test_plain_caches(fill):
    wanted, prompt, tokens = randn(2, 2, 64, 64), randn(1, 2, 32, 64), randn(1, 2, 32, 64)
    cache = up(wanted)
    fill(cache, up(prompt), 1)
    ttnn.update_cache(cache, up(tokens), 40, batch_offset=3)
    ttnn.kv_cache.update_cache_for_token_(cache, up(tokens), 41)
    experimental.paged_update_cache(cache, by_user(tokens[:, :, :2]), update_idxs=[50, 60])
    wanted[1, :, :32] = prompt[0]
    wanted[:, :, 40], wanted[:, :, 41] = tokens[0, :, 3:5].transpose(0, 1), tokens[0, :, :2].transpose(0, 1)
    wanted[0, :, 50], wanted[1, :, 60] = tokens[0, 0, :2], tokens[0, 1, :2]
    assert_equal(cache, wanted)


def test_a_paged_cache_from_prompt_to_decode():
    k, v, table = randn(2, 2, 128, 64), randn(2, 2, 128, 64), integers(torch.randperm(8).reshape(2, 4))
    caches = [up(torch.zeros(8, 2, 32, 64), BFP8) for _ in range(2)]
    for cache, values in zip(caches, (k, v), strict=True):
        for user in range(2):
            experimental.paged_fill_cache(cache, up(values[user, None, :, :64], BFP8), table, batch_idx=user)
        token = by_user(values[None, :, :, 64])
        experimental.paged_update_cache(cache, token, update_idxs_tensor=integers([64, -1]), page_table=table)
    q = randn(1, 2, 4, 64)
    result = transformer.paged_scaled_dot_product_attention_decode(
        up(q), *caches, table, cur_pos_tensor=integers([64, 9]), **CAREFUL
    )
    assert_close(result, decoded(q, k, v, [slice(65), slice(10)]), 0.02)

    q = randn(2, 4, 64, 64)
    config = ttnn.SDPAProgramConfig(compute_with_storage_grid_size=(4, 2), q_chunk_size=32, k_chunk_size=32)
    result = transformer.chunked_scaled_dot_product_attention(
        up(q[:, :, 32:]), *caches, table, 32, program_config=config
    )
    assert_close(result, attend(q, k[:, :, :64], v[:, :, :64], is_causal=True)[:, :, 32:], 0.04)


def test_two_caches_at_once():
    wanted, tokens = torch.zeros(2, 2, 2, 32, 64), randn(2, 1, 1, 2, 64)
    first, second = up(wanted[0]), up(wanted[1])
    options = {"update_idxs_tensor": integers([35]), "page_table": integers([[1, 0]])}
    experimental.paged_fused_update_cache(
        first, by_user(tokens[0]), second, on_second_core(tokens[1]), **options
    )
    wanted[:, 0, :, 3] = tokens[:, 0, 0]
    assert_all_equal((first, second), wanted)


def test_positions_out_of_range_are_refused():
    q, token = up(randn(1, 1, 4, 64)), by_user(randn(1, 1, 2, 64))
    cache = up(randn(1, 2, 64, 64))
    with refused("position 64 is outside the 64 positions"):
        transformer.scaled_dot_product_attention_decode(q, cache, cache, cur_pos_tensor=integers([64]))
    with refused("position 99 is outside"):
        experimental.paged_update_cache(cache, token, update_idxs_tensor=integers([99]))
    with refused("block 7 is outside the 2 blocks"):
        options = {"update_idxs_tensor": integers([40]), "page_table": integers([[0, 7]])}
        experimental.paged_update_cache(up(randn(2, 2, 32, 64)), token, **options)


def test_an_attention_sink_is_refused():
    q = up(randn(1, 2, 32, 64))
    with refused("attention_sink="):
        transformer.scaled_dot_product_attention(q, q, q, attention_sink=up(randn(1, 2, 1, 1)))
