"""Matrix products."""

from __future__ import annotations

import math

from tilescope.golden.lowering.attention import grouped_product
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.rules import Call, NoDeviceForm, lowers
from tilescope.golden.lowering.values import OnnxValue


@lowers(MatMul="matmul")
def _matmul(b: Builder, call: Call) -> OnnxValue:
    left, right = call.operands
    left = left.reshape((1, *left.shape)) if left.rank == 1 else left
    right = right.reshape((*right.shape, 1)) if right.rank == 1 else right
    return (grouped_product(b, left, right) or b.matmul(left, right)).reshape(call.shape)


@lowers(Gemm="matmul")
def _gemm(b: Builder, call: Call) -> OnnxValue:
    left, right = (
        call[at].permute((1, 0)) if call.attrs.get(f"trans{side}") else call[at]
        for at, side in enumerate("AB")
    )
    alpha, beta = call.attrs.get("alpha", 1.0), call.attrs.get("beta", 1.0)
    result = b.matmul(left, right)
    if alpha != 1:
        result = b.elementwise("multiply", result, alpha)
    if call.optional(2) is None or beta == 0:
        return result
    return b.elementwise("add", result, call[2] if beta == 1 else b.elementwise("multiply", call[2], beta))


@lowers(Einsum="matmul")
def _einsum(b: Builder, call: Call) -> OnnxValue:
    """Only the equations that are one batched matmul."""
    terms, arrow, result = call.attrs["equation"].replace(" ", "").partition("->")
    left, _, right = terms.partition(",")
    letters = left + right + result
    is_plain = all(len(set(term)) == len(term) for term in (left, right)) and letters.isalpha()
    if not (arrow and right and is_plain) or any(letters.count(letter) < 2 for letter in letters):
        raise NoDeviceForm
    sizes = dict(zip(left + right, call[0].shape + call[1].shape, strict=True))
    if tuple(sizes[letter] for letter in left) != call[0].shape:
        raise NoDeviceForm
    batch = [letter for letter in result if letter in left and letter in right]
    rows, cols = (
        [letter for letter in own if letter not in other] for own, other in ((left, right), (right, left))
    )
    inner = [letter for letter in left if letter not in result]

    def grouped(value: OnnxValue, term: str, *groups: list[str]) -> OnnxValue:
        moved = value.permute([term.index(letter) for group in groups for letter in group])
        return moved.reshape([math.prod(sizes[letter] for letter in group) for group in groups])

    product = b.matmul(
        grouped(call[0], left, batch, rows, inner), grouped(call[1], right, batch, inner, cols)
    )
    order = batch + rows + cols
    product = product.reshape([sizes[letter] for letter in order])
    return product.permute([order.index(letter) for letter in result])
