"""How much multiplying a call does, and how large its weight is. These are counts, and no time."""

from __future__ import annotations

import math

from tilescope.chips.formats import FIDELITY_PHASES, FORMATS, TILE, format_name
from tilescope.readers.program.records import FormRecord

_MATMULS = ("matmul", "linear", "minimal_matmul", "addmm")
_CONVOLUTIONS = ("conv1d", "conv2d", "conv_transpose2d")


def inner_size(form: FormRecord) -> int | None:
    """The number of products behind each value of a matmul, a convolution or attention's scores."""
    op = form.op.rpartition(".")[2]
    if len(form.inputs) < 2 or not form.inputs[0].shape:
        return None
    if op in _MATMULS:
        shape = form.inputs[1 if op == "addmm" else 0].shape
        return shape[-2] if form.arguments.get("transpose_a") and len(shape) > 1 else next(reversed(shape), 1)
    if op in _CONVOLUTIONS:
        kernel, channels = form.arguments.get("kernel_size"), form.arguments.get("in_channels")
        sizes = [*(kernel if isinstance(kernel, list) else [kernel]), channels]
        return math.prod(sizes) if all(isinstance(size, int) for size in sizes) else None  # type: ignore[arg-type]
    return form.inputs[0].shape[-1] if "scaled_dot_product_attention" in op else None


def tile_products(form: FormRecord) -> int | None:
    """Products of two tiles. Attention is counted without what a mask lets it skip."""
    inner = inner_size(form)
    if inner is None or not form.outputs or len(shape := form.outputs[0].shape) < 1:
        return None
    *batch, rows, cols = (1, *shape)
    if "attention" in form.op:
        keys = (1, 1, *form.inputs[1].shape)[-2]
        return math.prod(batch) * _tiles(rows) * _tiles(keys) * (_tiles(inner) + _tiles(cols))
    return math.prod(batch) * _tiles(rows) * _tiles(cols) * _tiles(inner)


def math_phases(form: FormRecord) -> int | None:
    products, fidelity = tile_products(form), form.compute and form.compute.fidelity
    return products * FIDELITY_PHASES[fidelity] if products and fidelity in FIDELITY_PHASES else None


def weight_bytes(form: FormRecord) -> int | None:
    stored = FORMATS.get(format_name(form.weight.dtype)) if form.weight else None
    return round(form.weight.elements * stored.metal_tile_bytes / TILE**2) if form.weight and stored else None


def _tiles(size: int) -> int:
    return math.ceil(size / TILE)
