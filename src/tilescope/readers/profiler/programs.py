"""What a row says about an op apart from its timing. A capture repeats a few of these many times."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import cached_property

from tilescope.chips.formats import FORMATS, TILE
from tilescope.readers.l1 import parse_cores, rectangle

_BLOCK_FLOATS = {"BFLOAT8_B": FORMATS["Bfp8_b"], "BFLOAT4_B": FORMATS["Bfp4_b"]}
_CORE = r"(?:\(x=(\d\d?)[;,] ?y=(\d\d?)\)|(\d\d?)-(\d\d?))"
_GRID_SIZE = re.compile(rf"(?:grid_size|user_core_coord)(?:=|': '){_CORE}")
_MAX_GRID_SIDE = 32


@dataclass(frozen=True)
class ProfiledTensor:
    padded: tuple[float, ...] = (math.nan,) * 4
    """W, Z, Y, X. An unknown size is NaN, so that whatever is computed from it is unknown too."""
    logical: tuple[float, ...] = (math.nan,) * 4
    layout: str | None = None
    dtype: str | None = None
    memory: str | None = None
    """Such as DEV_0_DRAM_INTERLEAVED."""

    @property
    def shape(self) -> tuple[int, ...] | None:
        return None if math.isnan(sum(self.logical)) else tuple(map(int, self.logical))

    @property
    def placement(self) -> str | None:
        """Such as L1_HEIGHT_SHARDED. The chip number in `memory` need not be the op's, so it is left out."""
        return self.memory and re.sub(r"^DEV_\d+_", "", self.memory)

    @property
    def in_dram(self) -> bool:
        return "DRAM" in (self.memory or "")

    def element_bytes(self, *, exponents: bool) -> float:
        if exponents and self.dtype in _BLOCK_FLOATS:
            return _BLOCK_FLOATS[self.dtype].metal_tile_bytes / TILE**2
        bits = re.search(r"\d{1,3}", self.dtype or "")
        return int(bits[0]) / 8 if bits else 4


@dataclass(frozen=True)
class Program:
    code: str
    attributes: str
    fidelity: str | None
    cores: float
    available_cores: float
    inputs: tuple[ProfiledTensor, ...]
    output: ProfiledTensor

    def input(self, index: int) -> ProfiledTensor:
        return self.inputs[index] if index < len(self.inputs) else ProfiledTensor()

    @property
    def is_matmul(self) -> bool:
        return "Matmul" in self.code

    @property
    def is_sparse(self) -> bool:
        return "SparseMatmul" in self.code

    @property
    def is_conv(self) -> bool:
        return "Conv2d" in self.code or "OptimizedConvNew" in self.code

    @property
    def is_dram_sharded(self) -> bool:
        return "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig" in self.attributes

    def attribute(self, name: str, value: str = r"\w+") -> str | None:
        """The text of `name=value` or `'name': 'value'`, at any depth."""
        found = re.search(rf"(?<!\w){name}(?:=|': ')({value})", self.attributes)
        return found[1] if found else None

    def number(self, name: str) -> int | None:
        text = self.attribute(name, r"\d{1,15}")
        return None if text is None else int(text)

    def flag(self, name: str) -> bool | None:
        return {"true": True, "1": True, "false": False, "0": False}.get(self.attribute(name) or "")

    def pair(self, name: str) -> tuple[int, ...] | None:
        text = self.attribute(name, r"\(\d{1,9}[;,] ?\d{1,9}\)")
        return tuple(map(int, re.findall(r"\d+", text))) if text else None

    @cached_property
    def stated_cores(self) -> tuple[tuple[int, int], ...]:
        """Logical (x, y) of each core. A stated grid may be a tensor's or a limit, so its size must fit."""
        sets = re.findall(r"\{\[[^{}]*\]\}", self.attributes)
        candidates = [parse_cores(text.replace(";", ",")) for text in sets]
        for found in _GRID_SIZE.findall(self.attributes):
            candidates.append(rectangle(*map(int, filter(None, found))))
        for cores in candidates:
            if len(cores) == self.cores and max(map(max, cores)) < _MAX_GRID_SIDE:
                return tuple(sorted(cores))
        return ()
