"""Why an op has no legal model, and what would give it one."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tilescope.chips.devices import DEVICES
from tilescope.chips.formats import FORMATS
from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.buffers import Buffers
from tilescope.golden.balancer.op_models import OVERFLOWS, Legal, legal_models, split_of
from tilescope.golden.balancer.padding import paddings
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.work import Work
from tilescope.netlist import l1_buffers


def grid_text(grid: Pair) -> str:
    return f"{grid[0]}x{grid[1]}"


def why_not_on(grid: Pair, legal: Legal, rules: Rules) -> str:
    """For a grid that none of an op's models has."""
    shape, device = legal.work.shape, rules.device
    if grid[0] > device.rows or grid[1] > device.cols:
        return f"the chip is only {grid_text((device.rows, device.cols))}"
    if shape.rows % grid[0] or shape.cols % grid[1]:
        return f"that does not divide its {shape.rows} x {shape.cols} tiles"
    reasons = (rejection.reason for rejection in legal.rejections if rejection.grid == grid)
    return next(reasons, "the axis that it joins or reduces cannot be split")


def explain(name: str, work: Work, rules: Rules, padding_knob: str) -> str:
    """`padding_knob` is the one that forbids padding this op, if any does."""
    rejections = legal_models(work, rules).rejections
    tried = [
        (Buffers(work, split_of(work, grid, stream, 1, rules), 1, rules), stream)
        for grid, stream, reason in rejections
        if reason == OVERFLOWS
    ]
    nearest, stream = min(tried, key=lambda each: each[0].l1_bytes)
    op = nearest.op()
    buffers = l1_buffers(op, nearest.feeds())
    device, need_bytes = rules.device, sum(buffers.values())
    over_bytes = need_bytes - device.usable_l1_bytes
    listed = ", ".join(f"{label} {size:,}" for label, size in buffers.items())
    streamed = f" streamed {grid_text(stream[:2])}" if stream.factor > 1 else ""
    lines = [
        f"{name} ({work.type}, {' x '.join(map(str, work.shape))} tiles) fits no grid of the "
        f"{grid_text((device.rows, device.cols))} chip. Every candidate overflows L1 ({len(tried)} tried).",
        f"The nearest, grid {grid_text(op.grid)}{streamed}, needs {need_bytes:,} bytes a core ({listed}): "
        f"{over_bytes:,} more than the {device.usable_l1_bytes:,} usable.",
    ]
    others = Counter(rejection.reason for rejection in rejections if rejection.reason != OVERFLOWS)
    lines += [f"Another {amount} were not tried, since {reason}." for reason, amount in others.items()]
    remedies = _remedies(work, rules, padding_knob)
    if over_bytes <= device.l1_reserved_bytes:
        remedies.append(f"raise PYBUDA_EXTRA_L1_MARGIN by {over_bytes}, which takes from the backend's share")
    if remedies:
        lines += ["Any one of these makes it fit:", *(f"  - {remedy}" for remedy in remedies)]
    else:
        lines.append(
            "No single knob makes it fit. Give smaller Shapes (shapes=), or split the op in the model."
        )
    return "\n".join(lines)


def _remedies(work: Work, rules: Rules, padding_knob: str) -> list[str]:
    """Each is tried before it is offered."""
    device, whole = rules.device, DEVICES[rules.device.arch]
    relaxed = {
        "unset PYBUDA_DISABLE_STREAM_OUTPUT": replace(rules, stream_outputs=True),
        "unset PYBUDA_SUPRESS_T_FACTOR_MM": replace(rules, max_matmul_stream=0),
        "unset PYBUDA_DISABLE_MIN_MATMUL_BUFFER": replace(rules, min_matmul_buffer=True),
        "set PYBUDA_ENABLE_SINGLE_BUFFER_FALLBACK=1": replace(rules, single_buffer_fallback=True),
        "unset TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE and PYBUDA_EXTRA_L1_MARGIN": replace(
            rules, device=replace(device, l1_reserved_bytes=whole.l1_reserved_bytes)
        ),
        f"compile for the whole {grid_text((whole.rows, whole.cols))} chip": replace(
            rules, device=replace(device, rows=whole.rows, cols=whole.cols)
        ),
    }
    remedies = [text for text, other in relaxed.items() if legal_models(work, other).models]
    if padding_knob and (fit := next((w for w in paddings(work) if legal_models(w, rules).models), None)):
        remedies.insert(
            0, f"unset {padding_knob}, so that it is padded to {fit.shape.rows} x {fit.shape.cols} tiles"
        )
    narrow = "Bfp8" if FORMATS[work.out_df].family == "A" else "Bfp8_b"
    if not work.to_host and legal_models(work._replace(out_df=narrow, intermed_df=narrow), rules).models:
        remedies.append(f"make its output and intermediate formats {narrow}")
    return remedies
