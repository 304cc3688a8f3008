"""The values that stand behind ttnn's tensors.

A `Shadow` belongs to a buffer, and has a `Content` for each chip. A `Slot` is one tensor's view of it. None
of them holds a ttnn tensor, since that would keep the tensor's L1 from being freed.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilescope.shadow.call import INTEGER_TYPES, Chip, Unmodelled, Values
from tilescope.shadow.source_lines import Stack

Shape = tuple[int, ...]
_value_ids = itertools.count()


class UnknownInput(Exception):
    """Values were asked of a tensor that has none, because of the op with this index."""

    def __init__(self, index: int):
        self.index = index


def implausible(dtype: str) -> float:
    """What stands for a value that is not known: NaN, or an integer type's extreme."""
    if dtype not in INTEGER_TYPES:
        return math.nan
    limits = np.iinfo(dtype)
    return limits.min or limits.max


def array_type(dtype: str) -> type:
    return np.int64 if dtype in INTEGER_TYPES else np.float32


def filled(shape: Shape, dtype: str, value: float | None = None) -> Values:
    return np.full(shape, implausible(dtype) if value is None else value, array_type(dtype))


def corner(shape: Shape) -> tuple[slice, ...]:
    return tuple(map(slice, shape))


def padded(values: Values, padded_shape: Shape, padding: float) -> Values:
    if values.size == math.prod(padded_shape):
        return values.reshape(padded_shape)
    values = values.reshape((1,) * (len(padded_shape) - values.ndim) + values.shape)
    whole = np.full(padded_shape, padding, values.dtype)
    whole[corner(values.shape)] = values
    return whole


@dataclass(eq=False)
class Content:
    """One chip's values. The two arrays are one object while they are equal, and None where not computed."""

    device: Values | None = None
    reference: Values | None = None
    padded_shape: Shape = ()
    device_note: Any = None
    reference_note: Any = None
    unknown_from: int | None = None
    padding: float | None = None
    """What the rest of the last tiles holds, if that is known."""
    private: bool = False
    """Nothing else uses these arrays, so a part of them may be overwritten."""


@dataclass(eq=False)
class Buffer:
    id: int
    type: str
    address: int
    bank_bytes: int
    cores: Sequence[Sequence[int]] | None = None
    last_use: int | None = None
    freed: bool = False

    def overlaps(self, other: Buffer) -> bool:
        ends = self.address + self.bank_bytes, other.address + other.bank_bytes
        if self.type != other.type or max(self.address, other.address) >= min(ends):
            return False
        return other.is_on(self.cores)

    def is_on(self, cores: Sequence[Sequence[int]] | None) -> bool:
        """Whether it takes room on any core of these ranges. None stands for all cores."""
        if self.cores is None or cores is None:
            return True
        return any(
            max(one[0], two[0]) <= min(one[2], two[2]) and max(one[1], two[1]) <= min(one[3], two[3])
            for one, two in itertools.product(self.cores, cores)
        )


@dataclass(eq=False)
class Shadow:
    chips: dict[Chip, Content] = field(default_factory=dict)
    """A chip is missing while nothing has been written there."""
    buffer: Buffer | None = None
    loaded_at: Stack | None = None
    """Where it came from the host, if its values have only been moved since."""
    overridden: bool = False
    """An override changed these values, so the program alone would not have made them."""
    converted: dict[str, Shadow] = field(default_factory=dict)
    """The same weight in other types, for overrides."""
    value_ids: dict[Shape, int] = field(default_factory=dict)

    def changed(self) -> None:
        self.value_ids = {}
        self.converted = {}
        self.loaded_at = None


@dataclass(eq=False)
class Slot:
    shadow: Shadow
    facts: dict[str, Any]
    """As `describe.tensor` gives them."""
    chips: tuple[Chip, ...]

    @property
    def shape(self) -> Shape:
        return tuple(self.facts["shape"])

    @property
    def dtype(self) -> str:
        return str(self.facts["dtype"])

    @property
    def on_device(self) -> bool:
        return self.facts["memory"] is not None

    @property
    def value_id(self) -> int | None:
        ids = self.shadow.value_ids
        return ids.get(self.shape, next(iter(ids.values()), None))

    def new_value_id(self) -> int:
        self.shadow.value_ids[self.shape] = next(_value_ids)
        return self.shadow.value_ids[self.shape]

    @property
    def unknown_from(self) -> int | None:
        found = (self.shadow.chips[chip].unknown_from for chip in self.chips if chip in self.shadow.chips)
        return next((index for index in found if index is not None), None)

    def mark_unknown(self, index: int) -> None:
        self.shadow.changed()
        self.shadow.chips.update(dict.fromkeys(self.chips, Content(unknown_from=index)))

    def values(self, chip: Chip, *, reference: bool = False) -> Values:
        content = self.shadow.chips.get(chip)
        if content is None:
            return filled(self.shape, self.dtype)
        if content.unknown_from is not None:
            raise UnknownInput(content.unknown_from)
        stored = content.reference if reference else content.device
        if stored is None:
            raise Unmodelled("it reads a tensor that ttnn prepared for another op, in an order of its own")
        shape = self.shape
        if stored.size == math.prod(shape):
            return stored if stored.shape == shape else stored.reshape(shape)
        # This view shows more or less of the tiles' padding than the one that was written.
        padding = implausible(self.dtype) if content.padding is None else content.padding
        padded_shape = self.facts["padded_shape"]
        whole = padded(stored, content.padded_shape, padding)
        if whole.size != math.prod(padded_shape):
            raise Unmodelled(f"it views a buffer of shape {content.padded_shape} as {padded_shape}")
        ones = (1,) * (len(padded_shape) - len(shape))
        return whole.reshape(padded_shape)[corner(ones + shape)].reshape(shape)

    def spread_over(self, chips: tuple[Chip, ...]) -> Slot:
        """A host tensor's shards as ttnn deals them to these chips: one each, or the only one to all."""
        contents = [self.shadow.chips[chip] for chip in self.chips]
        dealt = dict(zip(chips, contents * len(chips) if len(contents) == 1 else contents, strict=False))
        shadow = Shadow(dealt, overridden=self.shadow.overridden, value_ids=self.shadow.value_ids)
        return Slot(shadow, self.facts, tuple(dealt))
