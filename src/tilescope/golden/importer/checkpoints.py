"""A model as transformers or timm save it: a config.json, with weights and a tokenizer beside it.

Nothing here needs torch. The export runs in a process of its own, once, and is kept in the cache.
"""

from __future__ import annotations

import fcntl
import json
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tilescope.errors import InputError, SetupError
from tilescope.golden.ir.graph import digest
from tilescope.io.files import cache_folder, file_stamp
from tilescope.io.processes import Child, Command
from tilescope.io.structured import load_json
from tilescope.io.text import read_text
from tilescope.onnx_files import CONFIG, MAX_MODEL_BYTES, companion_files, weight_files
from tilescope.torch_export import require_packages

EXPORTED = "model.onnx"
ERROR_PREFIX = "Export failed: "
_EXPORT_VERSION = 1
"""Raise it when an export would come out differently, so that the cached ones are made again."""
_BYTES_PER_WEIGHT = {"bfloat16": 2, "float16": 2}
_TASKS = {
    r"ForCausalLM$|LMHeadModel$": "causal-lm",
    r"ForMaskedLM$": "masked-lm",
    r"ForSequenceClassification$": "text-classification",
    r"ForTokenClassification$": "token-classification",
    r"ForImageClassification": "image-classification",
    r"ForQuestionAnswering$": "question-answering",
    r"^Whisper|Model$": "embedding",
    r"ForConditionalGeneration$": "seq2seq-lm",
}
"""By the end of the name of the model's class. Of Whisper only the encoder is compiled."""


def read_config(path: Path) -> dict[str, Any]:
    config = load_json(read_text(path, max_bytes=2**26), path)
    if not isinstance(config, dict) or not (is_timm(config) or isinstance(config.get("model_type"), str)):
        raise InputError(
            "is not a model's config: it has neither transformers' model_type nor timm's architecture. "
            "Give the config.json that was saved with the model.",
            path=path,
        )
    return config


def is_timm(config: Mapping[str, Any]) -> bool:
    return isinstance(config.get("architecture"), str) and "model_type" not in config


def class_name(config: Mapping[str, Any]) -> str:
    names = config.get("architectures")
    return str(names[0]) if isinstance(names, list) and names else ""


def task_of(config: Mapping[str, Any]) -> str:
    """One of the values of `_TASKS`, or "" if the config does not tell."""
    if is_timm(config):
        return "image-classification" if config.get("num_classes") else "embedding"
    return next((task for pattern, task in _TASKS.items() if re.search(pattern, class_name(config))), "")


def is_too_large(config: Mapping[str, Any], sizes: Mapping[str, int]) -> bool:
    """Whether its float32 export would be more than onnxruntime takes, judged before any download."""
    dtype = str(config.get("dtype") or config.get("torch_dtype"))
    values = sum(sizes[name] for name in weight_files(sizes)) // _BYTES_PER_WEIGHT.get(dtype, 4)
    words, width = config.get("vocab_size"), config.get("hidden_size")
    if config.get("tie_word_embeddings") and isinstance(words, int) and isinstance(width, int):
        values += words * width  # The export holds the table twice, once transposed.
    return 4 * values > MAX_MODEL_BYTES and config.get("model_type") != "whisper"


def require_exporter(config: Mapping[str, Any], title: str) -> str:
    """The name of the library that loads this model, if that is installed."""
    framework = "timm" if is_timm(config) else "transformers"
    require_packages(f"{title} has no ONNX file, and exporting it", framework)
    return framework


def exported(config_file: Path, title: str, *, with_weights: bool, decode: bool) -> Path:
    """The folder that holds the model as ONNX, with its config, tokenizer and image processor."""
    config = read_config(config_file)
    beside = [file.name for file in config_file.parent.iterdir()] if config_file.name == CONFIG else []
    used = [*companion_files(beside), *weight_files(beside)] if with_weights else []
    stamps = [(name, file_stamp(config_file.parent / name)) for name in used]
    key = digest(_EXPORT_VERSION, json.dumps(config, sort_keys=True), stamps, with_weights, decode)
    folder = cache_folder() / "exports" / key
    if (folder / EXPORTED).is_file():
        return folder
    framework = require_exporter(config, title)
    flags = ["--weights"] * with_weights + ["--decode"] * decode
    draft = folder.with_suffix(".draft")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            print(f"Exporting {title} through {framework}, once, into {folder}", flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)  # The workers of a sweep all want the same export.
            if not (folder / EXPORTED).is_file():
                _export(title, [str(config_file), str(draft), *flags], draft)
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
    except OSError as error:
        raise SetupError(
            f"The export of {title} could not be written to {folder.parent} ({error.strerror}). "
            "Free some space, or point XDG_CACHE_HOME elsewhere."
        ) from None
    return folder


def _export(title: str, arguments: Iterable[str], draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    # Offline, a config can make transformers fetch nothing, such as a kernel's code.
    environment = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "CUDA_VISIBLE_DEVICES": ""}
    environment["USE_HUB_KERNELS"] = "0"
    argv = [sys.executable, "-P", "-m", "tilescope.golden.importer.exporting", *arguments]
    child, output, shown = Child(Command(argv, environment)), b"", 0
    try:
        while child.exit_code is None:
            output += child.read(0.2)
            steps = re.findall(rb"^Exporting: .*(?=\n)", output, re.MULTILINE)
            for step in steps[shown:]:
                print(step.decode(errors="replace"), flush=True)
            shown = len(steps)
    finally:
        text = (output + child.end()).decode(errors="replace")
    if child.exit_code:
        shutil.rmtree(draft, ignore_errors=True)
        print(text.replace("Exporting: ", "")[-4000:] if ERROR_PREFIX not in text else "", end="")
        reason = re.search(f"^{ERROR_PREFIX}(.*)", text, re.MULTILINE)
        ended = f"Its process ended with status {child.exit_code}. It may have run out of memory."
        raise InputError(f"{title} could not be exported. {reason[1] if reason else ended}")
