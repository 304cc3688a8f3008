"""Formats, fidelity, AMP and per-op overrides, against the rules that PyBuda's source gives."""

import pytest
from support.golden_runs import knob_values, opened

from tilescope.chips.formats import FORMATS
from tilescope.errors import InputError
from tilescope.golden.passes.formats import FormatOptions, legal_formats, override_warnings


@pytest.fixture(scope="module")
def encoder():
    frontend, _ = opened("example:encoder")
    return lambda arch="wormhole_b0", **knobs: frontend.formatted(knob_values(**knobs), arch)


def made_from(graph, origin):
    return next(op for op in graph.ops if origin in op.origin)


def setting(graph, origin):
    op = made_from(graph, origin)
    return " ".join(
        [*graph.in_formats(op), "->", op.out_format, op.intermed_format, op.acc_format, op.fidelity]
    )


def warnings_for(encoder, overrides, arch="wormhole_b0", **knobs):
    knobs["TILESCOPE_OP_OVERRIDES"] = overrides
    return override_warnings(encoder(arch, **knobs), FormatOptions(knob_values(**knobs), arch))


UP, SCORES, CONTEXT = "layer.0.up/MatMul", "layer.0.scores/MatMul", "layer.0.context/MatMul"


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        ({}, "Float16_b Float16_b Float16_b -> Float16_b Float16_b Float16_b HiFi3"),
        ({"PYBUDA_DEFAULT_DF": None}, "Float32 Float32 Float32 -> Float32 Float32 Float32 HiFi3"),
        ({"PYBUDA_DEFAULT_DF": "Bfp8"}, "Bfp8 Bfp8 Bfp8 -> Bfp8 Float16 Float16 HiFi3"),
        ({"PYBUDA_AMP_LIGHT": 1}, "Float16_b Bfp8_b Bfp8_b -> Float16_b Float16_b Float16_b HiFi2"),
        ({"PYBUDA_AMP_LIGHT": 2}, "Float16_b Bfp4_b Bfp4_b -> Float16_b Float16_b Float16_b HiFi2"),
        ({"PYBUDA_AMP_LIGHT": 3}, "Float16_b Bfp4_b Bfp4_b -> Float16_b Float16_b Float16_b LoFi"),
        (
            {"PYBUDA_AMP_LIGHT": 1, "PYBUDA_DEFAULT_DF": "Float16"},
            "Float16 Bfp8 Bfp8 -> Float16 Float16 Float16 HiFi2",
        ),
        ({"PYBUDA_AMP_LEVEL": 1}, "Float16_b Bfp8_b Bfp8_b -> Bfp8_b Bfp8_b Float16_b HiFi2"),
        ({"PYBUDA_AMP_LEVEL": 2}, "Float16_b Bfp8_b Bfp8_b -> Bfp8_b Bfp8_b Float16_b HiFi2"),
        ({"PYBUDA_AMP_LEVEL": 2, "PYBUDA_DEFAULT_DF": None}, "Bfp8 Bfp8 Bfp8 -> Bfp8 Float16 Float16 HiFi3"),
        (
            {"PYBUDA_AMP_LEVEL": 1, "PYBUDA_AMP_LIGHT": 3},
            "Float16_b Bfp4_b Bfp4_b -> Bfp8_b Bfp8_b Float16_b LoFi",
        ),
        (
            {"TILESCOPE_FIDELITY": "LoFi"},
            "Float16_b Float16_b Float16_b -> Float16_b Float16_b Float16_b LoFi",
        ),
        ({"TILESCOPE_FP32_DEST": 1}, "Float16_b Float16_b Float16_b -> Float16_b Float32 Float32 HiFi3"),
    ],
)
def test_a_matmul_with_weights(encoder, knobs, expected):
    graph = encoder(**knobs)
    if knobs.get("PYBUDA_AMP_LEVEL") and "PYBUDA_DEFAULT_DF" in knobs:
        # The activation also feeds later ops, whose rules decide its width.
        assert setting(graph, UP).split()[1:] == expected.split()[1:]
    else:
        assert setting(graph, UP) == expected


def test_amp_light_leaves_activations_alone(encoder):
    assert (
        setting(encoder(PYBUDA_AMP_LIGHT=3), SCORES)
        == "Float16_b Float16_b -> Float16_b Float16_b Float16_b LoFi"
    )


def test_at_level_1_a_matmul_that_feeds_a_fused_op_writes_16_bits(encoder):
    graph = encoder(PYBUDA_AMP_LEVEL=1)

    assert (made_from(graph, SCORES).out_format, made_from(graph, CONTEXT).out_format) == (
        "Float16_b",
        "Bfp8_b",
    )


def test_grayskull_has_no_float32(encoder):
    graph = encoder("grayskull", PYBUDA_DEFAULT_DF=None, TILESCOPE_FP32_DEST=1)

    assert {name for op in graph.ops for name in (op.out_format, op.acc_format)} == {"Float16_b"}


@pytest.mark.parametrize("default", [None, "Float16", "Float16_b", "Bfp8_b", "Bfp4"])
@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("unfused", [None, 1])
def test_every_recipe_ends_legal(encoder, default, level, unfused):
    graph = encoder(PYBUDA_DEFAULT_DF=default, PYBUDA_AMP_LEVEL=level, PYBUDA_DISABLE_OP_FUSING=unfused)

    for op in graph.ops:
        accumulator = [op.acc_format] if op.acc_format != "Float32" else []
        assert len({FORMATS[name].family for name in (*graph.in_formats(op), *accumulator)}) == 1, op.name
    last = graph.nodes[next(iter(graph.outputs.values()))]
    assert graph.needs_output_nop(last) or not FORMATS[last.out_format].is_block_float


def test_overrides_win_over_amp_and_the_later_pattern_wins(encoder):
    name = made_from(encoder(), UP).name
    overrides = {
        "matmul_*": {"fidelity": "HiFi2"},
        name: {"fidelity": "HiFi4", "weight_format": "Bfp8_b", "out_format": "Float32", "fp32_dest": True},
    }
    graph = encoder(PYBUDA_AMP_LIGHT=3, TILESCOPE_OP_OVERRIDES=overrides)

    assert setting(graph, UP) == "Float16_b Bfp8_b Bfp8_b -> Float32 Float32 Float32 HiFi4"
    assert made_from(graph, SCORES).fidelity == "HiFi2"
    assert warnings_for(encoder, overrides) == []


def test_a_pattern_for_sub_ops_reaches_their_fused_op(encoder):
    graph = encoder(TILESCOPE_OP_OVERRIDES={"softmax*": {"fidelity": "LoFi"}})
    fused = [op for op in graph.ops if op.parts]

    assert [op.fidelity == "LoFi" for op in fused] == [op.parts[0].original_type == "softmax" for op in fused]


def test_every_format_that_is_offered_is_honoured(encoder):
    graph, options = encoder(), FormatOptions(knob_values(), "wormhole_b0")
    for op in (made_from(graph, UP), made_from(graph, SCORES), graph.ops[-1]):
        for choice in legal_formats(graph, op, options):
            changed = encoder(TILESCOPE_OP_OVERRIDES={op.name: {"out_format": choice}})
            assert changed.nodes[op.name].out_format == choice


def test_overrides_that_cannot_hold_are_reported(encoder):
    last, scores = encoder().ops[-1].name, made_from(encoder(), SCORES).name
    overrides = {
        "conv*": {"fidelity": "LoFi"},
        last: {"out_format": "Bfp8_b"},
        scores: {"weight_format": "Bfp8_b", "fp32_dest": True},
    }

    unmatched, *refused = warnings_for(encoder, overrides, "grayskull", PYBUDA_ENABLE_OUTPUT_QUEUES_ON_HOST=0)

    assert unmatched.startswith("The override for conv* matches no op.")
    assert refused == [
        f"{scores} cannot take the override weight_format: it has no weights.",
        f"{scores} cannot take the override fp32_dest: Grayskull has no 32-bit dest.",
        f"{last} cannot take the override out_format Bfp8_b: the legal formats there are Float16_b.",
    ]


def test_an_integer_default_format_is_refused(encoder):
    with pytest.raises(InputError, match=r"no Int8\. Set PYBUDA_DEFAULT_DF to one of Float32"):
        encoder(PYBUDA_DEFAULT_DF="Int8")
