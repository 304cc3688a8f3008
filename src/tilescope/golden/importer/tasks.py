"""What a model is for, from its config, or else from the names and shapes of its outputs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from tilescope.accuracy.task import ModelTask, Question
from tilescope.accuracy.task_file import Kind
from tilescope.golden.importer.companions import Companions
from tilescope.golden.importer.inputs import table_size
from tilescope.golden.importer.model import Model
from tilescope.golden.importer.text import DECODER_IDS, IDS
from tilescope.golden.ir.graph import digest

_SCORES = re.compile(r"(?i)logit|prob|score|class|label|pred")
_VECTORS = re.compile(r"(?i)embed|hidden|pool|feature")
_FIRST_CHOICES = ("logits", "sentence_embedding")
_MEANINGS: dict[Kind, str] = {
    "language": "scores of the next token",
    "tokens": "scores of a label for each token",
    "classifier": "scores of classes",
    "embedding": "an embedding",
}


def choose_task(
    model: Model, companions: Companions, question: Question
) -> tuple[ModelTask | None, list[str]]:
    """And a note, if the model has no config to go by."""
    config = companions.config
    outputs = [name for name in model.outputs if name not in model.constants and 0 not in model.shapes[name]]
    ranked = [*filter(outputs.__contains__, _FIRST_CHOICES), *filter(_SCORES.search, outputs), *outputs]
    if not ranked or (kind := _kind(model, ranked[0], companions, question)) is None:
        return None, []
    output, classes = ranked[0], (1, *model.shapes[ranked[0]])[-1]
    is_vocabulary = kind == "language" or (kind == "tokens" and len(config.get("id2label") or ()) != classes)
    name_of = _token_names(companions) if is_vocabulary else _class_names(config, classes)
    notes = [] if config else [f"The model has no config.json, so {output} is taken for {_MEANINGS[kind]}."]
    return ModelTask(
        kind, output, name_of, digest(config, companions, id(companions.tokenizer()) if is_vocabulary else 0)
    ), notes


def _kind(model: Model, output: str, companions: Companions, question: Question) -> Kind | None:
    shape, real = model.shapes[output], question.is_real
    if model.dtypes[output].kind != "f":
        return "classifier"
    if _VECTORS.search(output) and not _SCORES.search(output):
        return "embedding"
    if real is not None and len(shape) == 3 and shape[:2] == real.shape:
        architecture = companions.config.get("architectures")
        has_vocabulary = IDS in model.inputs and shape[2] == table_size(model, IDS)
        if companions.is_causal or DECODER_IDS in model.inputs:
            return "language"
        if has_vocabulary and not architecture and "token_type_ids" not in model.inputs:
            return "language"
        return "tokens" if has_vocabulary or _SCORES.search(output) else "embedding"
    if _SCORES.search(output) and (len(shape) <= 2 or math.prod(shape[:-1]) == 1):
        return "classifier"
    if math.prod(shape) <= 1:
        return None
    return "classifier" if math.prod(shape[:-1]) == 1 else "embedding"


def _token_names(companions: Companions) -> Callable[[int], str]:
    if (tokenizer := companions.tokenizer()) is None:
        return lambda token: f" #{token}"

    def name_of(token: int) -> str:
        text = tokenizer.decode([token], skip_special_tokens=False)
        # A token may hold only a part of a character.
        return str(text if text and "\ufffd" not in text else tokenizer.id_to_token(token) or f" #{token}")

    return name_of


def _class_names(config: Mapping[str, Any], classes: int) -> Callable[[int], str]:
    names = config.get("id2label") or config.get("label_names") or {}
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if classes == 1 or not isinstance(names, dict):
        names = {}
    return lambda index: str(names.get(str(index), f"class {index}"))
