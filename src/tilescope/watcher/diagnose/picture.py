"""What to draw for each core, in terms that the terminal and the app share."""

from __future__ import annotations

from collections.abc import Sequence

from tilescope.watcher.diagnose.classify import Classifier, JudgedCore
from tilescope.watcher.diagnose.finding import Finding
from tilescope.watcher.diagnose.layout import ChipLayout, infer_arch, infer_layout
from tilescope.watcher.diagnose.progress import unchanged_since
from tilescope.watcher.parse.console import ADVISORY
from tilescope.watcher.parse.status import Core

GLYPHS = {
    "fault": "✖",
    "suspect": "▲",
    "victim": "◆",
    "paused": "‖",
    "running": "▶",
    "preloaded": "▷",
    "dispatch": "⇄",
    "finished": "✓",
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
        self.faulted = {
            f.core: f for f in finding.faults if f.kind not in ADVISORY and (f.core.logical or f.core.noc)
        }
        self.chips: dict[int | None, list[Core]] = {}
        sampled = {number for dump in (*self.dumps[:2], *self.dumps[-3:]) for number in dump.cores}
        numbers = sorted(sampled) if len(self.log.runs) > 1 else range(len(self.log.cores))
        for core in dict.fromkeys([*(self.log.cores[number] for number in numbers), *self.faulted]):
            self.chips.setdefault(core.device, []).append(core)
        self.chips = dict(sorted(self.chips.items(), key=lambda chip: -1 if chip[0] is None else chip[0]))
        self.arch = infer_arch(core for cores in self.chips.values() for core in cores)
        if self.run and len(self.run.processors) > 5:
            self.arch = None
        self.roles = self._roles()
        self._read: tuple[int, dict[Core, JudgedCore]] = -1, {}

    def _roles(self) -> dict[Core, tuple[str, int]]:
        """The state of each suspect and victim, and the dump from which it has been in it."""
        finding = self.finding
        named = {v.core: "victim" for v in finding.victims} | {s.core: "suspect" for s in finding.suspects}
        if not named or self.run is None or finding.dump is None:
            return {}
        since = unchanged_since(self.log, self.run, finding.dump, list(map(self.log.number, named)))
        return {core: (role, int(since[self.log.number(core)])) for core, role in named.items()}

    @property
    def focus(self) -> Core | None:
        """The core to open on."""
        worst = self.finding.worst_fault
        if worst and worst.core in self.faulted:
            return worst.core
        return self.finding.suspects[0].core if self.finding.suspects else None

    @property
    def opening_dump(self) -> int:
        return len(self.dumps) - 1 if self.faulted or self.finding.dump is None else self.finding.dump

    def layout(
        self, chip: int | None, arch: str | None = None, harvested: Sequence[int] | None = None
    ) -> ChipLayout:
        return infer_layout(self.chips.get(chip, []), arch or self.arch, harvested)

    def readings(self, at: int) -> dict[Core, JudgedCore]:
        if self.classifier is None or not 0 <= at < len(self.dumps):
            return {}
        if self._read[0] != at:
            self._read = at, {reading.core: reading for reading in self.classifier.read(self.dumps[at])}
        return self._read[1]

    def state(self, core: Core, status: str, at: int) -> str:
        """How to draw a core that dump `at` puts in this class."""
        if core in self.faulted and at >= len(self.dumps) - 1:
            return "fault"
        role, since = self.roles.get(core, ("", 0))
        shows_role = status == "active" or (role == "suspect" and status == "infrastructure")
        return role if role and at >= since and shows_role else STATE_OF_STATUS[status]

    def states(self, at: int) -> dict[Core, str]:
        readings = self.readings(at)
        return {
            core: self.state(core, readings[core].status if core in readings else "unknown", at)
            for cores in self.chips.values()
            for core in cores
        }
