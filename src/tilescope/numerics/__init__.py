"""Tensix arithmetic on a CPU. docs/precision.md says which parts are bit-exact."""

from tilescope.numerics.api import compare, elementwise, matmul, pack, quantize, vector_unit
from tilescope.numerics.metrics import Errors
from tilescope.numerics.ttnn_api import (
    conv2d,
    layer_norm,
    rms_norm,
    scaled_dot_product_attention,
    softmax,
    typecast,
)

__all__ = [
    "Errors",
    "compare",
    "conv2d",
    "elementwise",
    "layer_norm",
    "matmul",
    "pack",
    "quantize",
    "rms_norm",
    "scaled_dot_product_attention",
    "softmax",
    "typecast",
    "vector_unit",
]
