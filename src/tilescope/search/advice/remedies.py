"""A run's main problem, and a few concrete changes that may mend it. Nothing here is checked yet."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilescope import wording
from tilescope.chips.formats import FIDELITY_PHASES, FORMATS
from tilescope.knobs import OpOverrides
from tilescope.knobs.overrides import KNOB
from tilescope.model.status import Status
from tilescope.netlist import Simulation
from tilescope.readers.accuracy import Accuracy
from tilescope.runs import Run
from tilescope.search.tune.dials import Op, fused_parts, multiplies, placed_ops
from tilescope.watcher import Finding

_WORST_OPS = 3
_NO_FIT = re.compile(r"^(\S+) \(.*fits no grid|no valid grids", re.MULTILINE)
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


@dataclass(frozen=True)
class Remedy:
    title: str
    changes: Mapping[str, Any]
    """Knobs to lay over the run's."""


@dataclass(frozen=True)
class Problem:
    kind: str
    """accuracy, bottleneck, l1, deadlock, hang or none."""
    text: str
    op: str | None = None
    remedies: Sequence[Remedy] = ()


def main_problem(run: Run) -> Problem:
    report = run.report
    simulation, finding = report.part(Simulation), report.part(Finding)
    if simulation and (deadlock := simulation.deadlock):
        cycle = [wait.op for wait in deadlock.cycle]
        text = f"Epoch {deadlock.epoch} deadlocks (simulated). {deadlock.summary}"
        return Problem("deadlock", text, next(iter(cycle), None), list(_for_deadlock(run, cycle)))
    if finding and finding.failed:
        return Problem("hang", finding.headline, None, list(_for_hang()))
    said = "\n".join([run.message or "", *report.findings])
    if run.status == Status.FAILED and (no_fit := _NO_FIT.search(said)):
        text = said[said.rfind("\n", 0, no_fit.start()) + 1 :].partition("\n")[0]
        return Problem("l1", text, no_fit[1], list(_for_l1(run, no_fit[1])))
    ops = placed_ops(run)
    if run.status == Status.MISMATCH:
        accuracy = report.part(Accuracy)
        first = accuracy.first_divergence if accuracy else None
        text = (
            f"The first op to diverge is {first}." if first else run.message or "The output does not match."
        )
        return Problem("accuracy", text, first, list(_for_accuracy(run, ops)))
    if run.status == Status.PASSED and ops:
        op = max(ops, key=lambda op: op["limiter_cycles"])
        bound = f", bound by {op['bound']}" if "bound" in op else ""
        cycles = wording.number(op["limiter_cycles"])
        text = f"The slowest op is {op['name']}: {cycles} cycles (estimated){bound}."
        equals = [each["name"] for each in ops if each["limiter_cycles"] == op["limiter_cycles"]]
        if equals[1:]:
            text += f" Just as slow: {wording.some_of(equals[1:])}."
        return Problem("bottleneck", text, op["name"], list(_for_speed(run, ops, op)))
    if run.status == Status.TIMEOUT and run.request.command and not finding:
        hint = "If a card hangs, run again with TT_METAL_WATCHER=1 to see where."
        return Problem("none", f"{run.message} {hint}")
    return Problem("none", run.message or "This run shows no problem that a knob is known to mend.")


def _switch(title: str, name: str, value: Any = 1) -> Remedy:
    return Remedy(f"{title} ({name}={value})", {name: value})


def _undoing(run: Run, names: Iterable[str]) -> Iterator[Remedy]:
    return (Remedy(f"Unset {name}", {name: None}) for name in names if run.knobs.get(name) is not None)


def _overriding(run: Run, title: str, fields_by_op: Mapping[str, Mapping[str, Any]]) -> Iterator[Remedy]:
    """Only the golden device takes per-op overrides from a knob."""
    if run.request.model and any(fields_by_op.values()):
        overrides = OpOverrides.parse(run.knobs.get(KNOB))
        parts = fused_parts(run)
        for name, fields in fields_by_op.items():
            for field, value in fields.items():
                overrides = overrides.with_choice(name, parts.get(name, ()), field, value)
        yield Remedy(title, {KNOB: overrides.text()})


def _for_deadlock(run: Run, cycle: Sequence[str]) -> Iterator[Remedy]:
    yield from _undoing(run, _LESS_BUFFERING)
    queues = {**dict.fromkeys(_LESS_BUFFERING[:2]), "PYBUDA_FORK_JOIN_BUF_QUEUES": 1}
    yield Remedy("Buffer the short path in DRAM (PYBUDA_FORK_JOIN_BUF_QUEUES=1)", queues)
    for join in cycle[1:2]:
        yield from _overriding(run, f"Start a new epoch at {join}", {join: {"epoch_break": True}})
    yield _switch("Give every op an epoch of its own", "PYBUDA_SINGLE_OP_EPOCHS")


def _for_hang() -> Iterator[Remedy]:
    yield _switch("Rule out fast dispatch", "TT_METAL_SLOW_DISPATCH_MODE")
    yield _switch("Rule out stale L1 contents", "TT_METAL_CLEAR_L1")


def _for_l1(run: Run, op: str | None) -> Iterator[Remedy]:
    """The golden device lists what would make its op fit. A real compile gets the usual candidates."""
    for line in re.findall(r"^  - (.*)", run.message or "", re.MULTILINE):
        title = line[0].upper() + line[1:]
        if line.startswith("unset "):
            yield Remedy(title, dict.fromkeys(re.findall(r"\b[A-Z][A-Z0-9_]{5,}", line)))
        elif found := re.match(r"set (\w+)=(\w+)", line):
            yield Remedy(title, {found[1]: found[2]})
        elif op and (found := re.match(r"make its output.* (\w+)$", line)):
            yield from _overriding(run, f"Write {op} as {found[1]}", {op: {"out_format": found[1]}})
    yield from _undoing(run, _LESS_ROOM)
    yield _switch("Single-buffer what does not fit", "PYBUDA_ENABLE_SINGLE_BUFFER_FALLBACK")
    yield _switch("Store weights in 8 bits", "PYBUDA_AMP_LIGHT")


def _careful(op: Op) -> dict[str, Any]:
    """What is left to raise, up to 16-bit formats."""
    fields: dict[str, Any] = {}
    for field, legal in (("out_format", "legal_formats"), ("weight_format", "legal_weight_formats")):
        wide = [name for name in op.get(legal, ()) if FORMATS[name].bits == 16]
        if wide and field in op and FORMATS[op[field]].bits < 16:
            fields[field] = wide[0]
    if multiplies(op) and op.get("fidelity") != "HiFi4":
        fields["fidelity"] = "HiFi4"
    if op.get("can_fp32_dest") and not op.get("fp32_dest"):
        fields["fp32_dest"] = True
    return fields


def _for_accuracy(run: Run, ops: Sequence[Op]) -> Iterator[Remedy]:
    # The op that diverges first often only inherits the error. Its own error tells who made it.
    key = "rel_rms_alone" if any("rel_rms_alone" in op for op in ops) else "rel_rms"
    suspects = sorted(
        (op for op in ops if key in op and _careful(op)),
        key=lambda op: (not op.get("non_finite_alone"), -op[key]),
    )
    if suspects:
        worst, share = suspects[0], "adds" if key == "rel_rms_alone" else "has"
        title = f"Raise the precision of {worst['name']}, which {share} the most error"
        yield from _overriding(run, title, {worst["name"]: _careful(worst)})
        many = [op for op in suspects if op[key] >= worst[key] / 3]
        many = many if len(many) > _WORST_OPS else suspects[:_WORST_OPS]
        title = f"Raise the precision of the {len(many)} worst ops"
        yield from _overriding(run, title, {op["name"]: _careful(op) for op in many})
    if run.knobs.get("PYBUDA_AMP_LIGHT") in ("2", "3"):
        yield _switch("Store weights in 8 bits rather than 4", "PYBUDA_AMP_LIGHT")
    yield from _undoing(run, _LESS_PRECISION)
    if (default := FORMATS.get(run.knobs.get("PYBUDA_DEFAULT_DF") or "")) and default.is_block_float:
        yield _switch("Use 16 bits by default", "PYBUDA_DEFAULT_DF", "Float16_b")
    careful = {"TILESCOPE_FIDELITY": "HiFi4", "TILESCOPE_FP32_DEST": 1}
    if run.request.model:
        yield Remedy("Use HiFi4 and a 32-bit dest by default", careful)
    yield _switch("Rule out fusing", "PYBUDA_DISABLE_OP_FUSING")


def _cores(grid: str) -> int:
    rows, cols = grid.split("x")
    return int(rows) * int(cols)


def _for_speed(run: Run, ops: Sequence[Op], slowest: Op) -> Iterator[Remedy]:
    # An epoch is as slow as its slowest op, so its twins have to be sped up along with it.
    twins = [
        op
        for op in ops
        if op["type"] == slowest["type"] and op["limiter_cycles"] >= 0.9 * slowest["limiter_cycles"]
    ]
    who = slowest["name"] + (f" and {len(twins) - 1} more like it" if twins[1:] else "")
    wider = {
        op["name"]: {"grid": min(grids, key=_cores)}
        for op in twins
        if (grids := [grid for grid in op.get("legal_grids", ()) if _cores(grid) >= 1.5 * op["cores"]])
    }
    yield from _overriding(run, f"Give {who} more cores", wider)
    if slowest.get("bound") == "compute":
        lower = {
            op["name"]: {"fidelity": "HiFi2"}
            for op in twins
            if multiplies(op) and FIDELITY_PHASES.get(op.get("fidelity", ""), 0) > 2
        }
        yield from _overriding(run, f"Run {who} at HiFi2", lower)
    if not (run.knobs.get("PYBUDA_AMP_LIGHT") or run.knobs.get("PYBUDA_AMP_LEVEL")):
        yield _switch("Store weights in 8 bits, at HiFi2", "PYBUDA_AMP_LIGHT")
    if (run.knobs.get("PYBUDA_BALANCER_POLICY_TYPE") or "default") in ("default", "NLP"):
        target = int(slowest["limiter_cycles"] * 0.6)
        yield _switch("Aim every op at fewer cycles", "PYBUDA_NLP_MANUAL_TARGET", target)
    yield _switch("Balance with another policy", "PYBUDA_BALANCER_POLICY_TYPE", "Ribbon")
