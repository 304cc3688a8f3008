"""The files that make up an ONNX model."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tilescope.errors import InputError

WAS_TRAINING = "tilescope.was_training"
"""A key of a model's metadata: the torch module that it was exported from was in training mode."""


def external_tensors(model: Any) -> list[Any]:
    attributes = (attribute.t for node in model.graph.node for attribute in node.attribute)
    tensors = [*model.graph.initializer, *attributes]
    return [tensor for tensor in tensors if tensor.data_location == tensor.EXTERNAL]


def external_entries(tensor: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def external_files(model: Any) -> list[str]:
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
    """A model's file, and those beside it that hold its weights."""
    import onnx

    model = onnx.ModelProto()
    try:
        model.ParseFromString(path.read_bytes())
    except Exception:  # A damaged model is still worth sending, to show what it does.
        return [path]
    return [path, *(path.parent / name for name in external_files(model))]
