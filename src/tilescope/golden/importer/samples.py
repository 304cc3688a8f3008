"""The samples that a compile is scored on. They all have one shape, and are run one by one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tilescope.accuracy.task import ModelTask, Question
from tilescope.errors import InputError
from tilescope.golden.importer import inputs, pictures, text
from tilescope.golden.importer.companions import Companions
from tilescope.golden.importer.given import Given
from tilescope.golden.importer.model import Model
from tilescope.golden.importer.tasks import choose_task
from tilescope.golden.ir.graph import Array, digest
from tilescope.wording import count

_BATCH_AXIS = re.compile(r"(?i).*batch.*|[nb]")
_MASK = "attention_mask"
_NOT_CONTENT = re.compile(r"mask|position|token_type|segment")


class InputFiles(NamedTuple):
    """The paths of a request. At most one is given."""

    inputs: str | None = None
    text: str | None = None
    images: str | None = None
    is_seeded: bool = False
    """Where none is given, a text model gets random ids and not the bundled text."""


@dataclass(frozen=True)
class Sample:
    """One set of inputs, by their ONNX names."""

    arrays: Mapping[str, Array]
    token: str
    notes: Sequence[str] = ()
    number: int = 1
    question: Question = field(default_factory=Question)

    @classmethod
    def of(
        cls, arrays: Mapping[str, Array], question: Question, number: int, notes: Sequence[str] = ()
    ) -> Sample:
        sizes = {name: array.shape for name, array in arrays.items()}
        # Without a mask, padding cannot be told from the arrays.
        real = question.is_real
        unmarked = [] if _MASK in arrays or real is None or real.all() else [real.tobytes()]
        token = digest(sizes, *(array.tobytes() for array in arrays.values()), *unmarked)
        return cls(arrays, token, notes, number, question)

    def real_places(self) -> dict[str, Array]:
        """For each input of tokens or frames that is padded, where it is not."""
        found = {}
        for name, array in self.arrays.items():
            mask = self.arrays.get(f"decoder_{_MASK}" if name.startswith("decoder_") else _MASK)
            is_answered = array is self.question.token_ids
            real = self.question.is_real if is_answered else None if mask is None else mask != 0
            is_content = real is not None and array.shape[:2] == real.shape and not _NOT_CONTENT.search(name)
            if real is not None and is_content and real.any() and not real.all():
                found[name] = real
        return found

    def repadded(self) -> dict[str, Array]:
        """The same sample with other values in its padding."""
        arrays = dict(self.arrays)
        for name, real in self.real_places().items():
            array = arrays[name] = arrays[name].copy()
            array[~real] = np.where(array[~real] > 0, array[~real] - 1, array[~real] + 1)
        return arrays


@dataclass(frozen=True)
class Samples:
    first: Sample
    """It has the notes. Tensors, and the check against onnxruntime, are of this one."""
    given: Given | None
    """None for seeded inputs, which are one sample."""
    task: ModelTask | None

    def __len__(self) -> int:
        return self.given.count if self.given else 1

    def __iter__(self) -> Iterator[Sample]:
        yield self.first
        for index in range(1, len(self)):
            assert self.given
            yield Sample.of(*self.given.load(index), index + 1)

    @property
    def warnings(self) -> list[str]:
        return self.given.warnings if self.given else []


def find_given(
    files: InputFiles,
    declared: Sequence[inputs.Declared],
    shapes: Mapping[str, Sequence[int]],
    companions: Companions,
    seed: int,
) -> Given | None:
    """What the user gave, or else the bundled text. None if the inputs have to be seeded."""
    if files.text:
        return text.from_text(Path(files.text), declared, shapes, companions)
    if files.images:
        return pictures.from_images(Path(files.images), declared, shapes, companions)
    if files.inputs:
        return _from_arrays(Path(files.inputs), declared, shapes)
    return None if files.is_seeded else text.from_bundled_text(declared, shapes, companions, seed)


def make_samples(
    model: Model, given: Given | None, companions: Companions, seed: int, notes: Sequence[str]
) -> Samples:
    """`notes` are about the model. Those about its inputs are added."""
    if given:
        (arrays, question), origin = given.load(0), given.notes
    else:
        arrays, sentence = inputs.seeded_inputs(model, seed)
        question, origin = _question(arrays, "Seeded inputs"), [sentence]
    # Answers to noise mean little, so they are compared only where the model's config says what they are.
    has_task = given or companions.config
    task, guesses = choose_task(model, companions, question) if has_task else (None, [])
    return Samples(Sample.of(arrays, question, 1, [*notes, *origin, *guesses]), given, task)


def _question(arrays: Mapping[str, Array], title: str = "") -> Question:
    side = "decoder_" if text.DECODER_IDS in arrays else ""
    ids, mask = arrays.get(side + text.IDS), arrays.get(side + _MASK)
    if ids is None or ids.ndim != 2:
        return Question(
            title, None, mask != 0 if mask is not None and mask.ndim == 2 and mask.any() else None
        )
    has_padding = mask is not None and mask.shape == ids.shape and mask.any()
    return Question(title, ids, np.asarray(mask != 0) if has_padding else np.ones(ids.shape, bool))


def _from_arrays(
    path: Path, declared: Sequence[inputs.Declared], shapes: Mapping[str, Sequence[int]]
) -> Given:
    arrays = inputs.read_inputs(path, declared)
    stacks = {
        item.name: stack
        for item in declared
        if (stack := _by_sample(arrays[item.name], item, shapes)) is not None
    }
    sizes = {len(stack) for stack in stacks.values()} or {1}
    if len(sizes) > 1 or 0 in sizes:
        listed = ", ".join(f"{len(stack):,} of {name}" for name, stack in stacks.items())
        raise InputError(f"holds samples: {listed}. Give each input as many, and at least one.", path=path)

    def load(index: int) -> tuple[dict[str, Array], Question]:
        own = arrays | {name: np.asarray(stack[index]) for name, stack in stacks.items()}
        return own, _question(own)

    note = f"Inputs are from {path.name}."
    if (samples := sizes.pop()) > 1:
        note = (
            f"Inputs are from {path.name}: {count(samples, 'sample')} along the first axis, run one by one."
        )
        for item in declared:
            if item.name in stacks and item.axes and isinstance(item.axes[0], str):
                whole = arrays[item.name].shape
                if len(whole) == len(item.axes):
                    note += (
                        f" To make them one batch, give Shapes (shapes=): {item.name}={inputs.spell(whole)}."
                    )
                    break
    return Given(samples, load, [note])


def _by_sample(array: Array, item: inputs.Declared, shapes: Mapping[str, Sequence[int]]) -> Array | None:
    """The array with its samples along the first axis. None if it is one input, which all samples share."""
    axes = shapes.get(item.name) or item.axes
    if axes is None:
        return None
    if array.ndim == len(axes) + 1:
        return array if inputs.fits(array.shape[1:], axes) else None
    if array.ndim != len(axes) or not axes or len(array) < 2 or not inputs.fits(array.shape[1:], axes[1:]):
        return None
    # Axes of one name share their size, so the shape asked of one input makes a batch of the others too.
    is_batch_asked_for = any(shape and shape[0] == len(array) for shape in shapes.values())
    is_open_batch = isinstance(axes[0], str) and _BATCH_AXIS.fullmatch(axes[0]) and not is_batch_asked_for
    return array[:, None] if axes[0] == 1 or is_open_batch else None
