"""The process that loads a checkpoint through transformers or timm, and writes it as ONNX.

`python -m tilescope.golden.importer.exporting CONFIG FOLDER [--weights] [--decode]`. Only classes of the
installed libraries are built, and torch's weight files are read as tensors alone, so no code of the
checkpoint's runs.
"""

from __future__ import annotations

import contextlib
import gc
import inspect
import pickle
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilescope.errors import InputError, TilescopeError
from tilescope.golden.importer.checkpoints import (
    ERROR_PREFIX,
    EXPORTED,
    class_name,
    is_timm,
    read_config,
    task_of,
)
from tilescope.golden.importer.inputs import USUAL_TOKENS
from tilescope.io.structured import load_json
from tilescope.onnx_files import CONFIG, companion_files, weight_files
from tilescope.torch_export import first_line, save, trace
from tilescope.wording import some_of

_BATCH, _TOKENS, _PAST = 2, 7, 11
"""The sizes that are traced. torch would take a size of 1 as fixed, and equal sizes as related."""
_USUAL_IMAGE_SIZE = 224


@dataclass
class _Call:
    """A module, and how to run it."""

    module: Any
    inputs: dict[str, Any]
    axes: dict[str, dict[int, str]]
    """By input, the names of its dynamic axes."""
    run: Callable[..., Any]
    """From the module and its inputs by name, to its outputs."""
    untrained: set[str] = field(default_factory=set)
    """The weights that the checkpoint lacks."""


def _step(text: str) -> None:
    print(f"Exporting: {text}", flush=True)


def _from_timm(config: dict[str, Any], folder: Path | None) -> _Call:
    import safetensors.torch
    import timm
    import torch

    if not timm.is_model(name := config["architecture"]) or ":" in name:
        raise InputError(f"timm {timm.__version__} has no architecture {name}. Upgrade timm.")
    options = {**config.get("model_args", {}), "pretrained": False, "checkpoint_path": None}
    if "num_classes" in config:
        options["num_classes"] = config["num_classes"]
    with torch.device("cpu" if folder else "meta"):
        module = timm.create_model(name, **options)
    if folder:
        file = folder / weight_files([each.name for each in folder.iterdir()])[0]
        if file.suffix == ".safetensors":
            module.load_state_dict(safetensors.torch.load_file(file))
        else:
            module.load_state_dict(torch.load(file, map_location="cpu", weights_only=True))
    size = config.get("pretrained_cfg", config).get("input_size") or module.pretrained_cfg["input_size"]
    inputs = {"pixel_values": torch.zeros(_BATCH, *size)}
    output = "logits" if task_of(config) == "image-classification" else "features"
    axes = {"pixel_values": {0: "batch"}}
    return _Call(module, inputs, axes, lambda module, pixel_values: {output: module(pixel_values)})


def _from_transformers(config_file: Path, folder: Path | None, *, decode: bool) -> _Call:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    settings = read_config(config_file)
    kind, name = settings["model_type"], class_name(settings)
    if kind not in transformers.CONFIG_MAPPING or (name and not hasattr(transformers, name)):
        remedy = (
            "It needs the repository's own code, which Tilescope never runs. If you trust that code, load "
            "the model in Python and pass the module to tilescope.Workbench."
            if "auto_map" in settings
            else "Upgrade transformers."
        )
        raise InputError(f"transformers {transformers.__version__} has no {name or kind}. {remedy}")
    if folder and settings.get("quantization_config"):
        raise InputError("Its weights are quantised for another runtime. Give the model that they came from.")
    settings.pop("quantization_config", None)
    config = transformers.CONFIG_MAPPING[kind].from_dict(settings)
    head: Any = getattr(transformers, name) if name else transformers.MODEL_MAPPING[type(config)]
    if transformers.PreTrainedModel not in getattr(head, "__mro__", ()):
        raise InputError(f"{name} is not a model of transformers. Correct architectures in its config.")
    # Plain attention is a matmul, a softmax and a matmul, as the device runs it.
    options = {"dtype": torch.float32, "attn_implementation": "eager"}
    untrained: set[str] = set()
    if folder:
        module, loading = head.from_pretrained(
            folder, config=config, weights_only=True, output_loading_info=True, **options
        )
        untrained = set(loading["missing_keys"])
    else:
        with torch.device("meta"):
            module = head._from_config(config, **options)
    call = _decode_step(module) if decode else _whole_pass(module, config_file.parent)
    call.untrained = untrained
    return call


def _whole_pass(module: Any, folder: Path) -> _Call:
    import torch

    config, takes = module.config, inspect.signature(module.forward).parameters
    tokens = torch.ones(_BATCH, _TOKENS, dtype=torch.int64)
    inputs: dict[str, Any] = {}
    if module.main_input_name == "input_ids":
        inputs = {"input_ids": tokens, "attention_mask": tokens.clone()}
        if "token_type_ids" in takes and getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = torch.zeros_like(tokens)
    axes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    if inputs and config.is_encoder_decoder and "decoder_input_ids" in takes:
        inputs["decoder_input_ids"] = torch.ones(_BATCH, _PAST, dtype=torch.int64)
        axes["decoder_input_ids"] = {0: "batch", 1: "decoder_sequence"}
    if module.main_input_name == "pixel_values" or "return_loss" in takes:  # The second is CLIP and its like.
        vision = getattr(config, "vision_config", config)
        size = _image_size(vision, folder)
        inputs["pixel_values"] = torch.zeros(_BATCH, getattr(vision, "num_channels", 3), *size)
    elif config.model_type == "whisper":
        inputs["input_features"] = torch.zeros(_BATCH, config.num_mel_bins, 2 * config.max_source_positions)
    if not inputs:
        raise InputError(
            f"Its input is {module.main_input_name}, and only text, images and Whisper's features are known. "
            "Load it in Python, and pass the module to tilescope.Workbench with sample inputs."
        )
    axes = {name: axes.get(name, {0: "batch"}) for name in inputs}
    no_cache = {"use_cache": False} if "use_cache" in takes else {}

    def run(module: Any, **inputs: Any) -> dict[str, Any]:
        if "input_features" in inputs:
            return _answers(module.get_encoder()(**inputs, return_dict=True))
        return _answers(module(**inputs, **no_cache, return_dict=True))

    return _Call(module, inputs, axes, run)


def _answers(outputs: Any) -> dict[str, Any]:
    """What the model is for, without the states that it passed through on the way."""
    answers = {name: value for name, value in outputs.items() if "logits" in name or "pred" in name}
    return answers or dict([next(iter(outputs.items()))])


def _image_size(config: Any, folder: Path) -> tuple[int, int]:
    file = folder / "preprocessor_config.json"
    processor = load_json(file.read_text(), file) if file.is_file() else {}
    size: Any = processor.get("crop_size") if processor.get("do_center_crop", True) else None
    size = size or processor.get("size") or getattr(config, "image_size", None) or _USUAL_IMAGE_SIZE
    if isinstance(size, dict):
        side = size.get("shortest_edge", _USUAL_IMAGE_SIZE)
        size = size.get("height", side), size.get("width", side)
    return (size, size) if isinstance(size, int) else (int(size[0]), int(size[1]))


def _decode_step(module: Any) -> _Call:
    """New tokens, which attend to the keys and values of earlier ones. Those are inputs."""
    import torch
    import transformers

    config = module.config
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    layers = [f"past_key_values.{layer}" for layer in range(config.num_hidden_layers)]
    inputs = {
        "input_ids": torch.ones(_BATCH, _TOKENS, dtype=torch.int64),
        "attention_mask": torch.ones(_BATCH, _PAST + _TOKENS, dtype=torch.int64),
    }
    axes = {"input_ids": {0: "batch", 1: "sequence"}, "attention_mask": {0: "batch", 1: "total_sequence"}}
    if "position_ids" in inspect.signature(module.forward).parameters:
        inputs["position_ids"], axes["position_ids"] = inputs["input_ids"].clone(), axes["input_ids"]
    for name in (f"{layer}.{part}" for layer in layers for part in ("key", "value")):
        inputs[name], axes[name] = torch.zeros(_BATCH, heads, _PAST, width), {0: "batch", 2: "past_sequence"}

    def run(module: Any, **inputs: Any) -> dict[str, Any]:
        cache = transformers.DynamicCache()
        for index, layer in enumerate(layers):
            cache.update(inputs.pop(f"{layer}.key"), inputs.pop(f"{layer}.value"), index)
        return _answers(module(**inputs, past_key_values=cache, use_cache=True, return_dict=True))

    return _Call(module, inputs, axes, run)


def _at_usual_sizes(call: _Call) -> dict[str, Any]:
    inputs = {}
    for name, tensor in call.inputs.items():
        sizes = {axis: 1 if title == "batch" else USUAL_TOKENS for axis, title in call.axes[name].items()}
        shape = [sizes.get(axis, size) for axis, size in enumerate(tensor.shape)]
        inputs[name] = tensor.new_full(shape, tensor.flatten()[0].item())
    return inputs


def _copy_companions(source: Path, folder: Path) -> None:
    """An older checkpoint has only a vocabulary. With a tokenizer.json, text needs no transformers."""
    names = companion_files([each.name for each in source.iterdir()])
    if "tokenizer.json" not in names and any("vocab" in name or name.endswith(".model") for name in names):
        import transformers

        with contextlib.suppress(Exception):  # The model is of use without it.
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
            tokenizer.save_pretrained(folder)
    for name in names:
        if not (folder / name).exists():
            shutil.copyfile(source / name, folder / name)


def export(config_file: Path, folder: Path, *, with_weights: bool, decode: bool) -> None:
    config, source = read_config(config_file), config_file.parent if with_weights else None
    _step("loading the model (step 1 of 3)")
    call = (
        _from_timm(config, source)
        if is_timm(config)
        else _from_transformers(config_file, source, decode=decode)
    )
    _step("tracing it, which takes a few seconds for each layer (step 2 of 3)")
    try:
        program = trace(call.module.eval(), call.inputs, call.run, call.axes)
    except InputError:
        if decode:
            raise
        _step("tracing it again at fixed sizes, since it cannot have dynamic ones (step 2 of 3)")
        program = trace(call.module, _at_usual_sizes(call), call.run)
    if untrained := sorted(call.untrained & set(program.model.graph.initializers)):
        raise InputError(
            f"Its weights lack {some_of(untrained)}, which would be random. Check its config.json."
        )
    _step("writing it as ONNX (step 3 of 3)")
    save(program, folder / EXPORTED)
    if source:
        _copy_companions(source, folder)
    shutil.copyfile(config_file, folder / CONFIG)


def main(arguments: list[str]) -> int:
    config_file, folder, *flags = arguments
    try:
        export(Path(config_file), Path(folder), with_weights="--weights" in flags, decode="--decode" in flags)
    except TilescopeError as error:
        reason = str(error)
    except pickle.UnpicklingError:
        reason = "Its weights file holds more than tensors, and loading it could run code. Use safetensors."
    except Exception as error:  # A config or a weights file that is wrong can raise anything in the library.
        reason = f"{type(error).__name__}: {first_line(error)}. Check its config.json and its weights."
    else:
        return 0
    print(f"\n{ERROR_PREFIX}{reason}")
    return 2


if __name__ == "__main__":
    gc.set_threshold(50_000)  # Tracing keeps most of what it builds, so searching it often is wasted.
    sys.exit(main(sys.argv[1:]))
