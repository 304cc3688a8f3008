"""Errors of indices and booleans, such as an argmax. Label 8 is no nearer to 7 than label 900 is."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from tilescope.golden.ir.graph import Array
from tilescope.numerics.metrics import Errors, measure


def measure_labels(device: Array, reference: Array) -> Errors:
    """The figures of the labels as one-hot vectors, whose PCC is known as the Matthews correlation."""
    ones = np.ones(reference.shape, np.float32)
    # A wrong one-hot vector is out by one in two places.
    errors = measure(ones + np.float32(math.sqrt(2)) * (device != reference), ones)
    return replace(errors, pcc=_matthews(device.ravel(), reference.ravel()), gain=None)


def _matthews(device: Array, reference: Array) -> float | None:
    labels, codes = np.unique(np.concatenate([device, reference]), return_inverse=True)
    ours, theirs = (np.bincount(half, minlength=len(labels)) for half in np.split(codes, 2))
    pairs = reference.size**2
    spread, true_spread = pairs - int(ours @ ours), pairs - int(theirs @ theirs)
    if not true_spread:
        return None
    joint = int(np.count_nonzero(device == reference)) * reference.size - int(ours @ theirs)
    return joint / math.sqrt(spread * true_spread) if spread else 0.0
