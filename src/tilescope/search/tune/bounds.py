"""Bounds on the figures of a model's task, which a tune holds beside its PCC floor."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tilescope import wording
from tilescope.errors import InputError


class BoundUse(NamedTuple):
    """One bound, and how a run stands against it."""

    figure: str
    words: str
    share: float
    """Of the loss that the bound allows. Above 1 it is missed."""


def share_used(loss: float, allowed: float) -> float:
    """A figure that is missing or not finite has a loss of NaN."""
    if math.isnan(loss):
        return math.inf
    if allowed <= 0:
        return 0.0 if loss <= allowed else 2 + loss - allowed
    # 19 of 20 must hold a floor of 0.95, though neither is exact in binary.
    return round(loss / allowed, 12)


@dataclass(frozen=True)
class TaskBounds:
    min_agreement: float | None = None
    max_kl: float | None = None
    max_perplexity_rise: float | None = None
    min_cosine: float | None = None

    def __post_init__(self) -> None:
        for floor in (self.min_agreement, self.min_cosine):
            if floor is not None and not 0 <= floor <= 1:
                raise InputError(
                    f"A floor on agreement or cosine lies between 0 and 1, not at {floor}. Try 0.95."
                )
        for bound in (self.max_kl, self.max_perplexity_rise):
            if bound is not None and not bound >= 0:
                raise InputError(f"A bound on KL or on the rise of perplexity cannot be {bound}. Try 0.02.")

    def uses(self, figures: Mapping[str, float]) -> Iterator[BoundUse]:
        def figure(key: str) -> float:
            return figures.get(key, math.nan)

        # The agreement of embeddings is their cosine.
        agreeing = "cosine" if "cosine" in figures else "agreement"
        for key, floor in ((agreeing, self.min_agreement), ("cosine", self.min_cosine)):
            if floor is not None:
                yield BoundUse(key, f"{key} of at least {floor:g}", share_used(1 - figure(key), 1 - floor))
        if self.max_kl is not None:
            yield BoundUse("kl", f"KL of at most {self.max_kl:g}", share_used(figure("kl"), self.max_kl))
        if (rise := self.max_perplexity_rise) is not None:
            risen = figure("perplexity") / figure("reference_perplexity") - 1
            yield BoundUse(
                "perplexity",
                f"a rise in perplexity of at most {wording.percent(rise)}",
                share_used(risen, rise),
            )

    def check_apply(self, figures: Mapping[str, float]) -> None:
        """`figures` are those of a run whose accuracy was checked."""
        present = [key for key in ("agreement", "kl", "perplexity", "cosine") if key in figures]
        if "reference_perplexity" in figures:  # The device's figures may be missing only for being infinite.
            present = ["agreement", "kl", "perplexity"]
        for use in self.uses(figures):
            if use.figure not in present:
                remedy = (
                    f"Its task has {wording.listing(present)}."
                    if present
                    else "Give a model real inputs, with Text (text=), Images (images=) or Inputs (inputs=)."
                )
                raise InputError(f"The run has no {use.figure} to hold to a bound. {remedy}")
