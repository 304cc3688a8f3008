"""From a log to a finding. A fault outranks anything that the dumps show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tilescope.errors import InputError
from tilescope.model.status import Verdict
from tilescope.watcher.diagnose import combining, progress
from tilescope.watcher.diagnose import faults as fault_words
from tilescope.watcher.diagnose.activity import Activity
from tilescope.watcher.diagnose.classify import JudgedCore, file_name
from tilescope.watcher.diagnose.finding import Finding, Paragraph
from tilescope.watcher.diagnose.progress import Thresholds
from tilescope.watcher.diagnose.words import code, place, places
from tilescope.watcher.parse.console import ADVISORY, Fault
from tilescope.watcher.parse.log import LoggedRun, ParsedLog, Unread
from tilescope.wording import count

_WORST_FIRST = tuple(Verdict)
_NEEDS_COMMA = ("assert", "runtime_args", "command_buffer", "corruption")
"""Faults whose last words would otherwise run on into "in KERNEL"."""


def diagnose(
    log: ParsedLog,
    thresholds: Thresholds | None = None,
    *,
    run: int | None = None,
    live: bool = False,
    op_names: Mapping[int, str] | None = None,
) -> Finding:
    """Say whether the program that wrote `log` hung or faulted, and which core to look at.

    Args:
        thresholds: When equal dumps count as a hang.
        run: Counts from 1 over the runs with dumps. By default the last, or the worst of each file's last.
        live: The log is still being written, so a half-written dump is no cause for alarm.
        op_names: Names by op id.
    """
    runs = [each for each in log.runs if each.dumps]
    if run is not None and not 1 <= run <= len(runs):
        raise InputError(f"There is no run {run}: the log has {count(len(runs), 'run')} with dumps.")
    latest = log.latest_runs()
    chosen: Sequence[LoggedRun | None] = [runs[run - 1]] if run else latest or [None]
    findings = []
    for each in chosen:
        # Console output that came on its own is taken to be of the last run.
        sources = [r for r in log.runs if r is each or (not r.dumps and (each is None or each in latest))]
        printed = [fault for source in sources for fault in source.console.read()[0]]
        findings.append(_judge(log, each, printed, thresholds or Thresholds(), live, op_names or {}))
    found = min(reversed(findings), key=lambda finding: _WORST_FIRST.index(finding.verdict))
    if len(runs) > 1 and found.run:
        source = f", from {code(file_name(found.run.source))}" if len(latest) > 1 else ""
        found.notes.append(f"This is run {runs.index(found.run) + 1} of the {len(runs)} read{source}.")
    if found.run and found.run is runs[-1] and log.runs[-1].attached and not log.runs[-1].dumps:
        found.warnings.append("A later run has started and has no dump yet.")
    consoles = {each.source for each in log.runs if not each.dumps and each.console.messages}
    if len(latest) > 1 and consoles and found.faults:
        found.warnings.append(
            f"There are {len(latest)} logs, and nothing says which the console output belongs to. "
            "Give one log with its own console output."
        )
    found = combining.with_triage(found)
    combining.add_prints(found)
    found.warnings += log.warnings
    _mention_unread(found)
    return found


def unread_lines(log: ParsedLog) -> list[Unread]:
    """Lines of the log and messages of the console that look like watcher output and were not understood."""
    return log.unread + [
        Unread(run.source, message.line, message.text[:400])
        for run in log.runs
        for message in run.console.read()[1]
    ]


def _mention_unread(found: Finding) -> None:
    log, lines = found.log, unread_lines(found.log)
    total = found.unread_count = log.unread_count + len(lines) - len(log.unread)
    if not total:
        return
    shown = "; ".join(f"line {line.line}: {code(line.text[:140])}" for line in lines[:3])
    verb = "looks like watcher output but was" if total == 1 else "look like watcher output but were"
    found.warnings.append(
        f"{count(total, 'line')} {verb} not fully understood. {shown[0].upper()}{shown[1:]}"
    )


def _judge(
    log: ParsedLog,
    run: LoggedRun | None,
    printed: Sequence[Fault],
    thresholds: Thresholds,
    live: bool,
    op_names: Mapping[int, str],
) -> Finding:
    at = progress.judged_dump(log, run) if run else None
    readings: list[JudgedCore] = []
    if run and at is not None:
        activity = Activity(log, run, at, thresholds, op_names)
        # A time-out is an exception, after which the program may well close its device.
        closed = run.detached and not any(fault.kind == "timeout" for fault in printed)
        found, readings = activity.finished() if closed else activity.finding(), activity.readings
    else:
        found = _without_dumps(log, run)
    if run and found.suspects and (gap := progress.last_gap(run)):
        found.warnings.append(
            f"{gap[1].label.capitalize()} does not follow straight on {gap[0].label}, so they may be of "
            "different runs. A change between them is not taken as progress."
        )
    found.faults = fault_words.gather(log, run, printed, readings)
    worst = found.worst_fault
    told = [_described(fault) for fault in found.faults]
    if worst and worst.kind == "timeout" and found.suspects:
        found.verdict = Verdict.HUNG if found.verdict == Verdict.HUNG else Verdict.PROBABLY_HUNG
        found.notes.append("The console says that tt-metal's operation time-out fired.")
    elif worst:
        _lead_with(found, worst, told)
    else:
        found.paragraphs += [paragraph for _, paragraph, _ in told]
        found.next_steps += dict.fromkeys(step for *_, steps in told for step in steps)
        if run and at is not None and not live and not run.detached and run.dumps[at].completed:
            _mention_cut(found, run, at)
    return found


def _without_dumps(log: ParsedLog, run: LoggedRun | None) -> Finding:
    if log.runs and log.runs[-1].detached:
        return Finding(
            log, Verdict.FINISHED, "The run closed its device before the watcher saw a core.", run=run
        )
    found = Finding(log, Verdict.UNKNOWN, "There is no dump of the cores here, and no fault.", run=run)
    path = next((each.console.log_path for each in log.runs if each.console.log_path), None)
    found.next_steps.append(
        f"Open the log that the console names: {code(path)}."
        if path
        else "Open generated/watcher/watcher.log once the watcher has polled; `TT_METAL_WATCHER` is "
        "the interval."
    )
    return found


def _described(fault: Fault) -> tuple[str, Paragraph, list[str]]:
    """A fault as a headline, a paragraph and next steps."""
    did, more, steps = fault_words.describe(fault)
    located = fault.core.logical or fault.core.noc
    where = place(fault.core, with_chip=True) if located else "host"
    if not located:
        who = "The host" if fault.kind in ("host_address", "timeout") else "A core"
        who = f"{fault.processor.upper()} on an unnamed core" if fault.processor else who
    else:
        who = f"{fault.processor.upper()} on {where}" if fault.processor else where[0].upper() + where[1:]
    kernel = f" in {code(file_name(fault.kernel))}" if fault.kernel else ""
    kernel = f",{kernel}" if kernel and fault.kind in _NEEDS_COMMA else kernel
    headline = f"{who} {did}{kernel}."
    if fault.waypoint and fault.waypoint not in more:
        more += f" Its last waypoint was {code(fault.waypoint)}."
    if fault.ring:
        more += f" Ring buffer, newest first: {code(', '.join(fault.ring[:4]))}."
    role = "warning" if fault.kind in ADVISORY else "fault"
    lines = (fault.message,) if fault.message else ()
    label = (
        places([fault.core], with_chip=True) if located else "host" if who == "The host" else "unnamed core"
    )
    text = f"{fault.processor.upper() if fault.processor else 'It'} {did}{kernel}. {more}".strip()
    return headline, Paragraph(role, label, text, (fault.core,) if located else (), lines), steps


def _lead_with(found: Finding, worst: Fault, told: list[tuple[str, Paragraph, list[str]]]) -> None:
    at = found.faults.index(worst)
    told = [told[at], *told[:at], *told[at + 1 :]]
    paragraphs = [paragraph for _, paragraph, _ in told]
    steps = list(dict.fromkeys(step for *_, steps in told for step in steps))
    # A stack overflow does not stop the run, so a hang that follows it is still worth reading.
    if worst.kind == "stack_overflow" and found.suspects:
        found.notes.insert(0, found.headline)
        found.paragraphs[:0], found.next_steps[:0] = paragraphs, steps
    else:
        found.paragraphs, found.next_steps, found.notes = paragraphs, steps, []
        found.suspects, found.victims, found.since_s, found.unchanged_s = [], [], None, None
        if found.run and found.run.dumps and not found.run.dumps[-1].completed:
            found.notes.append(
                f"The log stops inside {found.run.dumps[-1].label}, when the watcher met the fault."
            )
    found.verdict, found.headline = Verdict.FAULT, told[0][0]
    if worst.kind == "unreported":
        found.confidence = (
            "High: only a fault, under `TT_METAL_WATCHER_TEST_MODE`, cuts a line short like this."
        )
    elif worst.kind == "timeout":
        found.verdict = Verdict.PROBABLY_HUNG
        found.confidence = "Certain that it timed out; there is no stuck core to show for it."
    elif worst.is_headline_only:
        found.confidence = "The watcher stopped the device, but the line that says why is not in this text."
    elif not (worst.core.logical or worst.core.noc or worst.kind == "host_address"):
        found.confidence = (
            "Likely: these are the watcher's words, but not its whole message. No core is named."
        )
    else:
        found.confidence = "Certain: the watcher caught it."
        if worst.kind != "stack_overflow":
            found.confidence += " It reports only the first faulty core, so others may do the same."


def _mention_cut(found: Finding, run: LoggedRun, at: int) -> None:
    """A log that ends inside a dump was stopped by a fault, a kill, or a chip that could not be read."""
    last, whole = run.dumps[-1], run.dumps[at]
    if last is whole or last.completed:
        return
    text = f"The log stops inside {last.label}"
    if 0 < len(last.cores) < len(whole.cores) and last.cores == whole.cores[: len(last.cores)]:
        core = found.log.cores[whole.cores[len(last.cores)]]
        text += f", just before {place(core, with_chip=True)}"
    text += ". A fault on the next core ends a log this way; so does a kill, or a copy taken too early."
    found.next_steps.insert(
        0, "Add the program's console output: the text of a fault goes there, not into the log."
    )
    if found.suspects:
        found.notes.append(text)
    else:
        found.notes.insert(0, f"Until then: {found.headline}")
        found.verdict, found.headline = Verdict.UNKNOWN, text
        found.confidence = "The log alone cannot tell these apart."
