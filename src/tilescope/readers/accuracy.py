"""The golden device's accuracy.json: error by op, by core and by tile."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tilescope.accuracy.file import MARK, METRICS, VERSION, Footprint, decode_tiles
from tilescope.errors import InputError
from tilescope.io.text import read_text
from tilescope.model.report import CORE_COLUMNS, Figure, Reader, ReadOptions, Report

__all__ = ["READER", "Accuracy", "TileErrors"]

_MAX_BYTES = 256 * 2**20
_COLUMNS = [*METRICS, "masked", *(f"{metric}_alone" for metric in METRICS)]


@dataclass(frozen=True)
class Accuracy:
    """How the verification stands."""

    numerics: str
    """exact, preview, or float32 where the formats were ignored."""
    min_pcc: float
    first_divergence: str | None
    """The first op whose accumulated error misses `min_pcc` or that has a non-finite value."""
    verified: int
    total: int
    complete: bool
    """Whether the op-alone figures are in too, if they were asked for."""


@dataclass(frozen=True, eq=False)
class TileErrors:
    energies: Mapping[str, NDArray[np.float64]]

    def for_op(self, name: str) -> NDArray[np.float64] | None:
        """Relative RMS error by tile row and column, over all of Z. Infinite where a value is not finite."""
        return _relative(self.energies[name]) if name in self.energies else None


def _relative(energy: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(energy[0] == 0, 0.0, np.sqrt(energy[0] / energy[1]))


def _core_rows(name: str, energy: NDArray[np.float64], at: Footprint) -> Iterator[tuple[Any, ...]]:
    down, across = (at.slice_rows, at.grid_rows, at.block_rows), (at.slice_cols, at.grid_cols, at.block_cols)
    padded = np.zeros((2, down[0] * down[1] * down[2], across[0] * across[1] * across[2]))
    padded[:, : energy.shape[1], : energy.shape[2]] = energy
    errors = _relative(padded.reshape(2, *down, *across).sum(axis=(1, 3, 4, 6)))
    for y, row in enumerate((errors.T if at.transposed else errors).tolist(), at.y):
        for x, error in enumerate(row, at.x):
            yield 0, at.epoch, x, y, name, error


def _report(document: dict[str, Any]) -> Report:
    rows = document["ops"]
    energies = {row["name"]: decode_tiles(row) for row in rows}
    ops = pd.DataFrame(rows, columns=["name", *_COLUMNS]).astype(dict.fromkeys(_COLUMNS, float))
    cores = [
        core
        for row in rows
        if row.get("footprint")
        for core in _core_rows(row["name"], energies[row["name"]], Footprint(*row["footprint"]))
    ]
    figures = {
        key: Figure(label, float(document["output"][key]), "simulated", better=better)
        for key, label, better in _FIGURES
        if document["output"].get(key) is not None
    }
    return Report(
        ops=ops,
        cores=pd.DataFrame(cores, columns=[*CORE_COLUMNS, "rel_rms"]),
        figures=figures,
        basis=dict.fromkeys(_COLUMNS, "simulated"),
        findings=[str(text) for text in document["findings"]],
        notes=[str(text) for text in document["notes"]],
        parts=[TileErrors(energies), Accuracy(**document["progress"])],
    )


_FIGURES: tuple[tuple[str, str, Any], ...] = (
    ("pcc", "PCC", "higher"),
    ("rel_rms", "Relative RMS error", "lower"),
    ("gain", "Gain", None),
)


def _read(paths: Sequence[Path], _: ReadOptions) -> Report:
    path = paths[0]
    try:
        document = json.loads(read_text(path, max_bytes=_MAX_BYTES))
        if document[MARK] != VERSION:
            problem = f"has format {document[MARK]!r}, and this Tilescope reads {VERSION}. Upgrade Tilescope."
            raise InputError(problem, path=path)
        report = _report(document)
    except (ValueError, LookupError, TypeError, AttributeError, MemoryError) as error:
        problem = f"is cut short or damaged ({type(error).__name__}: {error}). Compile the model again."
        raise InputError(problem, path=path, line=getattr(error, "lineno", None)) from None
    report.sources = [path]
    report.warnings = [
        f"{other} is from another compile and was left out. Open it apart." for other in paths[1:]
    ]
    return report


READER = Reader("the golden device's accuracy.json", lambda head, _: f'"{MARK}"' in head[:200], _read)
