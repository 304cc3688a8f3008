"""Every kind of device op: what it computes, and how the passes and the balancer treat it.

Any op may end in a ReLU (`relu_en`), capped at `relu_threshold` if `relu_mode` is max. Other attributes, such
as `approximate_mode` and `u_kt`, have their netlist meaning. In device arithmetic, a kind that `numerics` has
no model of is computed in float32 and rounded to dest.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilescope.chips.formats import TILE
from tilescope.chips.op_types import DEPTHWISE, FUSED_OP, MATMUL, SPARSE_MATMUL
from tilescope.netlist.picker import NOTHING, Picker

Array = NDArray[Any]
Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class OpKind:
    compute: Callable[..., Array] | None
    """In float32, from the op's attributes and then its operands. A fused op runs its parts instead."""
    is_product: bool = False
    """It multiplies (Z, R, K) by (Z, K, C), and adds up K block by block."""
    uses_fidelity: bool = False
    takes_relu: bool = False
    """A ReLU that follows it is folded into it."""
    can_round_stochastically: bool = False
    can_approximate: bool = False
    can_fuse: bool = True


def gelu(x: Array) -> Array:
    """x times the normal distribution function, by Abramowitz and Stegun 7.1.26 (within 1.5e-7)."""
    distance = np.abs(x) * np.float32(math.sqrt(0.5))
    t = 1 / (1 + 0.3275911 * distance)
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    tail = 0.5 * series * np.exp(-distance * distance)
    return np.asarray(x * np.where(x < 0, tail, 1 - tail))


def _matmul(attrs: Attributes, left: Array, right: Array, bias: Array | None = None) -> Array:
    """With the attribute `bias` there is a third operand. With `sfpu_op`, a gelu follows."""
    # BLAS cannot take a stride of zero within a matrix.
    result = left @ (np.ascontiguousarray(right) if 0 in right.strides[1:] else right)
    if bias is not None:
        result += bias
    return gelu(result) if attrs.get("sfpu_op") else result


def whole_tiles(array: Array, axis: int) -> Array:
    """Padded with zeros along one axis."""
    missing = -array.shape[axis] % TILE
    return np.pad(array, [(0, missing * (each == axis)) for each in range(3)]) if missing else array


def picked(picker: Picker, x: Array) -> Array:
    sources = picker.sources[: picker.rows]
    result = np.take(x, sources, axis=1)
    result[:, sources == NOTHING] = 0
    return result


def _sparse_matmul(attrs: Attributes, scales: Array, x: Array, indices: Array) -> Array:
    """The attribute `picker` says which row of `x` each row of the result is."""
    result = picked(attrs["picker"], x)
    return result if attrs["picker"].scales is None else result * scales


def by_column_tile(product: Callable[[Array, Array], Array], patches: Array, weights: Array) -> Array:
    """A depthwise op is one product for each column of tiles, over that column of every tap."""
    (images, rows, _), (_, depth, cols) = patches.shape, weights.shape
    columns = math.ceil(cols / TILE)
    left = whole_tiles(patches, 2).reshape(images * rows, -1, columns, TILE).transpose(2, 0, 1, 3)
    right = whole_tiles(weights[:1], 2).reshape(depth, columns, TILE).swapaxes(0, 1)
    result = product(left.reshape(columns, images * rows, depth), np.ascontiguousarray(right))
    return np.ascontiguousarray(result.swapaxes(0, 1).reshape(images, rows, -1)[:, :, :cols])


def _depthwise(attrs: Attributes, patches: Array, weights: Array, bias: Array | None = None) -> Array:
    result = by_column_tile(np.matmul, patches, weights)
    return result if bias is None else result + bias


def _reduce(attrs: Attributes, x: Array) -> Array:
    """The maximum along `dim`, or of each run of `z` matrices. Sums are matmuls with a constant."""
    if "z" in attrs:
        return np.asarray(x.reshape(-1, attrs["z"], *x.shape[1:]).max(axis=1))
    return np.asarray(x.max(axis="zrc".index(attrs["dim"]), keepdims=True))


def _splice(attrs: Attributes, *operands: Array) -> Array:
    """Join the `spans` of the operands, each a start and a stop in values, along `dim`."""
    axis, spans = "zrc".index(attrs["dim"]), zip(operands, attrs["spans"], strict=True)
    return np.concatenate([array[(slice(None),) * axis + (slice(*span),)] for array, span in spans], axis)


def _unary(function: Callable[[Array], Array]) -> OpKind:
    return OpKind(lambda _, x: function(x))


def _binary(function: Callable[[Array, Array], Array]) -> OpKind:
    return OpKind(lambda _, x, y: function(x, y), takes_relu=True, can_round_stochastically=True)


KINDS = {
    MATMUL: OpKind(
        _matmul,
        is_product=True,
        uses_fidelity=True,
        takes_relu=True,
        can_round_stochastically=True,
        can_fuse=False,
    ),
    DEPTHWISE: OpKind(_depthwise, is_product=True, uses_fidelity=True, takes_relu=True, can_fuse=False),
    SPARSE_MATMUL: OpKind(_sparse_matmul, uses_fidelity=True, can_fuse=False),
    "add": _binary(np.add),
    "subtract": _binary(np.subtract),
    "multiply": replace(_binary(np.multiply), uses_fidelity=True),
    "maximum": _binary(np.maximum),
    "nop": _unary(lambda x: x),
    "exp": replace(_unary(np.exp), can_approximate=True),
    "reciprocal": replace(_unary(np.reciprocal), can_approximate=True),
    "log": _unary(np.log),
    "sqrt": _unary(np.sqrt),
    "sigmoid": _unary(lambda x: 1 / (1 + np.exp(-x))),
    "tanh": _unary(np.tanh),
    "gelu": _unary(gelu),
    "sine": _unary(np.sin),
    "cosine": _unary(np.cos),
    "abs": _unary(np.abs),
    "lrelu": OpKind(lambda attrs, x: np.where(x < 0, x * np.float32(attrs["slope"]), x)),
    "power": OpKind(lambda attrs, x: np.asarray(math.prod([x] * attrs["exp"]))),
    "reduce": OpKind(_reduce, can_fuse=False),
    "splice": OpKind(_splice, can_fuse=False),
    FUSED_OP: OpKind(None),
}
"""By netlist type."""
