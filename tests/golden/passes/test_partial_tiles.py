"""What PyBuda does about means, and about sizes that do not fill their last tile."""

import numpy as np
import pytest
from support.golden_runs import checked_graphs, saved

from tilescope.golden.importer.examples import Sketch


@pytest.fixture
def graph_of(tmp_path):
    def compiled(shape, build, **knobs):
        net = Sketch()
        return checked_graphs(saved(net.model(build(net, net.input("x", shape))), tmp_path))(**knobs)

    return compiled


def types(graph):
    return [part.type for op in graph.ops for part in op.parts or [op]]


def test_a_mean_is_one_matmul_that_answers_to_both_names(graph_of):
    graph = graph_of((64, 96), lambda net, x: net.op("ReduceMean", "mean", x, [1]))

    [mean] = graph.ops
    assert mean.is_sum and len(mean.other_names) == 1
    assert np.allclose(graph.nodes[mean.sources[1]].data, 1 / 96)


@pytest.mark.parametrize(("cols", "first"), [(64, ["reduce"]), (70, ["add", "reduce"])])
def test_the_padding_is_masked_before_a_maximum(graph_of, cols, first):
    graph = graph_of((64, cols), lambda net, x: net.op("Softmax", "softmax", x))
    assert types(graph)[: len(first)] == first


@pytest.mark.parametrize(("cols", "spreads"), [(64, 0), (70, 2)])
def test_a_column_is_spread_over_a_partial_tile_by_a_matmul(graph_of, cols, spreads):
    """Softmax spreads each row's maximum, and the reciprocal of its sum."""
    graph = graph_of((64, cols), lambda net, x: net.op("Softmax", "softmax", x))
    assert [op.shape for op in graph.ops if "_s_brcst_m1_" in op.name] == [(1, 64, cols)] * spreads


@pytest.mark.parametrize(("rows", "expected"), [(64, ["matmul"]), (45, ["matmul", "matmul", "add"])])
def test_a_bias_is_merged_only_where_the_rows_fill_their_tiles(graph_of, rows, expected):
    """Merged, it would be added to the padding as well."""
    assert types(graph_of((rows, 64), lambda net, x: net.dense("dense", x, 64, 64))) == expected
