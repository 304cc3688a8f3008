"""Time a netlist's pipelines: cycles per input, and how each op's cores spend them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from tilescope.chips.devices import DEVICES, Device
from tilescope.model.status import Verdict
from tilescope.netlist.concurrency import concurrency
from tilescope.netlist.cycle_model import DEFAULT_MODEL, CycleModel
from tilescope.netlist.deadlock import Deadlock, describe
from tilescope.netlist.estimates import Estimate, estimate
from tilescope.netlist.pipeline import Pipeline, Stage, pipelines
from tilescope.netlist.types import Netlist, Pair

STATES = {"B": "busy", "S": "starved", "K": "blocked", "D": "done"}
SNAPSHOTS = 47
"""For each epoch. A prime, so that they do not fall in step with the inputs."""
MAX_RUNS = 150_000
"""Beyond this much work, epochs run fewer inputs and the rest are extrapolated."""
MIN_INPUTS = 16
_SHOWN_AFTER_STALL = 0.3


@dataclass(frozen=True)
class OpTime:
    """Shares of the epoch. They hold for each core of the op, and the remainder is spent finished."""

    busy_pct: float
    starved_pct: float
    blocked_pct: float
    states: str
    """A key of `STATES` at each snapshot."""
    devices: tuple[int, ...]
    cores: tuple[Pair, ...]
    """Row and column on each of those chips."""


@dataclass(frozen=True)
class EpochRun:
    epoch: int
    inputs: int
    cycles: int
    """For all inputs, filling and draining included. If the epoch hangs, until the last op stops."""
    steady_cycles: int
    """Between one input and the next, once the pipeline is full."""
    snapshot_cycles: tuple[int, ...]
    ops: dict[str, OpTime]


@dataclass(frozen=True)
class Simulation:
    epochs: tuple[EpochRun, ...]
    """Up to the one that hangs, if any does."""
    deadlock: Deadlock | None = None
    unbounded: tuple[tuple[str, str, str], ...] = ()
    """Producer, consumer and reason, for each edge that was given unlimited room."""
    notes: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        if self.deadlock is None:
            return Verdict.FINISHED
        return Verdict.PROBABLY_HUNG if self.deadlock.doubt else Verdict.HUNG

    @property
    def cycles_per_input(self) -> int | None:
        return (
            None
            if self.deadlock
            else round(sum(run.cycles / run.inputs for run in self.epochs) / self._copies)
        )

    @property
    def steady_cycles_per_input(self) -> int | None:
        return None if self.deadlock else sum(run.steady_cycles for run in self.epochs) // self._copies

    @property
    def _copies(self) -> int:
        """Data-parallel chips each finish an input in an epoch's time."""
        return max((len(op.devices) for run in self.epochs for op in run.ops.values()), default=1)


def simulate(netlist: Netlist, device: Device | None = None, model: CycleModel = DEFAULT_MODEL) -> Simulation:
    """Time the epochs of `netlist` in turn, and find any deadlock.

    `device` is by default the stock chip. `model` is the variant of the cycle model that times each op.
    """
    estimates = estimate(netlist, device or DEVICES[netlist.arch], model)
    every = [pipeline for pipeline in pipelines(netlist) if pipeline.stages]
    work = sum(len(stage.runs) for pipeline in every for stage in pipeline.stages.values())
    most_inputs = max(MAX_RUNS // max(work, 1), MIN_INPUTS if work < MAX_RUNS else 2)
    runs, deadlock = [], None
    for pipeline in every:
        for name, stage in pipeline.stages.items():
            stage.step_cycles = max(estimates[name].limiter.cycles, 1) / stage.steps
        inputs = max(stage.graph.input_count for stage in pipeline.stages.values())
        simulated = min(inputs, most_inputs)
        waiting = pipeline.run(simulated)
        runs.append(_summarise_epoch(pipeline, estimates, inputs, simulated, hung=bool(waiting)))
        if waiting:
            deadlock = describe(netlist, pipeline, waiting)
            break
    unbounded = tuple(edge for pipeline in every[: len(runs)] for edge in pipeline.unbounded)
    notes = _notes(runs, estimates, unbounded, most_inputs) + _chip_notes(netlist)
    return Simulation(tuple(runs), deadlock, unbounded, notes)


def _chip_notes(netlist: Netlist) -> tuple[str, ...]:
    chips = concurrency(netlist)
    if chips.copies > 1:
        return (
            f"Each epoch's cycles are for one of {chips.copies} data-parallel copies. The total counts all.",
        )
    if chips.stages:
        return ("One microbatch is simulated, so the chips of the pipeline take turns and do not overlap.",)
    return ()


def _notes(
    runs: Sequence[EpochRun],
    estimates: dict[str, Estimate],
    unbounded: Sequence[tuple[str, str, str]],
    most_inputs: int,
) -> tuple[str, ...]:
    notes = []
    by_reason: dict[str, list[str]] = {}
    for producer, consumer, reason in unbounded:
        by_reason.setdefault(reason, []).append(f"{producer} → {consumer}")
    for reason, edges in by_reason.items():
        which = edges[0] + (f" and {len(edges) - 1} more" if len(edges) > 1 else "")
        notes.append(f"Treated as unbounded, so unable to hang: {which}, because {reason}.")
    if unknown := [name for run in runs for name in run.ops if estimates[name].cycles is None]:
        notes.append(
            f"Ops with no cycle model ({len(unknown)}, such as {unknown[0]}) take only the time to move "
            "their data, so the simulated cycles are too low."
        )
    if any(run.inputs > most_inputs for run in runs):
        notes.append(f"Each epoch ran its first {most_inputs} inputs, and the rest are extrapolated.")
    return tuple(notes)


def _summarise_epoch(
    pipeline: Pipeline, estimates: dict[str, Estimate], inputs: int, simulated: int, *, hung: bool
) -> EpochRun:
    stages = pipeline.stages.values()
    stopped = max(stage.ended[-1] for stage in stages)
    steady = stopped
    if simulated > 1 and not hung:
        half = simulated // 2
        steady = max(stage.ended[-1] - stage.time_of(half * stage.steps) for stage in stages)
        steady = max(steady / (simulated - half), *(stage.step_cycles * stage.steps for stage in stages))
    skipped = 0 if hung else inputs - simulated
    shown = max(stopped * (1 + _SHOWN_AFTER_STALL), SNAPSHOTS) if hung else stopped
    times = [shown * (index + 0.5) / SNAPSHOTS for index in range(SNAPSHOTS)]
    total = shown + skipped * steady

    ops = {}
    for name, stage in pipeline.stages.items():
        limiter = estimates[name].limiter
        computing = min((estimates[name].cycles or limiter.cycles) / max(limiter.cycles, 1), 1.0)
        # Time by which data movement outlasts the kernel is a wait too.
        moving = "K" if limiter.cause.endswith("write") else "S"
        active = (stage.steps_done[-1] + skipped * stage.steps) * stage.step_cycles
        waits = _waits(stage, 1)
        if stage.waits_on:
            waits["S" if stage.starved else "K"] += shown - stage.ended[-1]
        elif skipped:
            _extrapolate_waits(waits, stage, simulated, skipped * (steady - stage.steps * stage.step_cycles))
        waits[moving] += active * (1 - computing)
        shares = (round(max(100 * part / total, 0.0), 2) for part in (active * computing, *waits.values()))
        busy, starved, blocked = shares
        states = "".join(_state_at(stage, time, computing, moving) for time in times)
        ops[name] = OpTime(busy, starved, blocked, states, stage.graph.devices, tuple(stage.op.cores))
    cycles = round(stopped + skipped * steady)
    return EpochRun(pipeline.epoch, inputs, cycles, round(steady), tuple(map(round, times)), ops)


def _extrapolate_waits(waits: dict[str, float], stage: Stage, simulated: int, cycles: float) -> None:
    """Share out the waiting of the inputs that were not run as it was in the last half of those that were."""
    later = _waits(stage, simulated // 2 * len(stage.runs) + 1)
    if (total := sum(later.values())) >= 1:
        for state, waited in later.items():
            waits[state] += cycles * waited / total


def _waits(stage: Stage, first_run: int) -> dict[str, float]:
    """The cycles spent starved and blocked from one run on, by their keys in `STATES`."""
    fed = sum(stage.fed_at[first_run:])
    return {"S": fed - sum(stage.ended[first_run - 1 : -1]), "K": sum(stage.began[first_run:]) - fed}


def _state_at(stage: Stage, time: float, computing: float, moving: str) -> str:
    run = bisect_right(stage.ended, time)
    if run == len(stage.ended):
        return "D" if stage.waits_on is None else "S" if stage.starved else "K"
    if time < stage.began[run]:
        return "S" if time < stage.fed_at[run] else "K"
    return "B" if (time - stage.began[run]) / stage.step_cycles % 1 < computing else moving
