"""The files that make up a model: an ONNX file with its weights, or a checkpoint of transformers or timm."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tilescope.errors import InputError

WAS_TRAINING = "tilescope.was_training"
"""A key of a model's metadata: the torch module that it was exported from was in training mode."""

NO_WEIGHTS = "tilescope.no_weights"
"""A key of a model's metadata: its large weights have shapes, but their values are nowhere."""
SMALL_WEIGHT_VALUES = 2**14
"""A model without weights still holds those of at most this many values, such as biases and shapes."""
MAX_MODEL_BYTES = 2**31 - 1
"""Protobuf cannot hold more in one message."""
CONFIG = "config.json"
_CONFIG_KEYS = {"model_type", "architectures", "architecture", "id2label", "pretrained_cfg"}
_COMPANION = re.compile(
    r"(config|(pre)?processor_config|tokenizer(_config)?|special_tokens_map|added_tokens|vocab)\.json"
    r"|(vocab|merges)\.txt|(spiece|tokenizer|spm|sentencepiece(\.bpe)?)\.model"
)
_WEIGHTS = (
    re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?"),
    re.compile(r"pytorch_model(-\d+-of-\d+)?\.bin(\.index\.json)?"),
)


def companion_files(names: Collection[str]) -> list[str]:
    """Of a checkpoint's files, its config and those that describe its tokenizer and image processor."""
    return sorted(filter(_COMPANION.fullmatch, names))


def model_config(folder: Path) -> dict[str, Any]:
    """Empty if the folder has no config.json, or one that is damaged or is about something else."""
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except (OSError, ValueError):
        return {}
    return config if isinstance(config, dict) and config.keys() & _CONFIG_KEYS else {}


def weight_files(names: Collection[str]) -> list[str]:
    """Of a checkpoint's files, its safetensors, or else its torch weights."""
    return next((found for kind in _WEIGHTS if (found := sorted(filter(kind.fullmatch, names)))), [])


def is_checkpoint(path: Path) -> bool:
    """Whether it is a model's config, or a folder that has one. Other tools write a config.json too."""
    with contextlib.suppress(OSError, ValueError):
        file = path / CONFIG if path.is_dir() else path
        if file.suffix == ".json" and file.is_file() and file.stat().st_size < 2**22:
            config = json.loads(file.read_bytes())
            return isinstance(config, dict) and ("model_type" in config or "pretrained_cfg" in config)
    return False


def lacks_weights(model: Any) -> bool:
    return any(entry.key == NO_WEIGHTS for entry in model.metadata_props)


def external_tensors(model: Any) -> list[Any]:
    attributes = (attribute.t for node in model.graph.node for attribute in node.attribute)
    tensors = [*model.graph.initializer, *attributes]
    return [tensor for tensor in tensors if tensor.data_location == tensor.EXTERNAL]


def external_entries(tensor: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def external_files(model: Any) -> list[str]:
    if lacks_weights(model):
        return []
    names = sorted({external_entries(tensor).get("location", "") for tensor in external_tensors(model)})
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"The model's weights are in {name}, outside its folder. Save them beside it.")
    return names


def mark_as_from_training(path: Path) -> None:
    import onnx

    model = onnx.load(path, load_external_data=False)
    model.metadata_props.add(key=WAS_TRAINING, value="1")
    path.write_bytes(model.SerializeToString())


def training_notes(model: Any) -> list[str]:
    """What to tell of a model that was meant for training, since only inference is compiled."""
    if any(entry.key == WAS_TRAINING for entry in model.metadata_props):
        return [
            "The module was in training mode, and is compiled for inference: dropout is off, batch norm uses "
            "its running statistics, and there is no backward pass. Call .eval() on it to mean that."
        ]
    attributes = (attribute for node in model.graph.node for attribute in node.attribute)
    if any(attribute.name == "training_mode" and attribute.i for attribute in attributes):
        return [
            "The model was exported in training mode, so its batch norms use each batch's own statistics. "
            "There is no backward pass. Call .eval() before exporting it."
        ]
    return []


def with_external_data(path: Path) -> list[Path]:
    """A model's file, and those beside it that hold its weights. For a checkpoint's folder, its files."""
    import onnx

    if path.is_dir():
        names = [file.name for file in path.iterdir()]
        return [path / name for name in (*companion_files(names), *weight_files(names))]
    model = onnx.ModelProto()
    try:
        model.ParseFromString(path.read_bytes())
    except Exception:  # A damaged model is still worth sending, to show what it does.
        return [path]
    return [path, *(path.parent / name for name in external_files(model))]


def model_files(path: Path) -> dict[Path, Path]:
    """All that another machine needs of a model, its tokenizer too, by the names that they have beside it."""
    files = {file.relative_to(path.parent): file for file in with_external_data(path)}
    if path.suffix.lower() == ".onnx":
        is_in_repository = path.parent.name == "onnx" and not path.with_name(CONFIG).exists()
        folder = path.parents[1] if is_in_repository else path.parent
        files |= {
            Path(name): folder / name
            for name in companion_files([file.name for file in folder.iterdir()])
            if name != CONFIG or model_config(folder)
        }
    return files
