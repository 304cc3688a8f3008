"""Decoders stay on the device, as a whole prompt and as one step with a KV cache."""

import numpy as np
import pytest
from onnx import TensorProto
from support.checkpoints import assert_close, tiny_classifier, tiny_decoder
from support.golden_runs import Compiler, checked_graphs, in_float32, knob_values, saved

import tilescope
from tilescope.golden.frontend import Models
from tilescope.golden.importer.examples import Sketch
from tilescope.golden.importer.samples import InputFiles
from tilescope.golden.ir.evaluate import evaluate

MASK_AND_EMBEDDING = ["and", "cast", "embedding", "gathernd", "where"]
POSITIONS = ["cast", "mul", "concat", "cos", "sin"]
PLACING = {"PYBUDA_COMPILE_DEPTH": "generate_netlist"}


@pytest.fixture(scope="module")
def llama():
    folder = tiny_decoder()
    import torch
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def tokens(batch, length):
    import torch

    return torch.as_tensor(np.random.default_rng(length).integers(64, size=(batch, length)))


def on_host(graph):
    return sorted(node.type for node in graph.nodes.values() if node.kind == "host")


@pytest.mark.parametrize(("batch", "length"), [(1, 64), (1, 20), (1, 45), (1, 1), (2, 32)])
def test_a_prompt_gives_the_frameworks_logits(llama, tmp_path, batch, length):
    ids = tokens(batch, length)
    inputs = {"input_ids": ids, "attention_mask": (ids >= 0).long()}
    inputs["attention_mask"][:, 40:] = 0

    outputs, graph = in_float32(tiny_decoder(), inputs, tmp_path)

    assert_close(outputs["logits"], llama(**inputs).logits)
    assert [kind for kind in on_host(graph) if batch == 1 or kind != "relayout"] == MASK_AND_EMBEDDING


@pytest.mark.parametrize("length", [1, 32, 50, 131 * 32])
def test_a_decode_step_gives_the_logits_of_the_prompts_last_token(llama, tmp_path, length):
    import torch

    ids = tokens(1, length + 1)
    with torch.no_grad():
        cache = llama(ids[:, :-1]).past_key_values
        expected = llama(ids, logits_to_keep=1).logits
    inputs = {"input_ids": ids[:, -1:], "attention_mask": torch.ones_like(ids), "position_ids": [[length]]}
    for number, layer in enumerate(cache.layers):
        inputs |= {
            f"past_key_values.{number}.key": layer.keys,
            f"past_key_values.{number}.value": layer.values,
        }

    outputs, graph = in_float32(tiny_decoder(), inputs, tmp_path, TILESCOPE_KV_CACHE=length)

    assert_close(outputs["logits"], expected)
    assert on_host(graph) == sorted(MASK_AND_EMBEDDING + POSITIONS)


def test_text_fills_the_cache_with_all_but_its_last_token(llama, tmp_path):
    import torch
    import transformers

    lines = ["the cat sat on the mat", "good", "a dull story , " * 9]
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    knobs, tokenizer = (
        knob_values(TILESCOPE_KV_CACHE=32),
        transformers.AutoTokenizer.from_pretrained(tiny_decoder()),
    )

    frontend, samples = Models().open_with_samples(
        tiny_decoder(), {}, InputFiles(text=str(tmp_path / "lines.txt")), knobs
    )

    lowered = frontend.lowered(knobs)
    for line, sample in zip(lines, samples, strict=True):
        values = {node.name: array for node, array in evaluate(lowered.graph, lowered.feed(sample.arrays))}
        expected = llama(torch.tensor([tokenizer(line).input_ids[:33]]), logits_to_keep=1).logits
        assert_close(values[lowered.graph.outputs["logits"]], expected)
    assert "cut to the KV cache and one token: line 3" in samples.warnings[0]


def test_tokens_per_second_count_every_sequence_and_fall_as_the_cache_grows(tmp_path):
    compiler = Compiler(tmp_path)

    short = compiler(tiny_decoder(), {"TILESCOPE_KV_CACHE": 64})
    long = compiler(tiny_decoder(), PLACING | {"TILESCOPE_KV_CACHE": 2048})
    pair = compiler(tiny_decoder(), PLACING | {"TILESCOPE_KV_CACHE": 64}, shapes={"input_ids": [2, 1]})

    assert (short["status"], short["warnings"]) == ("passed", [])
    assert short["throughput_agreement"] == ""
    assert any("No recording of PyBuda has a KV cache or grouped" in note for note in short["notes"])
    assert long["input_shapes"]["past_key_values.1.value"] == [1, 2, 2048, 64]
    assert long["tokens_per_s"] < short["tokens_per_s"] == short["inputs_per_s"]
    assert pair["tokens_per_s"] == 2 * pair["inputs_per_s"]
    assert any("over 128 sequences at once" in note for note in pair["notes"])
    assert tilescope.open(short["files"]).figures["tokens_per_s"].basis == "estimated"
    assert compiler(tiny_decoder(), PLACING)["tokens_per_s"] is None


def test_only_a_decoder_has_a_decode_step(tmp_path):
    compiler, knobs = Compiler(tmp_path), {"TILESCOPE_KV_CACHE": 64}

    assert "is no causal language model. Unset it." in compiler(tiny_classifier(), knobs)["error"]
    assert "has no inputs such as past_key_values.0.key" in compiler("example:mlp", knobs)["error"]


@pytest.mark.parametrize("times", [2, 3, 12])
@pytest.mark.parametrize("rows", [32, 20])
def test_heads_that_are_repeated_for_any_reader_stay_on_the_device(tmp_path, times, rows):
    net = Sketch()
    heads = net.op("Tanh", "heads", net.input("x", (1, 2, 1, rows, 32)))
    repeated = net.op("Expand", "repeated", heads, [1, 2, times, rows, 32])
    merged = net.op("Reshape", "merged", repeated, [1, 2 * times, rows, 32])
    model = net.model(net.op("Mul", "y", merged, net.input("other", (1, 2 * times, rows, 32))))

    graph = checked_graphs(saved(model, tmp_path))(PYBUDA_MAX_CONCAT_INPUTS=8)

    assert on_host(graph) == []


@pytest.mark.parametrize(("before", "left"), [("Softmax", []), ("Log", ["isnan", "where"])])
def test_only_the_nan_guard_of_a_softmax_is_dropped(tmp_path, before, left):
    net = Sketch()
    x = net.op(before, "first", net.input("x", (32, 64)))
    guarded = net.op("Where", "guarded", net.op("IsNaN", "test", x), net.weight("zero", (), 0.0), x)
    model = net.model(net.op("Tanh", "y", guarded))

    assert on_host(checked_graphs(saved(model, tmp_path))()) == left


@pytest.mark.parametrize("tokens", [64, 20, 1])
def test_a_norm_and_a_rotation_of_each_head_stay_on_the_device(tmp_path, tokens):
    net = Sketch()
    heads = net.op(
        "Reshape", "heads", net.dense("q", net.input("x", (1, tokens, 64)), 64, 192), [1, tokens, 3, 64]
    )
    squares = net.op("ReduceMean", "mean", net.op("Mul", "squares", heads, heads), [-1])
    normed = net.op("Div", "normed", heads, net.op("Sqrt", "root", net.op("Add", "variance", squares, 1e-6)))
    halves = [net.op("Slice", f"half{start}", heads, [start], [start + 32], [-1]) for start in (32, 0)]
    rotated = net.op("Add", "rotated", normed, net.op("Concat", "swapped", *halves, axis=-1))
    turned = net.op("Transpose", "turned", rotated, perm=[0, 2, 1, 3])
    model = net.model(net.op("MatMul", "y", turned, net.input("keys", (1, 3, 64, 32))))

    assert on_host(checked_graphs(saved(model, tmp_path))()) == []


def test_the_angles_of_positions_are_worked_out_on_the_host_even_by_a_matmul(tmp_path):
    """bfloat16 cannot tell position 256 from 257."""
    net = Sketch()
    positions = net.op(
        "Cast", "floats", net.input("position_ids", (32, 1), TensorProto.INT64), to=TensorProto.FLOAT
    )
    angles = net.op("Cos", "cos", net.op("MatMul", "angles", positions, net.weight("rates", (1, 64), 1.0)))
    model = net.model(net.op("Mul", "y", angles, net.input("x", (32, 64))))

    assert on_host(checked_graphs(saved(model, tmp_path))()) == ["cast", "cos", "matmul"]


def test_throughput_says_what_it_leaves_out_only_where_the_host_cuts_the_graph(tmp_path):
    def warnings(*kinds):
        net = Sketch()
        x = net.input("x", (32, 64), TensorProto.FLOAT)
        for number, kind in enumerate(kinds):
            x = net.op(kind, f"step{number}", x)
        run = Compiler(tmp_path / "".join(kinds))(saved(net.model(x), tmp_path), PLACING)
        return [text for text in run["warnings"] if "Throughput" in text]

    (warning,) = warnings("Tanh", "Erf", "Exp")

    # Two tiles go and two return, at 2,080 bytes each.
    assert "cut by 1 host op (erf_1). Throughput leaves out the host's time, the 8.1 KiB" in warning
    assert warnings("Erf", "Tanh", "Exp") == warnings("Tanh", "Exp", "Erf") == []
