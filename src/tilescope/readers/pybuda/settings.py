"""PyBuda's JSON dumps of settings: amp_settings.json and compile_and_runtime_config.json."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tilescope.chips.formats import FORMATS
from tilescope.errors import InputError
from tilescope.io.structured import load_json
from tilescope.io.text import read_text
from tilescope.netlist.read import MAX_BYTES
from tilescope.readers.pybuda.sheets import Rows
from tilescope.readers.pybuda.writers import FIDELITY_CODES, INVALID_CODE

VARIABLES_TABLE = "Variables in force"
_FORMAT_NAMES = {each.code: name for name, each in FORMATS.items() if each.code is not None}
_FIDELITY_NAMES = {code: name for name, code in FIDELITY_CODES.items()}
_CODED = {
    "output_df": ("out_format", _FORMAT_NAMES),
    "intermediate_df": ("intermed_format", _FORMAT_NAMES),
    "accumulate_df": ("acc_format", _FORMAT_NAMES),
    "math_fidelity": ("fidelity", _FIDELITY_NAMES),
}


def read_object(path: Path) -> dict[str, Any]:
    document = load_json(read_text(path, max_bytes=MAX_BYTES), path)
    if not isinstance(document, dict):
        raise InputError("should hold one JSON object.", path=path)
    return document


def read_amp_settings(path: Path, warnings: list[str]) -> Rows:
    """The ops only. Inputs, parameters and queues are there too, but have no place in an op table."""
    rows: Rows = {}
    unknown = []
    for name, node in read_object(path).items():
        if not isinstance(node, dict):
            raise InputError(f"{name} should be an object with an op's formats.", path=path)
        if node.get("op_type") in (None, "queue"):
            continue
        row = rows[name] = {"name": name, "type": str(node["op_type"])}
        for key, (column, names) in _CODED.items():
            code = node.get(key)
            if type(code) in (int, float) and code in names:
                row[column] = names[code]
            elif code in names.values():
                row[column] = code
            elif code not in (None, INVALID_CODE):
                unknown.append(f"{name} has {key} {code!r:.40}")
        if "acc_format" in row:
            row["fp32_dest"] = row["acc_format"] == "Float32"
        if isinstance(tags := node.get("tags"), dict):
            row |= {key: str(tags[key]) for key in ("original_op_type", "layer") if key in tags}
    if unknown:
        warnings.append(f"{path.name}: {unknown[0]}, an unknown code. Such cells ({len(unknown)}) are blank.")
    if not rows:
        warnings.append(f"{path.name} lists no ops.")
    return rows


def read_config(path: Path, warnings: list[str]) -> dict[str, str]:
    """The variables that were in force during the compile, those that the script set included."""
    return {name: str(value) for name, value in read_object(path).items()}
