"""Group tt-triage's call stacks by where they stand, and find the waits that no other explains."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tilescope.watcher.parse.status import Core
from tilescope.watcher.triage.capture import NOWHERE, TriageCapture
from tilescope.watcher.triage.stacks import CallStack, WaitKind

# The later a rank comes here, the more it is a wait for somebody else.
HALTED, NOC, OWN_CODE, PEER, COMPUTE_BUFFER, BUFFER, PIPELINE, UNREAD = range(8)
_RANKS = {
    WaitKind.ASSERT: HALTED,
    WaitKind.NOC: NOC,
    WaitKind.PRINT: OWN_CODE,
    WaitKind.RUNNING: OWN_CODE,
    WaitKind.SEMAPHORE: PEER,
    WaitKind.REMOTE: PEER,
}
_AT_BUFFER = (WaitKind.DATA, WaitKind.ROOM)


@dataclass(frozen=True)
class StackGroup:
    """Processors of one op that stand at the same line of the same kernel."""

    stacks: tuple[CallStack, ...]
    rank: int
    cleared_by: str
    """Why it is no suspect: own_core, pipeline, other_core, sender, later_op, unlisted or unread."""

    @property
    def first(self) -> CallStack:
        return self.stacks[0]


def at_work(capture: TriageCapture) -> list[CallStack]:
    """The processors that are inside one of the user's kernels."""
    return [s for s in capture.stacks if s.asserted or not (s.always_runs or s.wait is WaitKind.FINISHED)]


def by_core(stacks: Iterable[CallStack]) -> dict[Core, list[CallStack]]:
    cores: dict[Core, list[CallStack]] = {}
    for stack in stacks:
        cores.setdefault(stack.core, []).append(stack)
    return cores


def rank_of(stack: CallStack, on_core: Sequence[CallStack]) -> int:
    if stack.wait in _AT_BUFFER:
        return COMPUTE_BUFFER if stack.computes else BUFFER
    if stack.wait is WaitKind.COMPUTE:
        # Unpack, math and pack hand tiles on to each other, so all three stop when one does.
        threads = [each for each in on_core if each.computes]
        is_held = any(each.wait not in (WaitKind.COMPUTE, WaitKind.FINISHED) for each in threads)
        is_unpacker_listed = any(str(each.processor).endswith("trisc0") for each in threads)
        return OWN_CODE if is_unpacker_listed and not is_held else PIPELINE
    return _RANKS.get(stack.wait, UNREAD)


def lead_of(on_core: Sequence[CallStack]) -> CallStack | None:
    """The processor of a core that waits for no other in it."""
    live = [stack for stack in on_core if stack.wait is not WaitKind.FINISHED]
    return min(live, key=lambda stack: rank_of(stack, on_core), default=None)


def grouped(capture: TriageCapture) -> list[StackGroup]:
    """Suspects first, likeliest first. There is none if every wait leads out of the rows at hand."""
    working, cores = at_work(capture), by_core(capture.stacks)
    ranks = {id(stack): rank_of(stack, cores[stack.core]) for stack in working}
    op_ids = [*(op.id for op in capture.ops), *(stack.op_id for stack in working if stack.op_id)]
    oldest = min(op_ids, default=None)
    of_op = [stack for stack in working if stack.op_id in (None, oldest) or stack.asserted]
    best_on = {core: min(ranks[id(stack)] for stack in stacks) for core, stacks in by_core(of_op).items()}
    leads = [stack for stack in of_op if ranks[id(stack)] == best_on[stack.core]]
    # A core that waits for no other core can hold up all those that do.
    is_peer_held = any(ranks[id(stack)] not in (PEER, PIPELINE, UNREAD) for stack in leads)
    has_sender = any(ranks[id(stack)] == PEER and not _receives(stack) for stack in leads)
    has_halt = any(stack.wait is WaitKind.ASSERT for stack in leads)
    is_excerpt = _is_excerpt(capture)

    def reason(stack: CallStack) -> str:
        rank = ranks[id(stack)]
        if stack.op_id not in (None, oldest) and not stack.asserted:
            return "later_op"
        if rank == UNREAD:
            return "unread"
        if rank > best_on[stack.core]:
            return "pipeline" if rank == PIPELINE else "own_core"
        if rank == PEER:
            return "other_core" if is_peer_held else "sender" if has_sender and _receives(stack) else ""
        if has_halt and rank > OWN_CODE:
            return "other_core"
        is_alone = stack.core == NOWHERE or len(cores[stack.core]) == 1
        return "unlisted" if rank == PIPELINE or (rank > PEER and is_alone and is_excerpt) else ""

    alike: dict[tuple[int, str, object], list[CallStack]] = {}
    for stack in working:
        # One spin loop shows at several program counters and innermost frames, so neither is in the key.
        where = stack.op_id, stack.processor, stack.kernel, stack.kernel_line, stack.wait
        alike.setdefault((ranks[id(stack)], reason(stack), where), []).append(stack)
    groups = [StackGroup(tuple(stacks), rank, why) for (rank, why, _), stacks in alike.items()]
    return sorted(groups, key=_order)


def _order(group: StackGroup) -> tuple[object, ...]:
    standing = {"": 0, "unlisted": 1, "later_op": 3}.get(group.cleared_by, 2)
    is_math = str(group.first.processor).endswith("trisc1")
    return standing, group.rank, len(group.stacks), not is_math


def _receives(stack: CallStack) -> bool:
    """TT-NN names the two ends of a multicast in its kernels' names."""
    name = stack.kernel or ""
    return ("receiver" in name or "recv" in name) and "sender" not in name


def _is_excerpt(capture: TriageCapture) -> bool:
    """Unless the count of the running ops' cores says otherwise, rows may have been left out."""
    counted = sum(op.core_count or 0 for op in capture.ops)
    return not counted or len(by_core(at_work(capture))) < counted
