"""A question for ttnn, and how it is read from and written to JSON."""

from __future__ import annotations

import dataclasses
import difflib
import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tilescope.chips.formats import TILE
from tilescope.constraints import ops
from tilescope.errors import InputError
from tilescope.readers.l1 import MAX_GRID_SIDE

XY = tuple[int, int]
MAX_SIZE = 2**32 - 1
"""ttnn holds sizes in 32 bits."""
MAX_VALUES = 2**40
ANSWER_FIELDS = (
    *("legal", "cb_peak", "l1_peak", "output_bytes", "error", "error_stage", "reason"),
    *("raw", "output", "factories", "cbs", "cores", "l1_bytes", "snippet", "name", "comment"),
)
"""Allowed beside a query and ignored, so that recorded or annotated rows can be asked again."""


@dataclass(frozen=True)
class Shard:
    """Shards in L1 on a rectangle of cores at the origin. An output may leave grid and shape to ttnn."""

    sharding: str
    grid_xy: XY | None = None
    shard_shape: tuple[int, int] | None = None
    orientation: str = "row_major"

    def __str__(self) -> str:
        if self.grid_xy is None or self.shard_shape is None:
            return f"{self.sharding}-sharded"
        order = ", column-major" if self.orientation == "col_major" else ""
        return f"{self.sharding} {by(self.shard_shape)} on x{self.grid_xy[0]} y{self.grid_xy[1]}{order}"


Memory = str | Shard
"""`dram` and `l1` are interleaved."""


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    dtype: str = "bf16"
    layout: str = "tile"
    memory: Memory = "dram"

    @property
    def tiles(self) -> tuple[int, int]:
        """Height and width in tiles, with the batch folded into the height as sharding does."""
        *batch, height, width = (1, *self.shape)
        return math.prod(batch) * math.ceil(height / TILE), math.ceil(width / TILE)

    def on(self, memory: Memory) -> Tensor:
        return dataclasses.replace(self, memory=memory)


@dataclass(frozen=True)
class Query:
    """Build one with `Query.parse`, which checks every field."""

    op: str
    inputs: tuple[Tensor, ...]
    arch: str = "wormhole_b0"
    output_memory: Memory | None = None
    output_dtype: str | None = None
    program_config: Mapping[str, Any] | None = None
    compute_config: Mapping[str, Any] | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, row: Query | Mapping[str, Any]) -> Query:
        """Raises an InputError that starts with the path of the faulty field."""
        if isinstance(row, Query):
            return row
        names = [item.name for item in dataclasses.fields(cls)]
        row = checked_object(row, "", ("op", "inputs"), (*names, *ANSWER_FIELDS))
        name = _word(row["op"], "op", ops.OPS)
        op, inputs = ops.OPS[name], row["inputs"]
        if not isinstance(inputs, list | tuple) or not op.required <= len(inputs) <= len(op.operands):
            count = " to ".join(map(str, sorted({op.required, len(op.operands)})))
            raise _bad("inputs", f"a list of {count} tensors for {name} ({', '.join(op.operands)})", inputs)
        taken = {
            "output_memory": not op.in_place,
            "output_dtype": op.takes_dtype,
            "program_config": bool(op.program_configs),
            "compute_config": op.takes_compute_config,
        }
        for key in taken.keys() & row.keys():
            if not taken[key]:
                raise InputError(f"{key}: ttnn.{name} takes none. Leave it out.")
        if op.family == "move" and "output_memory" not in row:
            raise InputError(f"output_memory: missing. ttnn.{name} needs one.")

        def optional(key: str, read: Any, *arguments: Any) -> Any:
            return read(row[key], key, *arguments) if key in row else None

        return cls(
            op=name,
            inputs=tuple(parse_tensor(item, f"inputs[{index}]") for index, item in enumerate(inputs)),
            arch=optional("arch", _word, ops.ARCHS) or cls.arch,
            output_memory=optional("output_memory", parse_memory),
            output_dtype=optional("output_dtype", _dtype),
            program_config=optional("program_config", _program_config, op),
            compute_config=optional("compute_config", _fields, ops.COMPUTE_CONFIG),
            attrs=optional("attrs", _fields, op.attrs) or {},
        )

    def to_json(self) -> dict[str, Any]:
        """The inverse of `parse`."""
        plain: dict[str, Any] = json.loads(json.dumps(dataclasses.asdict(self)))
        for memory in (plain["output_memory"], *(tensor["memory"] for tensor in plain["inputs"])):
            if isinstance(memory, dict):
                for key in [key for key, value in memory.items() if value in (None, "row_major")]:
                    del memory[key]
        return plain

    def changed(self, **changes: Any) -> Query:
        return dataclasses.replace(self, **changes)

    def with_input(self, index: int, tensor: Tensor) -> Query:
        return self.changed(inputs=(*self.inputs[:index], tensor, *self.inputs[index + 1 :]))


def by(sizes: Collection[int]) -> str:
    return "x".join(map(str, sizes))


def memory_text(memory: Memory | None) -> str:
    return {"dram": "DRAM", "l1": "L1 interleaved", "None": "default"}.get(str(memory), str(memory))


def parse_tensor(value: object, where: str) -> Tensor:
    row = checked_object(value, where, ("shape",), ("dtype", "layout", "memory"))
    memory = parse_memory(row.get("memory", "dram"), f"{where}.memory")
    if isinstance(memory, Shard) and memory.grid_xy is None:
        raise InputError(f"{where}.memory.grid_xy: missing. A sharded input needs grid_xy and shard_shape.")
    shape = _sizes(row["shape"], f"{where}.shape", range(1, 9))
    if math.prod(shape) > MAX_VALUES:
        raise _bad(f"{where}.shape", "at most 2^40 values", shape)
    return Tensor(
        shape,
        _dtype(row.get("dtype", "bf16"), f"{where}.dtype"),
        _word(row.get("layout", "tile"), f"{where}.layout", ops.LAYOUTS),
        memory,
    )


def parse_memory(value: object, where: str) -> Memory:
    if not isinstance(value, Mapping):
        if isinstance(value, str) and value.lower() in ("dram", "l1"):
            return value.lower()
        raise _bad(where, '"dram", "l1" or an object with sharding, grid_xy and shard_shape', value)
    sized = ("grid_xy", "shard_shape") if value.get("grid_xy") or value.get("shard_shape") else ()
    row = checked_object(value, where, ("sharding", *sized), ("grid_xy", "shard_shape", "orientation"))
    return Shard(
        _word(row["sharding"], f"{where}.sharding", ops.SHARDINGS),
        _value(row["grid_xy"], f"{where}.grid_xy", "grid") if sized else None,
        _value(row["shard_shape"], f"{where}.shard_shape", "pair") if sized else None,
        _word(row.get("orientation", "row_major"), f"{where}.orientation", ops.ORIENTATIONS),
    )


def checked_object(
    value: object, where: str, required: Collection[str], optional: Collection[str]
) -> dict[str, Any]:
    """The fields of a JSON object that are not null, once none is unknown or missing."""
    if not isinstance(value, Mapping):
        raise _bad(where or "query", f"an object with {', '.join(required or optional)}", value)
    prefix, known = f"{where}." if where else "", [*required, *optional]
    for key in value:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, 1)
            hint = f"Did you mean {close[0]}?" if close else f"Known here: {', '.join(known) or 'none'}."
            raise InputError(f"{prefix}{key}: unknown field. {hint}")
    for key in required:
        if value.get(key) is None:
            raise InputError(f"{prefix}{key}: missing.")
    return {key: item for key, item in value.items() if item is not None}


def _bad(where: str, expected: str, value: object) -> InputError:
    shown = json.dumps(value, default=str)
    return InputError(
        f"{where}: expected {expected}, got {shown if len(shown) < 60 else shown[:57] + '...'}."
    )


def _word(value: object, where: str, words: Collection[str]) -> str:
    for word in words:
        if isinstance(value, str) and value.strip().removeprefix("ttnn.").lower() == word.lower():
            return word
    raise _bad(where, f"one of {', '.join(words)}", value)


def _dtype(value: object, where: str) -> str:
    short = {long: short for short, long in ops.DTYPES.items()}
    return _word(short.get(str(value).lower().removeprefix("ttnn."), value), where, ops.DTYPES)


def _is_whole(value: Any, least: int) -> bool:
    number = isinstance(value, int | float) and not isinstance(value, bool)
    return number and least <= value <= MAX_SIZE and value == int(value)


def _sizes(value: object, where: str, lengths: range) -> tuple[int, ...]:
    if isinstance(value, list | tuple) and len(value) in lengths and all(_is_whole(n, 1) for n in value):
        return tuple(map(int, value))
    count = " to ".join(map(str, sorted({lengths[0], lengths[-1]})))
    raise _bad(where, f"a list of {count} whole numbers from 1 to 2^32 - 1", value)


def _value(value: Any, where: str, kind: ops.Kind) -> Any:
    if isinstance(kind, tuple):
        return _word(value, where, kind)
    if kind in ("pair", "grid"):
        pair = _sizes(value, where, range(2, 3))
        # ttnn lists a grid's cores before it checks them, which for a huge one would exhaust memory.
        if kind == "grid" and max(pair) > MAX_GRID_SIDE:
            raise _bad(where, f"at most {MAX_GRID_SIDE} cores a side", value)
        return pair
    if kind == "flag":
        if isinstance(value, bool):
            return value
        raise _bad(where, "true or false", value)
    if kind == "number":
        if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e38:
            return float(value)
        raise _bad(where, "a number", value)
    # Zero is let through, since ttnn has its own word on it.
    if _is_whole(value, 0 if kind == "count" else -(2**31)):
        return int(value)
    raise _bad(where, "a whole number" + (" that is not negative" if kind == "count" else ""), value)


def _fields(value: object, where: str, fields: ops.Fields) -> dict[str, Any]:
    row = checked_object(value, where, fields.required, fields.optional)
    kinds, given = fields.kinds, {**fields.defaults, **row}
    return {key: _value(given[key], f"{where}.{key}", kind) for key, kind in kinds.items() if key in given}


def _program_config(value: object, where: str, op: ops.OpSignature) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise _bad(where, "an object with type and that type's fields", value)
    kind = _word(value.get("type"), f"{where}.type", op.program_configs)
    rest = {key: item for key, item in value.items() if key != "type"}
    return {"type": kind, **_fields(rest, where, ops.PROGRAM_CONFIGS[kind])}
