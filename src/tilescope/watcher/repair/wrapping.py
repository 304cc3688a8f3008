"""Put console messages together again where a terminal or an editor wrapped them at one width.

Wrapping can cut a message anywhere, even inside the words by which it is known, so this comes before any
reading. Lines broken by hand show no width, and are judged one at a time by `continues_message`.
"""

from __future__ import annotations

import re

from tilescope.watcher.parse.console import LISTING, is_whole_path

_LEVEL = r"\| *(?i:trace|debug|info|warning|error|critical|fatal) *\|"
_CORE = r"Device \d+,? (?:\w+ ){1,2}[Cc]ore ?\(x="
_CI_STAMP = r"\d{4}-\d\d-\d\dT[\d:.]{8,20}Z"
_MESSAGE = re.compile(
    rf"(?:{_CI_STAMP} )?(?: *\w{{1,24}} *|\d{{4}}-[-\d :.]{{17,24}}){_LEVEL}"
    rf"|(?:TT_THROW: )?{_CORE}[^:]{{9,80}}: +[A-Za-z_\d]{{3,24}} [a-z]|On core \(x=".encode()
)
_OWN_LINE = re.compile(
    rf".{{0,60}}{_LEVEL}|{_CI_STAMP}|{_CORE}|.*rmsg:|Dump #|At \d|k_id|Last waypoint|While running"
    r"|Watcher [dfsu]|terminate called|info:|backtrace|Aborted|Traceback|Fatal Python"
    r"|-----|=====|\.\.\.|```|\s*$".encode()
)
_ENDED = re.compile(rb"(?:\.[ch]pp:\d+\)|\.[ch]pp|blank|stack\.|device\.|file\.|\)\.) *$")
_GOES_ON = re.compile(rb" ?(?:Note|Current|uses|\.|\(\w+\.?\w*:?\d*\)?$)")
_NUMBER = re.compile(r" *(\d{1,9})((?:[-\t :|]|│|→)*)".encode())
_WIDEST = 200
_NOT_A_WRAP = re.compile(
    r"terminate called|info:|backtrace|Aborted|Traceback|TT_THROW @|Fatal Python|-> |-{3}|={3}|\.\.\."
)
_LAST_WORDS = re.compile(r"(?:\)|\.[ch]pp|Source_Code|stack|unused|different ?file)\.$")
_MID_MESSAGE = re.compile(r"cast (?:read|write) \d|\[addr=0x|Current kernel:")
_WAYPOINT_LIST = re.compile(r"[A-Z\d!]{0,4}(?: *, *[A-Z\d!]{0,4})*")


def continues_message(parts: list[str], line: str) -> bool:
    """Whether a line may be the rest of the message whose lines so far are `parts`."""
    message = "".join(parts)
    if _NOT_A_WRAP.match(line):
        return False
    if message.startswith("Last ring"):
        return len(parts) < 40 and line.startswith(("debug_ring", "[", "0x"))
    if message.startswith("Last waypoint:"):
        return len(parts) < 3 and _WAYPOINT_LIST.fullmatch(line) is not None
    if listing := LISTING.match(message):
        return bool(listing["label"]) and not is_whole_path(message) and " " not in line
    has_ended = _LAST_WORDS.search(message) and not line.startswith(("Note", "Current"))
    was_full = len(parts[-1] + line.partition(" ")[0]) >= 15 or _MID_MESSAGE.search(line) is not None
    return len(parts) < 10 and was_full and not has_ended


def rejoined(given: list[bytes]) -> list[bytes]:
    """The same number of lines: the rest of a message moves up, and leaves empty ones."""
    lines = _unnumbered(given)
    starts = [at for at, line in enumerate(lines) if _MESSAGE.match(line)]
    least = max((len(lines[at]) for at in starts), default=0)
    breaks = [at for start in starts for at in _breaks(lines, start, least)] if least <= _WIDEST else []
    # The longest line of any text looks full, so one break shows nothing.
    if len(breaks) < 2:
        return lines
    width = max(len(lines[at]) for at in breaks if b" " in lines[at])
    # A terminal fills each line, but for a last space that the copy may lose. An editor leaves them ragged.
    at_words = 3 * sum(len(lines[at]) < width - 1 for at in breaks) >= len(breaks)
    joined = list(lines)
    for at in reversed(breaks):
        line, rest = lines[at], joined[at + 1]
        word = line.rpartition(b" ")[2] + _first_word(lines[at + 1])
        inside_word = len(line) == width and (not at_words or (len(word) > width and b"/" in word))
        gap = b"" if inside_word or line.endswith((b" ", b"-")) else b" "
        joined[at], joined[at + 1] = line + gap + rest, b""
    return joined


def _unnumbered(lines: list[bytes]) -> list[bytes]:
    """Without an editor's line numbers, if three or more lines count up and all others are blank."""
    heads: dict[int, re.Match[bytes]] = {}
    for at, line in enumerate(lines):
        if head := _NUMBER.match(line):
            heads[at] = head
        elif line.strip():
            return lines
    if len(heads) < 3 or len({int(head[1]) - at for at, head in heads.items()}) != 1:
        return lines
    gap = min((len(head[2]) for at, head in heads.items() if lines[at][head.end() :]), default=0)
    return [line[heads[at].end(1) + gap :] if at in heads else line for at, line in enumerate(lines)]


def _breaks(lines: list[bytes], start: int, width: int) -> range:
    """The lines of a message after which the next word would not have fitted."""
    at = start
    while at + 1 < len(lines) and at - start < 20:
        line, rest = lines[at], lines[at + 1]
        if len(line) + 1 + len(_first_word(rest)) <= width or _OWN_LINE.match(rest) or _MESSAGE.match(rest):
            break
        if _ENDED.search(b"".join(lines[start : at + 1])[-20:]) and not _GOES_ON.match(rest):
            break
        at += 1
    return range(start, at)


def _first_word(line: bytes) -> bytes:
    return line.lstrip().partition(b" ")[0]
