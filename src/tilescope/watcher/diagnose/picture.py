"""What to draw for each core, in terms that the terminal and the app share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilescope.watcher.diagnose.classify import Classifier, JudgedCore, Processor
from tilescope.watcher.diagnose.finding import Finding
from tilescope.watcher.diagnose.layout import ChipLayout, infer_arch, infer_layout
from tilescope.watcher.diagnose.progress import unchanged_since
from tilescope.watcher.diagnose.stack_groups import by_core
from tilescope.watcher.parse.console import ADVISORY
from tilescope.watcher.parse.status import TENSIX, Core, State
from tilescope.watcher.triage.capture import Row
from tilescope.watcher.triage.stacks import CallStack, WaitKind

GLYPHS = {
    "fault": "✖",
    "suspect": "▲",
    "victim": "◆",
    "paused": "‖",
    "running": "▶",
    "preloaded": "▷",
    "dispatch": "⇄",
    "finished": "✓",
    "printed": "✎",
    "never used": "·",
    "not in log": "?",
}
"""Every state that a core is drawn in, worst first."""
STATE_OF_STATUS = {
    "faulted": "fault",
    "paused": "paused",
    "infrastructure": "dispatch",
    "preloaded": "preloaded",
    "active": "running",
    "finished": "finished",
    "unused": "never used",
    "unknown": "not in log",
}


class Picture:
    """The chips of a finding, dump by dump."""

    def __init__(self, finding: Finding) -> None:
        self.finding, self.log, self.run = finding, finding.log, finding.run
        self.dumps = list(self.run.dumps) if self.run else []
        self.classifier = Classifier(self.log, self.run) if self.run else None
        self.chips: dict[int | None, list[Core]] = {}
        sampled = {number for dump in (*self.dumps[:2], *self.dumps[-3:]) for number in dump.cores}
        numbers = sorted(sampled) if len(self.log.runs) > 1 else range(len(self.log.cores))
        capture = finding.capture
        logged = [self.log.cores[number] for number in numbers] if self.run or not capture else []
        faults = [fault for fault in finding.faults if fault.kind not in ADVISORY]
        stacks = by_core(capture.stacks if capture else ())
        named = [core for paragraph in finding.paragraphs for core in paragraph.cores]
        # Each tool gives a core other NoC coordinates, or none. The first to name it stands for them all.
        self._drawn: dict[object, Core] = {core.identity: core for core in logged}
        others = [*(fault.core for fault in faults), *stacks, *named, *self.log.prints.by_core]
        others = [self._drawn.setdefault(c.identity, c) for c in others if c.logical or c.noc]
        self.faulted = {self.drawn(f.core): f for f in faults if f.core.logical or f.core.noc}
        self.stacks = {self.drawn(core): each for core, each in stacks.items() if core.logical or core.noc}
        for core in dict.fromkeys([*logged, *others]):
            self.chips.setdefault(core.device, []).append(core)
        self.chips = dict(sorted(self.chips.items(), key=lambda chip: -1 if chip[0] is None else chip[0]))
        self.arch = infer_arch(core for cores in self.chips.values() for core in cores)
        self.arch = (capture and capture.arch) or self.arch
        if self.run and len(self.run.processors) > 5:
            self.arch = None
        self.roles = self._roles()
        self._read: tuple[int, dict[Core, JudgedCore]] = -2, {}

    def drawn(self, core: Core) -> Core:
        """The core of the picture that a finding's core stands for."""
        return self._drawn.get(core.identity, core) if core.physical or not core.virtual else core

    def details(self, core: Core) -> dict[str, list[Row]]:
        """What tt-triage's other scripts say of a core, by script."""
        known = self.finding.capture.details if self.finding.capture else {}
        return next((rows for each, rows in known.items() if each.identity == core.identity), {})

    def _roles(self) -> dict[Core, tuple[str, int]]:
        """The state of each suspect and victim, and the dump from which it has been in it."""
        finding = self.finding
        named = {self.drawn(victim.core): "victim" for victim in finding.victims}
        named |= {self.drawn(suspect.core): "suspect" for suspect in finding.suspects}
        roles = {core: (role, len(self.dumps) - 1) for core, role in named.items()}
        numbers = {core: at for at, core in enumerate(self.log.cores) if core in named}
        if numbers and self.run is not None and finding.dump is not None:
            since = unchanged_since(self.log, self.run, finding.dump, list(numbers.values()))
            roles |= {core: (named[core], int(since[number])) for core, number in numbers.items()}
        return roles

    @property
    def focus(self) -> Core | None:
        """The core to open on."""
        worst = self.finding.worst_fault
        if worst and self.drawn(worst.core) in self.faulted:
            return self.drawn(worst.core)
        cores = (suspect.core for suspect in self.finding.suspects)
        return next((self.drawn(core) for core in cores if core.logical or core.noc), None)

    @property
    def opening_dump(self) -> int:
        return len(self.dumps) - 1 if self.faulted or self.finding.dump is None else self.finding.dump

    def layout(
        self, chip: int | None, arch: str | None = None, harvested: Sequence[int] | None = None
    ) -> ChipLayout:
        return infer_layout(self.chips.get(chip, []), arch or self.arch, harvested)

    def readings(self, at: int) -> dict[Core, JudgedCore]:
        if self._read[0] != at:
            found = (
                self.classifier.read(self.dumps[at]) if self.classifier and 0 <= at < len(self.dumps) else []
            )
            readings = {reading.core: reading for reading in found}
            # tt-triage is run after the hang, so its stacks belong with the end of a log.
            for core, stacks in self.stacks.items() if at >= self.opening_dump else ():
                logged = readings.get(core)
                readings[core] = replace(logged, stacks=tuple(stacks)) if logged else _reading(core, stacks)
            self._read = at, readings
        return self._read[1]

    def state(self, core: Core, status: str, at: int) -> str:
        """How to draw a core that dump `at` puts in this class."""
        if core in self.faulted and at >= len(self.dumps) - 1:
            return "fault"
        role, since = self.roles.get(core, ("", 0))
        shows_role = status == "active" or (role == "suspect" and status == "infrastructure")
        if status == "unknown" and self.log.prints.of(core):
            return "printed"
        return role if role and at >= since and shows_role else STATE_OF_STATUS[status]

    def states(self, at: int) -> dict[Core, str]:
        readings = self.readings(at)
        return {
            core: self.state(core, readings[core].status if core in readings else "unknown", at)
            for cores in self.chips.values()
            for core in cores
        }


def _reading(core: Core, stacks: Sequence[CallStack]) -> JudgedCore:
    """A core that only tt-triage shows."""
    listed = {stack.processor or "": stack for stack in stacks}
    names = TENSIX if core.kind == "worker" and set(listed) <= set(TENSIX) else tuple(listed)
    processors = []
    for name in names:
        if (stack := listed.get(name)) is None:
            processors.append(Processor(name, None, "idle", False, False, 0, None))
            continue
        kind = (
            "unmarked" if stack.wait in (WaitKind.RUNNING, WaitKind.COMPUTE, WaitKind.UNKNOWN) else "custom"
        )
        live = stack.wait is not WaitKind.FINISHED
        processors.append(Processor(name, stack.waypoint, kind, live, True, stack.kernel_id, stack.kernel))
    if any(stack.always_runs for stack in stacks):
        status = "infrastructure"
    else:
        status = "active" if any(processor.live for processor in processors) else "finished"
    op_id = next((stack.op_id for stack in stacks if stack.op_id), None)
    return JudgedCore(-1, core, State(op_id=op_id), "", tuple(processors), status, op_id or 0, tuple(stacks))
