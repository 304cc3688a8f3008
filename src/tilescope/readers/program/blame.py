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
from tilescope.readers.program.calls import ProgramCall
from tilescope.readers.program.records import FormRecord, StatedScores
from tilescope.readers.program.work import inner_size

_FIDELITY_LOSSES = {
    "LoFi": "LoFi multiplies only the top 5 bits of one operand by the top 7 of the other.",
    "HiFi2": "HiFi2 leaves out the last bit of one bfloat16 operand.",
}
# Below this many terms, a 16-bit sum loses little more than rounding the result does.
_LONG_SUM = 256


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


def blame(shares: dict[ProgramCall, float], result: ProgramCall) -> Blame | None:
    lines: dict[str, list[ProgramCall]] = defaultdict(list)
    for call, share in shares.items():
        if share and not call.is_result:
            lines[without_repeat(call.name)].append(call)
    if not lines:
        return None
    guilty = max(lines.values(), key=lambda calls: math.fsum(map(shares.__getitem__, calls)))
    call = max(guilty, key=shares.__getitem__)
    who = f"{call.form.op} at {call.source}" if call.source else call.form.op
    read = f"the result read at {result.source}" if result.source else "the result"
    if scores(call).non_finite:
        headline = f"{who} is the first to give values that are not finite in {read}."
    else:
        share = math.fsum(map(shares.__getitem__, guilty))
        over = f" in {len(guilty):,} calls" if guilty[1:] else ""
        headline = f"{who} makes about {share:.0%} of the error of {read}{over}."
    return Blame(call.name, call.source, headline, " ".join(filter(None, [why(call.form), _note(call)])))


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
