"""The netlist's names for the op types that code in several packages treats specially."""

MATMUL = "matmul"
DEPTHWISE = "depthwise"
FUSED_OP = "fused_op"
SPARSE_MATMUL = "sparse_matmul"
"""Only in the golden device's graph. A netlist has a matmul with the attribute `identity`."""
