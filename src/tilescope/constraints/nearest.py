"""The smallest change that makes ttnn accept a query it refused."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tilescope.constraints import ops
from tilescope.constraints.answer import Answer
from tilescope.constraints.candidates import INTERLEAVED, candidates, divisors, shards, variants_reading
from tilescope.constraints.client import QueryLike, Ttnn
from tilescope.constraints.query import Memory, Query, Shard, Tensor, by, memory_text
from tilescope.model.report import Chip

MAX_TRIES = 200
_COSTS = {"dtype": 6.0, "compute_config": 5.0, "layout": 1.0, "memory": 1.5, "program_config": 1.0}
_COSTS["core_grid"] = 1.0
"""A change to the numbers that come out is a last resort."""


@dataclass(frozen=True)
class Variant:
    answer: Answer
    """Legal, by ttnn's word."""
    changes: tuple[str, ...]


def nearest_legal(ttnn: Ttnn, query: QueryLike, *, cancelled: Callable[[], bool] = bool) -> Variant | None:
    """The smallest change to `query` that `ttnn` accepts. It gives up once `cancelled` returns True.

    Returns:
        The same op and shapes with another layout, config or type. None if none that was tried helps.
    """
    query = Query.parse(query)
    if (answer := ttnn.ask(query)).legal:
        return Variant(answer, ())
    chip = ttnn.chip(query.arch)
    repairs = [query, *_type_repairs(query)]
    plain = [q for q in map(_plain, repairs) if ttnn.ask(q).legal]
    if not plain and answer.error_stage != "input_allocation" and _plain(query) == query:
        return None
    # If the op is refused even in DRAM with no config, its types must change before anything else can help.
    bases = [query] if _plain(query) in plain else [q for q in repairs if _plain(q) in plain] or [query]
    pool = [*repairs, *plain]
    for base in bases:
        pool += [*_config_edits(base, chip), *candidates(base, chip)]
        pool += variants_reading(base, base.inputs[0].memory, chip)
        for index, tensor in enumerate(base.inputs):
            pool += [base.with_input(index, tensor.on(m)) for m in (*INTERLEAVED, *shards(tensor, chip))]
        if not ops.OPS[base.op].in_place:
            pool += [base.changed(output_memory=memory) for memory in (*INTERLEAVED, base.inputs[0].memory)]
    ranked = sorted({repr(q): q for q in pool}.values(), key=lambda other: _distance(query, other))
    for other in (*ranked[:MAX_TRIES], *plain):
        if cancelled():
            break
        if (answer := ttnn.ask(other)).legal:
            changes = (f"{path}: {_text(old)} → {_text(new)}" for path, old, new in _changes(query, other))
            return Variant(answer, tuple(changes))
    return None


def _plain(query: Query) -> Query:
    output = None if ops.OPS[query.op].in_place else "dram"
    inputs = tuple(tensor.on("dram") for tensor in query.inputs)
    return query.changed(inputs=inputs, output_memory=output, program_config=None)


def _type_repairs(query: Query) -> Iterator[Query]:
    tiled = query.changed(inputs=tuple(Tensor(t.shape, t.dtype, "tile", t.memory) for t in query.inputs))
    yield tiled
    for dtype in ("bfp8_b", "bf16"):
        # Only towards more precision.
        lower = ("bfp4_b",) if dtype == "bfp8_b" else set(ops.DTYPES) - {"fp32"}
        inputs = (Tensor(t.shape, dtype, t.layout, t.memory) if t.dtype in lower else t for t in tiled.inputs)
        yield tiled.changed(inputs=tuple(inputs))
    yield tiled.changed(
        inputs=tuple(Tensor(t.shape, memory=t.memory) for t in query.inputs), output_dtype=None
    )


def _config_edits(query: Query, chip: Chip) -> Iterator[Query]:
    """The query with one number of its program config changed, or its output split into smaller blocks."""
    config = query.program_config
    if config is None:
        return
    yield query.changed(program_config=None)
    height, width = query.inputs[0].tiles
    wholes = {"in0_block_w": width, "per_core_M": height, "per_core_N": query.inputs[-1].tiles[1]}
    wholes |= {"block_h": height, "block_w": width, "subblock_w": config.get("block_w", 1)}
    wholes |= {"out_subblock_h": config.get("per_core_M", 1), "out_subblock_w": config.get("per_core_N", 1)}
    edits: list[dict[str, Any]] = [
        {key: n} for key, whole in wholes.items() if key in config for n in divisors(whole)
    ]
    edits.append({ops.GRID: (chip.cols, chip.rows)})
    if config["type"] in (ops.MATMUL_2D, ops.MATMUL_1D):
        rows, cols = config["per_core_M"], config["per_core_N"]
        edits += [{"out_block_h": n, "out_block_w": cols} for n in divisors(rows)]
    for edit in edits:
        yield query.changed(program_config={**config, **edit})


def _flat(query: Query) -> dict[str, Any]:
    flat: dict[str, Any] = {"output_memory": query.output_memory, "output_dtype": query.output_dtype}
    for index, tensor in enumerate(query.inputs):
        flat |= {f"inputs[{index}].{name}": getattr(tensor, name) for name in ("dtype", "layout", "memory")}
    flat["attrs.core_grid"] = query.attrs.get("core_grid")
    config: Mapping[str, Any] = query.program_config or {}
    return flat | {f"program_config.{key}": value for key, value in config.items()}


def _changes(old: Query, new: Query) -> list[tuple[str, Any, Any]]:
    before, after = _flat(old), _flat(new)
    changes = [(key, before.get(key), after.get(key)) for key in before | after]
    if new.program_config is None:
        changes = [change for change in changes if "program_config." not in change[0] or "type" in change[0]]
    return [change for change in changes if change[1] != change[2]]


def _distance(old: Query, new: Query) -> float:
    # Giving up the config is one change, but it discards all that the user chose.
    total = 3.0 if old.program_config and not new.program_config else 0.0
    for path, before, after in _changes(old, new):
        total += next(cost for word, cost in _COSTS.items() if word in path)
        if isinstance(before, Shard) and before.shard_shape:
            total += _shard_distance(before, after)
        elif isinstance(before, int) and isinstance(after, int):
            total += 0.1 * abs(math.log2((after + 1) / (before + 1)))
    return total


def _shard_distance(before: Shard, after: Memory | None) -> float:
    if not isinstance(after, Shard):
        return 2.5 if after == "dram" else 2.0
    cores = [math.prod(shard.grid_xy or (1,)) for shard in (before, after)]
    return 0.5 * (before.sharding != after.sharding) + 0.05 * abs(math.log2(cores[0] / cores[1]))


def _text(value: Any) -> str:
    return by(value) if isinstance(value, tuple) else memory_text(value)
