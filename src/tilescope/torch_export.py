"""From a torch.nn.Module and sample inputs to the files that a golden compile takes. torch is optional."""

from __future__ import annotations

import importlib.util
import inspect
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilescope.errors import InputError, SetupError
from tilescope.onnx_files import mark_as_from_training

OPSET = 20
"""The first with Gelu."""


def is_module(model: object) -> bool:
    """Whoever holds a module has imported torch, so this never needs to."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def export_module(module: Any, inputs: Any, folder: Path) -> tuple[Path, Path]:
    """Write the module as ONNX and the inputs as .npz into `folder`, and return both paths.

    `inputs` is a tensor, a sequence of tensors, or a mapping from the names of `forward`'s arguments.
    The module is exported for inference and left in the mode that it was in. If that is training, the
    file says so.
    """
    if not all(importlib.util.find_spec(name) for name in ("torch", "onnxscript")):
        raise SetupError("Compiling a torch module needs torch and onnxscript: pip install torch onnxscript")
    import numpy as np
    import torch

    positional, keywords = _arguments(inputs)
    named = dict(zip(_positional_names(module, len(positional)), positional, strict=True)) | keywords
    title = type(module).__name__
    folder.mkdir(parents=True, exist_ok=True)
    model_path, inputs_path = folder / f"{title}.onnx", folder / "inputs.npz"
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            torch.onnx.export(
                module,
                tuple(positional),
                model_path,
                kwargs=keywords,
                input_names=list(named),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"torch could not export {title}: {cause}. Check that it runs on the sample inputs, returns only "
            "tensors and does not branch on their values."
        ) from error
    finally:
        for part, training in modes:
            part.training = training
    if any(training for _, training in modes):
        mark_as_from_training(model_path)
    np.savez(inputs_path, **{name: tensor.detach().cpu().numpy() for name, tensor in named.items()})
    return model_path, inputs_path


def _arguments(inputs: Any) -> tuple[list[Any], dict[str, Any]]:
    import torch

    def tensor(value: Any) -> Any:
        if not hasattr(value, "shape"):
            raise InputError(
                f"A torch module needs sample inputs that are tensors, not {type(value).__name__}. "
                "Give one tensor, a tuple of them, or a dict by argument name."
            )
        return torch.as_tensor(value)

    if isinstance(inputs, Mapping):
        return [], {name: tensor(value) for name, value in inputs.items()}
    return [tensor(value) for value in (inputs if isinstance(inputs, Sequence) else [inputs])], {}


def _positional_names(module: Any, count: int) -> list[str]:
    names = [
        parameter.name
        for parameter in inspect.signature(module.forward).parameters.values()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    return [names[index] if index < len(names) else f"input_{index}" for index in range(count)]
