"""The two halves of a status record: the prefix that names a core, and the fields after it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from tilescope.chips.floorplans import XY

_PAIR = r"\(x= *(\d{1,4}), ?y= *(\d{1,4})\)"
PREFIX = re.compile(
    r"(?:D?evice ?(\d{1,4}),? *)?"
    r"(?:(worker|(?:active |idle )?ethnet|acteth|idleth|dram|dispatch|Worker|Ethnet) *)?"
    rf"[Cc]ore ?{_PAIR}(?: *virtual{_PAIR})?(?: *(?:phys|\[physical ){_PAIR}\]?)?:"
)

_LETTER = r"(?:U\(\d{1,10}\)|[A-Z])"
_HEX = r"0x(?:(?!debug)[0-9a-fA-F]){1,16}"
_KEYWORDS = ("rmsg:", "rmb:", "h_id:", "smsg:", "cb[", "k_ids:", "k_id:", "text_start:", "debug_ring_buffer=")
# Fields are matched with all white space removed, so padding, its loss and wrapping make no difference.
_CODE = r"[!-+\--9;-~]{1,4}"  # Printable, and neither a comma nor a colon.
_WAYPOINTS = (
    r"(?:L1\[0\]=(?:ok|badvalue0x[0-9a-f]{1,8}))?"
    rf"(?P<waypoints>(?:{_CODE},){{0,31}}{_CODE}?(?=rmsg:|rmb:|k_id|L1\[0\])"
    rf"|(?:{_CODE},){{1,31}}[A-Z0-9!_]{{0,4}})?"
)
_FIELDS = (
    rf"rmsg:(?P<mode>[DH])(?P<noc>\d)?(?P<run>{_LETTER})"
    r"(?:\|(?P<enables>(?:(?:DM|NEO|E):[0-9a-fA-F]+)+|[BbNnTtEeDd]*)|(?<=\d.))",
    rf"rm(?:sg|b):(?P<bare_run>{_LETTER})(?P<flags>[NnTt]{{0,2}})(?!\d)",
    r"h_id:(?P<op_id>\d{1,10})",
    rf"smsg:(?P<others>{_LETTER}{{1,31}})",
    r"k_ids?:(?P<ids>\d{1,9}(?:\|\d{1,9}){0,31})(?:\(unsupportedinfastdispatch\))?",
    r"cb\[(?P<cb>\d{1,3})\]\(rcv(?P<pushed>\d{1,10})!=ack(?P<popped>\d{1,10})\)",
    rf"text_start:(?P<text_start>{_HEX}(?:\|{_HEX})*)",
    r"debug_ring_buffer(?:\(latest_written_idx=-?\d+\))?="
    rf"(?P<ring>\[(?:(?:\[\w+\])?{_HEX},?)*\]?)?",
    r"(?P<remapper>remapper(?:(?!remapper).){0,80}?tiles_to_consume:\d{1,10})",
    r"L1\[0\]=(?:ok|badvalue0x[0-9a-f]{1,8})",
)
_LEAD = re.compile(_WAYPOINTS)
_FIELD = re.compile("|".join(_FIELDS))
_WHOLE = re.compile(re.sub(r"\(\?P<\w+>", "(?:", f"{_WAYPOINTS}(?:{'|'.join(_FIELDS)})*"))
_RING_VALUE = re.compile(rf"(?:\[\w+\])?{_HEX}")
_CUT_FIELD = re.compile(r"[|,\[]?\[?\w{0,12}\]?0?x?|rmsg:[DH]\d?|cb\[[\d\](rcv!=ak]*")

_AFTER_ID = re.compile(r"(_ids?:[\d|\s]*?\d)[^\S\n]+(?=\d)")
_LAST_ID = re.compile(r"k_ids:((?:\d{1,9}\|)+)(\d{1,9})$")

LONGEST_LINE = 4096
TENSIX = ("brisc", "ncrisc", "trisc0", "trisc1", "trisc2")
QUASAR = (*(f"dm{n}" for n in range(8)), *(f"neo{n}trisc{t}" for n in range(4) for t in range(4)))


@dataclass(frozen=True)
class Core:
    device: int | None
    kind: str
    """worker, ethernet, dram or dispatch (Quasar's engine; elsewhere dispatch runs on workers)."""
    logical: XY | None
    virtual: XY | None = None
    physical: XY | None = None
    prefix: str = field(default="", compare=False)

    @property
    def noc(self) -> XY | None:
        """The NoC address as the log gives it."""
        return self.physical or self.virtual

    @property
    def identity(self) -> tuple[object, ...]:
        """The same for one core, whether the watcher, tt-triage or DPRINT names it."""
        return self.device, self.kind, self.logical or ("NoC", self.noc)

    @property
    def kind_prefix(self) -> str:
        return {"worker": "", "ethernet": "eth "}.get(self.kind, f"{self.kind} ")

    @property
    def label(self) -> str:
        x, y = self.logical or self.noc or ("?", "?")
        return self.kind_prefix + (f"({x},{y})" if self.logical else f"NoC {x}-{y}")


@dataclass(frozen=True)
class State:
    """What one dump says of one core. A field that the log leaves out is None or empty."""

    waypoints: tuple[str, ...] = ()
    mode: str | None = None
    noc: int | None = None
    run: str | None = None
    enables: str | None = None
    op_id: int | None = None
    others: tuple[str, ...] = ()
    """The `smsg` letters: the state of each processor but the first."""
    kernel_ids: tuple[int, ...] = ()
    buffers: tuple[tuple[int, int, int], ...] = ()
    """Circular buffer number, pages pushed, pages popped."""
    text_start: tuple[str, ...] = ()
    ring: tuple[str, ...] = ()
    """Newest first."""
    remapper: tuple[str, ...] = ()


def core_from(match: re.Match[str], rest: str = "") -> Core:
    """The core that a match of PREFIX names. `rest` tells Ethernet cores in logs that name no kind."""
    device, word, *numbers = match.groups()
    first, virtual, physical = (
        None if numbers[at] is None else (int(numbers[at]), int(numbers[at + 1])) for at in (0, 2, 4)
    )
    if word is None and not virtual and not physical:
        kind = "ethernet" if "k_id:" in rest or ",X,X,X,X" in squeeze(rest).removeprefix("X,") else "worker"
        first, physical = None, first
    else:
        word = (word or "worker").lower()
        kind = "ethernet" if "eth" in word else word
    return Core(None if device is None else int(device), kind, first, virtual, physical, match.group())


def squeeze(text: str) -> str:
    """Without white space. A gap between the digits of an id and further digits stays, as the id's end."""
    return "".join(_AFTER_ID.sub(r"\1¦", text).split())


def unread(squeezed: str) -> str:
    """The end of a record's text that is no known field; empty when all of it is understood."""
    match = _WHOLE.match(squeezed)
    return squeezed[match.end() :] if match else squeezed


def continues(fields: str, line: str) -> bool:
    """Whether a line adds to the fields of a record. It may end in the middle of one."""
    joined = squeeze(f"{fields}\n{line}")
    if len(fields + line) >= LONGEST_LINE or joined.count("k_id") > 1 or _is_stray_number(fields, line):
        return False
    leftover = unread(joined)
    return len(leftover) < len(squeeze(line)) and (not leftover or _is_cut_field(leftover))


def _is_stray_number(fields: str, line: str) -> bool:
    """Whether digits after the last kernel id are not its rest. The ids of one op lie near each other."""
    ids = _LAST_ID.search(squeeze(fields)) if line.strip().isdecimal() else None
    others = [int(each) for each in ids[1].split("|")[:-1] if int(each)] if ids else []
    if ids is None or not others:
        return False
    whole, joined = (
        min(abs(int(last) - each) for each in others) for last in (ids[2], ids[2] + line.strip())
    )
    return whole < joined


def _is_cut_field(leftover: str) -> bool:
    """Whether the text could be the start of a field whose end is on the next line."""
    if leftover[:1].isalpha() and not leftover.startswith(("rmsg:", "cb[")):
        return any(keyword.startswith(leftover) for keyword in _KEYWORDS)
    return _CUT_FIELD.fullmatch(leftover) is not None


def decode(squeezed: str) -> State:
    lead = _LEAD.match(squeezed)
    assert lead is not None  # Every part of the pattern is optional.
    found: dict[str, str] = {}
    buffers, remapper = [], []
    at = lead.end()
    while match := _FIELD.match(squeezed, at):
        at = match.end()
        if match["cb"]:
            buffers.append((int(match["cb"]), int(match["pushed"]), int(match["popped"])))
        elif match["remapper"]:
            remapper.append(match["remapper"])
        elif match["bare_run"] and at == len(squeezed) and not match["flags"] and "rmb:" not in squeezed:
            break  # A line cut after `rmsg:D` shows the launch mode, which must not be read as "done".
        else:
            found.update({name: text for name, text in match.groupdict().items() if text})
    return State(
        waypoints=tuple(filter(None, (lead["waypoints"] or "").split(","))),
        mode=found.get("mode"),
        noc=int(found["noc"]) if "noc" in found else None,
        run=found.get("run") or found.get("bare_run"),
        enables=found.get("enables") or found.get("flags"),
        op_id=int(found["op_id"]) if "op_id" in found else None,
        others=tuple(re.findall(_LETTER, found.get("others", ""))),
        kernel_ids=tuple(map(int, found["ids"].split("|"))) if "ids" in found else (),
        buffers=tuple(buffers),
        text_start=tuple(found["text_start"].split("|")) if "text_start" in found else (),
        ring=tuple(_RING_VALUE.findall(found.get("ring", ""))),
        remapper=tuple(remapper),
    )


def generation(core: Core, state: State, text: str) -> int:
    """The earliest of the nine log formats, 0 to 8, that could have printed this record."""
    if core.virtual:
        if len(state.kernel_ids) > 3 or (core.kind != "worker" and "k_ids" in text):
            return 8 if "\nk_ids" in text else 7
        return 6 if re.search(r"(?:_id|_ids): |\| +\d|acteth|idleth", core.prefix + text) else 5
    if core.logical:
        return 3 if "[physical" in core.prefix else 4
    if core.prefix[:1] != "C":
        return 2
    return 1 if state.kernel_ids else 0
