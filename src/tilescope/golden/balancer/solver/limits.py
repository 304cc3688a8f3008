"""The limits on one core's streams, which all the edges of its op share."""

from __future__ import annotations

from collections.abc import Callable

from tilescope.golden.balancer.legalize import PlacementTask
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.solver import pipes
from tilescope.golden.balancer.work import Input

MAX_FAN_OUT = 16
MAX_QUEUES = 39
OVERLAY_BYTES = 2**16
"""For the phases, half for each direction. An op that has as much L1 to spare may use twice that."""
_PHASE_BYTES = 38
_LEAST_PHASES = OVERLAY_BYTES // _PHASE_BYTES // 2

Pipe = tuple[OpModel, OpModel, Input, int]
"""The arguments of a `pipes.Measure`."""


def sending_trouble(model: OpModel, sent: list[Pipe], other_streams: int, rules: Rules) -> str:
    """Empty if a core of this model can feed all these pipes, and that many streams besides."""
    if not sent and other_streams <= MAX_FAN_OUT:
        return ""

    def trouble(usages: list[pipes.Usage]) -> str:
        if (fan_out := other_streams + sum(usage.fan_out for usage in usages)) > MAX_FAN_OUT:
            return f"would feed {fan_out} cores from one, and the limit is {MAX_FAN_OUT}"
        return _too_many("send", sum(usage.sending_phases for usage in usages), model, rules)

    return _judged(trouble, sent, rules)


def receiving_trouble(
    task: PlacementTask, model: OpModel, direct: list[Pipe], queued: list[Pipe], rules: Rules
) -> str:
    """The same for the pipes into it, straight from other ops or by way of queues."""
    queues = sum(
        intake.cores if source.kind == "host" and (task.work.is_product or task.work.is_sparse) else 1
        for source, intake in zip(task.work.inputs, model.intakes, strict=True)
        if source.kind != "op"
    )

    def trouble(usages: list[pipes.Usage]) -> str:
        if (read := queues + sum(usage.fan_in for usage in usages[len(direct) :])) > MAX_QUEUES:
            return f"would read {read} DRAM buffers on one core, and the limit is {MAX_QUEUES}"
        return _too_many(
            "receive", sum(usage.receiving_phases for usage in usages[: len(direct)]), model, rules
        )

    return _judged(trouble, direct + queued, rules)


def needs_larger_overlay(sent: list[Pipe], received: list[Pipe], rules: Rules) -> bool:
    if rules.rough_pipes or rules.extra_overlay_bytes:
        return False
    return all(
        sum(measure(*pipe).sending_phases for pipe in sent) > _LEAST_PHASES
        or sum(measure(*pipe).receiving_phases for pipe in received) > _LEAST_PHASES
        for measure in (pipes.at_most, pipes.exactly)
    )


def _judged(trouble: Callable[[list[pipes.Usage]], str], edges: list[Pipe], rules: Rules) -> str:
    if rules.rough_pipes:
        return trouble([pipes.roughly(*pipe) for pipe in edges])
    return trouble([pipes.at_most(*pipe) for pipe in edges]) and trouble(
        [pipes.exactly(*pipe) for pipe in edges]
    )


def _too_many(verb: str, phases: int, model: OpModel, rules: Rules) -> str:
    if phases <= _LEAST_PHASES:
        return ""
    has_room = rules.device.usable_l1_bytes - model.l1_bytes >= OVERLAY_BYTES
    most = (OVERLAY_BYTES + (rules.extra_overlay_bytes or OVERLAY_BYTES * has_room)) // _PHASE_BYTES // 2
    return f"would {verb} in {phases} phases, and there is room for {most}" if phases > most else ""
