"""Queries as ttnn calls. The child evaluates these trees and snippets print them, so the two agree."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tilescope.constraints import ops
from tilescope.constraints.query import Memory, Query, Shard, Tensor

Node = dict[str, Any]
LINE_WIDTH = 96


def steps(queries: Sequence[Query]) -> list[Node]:
    """Each query after the first takes the output of the one before as its first input."""
    result = []
    for position, query in enumerate(queries):
        operands = ops.OPS[query.op].operands[: len(query.inputs)]
        fresh = list(zip(operands, query.inputs, strict=True))[1 if position else 0 :]
        inputs = {name: _allocation(tensor) for name, tensor in fresh}
        result.append({"operands": operands, "inputs": inputs, "call": _op_call(query, operands)})
    return result


def snippet(*queries: Query | Mapping[str, Any]) -> str:
    """A ttnn script that runs `queries`, each on the output of the one before, on uninitialised tensors."""
    parsed = [Query.parse(query) for query in queries]
    lines = ["import ttnn", "", f"device = ttnn.open_device(device_id=0)  # {parsed[0].arch}"]
    for step in steps(parsed):
        lines.append("")
        for name, node in (*step["inputs"].items(), ("x", step["call"])):
            lines.append(f"{name} = {_source(node, 0, len(name) + 3)}")
        if len(parsed) > 1 and step["operands"][1:]:
            lines.append(f"del {', '.join(step['operands'][1:])}")
    return "\n".join([*lines, "", "print(x.shape, x.memory_config())", "ttnn.close_device(device)", ""])


def _source(node: Any, indent: int, taken: int = 0) -> str:
    """Python source on one line if that fits, else with one argument a line."""
    if isinstance(node, dict):
        if "args" not in node:
            return str(node["name"])
        items = [("", item) for item in node["args"]] + [(f"{k}=", v) for k, v in node["options"].items()]
        opening, closing = f"{node['name']}(", ")"
    elif isinstance(node, list | tuple):
        items, opening, closing = [("", item) for item in node], "[", "]"
    else:
        return json.dumps(node) if isinstance(node, str) else repr(node)
    parts = [key + _source(item, indent + 4, len(key)) for key, item in items]
    flat = opening + ", ".join(parts) + closing
    if "\n" not in flat and indent + taken + len(flat) < LINE_WIDTH:
        return flat
    return (
        opening + "".join(f"\n{' ' * (indent + 4)}{part}," for part in parts) + f"\n{' ' * indent}{closing}"
    )


def _name(name: str) -> Node:
    return {"name": f"ttnn.{name}"}


def _call(name: str, /, *args: Any, **options: Any) -> Node:
    return {**_name(name), "args": args, "options": options}


def _allocation(tensor: Tensor) -> Node:
    return _call(
        "allocate_tensor_on_device",
        _call("Shape", tensor.shape),
        _name(ops.DTYPES[tensor.dtype]),
        _name(f"{tensor.layout.upper()}_LAYOUT"),
        {"name": "device"},
        _memory_config(tensor.memory),
    )


def _memory_config(memory: Memory) -> Node:
    if not isinstance(memory, Shard):
        return _name(f"{memory.upper()}_MEMORY_CONFIG")
    arguments = [_name(f"TensorMemoryLayout.{memory.sharding.upper()}_SHARDED"), _name("BufferType.L1")]
    if memory.grid_xy is not None:
        cols, rows = memory.grid_xy
        cores = _call("CoreRange", _call("CoreCoord", 0, 0), _call("CoreCoord", cols - 1, rows - 1))
        orientation = _name(f"ShardOrientation.{memory.orientation.upper()}")
        arguments.append(_call("ShardSpec", _call("CoreRangeSet", [cores]), memory.shard_shape, orientation))
    return _call("MemoryConfig", *arguments)


def _op_call(query: Query, operands: Sequence[str]) -> Node:
    required = ops.OPS[query.op].required
    options: Node = {name: {"name": name} for name in operands[required:]} | dict(query.attrs)
    if grid := options.get("core_grid"):
        options["core_grid"] = _call("CoreGrid", x=grid[0], y=grid[1])
    if query.output_memory is not None:
        options["memory_config"] = _memory_config(query.output_memory)
    if query.output_dtype is not None:
        options["dtype"] = _name(ops.DTYPES[query.output_dtype])
    if query.program_config is not None:
        fields = dict(query.program_config)
        fields[ops.GRID] = _call("CoreCoord", *fields[ops.GRID])
        if "fused_activation" in fields:
            kind = _name(f"UnaryOpType.{fields['fused_activation'].upper()}")
            fields["fused_activation"] = _call("UnaryWithParam", kind)
        options["program_config"] = _call(fields.pop("type"), **fields)
    if query.compute_config is not None:
        fields = dict(query.compute_config)
        if "math_fidelity" in fields:
            fields["math_fidelity"] = _name(f"MathFidelity.{fields['math_fidelity']}")
        arch = {"name": "device.arch", "args": (), "options": {}}
        options["compute_kernel_config"] = _call("init_device_compute_kernel_config", arch, **fields)
    return _call(query.op, *({"name": name} for name in operands[:required]), **options)
