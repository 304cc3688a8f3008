"""Tell the per-op overrides that a golden run took from those that it refused, or that reached no op."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from tilescope.errors import InputError
from tilescope.knobs import OpOverrides
from tilescope.knobs.overrides import KNOB, modules_of
from tilescope.runs import Run
from tilescope.runs.op_rows import Op, placed_ops
from tilescope.runs.tunable import HandedOverride


def taken_overrides(run: Run) -> tuple[dict[str, dict[str, Any]], list[HandedOverride]]:
    """The fields that took effect, by op, and a row with the reason for each that did not."""
    overrides, ops = OpOverrides.parse(run.knobs.get(KNOB)), placed_ops(run)
    if overrides.entries and not ops:
        raise InputError(
            f"Run {run.id} has no placement, so its overrides name no ops. Use a run that compiled."
        )
    overrides = overrides.among(modules_of(op for op in ops if "legal_formats" in op))
    taken: dict[str, dict[str, Any]] = defaultdict(dict)
    refused, reached = [], set()
    names = [name for op in ops for name in (op["name"], *op.get("fused_parts", ()))]
    idle = {
        (key, field): "it matches no name in the golden run's op table"
        for key in overrides.unmatched(names)
        for field in overrides.entries[key]
    }
    for op in ops:
        for field, key in overrides.deciding_keys(op["name"], op.get("fused_parts", ())).items():
            value = overrides.entries[key][field]
            if field == "epoch_break" and not value:
                continue
            if reason := _why_no_such_setting(op, field):
                idle.setdefault((key, field), reason)
                continue
            reached.add((key, field))
            if (instead := _ran_instead(op, field, value)) is None:
                taken[op["name"]][field] = op["acc_format"] if field == "fp32_dest" else value
            else:
                reason = f"the golden run could not take it, and ran with {instead}"
                refused.append(HandedOverride(op["name"], field, value, (), reason))
    # A wide key may pass over some ops. It is left out only if it has no others.
    refused += [
        HandedOverride(key, field, overrides.entries[key][field], (), reason)
        for (key, field), reason in idle.items()
        if (key, field) not in reached
    ]
    return dict(taken), refused


def _why_no_such_setting(op: Op, field: str) -> str | None:
    if "legal_formats" not in op:
        return f"the balancer added {op['name']}, which takes no override"
    if field == "weight_format" and not op.get("weight_format"):
        return f"{op['name']} has no weights"
    return None


def _ran_instead(op: Op, field: str, value: Any) -> str | None:
    """What the op had, if that is not the value. A grid or an epoch break is followed, or ends the run."""
    if field == "fp32_dest":
        return None if (op["acc_format"] == "Float32") == value else f"a {op['acc_format']} dest"
    if field in ("out_format", "weight_format", "fidelity") and op.get(field, value) != value:
        return str(op[field])
    return None
