"""The result of a diagnosis, as data, JSON and Markdown."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tilescope.model.status import Verdict
from tilescope.watcher.diagnose.classify import file_name
from tilescope.watcher.parse.console import ADVISORY, Fault
from tilescope.watcher.parse.log import LoggedRun, ParsedLog
from tilescope.watcher.parse.status import Core
from tilescope.watcher.triage.capture import RunningOp, TriageCapture
from tilescope.watcher.triage.stacks import CallStack

if TYPE_CHECKING:
    import pandas as pd

FAILING = (Verdict.FAULT, Verdict.HUNG, Verdict.PROBABLY_HUNG)
_MOST_PARAGRAPHS = 6
_WHO_KEYS = ("device", "core_type", "logical", "noc", "processor", "waypoint", "kernel")
_STACK_KEYS = ("kernel_line", "waits_in", "at")


@dataclass(frozen=True)
class Suspect:
    """A core, and the processor of it that is not waiting for another."""

    core: Core
    processor: str | None
    waypoint: str | None
    kernel: str | None
    op_id: int | None = None
    stack: CallStack | None = None
    """Where tt-triage was run."""


@dataclass(frozen=True)
class Paragraph:
    """What a fault, or a group of cores that look alike, amounts to."""

    role: str
    """fault, warning, suspect, victim or printed."""
    where: str
    text: str
    cores: tuple[Core, ...] = ()
    lines: tuple[str, ...] = ()
    """The evidence, as the log or console printed it."""


@dataclass(eq=False)
class Finding:
    """In its sentences, `backticks` surround code and anything quoted from the log."""

    log: ParsedLog
    verdict: str
    """fault, hung, probably-hung, waiting, running, idle, finished or unknown."""
    headline: str
    confidence: str = ""
    """How sure the verdict is, and why."""
    paragraphs: list[Paragraph] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    """Likeliest first."""
    victims: list[Suspect] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    run: LoggedRun | None = None
    dump: int | None = None
    """The place in `run.dumps` of the dump that was judged."""
    since_s: float | None = None
    unchanged_s: float | None = None
    unread_count: int = 0
    """Lines of the log and messages of the console that were not understood."""
    capture: TriageCapture | None = None
    """The run of tt-triage that was judged."""

    @property
    def failed(self) -> bool:
        return self.verdict in FAILING

    @property
    def title(self) -> str:
        return self.verdict.replace("-", " ").capitalize()

    @property
    def worst_fault(self) -> Fault | None:
        serious = [fault for fault in self.faults if fault.kind not in ADVISORY]
        return min(serious, key=lambda fault: fault.kind in ("stack_overflow", "timeout"), default=None)

    @property
    def signature(self) -> str:
        """The same for two runs that went wrong in the same way, on whichever core and at whatever time."""
        first: Fault | Suspect | None = self.worst_fault if self.verdict == Verdict.FAULT else None
        first = first or next(iter(self.suspects), None)
        if first is None:
            return self.verdict
        what = first.kind if isinstance(first, Fault) else first.waypoint or "hang"
        if isinstance(first, Suspect) and first.stack:
            what = first.stack.call or what
        processor = f" on {first.processor}" if first.processor else ""
        return what + processor + (f" in {file_name(first.kernel)}" if first.kernel else "")

    @property
    def shown_paragraphs(self) -> list[Paragraph]:
        """The first few, and one that stands for the rest."""
        rest = self.paragraphs[_MOST_PARAGRAPHS:]
        if len(rest) < 2:
            return self.paragraphs
        cores = tuple(core for paragraph in rest for core in paragraph.cores)
        text = f"{len(cores):,} further cores in {len(rest):,} groups, each less likely than those above."
        return [*self.paragraphs[:_MOST_PARAGRAPHS], Paragraph(rest[0].role, "Others", text, cores)]

    def table(self) -> pd.DataFrame:
        """The suspects, likeliest first, and then the victims."""
        import pandas as pd

        rows = [
            {"role": role, **_suspect_row(suspect)}
            for role, group in (("suspect", self.suspects), ("victim", self.victims))
            for suspect in group
        ]
        from_stacks = _STACK_KEYS if any(each.stack for each in (*self.suspects, *self.victims)) else ()
        return pd.DataFrame(rows, columns=["role", *_WHO_KEYS, "op_id", *from_stacks])

    def to_json(self) -> dict[str, Any]:
        """What `tilescope watcher --json` prints."""
        cores = [*self.log.cores, *(fault.core for fault in self.faults), *self.log.prints.by_core]
        if self.capture:
            cores += [stack.core for stack in self.capture.stacks]
            cores += [message.core for message in self.capture.messages]
        return {
            "verdict": self.verdict,
            "headline": self.headline,
            "confidence": self.confidence,
            "signature": self.signature,
            "dumps": self.log.dump_count,
            "records": self.log.record_count,
            "devices": sorted({core.device for core in cores if core.device is not None}),
            "since_s": self.since_s,
            "unchanged_s": self.unchanged_s,
            "suspects": list(map(_suspect_row, self.suspects)),
            "victims": list(map(_suspect_row, self.victims)),
            "faults": [fault_row(fault) for fault in self.faults],
            "running_ops": [_op_row(op) for op in self.capture.ops] if self.capture else [],
            "last_prints": [
                {**_where(core), "processor": name, "lines": printed.count, "text": printed.last}
                for core, processors in self.log.prints.by_core.items()
                for name, printed in processors.items()
            ],
            "explanation": [f"{p.where}: {p.text}" for p in self.paragraphs] + self.notes,
            "next_steps": self.next_steps,
            "unread_lines": self.unread_count,
            "warnings": self.warnings,
        }

    def to_markdown(self) -> str:
        """For a bug report."""
        parts = [
            f"### {'tt-triage' if self.capture and not self.run else 'Watcher'}: {self.title.lower()}",
            self.headline,
        ]
        parts += [f"- **{p.role.capitalize()}, {p.where}.** {p.text}" for p in self.shown_paragraphs]
        parts += self.notes
        if self.confidence:
            parts.append(f"**How sure:** {self.confidence}")
        if self.next_steps:
            parts.append("**Next**\n\n" + "\n".join(f"{n}. {s}" for n, s in enumerate(self.next_steps, 1)))
        if evidence := "\n".join(line for paragraph in self.shown_paragraphs for line in paragraph.lines):
            fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", evidence)), default=0))
            parts.append(f"{fence}text\n{evidence}\n{fence}")
        parts += [f"> {warning}" for warning in self.warnings]
        return "\n\n".join(parts) + "\n"

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def __repr__(self) -> str:
        return f"<Finding {self.verdict}: {self.headline}>"


def fault_row(fault: Fault) -> dict[str, Any]:
    details = {("noc_id" if key == "noc" else key): value for key, value in fault.details.items()}
    severity = "warning" if fault.kind in ADVISORY else "error"
    return {"kind": fault.kind, "severity": severity, **_who(fault), **details, "message": fault.message}


def _suspect_row(suspect: Suspect) -> dict[str, Any]:
    row = {**_who(suspect), "op_id": suspect.op_id}
    if stack := suspect.stack:
        row |= zip(_STACK_KEYS, (stack.kernel_line, stack.call or None, stack.waits_at), strict=True)
    return row


def _op_row(op: RunningOp) -> dict[str, Any]:
    previous = {"previous_op_id": op.previous_id, "previous_name": op.previous_name}
    where = {"devices": list(op.devices), "cores": op.core_count}
    return {"op_id": op.id, "name": op.name, "tensors": list(op.tensors), **where, **previous}


def _where(core: Core) -> dict[str, Any]:
    logical, noc = (pair and list(pair) for pair in (core.logical, core.noc))
    return {"device": core.device, "core_type": core.kind, "logical": logical, "noc": noc}


def _who(who: Suspect | Fault) -> dict[str, Any]:
    return {**_where(who.core), "processor": who.processor, "waypoint": who.waypoint, "kernel": who.kernel}
