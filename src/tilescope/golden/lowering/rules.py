"""The table of ONNX ops that have a device form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilescope.golden.ir.graph import Dims
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.values import OnnxValue


class NoDeviceForm(Exception):
    """This use of an op has none, so it runs on the host."""


@dataclass(frozen=True)
class Call:
    """One ONNX node, with its operands."""

    type: str
    values: Sequence[OnnxValue | None]
    attrs: dict[str, Any]
    outputs: tuple[str, ...]
    shape: Dims
    """Of the first output."""

    def __getitem__(self, index: int) -> OnnxValue:
        value = self.optional(index)
        assert value is not None
        return value

    def optional(self, index: int) -> OnnxValue | None:
        return self.values[index] if index < len(self.values) else None

    @property
    def operands(self) -> list[OnnxValue]:
        return [value for value in self.values if value is not None]

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """What old opsets give as an attribute and new ones as an input, which must then be constant."""
        value = self.optional(index)
        if value is None:
            return self.attrs.get(name, default)
        if not value.is_constant:
            raise NoDeviceForm
        return value.array.tolist()


Lower = Callable[[Builder, Call], OnnxValue | Sequence[OnnxValue]]


@dataclass(frozen=True)
class LoweringRule:
    original_type: str
    """PyBuda's name for the op."""
    lower: Lower
    moves_only: bool = False
    """It computes nothing, so it serves for integers too."""


RULES: dict[str, LoweringRule] = {}


def lowers(*, moves_only: bool = False, **original_types: str) -> Callable[[Lower], Lower]:
    """Register a function for ONNX op types, each given with PyBuda's name for it."""

    def register(lower: Lower) -> Lower:
        RULES.update({op: LoweringRule(name, lower, moves_only) for op, name in original_types.items()})
        return lower

    return register
