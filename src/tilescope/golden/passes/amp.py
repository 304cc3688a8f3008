"""Automatic mixed precision: PyBuda's recipes, as lists of rules in which the later wins."""

from __future__ import annotations

from dataclasses import dataclass

from tilescope.chips.op_types import FUSED_OP, MATMUL, SPARSE_MATMUL
from tilescope.golden.ir.graph import Node

_ANY = frozenset({"input", "parameter", "constant", "op", "host"})
_STORED = frozenset({"input", "parameter", "constant"})


@dataclass(frozen=True)
class AmpRule:
    """None leaves a setting as it is."""

    op_type: str
    out: str | None = None
    intermed: str | None = None
    acc: str | None = None
    fidelity: str | None = None
    in_format: str | None = None
    """It becomes the producer's output format, for all of that producer's consumers."""
    operands: slice | None = None
    kinds: frozenset[str] = _ANY
    name_part: str = ""

    def matches(self, node: Node) -> bool:
        return self.op_type in (node.type, node.original_type) and self.name_part in node.name


def _all_in(op_type: str, data_format: str, operands: slice | None = None, name_part: str = "") -> AmpRule:
    return AmpRule(
        op_type, data_format, data_format, data_format, None, data_format, operands, name_part=name_part
    )


RECIPES = {
    1: (
        _all_in("softmax", "Float16_b"),
        _all_in("layernorm", "Float16_b"),
        AmpRule(MATMUL, "Bfp8_b", "Bfp8_b", "Float16_b", "HiFi2", "Bfp8_b", slice(1, 3), _STORED),
        AmpRule(SPARSE_MATMUL, fidelity="HiFi2"),
        _all_in(FUSED_OP, "Float16_b", slice(None)),
    ),
    2: (
        AmpRule(MATMUL, "Bfp8", "Float16", "Float16", None, "Bfp8", slice(3)),
        _all_in(MATMUL, "Float16", slice(3), name_part="brcst"),
        _all_in(MATMUL, "Float16", name_part="softmax"),
        _all_in(MATMUL, "Float16", name_part="layernorm"),
        _all_in("multiply", "Float16", name_part="softmax"),
        AmpRule("gelu", intermed="Bfp8"),
        _all_in(FUSED_OP, "Float16", slice(3)),
    ),
}
"""By level. PyBuda's rule for buffer ops is left out: this graph has none."""

LIGHT = {1: ("Bfp8_b", "HiFi2"), 2: ("Bfp4_b", "HiFi2"), 3: ("Bfp4_b", "LoFi")}
"""The weights' format, in the family of the activations, and every matmul's fidelity."""
