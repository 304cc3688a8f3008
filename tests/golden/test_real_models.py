"""Trained models from Hugging Face. MiniLM is in every run; those exported through torch are marked `big`."""

import numpy as np
import pytest
from support import lacking
from support.golden_runs import Compiler

from tilescope.errors import InputError, SetupError
from tilescope.golden.importer import sources
from tilescope.torch_export import export_module, is_module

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
    assert "batch_size = 1, sequence_length = 128" in before["notes"][0]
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


def test_only_a_torch_module_is_one():
    assert not is_module("example:mlp")


@pytest.mark.big
def test_a_module_is_exported_for_inference_and_left_as_it_was(tmp_path):
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Dropout(), torch.nn.GELU())

    model, inputs = export_module(module, torch.randn(32, 64), tmp_path)
    run = Compiler(tmp_path)(str(model), inputs=str(inputs))

    assert is_module(module)
    assert module.training
    assert (run["status"], [op["type"] for op in run["ops"]]) == ("passed", ["matmul", "gelu"])
    with pytest.raises(InputError, match="needs sample inputs"):
        export_module(module, None, tmp_path)
    with pytest.raises(InputError, match="could not export Sequential"):
        export_module(module, torch.randn(32, 5), tmp_path)


@pytest.mark.big
@pytest.mark.parametrize(
    ("repo", "head", "on_host"),
    [
        ("microsoft/resnet-50", "AutoModelForImageClassification", set()),
        ("distilbert/distilgpt2", "AutoModelForCausalLM", {"embedding"}),
        ("google/vit-base-patch16-224", "AutoModelForImageClassification", {"concat"}),
    ],
)
def test_a_trained_model_exported_through_torch(tmp_path, repo, head, on_host):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = getattr(transformers, head).from_pretrained(repo, attn_implementation="eager")
            self.model.config.use_cache = False

        def forward(self, x):
            return self.model(x).logits

    torch.manual_seed(0)
    if "gpt" in repo:
        text = "A compiler cuts each matrix into tiles, and places every operation on a grid of cores. " * 8
        sample = transformers.AutoTokenizer.from_pretrained(repo)(text, return_tensors="pt").input_ids[
            :, :128
        ]
    else:
        sample = torch.nn.functional.interpolate(torch.randn(1, 3, 14, 14), size=224, mode="bicubic")
    model, inputs = export_module(Logits(), sample, tmp_path)

    run = Compiler(tmp_path)(str(model), QUICK, inputs=str(inputs))

    assert_follows_onnxruntime(run)
    assert host_types(run) == on_host
    assert 0.98 < run["pcc"] < 1
