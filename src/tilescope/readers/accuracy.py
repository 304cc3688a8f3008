"""Read accuracy.json: error by op, by core and by tile."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import asdict
from numpy.typing import NDArray

from tilescope.accuracy.file import (
    VERSION_KEY,
    AccuracyFile,
    Figures,
    Footprint,
    OpScores,
    over_samples,
    read_accuracy,
)
from tilescope.model.report import CORE_COLUMNS, Figure, Reader, ReadOptions, Report
from tilescope.model.status import Basis

HEADLINES = dict.fromkeys(("pcc", "rel_rms", "gain"), Basis.SIMULATED)
BLIND = "blind to scale and offset, so the error is judged"
_METRICS = ("pcc", "rel_rms", "gain", "non_finite")
_COLUMNS = [*_METRICS, "masked", *(f"{metric}_alone" for metric in _METRICS)]
_SEVERAL_SAMPLES = (
    "The headline and each op's figures are those of its worst sample. Non-finite and masked values, and the "
    "errors of tiles and cores, are taken over all samples."
)


@dataclass(frozen=True, eq=False)
class TileErrors:
    energies: Mapping[str, NDArray[np.float64]]

    def for_op(self, name: str) -> NDArray[np.float64] | None:
        """Relative RMS error by tile row and column, over all of Z. Infinite where a value is not finite."""
        return _relative(self.energies[name]) if name in self.energies else None


def headlines(source: object, bases: Mapping[str, Basis]) -> dict[str, Figure]:
    """Each figure with the value of the attribute of its name, unless that is None."""
    values = {key: value for key in bases if (value := getattr(source, key)) is not None}
    return {key: Figure.declared(key, float(value), bases[key]) for key, value in values.items()}


def left_out(others: Sequence[Path]) -> list[str]:
    return [f"{other} is of another compile and was left out. Open it on its own." for other in others]


def _relative(energy: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(energy[0] == 0, 0.0, np.sqrt(energy[0] / energy[1]))


def _core_rows(op: OpScores, at: Footprint) -> Iterator[tuple[Any, ...]]:
    # The blocks of an axis go to its cores in turn, starting over with each slice.
    energy, by_core = op.tile_energy(), np.zeros((2, at.grid_rows, at.grid_cols))
    core_rows = np.arange(energy.shape[1]) // at.block_rows % at.grid_rows
    core_cols = np.arange(energy.shape[2]) // at.block_cols % at.grid_cols
    np.add.at(by_core, np.ix_(np.arange(2), core_rows, core_cols), energy)
    errors = _relative(by_core)
    for y, row in enumerate((errors.T if at.transposed else errors).tolist(), at.y):
        for x, error in enumerate(row, at.x):
            for chip in at.chips:
                yield chip, at.epoch, x, y, op.name, error


def _over_samples(samples: Collection[Figures], suffix: str = "") -> dict[str, Any]:
    row = asdict(over_samples(samples))
    return {metric + suffix: value for metric, value in row.items()} if samples else {}


def _figures(stored: AccuracyFile) -> dict[str, Figure]:
    figures = {key: Figure.declared(key, value, Basis.SIMULATED) for key, value in stored.headline().items()}
    if "reference_perplexity" in figures:
        figures["reference_perplexity"] = replace(figures["reference_perplexity"], basis=Basis.MEASURED)
    if figures.keys() >= {"pcc", "judged_pcc"}:
        figures["pcc"] = replace(figures["pcc"], checked=BLIND)
    return figures


def _read(paths: Sequence[Path], _: ReadOptions) -> Report:
    stored = read_accuracy(paths[0])
    rows = [
        {"name": op.name}
        | _over_samples(op.accumulated.values())
        | _over_samples(op.alone.values(), "_alone")
        for op in stored.ops
    ]
    cores = [core for op in stored.ops if op.footprint for core in _core_rows(op, op.footprint)]
    report = Report(
        ops=pd.DataFrame(rows, columns=["name", *_COLUMNS]).astype(dict.fromkeys(_COLUMNS, float)),
        cores=pd.DataFrame(cores, columns=[*CORE_COLUMNS, "rel_rms"]),
        figures=_figures(stored),
        basis=dict.fromkeys(_COLUMNS, Basis.SIMULATED),
        findings=stored.findings,
        notes=stored.notes,
        warnings=left_out(paths[1:]),
        parts=[TileErrors({op.name: op.tile_energy() for op in stored.ops}), stored.progress],
        sources=[paths[0]],
    )
    if stored.task:
        report.parts.append(stored.task)
    if len(stored.outputs) > 1:
        report.notes.append(_SEVERAL_SAMPLES)
        samples = [{"sample": name, **asdict(figures)} for name, figures in stored.outputs.items()]
        report.tables["Samples"] = pd.DataFrame(samples)
    return report


READER = Reader("the golden device's accuracy.json", lambda head, _: f'"{VERSION_KEY}"' in head[:200], _read)
