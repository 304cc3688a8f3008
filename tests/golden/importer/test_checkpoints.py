"""Checkpoints that must be refused, and torch modules as they load."""

import json
import shutil
from pathlib import Path

import pytest
from support.checkpoints import CLASSIFIER, DECODER, assert_close, built, need_torch, tiny_classifier
from support.golden_runs import Compiler, in_float32

from tilescope.errors import InputError
from tilescope.golden.importer import exporting, sources
from tilescope.golden.importer.inputs import declared_inputs
from tilescope.torch_export import export_module, is_module, trace


@pytest.fixture
def torch():
    need_torch()
    import torch

    return torch


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(tiny_classifier(), tmp_path / "checkpoint"))


def configure(folder, **changes):
    (folder / "config.json").write_text(json.dumps(CLASSIFIER | changes))


def refusal(folder, capsys):
    """In this process, which spares each test the import of torch."""
    assert exporting.main([str(folder / "config.json"), str(folder.parent), "--weights"]) == 2
    return capsys.readouterr().out.splitlines()[-1]


def test_a_repositorys_own_code_is_never_run(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    configure(folder, model_type="own", architectures=["Model"], auto_map=own)

    run = Compiler(tmp_path)(str(folder))

    assert run["exit"] == 2
    assert "could not be exported" in run["error"]
    assert "the repository's own code, which Tilescope never runs" in run["error"]
    assert not (tmp_path / "ran").exists()


def test_torch_weights_that_hold_more_than_tensors_are_not_loaded(torch, folder, tmp_path, capsys):
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (folder / "model.safetensors").unlink()
    torch.save({"weight": LeavesAMark()}, folder / "pytorch_model.bin")
    from_transformers = refusal(folder, capsys)
    (folder / "config.json").write_text('{"architecture": "test_resnet"}')

    assert "holds more than tensors" in from_transformers
    assert "holds more than tensors" in refusal(folder, capsys)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architectures": ["DistilBertForMaskedLM"]}, "weights lack vocab_layer_norm.bias"),
        ({"architectures": ["pipeline"]}, "pipeline is not a model of transformers"),
        ({"model_type": "of_next_year"}, "Upgrade transformers"),
        ({"n_heads": 5}, "Check its config.json and its weights"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantised for another runtime"),
    ],
)
def test_a_config_that_does_not_suit_its_weights(folder, capsys, changes, message):
    configure(folder, **changes)

    assert message in refusal(folder, capsys)


@pytest.mark.parametrize(
    ("text", "message"), [("{", "line 1"), ("[]", "not a model's config"), ("{}", "model_type")]
)
def test_a_file_that_is_no_config(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)

    with pytest.raises(InputError, match=message):
        sources.locate(str(tmp_path / "config.json"))


def test_a_timm_checkpoint_matches_timm(torch, tmp_path):
    import safetensors.torch
    import timm

    module = timm.create_model("test_resnet", num_classes=10).eval()
    safetensors.torch.save_file(module.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": "test_resnet", "num_classes": 10, "pretrained_cfg": {"input_size": [3, 64, 64]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (out := tmp_path / "out").mkdir()
    image = torch.randn(1, 3, 64, 64)

    exporting.export(tmp_path / "config.json", out, with_weights=True, decode=False)

    outputs, graph = in_float32(str(out), {"pixel_values": image}, tmp_path)
    assert_close(outputs["logits"], module(image))
    assert {"layer1.0.conv2", "fc"} <= {op.module for op in graph.ops}


def test_a_model_that_cannot_have_dynamic_sizes_is_exported_at_the_usual_ones(folder, monkeypatch, tmp_path):
    def only_fixed(module, inputs, run, axes=None):
        if axes:
            raise InputError("torch could not export it")
        return trace(module, inputs, run)

    monkeypatch.setattr(exporting, "trace", only_fixed)
    (out := tmp_path / "out").mkdir()

    exporting.export(folder / "config.json", out, with_weights=True, decode=False)

    declared = declared_inputs(sources.load(sources.locate(str(out)))[0])
    assert {item.name: item.axes for item in declared} == {"input_ids": (1, 128), "attention_mask": (1, 128)}


def test_a_stock_decoder_in_bfloat16_that_returns_a_cache(torch, tmp_path):
    module = built(DECODER | {"num_hidden_layers": 1}).bfloat16()
    inputs = {"input_ids": torch.arange(32)[None], "attention_mask": torch.ones(1, 32, dtype=torch.int64)}
    assert module(**inputs).past_key_values is not None

    model, _ = export_module(module, inputs, tmp_path)
    outputs, graph = in_float32(str(model), inputs, tmp_path)

    assert module.dtype == torch.bfloat16
    assert list(outputs) == ["logits"]
    assert_close(outputs["logits"], module.float()(**inputs).logits)
    on_host = {node.type for node in graph.nodes.values() if node.kind == "host"}
    assert on_host == {"embedding", "cast", "gathernd", "and", "where"}
    assert "model.layers.0.self_attn.v_proj" in {op.module for op in graph.ops}
    assert sources.locate(str(model)).task == "causal-lm"


def test_a_module_is_exported_for_inference_and_left_as_it_was(torch, tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Dropout(), torch.nn.GELU())

    model, inputs = export_module(module, torch.randn(32, 64), tmp_path)
    run = Compiler(tmp_path)(str(model), inputs=str(inputs))

    assert is_module(module)
    assert not is_module("example:mlp")
    assert module.training
    assert run["status"] == "passed"
    assert "training mode" in run["notes"][0]
    assert [(op["type"], op["module"]) for op in run["ops"]] == [("matmul", "0"), ("gelu", "2")]
    with pytest.raises(InputError, match="needs sample inputs"):
        export_module(module, None, tmp_path)
    with pytest.raises(InputError, match="could not export Sequential"):
        export_module(module, torch.randn(32, 5), tmp_path)


def test_text_for_a_config_alone_is_refused_before_any_export(tmp_path, capsys):
    (tmp_path / "config.json").write_text(json.dumps(CLASSIFIER))

    with pytest.raises(InputError, match="has a config and no weights"):
        sources.locate(str(tmp_path / "config.json"), on_text=True)

    assert "Exporting" not in capsys.readouterr().out
