"""Text, pictures and stacks of arrays, from the file to the figures of the task."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from support.golden_runs import Compiler, knob_values
from support.text_models import (
    COARSE,
    LINES,
    ids_of,
    picture_model,
    saved_lines,
    saved_pictures,
    text_model,
    two_logits,
)

from tilescope.accuracy.file import read_accuracy
from tilescope.accuracy.task_file import FORMAT
from tilescope.golden.frontend import Models
from tilescope.golden.importer.companions import Companions
from tilescope.golden.importer.inputs import Declared
from tilescope.golden.importer.samples import InputFiles
from tilescope.golden.importer.text import from_text
from tilescope.golden.importer.text_files import read_lines


@pytest.fixture
def compile_(tmp_path):
    return Compiler(tmp_path)


def accuracy(run):
    return read_accuracy(run["files"] / "accuracy.json")


def answers(run):
    return FORMAT.read(run["files"] / "answers.json").samples


def samples_of(model, shapes=None, **files):
    return Models().open_with_samples(model, shapes or {}, InputFiles(**files), knob_values())[1]


def unpadded_output(model, ids):
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return onnxruntime.InferenceSession(model).run(None, feed)[0][0].astype(float)


def device_output(compile_, run, folder):
    """Of the run's first sample, through the way that users get tensors."""
    compile_.device.save_tensors(run["files"].parent, accuracy(run).ops[-1].name, folder / "tensors.npz")
    return np.load(folder / "tensors.npz")["device"][0].astype(float)


def log_softmax(logits):
    return logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))


def test_a_language_models_figures_are_those_of_its_unpadded_lines(compile_, tmp_path):
    model = text_model(tmp_path / "m", "language")
    agreeing, kl, surprise = [], [], {"perplexity": [], "reference_perplexity": []}
    for line in LINES:
        ids = ids_of(line, "language")
        alone = compile_(model, COARSE, text=saved_lines(tmp_path, [line]))
        ours = log_softmax(device_output(compile_, alone, tmp_path)[: ids.size])
        theirs = log_softmax(unpadded_output(model, ids))
        agreeing += list(ours.argmax(1) == theirs.argmax(1))
        kl += list((np.exp(theirs) * (theirs - ours)).sum(1))
        for values, logs in zip(surprise.values(), (ours, theirs), strict=True):
            values += list(-logs[np.arange(ids.size - 1), ids[0, 1:]])

    run = compile_(model, COARSE, text=saved_lines(tmp_path))

    expected = {name: np.exp(np.mean(values)) for name, values in surprise.items()}
    expected |= {"agreement": np.mean(agreeing), "kl": np.mean(kl)}
    assert accuracy(run).task.headline() == pytest.approx(expected, rel=1e-4)
    assert 0 < expected["agreement"] < 1
    assert ["".join(each.pieces) for each in answers(run)] == LINES
    assert [change.place - 1 for change in answers(run)[0].changes] == [
        at for at in range(7) if not agreeing[at]
    ]
    assert (run["input_shapes"], run["inputs_per_s"]) == (alone["input_shapes"], alone["inputs_per_s"])


@pytest.mark.parametrize("kind", ["language", "embedding"])
def test_no_ops_score_depends_on_the_padding(compile_, tmp_path, kind):
    """The model is as wide as one of the lengths, so shapes alone would not tell tokens from features."""
    model, text = text_model(tmp_path / "m", kind), saved_lines(tmp_path, LINES[2:])
    tokens = ids_of(LINES[2], kind).size

    def scored(length):
        """The sum of squares of what was scored, of the ops that every length lowers alike."""
        run = compile_(model, {"PYBUDA_DISABLE_OP_FUSING": 1}, text=text, shapes={"input_ids": [1, length]})
        ops = [op for op in accuracy(run).ops if "softmax" in op.name or "multiply" in op.name]
        ops = [op for op in ops if not op.name.endswith((".mask", "_0.lc1"))] + accuracy(run).ops[-1:]
        return [op.tile_energy()[1].sum() for op in ops]

    bare = scored(tokens)
    assert len(bare) >= 9
    assert scored(32) == pytest.approx(bare, rel=1e-4)
    assert scored(128) == pytest.approx(bare, rel=1e-4)


def test_padding_that_a_model_cannot_mask_is_still_not_scored(compile_, tmp_path):
    run = compile_(
        text_model(tmp_path / "m", "embedding", masked=False), text=saved_lines(tmp_path, LINES[:1])
    )
    assert accuracy(run).ops[-1].tile_energy()[1].ravel().nonzero()[0].tolist() == [0]
    assert any("takes no attention_mask" in warning for warning in run["warnings"])


def test_a_classifier_names_the_samples_that_flipped(compile_, tmp_path):
    model = text_model(tmp_path / "m", "classifier")
    lines = [
        f"{first} {second}" for first in ("cat", "dog", "film", "bad") for second in ("sat", "ran", "good")
    ]
    names = ["sad", "<b>flat</b>", "glad"]

    run = compile_(model, COARSE, text=saved_lines(tmp_path, lines))

    labels = [names[unpadded_output(model, ids_of(line, "classifier")).argmax()] for line in lines]
    assert [each.label for each in answers(run)] == labels
    flipped = accuracy(run).task.flipped
    assert flipped and accuracy(run).task.agreement == 1 - len(flipped) / 12
    alone = compile_(model, COARSE, text=saved_lines(tmp_path, [lines[flipped[0] - 1]]))
    chosen = names[device_output(compile_, alone, tmp_path).argmax()]
    assert answers(run)[flipped[0] - 1].changes[0].device == chosen != labels[flipped[0] - 1]


def test_threads_and_a_warm_device_change_no_result(compile_, tmp_path, monkeypatch):
    model, text = text_model(tmp_path / "m", "language"), saved_lines(tmp_path)
    (tmp_path / "cold").mkdir()
    results = []
    for threads, compiler in (("3", compile_), ("3", compile_), ("1", Compiler(tmp_path / "cold"))):
        monkeypatch.setenv("TILESCOPE_THREADS", threads)
        files = compiler(model, COARSE, text=text)["files"]
        results.append([(files / name).read_text() for name in ("accuracy.json", "answers.json")])
    assert results[0] == results[1] == results[2]
    assert compile_.device.caches.references.used_bytes == compile_.device.caches.results.used_bytes == 0


def test_a_text_model_defaults_to_the_bundled_text_and_the_seed_picks_the_passage(compile_, tmp_path):
    model = text_model(tmp_path / "m", "language")
    first, second = (answers(compile_(model, {"TILESCOPE_INPUT_SEED": seed}))[0] for seed in (0, 1))
    assert "".join(first.pieces).startswith("The ferry left") and first.compared == 128
    assert "".join(second.pieces).startswith("Bread needs")

    (tmp_path / "m" / "tokenizer.json").unlink()
    assert any("random integers" in note for note in compile_(model)["notes"])


def test_a_long_line_lengthens_the_graph_or_is_cut_aloud(tmp_path):
    model = text_model(tmp_path / "m", "classifier")
    text = saved_lines(tmp_path, ["a cat", "", "cat " * 150])
    grown = samples_of(model, text=text)
    assert (grown.first.arrays["input_ids"].shape, len(grown), grown.warnings) == ((1, 160), 2, [])

    cut = samples_of(model, {"attention_mask": (1, 8)}, text=text)
    assert list(cut)[1].arrays["input_ids"].tolist() == [[2, 6, 6, 6, 6, 6, 6, 3]]
    assert "cut to 8 tokens: line 3 (152 tokens)" in cut.warnings[0]
    assert "cut to 256 tokens" in samples_of(model, text=saved_lines(tmp_path, ["cat " * 300])).warnings[0]


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_text_is_read_as_editors_save_it(tmp_path, encoding, end):
    (tmp_path / "t.txt").write_bytes(end.join(["a café ", "", "the dog"]).encode(encoding))
    samples = samples_of(text_model(tmp_path / "m", "language"), text=str(tmp_path / "t.txt"))
    assert [each.question.pieces for each in samples] == [["a", " café"], ["the", " dog"]]


@pytest.mark.parametrize(
    ("data", "lines", "warning"),
    [
        ("\ufeffa cat\n\u200b\n\ufeffa dog\n\x1a".encode(), {1: "a cat", 3: "a dog"}, None),
        ("café\n".encode("utf-16"), {1: "café"}, None),
        (b"a cat\r\ncaf\xe9\r\n", {1: "a cat", 2: "café"}, "Windows-1252, and line 2 as 'café'"),
        ("a cat\nこれは".encode("shift_jis"), None, "is not UTF-8"),
        (b'{"text": "a cat"}\n', None, "look like JSON"),
    ],
)
def test_invisible_lines_are_no_samples_and_a_doubtful_file_earns_a_warning(tmp_path, data, lines, warning):
    (tmp_path / "t.txt").write_bytes(data)

    found = read_lines(tmp_path / "t.txt")

    assert lines is None or found.by_number == lines
    assert [warning in each for each in found.warnings] == ([True] if warning else [])


def test_a_tab_makes_a_pair_for_a_classifier_and_not_for_a_language_model(tmp_path):
    text = Path(saved_lines(tmp_path, ["a cat\tthe dog ran"]))
    declared = [Declared(name, np.dtype("i8"), (1, 9)) for name in ("input_ids", "token_type_ids")]

    def first_sample(kind):
        text_model(tmp_path / kind, kind)
        return from_text(text, declared, {}, Companions(tmp_path / kind)).load(0)

    arrays, question = first_sample("classifier")

    assert arrays["input_ids"].tolist() == [[2, 5, 6, 3, 4, 7, 9, 3, 0]]
    assert arrays["token_type_ids"].tolist() == [[0, 0, 0, 0, 1, 1, 1, 1, 0]]
    assert "".join(question.pieces) == "[CLS]a cat[SEP]the dog ran[SEP]"
    assert first_sample("language")[0]["input_ids"].tolist() == [[5, 6, 4, 7, 9, 0, 0, 0, 0]]


def test_a_repository_without_its_prefix_is_suggested(compile_, tmp_path):
    for name in ("owner/tiny-0.5B", "https://huggingface.co/owner/tiny-0.5B/tree/main"):
        assert compile_(f"{tmp_path}/{name}")["error"].endswith("Did you mean hf:owner/tiny-0.5B?")
    assert "Did you mean" not in compile_(f"{tmp_path}/owner/net.onnx")["error"]


def test_bad_text_and_pictures_are_explained(compile_, tmp_path):
    model, text = text_model(tmp_path / "m", "language"), saved_lines(tmp_path)
    pictures, sees = saved_pictures(tmp_path / "pictures"), picture_model(tmp_path / "p")
    Path(pictures, "3.jpg").write_bytes(b"\xff\xd8\xff")
    (tmp_path / "none").mkdir()
    for subject, request, words in [
        (model, {"text": saved_lines(tmp_path, [" ", ""], "blank.txt")}, "holds no text"),
        (model, {"text": model}, "is not plain text"),
        (model, {"text": saved_lines(tmp_path, [r"{\rtf1\ansi", "a cat}"], "a.rtf")}, "is not plain text"),
        (
            text_model(tmp_path / "c", "classifier"),
            {"text": saved_lines(tmp_path, ["a\tcat", "a dog"], "pairs.tsv")},
            "is not two texts with a tab",
        ),
        (model, {"text": "the cat sat"}, "is not a file"),
        (model, {"text": text, "shapes": {"input_ids": [4, 32]}}, "each line is run on its own"),
        ("example:mlp", {"text": text}, "has no input_ids"),
        ("example:encoder", {"text": text}, "has no tokenizer.json"),
        (model, {"images": pictures}, "whose one input is a picture"),
        (sees, {"images": pictures}, "3.jpg: cannot be read as a picture"),
        (sees, {"images": str(tmp_path / "none")}, "holds no JPEG"),
    ]:
        run = compile_(subject, **request)
        assert (run["exit"], words in run["error"]) == (2, True), run["error"]


@pytest.mark.parametrize("shape", [(5, 64), (5, 1, 64)])
def test_arrays_with_a_samples_axis_score_as_each_does_alone(compile_, tmp_path, shape):
    model, x = two_logits(tmp_path, 40), np.random.default_rng(0).normal(size=shape)
    errors = []
    for row in x:
        np.save(tmp_path / "one.npy", row.reshape(1, 64))
        errors.append(compile_(model, inputs=str(tmp_path / "one.npy"))["rel_rms"])
    np.savez(tmp_path / "all.npz", x=x)

    run = compile_(model, inputs=str(tmp_path / "all.npz"))

    assert [each.rel_rms for each in accuracy(run).outputs.values()] == errors
    assert (run["input_shapes"], accuracy(run).task.samples) == ({"x": [1, 64]}, 5)


def test_a_tokenizers_batch_is_samples_unless_a_batch_is_asked_for(compile_, tmp_path):
    model, path = text_model(tmp_path / "m", "language"), str(tmp_path / "ids.npz")
    ids = np.stack([np.pad(row := ids_of(line, "language")[0], (0, 32 - len(row))) for line in LINES])
    np.savez(path, input_ids=ids, attention_mask=ids != 0)

    of_text = compile_(model, text=saved_lines(tmp_path), shapes={"input_ids": [1, 32]})
    assert accuracy(compile_(model, inputs=path)).task == accuracy(of_text).task
    batch = compile_(model, inputs=path, shapes={"input_ids": [3, 32]})
    assert (accuracy(batch).task.samples, accuracy(batch).task.compared) == (1, 22)

    np.savez(path, input_ids=ids, attention_mask=ids[:2] != 0)
    assert "3 of input_ids, 2 of attention_mask" in compile_(model, inputs=path)["error"]


def test_pictures_are_samples_whatever_their_mode_and_other_files_are_named(compile_, tmp_path):
    model, folder = picture_model(tmp_path / "m", (8, 8)), tmp_path / "pictures"
    (folder / "more").mkdir(parents=True)
    Image.new("RGBA", (20, 9), (51, 51, 51, 255)).save(folder / "a.PNG")
    Image.fromarray(np.full((9, 9), 51 * 257, np.uint16)).save(folder / "more" / "b.png")
    (folder / "labels.csv").touch()
    (folder / "._a.PNG").touch()

    run = compile_(model, images=str(folder))

    assert [each.title for each in answers(run)] == ["a.PNG", "more/b.png"]
    assert run["warnings"] == ["Files of pictures that are not pictures were left out: labels.csv."]
    for sample in samples_of(model, images=str(folder)):
        assert sample.arrays["pixel_values"][0, 0] == pytest.approx((0.2 - 0.485) / 0.229)


def test_a_photograph_is_turned_upright(tmp_path):
    model, exif = picture_model(tmp_path / "m", (2, 1)), Image.Exif()
    (tmp_path / "m" / "preprocessor_config.json").write_text(json.dumps({"do_normalize": False}))
    exif[0x0112] = 6
    Image.fromarray(np.array([[255, 0]], np.uint8)).save(tmp_path / "p.png", exif=exif)
    assert samples_of(model, images=str(tmp_path / "p.png")).first.arrays["pixel_values"][0, 0].tolist() == [
        [1],
        [0],
    ]


def test_a_decoder_beside_an_encoder_is_shown_the_text_one_token_late(tmp_path):
    text_model(tmp_path, "language")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "tiny", "decoder_start_token_id": 2}))
    declared = [Declared(name, np.dtype("i8"), (1, 5)) for name in ("input_ids", "decoder_input_ids")]

    arrays, question = from_text(
        Path(saved_lines(tmp_path, ["a dog ran"])), declared, {}, Companions(tmp_path)
    ).load(0)

    assert [array.tolist() for array in arrays.values()] == [[[5, 7, 9, 0, 0]], [[2, 5, 7, 0, 0]]]
    assert (question.pieces, question.is_real.sum()) == (["", "a", " dog"], 3)
