"""One tensor against its reference, in figures and in words."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilescope.accuracy.file import Figures
from tilescope.numerics.metrics import Errors, allowed_rel_rms, measure
from tilescope.wording import count


class Score(NamedTuple):
    errors: Errors
    wrong_labels: str = ""
    """For indices and booleans, how many are wrong, in words."""

    @property
    def figures(self) -> Figures:
        errors = self.errors
        rel_rms = errors.rel_rms if math.isfinite(errors.rel_rms) else None
        return Figures(errors.pcc, rel_rms, errors.gain, errors.non_finite, errors.masked)

    def __str__(self) -> str:
        errors = self.figures
        if self.wrong_labels:
            pcc = "" if errors.pcc is None else f", PCC {errors.pcc:.6f} as one-hot vectors"
            return self.wrong_labels + pcc
        words = ["no PCC (the reference does not vary)" if errors.pcc is None else f"PCC {errors.pcc:.6f}"]
        if errors.rel_rms is not None:
            words.append(f"relative RMS error {100 * errors.rel_rms:.3g}%")
        if errors.gain is not None:
            words.append(f"gain {errors.gain:.3f}")
        if errors.non_finite:
            words.append(count(errors.non_finite, "non-finite value"))
        return ", ".join(words)

    def requirement(self, min_pcc: float) -> str:
        """What the tensor needs in order to pass."""
        if self.errors.pcc is not None:
            return f"a PCC of {min_pcc:g}" + ("" if self.wrong_labels else " and finite values")
        allowed = allowed_rel_rms(min_pcc)
        if self.wrong_labels:
            return f"at most {50 * allowed**2:.2g}% of them wrong"
        return f"a relative RMS error of at most {100 * allowed:.3g}% and finite values"


def score_values(device: NDArray[Any], reference: NDArray[Any]) -> Score:
    return Score(measure(np.asarray(device, np.float32), np.asarray(reference, np.float32)))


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
