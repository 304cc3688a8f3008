"""Faults, which since April 2024 appear only in the program's console output."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from tilescope.chips.floorplans import XY
from tilescope.watcher.parse.status import PREFIX, QUASAR, TENSIX, Core, core_from

Details = dict[str, "int | str | XY"]
ADVISORY = ("stack_near", "retraining")
"""Kinds that tt-metal reports as a warning and carries on from."""


@dataclass(frozen=True)
class Fault:
    kind: str
    """noc, l1_overflow, transaction_id, assert, missing_barrier, runtime_args, command_buffer, hardware,
    corruption, link_down, host_address, stack_overflow, stack_near, retraining, timeout, dispatch,
    unreported or unknown."""
    core: Core
    processor: str | None = None
    waypoint: str | None = None
    kernel: str | None = None
    message: str = ""
    details: Details = field(default_factory=dict)
    waypoints: tuple[str, ...] = ()
    kernels: dict[str, str] = field(default_factory=dict)
    """What each processor of the core was running."""
    ring: tuple[str, ...] = ()
    is_headline_only: bool = False
    """Whether the text has only the line with which the watcher stops, and not the one that says why."""


def _pattern(text: str) -> re.Pattern[str]:
    """Spaces may be missing or doubled where a line was wrapped and joined again."""
    return re.compile(text.replace(" ", r"\s*"))


_XY = r"\(?(?:x=)? \d{1,4} [,-] (?:y=)? \d{1,4}\)?"
_PROCESSOR = (
    r"(?i:(?:subordinate_|slave_|active_)?i?erisc\d?|brisc|ncrisc|trisc[0-3s]|drisc|neo\d_?trisc\d|dm\d)"
)
_KINDS = {
    kind: _pattern(text)
    for kind, text in {
        "noc": r"(?i:using noc\d) (?:tried|accesses|reading)|noc\d:\w+\{"
        r"|tried to (?:uni|multi)cast (?:read|write)|NOC transaction overflows a circular buffer",
        "l1_overflow": r"overflowed L1 with access",
        "transaction_id": r"used invalid NoC transaction id",
        "missing_barrier": r"inter-kernel data race|missing NOC [\w\s-]{4,40}? barrier"
        r"|with pending NOC transactions",
        "runtime_args": r"runtime arg index out of bounds",
        "command_buffer": r"invalid NOC command buffer state",
        "hardware": r"hardware fault occurred",
        "assert": r"tripped (?:an )?assert (?:on|at) line|Watcher detected an assert",
        "stack_overflow": r"Watcher detected stack overflow",
        "stack_near": r"Watcher detected stack (?:usage within|had fewer)",
        "link_down": r"Watcher detected that active eth link",
        "retraining": r"Watcher detected \d+ link retraining",
        "corruption": r"Watcher (?:found corruption|data corrupt|unexpected|read invalid)|L1\[0\]=bad",
        "host_address": r"Host watcher: bad",
        "timeout": r"TIMEOUT: device timeout",
    }.items()
}
_DETAILS = [
    _pattern(text)
    for text in (
        r"(?:(?i:using noc)|\bnoc(?=\d:))(?P<noc>\d)",
        r"tried to (?P<transfer>(?:uni|multi)cast (?:read|write))"
        r"(?: (?:of )?(?P<length>\d{1,10}) (?:bytes|B))?",
        r"(?:len=|of length |0x[0-9a-f]+, )(?P<length>\d{1,10})",
        r"local L1\[(?:addr=)?(?P<local_address>0x[0-9a-fA-F]+)",
        r"(?:(?<!local.L1)\[addr=|access to |\) (?=0x))(?P<address>0x[0-9a-fA-F]+)",
        r"(?P<target_kind>Tensix|Ethernet|Dispatch|DRAM|PCI[eE]|Unknown) core (?:range )?w/",
        rf"(?:coords|access+ core(?: range)?|\{{) (?P<target>{_XY})(?:-(?P<target_end>{_XY}))?",
        r"(?:\]|length \d+) \((?P<reason>[^()]{4,200}(?:\([^()]*\)[^()]*)?)(?:\)|$)",
        r", (?P<reason>misaligned) with",
        r"(?P<reason>NOC transaction overflows a circular buffer|invalid address alignment[\w\s]{0,22}"
        r"|(?:Local L1|NOC target) address (?:und|ov)erflow|zero length transaction"
        r"|NOC target address did not map to any known [\w/]+)",
        r"(?:on|at|,) line (?P<line>\d{1,9})",
        r"missing NOC (?P<barrier>[\w\s-]{4,40}?) barrier",
        r"accessed (?P<arguments>unique|common) runtime",
        r"transaction id (?P<transaction_id>\d{1,9})",
        r"at PC (?P<pc>0x[0-9a-fA-F]+)",
        r"[Cc]ause: (?P<reason>(?:(?!Current kernel)[^.]){1,200})",
        r"uses (?P<used>\d{1,9})/(?P<size>\d{1,9})",
        r"leaves (?P<free>\d{1,9}) bytes",
        r"detected (?P<events>\d{1,9}) link",
    )
]
_WHO = _pattern(rf"(?:[:)]|riscv|unexpected|^) (?P<name>{_PROCESSOR})(?![\d_])")
_ANY_PROCESSOR = re.compile(rf"(?<![\w/]){_PROCESSOR}(?![\w/.])")
_LABELLED_KERNEL = re.compile(r"(?:[Kk]ernel ?[:=]|\bin|[Kk]ernel) *`?([\w./-]{1,999}?\.(?:cpp|cc))(?!:\d)")
_TIMEOUT = _pattern(
    r"TIMEOUT: device timeout(?: in fetch queue wait)?(?:, potential hang detected)?"
    r"(?:, the device is unrecoverable)?"
)
_NAMED_CORE = re.compile(PREFIX.pattern.removesuffix(":"))
_BARE_CORE = _pattern(rf"[Cc]ore:? (?P<at>{_XY})")
_NOC0_CORE = _pattern(rf"noc0 core: (?:CoreCoord:)? (?P<at>{_XY})")
_DEVICE = _pattern(r"[Dd]evice (\d{1,4})")
_KERNEL = _pattern(
    r"Current kernel: (.{1,999}?)(?:\.(?=\s|Note|\(|$)|$)|! Kernel (.{1,999}?) (?:uses \d|uses \(|leaves \d)"
)
_HEADLINE = _pattern(r"Watcher (?:stopped the device|detected (?:NOC error|tripped assert))")
MESSAGE = _pattern(
    r"Watcher (?:detected|found|data|unexpected|read invalid|stopped the)|Host watcher|TIMEOUT: device"
    r"|^Last waypoint:"
)
BARE_FAULT = _pattern(
    "|".join(
        _KINDS[kind].pattern
        for kind in ("l1_overflow", "transaction_id", "missing_barrier", "runtime_args", "command_buffer")
    )
    + r"|(?i:using noc\d) (?:tried|accesses|reading)|tried to (?:uni|multi)cast (?:read|write) \d"
    r"|hardware fault occurred (?:with|at)|tripped (?:an )?assert (?:on|at) line \d"
    r"|NOC transaction overflows a circular buffer"
)
"""A fault's own words, which people paste without the name of the core before them."""
LISTING = re.compile(
    rf"^(?:Last waypoint:|Last ring buffer|While running|(?P<label>{_PROCESSOR}) ?: *(?P<path>[^(]*))"
)
ROUTINE = re.compile(
    r"Watcher (?:checking device \d|log file|attached|detached|server|thread|features|is |kernel|disabl)"
)
_CHECKING = re.compile(r"Watcher checking device (\d{1,4})")
_WHOLE_PATH = re.compile(r"(?:\.(?:cpp|hpp|cc)|blank|Source_Code)$")
_DISTINGUISHING_DETAILS = ("line", "length", "target")
_MOST_MESSAGES = 5000


def is_whole_path(text: str) -> bool:
    return _WHOLE_PATH.search(text) is not None


def pair(text: str) -> XY:
    x, y = re.findall(r"\d+", text)[:2]
    return int(x), int(y)


def describes_fault(text: str) -> bool:
    return any(pattern.search(text) for pattern in _KINDS.values())


@dataclass
class Message:
    line: int
    device: int | None
    """The chip that the watcher last said it was checking."""
    parts: list[str]
    """The lines that it was wrapped over."""

    @property
    def text(self) -> str:
        return "".join(self.parts)


class Console:
    """Collects the watcher's messages as they come, and reads the faults out of them when asked."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.log_path: str | None = None
        self._device: int | None = None
        self._advisories: set[str] = set()

    def note_routine(self, text: str) -> None:
        if checking := _CHECKING.search(text):
            self._device = int(checking[1])
        elif "log file:" in text:
            self.log_path = text.partition("log file:")[2].strip()

    def add(self, line: int, parts: list[str]) -> None:
        message = Message(line, self._device, parts)
        # A stack warning is printed again at every poll.
        if message.text not in self._advisories and len(self.messages) < _MOST_MESSAGES:
            self.messages.append(message)
        if "of the stack" in message.text:
            self._advisories.add(message.text)

    def read(self) -> tuple[list[Fault], list[Message]]:
        """The distinct faults in the order printed, and the messages that were not understood."""
        faults: list[Fault] = []
        unread: list[Message] = []
        for episode in _episodes(self.messages):
            found = [_fault(message, kind) for message in episode if (kind := _kind(message.text))]
            headline = next((m for m in episode if _HEADLINE.search(m.text)), None)
            stopping = [at for at, fault in enumerate(found) if not fault.kind.startswith("stack")]
            if headline and not stopping and not (faults and "and stopped device." in headline.text):
                kind = "assert" if "assert" in headline.text else "noc"
                kind = kind if re.search("assert|(?i:noc)", headline.text) else "unknown"
                found.append(replace(_fault(headline, kind), is_headline_only=True))
                stopping = [len(found) - 1]
            if stopping:
                found[stopping[0]] = _with_listing(found[stopping[0]], episode)
            faults += found
            unread += [
                m for m in episode if not (_kind(m.text) or _is_listing(m) or _HEADLINE.search(m.text))
            ]
        return distinct(faults), unread


def _episodes(messages: list[Message]) -> list[list[Message]]:
    """The messages of each fault, in whichever order a release prints them.

    A headline starts another. So does a detail, once the last fault has had its own and its listing.
    """
    episodes: list[list[Message]] = [[]]
    for message in messages:
        last = episodes[-1]
        is_headline = _HEADLINE.search(message.text) and "tripped assert and" not in message.text
        follows_listing = last and _is_listing(last[-1]) and _kind(message.text)
        if is_headline or (follows_listing and any(_kind(earlier.text) for earlier in last)):
            episodes.append([])
        episodes[-1].append(message)
    return episodes


def distinct(faults: list[Fault]) -> list[Fault]:
    """The thrown text repeats the logged one. The first of each is kept, as it has the kernel list."""
    first: dict[object, Fault] = {}
    for fault in faults:
        who = fault.kind, fault.core.device, fault.core.noc or fault.core.logical, fault.processor
        key: object = who
        earlier = first.get(who, fault).details
        # A repeat may be cut short, so only a detail that both have can tell two faults apart.
        if any(
            fault.details.get(n, earlier[n]) != earlier[n] for n in _DISTINGUISHING_DETAILS if n in earlier
        ):
            key = who, *map(fault.details.get, _DISTINGUISHING_DETAILS)
        first.setdefault(key, fault)
    return list(first.values())


def _kind(text: str) -> str | None:
    if LISTING.match(text) and not text.startswith(("noc", "On")) and "tripped" not in text:
        return None
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(text)), None)


def _is_listing(message: Message) -> bool:
    return LISTING.match(message.text) is not None


def _fault(message: Message, kind: str) -> Fault:
    text, spaced_text = message.text, " ".join(message.parts)
    if kind == "timeout":  # It has no details, so whatever stands around it is another program's.
        said = _TIMEOUT.search(spaced_text) or _TIMEOUT.search(text)
        return Fault(kind, Core(None, "worker", None), message=said[0] if said else spaced_text)
    prefix, who, kernel = _NAMED_CORE.search(text), _WHO.search(text), _KERNEL.search(text)
    processor = who["name"].lower() if who else None
    if processor is None and len(names := set(map(str.lower, _ANY_PROCESSOR.findall(spaced_text)))) == 1:
        processor = names.pop()
    device = int(named[1]) if (named := _DEVICE.search(text)) else message.device
    if prefix and prefix[2]:
        core = core_from(prefix)
        core = replace(core, device=device if core.device is None else core.device)
    else:
        bare, noc0 = _BARE_CORE.search(text), _NOC0_CORE.search(text)
        at = pair(bare["at"]) if bare and kind != "host_address" else None
        virtual = at is not None and (at[0] >= 18 or "virtual" in text[: bare.end() if bare else 0])
        on_link = kind in ("link_down", "retraining") or "erisc" in (processor or "")
        core = Core(
            device,
            "ethernet" if on_link else "dram" if processor == "drisc" else "worker",
            None,
            virtual=at if virtual else None,
            physical=pair(noc0["at"]) if noc0 else None if virtual else at,
        )
    details: Details = {}
    for pattern in _DETAILS:
        for name, value in (match.groupdict() if (match := pattern.search(text)) else {}).items():
            if value is not None and name not in details:
                is_pair = name in ("target", "target_end")
                details[name] = pair(value) if is_pair else int(value) if value.isdigit() else value
    # Word wrapping eats the space at the break; wrapping at a fixed width eats nothing.
    cut_at_width = len(message.parts) > 2 and len({len(part) for part in message.parts[:-1]}) == 1
    shown = text if cut_at_width else spaced_text
    for name in ("reason", "barrier"):
        if name in details:
            spaced = re.search(r"\s*".join(map(re.escape, str(details[name]).replace(" ", ""))), shown)
            details[name] = spaced.group() if spaced else details[name]
    if "transfer" in details:
        details["transfer"] = re.sub(r"cast\s*", "cast ", str(details["transfer"]))
    labelled = _LABELLED_KERNEL.search(shown)
    path = (kernel[1] or kernel[2]) if kernel else labelled[1] if labelled else None
    return Fault(kind, core, processor, None, path, shown, details)


def _with_listing(fault: Fault, episode: list[Message]) -> Fault:
    """Add the waypoints, ring buffer and kernel list printed with a fault."""
    waypoints: tuple[str, ...] = ()
    kernels: dict[str, str] = {}
    ring: tuple[str, ...] = ()
    for message in episode:
        label = LISTING.match(message.text)
        if message.text.startswith("Last waypoint:"):
            waypoints = tuple(code.strip() for code in re.split("[:(]", message.text)[1].split(","))
        elif message.text.startswith("Last ring"):
            ring = tuple(re.findall(r"(?:\[\w+\])?0x[0-9a-fA-F]{1,8}", message.text))
        elif label and label["label"] and (path := label["path"].strip()) not in ("", "blank"):
            name = label["label"].lower()
            kernels |= dict.fromkeys(TENSIX[2:] if name == "triscs" else [name], path)
    processor = fault.processor or ""
    slot = _slot(processor)
    return replace(
        fault,
        waypoint=waypoints[slot] if slot is not None and slot < len(waypoints) else None,
        kernel=fault.kernel or kernels.get(processor) or kernels.get(processor.replace("ierisc", "erisc")),
        waypoints=waypoints,
        kernels=kernels,
        ring=ring,
    )


def _slot(processor: str) -> int | None:
    for names in (TENSIX, QUASAR):
        if processor in names:
            return names.index(processor)
    return int(processor.startswith(("s", "erisc1"))) if processor else None
