"""The format of accuracy.json. It is apart from its reader, so that writing it loads no pandas."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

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


def worst(figures: Iterable[Figures]) -> Figures:
    """Those with the lowest PCC. Where there is no PCC, or it is a tie, those with the largest error."""

    def rank(each: Figures) -> tuple[float, float]:
        pcc = math.inf if each.pcc is None else each.pcc
        return pcc, -math.inf if each.rel_rms is None else -each.rel_rms

    return min(figures, key=rank, default=Figures())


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
    """By sample: with the error of earlier ops included, and for the op alone on reference inputs."""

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
