"""Tokens, pixels, losses and labels, against what transformers and timm make of the same files."""

import json

import numpy as np
import pytest
from PIL import Image
from support.checkpoints import need_torch, tiny_classifier, tiny_decoder
from support.golden_runs import Compiler, knob_values
from support.text_models import picture_model, saved_lines, saved_pictures

from tilescope.accuracy.task_file import FORMAT
from tilescope.golden.frontend import Models
from tilescope.golden.importer.samples import InputFiles

LINES = ["The cat sat on the mat.", "A dull story!", "This film was very good, but the dog was bad."]
QUICK = {"TILESCOPE_OP_ALONE": 0}


def perplexity_in_transformers(name):
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    lines = transformers.AutoTokenizer.from_pretrained(name)(LINES)["input_ids"]
    losses = [model(ids := torch.tensor([line]), labels=ids).loss.item() for line in lines]
    return np.exp(np.average(losses, weights=[len(line) - 1 for line in lines]))


@pytest.mark.parametrize("repository", [None, pytest.param("distilbert/distilgpt2", marks=pytest.mark.big)])
def test_perplexity_is_that_of_transformers_own_loss(tmp_path, repository):
    model = f"hf:{repository}" if repository else tiny_decoder()
    run = Compiler(tmp_path)(model, QUICK, text=saved_lines(tmp_path, LINES))
    expected = perplexity_in_transformers(repository or model)
    assert run["accuracy"]["reference_perplexity"] == pytest.approx(expected, rel=1e-3)
    assert run["accuracy"]["perplexity"] == pytest.approx(expected, rel=0.2)


def test_labels_are_those_of_transformers_own_pipeline(tmp_path):
    run = Compiler(tmp_path)(tiny_classifier(), QUICK, text=saved_lines(tmp_path, LINES))
    import transformers

    expected = transformers.pipeline("text-classification", tiny_classifier())(LINES)
    answers = FORMAT.read(run["files"] / "answers.json").samples
    assert [each.label for each in answers] == [each["label"] for each in expected]


def pixels(tmp_path, settings_file, settings):
    """Ours, and the pictures that they are of."""
    model, folder = picture_model(tmp_path / "m"), saved_pictures(tmp_path / "pictures")
    (tmp_path / "m" / settings_file).write_text(settings)
    _, samples = Models().open_with_samples(model, {}, InputFiles(images=folder), knob_values())
    pictures = [Image.open(f"{folder}/{each.question.title}") for each in samples]
    return np.concatenate([each.arrays["pixel_values"] for each in samples]), pictures


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViT", {"size": {"height": 24, "width": 16}}),
        ("ConvNext", {"size": {"shortest_edge": 24}, "crop_pct": 0.875}),
        ("Bit", {"size": {"shortest_edge": 29}, "crop_size": {"height": 24, "width": 24}}),
    ],
)
def test_pictures_are_prepared_as_transformers_prepares_them(tmp_path, kind, settings):
    need_torch()
    import transformers

    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**settings)
    ours, pictures = pixels(tmp_path, "preprocessor_config.json", processor.to_json_string())
    np.testing.assert_allclose(ours, np.stack(processor(pictures)["pixel_values"]), atol=1e-5)


def test_pictures_are_prepared_as_timm_prepares_them(tmp_path):
    need_torch()
    import timm.data

    settings = {
        "input_size": [3, 24, 24],
        "interpolation": "bicubic",
        "crop_pct": 0.9,
        "mean": [0.5, 0.4, 0.3],
    }
    ours, pictures = pixels(tmp_path, "config.json", json.dumps({"pretrained_cfg": settings}))
    np.testing.assert_allclose(
        ours, np.stack([*map(timm.data.create_transform(**settings), pictures)]), atol=1e-5
    )
