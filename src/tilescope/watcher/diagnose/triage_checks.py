"""What tt-triage's health checks found, and how much it could not read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tilescope.watcher.diagnose.finding import Paragraph
from tilescope.watcher.diagnose.words import code, places
from tilescope.watcher.parse.console import Fault
from tilescope.watcher.triage.capture import CheckMessage, TriageCapture
from tilescope.watcher.triage.stacks import WaitKind
from tilescope.wording import count, listing, some_of


@dataclass(frozen=True)
class _Meaning:
    pattern: str
    text: str
    step: str
    fault: str = ""
    """The kind of fault, if it is one. The others are only warnings."""


_STRAY = "Look for a wrong address in the kernels that write to that core; it may be only their victim."
_STALE_CODE = _Meaning(
    "",
    "The code of kernels that are not running differs from their files. A later op's may have replaced it.",
    "",
)
_MEANINGS = (
    _Meaning("Data mismatch in section", "Code in L1 has been overwritten.", _STRAY, "corruption"),
    _Meaning(
        r"core_magic_number mismatch|L1\[0\] mismatch",
        "Firmware's memory in L1 has been overwritten.",
        _STRAY,
        "corruption",
    ),
    _Meaning(
        r"(?i)(?:eth|rx) link is (?:down|not up)",
        "An Ethernet link is down.",
        "Check the cable and the chip at the far end, then reset the boards.",
        "link_down",
    ),
    _Meaning(
        "Mismatched state",
        "NoC counters differ from what the kernel expects. Traffic in flight also does that.",
        "",
    ),
    _Meaning("NoC is likely hung", "A NoC command has not gone out, so the NoC may be hung.", ""),
    _Meaning("uncorrected EDC|did not come up", "The DRAM is not healthy.", "Try another board."),
    _Meaning("", "", ""),
)


@dataclass(frozen=True)
class FailedCheck:
    """The messages of one kind."""

    paragraph: Paragraph
    faults: list[Fault]
    step: str


def failed_checks(capture: TriageCapture) -> list[FailedCheck]:
    """Faults first."""
    alike: dict[tuple[_Meaning, str], list[CheckMessage]] = {}
    running = {
        (stack.core, stack.processor) for stack in capture.stacks if stack.wait is not WaitKind.FINISHED
    }
    for message in capture.messages:
        if not message.is_failed_read:
            meaning = next(each for each in _MEANINGS if re.search(each.pattern, message.text))
            is_kernel_code = meaning is _MEANINGS[0] and "/kernels/" in message.text
            if is_kernel_code and capture.stacks and (message.core, message.processor) not in running:
                meaning = _STALE_CODE
            alike.setdefault((meaning, message.script), []).append(message)
    checks = []
    for (meaning, script), messages in alike.items():
        placed = [message for message in messages if message.core.logical or message.core.noc]
        cores = tuple(dict.fromkeys(message.core for message in placed))
        more = f", and {len(messages) - 1:,} more" if len(messages) > 1 else ""
        said = f"{code(script) if script else 'tt-triage'} says: {code(_brief(messages[0]))}{more}."
        paragraph = Paragraph(
            "fault" if meaning.fault else "warning",
            places(cores, with_chip=True) if cores else script or "tt-triage",
            f"{meaning.text} {said}".strip(),
            cores,
        )
        faults = [
            Fault(meaning.fault, m.core, m.processor, message=m.text) for m in messages if meaning.fault
        ]
        checks.append(FailedCheck(paragraph, faults, meaning.step))
    return sorted(checks, key=lambda check: not check.faults)


def gaps(capture: TriageCapture) -> Iterator[str]:
    """Warnings about evidence that is missing."""
    if failed := capture.failed_reads():
        scripts = list(dict.fromkeys(message.script for message in failed if message.script))
        where = f" in {some_of(list(map(code, scripts)))}" if scripts else ""
        yield f"tt-triage failed or skipped {count(len(failed), 'read')}{where}: {code(_brief(failed[0]))}."
        passed = [s.script for s in capture.sections if s.status == "pass" and s.script in scripts]
        if passed:
            yield f"The `pass` of {listing(map(code, passed))} is no evidence, since reads were skipped."
    for section in capture.sections:
        if section.status == "fail" and not section.messages:
            yield f"{code(section.script)} failed, and this text does not say why."
    if damaged := sum(section.damaged_rows for section in capture.sections):
        yield f"{count(damaged, 'line')} of tt-triage's tables could not be read whole. Give its file."
    if any("…" in (s.kernel or "") or any("…" in f.path for f in s.frames) for s in capture.stacks):
        yield "The terminal cut some of tt-triage's names short. Redirect its output to a file to keep them."
    if capture.unlisted_cores:
        yield f"The aggregated rows count {count(capture.unlisted_cores, 'more processor')} than they name."
    if capture.numbered_chips:
        numbers = [f"{number} is {code(name)}" for name, number in capture.numbered_chips.items()]
        yield f"tt-triage names the chips by unique id, so they are numbered here: {some_of(numbers)}."


def _brief(message: CheckMessage) -> str:
    text = " ".join(message.text.split())
    return text if len(text) <= 160 else f"{text[:160]}…"
