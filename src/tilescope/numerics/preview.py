"""The preview's matmul: one float32 GEMM on the operand bits that the fidelity uses.

It is close for a Float32 dest. It cannot show the rounding of a 16-bit dest, which dominates a long K. HiFi3
is taken as HiFi4, 0.01% away.

BLAS rearranges its operands on every call, which for a batch of 128 rows costs nearly as much as the product.
So weights that are kept are rearranged once, into `panels`, and have a GEMM kernel of their own.
"""

from __future__ import annotations

import numpy as np

from tilescope.numerics.convert import masked
from tilescope.numerics.kernels import Floats, as_stack, in_parallel, kernel, shares
from tilescope.numerics.lanes import FLOATS, LANES, Code, Stack, Variable
from tilescope.numerics.machine_code import HAS_AVX512

ROWS, PANEL = (8, 2 * LANES) if HAS_AVX512 else (6, LANES)
"""The block of sums that stays in registers."""
PRODUCTS_PER_THREAD = 8_000_000


def used_bits(in1: Floats, phases: int) -> Floats:
    return masked(in1, 4) if phases == 1 else in1


def _left(in0: Floats, phases: int) -> Floats:
    return masked(in0, 6) if phases <= 2 else in0


@np.errstate(all="ignore")
def preview_matmul(in0: Floats, in1: Floats, phases: int) -> Floats:
    if 0 in in1.strides[-2:]:  # NumPy would leave BLAS for a loop of its own.
        in1 = np.ascontiguousarray(in1)
    return np.asarray(np.matmul(_left(in0, phases), used_bits(in1, phases)))


def panels(weights: Floats, phases: int) -> Floats:
    """A K x N matrix cut into strips of columns, each contiguous, and starting on a cache line."""
    inner, cols = weights.shape
    padded = np.pad(used_bits(weights, phases), ((0, 0), (0, -cols % PANEL)))
    memory = np.empty(padded.size + LANES, np.float32)
    strips = memory[-memory.ctypes.data % 64 // 4 :][: padded.size].reshape(-1, inner, PANEL)
    strips[...] = padded.reshape(inner, -1, PANEL).swapaxes(0, 1)
    return strips


def _gemm(code: Code, in0: Stack, strips: Stack, out: Stack) -> None:
    vectors = range(0, PANEL, LANES)
    with code.loop(out.depth) as z, code.loop(strips.depth) as strip, code.loop(out.rows, ROWS) as top:
        rows = [(top + i).min(out.rows - 1) for i in range(ROWS)]  # Past the end, the last row again.
        sums = [[Variable(code.constant(0, FLOATS)) for _ in vectors] for _ in rows]
        with code.loop(in0.cols) as k:
            # Spread over 128 rows, this fetches the whole of the next strip from main memory.
            strips.at(strip + 1, 0, ((top * in0.cols + k * ROWS) * PANEL) >> 7).prefetch()
            weights = [strips.at(strip, k, col).load().real for col in vectors]
            for row, totals in zip(rows, sums, strict=True):
                value = in0.at(z, row, k).splat().real
                for total, weight in zip(totals, weights, strict=True):
                    total.value = value.times_plus(weight, total.value)
        for row, totals in zip(rows, sums, strict=True):
            for col, total in zip(vectors, totals, strict=True):
                first = strip * PANEL + col
                out.at(z, row, first).store(total.value, out.cols - first)


def preview_by_panels(in0: Floats, strips: Floats, cols: int, phases: int) -> Floats:
    """`preview_matmul` of a stack with the `panels` of a matrix that has `cols` columns."""
    left = as_stack(_left(in0, phases))
    out = np.empty((*left.shape[:2], cols), np.float32)

    def work(share: slice) -> None:
        kernel(_gemm)((left, strips[share], out[:, :, share.start * PANEL : share.stop * PANEL]))

    in_parallel(work, shares(len(strips), 1, left.size * cols // PRODUCTS_PER_THREAD))
    return out
