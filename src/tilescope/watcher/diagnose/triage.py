"""The verdict that one run of tt-triage supports."""

from __future__ import annotations

from collections.abc import Sequence

from tilescope.model.status import Verdict
from tilescope.watcher.diagnose import stack_groups, triage_checks
from tilescope.watcher.diagnose.finding import Finding, Paragraph, Suspect
from tilescope.watcher.diagnose.stack_groups import StackGroup
from tilescope.watcher.diagnose.words import code, place, places
from tilescope.watcher.parse.console import Details, Fault
from tilescope.watcher.parse.log import ParsedLog
from tilescope.watcher.triage.capture import RunningOp, TriageCapture
from tilescope.watcher.triage.stacks import CallStack, WaitKind
from tilescope.wording import count, listing

DOING = {
    WaitKind.ASSERT: "has halted on an assert",
    WaitKind.DATA: "waits for data in a circular buffer",
    WaitKind.ROOM: "waits for room in a circular buffer",
    WaitKind.SEMAPHORE: "waits for a semaphore",
    WaitKind.REMOTE: "waits for another core or chip",
    WaitKind.NOC: "waits for the NoC",
    WaitKind.PRINT: "waits for the host to take its print",
    WaitKind.COMPUTE: "is in the compute pipeline",
    WaitKind.RUNNING: "is in no known wait",
    WaitKind.FINISHED: "is in firmware, with no kernel to run",
    WaitKind.UNKNOWN: "has no call stack",
}
_CLEARED = {
    "own_core": "Another processor of its core is held up first.",
    "pipeline": "It only looks busy, since the compute thread that it works with is waiting.",
    "other_core": "Another core, which waits for no semaphore, can explain that.",
    "sender": "By its name it is a receiver, and a sender is waiting too.",
    "later_op": "It runs a later op, and so waits for the oldest.",
    "unlisted": "What it waits for is on the same core, and is not among these rows.",
    "unread": "So nothing says whether it is a cause.",
}
_UNEXPLAINED = "No other row explains that."
_STEPS = {
    WaitKind.ASSERT: "Read the condition at {at}, with the arguments and locals that tt-triage prints.",
    WaitKind.DATA: "Compare the pages that {at} waits for with those that its producer pushes.",
    WaitKind.ROOM: "Compare the pages that {at} reserves with the buffer's size and the pages popped.",
    WaitKind.SEMAPHORE: "Find who should signal the semaphore at {at}, and compare the count "
    "that it sends with the one awaited. `dump_semaphores` shows the value.",
    WaitKind.REMOTE: "Look at the far end of the wait at {at}, and at the link to it.",
    WaitKind.NOC: "Check the address, length and destinations of the transfers before {at}. The watcher "
    "(`TT_METAL_WATCHER=10`) tests each one.",
    WaitKind.PRINT: "Run without `TT_METAL_DPRINT_CORES`: the kernel at {at} cannot get rid of its print.",
    WaitKind.COMPUTE: "Check the init calls and the acquire and release of registers around {at}.",
    WaitKind.RUNNING: "Look for a loop that never ends at {at}, and at the runtime arguments that bound it.",
}
_RUN_AGAIN = "Run tt-triage again while the hung process is still alive, and give all of its output."
_ONE_INSTANT = (
    "One capture is one instant. It is taken as a hang because tt-triage is run on a program that has "
    "stopped; a second capture, or a watcher log, would show that nothing moves."
)


def judge(log: ParsedLog, capture: TriageCapture) -> Finding:
    groups = stack_groups.grouped(capture)
    found = _hung(log, capture, groups) if groups or capture.ops else _nothing_at_work(log, capture)
    found.capture = capture
    checks = triage_checks.failed_checks(capture)
    serious = [check for check in checks if check.faults]
    asserts = [group for group in groups if group.first.wait is WaitKind.ASSERT]
    found.faults = [_assert(stack) for group in asserts for stack in group.stacks]
    found.faults += [fault for check in serious for fault in check.faults]
    found.paragraphs[len(asserts) : len(asserts)] = [check.paragraph for check in serious]
    found.paragraphs += [check.paragraph for check in checks if not check.faults]
    steps = [*(check.step for check in serious), *found.next_steps, *(check.step for check in checks)]
    found.next_steps = list(dict.fromkeys(filter(None, steps)))
    if found.faults:
        found.notes.insert(0, found.headline)
        found.verdict, found.confidence = Verdict.FAULT, "High: tt-triage read it from the chip."
    if asserts:
        found.notes.pop(0)
        stack = asserts[0].first
        found.headline = f"{_who(stack)} has halted on an assert{_at(stack)}, which looks like a hang."
    elif serious:
        first = serious[0].paragraph
        found.headline = f"{first.text.partition('. ')[0]}: {first.where}."
        found.confidence += " That it also caused the hang is likely, not proved."
    found.warnings += triage_checks.gaps(capture)
    return found


def op_label(op: RunningOp) -> str:
    return f"op {op.id}" + (f" ({code(op.name)})" if op.name else "")


def _hung(log: ParsedLog, capture: TriageCapture, groups: Sequence[StackGroup]) -> Finding:
    op_ids = [*(op.id for op in capture.ops), *(g.first.op_id for g in groups if g.first.op_id)]
    op = next((op for op in capture.ops if op.id == min(op_ids)), None)
    op = op or (RunningOp(min(op_ids), None) if op_ids else None)
    subject = "O" + op_label(op)[1:] if op else "A program"
    suspects = [group for group in groups if not group.cleared_by]
    if suspects:
        stack = suspects[0].first
        if stack.core.logical or stack.core.noc:
            look = f"Look first at {place(stack.core, with_chip=True)}, where {_name(stack)}"
        else:
            look = _name(stack) if stack.processor else "A processor"
        headline = f"{subject} is stuck. {look} {DOING[stack.wait]}{_at(stack)}."
    else:
        why = "these rows are too few to name a cause" if groups else "there are no call stacks to say where"
        headline = f"{subject} is stuck, but {why}."
    is_placed = op or any(group.first.core.logical or group.first.core.noc for group in groups)
    found = Finding(log, Verdict.HUNG if is_placed else Verdict.PROBABLY_HUNG, headline, _ONE_INSTANT)
    for group in groups:
        (found.victims if group.cleared_by else found.suspects).extend(map(_suspect, group.stacks))
        found.paragraphs.append(_paragraph(group))
        if group.cleared_by in ("", "unlisted") and len(found.next_steps) < 3:
            at = code(group.first.waits_at) if group.first.waits_at else "that line"
            found.next_steps.append(_STEPS[group.first.wait].format(at=at))
    if not suspects:
        found.next_steps.insert(0, "Give the whole of `dump_callstacks`, with every core of the op.")
    found.notes += _about_ops(capture, op)
    chips = {stack.core.device for group in suspects[:1] for stack in group.stacks}
    if len(chips) > 1:
        found.notes.append(
            f"{len(chips)} chips stand at the same line, which points to logic and not to one link or chip."
        )
    return found


def _about_ops(capture: TriageCapture, op: RunningOp | None) -> list[str]:
    notes = []
    listed = len({stack.core for stack in stack_groups.at_work(capture)})
    if op and op.core_count:
        shown = f", of which these rows show {listed:,}" if listed < op.core_count else ""
        chips = f" of {count(len(op.devices), 'chip')}" if op.devices else ""
        notes.append(f"The op runs on {count(op.core_count, 'core')}{chips}{shown}.")
    if op and op.tensors:
        notes.append(f"Its tensors: {listing(map(code, op.tensors))}.")
    if op and op.previous_id:
        notes.append(f"Before it ran {op_label(RunningOp(op.previous_id, op.previous_name))}.")
    if later := [each for each in capture.ops if op and each.id > op.id]:
        notes.append(f"Other cores have gone on to {listing(map(op_label, later[:3]))}.")
        if any(stack.op_id is None for stack in stack_groups.at_work(capture)):
            notes.append("Without `-v`, most rows do not say which op they belong to.")
    return notes


def _nothing_at_work(log: ParsedLog, capture: TriageCapture) -> Finding:
    if not capture.stacks and not capture.shows_no_op:
        if capture.failed_reads():
            headline = "tt-triage could not read the chip, so this is no evidence either way."
            step = "Use the tt-exalens and driver versions that this tt-metal asks for."
            return Finding(log, Verdict.UNKNOWN, headline, next_steps=[_RUN_AGAIN, step])
        has_counters = next(capture.rows("program_counters"), None) is not None
        held = "only program counters, which" if has_counters else "no call stack and no running op, so it"
        headline = f"This output of tt-triage has {held} cannot say where a program stands."
        return Finding(log, Verdict.UNKNOWN, headline, next_steps=[_RUN_AGAIN])
    dispatch = [stack for stack in capture.stacks if stack.always_runs]
    waiting = [s for s in dispatch if any("process_wait" in frame.function for frame in s.frames)]
    if waiting:
        headline = "No worker is listed, yet the dispatcher is still waiting for workers to finish."
        found = Finding(log, Verdict.PROBABLY_HUNG, headline, _ONE_INSTANT, next_steps=[_RUN_AGAIN])
        found.suspects = list(map(_suspect, waiting))
        found.paragraphs.append(_paragraph(StackGroup(tuple(waiting), stack_groups.PEER, "")))
        found.notes.append("If these are all the rows, a completion or a go signal was lost.")
        return found
    unread = [m for m in capture.failed_reads("dump_callstacks") if m.core.kind == "worker"]
    if unread and not capture.shows_no_op:
        headline = "No worker is listed, but tt-triage failed to read some, so this is no evidence."
        return Finding(log, Verdict.UNKNOWN, headline, next_steps=[_RUN_AGAIN])
    if capture.shows_no_op:
        headline = "No op is running on the device. If the program is stuck, the host is what stalled."
        confidence = "High, if tt-triage ran while the program was still alive."
    else:
        headline = "No worker in these rows runs a kernel."
        headline += " Only dispatch and fabric, which always run, do." if dispatch else ""
        confidence = "Low: there is no list of running ops, and rows may have been left out."
    found = Finding(log, Verdict.IDLE, headline, confidence)
    found.next_steps.append("If the program hangs, look at the host (`py-spy dump`, `gdb`) or another host.")
    if dispatch:
        found.notes.append(f"{count(len(dispatch), 'processor')} of dispatch and fabric were set aside.")
    return found


def _name(stack: CallStack) -> str:
    return stack.processor.upper() if stack.processor else "It"


def _who(stack: CallStack) -> str:
    who = stack.processor.upper() if stack.processor else "A processor"
    return f"{who} on {place(stack.core, with_chip=True)}" if stack.core.logical or stack.core.noc else who


def _at(stack: CallStack) -> str:
    """The line of the user's kernel, and then that of any helper which it has called."""
    if stack.kernel_line is None:
        return f" in {code(stack.kernel)}" if stack.kernel else ""
    helper = f", in {code(stack.waits_at)}" if stack.waits_at != stack.kernel_line else ""
    return f" at {code(stack.kernel_line)}{helper}"


def _paragraph(group: StackGroup) -> Paragraph:
    stack = group.first
    cores = tuple(dict.fromkeys(s.core for s in group.stacks if s.core.logical or s.core.noc))
    where = places(cores, with_chip=True) if cores else "unnamed core"
    call = f" ({code(stack.call)})" if stack.call else ""
    said = f" {code(stack.message[:200])}" if stack.message else ""
    why = "" if stack.wait is WaitKind.ASSERT else _CLEARED.get(group.cleared_by, _UNEXPLAINED)
    role = "fault" if stack.wait is WaitKind.ASSERT else "victim" if group.cleared_by else "suspect"
    frames = (f"#{at} {frame.short_function} at {frame.place}" for at, frame in enumerate(stack.frames))
    return Paragraph(
        role,
        f"{len(cores)} cores, {where}" if len(cores) > 2 else where,
        f"{_name(stack)} {DOING[stack.wait]}{call}{_at(stack)}.{said} {why}".strip(),
        cores,
        () if group.cleared_by else (f"{_who(stack)}, {stack.kernel or 'unknown kernel'}", *frames),
    )


def _suspect(stack: CallStack) -> Suspect:
    return Suspect(stack.core, stack.processor, stack.waypoint, stack.kernel_path, stack.op_id, stack)


def _assert(stack: CallStack) -> Fault:
    frame = next((frame for frame in stack.frames if "assert" not in frame.function.lower()), None)
    details: Details = {"file": frame.path, "line": frame.line} if frame and frame.line else {}
    kernel = stack.kernel_path
    return Fault("assert", stack.core, stack.processor, stack.waypoint, kernel, stack.message, details)
