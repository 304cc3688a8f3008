"""Trained models from Hugging Face. All but MiniLM, a decoder and a classifier are marked `big`."""

import numpy as np
import pytest
from support import lacking
from support.checkpoints import assert_close, need_torch
from support.golden_runs import Compiler, in_float32

from tilescope.errors import SetupError
from tilescope.golden.importer import sources

MINILM = "hf:Xenova/all-MiniLM-L6-v2"
QUICK = {"TILESCOPE_OP_ALONE": 0}


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    try:
        sources.locate(MINILM)
    except SetupError as error:
        lacking(str(error))
    compiler = Compiler(tmp_path_factory.mktemp("minilm"))
    return lambda knobs, **request: compiler(MINILM, QUICK | knobs, **request)


def host_types(run):
    return {op["type"] for op in run["ops"] if op["host"]}


def assert_follows_onnxruntime(run):
    assert run["error"] is None
    assert run["checks"]["post_initial_graph_pass"]["tensors"] > 40
    assert all(check["worst_rel_rms"] < 1e-3 for check in run["checks"].values())


def test_minilm_trades_accuracy_for_speed_under_amp_light(minilm):
    before, after = minilm({}), minilm({"PYBUDA_AMP_LIGHT": 3})

    assert_follows_onnxruntime(before)
    assert before["status"] == "passed"
    assert "128 tokens of a bundled English text" in before["notes"][1]
    assert host_types(before) == {"embedding", "cast", "sub", "mul"}
    assert 0.8 < after["pcc"] < 0.99 < before["pcc"] < 1
    assert after["inputs_per_s"] > before["inputs_per_s"]


@pytest.mark.parametrize("knobs", [{}, {"PYBUDA_AMP_LEVEL": 1, "PYBUDA_DISABLE_ENUMERATE_U_KT": 1}])
def test_minilm_with_padding_whose_mask_is_minus_3e38(minilm, tmp_path, knobs):
    """Long steps of u_kt keep the rounding of partial sums to Bfp8_b from hiding what the mask does."""
    ids = np.zeros((1, 128), np.int64)
    ids[0, :8] = [101, 2023, 2003, 2019, 2742, 6251, 1012, 102]
    np.savez(tmp_path / "padded.npz", input_ids=ids, attention_mask=ids > 0, token_type_ids=0 * ids)

    run = minilm(knobs, inputs=str(tmp_path / "padded.npz"))

    assert_follows_onnxruntime(run)
    assert 0.98 < run["pcc"] < 1


TEXT = "A compiler cuts each matrix into tiles, and places every operation on a grid of cores."
MASK = {"embedding", "cast", "gathernd", "and", "where"}


def big(*values):
    return pytest.param(*values, marks=pytest.mark.big)


def framework(repo, head):
    """The model as its own library loads it, its inputs, and a function from those to its output."""
    import timm
    import torch
    import transformers

    torch.manual_seed(0)
    image = {"pixel_values": torch.nn.functional.interpolate(torch.randn(1, 3, 14, 14), 224, mode="bicubic")}
    if head == "timm":
        return image, timm.create_model(f"hf-hub:{repo}", pretrained=True).eval()(image["pixel_values"])
    model = getattr(transformers, f"AutoModel{head}").from_pretrained(repo, dtype=torch.float32)
    if "whisper" in repo:
        features = {"input_features": torch.randn(1, 80, 3000) / 2}
        return features, model.encoder(**features).last_hidden_state
    if "Image" in head:
        return image, model(**image).logits
    tokenizer = transformers.AutoTokenizer.from_pretrained(repo)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokens = tokenizer(TEXT, padding="max_length", max_length=32, padding_side="right", return_tensors="pt")
    inputs = {name: tokens[name] for name in ("input_ids", "attention_mask")}
    if "Seq2Seq" in head:
        inputs["decoder_input_ids"] = tokens.input_ids.roll(1)
    return inputs, model(**inputs).logits


@pytest.mark.parametrize(
    ("repo", "head", "module", "on_host"),
    [
        ("distilbert/distilgpt2", "ForCausalLM", "transformer.h.5.mlp.c_fc", MASK),
        (
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            "ForSequenceClassification",
            "distilbert.transformer.layer.5.attention.v_lin",
            MASK,
        ),
        big("HuggingFaceTB/SmolLM2-135M-Instruct", "ForCausalLM", "model.layers.28.self_attn.v_proj", MASK),
        big("google-t5/t5-small", "ForSeq2SeqLM", "decoder.block.5.layer.1.EncDecAttention.q", MASK),
        big("microsoft/resnet-50", "ForImageClassification", "classifier.1", set()),
        big("timm/resnet18.a1_in1k", "timm", "layer4.1.conv2", set()),
        big("google/vit-base-patch16-224", "ForImageClassification", "classifier", {"concat"}),
        big("openai/whisper-tiny", "", "model.encoder.layers.3.fc2", set()),
    ],
)
def test_a_checkpoint_compiles_and_matches_its_framework_in_float32(tmp_path, repo, head, module, on_host):
    need_torch()
    try:
        sources.locate(f"hf:{repo}")
    except SetupError as error:
        lacking(str(error))
    inputs, expected = framework(repo, head)

    outputs, _ = in_float32(f"hf:{repo}", inputs, tmp_path)
    placing = {"PYBUDA_COMPILE_DEPTH": "generate_netlist"}
    run = Compiler(tmp_path)(f"hf:{repo}", placing, inputs=str(tmp_path / "inputs.npz"))

    (output,) = outputs.values()
    assert_close(output, expected)
    assert (run["status"], run["error"]) == ("passed", None)
    assert module in {op["module"] for op in run["ops"]}
    assert host_types(run) <= on_host
