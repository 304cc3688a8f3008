"""Which line a program's error comes from, and why that line loses precision."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tilescope import wording
from tilescope.chips.formats import FORMATS, format_name
from tilescope.knobs.op_names import without_repeat
from tilescope.readers.program.calls import ProgramCall, ProgramRun
from tilescope.readers.program.records import FormRecord, StatedScores
from tilescope.readers.program.work import inner_size

_FIDELITY_LOSSES = {
    "LoFi": "LoFi multiplies only the top 5 bits of one operand by the top 7 of the other.",
    "HiFi2": "HiFi2 leaves out the last bit of one bfloat16 operand.",
}
# Below this many terms, a 16-bit sum loses little more than rounding the result does.
_LONG_SUM = 256
# The calls from one caller stand for their line if they make this much of its error.
_MOST_OF_A_LINE = 0.8
_UNINITIALISED = ("empty", "empty_like", "allocate_tensor_on_device")


@dataclass(frozen=True)
class Blame:
    """A part of a report: the op whose line adds most to the error of the worst result."""

    op: str
    source: str | None
    headline: str
    why: str

    def __str__(self) -> str:
        return f"{self.headline} {self.why}".strip()


def worst_result(calls: Sequence[ProgramCall]) -> ProgramCall | None:
    """Whole numbers, such as chosen tokens, count only where the program reads nothing else."""
    results = [call for call in calls if call.is_result and call.done and call.done.error]
    real = [call for call in results if any("float" in tensor.dtype for tensor in call.form.inputs)]

    def badness(call: ProgramCall) -> tuple[bool, float, float]:
        error = scores(call)
        return error.non_finite > 0, -error.standing, error.rel_rms or 0.0

    return max(real or results, key=badness, default=None)


def scores(call: ProgramCall, *, alone: bool = False) -> StatedScores:
    return (call.done and (call.done.alone if alone else call.done.error)) or StatedScores()


def error_shares(calls: Sequence[ProgramCall], result: ProgramCall) -> dict[ProgramCall, float]:
    """Estimate each call's share of a result's squared error, by following that error backwards.

    A call keeps as much of what reaches it as its own error explains. The rest goes to the calls that made
    its inputs, by their errors. So a large error on a branch that ends up small gets a small share.
    """
    shares: dict[ProgramCall, float] = {}
    reaching: dict[ProgramCall, float] = defaultdict(float, {result: 1.0})
    for call in reversed(calls[: result.position + 1]):
        if not (share := reaching.pop(call, 0.0)):
            continue
        inherited = {each: _energy(scores(each)) for each in call.producers if each}
        total, own = _energy(scores(call)), _energy(scores(call, alone=True))
        if "weight_type" in call.form.overridden:  # No call of its own shows what converting the weight lost.
            own = max(own, total - sum(inherited.values()))
        if overflowed := [each for each in inherited if scores(each).non_finite]:
            inherited = dict.fromkeys(overflowed, 1.0)
        if scores(call).non_finite:
            kept = 0.0 if overflowed else 1.0
        elif not total:
            kept = 0.0
        else:
            kept = min(own / total, 1.0) if any(inherited.values()) else 1.0
        shares[call] = share * kept
        for producer, energy in inherited.items():
            reaching[producer] += share * (1 - kept) * energy / (sum(inherited.values()) or 1.0)
    return shares


def _energy(error: StatedScores) -> float:
    return min(error.rel_rms or 0.0, 1e6) ** 2


def blame(program: ProgramRun, shares: dict[ProgramCall, float], result: ProgramCall) -> Blame | None:
    lines: dict[str, list[ProgramCall]] = defaultdict(list)
    for call, share in shares.items():
        if share and not call.is_result:
            lines[without_repeat(call.name)].append(call)
    if not lines:
        return None
    guilty = max(lines.values(), key=lambda calls: _total(shares, calls))
    call = max(guilty, key=shares.__getitem__)
    who = f"{call.form.op} at {call.source}" if call.source else call.form.op
    if caller := _telling_caller(program, call):
        alike = [each for each in guilty if each.form.stack == call.form.stack]
        if scores(call).non_finite or _total(shares, alike) >= _MOST_OF_A_LINE * _total(shares, guilty):
            who, guilty = f"{who}, called from {caller},", alike
    read = f"the result read at {result.source}" if result.source else "the result"
    if scores(call).non_finite:
        headline = f"{who} is the first to give values that are not finite in {read}."
    else:
        over = f", over its {len(guilty):,} calls" if guilty[1:] else ""
        headline = f"{who} makes about {_total(shares, guilty):.0%} of the error of {read}{over}."
    reasons = _unwritten_input(call) or " ".join(filter(None, [why(call.form), _note(call)]))
    return Blame(call.name, call.source, headline, reasons)


def _total(shares: dict[ProgramCall, float], calls: Sequence[ProgramCall]) -> float:
    return math.fsum(shares[call] for call in calls)


def _telling_caller(program: ProgramRun, call: ProgramCall) -> str | None:
    """For a line in a helper that several lines use, the nearest caller that tells this call from theirs."""
    stack = call.form.stack
    others = {each.form.stack for each in program.calls if each.source == call.source} - {stack}
    for depth in range(1, len(stack)) if others else ():
        if any(other[: depth + 1] != stack[: depth + 1] for other in others):
            return program.place(*stack[depth][:2])
    return None


def _unwritten_input(call: ProgramCall) -> str | None:
    made = [each for each in call.producers if each and each.short_op in _UNINITIALISED]
    if not made or not scores(call).non_finite:
        return None
    return (
        f"It is given a tensor from {made[0].form.op} at {made[0].source}, which nothing has written. "
        "That reads as NaN here, and as leftovers on a device."
    )


def _note(call: ProgramCall) -> str | None:
    if call.done and call.done.label == "golden function only":
        return "Its arithmetic is not modelled, so a card's error may be larger."
    return None


def why(form: FormRecord) -> str:
    """What in a call's settings costs precision, the likeliest first."""
    reasons = []
    if compute := form.compute:
        reasons.append(compute.why)
        if inner := inner_size(form):
            reasons.append(_FIDELITY_LOSSES.get(compute.fidelity or ""))
            if compute.fp32_dest is False and inner >= _LONG_SUM:
                reasons.append(f"Its {inner:,} products are summed in a 16-bit dest.")
        elif compute.fp32_dest is False and any(
            word in form.op for word in ("norm", "sum", "mean", "softmax")
        ):
            reasons.append("It sums in a 16-bit dest.")
        has_exponentials = re.search("softmax|attention|gelu|exp", form.op.rpartition(".")[2])
        if compute.approximate and has_exponentials and "approximate" not in (compute.why or ""):
            reasons.append("It runs in approximate mode.")
    if (change := form.overridden.get("weight_type")) and not form.op.endswith(("from_torch", "as_tensor")):
        reasons.append(f"An override makes its weight {change.get('to')}.")
    for dtype in dict.fromkeys(tensor.dtype for tensor in form.outputs):
        stored = FORMATS.get(format_name(dtype))
        if stored and stored.is_block_float:
            bits = wording.count(stored.bits - 1, "bit")
            reasons.append(f"Its output is {dtype}: {bits} for each value, and one exponent for 16.")
    return " ".join(filter(None, reasons))
