"""Tiny ONNX models of text and pictures, with the files that come with real ones. They need no torch."""

import json

import numpy as np
import onnx
import tokenizers
from onnx import TensorProto

from tilescope.golden.importer.examples import Sketch

WORDS = "[PAD] [UNK] [CLS] [SEP] the a cat dog sat ran on mat film was good bad very not and . < > b".split()  # noqa: SIM905
LINES = ["the cat sat on the mat .", "a dog ran", "the film was not very good and the dog was bad ."]
WIDTH, POSITIONS = 32, 256
COARSE = {"TILESCOPE_OP_OVERRIDES": json.dumps({"matmul_*": {"weight_format": "Bfp2_b", "fidelity": "LoFi"}})}


def text_model(folder, kind, *, tokens="sequence", masked=True):
    """One layer of attention. `kind` is language, classifier or embedding."""
    net = Sketch()
    ids = net.input("input_ids", ("batch", tokens), TensorProto.INT64)
    x = net.op("Gather", "words", net.weight("table", (len(WORDS), WIDTH), 1.0), ids)
    query, key, value = (net.dense(role, x, WIDTH, WIDTH) for role in ("query", "key", "value"))
    scores = net.op("MatMul", "scores", query, net.op("Transpose", "turned", key, perm=[0, 2, 1]))
    scores = net.op("Mul", "scaled", scores, WIDTH**-0.5)
    if masked:
        mask = net.input("attention_mask", ("batch", tokens), TensorProto.INT64)
        mask = net.op("Cast", "mask", net.op("Unsqueeze", "mask3", mask, [1]), to=TensorProto.FLOAT)
        scores = net.op(
            "Add", "masked", scores, net.op("Mul", "low", net.op("Sub", "unseen", 1.0, mask), -1e4)
        )
    if kind == "language":
        square = net.op("Slice", "square", net.op("Shape", "shape", scores), [1], [3])
        future = net.constant("future", np.triu(np.full((POSITIONS, POSITIONS), -1e4, np.float32), 1))
        scores = net.op("Add", "causal", scores, net.op("Slice", "cut", future, [0, 0], square))
    x = net.op("Add", "residual", net.op("MatMul", "context", net.op("Softmax", "weights", scores), value), x)
    x = net.op("Relu", "hidden", net.dense("up", x, WIDTH, WIDTH))
    config = {"model_type": "tiny", "max_position_embeddings": POSITIONS}
    if kind == "embedding":
        output = net.op("Tanh", "last_hidden_state", x)
    else:
        classes = len(WORDS) if kind == "language" else 3
        if kind == "classifier":
            x = net.op("Squeeze", "first", net.op("Slice", "row", x, [0], [1], [1]), [1])
            config["id2label"] = {0: "sad", 1: "<b>flat</b>", 2: "glad"}
        output = net.op("MatMul", "logits", x, net.weight("head", (WIDTH, classes), 0.3))
        config["architectures"] = [
            "TinyForCausalLM" if kind == "language" else "TinyForSequenceClassification"
        ]
    folder.mkdir(exist_ok=True)
    onnx.save(net.model(output), folder / "model.onnx")
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer(kind).save(str(folder / "tokenizer.json"))
    return str(folder / "model.onnx")


def tokenizer(kind):
    made = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: at for at, word in enumerate(WORDS)}, "[UNK]")
    )
    made.normalizer = tokenizers.normalizers.Lowercase()
    made.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    if kind != "language":
        made.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    made.enable_truncation(4)  # Real files have such settings, which must not be obeyed.
    return made


def ids_of(line, kind):
    ids = [WORDS.index(word) for word in line.split()]
    return np.array([ids if kind == "language" else [2, *ids, 3]])


def saved_lines(folder, lines=LINES, name="sample.txt"):
    (folder / name).write_text("\n".join(lines) + "\n")
    return str(folder / name)


def picture_model(folder, size=("height", "width")):
    net = Sketch()
    x = net.op("Relu", "relu", net.conv("conv", net.input("pixel_values", ("batch", 3, *size)), 3, 32, 1))
    x = net.op("Flatten", "flat", net.op("GlobalAveragePool", "pool", x))
    folder.mkdir(exist_ok=True)
    onnx.save(
        net.model(net.op("MatMul", "logits", x, net.weight("head", (32, 4), 0.3))), folder / "model.onnx"
    )
    return str(folder / "model.onnx")


def saved_pictures(folder, sizes=((53, 40), (41, 60), (33, 33))):
    from PIL import Image

    folder.mkdir()
    for index, (width, height) in enumerate(sizes):
        pixels = np.random.default_rng(index).integers(
            64 * (index + 1), size=(height, width, 3), dtype=np.uint8
        )
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return str(folder)


def two_logits(folder, outputs=2):
    """A classifier with so few outputs that they correlate whatever their error."""
    net = Sketch()
    x = net.op("Relu", "r", net.op("MatMul", "h", net.input("x", (1, 64)), net.weight("a", (64, 64), 0.125)))
    onnx.save(
        net.model(net.op("MatMul", "logits", x, net.weight("b", (64, outputs), 0.125))), folder / "two.onnx"
    )
    return str(folder / "two.onnx")
