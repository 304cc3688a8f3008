"""The query that matches a row of an op table, from any kind of report."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tilescope.chips.formats import FIDELITY_PHASES
from tilescope.constraints import ops
from tilescope.constraints.query import Query
from tilescope.errors import InputError

_SYNONYMS = {"div": "divide", "mul": "multiply", "sub": "subtract"}
_DTYPES = {"float16b": "bf16", "float16": "bf16", "float32": "fp32", "f32": "fp32", "si32": "int32"}
_DTYPES |= {"bfp8": "bfp8_b", "bfpbf8": "bfp8_b", "bfp4": "bfp4_b", "bfpbf4": "bfp4_b"}
_DTYPES |= {name.replace("_", ""): short for short, long in ops.DTYPES.items() for name in (short, long)}


def query_for_op(row: Mapping[str, Any], arch: str | None = None) -> tuple[Query, list[str]]:
    """A query with the op's shapes and types, and a note for each thing assumed."""
    shapes = [[int(size) for size in shape] or [1] for shape in _sequence(row.get("in_shapes"))]
    if not shapes:
        raise InputError(f"The report does not give the input shapes of {row.get('name')}.")
    name, notes = _op_name(str(row.get("type")), shapes)
    op = ops.OPS[name]
    if arch not in (None, *ops.ARCHS):
        notes.append(f"ttnn has no mock {arch}, so Wormhole stands in.")
    formats = re.findall(r"\w+", text) if isinstance(text := row.get("in_formats"), str) else []
    inputs = []
    for index, shape in enumerate(shapes[: len(op.operands)]):
        given = _item(formats, index)
        dtype = _DTYPES.get(given.lower().replace("_", ""))
        if dtype is None:
            notes.append(f"bf16 stands in for {given or 'an unknown type'}.")
        memory = _item(row.get("in_memory"), index)
        if "SHARDED" in memory:
            notes.append("The report gives no shard shapes, so sharded inputs start interleaved.")
        layout = "row_major" if _item(row.get("in_layouts"), index) == "ROW_MAJOR" else "tile"
        inputs.append(
            {"shape": shape, "dtype": dtype, "layout": layout, "memory": "l1" if "L1" in memory else None}
        )
    query: dict[str, Any] = {"op": name, "arch": arch if arch in ops.ARCHS else None, "inputs": inputs}
    if "dim" in op.attrs.optional:
        query["attrs"] = {"dim": -1}
        notes.append("The last dimension is assumed.")
    if op.takes_compute_config and (fidelity := str(row.get("fidelity"))) in FIDELITY_PHASES:
        fp32_dest = {"True": True, "False": False}.get(str(row.get("fp32_dest")))
        query["compute_config"] = {"math_fidelity": fidelity, "fp32_dest_acc_en": fp32_dest}
    return Query.parse(query), list(dict.fromkeys(notes))


def _op_name(kind: str, shapes: list[list[int]]) -> tuple[str, list[str]]:
    word = re.sub(r"(device)?operation$|_", "", re.split(r"::|\.", kind.split(" ")[0])[-1].lower())
    name = {known.replace("_", ""): known for known in ops.OPS}.get(word) or _SYNONYMS.get(word)
    if name == "matmul" and len(shapes) == 3:
        # PyBuda pads a bias to a whole tile, where ttnn wants its one row.
        name, shapes[2] = "linear", [1, shapes[2][-1]]
    if name and name != "to_memory_config" and len(shapes) >= ops.OPS[name].required:
        return name, []
    pairwise = len(shapes) > 1 and ("binary" in word or shapes[0] == shapes[1])
    name = "sum" if "reduce" in word else "add" if pairwise else "relu"
    return name, [f"{name} stands in for {kind}; choose another op if one is closer."]


def _item(values: Any, index: int) -> str:
    return str((_sequence(values)[index:] or [""])[0] or "")


def _sequence(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else ()
