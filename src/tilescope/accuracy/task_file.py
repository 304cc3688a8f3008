"""A run's figures in the terms of its task, and answers.json, which holds what the model said of each sample.

The answers quote the user's inputs. They have a file of their own, so that a bundle can leave them out.
"""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any, Literal

import msgspec

from tilescope.io.files import write_atomic
from tilescope.io.stored import StoredFormat

FILE_NAME = "answers.json"
VERSION_KEY = "tilescope_answers"

Kind = Literal["language", "tokens", "classifier", "embedding"]
"""A next token at each place of a text; a label at each place; one label for the sample; or a vector."""


class TaskScores(msgspec.Struct, frozen=True, omit_defaults=True):
    """The device's answers against float32's. A figure that does not apply, or is infinite, is None."""

    kind: Kind
    samples: int
    compared: int
    """How many answers there are, which is one for each token, label or vector."""
    changed: int | None = None
    """Of the answers, those whose first choice differs."""
    kl: float | None = None
    """KL(float32 ‖ device) in nats, the mean over the answers."""
    perplexity: float | None = None
    reference_perplexity: float | None = None
    cosine: float | None = None
    """The mean over the vectors."""
    lowest_cosine: float | None = None
    flipped: tuple[int, ...] = ()
    """The samples in which an answer changed, counted from 1."""

    @property
    def agreement(self) -> float | None:
        return None if self.changed is None else 1 - self.changed / max(self.compared, 1)

    def headline(self) -> dict[str, float]:
        keys = "agreement", "kl", "perplexity", "reference_perplexity", "cosine"
        return {key: value for key in keys if (value := getattr(self, key)) is not None}

    def to_json(self) -> dict[str, Any]:
        """Every task has an `agreement` here. That of vectors is their cosine."""
        agreement = max(self.cosine or 0.0, 0.0) if self.agreement is None else self.agreement
        flipped = {} if self.changed is None else {"flipped": self.flipped}
        return {**msgspec.to_builtins(self), "agreement": agreement, **flipped}


class ChangedAnswer(msgspec.Struct, frozen=True):
    """An answer whose first choice on the device is not that of float32."""

    place: int
    """The token that it is about, counted from 0. A language model gives it after the tokens before that."""
    reference: str
    device: str
    margin: float | None = None
    """How much likelier float32 finds its own choice than the device's, as a difference of probabilities."""


class SampleAnswer(msgspec.Struct, omit_defaults=True):
    """What one sample gave."""

    sample: int
    title: str = ""
    """Its line of text or its file's name."""
    pieces: list[str] = []
    """Its text, cut into its tokens."""
    compared: int = 1
    changes: list[ChangedAnswer] = []
    label: str = ""
    """A classifier's first choice in float32."""
    kl: float | None = None
    perplexity: float | None = None
    reference_perplexity: float | None = None
    cosine: float | None = None


class Answers(msgspec.Struct, tag_field=VERSION_KEY, tag=1):
    kind: Kind
    samples: list[SampleAnswer]

    def write(self, folder: Path) -> None:
        write_atomic(folder / FILE_NAME, json.dumps(msgspec.to_builtins(self)) + "\n")


FORMAT = StoredFormat(
    Answers, "a whole answers.json", "Compile the model again.", version_key=VERSION_KEY, max_bytes=2**28
)


def finite(value: float) -> float | None:
    """JSON has no infinity."""
    return float(value) if math.isfinite(value) else None
