"""The query that matches a row of an op table, from any kind of report."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tilescope.constraints import ops
from tilescope.constraints.query import Query
from tilescope.errors import InputError

_SYNONYMS = {
    "layernorm": "layer_norm",
    "rmsnorm": "rms_norm",
    "binary": "add",
    "binaryng": "add",
    "eltwisebinary": "add",
    "unary": "relu",
    "unaryng": "relu",
    "eltwiseunary": "relu",
    "lrelu": "relu",
    "reduce": "sum",
    "div": "divide",
    "mul": "multiply",
}
_DTYPES = {"float16b": "bf16", "float16": "bf16", "float32": "fp32", "f32": "fp32", "si32": "int32"}
_DTYPES |= {"bfp8": "bfp8_b", "bfpbf8": "bfp8_b", "bfp4": "bfp4_b", "bfpbf4": "bfp4_b"}
_DTYPES |= {name.replace("_", ""): short for short, long in ops.DTYPES.items() for name in (short, long)}


def query_for_op(row: Mapping[str, Any], arch: str | None = None) -> tuple[Query, list[str]]:
    """A query with the op's shapes and types, all in DRAM, and a note for each thing assumed."""
    kind, name = str(row.get("type")), row.get("name")
    word = re.sub(r"(device)?operation$|_", "", re.split(r"::|\.", kind.split(" ")[0])[-1].lower())
    op = {known.replace("_", ""): known for known in ops.OPS}.get(word) or _SYNONYMS.get(word)
    if op is None or op == "to_memory_config":
        raise InputError(f"{name} is a {kind}, for which there is no query. Choose an op below.")
    shapes = [list(map(int, shape)) for shape in _sequence(row.get("in_shapes"))]
    if op == "matmul" and len(shapes) > 2:
        op = "linear"
    if len(shapes) < ops.OPS[op].required:
        raise InputError(f"The report does not give the input shapes of {name}. Type them below.")
    notes = []
    if word in _SYNONYMS and not word.endswith("norm") and word not in ("div", "mul"):
        notes.append(f"{op} stands in for {kind}.")
    if arch not in (None, *ops.ARCHS):
        notes.append(f"ttnn has no mock {arch}; Wormhole stands in.")
    # A fused PyBuda matmul lists further operands, which are not ttnn's.
    shapes = shapes[: len(ops.OPS[op].operands)]
    formats = re.findall(r"\w+", text) if isinstance(text := row.get("in_formats"), str) else []
    dtypes = [dtype for part in formats if (dtype := _DTYPES.get(part.lower().replace("_", "")))]
    if len(dtypes) < len(shapes):
        dtypes += [dtypes[0] if dtypes else "bf16"] * (len(shapes) - len(dtypes))
        notes.append(f"Types that the report does not give are taken as {dtypes[-1]}.")
    query: dict[str, Any] = {
        "op": op,
        "arch": arch if arch in ops.ARCHS else None,
        "inputs": [{"shape": shape, "dtype": dtype} for shape, dtype in zip(shapes, dtypes, strict=False)],
    }
    if ops.OPS[op].family in ("softmax", "reduce") and not ops.OPS[op].in_place:
        query["attrs"] = {"dim": -1}
    fidelity = row.get("fidelity")
    if ops.OPS[op].takes_compute_config and isinstance(fidelity, str) and "Fi" in fidelity:
        query["compute_config"] = {
            "math_fidelity": fidelity,
            "fp32_dest_acc_en": str(row.get("fp32_dest")) == "True",
        }
    return Query.parse(query), notes


def _sequence(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else ()
