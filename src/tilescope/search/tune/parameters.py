"""What a tune may change: formats, fidelity and dest width, for groups of ops that play the same part."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from tilescope.chips.formats import FIDELITY_PHASES, FORMATS
from tilescope.chips.op_types import MATMUL
from tilescope.knobs import OpOverrides
from tilescope.knobs.overrides import lasting_key, modules_of
from tilescope.runs.op_rows import Op, multiplies, override_fields
from tilescope.search.tune.optimiser import Parameter, Setting

MOST_GROUPS = 14
_FIELDS = ("fidelity", "weight_format", "out_format", "fp32_dest")
_NARROWEST_BITS = 4


@dataclass(frozen=True)
class OpParameter:
    keys: tuple[str, ...]
    """Of its ops, as overrides name them."""
    field: str
    values: tuple[Any, ...]
    """The most accurate first."""
    parameter: Parameter


def find_parameters(ops: Sequence[Op], pinned: OpOverrides) -> list[OpParameter]:
    """What the user has overridden stays as it is. Ops that the balancer added have nothing to choose."""
    ops = [op for op in ops if "legal_formats" in op]
    pinned = pinned.among(modules_of(ops))
    total = sum(map(_work, ops)) or 1
    parameters = []
    for group in _groups(ops):
        for field in _FIELDS:
            alike: dict[tuple[Any, ...], list[Op]] = defaultdict(list)
            for op in group:
                values = _possible_values(op, field)
                if field not in override_fields(op, pinned) and len(values) > 1:
                    alike[values, op[field]].append(op)
            for (values, now), members in alike.items():
                parameter = Parameter(len(values), values.index(now), sum(map(_work, members)) / total)
                keys = tuple(lasting_key(op["name"], op.get("fused_parts", ())) for op in members)
                parameters.append(OpParameter(keys, field, values, parameter))
    return parameters


def overrides_for(parameters: Sequence[OpParameter], setting: Setting, pinned: OpOverrides) -> str | None:
    """The value of TILESCOPE_OP_OVERRIDES."""
    entries = {pattern: dict(fields) for pattern, fields in pinned.entries.items()}
    for each, level in zip(parameters, setting, strict=True):
        for key in each.keys if level != each.parameter.start else ():
            entries.setdefault(key, {})[each.field] = each.values[level]
    return json.dumps(entries) if entries else None


def _work(op: Op) -> float:
    return float(op["cores"] * op["limiter_cycles"])


def _role(op: Op) -> tuple[Any, ...]:
    """Names differ from layer to layer only in the first number."""
    names = op.get("fused_parts") or [op["name"]]
    return op["type"], bool(op.get("legal_weight_formats")), *(re.sub(r"_\d+", "", name) for name in names)


def _groups(ops: Sequence[Op]) -> list[list[Op]]:
    """The finest grouping whose largest few groups hold most of the work. The rest make one more group."""
    keys: list[Callable[[Op], Hashable]] = [
        lambda op: op["name"],
        lambda op: (_role(op), op.get("in_shapes"), op.get("out_shape")),
        _role,
    ]
    for key in keys:
        found: dict[Hashable, list[Op]] = defaultdict(list)
        for op in ops:
            found[key(op)].append(op)
        groups = sorted(found.values(), key=lambda group: -sum(map(_work, group)))
        rest = [op for group in groups[MOST_GROUPS - 1 :] for op in group]
        if len(groups) <= MOST_GROUPS or (
            key is not keys[0] and sum(map(_work, rest)) < sum(map(_work, ops)) / 4
        ):
            break
    return [*groups[: MOST_GROUPS - 1], rest]


def _possible_values(op: Op, field: str) -> tuple[Any, ...]:
    """From what the op has now downwards. Only a 32-bit dest, which is often free, is a way up."""
    if field == "fp32_dest":
        is_free = op.get("can_fp32_dest") and field in op and (op["type"] == MATMUL or op[field])
        return (True, False) if is_free else ()
    if field == "fidelity":
        phases = FIDELITY_PHASES.get(op.get(field, ""), 0) if multiplies(op) else 0
        lower = (name for name, its in FIDELITY_PHASES.items() if its <= phases)
        return tuple(sorted(lower, key=FIDELITY_PHASES.__getitem__, reverse=True))
    if field == "weight_format" and op["type"] != MATMUL:
        return ()
    legal = op.get("legal_formats" if field == "out_format" else "legal_weight_formats", ())
    if op.get(field) not in legal:
        return ()
    return tuple(name for name in legal[legal.index(op[field]) :] if FORMATS[name].bits >= _NARROWEST_BITS)
