"""A model's graph at one stage of a compile. Loading this loads no pandas."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec


class GraphOp(msgspec.Struct, array_like=True, frozen=True):
    """What is not known, or not yet decided, is None. stages.json holds the fields in this order."""

    key: str
    type: str
    inputs: tuple[str, ...] = ()
    """The keys of the ops that it reads. Weights and the model's inputs are left out."""
    shape: tuple[int, ...] | None = None
    module: str = ""
    origin: tuple[str, ...] = ()
    """The framework's ops that it came from."""
    parts: tuple[str, ...] = ()
    host: bool = False
    epilogue: str | None = None
    """The steps that were merged into its end, such as a bias."""
    out_format: str | None = None
    weight_format: str | None = None
    fidelity: str | None = None
    grid: str | None = None
    epoch: int | None = None
    source: str = ""
    """`file.py:line`, in a program."""
    other_name: str = ""
    """What it is called, where that is not its key."""

    @property
    def name(self) -> str:
        return self.other_name or self.key


@dataclass(frozen=True)
class Stages:
    """The part of a report that holds the graph after each stage. The files are read only when asked."""

    read: Callable[[], Mapping[str, Sequence[GraphOp]]]
    """By the stage's name, in order. It raises InputError for a damaged file."""
    model: str = ""
    """The graph's name, where the files may be of several."""
    placing_stage: str = ""
    """A last stage that is not in the files, since its graph is the report's own."""


def epilogue_of(attributes: Mapping[str, Any]) -> str:
    """From an op's attributes, as a netlist spells them."""
    steps = attributes.get("bias") and "bias", attributes.get("sfpu_op"), attributes.get("relu_en") and "relu"
    return ", ".join(str(step) for step in steps if step)
