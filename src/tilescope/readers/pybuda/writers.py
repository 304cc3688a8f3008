"""PyBuda's op_perf.csv, balancer_score.csv and amp_settings.json, as the golden device writes them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from tilescope.chips.formats import FORMATS
from tilescope.netlist import Estimate, Netlist

BANDWIDTH_INPUTS = 8
INPUT_BANDWIDTHS = tuple(f"estimated_input_bw_{index}" for index in range(BANDWIDTH_INPUTS))
OUTPUT_BANDWIDTH = "estimated_output_bw_0"
OP_PERF_COLUMNS = ("name", "type", "epoch", "grid", "tiles", "cycles", "limiter_cycles")
"""The whole header until April 2024, when the bandwidths were added."""
SCORE_CLOCK_HZ = 1e9
"""PyBuda scores every chip at this clock."""
FIDELITY_CODES = {"LoFi": 0, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
INVALID_CODE = 255
_AMP_KEYS = (
    "accumulate_df",
    "input_df",
    "input_parameter_indices_to_optimize",
    "intermediate_df",
    "is_gradient_op",
    "math_fidelity",
    "name_regex_match",
)


def op_perf_text(netlist: Netlist, estimates: Mapping[str, Estimate]) -> str:
    lines = [", ".join((*OP_PERF_COLUMNS, *INPUT_BANDWIDTHS, OUTPUT_BANDWIDTH))]
    for graph in netlist.graphs:
        for op in graph.ops:
            cycles, limiter = estimates[op.name].cycles, estimates[op.name].limiter
            inputs = (*limiter.input_bandwidths, *[0.0] * BANDWIDTH_INPUTS)[:BANDWIDTH_INPUTS]
            bandwidths = ", ".join(f"{rate:f}" for rate in (*inputs, limiter.output_bandwidth))
            # PyBuda quotes nothing, which would split such a name.
            name = '"' + op.name.replace('"', '""') + '"' if set(op.name) & set(',"') else op.name
            lines.append(
                f"{name}, {op.type}, {graph.epoch},{op.grid[0]}x{op.grid[1]}, {op.shape.tiles}, "
                f"{'' if cycles is None else cycles}, {limiter.cycles}, {bandwidths}"
            )
    return "\n".join(lines) + "\n"


def balancer_score_text(epoch_cycles: Mapping[int, int]) -> str:
    rows = [*epoch_cycles.items(), ("total", sum(epoch_cycles.values()))]
    return "epoch, score\n" + "".join(f"{key}, {SCORE_CLOCK_HZ / max(cycles, 1):g}\n" for key, cycles in rows)


def amp_settings_text(netlist: Netlist, tags: Mapping[str, Mapping[str, Any]] | None = None) -> str:
    """Like PyBuda's, it leaves out the queues that join epochs. It has one node a line."""
    tags = tags or {}
    blank: dict[str, Any] = {**dict.fromkeys(_AMP_KEYS), "epoch_type": 1}
    nodes = {
        name: blank | {"op_type": "queue", "output_df": _code(queue.df)}
        for name, queue in netlist.queues.items()
        if queue.role not in ("epoch_to_epoch", "buffering")
    }
    for op in netlist.ops():
        nodes[op.name] = blank | {
            "accumulate_df": _code(op.acc_df),
            "intermediate_df": _code(op.intermed_df),
            "is_gradient_op": op.gradient_op,
            "math_fidelity": FIDELITY_CODES.get(op.fidelity, INVALID_CODE),
            "op_type": op.type,
            "output_df": _code(op.out_df),
        }
    lines = (
        f"    {json.dumps(name)}: {json.dumps(node | {'tags': dict(tags.get(name, {}))}, sort_keys=True)}"
        for name, node in sorted(nodes.items())
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _code(df: str) -> int:
    code = FORMATS[df].code
    return INVALID_CODE if code is None else code
