"""The peak rates that utilisation is measured against, and which chip a capture came from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tilescope.chips.formats import FIDELITY_PHASES
from tilescope.errors import InputError


@dataclass(frozen=True)
class Peaks:
    name: str
    title: str
    family: str
    rows: int
    cols: int
    clock_ghz: float
    dram_gb_per_s: float
    dram_sharded_cores: int
    core_tflops: Mapping[str, float]
    """By math fidelity."""


def _blackhole(name: str, title: str, grid: tuple[int, int], ghz: float, dram: float, banks: int) -> Peaks:
    tflops = {fidelity: 4.096 * ghz / phases for fidelity, phases in FIDELITY_PHASES.items()}
    return Peaks(name, title, "blackhole", *grid, ghz, dram, banks, tflops)


# Tenstorrent publishes Wormhole's rates for a card of 72 cores.
_WORMHOLE_TFLOPS = {"LoFi": 262 / 72, "HiFi2": 148 / 72, "HiFi3": 74 / 72 * 4 / 3, "HiFi4": 74 / 72}

PEAKS = {
    peaks.name: peaks
    for peaks in (
        Peaks("wormhole", "Wormhole", "wormhole_b0", 8, 8, 1.0, 288, 12, _WORMHOLE_TFLOPS),
        _blackhole("blackhole", "Blackhole P150", (10, 11), 1.35, 512, 8),
        _blackhole("p100", "Blackhole P100", (10, 11), 1.35, 448, 7),
        _blackhole("bh20", "20-core Blackhole", (4, 5), 1.35, 512, 8),
        _blackhole("n1", "N1", (4, 5), 0.65, 120, 8),
    )
}
_ALIASES = {"wormhole_b0": "wormhole", "p150": "blackhole"}
_GRAYSKULL = Peaks("grayskull", "Grayskull", "grayskull", 9, 12, 1.2, math.nan, 8, {})


def _named(name: str) -> Peaks | None:
    return PEAKS.get(_ALIASES.get(name.lower(), name.lower()))


def chosen_peaks(name: str) -> Peaks:
    if (peaks := _named(name)) is None:
        raise InputError(f"There is no architecture {name!r}. Choose from {', '.join([*PEAKS, *_ALIASES])}.")
    return peaks


def detected_peaks(stated: str | None, clock_ghz: float, most_cores: float) -> tuple[Peaks, str] | None:
    """The chip that the file points to, and the evidence in words. Its rates are unknown if unpublished."""
    by_clock = [p for p in (*PEAKS.values(), _GRAYSKULL) if abs(clock_ghz / p.clock_ghz - 1) < 0.03]
    if stated is not None:
        unknown = replace(_GRAYSKULL, name=stated, title=stated, family=stated.lower(), clock_ghz=clock_ghz)
        named = _named(stated) or unknown
        peaks = next((p for p in by_clock if p.family == named.family and p.name == "n1"), named)
        evidence = f"the file says {stated}"
    elif by_clock:
        peaks, evidence = by_clock[0], f"its clock runs at {clock_ghz:.2f} GHz"
    else:
        return None
    if peaks.name == "blackhole" and most_cores == 20:
        return PEAKS["bh20"], f"{evidence}, and no op has more than 20 cores"
    return peaks, evidence
