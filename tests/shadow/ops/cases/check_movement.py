import pytest
import torch
import torch.nn.functional as F
import ttnn
from common import BFP8, PRECISE, ROWS, assert_close, assert_equal, down, integers, randn, refused, shards, up

MOVES = {
    "reshape": (lambda x: ttnn.reshape(x, (4, -1, 32)), lambda x: x.reshape(4, -1, 32)),
    "squeeze": (lambda x: ttnn.squeeze(ttnn.unsqueeze(x, 1), 1), lambda x: x),
    "to_4d": (lambda x: ttnn.unsqueeze_to_4D(x[0]), lambda x: x[:1]),
    "permute": (lambda x: ttnn.permute(x, (3, 0, 2, 1)), lambda x: x.permute(3, 0, 2, 1)),
    "transpose": (lambda x: ttnn.transpose(x, 1, -1), lambda x: x.transpose(1, -1)),
    "slice": (lambda x: x[1:, :, 3:-2, 1::3], lambda x: x[1:, :, 3:-2, 1::3]),
    "concat": (lambda x: ttnn.concat([x, ttnn.clone(x)[:, :1]], 1), lambda x: torch.cat([x, x[:, :1]], 1)),
    "stack": (lambda x: ttnn.stack([x, x[:]], 1), lambda x: torch.stack([x, x], 1)),
    "split": (lambda x: ttnn.split(x, 24, -1)[2], lambda x: x.split(24, -1)[2]),
    "chunk": (lambda x: ttnn.chunk(x, 2, 2)[1], lambda x: x.chunk(2, 2)[1]),
    "pad": (lambda x: ttnn.pad(x, [(0, 5), (0, 40)], 2.0), lambda x: F.pad(x, (0, 40, 0, 5), value=2)),
    "repeat": (lambda x: ttnn.repeat(x, (2, 1, 1, 3)), lambda x: x.repeat(2, 1, 1, 3)),
    "interleave": (lambda x: ttnn.repeat_interleave(x, 2, 1), lambda x: x.repeat_interleave(2, 1)),
    "expand": (lambda x: ttnn.expand(x[:1], (3, -1, -1, -1)), lambda x: x[:1].expand(3, -1, -1, -1)),
    "roll": (lambda x: ttnn.roll(x, [1, -3], [1, 3]), lambda x: x.roll([1, -3], [1, 3])),
    "to_l1": (lambda x: ttnn.to_memory_config(x, ttnn.L1_MEMORY_CONFIG), lambda x: x),
}


@pytest.mark.parametrize("layout", [ttnn.TILE_LAYOUT, ROWS], ids=["tiles", "rows"])
@pytest.mark.parametrize("name", MOVES)
def test_moves(name, layout):
    x, (ours, theirs) = randn(2, 3, 40, 64), MOVES[name]
    assert_equal(ours(up(x, layout=layout)), theirs(x))


def test_layouts_shards_and_views():
    x = randn(1, 2, 64, 64)
    rows, tiles = up(x, layout=ROWS), up(x)
    sharded = ttnn.interleaved_to_sharded(tiles, shards("HEIGHT", (4, 1), (32, 64)))
    for same in (
        ttnn.tilize(rows),
        ttnn.tilize_with_zero_padding(rows),
        ttnn.tilize_with_val_padding(rows, [1, 2, 64, 96], 1.0),
        ttnn.untilize(tiles),
        ttnn.to_layout(tiles, ROWS),
        ttnn.fill_implicit_tile_padding(tiles, 3.0),
        ttnn.sharded_to_interleaved(ttnn.reshard(sharded, shards("HEIGHT", (2, 1), (64, 64)))),
        ttnn.copy(tiles, up(x * 0)),
        ttnn.assign(tiles, up(x * 0)),
        ttnn.experimental.typecast(tiles, ttnn.float32),
    ):
        assert_equal(same, x)
    for view in (
        ttnn.view(tiles, (2, 1, 64, 64)),
        ttnn.experimental.view(tiles, 2, 1, 64, 64),
        ttnn.reshape_on_device(rows, 2, 1, 64, 64),
    ):
        assert_equal(view, x.reshape(2, 1, 64, 64))
    assert_equal(ttnn.untilize_with_unpadding(tiles, [0, 1, 9, 19]), x[:, :, :10, :20])
    assert_equal(ttnn.pad(rows, [(1, 0), (2, 3), (0, 0)], 0.0), F.pad(x, (0, 0, 2, 3, 1, 0)))
    assert_equal(ttnn.experimental.broadcast_to(up(x[:, :1]), ttnn.Shape(x.shape)), x[:, :1].expand_as(x))
    assert_equal(
        ttnn.experimental.nlp_kv_cache_load_slice(tiles, seq_len_start=32, seq_len_end=64), x[:, :, 32:]
    )
    scheme = ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.ShardOrientation.ROW_MAJOR
    half, target = ttnn.interleaved_to_sharded_partial(tiles, (2, 1), [32, 64], 2, 1, *scheme), up(x)
    ttnn.sharded_to_interleaved_partial(half, target, 2, 0, memory_config=ttnn.DRAM_MEMORY_CONFIG)
    assert_equal(target, x[:, [1, 1]])


def test_slice_write():
    x, part = randn(1, 2, 8, 32), randn(1, 1, 4, 32)
    target = up(x, layout=ROWS)
    ttnn.experimental.slice_write(up(part, layout=ROWS), target, [0, 1, 2, 0], [1, 2, 6, 32], [1] * 4)
    x[:, 1:, 2:6] = part
    assert_equal(target, x)


def test_a_transposed_block_float_shares_other_exponents():
    x = torch.ones(32, 32)
    x[0] = 1024
    assert_equal(up(x, BFP8), x)
    x[1:16] = 0  # Beside 1024, seven bits of magnitude leave nothing of a 1.
    assert_equal(ttnn.transpose(up(x.clamp(min=1), BFP8), 0, 1), x.T)


def test_typecast_between_floats_and_integers():
    x = randn(32, 32, scale=20)
    whole = ttnn.typecast(up(x), ttnn.int32)
    assert_equal(whole, x.trunc())
    assert_equal(ttnn.typecast(whole, ttnn.bfloat16), x.trunc())
    wide = torch.randn(32, 32)
    assert_equal(ttnn.typecast(up(wide, ttnn.float32), ttnn.bfloat16), wide.bfloat16())


@pytest.mark.parametrize("dim", [-1, 2, 0, [1, 3], None], ids=str)
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "var", "std"])
def test_reductions(name, dim):
    x = randn(2, 3, 40, 50) + 1
    x = x.bfloat16().float()
    wanted = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))(
        x, [0, 1, 2, 3] if dim is None else dim, keepdim=True
    )
    assert_close(
        getattr(ttnn, name)(up(x), dim, keepdim=True), wanted, 0 if name in ("max", "min") else 0.008
    )


def test_other_reductions():
    x = randn(2, 3, 32, 32)
    assert_close(ttnn.sum(up(x), -1, scalar=0.5), x.sum(-1) / 2)
    assert_close(ttnn.var(up(x), 1, correction=False), x.var(1, correction=0))
    assert_close(ttnn.prod(up(x), 1), x.prod(1))
    assert_close(ttnn.cumsum(up(x), 2, reverse_order=True), x.flip(2).cumsum(2).flip(2))
    assert_close(ttnn.cumprod(up(x), 1), x.cumprod(1))
    assert_close(ttnn.experimental.fast_reduce_nc(up(x), dims=[1]), x.sum(1, keepdim=True))


def test_a_long_sum_in_a_16_bit_dest_is_lossy():
    narrow = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4)
    x = torch.ones(32, 16384)
    assert_equal(ttnn.sum(up(x), -1, compute_kernel_config=PRECISE), x.sum(-1))
    assert not torch.equal(down(ttnn.sum(up(x), -1, compute_kernel_config=narrow)), x.sum(-1).double())


def test_indices():
    x, index = torch.randperm(128).float().repeat(32, 1).roll(1, 0), torch.rand(32, 128).argsort(-1)[:, :40]
    x = x.gather(1, torch.rand(32, 128).argsort(-1))
    tt_index, source = integers(index, ttnn.uint32, ttnn.TILE_LAYOUT), torch.randint(9, (32, 40)).float()
    assert_equal(ttnn.embedding(integers(index % 32, ttnn.uint32), up(x, layout=ROWS)), x[index % 32])
    assert_equal(ttnn.gather(up(x), -1, tt_index), x.gather(-1, index))
    assert_equal(ttnn.scatter(up(x), -1, tt_index, up(source)), x.scatter(-1, index, source))
    added = ttnn.scatter_add(up(x, layout=ROWS), -1, integers(index), up(source, layout=ROWS))
    assert_equal(added, x.scatter_add(-1, index, source))
    assert_equal(ttnn.argmax(up(x, layout=ROWS), -1), x.argmax(-1))
    for ours, theirs in (
        (ttnn.topk(up(x), 5, largest=False), x.topk(5, largest=False)),
        (ttnn.sort(up(x), descending=True), x.sort(descending=True)),
    ):
        assert_equal(ours[0], theirs[0])
        assert_equal(ours[1], theirs[1])
    positions = integers([4, -1, 7])
    ttnn.plus_one(positions, skip_negative_entries=True)
    assert_equal(positions, torch.tensor([5, -1, 8]))


def test_indices_out_of_range_are_refused():
    table = randn(64, 32)
    with refused("index 70 is outside the 64 rows"):
        ttnn.embedding(integers([[1, 70] * 16], ttnn.uint32), up(table, layout=ROWS))
    with refused("index 32 is outside the 32 places"):
        ttnn.gather(up(table), 1, integers(torch.full((64, 32), 32), ttnn.uint32, ttnn.TILE_LAYOUT))
