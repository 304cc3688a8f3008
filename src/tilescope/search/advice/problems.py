"""A run's main problem, and the changes that may mend it: per-op overrides, then its toolchain's own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tilescope import wording
from tilescope.accuracy.file import Accuracy
from tilescope.chips.formats import FIDELITY_PHASES, FORMATS, format_name
from tilescope.model.status import Status
from tilescope.netlist import Simulation
from tilescope.readers.program.blame import Blame
from tilescope.runs import Run
from tilescope.runs.op_rows import Op, multiplies, op_rows, placed_ops, wider_grid
from tilescope.runs.remedies import MainProblem, Remedy, overriding
from tilescope.watcher import Finding

_WORST_OPS = 3
_NO_FIT = re.compile(r"^(\S+) \(.*fits no grid|no valid grids", re.MULTILINE)


def main_problem(run: Run) -> MainProblem:
    report = run.report
    simulation, finding = report.part(Simulation), report.part(Finding)
    if simulation and (deadlock := simulation.deadlock):
        text = f"Epoch {deadlock.epoch} deadlocks (simulated). {deadlock.summary}"
        return MainProblem("deadlock", text, [wait.op for wait in deadlock.cycle])
    if finding and finding.failed:
        return MainProblem("hang", finding.headline)
    said = "\n".join([run.message or "", *report.findings])
    if run.status == Status.FAILED and (no_fit := _NO_FIT.search(said)):
        text = said[said.rfind("\n", 0, no_fit.start()) + 1 :].partition("\n")[0]
        return MainProblem("l1", text, [no_fit[1]] if no_fit[1] else [])
    if run.status == Status.MISMATCH and (blame := report.part(Blame)):
        return MainProblem("accuracy", str(blame), [blame.op])
    if run.status == Status.MISMATCH:
        accuracy = report.part(Accuracy)
        first = accuracy.first_divergence if accuracy else None
        text = (
            f"The first op to diverge is {first}." if first else run.message or "The output does not match."
        )
        return MainProblem("accuracy", text, [first] if first else [])
    if run.status == Status.PASSED and (ops := placed_ops(run)):
        op = max(ops, key=lambda op: op["limiter_cycles"])
        bound = f", bound by {op['bound']}" if "bound" in op else ""
        cycles = wording.number(op["limiter_cycles"])
        text = f"The slowest op is {op['name']}: {cycles} cycles (estimated){bound}."
        equals = [each["name"] for each in ops if each["limiter_cycles"] == op["limiter_cycles"]]
        if equals[1:]:
            text += f" Just as slow: {wording.some_of(equals[1:])}."
        return MainProblem("bottleneck", text, [op["name"]])
    if run.status == Status.TIMEOUT and run.toolchain.needs_card and not finding:
        hint = "If a card hangs, run again with TT_METAL_WATCHER=1 to see where."
        return MainProblem("none", f"{run.message} {hint}")
    return MainProblem("none", run.message or "This run shows no problem that a knob is known to mend.")


def remedies_for(run: Run, problem: MainProblem) -> Iterator[Remedy]:
    """Nothing here is checked yet."""
    if problem.kind == "accuracy":
        yield from _for_accuracy(run, placed_ops(run) or op_rows(run))
    elif problem.kind == "bottleneck":
        ops = placed_ops(run)
        yield from _for_speed(run, ops, next(op for op in ops if op["name"] == problem.ops[0]))
    yield from run.toolchain.remedies(run, problem)


def _bits(data_format: str) -> int:
    return FORMATS[name].bits if (name := format_name(data_format)) in FORMATS else 32


def _careful(op: Op) -> dict[str, Any]:
    """What is left to raise, up to 16-bit formats."""
    fields: dict[str, Any] = {}
    for field, legal in (("out_format", "legal_formats"), ("weight_format", "legal_weight_formats")):
        wide = [name for name in op.get(legal, ()) if _bits(name) == 16]
        if wide and field in op and _bits(op[field]) < 16:
            fields[field] = wide[0]
    if "overridable" in op:
        most = {"fidelity": "HiFi4", "fp32_dest": True, "approximate": False}
        return fields | {
            name: best for name, best in most.items() if name in op["overridable"] and op.get(name) != best
        }
    if multiplies(op) and op.get("fidelity") != "HiFi4":
        fields["fidelity"] = "HiFi4"
    if op.get("can_fp32_dest") and not op.get("fp32_dest"):
        fields["fp32_dest"] = True
    return fields


def _for_accuracy(run: Run, ops: Sequence[Op]) -> Iterator[Remedy]:
    # The op that diverges first often only inherits the error. Its own error tells who made it.
    key = next((key for key in ("error_share", "rel_rms_alone") if any(key in op for op in ops)), "rel_rms")
    suspects = sorted(
        (op for op in ops if key in op and _careful(op)),
        key=lambda op: (not op.get("non_finite_alone"), -op[key]),
    )
    if suspects:
        worst, share = suspects[0], "has" if key == "rel_rms" else "adds"
        title = f"Raise the precision of {worst['name']}, which {share} the most error"
        if not worst.get("non_finite_alone") and any(op.get(key, 0) > worst[key] for op in ops):
            title += " of the ops that can be raised"
        yield from overriding(run, title, {worst["name"]: _careful(worst)})
        many = [op for op in suspects if op[key] >= worst[key] / 3]
        many = many if len(many) > _WORST_OPS else suspects[:_WORST_OPS]
        title = f"Raise the precision of the {len(many)} worst ops"
        yield from overriding(run, title, {op["name"]: _careful(op) for op in many})


def _for_speed(run: Run, ops: Sequence[Op], slowest: Op) -> Iterator[Remedy]:
    # An epoch is as slow as its slowest op, so the ops like it have to be sped up along with it.
    alike = [
        op
        for op in ops
        if op["type"] == slowest["type"] and op["limiter_cycles"] >= 0.9 * slowest["limiter_cycles"]
    ]
    who = slowest["name"] + (f" and {len(alike) - 1} more like it" if alike[1:] else "")
    wider = {op["name"]: {"grid": grid} for op in alike if (grid := wider_grid(op))}
    yield from overriding(run, f"Give {who} more cores", wider)
    if slowest.get("bound") == "compute":
        lower = {
            op["name"]: {"fidelity": "HiFi2"}
            for op in alike
            if multiplies(op) and FIDELITY_PHASES.get(op.get("fidelity", ""), 0) > 2
        }
        yield from overriding(run, f"Run {who} at HiFi2", lower)
