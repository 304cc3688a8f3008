"""A run's formats and fidelities, module by module, as Python for TT-NN."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tilescope import wording
from tilescope.analysis.modules import module_choices
from tilescope.runs.opening import require_run
from tilescope.runs.run import Run

_DTYPES = {"Float32": "float32", "Float16_b": "bfloat16", "Bfp8_b": "bfloat8_b", "Bfp4_b": "bfloat4_b"}
# TT-NN has no 2-bit format, and none with a 5-bit exponent.
_NEAREST = {"Bfp2_b": "Bfp4_b", "Float16": "Float16_b", "Bfp8": "Bfp8_b", "Bfp4": "Bfp4_b", "Bfp2": "Bfp4_b"}

_START = """\
#
# Their accuracy was simulated for PyBuda's kernels. TT-NN's differ, so check the result there.
#
#     module = {example}
#     weight = ttnn.from_torch(w, dtype=MODULES[module].weights, layout=ttnn.TILE_LAYOUT, device=device)
#     y = ttnn.linear(
#         x, weight, dtype=MODULES[module].output, compute_kernel_config=compute_kernel_config(module, device)
#     )

from typing import NamedTuple, Optional

import ttnn


class ModulePrecision(NamedTuple):
    weights: Optional[ttnn.DataType]
    output: ttnn.DataType
    math_fidelity: ttnn.MathFidelity
    fp32_dest_acc_en: bool = False
    packer_l1_acc: bool = False
    math_approx_mode: bool = False


MODULES = {{
"""
_END = """\
}


def compute_kernel_config(module, device):
    chosen = MODULES[module]
    return ttnn.init_device_compute_kernel_config(
        device.arch(),
        math_fidelity=chosen.math_fidelity,
        fp32_dest_acc_en=chosen.fp32_dest_acc_en,
        packer_l1_acc=chosen.packer_l1_acc,
        math_approx_mode=chosen.math_approx_mode,
    )
"""
_FLAGS = {
    "fp32_dest": "fp32_dest_acc_en",
    "l1_accumulate": "packer_l1_acc",
    "approximate": "math_approx_mode",
}


@dataclass(frozen=True)
class TtnnConfig:
    """A run's choices for TT-NN."""

    text: str
    """Python that defines `MODULES` and `compute_kernel_config(module, device)`."""
    table: pd.DataFrame
    """A row for each module, with the run's own formats, fidelity and flags."""
    replaced_formats: list[str]
    """The run's formats that TT-NN lacks. The text has the nearest that is no narrower."""
    warnings: list[str]


def ttnn_config(run: Run | int | str | os.PathLike[str]) -> TtnnConfig:
    """Write a run's choices for each module as TT-NN dtypes and compute kernel configs.

    Args:
        run: A run of the golden device, or its number, name or folder.
    """
    found = require_run(run)
    table = module_choices(found.report)
    rows = table.to_dict("records")
    lacking: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        for name in sorted({row["weight_format"], row["out_format"]} & _NEAREST.keys()):
            lacking[name].append(row["module"])
    warnings = [
        f"TT-NN has no {name}, so {_dtype(name)} stands for it in {wording.some_of(modules)}."
        for name, modules in lacking.items()
    ]
    if mixed := [row["module"] for row in rows if row["mixed"]]:
        warnings.append(
            f"The ops of {wording.some_of(mixed)} differ. Each module has its most accurate choice."
        )
    on_device = found.ops[found.ops["fidelity"].notna() & (found.ops["type"] != "nop")]
    if loose := list(on_device.loc[on_device["module"].isna(), "name"]):
        warnings.append(f"Left out, since they are in no module: {wording.some_of(loose)}.")
    example = next((row["module"] for row in rows if pd.notna(row["weight_format"])), "")
    title = f"# The formats and fidelities of Tilescope's run {found.id!r}, of {found.request.title!r}.\n"
    comments = "".join(f"# {repr(text)[1:-1]}\n" for text in warnings)
    text = "".join([title, comments, _START.format(example=repr(example)), *map(_line, rows), _END])
    return TtnnConfig(text, table, list(lacking), warnings)


def _dtype(data_format: Any) -> str:
    return "None" if pd.isna(data_format) else f"ttnn.{_DTYPES[_NEAREST.get(data_format, data_format)]}"


def _line(row: Mapping[str, Any]) -> str:
    arguments = [
        _dtype(row["weight_format"]),
        _dtype(row["out_format"]),
        f"ttnn.MathFidelity.{row['fidelity']}",
    ]
    arguments += [f"{flag}=True" for column, flag in _FLAGS.items() if row[column]]
    return f"    {row['module']!r}: ModulePrecision({', '.join(arguments)}),\n"
