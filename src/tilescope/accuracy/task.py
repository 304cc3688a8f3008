"""Compare a device's answers with those of float32, in the terms of the model's task."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilescope.accuracy.task_file import ChangedAnswer, Kind, SampleAnswer, TaskScores, finite

Array = NDArray[Any]

_VALUES_AT_ONCE = 2**17
"""Rows of scores are taken in float64, as many at a time as stay in the processor's cache."""
_NO_ANSWER = -1


@dataclass(frozen=True)
class ModelTask:
    kind: Kind
    output: str
    """The model's output that holds the answers."""
    name_of: Callable[[int], str] = str
    """The word for a class or a token."""
    token: str = ""
    """It changes whenever those words do."""


class Question(NamedTuple):
    """What is known of one sample beside its arrays."""

    title: str = ""
    token_ids: Array | None = None
    """By text and place."""
    is_real: Array | None = None
    """Of the same shape: False for padding."""
    pieces: Sequence[str] = ()
    """The text of each real token."""


class Judged(NamedTuple):
    """One sample's answer, with the sums that its share of the whole is made from."""

    answer: SampleAnswer
    kl: float = 0.0
    targets: int = 0
    surprise: float = 0.0
    reference_surprise: float = 0.0
    """Negative log likelihoods of the text's own next tokens, of which there are `targets`."""
    cosines: tuple[float, ...] = ()


def judge(task: ModelTask, number: int, question: Question, device: Array, reference: Array) -> Judged:
    """The arrays are the task's output for one sample, in the model's own shape."""
    answer = SampleAnswer(number, question.title, list(question.pieces))
    real = question.is_real
    if real is not None and (reference.ndim < 3 or reference.shape[:2] != real.shape):
        real = None
    if task.kind == "embedding":
        return _judge_vectors(answer, *(_vectors(each, real) for each in (device, reference)))
    if reference.dtype.kind != "f":
        return _judge_labels(task, answer, device.ravel(), reference.ravel())
    rows = [_rows(each, real) for each in (device, reference)]
    if task.kind == "classifier":
        rows = _as_logits(*rows)
    targets = _next_tokens(question, real) if task.kind == "language" else None
    return _judge_scores(task, answer, rows[0], rows[1], targets)


def total(kind: Kind, samples: Sequence[Judged]) -> TaskScores:
    """Every answer weighs the same, so a long text counts for more than a short one."""
    answers = [each.answer for each in samples]
    compared = sum(each.compared for each in answers)
    if kind == "embedding":
        cosines = [cosine for each in samples for cosine in each.cosines]
        mean = float(np.mean(cosines))
        return TaskScores(kind, len(samples), compared, cosine=mean, lowest_cosine=min(cosines))
    targets = sum(each.targets for each in samples)
    return TaskScores(
        kind,
        len(samples),
        compared,
        changed=sum(len(each.changes) for each in answers),
        kl=finite(sum(each.kl for each in samples) / max(compared, 1)),
        perplexity=_perplexity(sum(each.surprise for each in samples), targets),
        reference_perplexity=_perplexity(sum(each.reference_surprise for each in samples), targets),
        flipped=tuple(each.sample for each in answers if each.changes),
    )


def _perplexity(surprise: float, targets: int) -> float | None:
    with np.errstate(over="ignore"):
        return finite(np.exp(surprise / targets)) if targets else None


def _rows(scores: Array, real: Array | None) -> Array:
    return scores.reshape(-1, scores.shape[-1] if scores.ndim else 1) if real is None else scores[real]


def _as_logits(device: Array, reference: Array) -> list[Array]:
    """A lone score stands for a yes against a no. A model that ends in a softmax gives probabilities."""
    both = [np.asarray(each, np.float64) for each in (device, reference)]
    if reference.shape[1] == 1:
        return [np.hstack([np.zeros_like(each), each]) for each in both]
    if (reference >= 0).all() and np.allclose(reference.sum(axis=1), 1, atol=1e-3):
        return [np.log(np.maximum(each, np.finfo(np.float32).tiny)) for each in both]
    return both


def _next_tokens(question: Question, real: Array | None) -> Array | None:
    """For each real place the token that follows it, if a real one does."""
    if question.token_ids is None or real is None:
        return None
    following = np.full(real.shape, _NO_ANSWER)
    following[:, :-1] = np.where(real[:, 1:], question.token_ids[:, 1:], _NO_ANSWER)
    return np.asarray(following[real])


def _first_choices(rows: Array) -> Array:
    """A row with a NaN or an overflow chooses nothing."""
    return np.where(np.isfinite(rows.max(axis=1)), rows.argmax(axis=1), _NO_ANSWER)


def _log_softmax(rows: Array) -> tuple[Array, Array]:
    """The logarithms of the probabilities, and the probabilities."""
    logs = np.subtract(rows, rows.max(axis=1, keepdims=True), dtype=np.float64)
    probabilities = np.exp(logs)
    sums = probabilities.sum(axis=1, keepdims=True)
    logs -= np.log(sums)
    probabilities /= sums
    return logs, probabilities


def _judge_scores(
    task: ModelTask, answer: SampleAnswer, device: Array, reference: Array, targets: Array | None
) -> Judged:
    ours, theirs = _first_choices(device), _first_choices(reference)
    kl = surprise = reference_surprise = 0.0
    step = max(1, _VALUES_AT_ONCE // reference.shape[1])
    for start in range(0, len(reference), step):
        rows = slice(start, start + step)
        with np.errstate(all="ignore"):
            logs, (true_logs, true) = _log_softmax(device[rows])[0], _log_softmax(reference[rows])
            kl += float(np.sum(true * (true_logs - logs), where=true != 0))
        if targets is not None:
            (known,) = np.nonzero(targets[rows] != _NO_ANSWER)
            surprise -= float(logs[known, targets[rows][known]].sum())
            reference_surprise -= float(true_logs[known, targets[rows][known]].sum())
        for row in np.flatnonzero((ours[rows] != theirs[rows]) | (ours[rows] == _NO_ANSWER)):
            chosen, wanted = int(ours[start + row]), int(theirs[start + row])
            margin = finite(true[row, wanted] - (0 if chosen == _NO_ANSWER else true[row, chosen]))
            place = start + int(row) + (task.kind == "language")
            answer.changes.append(ChangedAnswer(place, _word(task, wanted), _word(task, chosen), margin))
    # Rounding can leave a sum that should be zero just below it.
    kl = abs(kl)
    known_count = 0 if targets is None else int(np.count_nonzero(targets != _NO_ANSWER))
    answer.compared, answer.kl = len(reference), finite(kl / max(len(reference), 1))
    answer.perplexity = _perplexity(surprise, known_count)
    answer.reference_perplexity = _perplexity(reference_surprise, known_count)
    if task.kind == "classifier" and len(reference) == 1:
        answer.label = _word(task, int(theirs[0]))
    return Judged(answer, kl, known_count, surprise, reference_surprise)


def _word(task: ModelTask, choice: int) -> str:
    return "(not finite)" if choice == _NO_ANSWER else task.name_of(choice)


def _judge_labels(task: ModelTask, answer: SampleAnswer, device: Array, reference: Array) -> Judged:
    """The model has made the choice itself, so there are no probabilities."""
    answer.compared, answer.label = len(reference), _word(task, int(reference[0]))
    for place in np.flatnonzero(device != reference).tolist():
        answer.changes.append(
            ChangedAnswer(place, _word(task, int(reference[place])), _word(task, int(device[place])))
        )
    return Judged(answer, kl=np.nan)


def _vectors(output: Array, real: Array | None) -> Array:
    """A text's vector is the mean of its tokens'. Any other output is one vector, whatever its shape."""
    if real is None:
        return np.asarray(output, np.float64).reshape(1, -1)
    texts = [text[kept] for text, kept in zip(output, real, strict=True) if kept.any()]
    return np.stack([text.mean(axis=0, dtype=np.float64).ravel() for text in texts])


def _judge_vectors(answer: SampleAnswer, device: Array, reference: Array) -> Judged:
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(device, axis=1) * np.linalg.norm(reference, axis=1)
        cosines = np.nan_to_num((device * reference).sum(axis=1) / lengths, nan=0, posinf=0, neginf=0)
    # Two vectors of zeros have no direction, but nothing has changed.
    cosines = np.where((device == reference).all(axis=1), 1.0, cosines.clip(-1, 1))
    answer.compared, answer.cosine = len(cosines), float(cosines.mean())
    return Judged(answer, cosines=tuple(cosines.tolist()))
