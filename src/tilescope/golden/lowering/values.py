"""An ONNX tensor during lowering: the output of a node, or a constant, seen through a layout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilescope.golden.graph import Array
from tilescope.golden.inputs import Dims
from tilescope.golden.lowering.layouts import Layout


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    """The node that holds it, or a constant's name in the model. "" for a constant that lowering made."""
    layout: Layout
    data: Array | None = None

    @property
    def shape(self) -> Dims:
        return self.layout.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def array(self) -> Array:
        assert self.data is not None
        return self.layout.apply(self.data)

    def through(self, layout: Layout) -> Value:
        return replace(self, layout=layout)

    def reshape(self, shape: Sequence[int]) -> Value:
        return self.through(self.layout.reshape(shape))

    def permute(self, order: Sequence[int]) -> Value:
        return self.through(self.layout.permute(order))

    def channels_last(self) -> Value:
        return self.permute([0, *range(2, self.rank), 1])

    def channels_first(self) -> Value:
        return self.permute([0, self.rank - 1, *range(1, self.rank - 1)])

    @property
    def is_stored_channels_last(self) -> bool:
        """True of what a convolution gives: a row for each pixel."""
        if self.rank < 4 or not any(step.kind == "permute" for step in self.layout.steps):
            return False
        return all(step.kind == "reshape" for step in self.channels_last().layout.steps)


def constant(values: Array | float, name: str = "") -> Value:
    array = np.asarray(values)
    return Value(name, Layout(array.shape), array)
