"""Whether a matmul's packer adds each partial result into L1, which saves reloading it into dest."""

from __future__ import annotations

from tilescope.golden.ir.kinds import KINDS
from tilescope.netlist import Op


def accumulates_in_l1(op: Op) -> bool:
    """For a chip that can. It is decided after balancing, so no estimate depends on it."""
    usable = ("Float32",) if op.acc_df == "Float32" else ("Float16_b", "Float32")
    if op.m_k <= 1 or not KINDS[op.type].is_product or op.intermed_df not in usable:
        return False
    relu = bool(op.attributes.get("relu_en"))
    # In a shared buffer the packer's ReLU would clip the partial sums.
    return not relu if op.intermed_df == op.out_df else op.m_k > 2 or relu
