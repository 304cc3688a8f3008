"""One tensor against its reference, in figures and in words."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilescope.accuracy.file import Figures
from tilescope.chips.formats import TILE
from tilescope.numerics.metrics import FEW_VALUES, Errors, allowed_rel_rms, measure
from tilescope.wording import count


class Real(NamedTuple):
    """The part of a stack of matrices that is not padding: by matrix, which rows and which columns."""

    rows: NDArray[np.bool_]
    cols: NDArray[np.bool_]

    def corner(self) -> tuple[slice, slice, slice] | None:
        """The part as slices, if it is the same top left corner of every matrix."""
        sizes = [int(kept[0].sum()) for kept in self]
        if all(
            (kept == (np.arange(kept.shape[1]) < size)).all() for kept, size in zip(self, sizes, strict=True)
        ):
            return slice(None), slice(sizes[0]), slice(sizes[1])
        return None


class Score(NamedTuple):
    errors: Errors
    wrong_labels: str = ""
    """For indices and booleans, how many are wrong, in words."""

    @property
    def figures(self) -> Figures:
        errors = self.errors
        rel_rms = errors.rel_rms if math.isfinite(errors.rel_rms) else None
        judged_pcc = errors.judged_pcc if errors.is_judged_by_error else None
        return Figures(errors.pcc, rel_rms, errors.gain, errors.non_finite, errors.masked, judged_pcc)

    @property
    def blind_spot(self) -> str:
        """Why the PCC, though there is one, is not enough to judge by. Empty if it is."""
        errors = self.errors
        if errors.pcc is None or self.wrong_labels:
            return ""
        if errors.count < FEW_VALUES:
            return f"PCC is not informative over only {count(errors.count, 'value')}"
        if errors.judged_pcc < errors.pcc:
            return "PCC is not informative, since it cannot see a wrong scale or offset"
        return ""

    def __str__(self) -> str:
        errors = self.figures
        if self.wrong_labels:
            pcc = "" if errors.pcc is None else f", PCC {errors.pcc:.6f} as one-hot vectors"
            return self.wrong_labels + pcc
        why_none = "it is a single value" if self.errors.count == 1 else "the reference does not vary"
        words = [f"no PCC ({why_none})" if errors.pcc is None else f"PCC {errors.pcc:.6f}"]
        if errors.rel_rms is not None:
            words.append(f"relative RMS error {100 * errors.rel_rms:.3g}%")
        if errors.gain is not None:
            words.append(f"gain {errors.gain:.3f}")
        if errors.non_finite:
            words.append(count(errors.non_finite, "non-finite value"))
        return ", ".join(words)

    def requirement(self, min_pcc: float) -> str:
        """What the tensor needs in order to pass."""
        errors, allowed = self.errors, allowed_rel_rms(min_pcc)
        misses_on_pcc = errors.pcc is not None and errors.count > 2 and errors.pcc < min_pcc
        if misses_on_pcc or self.figures.judged_pcc is None:
            return f"a PCC of {min_pcc:g}" + ("" if self.wrong_labels else " and finite values")
        if self.wrong_labels:
            return f"at most {50 * allowed**2:.2g}% of them wrong"
        return f"a relative RMS error of at most {100 * allowed:.3g}% and finite values"


def score_values(device: NDArray[Any], reference: NDArray[Any]) -> Score:
    return Score(measure(np.asarray(device, np.float32), np.asarray(reference, np.float32)))


def score_part(
    score: Callable[[NDArray[Any], NDArray[Any]], Score],
    device: NDArray[Any],
    reference: NDArray[Any],
    real: Real | None,
) -> Score:
    """Leave padding out of a `score`. The tiles keep their places, and those of padding have no error."""
    if real is None:
        return score(device, reference)
    if corner := real.corner():
        found = score(device[corner], reference[corner])
        tiles = np.zeros((2, *(-(-size // TILE) for size in reference.shape[1:])))
        _, rows, cols = found.errors.tile_energy.shape
        tiles[:, :rows, :cols] = found.errors.tile_energy
    else:
        kept = real.rows[:, :, None] & real.cols[:, None, :]
        found = score(device[kept], reference[kept])
        tiles = score(np.where(kept, device, 0), np.where(kept, reference, 0)).errors.tile_energy
    return found._replace(errors=replace(found.errors, tile_energy=tiles))


def score_labels(device: NDArray[Any], reference: NDArray[Any]) -> Score:
    """Label 8 is no nearer to 7 than label 900 is, so indices and booleans are scored as one-hot vectors.

    Their PCC is known as the Matthews correlation.
    """
    ones, wrong = np.ones(reference.shape, np.float32), device != reference
    # A wrong one-hot vector is out by one in two places.
    errors = measure(ones + np.float32(math.sqrt(2)) * wrong, ones)
    errors = replace(errors, pcc=_matthews(device.ravel(), reference.ravel()), gain=None)
    return Score(errors, f"{np.count_nonzero(wrong):,} of {count(reference.size, 'label')} wrong")


def _matthews(device: NDArray[Any], reference: NDArray[Any]) -> float | None:
    labels, codes = np.unique(np.concatenate([device, reference]), return_inverse=True)
    ours, theirs = (np.bincount(half, minlength=len(labels)) for half in np.split(codes, 2))
    pairs = reference.size**2
    spread, true_spread = pairs - int(ours @ ours), pairs - int(theirs @ theirs)
    if not true_spread:
        return None
    joint = int(np.count_nonzero(device == reference)) * reference.size - int(ours @ theirs)
    return joint / math.sqrt(spread * true_spread) if spread else 0.0
