"""Exploration, the nearest variant and chains, all against the real ttnn."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.ttnn import real_ttnn, run_script

from tilescope import InputError
from tilescope.constraints import MNIST_MLP, Answer, Exploration, nearest_legal, ops, plan_chain
from tilescope.constraints.candidates import shards
from tilescope.constraints.query import Shard, Tensor
from tilescope.readers.l1 import METAL_CHIPS

CONFIG = {"type": ops.MATMUL_2D, ops.GRID: [8, 8], "in0_block_w": 4, "out_subblock_h": 2, "out_subblock_w": 2}
CONFIG |= {"per_core_M": 4, "per_core_N": 4}


def matmul(side, **config):
    return {"op": "matmul", "inputs": [{"shape": [side, side]}] * 2, "program_config": CONFIG | config}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(1, 5000), min_size=2, max_size=3), st.sampled_from([*METAL_CHIPS.values()]))
def test_every_sharding_covers_its_tensor_with_whole_tiles_on_the_chip(shape, chip):
    height, width = math.prod(shape[:-2]) * math.ceil(shape[-2] / 32) * 32, math.ceil(shape[-1] / 32) * 32
    for shard in shards(Tensor(tuple(shape)), chip, every_grid=True):
        (cols, rows), (tall, wide) = shard.grid_xy, shard.shard_shape
        down, across = math.ceil(height / tall), math.ceil(width / wide)
        assert cols <= chip.cols and rows <= chip.rows and tall % 32 == wide % 32 == 0
        assert {"block": down <= rows and across <= cols, "height": across == 1, "width": down == 1}[
            shard.sharding
        ]
        assert down * across <= cols * rows


def test_an_exploration_streams_stops_resumes_and_sorts():
    found = Exploration(real_ttnn(), {"op": "matmul", "inputs": [{"shape": [32, 32]}, {"shape": [32, 64]}]})
    for _ in found:
        if len(found.answers) == 3:
            found.cancel()
    assert len(found.answers) == 3 and not found.is_complete
    legal = found.run().legal()
    assert [answer.query for answer in found.answers] == found.candidates
    assert legal["l1_bytes"].is_monotonic_increasing and set(legal["cores"]) == {1, 2}
    for column in ("input", "output"):
        assert {text.split()[0] for text in legal[column]} == {"DRAM", "L1", "height", "width", "block"}
    assert {text.split()[0] for text in legal["program"]} == {"default", "1D", "2D"}


def test_refusals_that_differ_only_in_their_numbers_are_one_group():
    found = Exploration(real_ttnn(), {"op": "layer_norm", "inputs": [{"shape": [64, 64]}]})
    found.candidates = [query for query in found.candidates if "height" in str(query.inputs[0].memory)]
    found.candidates += [Exploration(real_ttnn(), matmul(1024, in0_block_w=w)).query for w in (3, 5)]
    groups = found.run().illegal()
    assert groups[["rule", "count"]].values.tolist() == [
        ["Height sharded inputs are not supported.", len(found.candidates) - 2],
        ["Kt (#) must be divisible by in0_block_w (#)", 2],
    ]


@pytest.mark.parametrize(
    ("query", "change"),
    [
        (matmul(1024, in0_block_w=3), "program_config.in0_block_w: 3 → 4"),
        (matmul(4096, per_core_M=16, per_core_N=16, in0_block_w=8), "program_config.in0_block_w: 8 → 4"),
        (matmul(1024, **{ops.GRID: [4, 4]}), f"program_config.{ops.GRID}: 4x4 → 8x8"),
        (
            {"op": "softmax", "inputs": [{"shape": [32, 32], "dtype": "bfp4_b"}]},
            "inputs[0].dtype: bfp4_b → bfp8_b",
        ),
    ],
)
def test_the_nearest_variant_changes_one_thing_and_is_confirmed(query, change):
    ttnn = real_ttnn()
    variant = nearest_legal(ttnn, query)
    assert variant.changes == (change,)
    assert (ttnn.ask(query).legal, ttnn.ask(variant.answer.query).legal) == (False, True)


def test_shapes_that_do_not_agree_have_no_variant():
    assert nearest_legal(real_ttnn(), {"op": "matmul", "inputs": [{"shape": [32, 64]}] * 2}) is None


@pytest.mark.parametrize("arch", ops.ARCHS)
def test_the_mnist_mlp_comes_out_sharded_and_its_snippet_runs(arch, tmp_path):
    plan = plan_chain(real_ttnn(), MNIST_MLP | {"arch": arch})
    answers = [step.answer for step in plan.steps]
    assert [answer.query.op for answer in answers] == ["matmul", "add", "relu", "matmul", "add", "softmax"]
    assert plan.confirmed and all(isinstance(answer.output.memory, Shard) for answer in answers)
    assert [answer.query.inputs[0] for answer in answers[1:]] == [answer.output for answer in answers[:-1]]
    assert len(answers[0].cores) == 256 // 32
    assert plan.report().ops["l1_bytes"].tolist() == [answer.l1_bytes for answer in answers]
    if arch == "wormhole_b0":
        printed = run_script(plan.snippet(), tmp_path)
        assert "Shape([32, 10])" in printed and "shape=[32, 32]" in printed


def test_a_layout_that_the_consumer_refuses_is_resharded_and_the_reason_given():
    rows = {"sharding": "height", "grid_xy": [8, 1], "shard_shape": [32, 64]}
    plan = plan_chain(
        real_ttnn(), {"input": {"shape": [256, 64], "memory": rows}, "ops": [{"op": "layer_norm"}]}
    )
    assert plan.confirmed and [step.action for step in plan.steps] == ["reshard", "sharded"]
    assert "Height sharded inputs are not supported" in plan.steps[0].why


def test_a_tensor_larger_than_all_l1_is_spilled_and_the_reason_given():
    plan = plan_chain(real_ttnn(), {"input": {"shape": [8192, 8192]}, "ops": [{"op": "relu"}]})
    assert plan.confirmed and [step.action for step in plan.steps] == ["spill"]
    assert f"each bank needs to store {8192 * 8192 * 2 // 64} B" in plan.steps[0].why


def test_a_step_that_fails_only_in_sequence_is_planned_around(monkeypatch):
    ttnn, ask, refused = real_ttnn(), real_ttnn().ask_in_sequence, []

    def fragmented(queries):
        answers = ask(queries)
        if len(queries) > 1 and not refused:
            refused.append(queries[-1])
            answers[-1] = Answer(queries[-1], False, error="clash with L1 buffers")
        return answers

    monkeypatch.setattr(ttnn, "ask_in_sequence", fragmented)
    plan = plan_chain(ttnn, {"input": {"shape": [64, 64]}, "ops": [{"op": "relu"}] * 2})
    assert plan.confirmed and plan.steps[-1].answer.query != refused[0]


def test_a_chain_that_cannot_run_ends_at_the_refused_op():
    chain = {
        "input": {"shape": [64, 64]},
        "ops": [{"op": "relu"}, {"op": "matmul", "with": [{"shape": [32, 64]}]}],
    }
    plan = plan_chain(real_ttnn(), chain)
    assert not plan.confirmed and "width=64 height=32" in plan.steps[-1].why
    with pytest.raises(InputError, match=r"chain.ops\[0\].with\[0\].shape: missing"):
        plan_chain(real_ttnn(), chain | {"ops": [{"op": "add", "with": [{}]}]})


def test_every_op_on_offer_is_legal_in_dram():
    def plain(name, op):
        inputs = [{"shape": [1, 1, 32, 32]}] * op.required
        return {"op": name, "inputs": inputs, "output_memory": None if op.in_place else "dram"}

    answers = real_ttnn().ask_all(plain(name, op) for name, op in ops.OPS.items())
    assert {answer.query.op: answer.reason for answer in answers} == dict.fromkeys(ops.OPS)
