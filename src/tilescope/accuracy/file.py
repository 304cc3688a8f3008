"""The format of accuracy.json. It is apart from its reader, so that writing it loads no pandas."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from tilescope.accuracy.task_file import TaskScores
from tilescope.io.files import write_atomic
from tilescope.io.stored import StoredFormat

FILE_NAME = "accuracy.json"
VERSION_KEY = "tilescope_accuracy"
FIRST_SAMPLE = "1"

_Cores = Annotated[int, msgspec.Meta(ge=1, le=1024)]
_Tiles = Annotated[int, msgspec.Meta(ge=1, le=2**31)]


class Figures(msgspec.Struct, frozen=True):
    """One tensor against its reference, as in `numerics.Errors`. None stands for undefined or infinite."""

    pcc: float | None = None
    rel_rms: float | None = None
    gain: float | None = None
    non_finite: int = 0
    masked: int = 0
    judged_pcc: float | None = None
    """What was held to the floor, where that is not `pcc`."""

    @property
    def standing(self) -> float:
        held = self.pcc if self.judged_pcc is None else self.judged_pcc
        return math.inf if held is None else held


def worst(figures: Iterable[Figures]) -> Figures:
    """Those that stand lowest, of those that have a PCC. In a tie, those with the largest error."""

    def rank(each: Figures) -> tuple[bool, float, float]:
        return each.pcc is None, each.standing, -math.inf if each.rel_rms is None else -each.rel_rms

    candidates = list(figures)
    chosen = min(candidates, key=rank, default=Figures())
    lowest = min((each.standing for each in candidates), default=math.inf)
    return msgspec.structs.replace(chosen, judged_pcc=lowest) if lowest < chosen.standing else chosen


def over_samples(figures: Collection[Figures]) -> Figures:
    """The worst, with the non-finite and masked values of all."""
    return msgspec.structs.replace(
        worst(figures),
        non_finite=sum(each.non_finite for each in figures),
        masked=sum(each.masked for each in figures),
    )


class Footprint(NamedTuple):
    """Where an op lies, which says what core makes each of its tiles."""

    epoch: int
    x: int
    y: int
    grid_rows: _Cores
    grid_cols: _Cores
    """How the output is divided. A transposed op covers as many rows of cores as it has columns here."""
    transposed: bool
    slice_rows: int
    slice_cols: int
    """T-streaming cuts the output into these slices, and the grid divides each."""
    block_rows: _Tiles
    block_cols: _Tiles
    """The tiles that one core makes of one slice, padding included."""
    chips: tuple[int, ...] = (0,)


class OpScores(msgspec.Struct):
    name: str
    tiles: tuple[int, int]
    energy: bytes
    """For each tile, sums of squares over all samples: of the error, and then of the reference."""
    footprint: Footprint | None = None
    accumulated: dict[str, Figures] = {}
    alone: dict[str, Figures] = {}
    """With the error of earlier ops included, and for the op alone on reference inputs.

    They are by sample. So that the file does not grow with the samples, the worst one stands for all.
    """

    def __post_init__(self) -> None:
        self.tile_energy()  # It raises if the bytes are not those of so many tiles.

    def tile_energy(self) -> NDArray[np.float64]:
        return np.frombuffer(self.energy, "<f8").reshape(2, *self.tiles)


class Accuracy(msgspec.Struct, frozen=True):
    """How the scoring stands."""

    numerics: str
    """exact, preview, or float32 where the formats were ignored."""
    min_pcc: float
    first_divergence: str | None
    """The first op whose accumulated error misses `min_pcc` or that has a non-finite value."""
    verified: int
    total: int
    complete: bool
    """Whether the op-alone figures are in too, if they were asked for."""


class AccuracyFile(msgspec.Struct, tag_field=VERSION_KEY, tag=2):
    progress: Accuracy
    findings: list[str]
    notes: list[str]
    outputs: dict[str, Figures]
    """The worst output of each sample whose outputs are all scored."""
    ops: list[OpScores]
    task: TaskScores | None = None

    def headline(self) -> dict[str, float]:
        """A run's figures of accuracy, by their keys in `schema.FIGURES`."""
        output = worst(self.outputs.values())
        found = {key: getattr(output, key) for key in ("pcc", "judged_pcc", "rel_rms", "gain")}
        found |= self.task.headline() if self.task else {}
        return {key: value for key, value in found.items() if value is not None}

    def write(self, folder: Path) -> None:
        write_atomic(folder / FILE_NAME, json.dumps(msgspec.to_builtins(self)) + "\n")


class _Format1(msgspec.Struct, tag_field=VERSION_KEY, tag=1):
    """It held one sample. An op's figures lay beside its name, with `_alone` after those of the op alone."""

    progress: Accuracy
    findings: list[str]
    notes: list[str]
    output: Figures
    ops: list[dict[str, Any]]


_FORMAT: StoredFormat[AccuracyFile | _Format1] = StoredFormat(
    AccuracyFile | _Format1,  # type: ignore[arg-type]
    "a whole accuracy.json",
    "Compile the model again.",
    newest=2,
    version_key=VERSION_KEY,
    max_bytes=2**28,
)


def read_accuracy(path: Path) -> AccuracyFile:
    stored = _FORMAT.read(path)
    if isinstance(stored, AccuracyFile):
        return stored
    try:
        ops = msgspec.convert([_in_format_2(row) for row in stored.ops], list[OpScores])
    except msgspec.ValidationError as error:
        raise _FORMAT.refusal(path, error) from None
    return AccuracyFile(stored.progress, stored.findings, stored.notes, {FIRST_SAMPLE: stored.output}, ops)


def _in_format_2(row: dict[str, Any]) -> dict[str, Any]:
    alone = {key.removesuffix("_alone"): value for key, value in row.items() if key.endswith("_alone")}
    return row | {"accumulated": {FIRST_SAMPLE: row}, "alone": {FIRST_SAMPLE: alone} if alone else {}}
