"""Scaled dot-product attention as ttnn 0.81 computes it, a chunk of keys at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tilescope.chips.formats import TILE
from tilescope.numerics.compute import ComputeCore, scalar
from tilescope.numerics.convert import from_host, masked, packed
from tilescope.numerics.kernels import Floats

_BF16 = "Float16_b"


@dataclass(frozen=True)
class Attention:
    """One call's settings."""

    compute: ComputeCore
    scale: float
    chunk: int
    approximate_exp: bool
    """`compute.approximate` governs only the last reciprocal."""
    waiting_format: str = _BF16
    """That of the scores, their exponentials and the sums of those."""

    @classmethod
    def prefill(cls, compute: ComputeCore, scale: float, chunk: int, exp_approx_mode: bool) -> Attention:
        """The kernel for a 16-bit dest takes the fast exponential whatever the program config says."""
        return cls(compute, scale, chunk, exp_approx_mode or not compute.fp32_dest, compute.dest_format)

    def __call__(
        self, q: Floats, k: Floats, v: Floats, visible: NDArray[np.bool_] | None, mask: Floats | None = None
    ) -> Floats:
        """The contents of dest. `visible` says which keys each query sees, as queries by keys.

        `mask` is added to the scores before they are scaled. The outer axes of `q` are those of the result.
        """
        compute = self.compute
        out = np.zeros((*q.shape[:-1], v.shape[-1]), np.float32)
        sums = np.zeros((*q.shape[:-1], TILE), np.float32)
        maxima = np.full((*q.shape[:-1], 1), -np.inf, np.float32)
        for start in range(0, k.shape[-2], self.chunk):
            keys, rows = slice(start, start + self.chunk), slice(None)
            if visible is not None:
                seeing = np.flatnonzero(visible[:, keys].any(axis=1))
                if not len(seeing):
                    continue
                rows = slice(seeing[0], seeing[-1] + 1)
            scores = compute.matmul(q[..., rows, :], k[..., keys, :].swapaxes(-1, -2))
            if mask is not None:
                scores = compute.add(scores, mask[..., rows if mask.shape[-2] > 1 else slice(None), keys])
            scores = packed(scores, self.waiting_format, in_place=True)
            if visible is not None:
                scores = np.where(visible[rows, keys], scores, np.float32(-np.inf))
            self._add_chunk(scores, v[..., keys, :], *(each[..., rows, :] for each in (out, sums, maxima)))
        total = compute.matmul(sums, np.ones((TILE, 1), np.float32))
        return compute.multiply(out, compute.reciprocal(total))

    def _add_chunk(self, scores: Floats, v: Floats, out: Floats, sums: Floats, maxima: Floats) -> None:
        """Bring the running output, sums and maxima up to date, in place."""
        compute = self.compute
        # The maxima are cut to bf16, also where the scores are wider.
        largest = np.maximum(maxima, masked(scores.max(axis=-1, keepdims=True), 7))
        with np.errstate(over="ignore"):
            exponents = compute.subtract(scores, largest) * np.float32(self.scale)
            fall = compute.subtract(maxima, largest) * scalar(self.scale, truncate=True)
        powers = compute.function("exp", exponents, approximate=self.approximate_exp)
        powers = packed(powers, self.waiting_format, in_place=True)
        correction = packed(compute.function("exp", fall), _BF16)

        # The packer adds the chunk's tiles onto one another, so each row keeps 32 partial sums.
        fresh = np.zeros(sums.shape, np.float32)
        for start in range(0, powers.shape[-1], TILE):
            tile = powers[..., start : start + TILE]
            fresh[..., : tile.shape[-1]] += tile
            fresh = from_host(fresh, self.waiting_format)
        sums[...] = from_host(fresh + compute.multiply(sums, correction), self.waiting_format)
        earlier = packed(compute.multiply(out, correction), _BF16)
        out[...] = from_host(packed(compute.matmul(powers, v), _BF16) + earlier, _BF16)
        maxima[...] = largest


def unscaled(mask: Floats, scale: float) -> Floats:
    """The kernel adds a mask before it scales the scores, so ttnn divides the mask by the scale first."""
    return ComputeCore().on_vector_unit("multiply", mask, scalar(1 / scale))


def visible_keys(
    queries: int, keys: int, *, causal: bool, first: int = 0, window: int | None = None
) -> NDArray[np.bool_] | None:
    """Which keys each query sees, when the first query is at position `first`. None if it sees them all."""
    if not causal and not window:
        return None
    behind = np.arange(first, first + queries)[:, None] - np.arange(keys)
    if not causal and window:
        return np.asarray(abs(behind) <= window // 2)
    return np.asarray((behind >= 0) & (behind < (window or first + queries)))


def by_key_head(x: Floats, key_heads: int) -> Floats:
    """(batch, heads, rows, columns) with the heads that share a key head on an axis of their own."""
    batch, heads, *rest = x.shape
    return x.reshape(batch, key_heads, -1, *rest) if heads > 1 else x[:, :, None]
