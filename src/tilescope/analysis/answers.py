"""What became of a model's answers, in words, and its texts with the changed tokens marked."""

from __future__ import annotations

from typing import NamedTuple

from tilescope import wording
from tilescope.accuracy.task_file import ChangedAnswer, SampleAnswer, TaskScores

_COMPARED = {"language": "next token", "tokens": "token label", "classifier": "answer"}


class Piece(NamedTuple):
    text: str
    change: ChangedAnswer | None


def verdict(task: TaskScores) -> str:
    samples = wording.count(task.samples, "sample")
    if task.changed is None:
        mean, lowest = (wording.pcc(value or 0) for value in (task.cosine, task.lowest_cosine))
        if task.compared == 1:
            return f"The embedding has a cosine of {mean} with that of float32."
        return f"Over {samples}, the mean cosine with float32's embeddings is {mean}, the lowest {lowest}."
    compared = wording.count(task.compared, _COMPARED[task.kind])
    verb = "agrees" if task.compared == 1 else "agree"
    over = "" if task.compared == task.samples else f", over {samples}"
    share = wording.share(task.agreement or 0)
    words = f"{task.compared - task.changed:,} of {compared} {verb} with float32 ({share}){over}."
    if task.reference_perplexity:
        before = wording.number(task.reference_perplexity)
        if task.perplexity is None:
            return f"{words} Perplexity goes from {before} to a value that is not finite."
        rise = f"{task.perplexity / task.reference_perplexity - 1:+,.1%}".replace("-", "−")
        words += f" Perplexity goes from {before} to {wording.number(task.perplexity)} ({rise})."
    return words


def marked(answer: SampleAnswer) -> list[Piece]:
    """Its text, with each changed token as a piece of its own. The token after the last has no text."""
    changes = {change.place: change for change in answer.changes}
    pieces: list[Piece] = []
    for place, text in enumerate([*answer.pieces, ""]):
        change = changes.get(place)
        if change is None and pieces and pieces[-1].change is None:
            pieces[-1] = Piece(pieces[-1].text + text, None)
        elif change or text:
            pieces.append(Piece(text, change))
    return pieces


def swap(change: ChangedAnswer) -> str:
    """Such as `cat → dog`. Marks and white space are quoted, and so are words that differ only in that."""
    words = change.reference, change.device
    is_plain = words[0].strip() != words[1].strip()
    return " → ".join(
        word.strip() if is_plain and any(map(str.isalnum, word)) else repr(word) for word in words
    )


def worst_first(answers: list[SampleAnswer]) -> list[SampleAnswer]:
    """Of samples that have one answer each: those that flipped, and then by how far they moved."""
    return sorted(answers, key=lambda each: (not each.changes, each.cosine or 0, -(each.kl or 0)))
