"""Tensor types of the TTNN dialect, in the layout syntax of 2025 and of 2026."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from tilescope.chips.formats import FORMATS, TILE, format_name
from tilescope.readers.l1 import MAX_GRID_SIDE, Cores, parse_cores, rectangle
from tilescope.readers.op_calls import StatedShard

_BUFFERS = "dram|l1_small|l1|system_memory|trace"
_DIMENSIONS = r"((?:(?:\d{1,12}|\?)x)*)"


@dataclass(frozen=True)
class TensorLayout:
    grid: tuple[int, ...]
    """Rows, then columns."""
    shard: tuple[int, ...]
    """In tiles if `tiled`."""
    tiled: bool
    dtype: str
    buffer: str
    memory_layout: str | None
    shard_bytes: int | None
    """None where the layout says that its shard is a placeholder."""
    core_ranges: Cores

    @property
    def in_l1(self) -> bool:
        return self.buffer.startswith("l1")

    @property
    def placement(self) -> str:
        """In a profile's words, such as L1_HEIGHT_SHARDED."""
        return "_".join(filter(None, (self.buffer, self.memory_layout))).upper()

    @property
    def l1_bytes_per_core(self) -> int | None:
        return self.shard_bytes if self.in_l1 else 0

    def cores(self, chip_cols: int) -> Cores | None:
        """Where the shards lie; None unless sharded in L1. Older files give only the grid."""
        if not self.in_l1 or self.memory_layout in (None, "interleaved"):
            return None
        if self.core_ranges:
            return self.core_ranges
        *_, rows, cols = (1, *self.grid)
        if self.memory_layout == "block_sharded":
            return rectangle(cols, rows)
        count = min(math.prod(self.grid), chip_cols * MAX_GRID_SIDE)
        return frozenset((index % chip_cols, index // chip_cols) for index in range(count))

    def stated_shard(self, chip_cols: int) -> StatedShard | None:
        if self.shard_bytes is None or not (cores := self.cores(chip_cols)):
            return None
        *outer, width = (1, *self.shard)
        unit = TILE if self.tiled else 1
        return StatedShard((math.prod(outer) * unit, width * unit), cores)


@dataclass(frozen=True)
class TensorType:
    shape: tuple[int, ...]
    dtype: str
    layout: TensorLayout | None


def parse_tensor_type(text: str) -> TensorType:
    """`text` has its aliases resolved. Raises ValueError with what is wrong."""
    head = re.match(rf"tensor<\s*{_DIMENSIONS}(?:![\w.]+<\d+x\d+,\s*)?([\w!.]+)", text)
    if head is None:
        raise ValueError("it has no shape and element type")
    layout = parse_layout(text) if re.search(r"ttnn_(nd_)?layout\s*<", text) else None
    return TensorType(_sizes(head[1]), layout.dtype if layout else head[2], layout)


def parse_layout(text: str) -> TensorLayout:
    before, _, after = text.partition("memref<")
    grid = re.search(r"[,<]\s*(?:#[\w.]+)?<(\d{1,6}(?:x\d{1,6})*)\s*[,>]", before)
    memref = re.match(rf"\s*{_DIMENSIONS}(?:!tt(?:core)?\.tile<(\d+)x(\d+),\s*)?(\w+)", after)
    buffer = re.search(rf"<({_BUFFERS})>", after)
    if grid is None or memref is None or buffer is None:
        missing = "grid" if grid is None else "memref" if memref is None else "buffer type"
        raise ValueError(f"its layout has no {missing}")
    shard, tiled, dtype = _sizes(memref[1]), memref[2] is not None, memref[4]
    element_bytes = _element_bytes(dtype, int(memref[2]) * int(memref[3]) if tiled else 1)
    memory_layout = re.search(r"<(interleaved|\w+_sharded)>", after)
    is_placeholder = re.search(r"ignorePhysicalLayout\s*=\s*true", after)
    return TensorLayout(
        grid=_sizes(grid[1]),
        shard=shard,
        tiled=tiled,
        dtype=dtype,
        buffer=buffer[1],
        memory_layout=memory_layout[1] if memory_layout else None,
        shard_bytes=None if is_placeholder else math.prod(shard) * element_bytes,
        core_ranges=parse_cores(re.sub(r"\s+", "", after.partition("core_range")[2])),
    )


def _sizes(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def _element_bytes(dtype: str, values: int) -> int:
    if dtype.startswith("bfp_") and format_name(dtype) in FORMATS:
        return FORMATS[format_name(dtype)].metal_tile_bytes * values // TILE**2
    if bits := re.fullmatch(r"(?:bf|f|[su]?i|u)(\d+)(?:E\w+)?", dtype):
        return math.ceil(int(bits[1]) / 8) * values
    raise ValueError(f"{dtype} is not a known element type")
