"""Make one finding of the watcher's, tt-triage's and what kernels printed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilescope.model.status import Verdict
from tilescope.watcher.diagnose import stack_groups, triage
from tilescope.watcher.diagnose.classify import Classifier
from tilescope.watcher.diagnose.finding import Finding, Paragraph, Suspect
from tilescope.watcher.diagnose.words import code, places
from tilescope.watcher.parse.console import Fault
from tilescope.watcher.parse.status import Core
from tilescope.watcher.triage.capture import TriageCapture, captures_of
from tilescope.wording import count, listing

_IDS_PER_OP = 1024


def with_triage(watched: Finding) -> Finding:
    """Call stacks say more than waypoints, so tt-triage leads, unless the watcher caught a fault."""
    captures = captures_of(watched.log.sections)
    if not captures:
        return watched
    findings = [triage.judge(watched.log, capture) for capture in captures]
    found = next((each for each in reversed(findings) if each.failed), findings[-1])
    if len(captures) > 1:
        _compare_captures(found, captures)
    has_own_evidence = watched.failed or watched.verdict != Verdict.UNKNOWN
    says_more = found.failed and (found.suspects or found.faults or not watched.suspects)
    if watched.verdict == Verdict.FAULT or (has_own_evidence and not says_more):
        watched.capture = found.capture
        watched.notes.append(f"From tt-triage: {found.headline}")
        watched.paragraphs += [each for each in found.paragraphs if each.role in ("fault", "warning")]
        watched.faults += found.faults
        watched.warnings += found.warnings
        if not watched.run:
            watched.next_steps = [*found.next_steps, *watched.next_steps]
        return watched
    _add_watcher(found, watched)
    return found


def _compare_captures(found: Finding, captures: Sequence[TriageCapture]) -> None:
    pictures = [
        {(s.core, s.processor): (s.op_id, s.kernel_line, s.wait) for s in stack_groups.at_work(capture)}
        for capture in captures
    ]
    assert found.capture is not None
    at = captures.index(found.capture)
    judged = pictures[at]
    which = f"There are {len(captures)} captures by tt-triage, and number {at + 1} is judged."
    shared = [(judged[key], other[key]) for other in pictures for key in judged.keys() & other.keys()]
    # A capture without its list of ops has no op ids, which is no difference.
    is_same = all(a[1:] == b[1:] and (a[0] == b[0] or None in (a[0], b[0])) for a, b in shared)
    if is_same and all(pictures):
        found.notes.append(f"{which} Where they overlap, every processor stands at the same line.")
        if found.verdict == Verdict.HUNG:
            found.confidence = "High, if the captures were taken at different times: nothing has moved."
    elif found.failed:
        found.warnings.append(f"{which} They differ, so they are of different runs or hosts, or it moved.")
        if found.verdict == Verdict.HUNG:
            found.verdict = Verdict.PROBABLY_HUNG


def _add_watcher(found: Finding, watched: Finding) -> None:
    found.run, found.dump = watched.run, watched.dump
    found.faults += watched.faults
    found.paragraphs += [each for each in watched.paragraphs if each.role == "warning"]
    found.warnings += watched.warnings
    timed_out = any(fault.kind == "timeout" for fault in watched.faults)
    if timed_out:
        found.notes.append("The console says that tt-metal's operation time-out fired.")
    if timed_out and found.verdict == Verdict.HUNG:
        found.confidence = "High: tt-metal timed out, and tt-triage shows the op still on the cores."
    if watched.run is None or watched.dump is None:
        return
    ours, theirs = (
        {each.op_id for each in (*f.suspects, *f.victims) if each.op_id} for f in (found, watched)
    )
    if ours and theirs and ours.isdisjoint(theirs | {op_id // _IDS_PER_OP for op_id in theirs}):
        found.warnings.append(
            f"The watcher log stands at op {min(theirs)} and tt-triage at op {min(ours)}, so they may not be "
            f"of one run. The log alone says: {watched.headline}"
        )
        found.run = found.dump = None
    elif watched.suspects and watched.unchanged_s is not None:
        found.since_s, found.unchanged_s = watched.since_s, watched.unchanged_s
        found.notes.append(f"From the watcher log: {watched.headline}")
        if found.verdict == Verdict.HUNG:
            found.confidence = "High: the watcher log shows that nothing moves, and tt-triage shows where."
        found.suspects = _with_waypoints(found.suspects, watched)
        found.victims = _with_waypoints(found.victims, watched)
    elif watched.verdict == Verdict.WAITING:
        found.notes.append(f"From the watcher log: {watched.headline}")
    else:
        found.warnings.append(
            f"The watcher log shows no hang, so it ended earlier, is of another run, or the op is only slow. "
            f"It says: {watched.headline}"
        )
        if found.verdict == Verdict.HUNG and not timed_out:
            found.verdict = Verdict.PROBABLY_HUNG


def _with_waypoints(named: Sequence[Suspect], watched: Finding) -> list[Suspect]:
    """Fill in what the judged dump knows of each processor."""
    assert watched.run is not None and watched.dump is not None
    known: dict[object, Suspect] = {
        (reading.core.identity, p.name): Suspect(reading.core, p.name, p.waypoint, None, reading.op or None)
        for reading in Classifier(watched.log, watched.run).read(watched.run.dumps[watched.dump])
        for p in reading.processors
    }
    pairs = ((each, known.get((each.core.identity, each.processor), each)) for each in named)
    return [
        replace(s, waypoint=s.waypoint or seen.waypoint, op_id=s.op_id or seen.op_id) for s, seen in pairs
    ]


def add_prints(found: Finding) -> None:
    """Order holds only within one processor, so each one's last line is what is told."""
    prints = found.log.prints
    if prints.unplaced:
        found.warnings.append(
            f"{count(prints.unplaced, 'tile print')} had no prefix to name a core. "
            "Set `TT_METAL_DPRINT_PREPEND_DEVICE_CORE_RISC=1`."
        )
    if not (found.run or found.capture or found.faults) and (prints.by_core or prints.unplaced):
        printed = f"{count(len(prints.by_core), 'core')} printed {count(prints.count, 'line')}."
        start = printed if prints.by_core else "A kernel printed this, and nothing says on which core."
        found.headline = f"{start} Prints alone cannot say whether the program hung."
        found.next_steps = ["If it hangs, add a watcher log or the output of tt-triage."]
    if sentence := last_print_of_suspect(found):
        found.notes.append(sentence)
    elif not found.suspects and found.verdict not in (Verdict.FINISHED, Verdict.RUNNING):
        found.paragraphs += _last_lines(found)


def last_print_of_suspect(found: Finding) -> str | None:
    """Of the first processor at fault or under suspicion that printed anything."""
    named: list[Fault | Suspect] = [*found.faults, *found.suspects]
    for who in named:
        if last := found.log.prints.of(who.core).get(who.processor or ""):
            where = places([who.core], with_chip=True)
            return f"{str(who.processor).upper()} on {where} last printed {code(last.last[:200])}."
    return None


def _last_lines(found: Finding) -> list[Paragraph]:
    """Cores whose processors ended on the same lines, the fewest first."""
    alike: dict[tuple[tuple[str, str], ...], list[Core]] = {}
    for core, processors in found.log.prints.by_core.items():
        lines = tuple(sorted((name, printed.last[:120]) for name, printed in processors.items()))
        alike.setdefault(lines, []).append(core)
    return [
        Paragraph(
            "printed",
            places(cores, with_chip=True),
            f"Last lines: {listing(f'{name.upper()} {code(text)}' for name, text in lines)}.",
            tuple(cores),
        )
        for lines, cores in sorted(alike.items(), key=lambda item: len(item[1]))
    ]
