"""A golden run's knobs and per-op overrides, as the lines that tell a real PyBuda the same."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tilescope.knobs import KnobValues, OpOverrides, pybuda
from tilescope.knobs.overrides import KNOB
from tilescope.runs import Run
from tilescope.runs.op_rows import override_fields, placed_ops

_HEAD = """\
# From Tilescope's golden device, which names ops as PyBuda does but may number them differently.
# Check the names against PyBuda's netlist before relying on this. Put it before the compile.
import os

import pybuda
"""
_MIXED = ("out_format", "weight_format", "fidelity", "fp32_dest")


def pybuda_snippet(run: Run) -> str:
    knobs = KnobValues(run.knobs, pybuda.catalogue())
    variables = {name: text for name, text in run.knobs.items() if name.startswith("PYBUDA_") and text}
    blocks = [
        "".join(f"os.environ[{json.dumps(name)}] = {json.dumps(text)}\n" for name, text in variables.items())
    ]
    everywhere: dict[str, Any] = {"fp32_dest": True} if knobs.flag("TILESCOPE_FP32_DEST") else {}
    if knobs.is_set("TILESCOPE_FIDELITY"):
        everywhere["fidelity"] = knobs.text("TILESCOPE_FIDELITY")
    if everywhere:
        blocks.append(_rule([".*"], everywhere))

    overrides, placing = OpOverrides.parse(run.knobs.get(KNOB)), ""
    alike: dict[tuple[tuple[str, Any], ...], list[str]] = defaultdict(list)
    for op in placed_ops(run):
        fields, name = override_fields(op, overrides), json.dumps(op["name"])
        if fields.get("fp32_dest") is False:
            fields["fp32_dest"] = op["acc_format"]
        if mixed := tuple((field, fields[field]) for field in _MIXED if field in fields):
            alike[mixed].append(re.escape(op["name"]))
        if "grid" in fields:
            placing += f"pybuda.config.override_op_size({name}, ({fields['grid'].replace('x', ', ')}))\n"
        if fields.get("epoch_break"):
            placing += f"pybuda.config.set_epoch_break({name})\n"
    blocks += [_rule(patterns, dict(mixed)) for mixed, patterns in alike.items()]
    return "\n".join(filter(None, [_HEAD, *blocks, placing]))


def _rule(patterns: Sequence[str], fields: Mapping[str, Any]) -> str:
    lines = [""]
    for pattern in patterns:
        if lines[-1] and len(lines[-1]) + len(pattern) > 80:
            lines.append("")
        lines[-1] += f"{pattern}|"
    lines[-1] = lines[-1][:-1]
    arguments = {"name_regex": "\n    ".join(map(json.dumps, lines))}
    if "out_format" in fields:
        arguments["output_df"] = f"pybuda.DataFormat.{fields['out_format']}"
    if "weight_format" in fields:
        # False leaves an operand alone if it is an activation.
        held = f"(pybuda.DataFormat.{fields['weight_format']}, False)"
        arguments["input_df"] = f"{{1: {held}, 2: {held}}}"
    if "fidelity" in fields:
        arguments["math_fidelity"] = f"pybuda.MathFidelity.{fields['fidelity']}"
    if "fp32_dest" in fields:
        dest = "Float32" if fields["fp32_dest"] is True else fields["fp32_dest"]
        arguments["accumulate_df"] = arguments["intermediate_df"] = f"pybuda.DataFormat.{dest}"
    listed = "".join(f"    {name}={text},\n" for name, text in arguments.items())
    return f"pybuda.config.configure_mixed_precision(\n{listed})\n"
