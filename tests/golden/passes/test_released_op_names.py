"""Stored overrides name ops, so the names that release 0.1.0 gave must reach the same work."""

import json
from pathlib import Path

import pytest
from support.golden_runs import checked_graphs, saved

from tilescope.golden.importer.examples import Sketch, encoder

RELEASED = json.loads((Path(__file__).parents[1] / "data" / "released_op_names.json").read_text())
"""Recorded from commit 13c8b4d. By number of tokens, each op with its last part, or itself if unfused."""


@pytest.mark.parametrize("tokens", RELEASED)
def test_an_override_reaches_the_op_that_it_did(tmp_path, tokens):
    """Over a partial tile, ops are added and groups are parted."""
    graph_for = checked_graphs(saved(encoder(1, width=64, tokens=int(tokens)), tmp_path))
    chosen = dict(list(RELEASED[tokens].items())[::2])

    graph = graph_for(TILESCOPE_OP_OVERRIDES={name: {"fidelity": "LoFi"} for name in chosen})

    reached = {op.parts[-1].name if op.parts else op.name for op in graph.ops if op.fidelity == "LoFi"}
    assert reached == set(chosen.values())


def pooled_and_normalised(batch):
    """The mean over tokens leaves each row stored as a column."""
    net = Sketch()
    tokens = net.op("Tanh", "tokens", net.input("x", (batch, 32, 64)))
    pooled = net.op("ReduceMean", "pooled", tokens, [1], keepdims=0)
    return net.model(net.dense("head", net.norm("norm", pooled, 64), 64, 32))


def rereading():
    """Its 18 ops read one tensor 19 times, and a fused op takes 16 inputs."""
    net = Sketch()
    value = shared = net.dense("first", net.input("x", (1, 32, 32)), 32, 32)
    for step in range(18):
        value = net.op("Add" if step % 2 else "Mul", f"step{step}", value, shared)
    return net.model(net.op("Tanh", "y", net.op("Abs", "size", net.dense("last", value, 32, 32))))


@pytest.mark.parametrize(
    ("model", "knobs", "last_parts"),
    [
        (pooled_and_normalised(1), {}, ["layernorm_2.dc.subtract.3", "layernorm_2.dc.add.14"]),
        (pooled_and_normalised(2), {}, ["layernorm_2.dc.subtract.4", "layernorm_2.dc.add.15"]),
        (
            pooled_and_normalised(1),
            {"PYBUDA_FUSE_DISABLE_BROADCAST": 1},
            ["layernorm_2.dc.reciprocal.11", "layernorm_2.dc.add.14"],
        ),
        (rereading(), {}, ["add_19", "tanh_23"]),
    ],
)
def test_a_fused_op_keeps_its_number(tmp_path, model, knobs, last_parts):
    """`last_parts` are those of `_fused_op_0` and `_fused_op_1`, recorded from commit 13c8b4d."""
    graph = checked_graphs(saved(model, tmp_path))(**knobs)

    assert [graph.nodes[f"_fused_op_{number}"].parts[-1].name for number in (0, 1)] == last_parts
