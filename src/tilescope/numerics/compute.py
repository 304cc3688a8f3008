"""The steps of which TT-NN's compute kernels are made, under one compute kernel config."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tilescope.numerics.binary import combine
from tilescope.numerics.convert import from_host, masked, packed, unpacked
from tilescope.numerics.dest import Dest
from tilescope.numerics.kernels import Floats
from tilescope.numerics.matrix import Blocks, exact_matmul
from tilescope.numerics.vector import apply_function

_ON_FLOATS = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}
VECTOR_OPERATIONS = tuple(_ON_FLOATS)


def scalar(value: float, data_format: str = "Float16_b", *, truncate: bool = False) -> Floats:
    """A number that the host puts into a tile. Some ops round it and others keep its upper half."""
    with np.errstate(over="ignore"):
        number = np.full((1, 1), value, np.float32)
    return masked(number, 7) if truncate and data_format != "Float32" else from_host(number, data_format)


def typecast(x: Floats, data_format: str) -> Floats:
    """`ttnn.typecast` between floating-point formats."""
    if data_format == "Float16_b":
        return from_host(x, data_format)
    return packed(x, data_format, precise=data_format == "Bfp8_b")


@dataclass(frozen=True)
class ComputeCore:
    """Each step returns the contents of dest. Between steps a kernel keeps its values in dest's format."""

    phases: int = 4
    fp32_dest: bool = False
    approximate: bool = False
    arch: str = "wormhole_b0"

    @property
    def dest_format(self) -> str:
        return "Float32" if self.fp32_dest else "Float16_b"

    @cached_property
    def _mode(self) -> Dest:
        return Dest.of(self.dest_format, arch=self.arch)

    def unpack(self, x: Floats, data_format: str) -> Floats:
        return unpacked(x, data_format, self.dest_format)

    def add(self, first: Floats, second: Floats) -> Floats:
        return combine("add", first, second, self._mode, self.phases)

    def subtract(self, first: Floats, second: Floats) -> Floats:
        return combine("subtract", first, second, self._mode, self.phases)

    def multiply(self, first: Floats, second: Floats) -> Floats:
        return combine("multiply", first, second, self._mode, self.phases)

    def matmul(self, in0: Floats, in1: Floats, blocks: Blocks | None = None) -> Floats:
        return exact_matmul(in0, in1, self._mode, self.phases, blocks)

    def linear(self, in0: Floats, in1: Floats, bias: Floats | None, blocks: Blocks) -> Floats:
        """A matmul with a fused bias, which is added after the whole sum has passed through L1."""
        if bias is None:
            return self.matmul(in0, in1, blocks)
        through_l1 = Blocks(blocks.tiles, blocks.data_format, blocks.l1_accumulate, all_through_l1=True)
        total = packed(self.matmul(in0, in1, through_l1), blocks.data_format, in_place=True)
        return self.add(total, bias)

    def row_sum(self, x: Floats, scale: float = 1.0) -> Floats:
        """The sum along the last axis, which the matrix unit takes as a product with a constant."""
        column = np.full((x.shape[-1], 1), scale, np.float32)
        return self.matmul(x.reshape(-1, len(column)), column).reshape(*x.shape[:-1], 1)

    def column_sum(self, x: Floats, scale: float = 1.0) -> Floats:
        """The sum along the last axis but one. Here the values take the multiplier's narrow side."""
        return self.matmul(np.full((1, x.shape[-2]), scale, np.float32), x)

    def function(self, name: str, x: Floats, *, approximate: bool = False) -> Floats:
        return apply_function(name, x, self.dest_format, approximate=approximate, arch=self.arch)

    def reciprocal(self, x: Floats) -> Floats:
        """The reciprocal inside a larger kernel. Its approximate form is stored without rounding."""
        if not self.approximate:
            return self.function("reciprocal", x)
        return self.stored(apply_function("reciprocal", x, "Float32", approximate=True, arch=self.arch))

    def stored(self, result: Floats) -> Floats:
        """A result that the vector unit writes to dest without rounding it first."""
        return result if self.fp32_dest else masked(result, 7)

    def on_vector_unit(self, operation: str, first: Floats, second: Floats) -> Floats:
        """One of `VECTOR_OPERATIONS` in float32, then rounded to the nearest even value of dest."""
        with np.errstate(all="ignore"):
            result = np.asarray(_ON_FLOATS[operation](first, second))
        if self.fp32_dest:
            return result
        if operation == "multiply" and np.isnan(result).any():
            # The bf16 kernel makes zero of every product with zero, as the matrix unit does.
            result = np.where((first == 0) | (second == 0), np.float32(0), result)
        return packed(from_host(result, "Float16_b"), "Float16_b", in_place=True)
