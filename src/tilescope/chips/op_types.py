"""The netlist's names for the op types that code in several packages treats specially."""

MATMUL = "matmul"
DEPTHWISE = "depthwise"
FUSED_OP = "fused_op"
