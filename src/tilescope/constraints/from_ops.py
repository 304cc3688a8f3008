"""The query that matches an op of a report, from any kind of file."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from tilescope.chips.formats import FIDELITY_PHASES, TILE
from tilescope.constraints import ops, printed
from tilescope.constraints.query import Memory, Query, Shard, Tensor, parse_tensor
from tilescope.errors import InputError, unknown_op
from tilescope.model.completing import completed
from tilescope.model.report import Report
from tilescope.readers.l1 import METAL_CHIPS
from tilescope.readers.op_calls import OpCall, OpCalls, StatedShard

_NAMES = {name.replace("_", ""): name for name in ops.OPS}
_NAMES |= {"div": "divide", "mul": "multiply", "sub": "subtract", "recip": "reciprocal"}
_NAMES |= dict.fromkeys(("reshard", "interleavedtosharded", "shardedtointerleaved"), ops.MOVE)
_DTYPES = {"float16b": "bf16", "float16": "bf16", "float32": "fp32", "f32": "fp32", "si32": "int32"}
_DTYPES |= {"bfp8": "bfp8_b", "bfpbf8": "bfp8_b", "bfp4": "bfp4_b", "bfpbf4": "bfp4_b"}
_DTYPES |= {name.replace("_", ""): short for short, long in ops.DTYPES.items() for name in (short, long)}


def query_for_op(report: Report, name: str) -> tuple[Query, list[str]]:
    """The query that matches the op `name` of `report`, and a note for each thing that was assumed."""
    rows = report.ops[report.ops["name"] == name]
    if rows.empty:
        raise unknown_op(name, report.ops["name"])
    # A report that was made by hand has not been through the join, which adds the columns of structure.
    row = completed(Report(ops=rows)).ops.iloc[0].dropna().to_dict()
    calls = (part.by_name for part in report.parts if isinstance(part, OpCalls))
    call = next((each.loc[[name]].iloc[0] for each in calls if name in each.index), OpCall())
    shapes = [[int(size) for size in shape] or [1] for shape in row.get("in_shapes", ())]
    if not shapes:
        raise InputError(f"The report does not give the input shapes of {name}.")

    op_name, notes = _op_name(str(row.get("type")), call.attributes, shapes)
    stands_in, op = bool(notes), ops.OPS[op_name]
    arch = report.chip.arch if report.chip else Query.arch
    if arch not in ops.ARCHS:
        notes.append(f"ttnn has no mock {arch}, so Wormhole stands in.")
        arch = Query.arch
    inputs = [_tensor(row, index, shape, notes) for index, shape in enumerate(shapes[: len(op.operands)])]
    fields = _configs(row, "" if stands_in else call.attributes, op, inputs, notes)
    query = Query.parse({"op": op_name, "arch": arch, "inputs": [{"shape": [1]}] * len(inputs), **fields})
    query = query.changed(inputs=tuple(inputs))
    # A stand-in's output has another shape than the op's, so the op's shards would not suit it.
    output = None if op.in_place or stands_in else _memory(row.get("out_memory"), call.output)
    query = query.changed(output_memory=output or query.output_memory)
    for index, tensor in enumerate(inputs):
        stated = call.inputs[index] if index < len(call.inputs) else None
        memory = _memory(_item(row, "in_memory", index), stated) or "dram"
        if isinstance(memory, Shard) and stated is None:
            memory = _likely_shard(query, index, memory.sharding, row)
            notes.append("The file gives no shard shapes for inputs; these follow from the op's own grid.")
        query = query.with_input(index, tensor.on(memory))
    return query, list(dict.fromkeys(notes))


def _op_name(kind: str, attributes: str, shapes: list[list[int]]) -> tuple[str, list[str]]:
    word = re.sub(r"(device)?operation$|_", "", re.split(r"::|\.", kind.split(" ")[0])[-1].lower())
    # One device operation serves a whole family, and its attributes say which member ran.
    member = re.match("unary|binary|layernorm", word)
    if member and (found := re.search(rf"{member[0]}(?:Op)?Type::(\w+)", attributes, re.IGNORECASE)):
        word, kind = found[1].lower(), f"{kind} ({found[1]})"
    name = _NAMES.get(word)
    known = name is not None and len(shapes) >= ops.OPS[name].required
    if name is None or not known:
        pairwise = len(shapes) > 1 and ("binary" in kind.lower() or shapes[0] == shapes[1])
        name = "sum" if "reduce" in word else "add" if pairwise else "relu"
        name = "matmul" if "matmul" in word and len(shapes) > 1 else name
    if name == "matmul" and len(shapes) == 3:
        # PyBuda pads a bias to a whole tile, where ttnn wants its one row.
        name, shapes[2] = "linear", [1, shapes[2][-1]]
    return name, [] if known else [f"{name} stands in for {kind}; choose another op if one is closer."]


def _item(row: Mapping[str, Any], column: str, index: int) -> str:
    values = row.get(column, ())
    return str(values[index] or "") if index < len(values) else ""


def _dtype(text: object) -> str | None:
    return _DTYPES.get(str(text).lower().replace("_", ""))


def _tensor(row: Mapping[str, Any], index: int, shape: list[int], notes: list[str]) -> Tensor:
    given = _item(row, "in_dtypes", index)
    if _dtype(given) is None:
        notes.append(f"bf16 stands in for {given or 'an unknown type'}.")
    layout = "row_major" if _item(row, "in_layouts", index) == "ROW_MAJOR" else "tile"
    return parse_tensor({"shape": shape, "dtype": _dtype(given), "layout": layout}, f"inputs[{index}]")


def _configs(
    row: Mapping[str, Any], attributes: str, op: ops.OpSignature, inputs: list[Tensor], notes: list[str]
) -> dict[str, Any]:
    fields: dict[str, Any] = {"program_config": printed.program_config(attributes, op.program_configs)}
    if op.family == "matmul":
        flags = printed.fields(attributes, op.attrs)
        left, right = ((1, *tensor.shape) for tensor in inputs[:2])
        # Older releases transposed before the op that the profile shows, and kept the flag.
        if left[-1 - flags.get("transpose_a", 0)] == right[-2 + flags.get("transpose_b", 0)]:
            fields["attrs"] = {key: value for key, value in flags.items() if value}
        if fields["program_config"] is not None:  # It has a grid of its own.
            fields.get("attrs", {}).pop("core_grid", None)
        if fields["program_config"] is None and "DRAMSharded" in attributes.replace("_", ""):
            notes.append("A DRAM-sharded matmul cannot be asked, so ttnn chooses a config.")
    if "dim" in op.attrs.optional:
        # A profile pads shapes to four dimensions, so only tt-mlir's numbers can be taken as they are.
        stated = re.search(r"\b(?:dimension = |dim_arg = \[)(-?\d)\b[^,]", attributes)
        fields["attrs"] = {"dim": int(stated[1]) if stated else -1}
        notes += [] if stated else ["The last dimension is assumed."]
    if op.takes_compute_config:
        config = printed.fields(attributes, ops.COMPUTE_CONFIG)
        if row.get("fidelity") in FIDELITY_PHASES:
            config["math_fidelity"] = row["fidelity"]
        if "fp32_dest" in row:
            config["fp32_dest_acc_en"] = bool(row["fp32_dest"])
        fields["compute_config"] = config or None
    if op.takes_dtype and _dtype(row.get("out_format")) != inputs[0].dtype:
        fields["output_dtype"] = _dtype(row.get("out_format"))
    if op.family == "move":
        fields["output_memory"] = "dram"
    return fields


def _memory(placement: object, stated: StatedShard | None) -> Memory | None:
    """`placement` is text such as L1_HEIGHT_SHARDED. Shards in DRAM cost no L1, and count as DRAM."""
    words = re.split("[ _]", str(placement).lower())
    if "l1" not in words:
        return "dram" if "dram" in words else None
    sharding = next((word for word in words if word in ops.SHARDINGS), None)
    if sharding is None or stated is None:
        return "l1" if sharding is None else Shard(sharding)
    xs, ys = zip(*stated.cores, strict=True)
    grid = max(xs) - min(xs) + 1, max(ys) - min(ys) + 1
    return Shard(sharding, grid, stated.shape, "col_major" if stated.col_major else "row_major")


def _likely_shard(query: Query, index: int, sharding: str, row: Mapping[str, Any]) -> Shard:
    """A profile says only that an input is sharded. Nearly every op works on the cores of its input."""
    tensor, output, config = query.inputs[index], query.output_memory, query.program_config or {}
    like = output if isinstance(output, Shard) and output.sharding == sharding else Shard(sharding)
    if like.shard_shape and tensor.shape == row.get("out_shape") and query.op != ops.MOVE:
        return like
    chip = METAL_CHIPS[query.arch]
    cores = min(int(row.get("cores") or chip.cols * chip.rows), chip.cols * chip.rows)
    filled = min(cores, chip.cols), math.ceil(cores / chip.cols)
    stated = (int(row["grid_cols"]), int(row["grid_rows"])) if "grid_cols" in row else None
    grid = like.grid_xy or config.get(ops.GRID) or stated or filled
    orientation = "col_major" if config.get("transpose_mcast") else like.orientation
    across, down = grid if orientation == "row_major" else grid[::-1]
    if sharding != "block":
        count = min(cores, across * down)
        across, down = (1, count) if sharding == "height" else (count, 1)
    if tensor.layout == "tile":
        (height, width), unit = tensor.tiles, TILE
    else:
        height, width, unit = math.prod(tensor.shape[:-1]), tensor.shape[-1], 1
    rows = config["per_core_M"] if index == 0 and "per_core_M" in config else math.ceil(height / down)
    return Shard(sharding, grid, (rows * unit, math.ceil(width / across) * unit), orientation)
