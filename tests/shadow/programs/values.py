import contextlib
import random

import numpy as np
import pytest
import torch
import ttnn
from helpers import cores, get, put, randn, whole
from torch.nn.functional import pad

TILE, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
KINDS = [
    (ttnn.bfloat16, TILE),
    (ttnn.bfloat16, ROWS),
    (ttnn.float32, TILE),
    (ttnn.bfloat8_b, TILE),
    (ttnn.bfloat4_b, TILE),
    (ttnn.int32, TILE),
    (ttnn.uint32, ROWS),
    (ttnn.uint16, TILE),
    (ttnn.uint8, ROWS),
]


def test_a_tensor_comes_back_as_the_host_converts_it(device):
    for dtype, layout in KINDS:
        for shape in ((), (5,), (3, 33, 70), (0, 32)):
            x = randn(*shape) if "FLOAT" in dtype.name else (randn(*shape).abs() * 40).int()
            host = ttnn.from_torch(x, dtype=dtype, layout=layout)
            for tensor in (put(x, device, dtype, layout), host.to(device), ttnn.to_device(host, device)):
                back = ttnn.to_torch(tensor)
                assert back.dtype == host.to_torch().dtype
                assert back.tolist() == host.to_torch().tolist(), (dtype, layout, shape)


def test_sharded_tensors_and_small_tiles_come_back(device):
    x = whole(1, 1, 96, 128)
    for layout in (TILE, ROWS):
        for strategy, shard in (("HEIGHT", (64, 128)), ("WIDTH", (96, 96)), ("BLOCK", (64, 64))):
            grid = cores(2, 2) if strategy == "BLOCK" else cores(2, 1)
            memory = ttnn.create_sharded_memory_config(
                shard, grid, getattr(ttnn.ShardStrategy, strategy), use_height_and_width_as_shard_shape=True
            )
            assert torch.equal(get(put(x, device, layout=layout, memory_config=memory)), x), strategy
    assert torch.equal(get(put(x, device, tile=ttnn.Tile((16, 32)))), x)


def test_every_way_out_gives_the_values(device):
    x = whole(2, 40)
    tensor = put(x, device, ttnn.float32)
    assert tensor.to_list() == x.tolist()
    assert np.array_equal(tensor.to_numpy(), x.numpy())
    assert torch.equal(tensor.to_torch(), x)
    assert torch.equal(tensor.cpu().to_torch(), x)
    assert torch.equal(ttnn.from_device(tensor).to(ROWS).to_torch(), x)
    assert torch.equal(tensor.cpu().to_torch_with_padded_shape()[:2, :40], x)
    assert repr(tensor) == repr(ttnn.from_torch(x, ttnn.float32, layout=TILE))
    assert put(torch.tensor([2.5]), device).item() == 2.5
    host = ttnn.allocate_tensor_on_host(tensor.spec, device)
    ttnn.copy_device_to_host_tensor(tensor, host)
    assert torch.equal(ttnn.to_torch(host), x)


def test_every_way_in_gives_the_values(device):
    x = whole(32, 32)
    assert torch.equal(get(ttnn.Tensor(x.flatten().tolist(), [32, 32], ttnn.bfloat16, ROWS, device)), x)
    assert torch.equal(get(put(x.numpy(), device)), x)
    target = ttnn.allocate_tensor_on_device(ttnn.Shape([32, 32]), ttnn.bfloat16, TILE, device)
    assert get(target).isnan().all()
    ttnn.copy_host_to_device_tensor(put(x, None), target, cq_id=1)
    assert torch.equal(get(target), x)
    borrowed = put(x, device, ttnn.float32, ROWS)
    before = x.clone()
    x += 1
    assert torch.equal(get(borrowed), before)


def test_views_follow_writes_in_place(device):
    x = whole(64, 64)
    tensor = put(x, device)
    view, copy = ttnn.reshape(tensor, (2, 32, 64)), ttnn.clone(tensor)
    ttnn.add_(tensor, tensor)
    assert torch.equal(get(view), 2 * x.reshape(2, 32, 64))
    ttnn.add(copy, tensor, output_tensor=tensor)
    assert torch.equal(get(view.reshape(1, 1, 64, 64))[0, 0], 3 * x)
    assert torch.equal(get(ttnn.reallocate(copy)), x)
    ttnn.deallocate(tensor)
    with pytest.raises(RuntimeError, match="deallocated"):
        ttnn.relu(view)


def test_a_view_of_the_padding(device):
    x = whole(1, 1, 5, 32)
    tensor = put(x, device)
    wide = ttnn.reshape(tensor, ttnn.Shape([1, 1, 32, 32]), ttnn.Shape([1, 1, 32, 32]))
    assert torch.equal(get(wide), pad(x, (0, 0, 0, 27)))
    assert torch.equal(get(tensor), x)
    fives = put(x, None, pad_value=5).to(device)
    assert torch.equal(fives.cpu().to_torch_with_padded_shape().float(), pad(x, (0, 0, 0, 27), value=5))
    computed = ttnn.relu(fives).cpu().to_torch_with_padded_shape().float()
    assert torch.equal(computed[..., :5, :], x.relu()) and computed[..., 5:, :].isnan().all()


def test_random_programs_agree_with_torch(device):
    choose = random.Random(5)
    live = []
    for step in range(250):
        action = choose.choice(["new", "view", "add_", "relu", "move", "drop", "free"]) if live else "new"
        tensor, twin = live[at := choose.randrange(len(live))] if live else (None, None)
        if action == "new":
            twin = whole(64, 64, seed=step)
            memory = choose.choice([ttnn.L1_MEMORY_CONFIG, ttnn.DRAM_MEMORY_CONFIG])
            live.append((put(twin, device, memory_config=memory), twin))
        elif action == "view":
            shape = choose.choice([(64, 64), (2, 32, 64)])
            live.append((ttnn.reshape(tensor, shape), twin.view(shape)))
        elif action == "add_":
            ttnn.add_(tensor, put(other := whole(*twin.shape, seed=step), device))
            twin += other
        elif action == "relu":
            live.append((ttnn.relu(tensor), twin.relu()))
        elif action == "drop":
            del live[at]
        else:
            moved = [(ttnn.reallocate(tensor), twin)] if action == "move" else []
            if action == "free":
                ttnn.deallocate(tensor)
            live = [pair for pair in live if pair[0].buffer_unique_id() is not None] + moved
        if live:
            tensor, twin = choose.choice(live)
            assert torch.equal(get(tensor), twin), (step, action)


def test_reference_survives_the_host(device):
    host = put(randn(64, 64), None, ttnn.bfloat4_b)
    tensor = ttnn.to_device(ttnn.reshape(host, (2, 32, 64)), device)
    tensor = tensor.cpu().to(device)
    tensor = put(ttnn.to_torch(tensor).permute(0, 2, 1)[1:], device, ttnn.float32)
    tensor = put(ttnn.to_torch(tensor).double().float().flatten(), device, ttnn.float32)
    put(ttnn.to_torch(tensor) * 2, device, ttnn.float32)


def test_caches(device, tmp_path):
    x = randn(64, 64)
    options = {"layout": TILE, "device": device, "memory_config": ttnn.DRAM_MEMORY_CONFIG}
    expected = put(x, None, ttnn.bfloat4_b).to_torch()
    for source in (x, x, None, torch.zeros(64, 64)):
        tensor = ttnn.as_tensor(source, ttnn.bfloat4_b, cache_file_name=tmp_path / "w", **options)
        assert torch.equal(get(tensor), expected)
    ttnn.dump_tensor(tmp_path / "relu.tensorbin", ttnn.relu(put(x, device)))
    for where in (None, device):
        loaded = ttnn.load_tensor(tmp_path / "relu.tensorbin", device=where)
        assert torch.equal(ttnn.to_torch(loaded), x.bfloat16().relu())


def test_a_cache_is_changed_in_place_and_its_earlier_reads_are_not(device):
    cache, token = put(torch.zeros(2, 1, 32, 32), device), whole(1, 1, 32, 32)
    ttnn.fill_cache(cache, put(token, device), 0)
    earlier = cache[1:]
    ttnn.fill_cache(cache, put(-token, device), 1)
    assert torch.equal(get(cache), torch.cat([token, -token]))
    assert not get(earlier).any()


def test_an_op_with_no_model_stops(device):
    tensor = put(whole(32, 32), device)
    with pytest.raises(Exception, match=r"ttnn.atan_bw at .*values.py:\d+ cannot be computed") as caught:
        ttnn.atan_bw(tensor, tensor)
    assert not isinstance(caught.value, RuntimeError)


def test_the_program_cache_is_left_alone(device):
    device.clear_program_cache()
    a, b = put(whole(64, 512), device), put(whole(512, 1024), device)
    ttnn.matmul(a, b)
    assert device.num_program_cache_entries() == 1
    ttnn.linear(a, b)
    ttnn.matmul(a, b)
    assert device.num_program_cache_entries() == 1


def test_blocking_follows_free_l1(device):
    a, b = put(whole(512, 1024), device), put(whole(1024, 4096), device)
    ttnn.matmul(a, b)
    shape = ttnn.Shape([64 * 32, 32 * 610])
    filler = ttnn.allocate_tensor_on_device(shape, ttnn.bfloat16, TILE, device, ttnn.L1_MEMORY_CONFIG)
    ttnn.matmul(a, b)
    del filler
    ttnn.matmul(a, b)


def test_core_grid(device):
    a = put(randn(64, 64), device)
    ttnn.matmul(
        a,
        a,
        core_grid=cores(2, 2),
    )


def test_a_graph_capture_of_the_program_shows_only_its_ops(device):
    x = whole(96, 32)
    tensor = put(x, device)
    for mode in (ttnn.graph.RunMode.NORMAL, ttnn.graph.RunMode.NO_DISPATCH):
        other, freed = put(x, device), put(x, device)
        ttnn.graph.begin_graph_capture(mode)
        ttnn.deallocate(freed)
        other = ttnn.relu(other)
        del other
        put(x, device)
        names = ttnn.graph.extract_calltrace(ttnn.graph.end_graph_capture())
        assert names.count("UnaryDeviceOperation") == 1
        assert not freed.is_allocated()
    assert torch.equal(get(ttnn.relu(tensor)), x.relu())


def test_ttnns_own_comparison_mode_sees_the_values(device):
    tensor = put(randn(32, 32), device)
    with contextlib.ExitStack() as stack:
        stack.enter_context(ttnn.manage_config("enable_fast_runtime_mode", False))
        for name in ("enable_comparison_mode", "comparison_mode_should_raise_exception"):
            stack.enter_context(ttnn.manage_config(name, True))
        ttnn.exp(tensor)
        with pytest.raises(RuntimeError, match=r"pcc is 0\.99"):
            ttnn.exp(tensor, fast_and_approximate_mode=True)


def test_trace(device):
    x = whole(32, 32)
    source, total = put(x, device), put(torch.zeros(32, 32), device)

    def step():
        return ttnn.relu(ttnn.add_(total, ttnn.relu(source)))

    step()
    trace = ttnn.begin_trace_capture(device, cq_id=0)
    result = step()
    with pytest.raises(RuntimeError, match="Reads are not supported"):
        ttnn.to_torch(result)
    ttnn.end_trace_capture(device, trace, cq_id=0)
    assert torch.equal(get(total), x.relu())
    for _ in range(2):
        ttnn.copy_host_to_device_tensor(put(-x, None), source, 1)
        ttnn.wait_for_event(0, ttnn.record_event(device, 1))
        ttnn.execute_trace(device, trace, cq_id=0, blocking=False)
        ttnn.event_synchronize(ttnn.record_event(device, 0))
    assert torch.equal(get(result), x.relu() + 2 * (-x).relu())
    ttnn.release_trace(device, trace)
    with pytest.raises(RuntimeError, match="no trace"):
        ttnn.execute_trace(device, trace)


def test_trace_works_on_addresses(device):
    x, in_l1 = whole(32, 32), {"memory_config": ttnn.L1_MEMORY_CONFIG}
    source = put(torch.zeros(32, 32), device, **in_l1)
    ttnn.relu(ttnn.relu(source), memory_config=ttnn.DRAM_MEMORY_CONFIG)
    address = source.buffer_address()
    trace = ttnn.begin_trace_capture(device)
    result = ttnn.relu(ttnn.relu(source), memory_config=ttnn.DRAM_MEMORY_CONFIG)
    ttnn.deallocate(source)
    ttnn.end_trace_capture(device, trace)
    source, victim = put(x, device, **in_l1), put(x, device, **in_l1)
    assert source.buffer_address() == address
    ttnn.execute_trace(device, trace)
    assert torch.equal(get(result), x.relu())
    assert get(victim).isnan().all()


def filler(device, tiles):
    shape = ttnn.Shape([64 * 32, 32 * tiles])
    return ttnn.allocate_tensor_on_device(shape, ttnn.bfloat16, TILE, device, ttnn.L1_MEMORY_CONFIG)


def test_out_of_l1(device):
    forgotten = filler(device, 200)
    needed = filler(device, 200)
    listed = [filler(device, 200)]
    ttnn.synchronize_device(device)
    with pytest.raises(RuntimeError, match="Out of Memory"):
        filler(device, 200)
    assert needed.is_allocated() and listed
    forgotten = None  # noqa: F841
    filler(device, 200)


def test_l1_clash(device):
    high = filler(device, 100)  # noqa: F841
    low = filler(device, 555)
    tensor = put(whole(2048, 1024), device)
    with pytest.raises(RuntimeError, match="clash"):
        ttnn.softmax(tensor)
    ttnn.deallocate(low)
    ttnn.softmax(tensor)
