"""The kernel that runs each op."""

from __future__ import annotations

from tilescope.chips.op_types import DEPTHWISE, FUSED_OP, MATMUL, SPARSE_MATMUL
from tilescope.golden.balancer.convolution_kernels import Depthwise, MaximumOfTaps, SparseMatmul
from tilescope.golden.balancer.kernels import FusedKernel, Matmul, OpKernel, Reduce, Splice
from tilescope.golden.balancer.work import Work
from tilescope.golden.ir.graph import Node

_ELEMENTWISE, _MAXIMUM_OF_TAPS = OpKernel(), MaximumOfTaps()
KERNELS: dict[str, OpKernel] = {
    MATMUL: Matmul(),
    SPARSE_MATMUL: SparseMatmul(),
    DEPTHWISE: Depthwise(),
    "reduce": Reduce(),
    "splice": Splice(),
    FUSED_OP: FusedKernel(),
}


def kernel_of(op: Work | Node) -> OpKernel:
    if op.type == "reduce" and "z" in dict(op.attributes if isinstance(op, Work) else op.attrs):
        return _MAXIMUM_OF_TAPS
    return KERNELS.get(op.type, _ELEMENTWISE)
