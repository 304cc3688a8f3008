"""PyBuda's knobs that may mend a problem. The golden device takes the same ones."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tilescope.chips.formats import FORMATS
from tilescope.runs import Run
from tilescope.runs.op_rows import placed_ops
from tilescope.runs.remedies import MainProblem, Remedy, overriding, setting, unsetting

_LESS_BUFFERING = (
    "PYBUDA_DISABLE_FORK_JOIN_BUF",
    "PYBUDA_DISABLE_FORK_JOIN_NOPS",
    "PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS",
    "PYBUDA_MAX_FORK_JOIN_BUF",
)
_LESS_ROOM = (
    "PYBUDA_DISABLE_STREAM_OUTPUT",
    "PYBUDA_DISABLE_PADDING_PASS",
    "PYBUDA_SUPRESS_T_FACTOR_MM",
    "TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE",
)
_LESS_PRECISION = (
    "PYBUDA_AMP_LIGHT",
    "PYBUDA_AMP_LEVEL",
    "PYBUDA_DISABLE_STABLE_SOFTMAX",
    "PYBUDA_EXP_APPROX",
)


def remedies(run: Run, problem: MainProblem) -> Iterator[Remedy]:
    if problem.kind == "deadlock":
        yield from _for_deadlock(run, problem.ops)
    elif problem.kind == "l1":
        yield from _for_l1(run, next(iter(problem.ops), None))
    elif problem.kind == "accuracy":
        yield from _for_accuracy(run)
    elif problem.kind == "bottleneck":
        yield from _for_speed(run)


def _for_deadlock(run: Run, cycle: Sequence[str]) -> Iterator[Remedy]:
    yield from unsetting(run, _LESS_BUFFERING)
    queues = {**dict.fromkeys(_LESS_BUFFERING[:2]), "PYBUDA_FORK_JOIN_BUF_QUEUES": 1}
    yield Remedy("Buffer the short path in DRAM (PYBUDA_FORK_JOIN_BUF_QUEUES=1)", queues)
    for join in cycle[1:2]:
        yield from overriding(run, f"Start a new epoch at {join}", {join: {"epoch_break": True}})
    yield setting("Give every op an epoch of its own", "PYBUDA_SINGLE_OP_EPOCHS")


def _for_l1(run: Run, op: str | None) -> Iterator[Remedy]:
    """The golden device lists what would make its op fit. A real compile gets the usual candidates."""
    for line in re.findall(r"^  - (.*)", run.message or "", re.MULTILINE):
        title = line[0].upper() + line[1:]
        if line.startswith("unset "):
            yield Remedy(title, dict.fromkeys(re.findall(r"\b[A-Z][A-Z0-9_]{5,}", line)))
        elif found := re.match(r"set (\w+)=(\w+)", line):
            yield Remedy(title, {found[1]: found[2]})
        elif op and (found := re.match(r"make its output.* (\w+)$", line)):
            yield from overriding(run, f"Write {op} as {found[1]}", {op: {"out_format": found[1]}})
    yield from unsetting(run, _LESS_ROOM)
    yield setting("Single-buffer what does not fit", "PYBUDA_ENABLE_SINGLE_BUFFER_FALLBACK")
    yield setting("Store weights in 8 bits", "PYBUDA_AMP_LIGHT")


def _for_accuracy(run: Run) -> Iterator[Remedy]:
    if run.knobs.get("PYBUDA_AMP_LIGHT") in ("2", "3"):
        yield setting("Store weights in 8 bits rather than 4", "PYBUDA_AMP_LIGHT")
    yield from unsetting(run, _LESS_PRECISION)
    if (default := FORMATS.get(run.knobs.get("PYBUDA_DEFAULT_DF") or "")) and default.is_block_float:
        yield setting("Use 16 bits by default", "PYBUDA_DEFAULT_DF", "Float16_b")
    careful = {"TILESCOPE_FIDELITY": "HiFi4", "TILESCOPE_FP32_DEST": 1}
    if not run.toolchain.needs_card:  # A real PyBuda has no variable for either.
        yield Remedy("Use HiFi4 and a 32-bit dest by default", careful)
    yield setting("Rule out fusing", "PYBUDA_DISABLE_OP_FUSING")


def _for_speed(run: Run) -> Iterator[Remedy]:
    if not (run.knobs.get("PYBUDA_AMP_LIGHT") or run.knobs.get("PYBUDA_AMP_LEVEL")):
        yield setting("Store weights in 8 bits, at HiFi2", "PYBUDA_AMP_LIGHT")
    if (run.knobs.get("PYBUDA_BALANCER_POLICY_TYPE") or "default") in ("default", "NLP"):
        target = int(max(op["limiter_cycles"] for op in placed_ops(run)) * 0.6)
        yield setting("Aim every op at fewer cycles", "PYBUDA_NLP_MANUAL_TARGET", target)
    yield setting("Balance with another policy", "PYBUDA_BALANCER_POLICY_TYPE", "Ribbon")
