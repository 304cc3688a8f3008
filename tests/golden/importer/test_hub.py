"""Models by their Hugging Face names, and all that can go wrong there, against a stand-in."""

import importlib.util
import json
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub.utils._http
import pytest
from support.checkpoints import DECODER, tiny_classifier
from support.golden_runs import Compiler, saved
from support.hub import stand_in

from tilescope import torch_export
from tilescope.errors import InputError, SetupError
from tilescope.golden.importer import checkpoints, sources
from tilescope.golden.importer import hub as hub_module
from tilescope.golden.importer.examples import mlp

MLP = mlp().SerializeToString()
CHECKPOINT = {"config.json": json.dumps(DECODER).encode(), "model.safetensors": b"weights"}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.setattr(sources, "_offline_listings", {})
    # The client waits 23 s in all between its retries.
    clock = SimpleNamespace(**vars(huggingface_hub.utils._http.time) | {"sleep": lambda _: None})
    monkeypatch.setattr(huggingface_hub.utils._http, "time", clock)
    with stand_in(monkeypatch, tmp_path / "cache") as server:
        server.revisions["main"] = {"model.onnx": MLP}
        yield server


@pytest.mark.parametrize(
    ("text", "revision", "file"),
    [
        ("me/net", None, None),
        ("me/net@v1.0", "v1.0", None),
        ("me/net@refs/pr/3", "refs/pr/3", None),
        ("me/net/onnx/a.onnx", None, "onnx/a.onnx"),
        ("me/net:a.onnx", None, "a.onnx"),
        ("me/net/onnx/a.onnx@v2", "v2", "onnx/a.onnx"),
        ("me/net@v2/onnx/a.onnx", "v2", "onnx/a.onnx"),
        ("me/net@refs/pr/3/config.json", "refs/pr/3", "config.json"),
    ],
)
def test_a_revision_comes_before_or_after_the_file(text, revision, file):
    assert hub_module.parse_name(text) == (hub_module.Repository("me/net", revision), file)


def test_a_model_comes_with_its_weights_and_tokenizer_and_then_needs_no_network(hub, tmp_path):
    saved(mlp(), tmp_path, save_as_external_data=True, location="model.data")
    files = {f"onnx/{name}": (tmp_path / name).read_bytes() for name in ("model.onnx", "model.data")}
    hub.revisions["main"] = files | CHECKPOINT | {"tokenizer.json": b"{}", "modeling.py": b""}

    source = sources.locate("hf:me/net")
    asked, hub.asked = set(hub.asked), []

    assert asked == {"listing", "config.json", "tokenizer.json", *files}
    assert (source.task, (source.folder / "tokenizer.json").read_text()) == ("causal-lm", "{}")
    assert sources.locate("hf:me/net") == sources.locate("hf:me/net/onnx/model.onnx") == source
    assert sources.load(source)[0].graph.initializer[0].raw_data == mlp().graph.initializer[0].raw_data
    assert hub.asked == []


def test_what_another_program_cached_serves_while_the_hub_is_down(hub):
    path = huggingface_hub.hf_hub_download("me/net", "model.onnx")
    hub.failing = {"listing": "broken", "file": "broken"}

    assert sources.locate("hf:me/net").path == Path(path)


def test_each_revision_has_its_own_files(hub):
    other = mlp()
    other.doc_string = "The second"
    hub.revisions["refs/pr/3"] = {"model.onnx": other.SerializeToString()}

    assert sources.load(sources.locate("hf:me/net@refs/pr/3"))[0].doc_string == "The second"
    assert sources.load(sources.locate("hf:me/net"))[0].doc_string == ""
    with pytest.raises(InputError, match="me/net has no revision v9"):
        sources.locate("hf:me/net@v9")


def test_repositories_without_one_evident_model(hub):
    hub.revisions["main"] = {"model.gguf": b""}
    with pytest.raises(InputError, match="holds no ONNX file"):
        sources.locate("hf:me/net")

    hub.revisions["main"] = {"a.onnx": MLP, "b.onnx": MLP}
    assert sources.locate("hf:me/net/b.onnx").path.name == "b.onnx"
    with pytest.raises(InputError, match=r"Name one as hf:me/net/FILE, from: a.onnx, b.onnx"):
        sources.locate("hf:me/net")


@pytest.mark.parametrize(
    ("model", "failing", "message"),
    [
        ("me/other", {}, "has no model me/other that you may read. Check the name"),
        ("me/net", {"file": "gated"}, "me/net is gated. Accept its terms"),
        ("me/net", {"listing": "broken"}, "could not be downloaded (it answered with HTTP status 500)"),
        ("me/net", {"file": "broken"}, "could not be downloaded (it answered with HTTP status 500)"),
        ("me/net", {"listing": "hang"}, "could not be downloaded (it gave no answer for 1 s)"),
        ("me/net", {"file": "hang"}, "could not be downloaded (it gave no answer for 1 s)"),
    ],
)
def test_a_failure_of_the_hub_is_explained_and_not_remembered(
    hub, monkeypatch, tmp_path, model, failing, message
):
    compiler, hub.failing = Compiler(tmp_path), failing
    with monkeypatch.context() as patch:
        if failing.get("listing") == "hang":
            patch.setattr(hub_module, "LISTING_PATIENCE_S", 0.6)
        if failing.get("file") == "hang":
            patch.setattr(hub_module, "DOWNLOAD_PATIENCE_S", 0.6)
            patch.setattr(huggingface_hub.constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0)
        run = compiler(f"hf:{model}")

    assert (run["exit"], run["bad_input"]) == (2, True)
    assert message in run["error"]
    hub.failing = {}
    assert sources.locate("hf:me/net").path.read_bytes() == MLP


def test_without_the_torch_extra_one_command_is_given_before_any_weights_are_fetched(hub, monkeypatch):
    hub.revisions["main"] = CHECKPOINT
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)

    with pytest.raises(SetupError) as refusal:
        sources.locate("hf:me/net")

    project = Path(__file__).parents[3]
    command = shlex.split(str(refusal.value).partition("Run: ")[2])
    assert command == [sys.executable, "-m", "pip", "install", "--editable", f"{project}[torch]"]
    assert "model.safetensors" not in hub.asked


@pytest.mark.parametrize(
    ("origin", "wanted"),
    [
        (
            {"url": "https://host.test/t.git", "vcs_info": {"vcs": "git", "commit_id": "ab"}},
            "git+https://host.test/t.git@ab",
        ),
        ({"url": "file:///", "vcs_info": {"vcs": "git", "commit_id": "ab"}}, "git+file:///@ab"),
        ({"url": "https://host.test/t.whl", "archive_info": {}}, "https://host.test/t.whl"),
    ],
)
def test_the_command_names_the_address_that_tilescope_came_from(monkeypatch, origin, wanted):
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr(torch_export.metadata, "distribution", lambda _: installed)

    assert shlex.split(torch_export.install_command())[-1] == f"tilescope[torch] @ {wanted}"


def test_the_weights_of_a_model_that_is_too_large_are_not_fetched(hub, monkeypatch, tmp_path):
    hub.revisions["main"], exports = CHECKPOINT, []
    monkeypatch.setattr(checkpoints, "MAX_MODEL_BYTES", 3)
    monkeypatch.setattr(checkpoints, "exported", lambda *_, **options: exports.append(options) or tmp_path)

    assert "over 2 GiB" in sources.locate("hf:me/net").why_no_weights
    assert exports == [{"with_weights": False, "decode": False}]
    assert "model.safetensors" not in hub.asked


def test_torch_weights_are_exported_once_with_progress_and_no_code_is_fetched(hub, tmp_path, capsys):
    folder = Path(shutil.copytree(tiny_classifier(), tmp_path / "classifier"))
    import safetensors.torch
    import torch

    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    hub.revisions["main"] = {file.name: file.read_bytes() for file in folder.iterdir()} | {"modeling.py": b""}

    run, first = Compiler(tmp_path)("hf:me/net"), capsys.readouterr().out
    asked, hub.asked = hub.asked, []
    source = sources.locate("hf:me/net")

    assert run["status"] == "passed"
    assert "Downloading pytorch_model.bin" in first
    assert [line[-8:] for line in first.splitlines() if line.startswith("Exporting: ")] == [
        f" {n} of 3)" for n in "123"
    ]
    assert "modeling.py" not in asked
    assert (capsys.readouterr().out, hub.asked) == ("", [])
    assert (source.task, source.config["id2label"]["1"]) == ("text-classification", "POSITIVE")
    assert (source.folder / "tokenizer.json").is_file()
