"""A report's ops by the model's own modules, and the formats that each module was given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from tilescope import wording
from tilescope.chips.formats import FIDELITY_PHASES, FORMATS
from tilescope.errors import InputError
from tilescope.model.module_paths import is_within
from tilescope.model.report import Report
from tilescope.netlist import Netlist

_NO_MODULES = "These ops have no modules. A golden run has them, if the model's file names its layers."
_CHOICES = ("weight_format", "out_format", "fidelity", "fp32_dest", "l1_accumulate", "approximate")


def module_of(ops: pd.DataFrame, name: str) -> str | None:
    paths = ops.loc[ops["name"] == name, "module"].dropna() if "module" in ops else ()
    return next(iter(paths), None)


def ops_within(ops: pd.DataFrame, pattern: str) -> pd.DataFrame:
    """The ops whose module a pattern matches. It is an error if there are none."""
    paths = list(ops["module"].dropna().unique()) if "module" in ops else []
    if not paths:
        raise InputError(_NO_MODULES)
    matched = [path for path in paths if is_within(path, pattern)]
    if not matched:
        raise InputError(f"No module matches {pattern}. The modules are {wording.some_of(paths, 6)}.")
    return ops[ops["module"].isin(matched)]


def module_choices(report: Report) -> pd.DataFrame:
    """A row for each `module` on the device, with its number of `ops` and its formats, fidelity and flags.

    Where a module has weights, the ops that multiply by them decide. Where the deciding ops differ, the row
    has the most accurate choice, and `mixed` names the column. `out_format` is the last op's.
    """
    if not report.fills("module"):
        raise InputError(_NO_MODULES)
    netlist = report.part(Netlist)
    if netlist is None:
        raise InputError("There is no placement, so no formats were settled. Use a run that compiled.")
    attributes = {op.name: op.attributes for op in netlist.ops()}
    chosen = report.ops[report.ops["name"].isin(attributes) & (report.ops["type"] != "nop")]
    rows = [
        {"module": module, "ops": len(ops), **_choices([op.dropna() for _, op in ops.iterrows()], attributes)}
        for module, ops in chosen.groupby("module", sort=False)
    ]
    return pd.DataFrame(rows, columns=["module", "ops", *_CHOICES, "mixed"])


def _choices(ops: Sequence[pd.Series], attributes: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    products = [op for op in ops if _has_weights(op) and op["type"] in ("matmul", "depthwise")]
    deciding = products or [op for op in ops if not op.get("sparse")] or ops
    flags = [attributes[op["name"]] for op in deciding]
    found: dict[str, set[Any]] = {
        "weight_format": {op["weight_format"] for op in deciding if _has_weights(op)},
        "fidelity": {op["fidelity"] for op in deciding},
        "fp32_dest": {bool(op["fp32_dest"]) for op in deciding},
    }
    return {
        "weight_format": _widest(found["weight_format"]),
        "out_format": ops[-1]["out_format"],
        "fidelity": max(found["fidelity"], key=FIDELITY_PHASES.__getitem__),
        "fp32_dest": any(found["fp32_dest"]),
        "l1_accumulate": any(each.get("l1_acc") for each in flags),
        "approximate": any(each.get("approximate_mode") for each in flags),
        "mixed": tuple(column for column, values in found.items() if len(values) > 1),
    }


def _has_weights(op: pd.Series) -> bool:
    """A netlist also gives a weights' format to a matmul by a constant, such as the ones that sum a row."""
    return "weight_format" in op and len(op.get("legal_weight_formats", ())) > 0


def _widest(formats: Iterable[str]) -> str | None:
    return max(sorted(formats), key=lambda name: FORMATS[name].bits, default=None)
