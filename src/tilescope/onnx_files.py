"""The files that make up an ONNX model."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tilescope.errors import InputError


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


def with_external_data(path: Path) -> list[Path]:
    """A model's file, and those beside it that hold its weights."""
    import onnx

    model = onnx.ModelProto()
    try:
        model.ParseFromString(path.read_bytes())
    except Exception:  # A damaged model is still worth sending, to show what it does.
        return [path]
    return [path, *(path.parent / name for name in external_files(model))]
