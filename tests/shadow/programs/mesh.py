"""Run on a 1 x 2 mesh."""

import pytest
import torch
import ttnn
from helpers import get, put, randn, whole

X = whole(1, 1, 64, 256)


@pytest.fixture(scope="module")
def mesh():
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    opened = ttnn.open_mesh_device(ttnn.MeshShape(1, 2))
    yield opened
    ttnn.close_mesh_device(opened)


def split(values, mesh, dim=3, **options):
    return put(values, mesh, mesh_mapper=ttnn.ShardTensorToMesh(mesh, dim), **options)


def joined(tensor, mesh, dim=3):
    return get(tensor, mesh_composer=ttnn.ConcatMeshToTensor(mesh, dim))


def semaphores(mesh, count):
    grid = ttnn.num_cores_to_corerangeset(64, mesh.compute_with_storage_grid_size())
    return [ttnn.create_global_semaphore(mesh, grid, 0) for _ in range(count)]


def test_mappers_and_composers(mesh, tmp_path):
    tensor = split(X, mesh)
    assert torch.equal(joined(ttnn.relu(tensor), mesh), X.relu())
    assert [get(each).tolist() for each in ttnn.get_device_tensors(tensor)] == [
        each.tolist() for each in X.chunk(2, 3)
    ]
    for mapper in (None, ttnn.ReplicateTensorToMesh(mesh)):
        assert torch.equal(joined(put(X, mesh, mesh_mapper=mapper), mesh, 0), torch.cat([X, X]))
    two_axes = put(X, mesh, mesh_mapper=ttnn.ShardTensor2dMesh(mesh, (1, 2), (None, 2)))
    assert torch.equal(get(two_axes, mesh_composer=ttnn.ConcatMesh2dToTensor(mesh, (1, 2), (0, 2))), X)
    spread = ttnn.distribute_tensor(put(X, None), ttnn.shard_tensor_to_mesh_mapper(mesh, 3), mesh)
    assert torch.equal(get(ttnn.aggregate_tensor(spread, ttnn.concat_mesh_to_tensor_composer(mesh, 3))), X)
    shards = ttnn.from_host_shards([put(X, None), put(-X, None)], ttnn.MeshShape(1, 2))
    assert torch.equal(joined(shards.to(mesh), mesh, 0), torch.cat([X, -X]))
    options = {"layout": ttnn.TILE_LAYOUT, "memory_config": ttnn.DRAM_MEMORY_CONFIG, "device": mesh}
    for _ in range(2):
        mapper = ttnn.ShardTensorToMesh(mesh, 3)
        cached = ttnn.as_tensor(
            X, ttnn.bfloat8_b, mesh_mapper=mapper, cache_file_name=tmp_path / "x", **options
        )
        assert torch.equal(joined(cached, mesh), X)


def test_an_op_on_one_chip(mesh):
    second = ttnn.get_device_tensors(split(X, mesh))[1]
    assert torch.equal(get(ttnn.relu(second)), X[..., 128:].relu())


def test_collectives(mesh):
    tensor, total = split(X, mesh), sum(X.chunk(2, 3))
    assert torch.equal(joined(ttnn.all_gather(tensor, 3), mesh, 0), torch.cat([X, X]))
    assert torch.equal(joined(ttnn.reduce_scatter(tensor, 3, cluster_axis=1), mesh), total)
    assert torch.equal(joined(ttnn.all_reduce(tensor), mesh, 0), torch.cat([total, total]))
    assert torch.equal(joined(ttnn.mesh_partition(put(X, mesh), 2), mesh, 2), X)


def test_asynchronous_collectives(mesh):
    tensor, total = split(X, mesh), sum(X.chunk(2, 3))
    line = {"topology": ttnn.Topology.Linear, "num_links": 1}
    gathered = ttnn.experimental.all_gather_async(
        tensor,
        persistent_output_buffer=None,
        dim=3,
        multi_device_global_semaphore=semaphores(mesh, 2),
        **line,
    )
    assert torch.equal(joined(gathered, mesh, 0), torch.cat([X, X]))
    scattered = ttnn.experimental.reduce_scatter_minimal_async(
        tensor,
        persistent_output_buffers=None,
        dim=3,
        multi_device_global_semaphore=semaphores(mesh, 3),
        **line,
    )
    assert torch.equal(joined(scattered, mesh), total)
    reduced = ttnn.experimental.all_reduce_async(
        tensor,
        cluster_axis=1,
        mesh_device=mesh,
        barrier_semaphores=semaphores(mesh, 2),
        rs_global_semaphores=semaphores(mesh, 3),
        ag_global_semaphores=semaphores(mesh, 2),
        math_op=ttnn.ReduceType.Sum,
        **line,
    )
    assert torch.equal(joined(reduced, mesh, 0), torch.cat([total, total]))


def test_tensor_parallel_matmul(mesh):
    x, w = randn(1, 1, 32, 256), randn(1, 1, 256, 128, seed=1)
    result = joined(ttnn.all_reduce(ttnn.matmul(split(x, mesh), split(w, mesh, 2))), mesh, 0)[:1]
    print("measured error", float((result - x @ w).norm() / (x @ w).norm()))
