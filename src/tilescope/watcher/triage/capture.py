"""One run of tt-triage: the call stacks, the running ops and what its checks said."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tilescope.watcher.parse.sections import TriageSection
from tilescope.watcher.parse.status import Core
from tilescope.watcher.triage.columns import PLACE, PROCESSOR, STACK
from tilescope.watcher.triage.stacks import CallStack, frames_of

Row = dict[str, str]
NOWHERE = Core(None, "worker", None)
_KINDS = {"": "worker", "t": "worker", "e": "ethernet", "d": "dram", "a": "arc"}
_MESSAGE = re.compile(
    rf"(?:Device (?P<device>\d{{1,9}}): )?(?:\w+ \[(?P<place>[^\]]{{3,30}})\]: )?"
    rf"(?:(?P<processor>{PROCESSOR.pattern})(?: \(NEO \d+\))?: )?(?P<text>.*)",
    re.DOTALL,
)
_LISTED_CORE = re.compile(rf"(\w+):({PLACE.pattern})")
_NOT_READ = re.compile(
    r"Skipping|skipped|Failed to|[Cc]annot run|script failed|did not return any data|Traceback|unreadable"
    r"|does not exist|not found in|not set for|Currently disabled|Broken:|broken during triage|no GDDR tel"
    r"|Triage broke|Script help"
)
_MESH_CELL = re.compile(r"\(Device (\d+)\)|(\d+): (\S+)")
_ARCHES = {"blackhole": "blackhole", "wormhole": "wormhole_b0", "grayskull": "grayskull"}


@dataclass(frozen=True)
class CheckMessage:
    script: str
    core: Core
    """With only a device, or nothing at all, where the message names no core."""
    processor: str | None
    text: str

    @property
    def is_failed_read(self) -> bool:
        """Whether it tells of the tool's own trouble, and so nothing of the chip."""
        return _NOT_READ.search(self.text) is not None


@dataclass(frozen=True)
class RunningOp:
    id: int
    name: str | None
    tensors: tuple[str, ...] = ()
    """Each input's shape, type and memory."""
    previous_id: int | None = None
    previous_name: str | None = None
    devices: tuple[int, ...] = ()
    core_count: int | None = None
    """Over all chips."""
    cores: tuple[Core, ...] = ()
    """The few that tt-triage lists."""


@dataclass(eq=False)
class TriageCapture:
    sections: list[TriageSection] = field(default_factory=list)
    stacks: list[CallStack] = field(default_factory=list)
    ops: list[RunningOp] = field(default_factory=list)
    """Oldest first."""
    messages: list[CheckMessage] = field(default_factory=list)
    details: dict[Core, dict[str, list[Row]]] = field(default_factory=dict)
    """The rows of other scripts about each core, such as its circular buffers, by script."""
    arch: str | None = None
    board: str | None = None
    numbered_chips: dict[str, int] = field(default_factory=dict)
    """Chips that are named only by a unique id, with the number that each was given here."""
    unlisted_cores: int = 0
    """Cores that aggregated rows count but do not name."""

    def rows(self, script: str) -> Iterator[Row]:
        return (row for section in self.sections if section.script == script for row in section.rows)

    def failed_reads(self, *scripts: str) -> list[CheckMessage]:
        return [m for m in self.messages if m.is_failed_read and (not scripts or m.script in scripts)]

    @property
    def shows_no_op(self) -> bool:
        """Whether the script that lists running ops read the chips and found none."""
        script = "dump_running_operations"
        passed = any(each.script == script and each.status == "pass" for each in self.sections)
        return passed and not self.ops and not self.failed_reads(script)


def captures_of(sections: Sequence[TriageSection]) -> list[TriageCapture]:
    """Several files or excerpts are one capture, unless they show the same processors again."""
    pieces: list[list[TriageSection]] = []
    for section in sections:
        last = pieces[-1] if pieces else []
        repeats = section.script and any(section.script == each.script for each in last)
        if not last or repeats or section.source != last[0].source:
            pieces.append([])
        pieces[-1].append(section)
    groups: list[list[TriageSection]] = []
    shown: set[tuple[str | None, ...]] = set()
    for piece in pieces:
        rows = (row for section in piece if section.script == "dump_callstacks" for row in section.rows)
        processors = {(row.get("Dev"), row["Loc"], row.get("RiscV")) for row in rows if "Loc" in row}
        if not groups or processors & shown:
            groups.append([])
            shown = set()
        groups[-1] += piece
        shown |= processors
    return [_Builder(group).capture for group in groups]


class _Builder:
    def __init__(self, sections: list[TriageSection]) -> None:
        self.capture = capture = TriageCapture(sections)
        self._chips = {
            row["Unique ID"]: int(row["Dev"])
            for row in capture.rows("device_info")
            if "Unique ID" in row and row.get("Dev", "").isdecimal()
        }
        capture.messages = [_message(each.script, text) for each in sections for text in each.messages]
        capture.ops = self._ops()
        capture.stacks = [self._with_op(stack) for stack in self._stacks()]
        for script in ("dump_circular_buffers", "dump_semaphores", "dump_watcher_ringbuffer"):
            for row in capture.rows(script):
                capture.details.setdefault(self._core(row), {}).setdefault(script, []).append(row)
        info = next(capture.rows("device_info"), {})
        paths = {frame.path for stack in capture.stacks for frame in stack.frames}
        said = info.get("Arch", "").lower() or " ".join(paths)
        arches = [arch for word, arch in _ARCHES.items() if word in said]
        capture.arch, capture.board = arches[0] if len(arches) == 1 else None, _known(info.get("Board"))

    def _device(self, text: str) -> int | None:
        if number := re.fullmatch(r"(\d{1,5})(?:\.0+)?", text):  # A spreadsheet may add the point.
            return int(number[1])
        if not text.startswith("0x"):
            return None
        numbered = self.capture.numbered_chips
        return self._chips[text] if text in self._chips else numbered.setdefault(text, len(numbered))

    def _core(self, row: Row) -> Core:
        return _core_at(self._device(row.get("Dev", "")), row.get("Loc", ""))

    def _listed(self, cell: str) -> list[Core]:
        return [_core_at(self._device(match[1]), match[2]) for match in _LISTED_CORE.finditer(cell)]

    def _devices(self, cell: str) -> tuple[int, ...]:
        devices = map(self._device, re.findall(r"\w+", cell))
        return tuple(device for device in devices if device is not None)

    def _ops(self) -> list[RunningOp]:
        """The fullest account of each op comes last, and replaces the others."""
        ops: dict[int, RunningOp] = {}
        for row in self.capture.rows("dump_op_mesh"):
            for cell in row.values():
                device: tuple[int, ...] = ()
                for chip, number, name in _MESH_CELL.findall(cell):
                    if chip:
                        device = (int(chip),)
                    elif op_id := _number(number):
                        before = ops[op_id].devices if op_id in ops else ()
                        ops[op_id] = RunningOp(op_id, _known(name), devices=before + device)
        live = [row for row in self.capture.rows("dump_op_window") if "RUNNING" in row.get("Status", "")]
        for row in (*live, *self.capture.rows("dump_running_operations")):
            if op_id := _number(row.get("Op Id")):
                ops[op_id] = RunningOp(
                    op_id,
                    _known(row.get("Op Name")),
                    _tensors(row.get("Op Params", "")),
                    _number(row.get("Prev Op Id")),
                    _known(row.get("Prev Op Name")),
                    self._devices(row.get("Devices", "")),
                    _number(row.get("Core Cnt")),
                    tuple(self._listed(row.get("Cores", ""))),
                )
        return sorted(ops.values(), key=lambda op: op.id)

    def _stacks(self) -> list[CallStack]:
        found: dict[object, CallStack] = {}
        for at, row in enumerate(self.capture.rows("dump_callstacks")):
            stack = _stack(self._core(row), row)
            found[at if stack.core == NOWHERE else (stack.core, stack.processor)] = stack
        has_every_row = bool(found)
        for at, row in enumerate(self.capture.rows("dump_aggregated_callstacks")):
            cores = self._listed(row.get("Locations", ""))
            if not has_every_row:
                self.capture.unlisted_cores += max(0, (_number(row.get("# of Cores")) or 0) - len(cores))
            for core in cores or ([] if has_every_row else [NOWHERE]):
                stack = _stack(core, row)
                key: object = ("aggregated", at) if core == NOWHERE else (core, stack.processor)
                found.setdefault(key, stack)
        for row in self.capture.rows("dump_lightweight_asserts"):
            stack = _stack(self._core(row), row)
            key = stack.core, stack.processor
            known = replace(found.get(key, stack), frames=stack.frames, message=stack.message)
            found[key] = replace(known, asserted=True, variables=_known_text(row.get("Arguments and Locals")))
        return list(found.values())

    def _with_op(self, stack: CallStack) -> CallStack:
        """Without `-v`, a row does not name its op. It is known if only one can be meant."""
        if stack.op_id or stack.always_runs or stack.is_done:
            return stack
        ops = self.capture.ops
        fitting = [op for op in ops if stack.core in op.cores] if len(ops) > 1 else ops
        fitting = fitting or [op for op in ops if stack.core.device in op.devices]
        return replace(stack, op_id=fitting[0].id) if len(fitting) == 1 else stack


def _stack(core: Core, row: Row) -> CallStack:
    # In 2025 one cell held a kernel's id and name, and for a time the frames stood under its path.
    number, _, name = row.get("Kernel ID:Name", "").partition(":")
    older = row.get("Kernel Path", "")
    frames, message = frames_of(row.get(STACK) or (older if "#0" in older else ""))
    kernel = _known(row.get("Kernel Name", name))
    waypoint = _known(row.get("Waypoint"))
    neo = f"neo{row['NEO']}" if row.get("NEO", "").isdecimal() else ""
    stack = CallStack(
        core,
        neo + "".join(row.get("RiscV", "").split()).lower() or None,
        kernel,
        frames,
        message,
        max(0, _number(row.get("Kernel ID", number)) or 0),
        _number(row.get("Host Assigned ID", row.get("Op Id"))) or None,
        None if waypoint == "X" else waypoint,
        is_done=row.get("Go Message") == "DONE",
    )
    names_kernel = "Kernel Name" in row or "Kernel ID:Name" in row
    if not names_kernel and stack.kernel_frame:
        return replace(stack, kernel=stack.kernel_frame.path.rpartition("/")[2].partition(".")[0])
    return stack


def _core_at(device: int | None, text: str) -> Core:
    if place := PLACE.search(text):
        x, y, column, row = (int(place[at]) for at in (1, 2, 4, 5))
        return Core(device, _KINDS.get(place[3], "worker"), (column, row), physical=(x, y))
    if pair := re.fullmatch(r"\(?(e?)(\d{1,3})([,-]) ?(\d{1,3})\)?", text.strip()):
        at, kind = (int(pair[2]), int(pair[4])), _KINDS[pair[1]]
        return Core(device, kind, at) if pair[3] == "," else Core(device, kind, None, physical=at)
    return replace(NOWHERE, device=device)


def _message(script: str, text: str) -> CheckMessage:
    match = _MESSAGE.match(text)
    assert match is not None  # Every part of the pattern is optional.
    core = _core_at(int(match["device"]) if match["device"] else None, match["place"] or "")
    return CheckMessage(script, core, match["processor"], match["text"].strip())


def _tensors(parameters: str) -> tuple[str, ...]:
    """Only the fields that tt-triage gets right for sharded tensors too."""
    described = []
    for block in re.split(r"Tensor\[\d+\]", parameters)[1:]:
        shape = re.search(r"logical_shape:\s*(?:Shape\()?\[([\d,\s]*)\]", block)
        words = re.findall(r"\b(?:dtype|memory_layout|buffer_type):\s*(?:\w+::)?(\w+)", block)
        sizes = "×".join(re.findall(r"\d+", shape[1])) if shape else ""
        described.append(" ".join([sizes, *words]).strip())
    return tuple(described)


def _known_text(cell: str | None) -> str:
    return "" if cell in (None, "N/A") else str(cell)


def _known(cell: str | None) -> str | None:
    """A name, which has no spaces, though a narrow terminal may have folded it."""
    name = "".join((cell or "").split())
    return None if name in ("", "N/A", "None", "blank") else name


def _number(cell: str | None) -> int | None:
    match = re.match(r"\s*(0x[0-9a-fA-F]{1,15}|\d{1,18})(?![\w…])", cell or "")
    return int(match[1], 16 if "x" in match[1] else 10) if match else None
