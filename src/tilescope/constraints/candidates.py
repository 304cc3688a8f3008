"""The layouts and program configs worth asking about for an op. Only ttnn says which are legal."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from tilescope.chips.formats import TILE
from tilescope.constraints import ops
from tilescope.constraints.query import XY, Memory, Query, Shard, Tensor
from tilescope.model.report import Chip

INTERLEAVED: tuple[Memory, ...] = ("dram", "l1")
MAX_BLOCK_W = 8
"""Wider K blocks cost L1 and gain little."""


def candidates(query: Query, chip: Chip, *, every_grid: bool = False) -> list[Query]:
    """Variants of a query that keep its shapes, types and compute config, those with most cores first.

    Grids are those that divide the tensor evenly, and the largest; `every_grid` adds the uneven ones.
    """
    memories = (*INTERLEAVED, *shards(query.inputs[0], chip, every_grid=every_grid))
    found = [each for m in memories for each in variants_reading(query, m, chip, every_grid=every_grid)]
    found.sort(key=lambda variant: -_grid_cores(variant, chip))
    # Left to its defaults, the query is one of its own variants.
    own = [query] if query.output_memory or query.program_config or "core_grid" in query.attrs else []
    return list({repr(variant): variant for variant in (*own, *found)}.values())


def _grid_cores(query: Query, chip: Chip) -> int:
    shard = query.inputs[0].memory
    grid = shard.grid_xy if isinstance(shard, Shard) else (query.program_config or {}).get(ops.GRID)
    return math.prod(grid or (chip.cols, chip.rows))


def variants_reading(query: Query, memory: Memory, chip: Chip, *, every_grid: bool = False) -> list[Query]:
    """The ways to run an op whose first input lies in `memory`."""
    op = ops.OPS[query.op]
    first = query.inputs[0].on(memory)
    attrs = {name: value for name, value in query.attrs.items() if name != "core_grid"}
    base = query.with_input(0, first).changed(program_config=None, attrs=attrs)
    if op.in_place:
        return [base.changed(program_config=config) for config in _block_configs(base)]
    found = [base.changed(output_memory=output) for output in INTERLEAVED]
    if op.family == "matmul":
        return [*_matmuls(base, chip, every_grid), *found]
    if op.family == "reduce":
        return found
    if not isinstance(memory, Shard):
        if memory == "l1":
            return found
        largest = {shard.sharding: shard for shard in reversed(shards(first, chip))}
        return found + [base.changed(output_memory=shard) for shard in largest.values()]
    kept = [base.changed(output_memory=memory, program_config=config) for config in _block_configs(base)]
    if op.family == "binary" and query.inputs[1].shape == first.shape:
        kept.append(kept[0].with_input(1, query.inputs[1].on(memory)))
    return kept + found


def shards(tensor: Tensor, chip: Chip, *, every_grid: bool = False) -> list[Shard]:
    """Height, width and block shardings in whole tiles, those with most cores first."""
    height, width = tensor.tiles
    found = []
    for sharding in ops.SHARDINGS:
        for down, across, grid in _splits(sharding, height, width, chip, every_grid):
            shape = math.ceil(height / down) * TILE, math.ceil(width / across) * TILE
            found.append((down * across, Shard(sharding, grid, shape)))
    return [shard for _, shard in sorted(found, key=lambda item: -item[0])]


def divisors(number: int) -> list[int]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})


def _counts(tiles: int, most: int, every_grid: bool) -> list[int]:
    """Numbers of cores over which `tiles` can be spread with none left idle, largest first."""
    usable = sorted({math.ceil(tiles / math.ceil(tiles / n)) for n in range(1, most + 1)}, reverse=True)
    return [n for n in usable if every_grid or tiles % n == 0 or n == usable[0]]


def _splits(
    sharding: str, height: int, width: int, chip: Chip, every_grid: bool
) -> Iterator[tuple[int, int, XY]]:
    """Shards down, shards across, and the grid that holds them."""
    if sharding == "block":
        for down in _counts(height, chip.rows, every_grid):
            for across in _counts(width, chip.cols, every_grid):
                yield down, across, (across, down)
        return
    grids = [(x, y) for x in range(1, chip.cols + 1) for y in range(1, chip.rows + 1)]
    for count in _counts(height if sharding == "height" else width, len(grids), every_grid):
        grid = min((g for g in grids if g[0] * g[1] >= count), key=lambda g: (g[0] * g[1], g[1]))
        yield (count, 1, grid) if sharding == "height" else (1, count, grid)


def _dest_tiles(query: Query) -> int:
    return 4 if (query.compute_config or {}).get("fp32_dest_acc_en") else 8


def _block_configs(query: Query) -> list[dict[str, Any] | None]:
    """The sharded program config of a norm or softmax, which repeats its input's shard in tiles."""
    shard, kinds = query.inputs[0].memory, ops.OPS[query.op].program_configs
    if not (kinds and isinstance(shard, Shard) and shard.shard_shape):
        return [None]
    block_h, block_w = (max(1, size // TILE) for size in shard.shard_shape)
    # Four tiles fit dest whether or not it accumulates in float32, which the norms do by default.
    subblock_w = max(n for n in divisors(block_w) if n <= 4)
    config = {"type": kinds[0], ops.GRID: shard.grid_xy, "subblock_w": subblock_w}
    return [config | {"block_h": block_h, "block_w": block_w, **ops.PROGRAM_CONFIGS[kinds[0]].defaults}]


def _block_widths(k_tiles: int) -> list[int]:
    """The widest K block, and the narrowest, which needs least L1."""
    return sorted({1, max(n for n in divisors(k_tiles) if n <= MAX_BLOCK_W)}, reverse=True)


def _matmuls(query: Query, chip: Chip, every_grid: bool) -> Iterator[Query]:
    left, right = query.inputs[:2]
    if any(query.attrs.values()) or left.memory == "l1":
        # ttnn picks the config of a transposed operand, and interleaved L1 changes no blocking.
        return
    (m, k), n = left.tiles, right.tiles[1]
    shard = left.memory if isinstance(left.memory, Shard) else None
    if math.prod(right.shape[:-2]) > 1:
        per_core_m = Tensor(left.shape[-2:]).tiles[0]
        if shard is None:
            for rows in {per_core_m, 1}:
                yield from _configs(query, "batched", (chip.cols, chip.rows), rows, n, k, INTERLEAVED)
        elif shard.sharding == "height" and shard.grid_xy and shard.shard_shape:
            rows = max(1, shard.shard_shape[0] // TILE)
            yield from _configs(query, "batched", shard.grid_xy, rows, n, k, [Shard("height")])
    elif shard is None:
        splits = [(s, *split) for s in ops.SHARDINGS for split in _splits(s, m, n, chip, every_grid)]
        for sharding, down, across, grid in sorted(splits, key=lambda split: -split[1] * split[2]):
            rows, cols = math.ceil(m / down), math.ceil(n / across)
            yield from _configs(query, sharding, grid, rows, cols, k, [Shard(sharding), "dram"])
    elif shard.grid_xy and shard.shard_shape:
        rows, depth = (max(1, size // TILE) for size in shard.shard_shape)
        across = {"height": 1, "width": math.prod(shard.grid_xy), "block": shard.grid_xy[0]}[shard.sharding]
        outputs: list[Memory] = [Shard(shard.sharding), "dram"]
        cols = math.ceil(n / across)
        yield from _configs(query, shard.sharding, shard.grid_xy, rows, cols, math.gcd(k, depth), outputs)


def _configs(
    query: Query,
    style: str,
    grid: XY,
    rows: int,
    cols: int,
    depth: int,
    outputs: Sequence[Memory],
) -> Iterator[Query]:
    """Matmuls in which a core makes `rows` x `cols` tiles, with K blocks that divide `depth`."""
    # A sharded output needs subblocks that are one row high or span the core's width.
    subblocks = [(h, w) for h in divisors(rows) for w in divisors(cols) if h == 1 or w == cols]
    height, width = max(
        (block for block in subblocks if math.prod(block) <= _dest_tiles(query)),
        key=lambda block: (math.prod(block), block[1]),
    )
    kind, extra = {
        "block": (ops.MATMUL_2D, {"transpose_mcast": False}),
        "height": (ops.MATMUL_1D, {"mcast_in0": False, "fuse_batch": True}),
        "width": (ops.MATMUL_1D, {"mcast_in0": True, "fuse_batch": True}),
        "batched": (ops.MATMUL_BATCHED, {}),
    }[style]
    for block_w in [depth] if style == "batched" else _block_widths(depth):
        config = {"type": kind, ops.GRID: grid, "in0_block_w": block_w, "out_subblock_h": height}
        config |= {"out_subblock_w": width, "per_core_M": rows, "per_core_N": cols, **extra}
        for output in outputs:
            yield query.changed(program_config=config, output_memory=output)
