"""An ONNX tensor during lowering: the output of a node, or a constant, seen through a layout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilescope.golden.ir.graph import Array, Dims
from tilescope.golden.lowering.layouts import Layout, find_tms


@dataclass(frozen=True, eq=False)
class OnnxValue:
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

    def through(self, layout: Layout) -> OnnxValue:
        return replace(self, layout=layout)

    def reshape(self, shape: Sequence[int]) -> OnnxValue:
        return self.through(self.layout.reshape(shape))

    def permute(self, order: Sequence[int]) -> OnnxValue:
        return self.through(self.layout.permute(order))

    @property
    def is_stored_channels_last(self) -> bool:
        """True of what a convolution gives: a row for each pixel."""
        if self.rank < 4 or not any(step.kind == "permute" for step in self.layout.steps):
            return False
        return find_tms(self.by_pixel().layout) is not None

    def by_pixel(self) -> OnnxValue:
        moved = self.permute([0, *range(2, self.rank), 1])
        return moved.reshape((self.shape[0], math.prod(self.shape[2:]), self.shape[1]))

    def as_image(self, pixels: Sequence[int]) -> OnnxValue:
        """The inverse of `by_pixel`."""
        image = self.reshape((self.shape[0], *pixels, self.shape[-1]))
        return image.permute([0, image.rank - 1, *range(1, image.rank - 1)])


def constant(values: Array | float, name: str = "") -> OnnxValue:
    array = np.asarray(values)
    return OnnxValue(name, Layout(array.shape), array)
