"""golden.json: the outcome of a golden compile. Apart from its reader, so that writing it loads no pandas."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

FILE_NAME = "golden.json"
MARK = "tilescope_golden"
VERSION = 1


@dataclass
class GoldenSummary:
    status: str = "running"
    """In the end passed, mismatch, hung or failed."""
    error: str | None = None
    bad_input: bool = False
    pcc: float | None = None
    rel_rms: float | None = None
    gain: float | None = None
    inputs_per_s: float | None = None
    epochs: int | None = None
    peak_l1_pct: float | None = None
    microbatch: int | None = None
    ignored_knobs: list[str] = field(default_factory=list)
    """Set, but not modelled or never consulted."""
    ignored_because: dict[str, str] = field(default_factory=dict)
    idle_knobs: list[str] = field(default_factory=list)
    """Consulted, but the netlist comes out the same without them."""
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    inputs_token: str | None = None
    input_shapes: dict[str, list[int]] = field(default_factory=dict)
    checks: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By stage: how its graph, in float32, compares with onnxruntime."""
    fusing_nodes: int | None = None
    fusing_index: dict[str, int] = field(default_factory=dict)
    """How many nodes PYBUDA_FUSE_OP_FIRST_IND and _LAST_IND count over, and each op's index among them."""
    ops: list[dict[str, Any]] = field(default_factory=list)

    def ignore(self, reasons: Mapping[str, str]) -> None:
        self.ignored_because |= reasons
        self.ignored_knobs = list(self.ignored_because)


def summary_text(summary: GoldenSummary) -> str:
    """A field to a line: `indent` would take the slow encoder through every op."""
    fields = {MARK: VERSION, **vars(summary)}
    fields["checks"] = {
        stage: check if math.isfinite(check["worst_rel_rms"]) else check | {"worst_rel_rms": None}
        for stage, check in summary.checks.items()
    }
    return "{\n" + ",\n".join(f' "{name}": {json.dumps(value)}' for name, value in fields.items()) + "\n}\n"
