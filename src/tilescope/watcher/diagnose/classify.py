"""Give each core of a dump its class, and say what each of its processors is doing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tilescope.watcher.diagnose import waypoints
from tilescope.watcher.parse import status
from tilescope.watcher.parse.log import Dump, LoggedRun, ParsedLog
from tilescope.watcher.parse.status import QUASAR, TENSIX, Core, State
from tilescope.watcher.triage.stacks import CallStack

_INFRASTRUCTURE = re.compile(
    r"impl/dispatch/kernels/|fabric/impl/kernels/|fabric_erisc_(?:router|datamover)|fabric_(?:router|mux)"
)
_IDS_PER_OP = 1024
_NOT_RUNNING = ("idle", "returned")


@dataclass(frozen=True)
class Processor:
    name: str
    waypoint: str | None
    kind: str
    """The kind of its waypoint."""
    live: bool
    """Whether it has a kernel to run and has not finished it."""
    enabled: bool
    kernel_id: int
    kernel: str | None

    @property
    def computes(self) -> bool:
        return "trisc" in self.name

    @property
    def kernel_label(self) -> str | None:
        if self.kernel:
            return file_name(self.kernel)
        return f"kernel {self.kernel_id}" if self.kernel_id else None


@dataclass(frozen=True)
class JudgedCore:
    number: int
    """The core's place in the log's list."""
    core: Core
    state: State
    text: str
    processors: tuple[Processor, ...]
    status: str
    """faulted, paused, infrastructure, preloaded, active, finished, unused or unknown."""
    op: int
    """The op's number, the same on every chip. 0 where the log gives none."""
    stacks: tuple[CallStack, ...] = ()
    """Where tt-triage was run. If only tt-triage shows the core, `state` and `text` hold nearly nothing."""

    @cached_property
    def kernels(self) -> tuple[str, ...]:
        """By name where there is one, since one source file gets many ids."""
        return tuple(dict.fromkeys(p.kernel_label for p in self.processors if p.kernel_label))


def file_name(path: str) -> str:
    # A slash straight after `<` closes a tag in a name that is no path.
    return re.split(r"(?<!<)/", path)[-1] or path


def generation_of(log: ParsedLog, run: LoggedRun) -> int | None:
    dump = next((dump for dump in reversed(run.dumps) if dump.states), None)
    if dump is None:
        return None
    records = dict(zip(dump.states, dump.cores, strict=False))
    return max(
        status.generation(log.cores[c], log.states[s], log.states.texts[s]) for s, c in records.items()
    )


def _ids_name_chips(log: ParsedLog, run: LoggedRun) -> bool:
    """Under the device profiler `h_id` is its GLOBAL CALL COUNT: 1024 x the op's number + the chip."""
    ids = {
        (log.states[state].op_id, log.cores[core].device)
        for dump in (*run.dumps[:1], *run.dumps[-2:])
        for core, state in zip(dump.cores, dump.states, strict=False)
    }
    return all(op_id >= _IDS_PER_OP and op_id % _IDS_PER_OP == chip for op_id, chip in ids if op_id)


class Classifier:
    """Reads the dumps of one run, remembering the states it has met."""

    def __init__(self, log: ParsedLog, run: LoggedRun) -> None:
        self.log, self.run = log, run
        self.generation = generation_of(log, run)
        recent = {state for dump in run.dumps[-2:] for state in dump.states}
        self._fast_dispatch = any(log.states[state].mode == "D" for state in recent)
        self._ids_name_chips = _ids_name_chips(log, run)
        self._known: dict[tuple[str, bool, int], tuple[tuple[Processor, ...], str]] = {}

    def op(self, state: int) -> int:
        return (self.log.states[state].op_id or 0) // (_IDS_PER_OP if self._ids_name_chips else 1)

    def judge(self, core: Core, state: int) -> tuple[tuple[Processor, ...], str]:
        key = core.kind, "idle" in core.prefix, state
        if key not in self._known:
            processors = self._processors(core, self.log.states[state])
            verdict = self._status(core, self.log.states[state], processors)
            if verdict in ("finished", "unused", "preloaded"):
                processors = tuple(replace(p, live=False) for p in processors)
            self._known[key] = processors, verdict
        return self._known[key]

    def read(self, dump: Dump) -> list[JudgedCore]:
        paused = {(device, noc) for device, noc, _ in dump.paused}
        readings = []
        for number, state in zip(dump.cores, dump.states, strict=False):
            core = self.log.cores[number]
            processors, verdict = self.judge(core, state)
            if {(core.device, core.virtual), (core.device, core.physical)} & paused:
                verdict = "paused"
            text = self.log.states.texts[state]
            fields = self.log.states[state]
            readings.append(JudgedCore(number, core, fields, text, processors, verdict, self.op(state)))
        return readings

    def _names(self, core: Core, state: State) -> Sequence[str]:
        count = max(len(state.waypoints), len(state.others) + 1)
        if core.kind == "ethernet":
            first = "ierisc" if "idle" in core.prefix else "erisc"
            second = len(state.kernel_ids) > 1 or state.others or state.waypoints[1:2] not in ((), ("X",))
            return (first, f"subordinate_{first}")[: 2 if second else 1]
        if core.kind == "dram":
            return ("drisc",)
        if core.kind == "dispatch":
            return QUASAR[: min(count, 8)]
        if count <= len(TENSIX):
            return TENSIX
        return self.run.processors if len(self.run.processors) == count else QUASAR

    def _processors(self, core: Core, state: State) -> tuple[Processor, ...]:
        names = self._names(core, state)
        ids = state.kernel_ids
        if len(ids) == 3 and len(names) == 5:
            ids += ids[2:] * 2
        found = []
        for slot, name in enumerate(names):
            code = state.waypoints[slot] if slot < len(state.waypoints) else None
            kind = waypoints.meanings(code, self.generation)[0].kind if code else "unmarked"
            kernel_id = ids[slot] if slot < len(ids) else 0
            enabled = _enabled(state.enables, name, slot)
            done = 0 < slot <= len(state.others) and state.others[slot - 1] == "D"
            live = enabled and not done and kind not in _NOT_RUNNING
            kernel = self.log.kernel(self.run, kernel_id)
            found.append(Processor(name, code, kind, live, enabled, kernel_id, kernel))
        return tuple(found)

    def _status(self, core: Core, state: State, processors: tuple[Processor, ...]) -> str:
        kinds = {processor.kind for processor in processors}
        if "fault" in kinds:
            return "faulted"
        if "paused" in kinds:
            return "paused"
        names = [processor.kernel for processor in processors if processor.kernel]
        if any(_INFRASTRUCTURE.search(name) for name in names):
            return "infrastructure"
        # The state letter decides. Old Ethernet lines and cut lines have none, so there the waypoint must.
        # So too where the letter is an unknown value, or one of the first format's, which has no smsg.
        trusted = state.run in ("G", "D") or (state.run and len(state.run) == 1 and state.others)
        busy = state.run == "G" if trusted else bool(state.waypoints) and processors[0].live
        if busy and core.kind == "ethernet" and state.kernel_ids and not any(state.kernel_ids):
            busy = False
        if busy and not names:
            by_host = state.mode == "H" or (core.kind == "ethernet" and not state.mode)
            if (by_host and self._fast_dispatch) or any(kind.startswith("dispatch") for kind in kinds):
                return "infrastructure"
        if busy:
            return "infrastructure" if core.kind == "dispatch" else "active"
        if not state.run and not state.kernel_ids:
            return "unknown"
        if state.run == "D" and "G" in state.others:
            return "preloaded"
        # A log with no kernel ids shows that a core was used by an upper-case letter among its enables.
        used = any(state.kernel_ids) if state.kernel_ids else any(map(str.isupper, state.enables or ""))
        return "finished" if used else "unused"


def _enabled(enables: str | None, name: str, slot: int) -> bool:
    if not enables:
        return True
    if ":" in enables:
        masks = {word: int(mask, 16) for word, mask in re.findall(r"(DM|NEO|E):([0-9a-fA-F]+)", enables)}
        if name.startswith("neo") and name[3:4].isdigit():
            return bool(masks.get("NEO", 0) >> int(name[3]) & 1)
        return bool(masks.get("DM", masks.get("E", 0)) >> slot & 1)
    if name in TENSIX:
        return name[0] not in enables
    return not enables[slot : slot + 1].islower()
