"""From a torch.nn.Module and sample inputs to the files that a golden compile takes. torch is optional."""

from __future__ import annotations

import copy
import dataclasses
import importlib.util
import inspect
import itertools
import json
import math
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from tilescope.errors import InputError, SetupError
from tilescope.onnx_files import CONFIG, NO_WEIGHTS, SMALL_WEIGHT_VALUES, WAS_TRAINING

OPSET = 20
"""The first with Gelu."""
SCOPES = "pkg.torch.onnx.name_scopes"
"""A key of a node's metadata. Its text is a list: the enclosing modules, outermost first, and then the op."""
_INNER = "wrapped_module"
_EXTRA = ("torch", "torchvision", "onnxscript", "transformers", "timm")


def is_module(model: object) -> bool:
    """Whoever holds a module has imported torch, so this never needs to."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def require_packages(purpose: str, *others: str) -> None:
    if absent := [name for name in ("torch", "onnxscript", *others) if not importlib.util.find_spec(name)]:
        listed = " and ".join(filter(None, (", ".join(absent[:-1]), absent[-1])))
        raise SetupError(f"{purpose} needs {listed}. Run: {install_command()}")


def install_command() -> str:
    """Tilescope is in no package index, so its extra is named by where it was installed from."""
    try:
        origin = json.loads(metadata.distribution("tilescope").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    url, wanted = urlparse(origin.get("url", "")), list(_EXTRA)
    if vcs := origin.get("vcs_info"):
        wanted = [f"tilescope[torch] @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"]
    elif url.scheme == "file" and Path(unquote(url.path)).exists():
        is_editable = origin.get("dir_info", {}).get("editable", False)
        wanted = [*["--editable"] * is_editable, f"{unquote(url.path)}[torch]"]
    elif url.scheme not in ("", "file"):
        wanted = [f"tilescope[torch] @ {origin['url']}"]
    return shlex.join([sys.executable, "-m", "pip", "install", *wanted])


def export_module(module: Any, inputs: Any, folder: Path) -> tuple[Path, Path]:
    """Write the module as ONNX and the inputs as .npz into `folder`, and return both paths.

    `inputs` is a tensor, a sequence of tensors, or a mapping from the names of `forward`'s arguments.
    The module is exported for inference and left in the mode that it was in. If that is training, the
    file says so.
    """
    require_packages("Compiling a torch module")
    import numpy as np

    positional, keywords = _arguments(inputs)
    names = _positional_names(module, len(positional))
    named = dict(zip(names, positional, strict=True)) | keywords

    def run(module: Any, **given: Any) -> Any:
        return module(*(given[name] for name in names), **{name: given[name] for name in keywords})

    title = type(module).__name__
    folder.mkdir(parents=True, exist_ok=True)
    model_path, inputs_path = folder / f"{title}.onnx", folder / "inputs.npz"
    modes = [(part, part.training) for part in module.modules()]
    try:
        program = trace(module.eval(), named, run)
    finally:
        for part, training in modes:
            part.training = training
    if any(training for _, training in modes):
        program.model.metadata_props[WAS_TRAINING] = "1"
    save(program, model_path)
    if hasattr(getattr(module, "config", None), "to_json_string"):  # It tells the task, and the labels.
        config = json.loads(module.config.to_json_string()) | {"architectures": [title]}
        (folder / CONFIG).write_text(json.dumps(config))
    np.savez(inputs_path, **{name: tensor.detach().cpu().numpy() for name, tensor in named.items()})
    return model_path, inputs_path


def trace(
    module: Any,
    inputs: Mapping[str, Any],
    run: Callable[..., Any],
    axes: Mapping[str, Mapping[int, str]] | None = None,
) -> Any:
    """torch's ONNX program of `run(module, **inputs)`. `axes` names each input's dynamic axes.

    Of the result only tensors are kept, so a decoder's cache is left out. A module on torch's meta device
    gives a model without weights.
    """
    import onnx_ir.passes.common
    import torch

    output_names: dict[int, str] = {}

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def forward(self, tensors: list[Any]) -> tuple[Any, ...]:
            found = list(_tensors(run(getattr(self, _INNER), **dict(zip(inputs, tensors, strict=True)))))
            output_names.update(enumerate(name for name, _ in found))
            return tuple(tensor for _, tensor in found)

    wrapper = Wrapper().eval()
    wrapper.add_module(_INNER, _exportable(module))
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                wrapper,
                (list(inputs.values()),),
                input_names=list(inputs),
                dynamic_shapes=axes and ([dict(axes[name]) for name in inputs],),
                opset_version=OPSET,
                dynamo=True,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"torch could not export {type(module).__name__}: {first_line(error.__cause__ or error)}. Check "
            "that it runs on the sample inputs, returns tensors and does not branch on their values."
        ) from error
    onnx_ir.passes.common.RemoveUnusedNodesPass()(program.model)
    _restore_names(program.model.graph, output_names)
    if any(parameter.is_meta for parameter in module.parameters()):
        program.model.metadata_props[NO_WEIGHTS] = "1"
    return program


def save(program: Any, path: Path) -> None:
    import onnx_ir

    graph, absent = program.model.graph, {}
    if NO_WEIGHTS in program.model.metadata_props:
        # As inputs, they are out of the reach of constant folding, which would fill them in.
        for value in [each for each in graph.initializers.values() if _is_left_out(each.shape)]:
            del graph.initializers[value.name]
            value.const_value = None
            graph.inputs.append(value)
            absent[value.name] = value
    program.optimize()
    for name, value in absent.items():
        graph.inputs.remove(value)
        value.const_value = onnx_ir.ExternalTensor("", None, None, value.dtype, shape=value.shape, name=name)
        graph.register_initializer(value)
    if absent:
        path.write_bytes(onnx_ir.to_proto(program.model).SerializeToString())
    else:
        program.save(path, external_data=True)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")[:400]


def _is_left_out(shape: Sequence[int]) -> bool:
    """A convolution's weights are small, and a batch norm is folded into them only if they have values."""
    return len(shape) in (2, 3) and math.prod(shape) > SMALL_WEIGHT_VALUES


def _exportable(module: Any) -> Any:
    """The module, or a copy with float32 in place of bfloat16 and stand-ins for tensors without values."""
    import torch

    copies = {}
    for tensor in itertools.chain(module.parameters(), module.buffers()):
        dtype = torch.float32 if tensor.dtype == torch.bfloat16 else tensor.dtype
        if not tensor.is_meta:
            other = tensor.detach().to("cpu", dtype)
        elif _is_left_out(tensor.shape) or not dtype.is_floating_point:
            other = torch.zeros((), dtype=dtype).expand(tensor.shape)
        else:
            other = 0.5 + torch.rand(tensor.shape, dtype=dtype)  # Unequal, or the optimiser would merge them.
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        copies[id(tensor)] = tensor, torch.nn.Parameter(other, requires_grad=False) if is_parameter else other
    if all((old.dtype, old.device) == (new.dtype, new.device) for old, new in copies.values()):
        return module
    return copy.deepcopy(module, {key: new for key, (_, new) in copies.items()})


def _tensors(result: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor of a module's result, with the key that it has there, if any."""
    import torch

    if isinstance(result, torch.Tensor):
        yield name, result
    elif isinstance(result, Mapping):
        for key, value in result.items():
            yield from _tensors(value, f"{name}.{key}" if name else str(key))
    elif isinstance(result, list | tuple):
        for index, value in enumerate(result):
            yield from _tensors(value, name and f"{name}.{index}")
    elif dataclasses.is_dataclass(result):
        yield from _tensors(vars(result), name)


def _restore_names(graph: Any, output_names: Mapping[int, str]) -> None:
    """Take the wrapper out of the paths of modules and weights, and name the outputs as the module does."""
    for value in list(graph.initializers.values()):
        value.name = value.name.removeprefix(f"{_INNER}.")
    taken = {value.name for value in graph.inputs} | set(graph.initializers)
    taken |= {value.name for node in graph for value in node.outputs}

    def rename(value: Any, name: str) -> None:
        if name and name not in taken:
            value.name = name
            taken.add(name)

    for node in graph:
        scopes = node.metadata_props.get(SCOPES)
        node.metadata_props.clear()  # The rest is stack traces, with this machine's paths.
        if scopes:
            node.metadata_props[SCOPES] = scopes.replace(f"'{_INNER}.", "'").replace(f"'{_INNER}', ", "")
        if node.op_type == "Transpose" and node.inputs[0].is_initializer():
            rename(node.outputs[0], f"{node.inputs[0].name}_transposed")
    for index, value in enumerate(graph.outputs):
        if value.producer() is not None:
            rename(value, output_names.get(index, ""))


def _arguments(inputs: Any) -> tuple[list[Any], dict[str, Any]]:
    import torch

    def tensor(value: Any) -> Any:
        if not hasattr(value, "shape"):
            raise InputError(
                f"A torch module needs sample inputs that are tensors, not {type(value).__name__}. "
                "Give one tensor, a tuple of them, or a dict by argument name."
            )
        value = torch.as_tensor(value)
        return value.float() if value.dtype == torch.bfloat16 else value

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
