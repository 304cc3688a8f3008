"""Tensix arithmetic on a CPU. docs/precision.md says which parts are bit-exact."""

from tilescope.numerics.api import compare, elementwise, matmul, pack, quantize, vector_unit
from tilescope.numerics.metrics import Errors

__all__ = ["Errors", "compare", "elementwise", "matmul", "pack", "quantize", "vector_unit"]
