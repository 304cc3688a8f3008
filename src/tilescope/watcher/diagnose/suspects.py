"""Group the active cores and tell those that hold things up from those that wait for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilescope.watcher.diagnose.classify import JudgedCore, Processor
from tilescope.watcher.diagnose.finding import Suspect

# The later a wait comes here, the more it is a wait for somebody else.
NOC, COMPUTE, UNMARKED, BUFFER, PEER, QUIET_COMPUTE, SIBLINGS = range(7)
_RANKS = {
    **dict.fromkeys(("fault", "paused", "issue", "barrier", "dispatch_jam", "startup", "host"), NOC),
    **dict.fromkeys(("unpack", "math", "custom"), COMPUTE),
    "buffer": BUFFER,
    **dict.fromkeys(("semaphore", "remote", "fabric"), PEER),
    **dict.fromkeys(("siblings", "returned", "idle"), SIBLINGS),
}
_OUTNUMBERING_RATIO = 4
"""Cores at a semaphore are cleared only when they outnumber the others by this much."""


@dataclass(frozen=True)
class CoreGroup:
    """Cores with the same op, kernels and waypoints."""

    readings: tuple[JudgedCore, ...]
    lead: Processor | None
    """The processor that waits for no other in its core. None where the log has no waypoints."""
    rank: int
    odd: bool = False
    """Whether most cores with these kernels are somewhere else."""
    cleared_by: str = ""
    """Why it is a victim: later_op, other_chip, outnumbering, downstream or dispatch. Empty for a suspect."""

    @property
    def first(self) -> JudgedCore:
        return self.readings[0]

    def named(self) -> list[Suspect]:
        lead = self.lead
        name, waypoint, kernel = (lead.name, lead.waypoint, lead.kernel) if lead else (None, None, None)
        return [Suspect(r.core, name, waypoint, kernel, r.state.op_id) for r in self.readings]


def rank_of(processor: Processor) -> int:
    # Compute kernels wait for buffers with no marker, so one that shows none is probably waiting too.
    return _RANKS.get(processor.kind, QUIET_COMPUTE if processor.computes else UNMARKED)


def lead_of(reading: JudgedCore) -> tuple[Processor | None, int]:
    if not reading.state.waypoints:
        return None, UNMARKED
    live = [p for p in reading.processors if p.live and p.waypoint]
    if not live:
        return reading.processors[0], SIBLINGS
    # Unpack waits for math and math for pack, so among equals the one furthest along is the cause.
    lead = min(live, key=lambda p: (rank_of(p), p.kind != "math"))
    at_peer = next((p for p in live if rank_of(p) == PEER), None)
    if lead.waypoint == "CWFW" and at_peer:
        return at_peer, PEER
    compute = next((p for p in live if p.computes), None)
    at_buffers = [p.waypoint for p in live if p.kind == "buffer"]
    if rank_of(lead) == BUFFER and compute and len(at_buffers) > 1 and "CRBW" in at_buffers:
        return compute, BUFFER
    return lead, rank_of(lead)


def oldest_op(active: Sequence[JudgedCore]) -> list[JudgedCore]:
    """The cores of the op with the lowest id. With no ids, all of them."""
    oldest = min((r.op for r in active if r.op), default=0)
    return [r for r in active if r.op == oldest]


def grouped(readings: Sequence[JudgedCore]) -> list[CoreGroup]:
    """Likeliest first."""
    alike: dict[object, list[JudgedCore]] = {}
    for reading in readings:
        key = reading.core.kind, reading.op, reading.kernels, reading.state.waypoints
        alike.setdefault(key, []).append(reading)
    # Multicast senders run other kernels and always differ, so a core is only compared with its like.
    peers = Counter(reading.kernels for reading in readings)
    groups = [
        CoreGroup(tuple(members), *lead_of(members[0]), odd=2 * len(members) < peers[members[0].kernels])
        for members in alike.values()
    ]
    return sorted(groups, key=lambda group: (group.rank, not group.odd, len(group.readings)))


def suspects_and_victims(op: Sequence[JudgedCore], dump: Sequence[JudgedCore]) -> list[CoreGroup]:
    """The suspects among the cores of `op`, and then everything in the dump that waits for them."""
    groups = grouped(op)
    best = groups[0].rank
    leading = [reading for group in groups if group.rank == best for reading in group.readings]
    chips = {reading.core.device for reading in leading}
    at_semaphores = sum(len(group.readings) for group in groups if group.rank == PEER)

    def reason(group: CoreGroup) -> str:
        if group.rank == best:
            return ""
        if chips.isdisjoint(reading.core.device for reading in group.readings):
            return "other_chip"
        if (best, group.rank) == (BUFFER, PEER):
            return "outnumbering" if at_semaphores >= _OUTNUMBERING_RATIO * len(leading) else ""
        # Any NoC or compute stall is a fault of its own, and a compute kernel with no marker may be one.
        unsure = group.rank <= COMPUTE or (group.rank == QUIET_COMPUTE and best >= BUFFER)
        return "" if unsure else "downstream"

    groups = sorted((replace(g, cleared_by=reason(g)) for g in groups), key=lambda g: bool(g.cleared_by))
    in_op = {reading.number for reading in op}
    later = [r for r in dump if r.status == "active" and r.number not in in_op]
    held = [r for r in dump if r.status == "infrastructure" and is_held_up(r)]
    return [
        *groups,
        *(replace(group, cleared_by="later_op") for group in grouped(later)),
        *(replace(group, cleared_by="dispatch") for group in grouped(held)),
    ]


def is_held_up(reading: JudgedCore) -> bool:
    """Whether a dispatch core is waiting for workers or for another dispatch core, and so is not idle."""
    return any(
        p.kind in ("dispatch_busy", "dispatch_jam") or p.waypoint in ("PSW", "DCW")
        for p in reading.processors
    )
