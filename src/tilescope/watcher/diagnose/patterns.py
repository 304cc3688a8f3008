"""Put a group of waiting cores into words: what waits for what, why that may be, and what to check."""

from __future__ import annotations

from tilescope.watcher.diagnose import waypoints
from tilescope.watcher.diagnose.classify import JudgedCore, Processor
from tilescope.watcher.diagnose.suspects import PEER, CoreGroup, rank_of
from tilescope.watcher.diagnose.words import code
from tilescope.wording import count, listing

_VICTIM = {
    "later_op": "This is a later op, which cannot finish before the earlier one does.",
    "other_chip": "It is most likely waiting for the suspect's chip, as in a collective.",
    "outnumbering": (
        "This many cores at a semaphore are waiting for the one that differs to join the handshake."
    ),
    "downstream": "That is a wait for somebody else, and should end when the suspect moves.",
}
RESET = "Reset the board before the next run, since a jammed NoC stays jammed."
_THROTTLE = (
    "If the stuck core changes from run to run, suspect the chip and not the kernel: try "
    "`TT_MM_THROTTLE_PERF=5`, 1×1 sub-blocks or fewer cores, which ease a supply droop."
)


def doing(processor: Processor, generation: int | None) -> str:
    """Such as "NCRISC waits for room in a circular buffer", with no code and no kernel."""
    found = waypoints.meanings(processor.waypoint or "", generation)
    return f"{processor.name.upper()} {found[0].meaning.replace('`', '')}"


def describe(group: CoreGroup, generation: int | None) -> tuple[str, list[str]]:
    """A paragraph on the group, and the checks that it calls for."""
    reading, lead = group.first, group.lead
    if lead is None:
        running = listing(map(code, reading.kernels)) or "a kernel"
        text = f"Running {running}. The log has no waypoints, so it cannot say where."
        return text, [
            "Run again with `TT_METAL_WATCHER=10` and waypoints on, to see where each processor is."
        ]
    kernel = f" in {code(lead.kernel_label)}" if lead.kernel_label else ""
    meaning = waypoints.explain(lead.waypoint or "", generation)
    text = f"{lead.name.upper()} is at {code(lead.waypoint)}{kernel}: it {meaning}."
    if group.cleared_by:
        return f"{text} {_VICTIM.get(group.cleared_by, '')}".strip(), []
    reason, checks = _reason(reading, lead, generation)
    behind = [p for p in reading.processors if p.live and p is not lead and p.kind in ("buffer", "semaphore")]
    parts = [text, reason, _buffers(reading)]
    if behind and rank_of(lead) <= PEER and not (lead.computes and lead.kind == "unmarked"):
        names = listing(f"{p.name.upper()} ({code(p.waypoint)})" for p in behind)
        parts.append(f"{names} {'is' if len(behind) == 1 else 'are'} waiting as well.")
    if group.odd:
        parts.append("Most cores with the same kernels are somewhere else.")
    return " ".join(filter(None, parts)), checks


def _reason(reading: JudgedCore, lead: Processor, generation: int | None) -> tuple[str, list[str]]:
    kernel = code(lead.kernel_label) if lead.kernel_label else "the kernel"
    if lead.kind in ("issue", "dispatch_jam"):
        return (
            "Issuing normally takes a few cycles. If it lasts, the NoC is jammed, and this kernel may be "
            "innocent: an earlier op may have jammed the NoC, typically with a bad multicast.",
            [
                "Look at the ops that ran before this one, above all for a multicast with no "
                "destinations or a wrong `num_dests`.",
                RESET,
            ],
        )
    if lead.kind == "buffer":
        return _buffer_reason(reading, lead, kernel)
    if lead.kind == "unpack" or (lead.kind == "custom" and lead.computes):
        known = "" if lead.kind == "unpack" else "Someone added it to the kernel. "
        return (
            f"{known}The compute pipeline is blocked: math or pack is stuck, the init calls do not match, or "
            "the hardware has hung.",
            [
                f"In {kernel}, check the init and reconfigure calls, and that each register acquire "
                "has its release.",
                _THROTTLE,
            ],
        )
    if lead.kind == "unmarked" and lead.computes:
        return _compute_reason(reading, kernel)
    if lead.kind == "unmarked":
        return (
            "Look for a loop that never ends, or a wait that sets no waypoint.",
            [
                f"Put a `WAYPOINT` on each side of every loop in {kernel}, and push its counters to "
                "the ring buffer."
            ],
        )
    if lead.kind == "paused":
        return "The watcher stops polling meanwhile.", ["Press Enter in the program's console."]
    if lead.kind in ("siblings", "returned", "idle"):
        return "Its kernels have ended, and the core has not yet reported that it is done.", []
    cause = waypoints.meanings(lead.waypoint or "", generation)[0].cause
    usually = f"If that lasts, usually {cause}." if cause and lead.kind != "custom" else ""
    return usually, _checks(lead, kernel)


def _checks(lead: Processor, kernel: str) -> list[str]:
    if lead.waypoint == "NSW":
        return [
            f"Find who should signal the semaphore in {kernel}, and with what value. The wait needs that "
            "exact value, so one increment too many hangs as well, as does clearing a multicast's source "
            "too soon."
        ]
    if lead.kind == "fabric" or lead.waypoint == "NSMW":
        return ["Look at the other chips, and search the console for links that went down or retrained."]
    return {
        "barrier": [
            f"In {kernel}, check each transfer's target and each multicast's `num_dests`: it leaves the "
            "sender out except in loopback calls, and is never zero."
        ],
        "math": [f"In {kernel}, check that the output buffer is drained and the registers are released."],
        "semaphore": [f"Find who should signal the semaphore in {kernel}, and how often."],
        "remote": [
            f"Find the core at the other end of the buffer in {kernel}, and compare their page counts."
        ],
        "custom": [f"Search the sources for {code(lead.waypoint)} to see which wait it marks."],
        "host": ["Print less, or turn device printing off."],
        "startup": ["Reset the board: the firmware did not come up."],
    }.get(lead.kind, [])


def _buffer_reason(reading: JudgedCore, lead: Processor, kernel: str) -> tuple[str, list[str]]:
    others = [p for p in reading.processors if p is not lead and p.live and p.kind != "siblings"]
    compute = next((p for p in others if p.computes), None)
    mover = next((p for p in others if not p.computes), None)
    if lead.waypoint == "CRBW":
        check = (
            f"Match each push in {kernel} with a pop in its consumer, and check that the buffer "
            "holds a block."
        )
        if compute:
            return (
                f"Nothing is popping. Compute is still in its kernel ({compute.name.upper()} at "
                f"{code(compute.waypoint)}), and may be waiting for another buffer, which leaves "
                "no waypoint.",
                [check],
            )
        if mover:
            return f"Nothing is popping, and {mover.name.upper()} is at {code(mover.waypoint)}.", [check]
        return "The consumer has finished, so more pages were pushed than popped.", [check]
    check = (
        f"Compare the pages that {kernel} expects with the loop bounds and runtime arguments of its producer."
    )
    if compute and not mover:
        return (
            "The reader has finished and compute has not: it wants more input than was pushed, or "
            "has stalled.",
            [check],
        )
    if not others:
        return "Everything else on the core has finished, so too few pages were produced.", [check]
    reason = "Its producer has not pushed. If this comes and goes, two consumers may be sharing one page."
    return reason, [check]


def _compute_reason(reading: JudgedCore, kernel: str) -> tuple[str, list[str]]:
    waits = {p.name.upper(): p.waypoint for p in reading.processors if p.live and p.kind == "buffer"}
    check = (
        f"In {kernel}, look for an input that is never filled, a buffer smaller than a block, or a "
        "missing push or pop."
    )
    shown = listing(f"{name} at {code(waypoint)}" for name, waypoint in waits.items())
    if "CWFW" in waits.values():
        return f"The input buffer is full and the output empty ({shown}), so compute is the block.", [check]
    if waits:
        return f"Both inputs are full ({shown}) and compute is not consuming them.", [check, _THROTTLE]
    return (
        "Only compute is still running. Its buffer waits leave no waypoint, so it may be starved or blocked.",
        [check],
    )


def _buffers(reading: JudgedCore) -> str:
    held = [
        f"buffer {n} holds {count((pushed - popped) % 65536, 'page')}"
        for n, pushed, popped in reading.state.buffers
    ]
    return f"By the counts, {listing(held)}; the others are empty." if held else ""
