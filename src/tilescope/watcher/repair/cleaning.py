"""Strip what loggers, CI systems, editors and chat put around a line."""

from __future__ import annotations

import re
from itertools import pairwise

from tilescope.io.text import without_colours

_SPELLED_ESCAPE = re.compile(
    r"(?:\\x1b|\\033|\\e|\^\[|␛|\ufffd|ESC)(?=\[[0-9;?]{0,24}[A-Za-z])|(?<!\x1b)(?=\[[0-9;]{1,12}m)"
)
"""The escape character of a colour code as other programs show it, or the place where it was lost."""
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff\u200b]")
_STAMP = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_LOGGER = re.compile(
    r"(?:\b\w{1,24} *\| *(?:TRACE|DEBUG|INFO|WARNING|ERROR|FATAL|CRITICAL) *\|"
    r"|\| *(?:trace|debug|info|warning|error|critical) *\| *\w+ *\|)"
)
_WRAPPERS = re.compile(
    r"(?:\s*(?:"
    r"##\[\w+\]|"  # GitHub Actions
    rf"(?:[^\t]*\t){{2}}{_STAMP}"  # gh run view --log
    rf"|\[?{_STAMP}\]?"
    r"|\[\d\d:\d\d:\d\d(?:\.\d+)?\]"
    r"|\[\d+,\d+\]<std(?:out|err)>:"  # mpirun
    r"|\(\w+ pid=\d+\)|(?:INFO|WARNING|ERROR) \d\d-\d\d [\d:]{8} \[[\w./]+:\d+\]"  # vLLM
    r"|\[(?:rank ?|gw)\d+\]:?"
    r"|[\w./-]+\.(?:log|txt)[:-](?:\d+[:-])?"  # grep
    r"|\d+(?:[ \t]*[:|│→](?!\s*\d+(?:\||$))|-(?=[A-Za-z\t-])|(?=[ \t]+[^\s|]|\s*$))"  # line numbers
    r"|E(?= {2})|-?>|\*(?= )|[-+](?= ?D)|`+|what\(\):|RuntimeError:|TT_THROW:|TT_FATAL:"
    r"))*\s*"
)
_LOGGED = re.compile(rf"(?:{_STAMP} *)?{_LOGGER.pattern}".encode())
_LOCATION = re.compile(r" *\(\w+\.[ch]pp:\d*\)?$")
_MARKDOWN = re.compile(r"\\(?=[|_\[\]#!*])|\*\*")
_NEARBY_BYTES = 1000
_CORE = re.compile(rb"ore ?\(x=")
_MARGIN = re.compile(rb"(.{1,200}?)(?:Device \d+,? (?:\w+ ){0,2}[Cc]ore ?\(x=|(?<![,\d] )Core \(x=)")
_ESCAPED_BREAK = re.compile(rb"(?:\\r)?\\n(?:\\t)?")
_LOST_BREAK = re.compile(
    rb"(?<=[^\s,]) +(?=Device \d|(?<![rt] )Core \(x=|k_id\[|-----|Dump #|At \d"
    rb"|Stack usage summary|\w{1,24} highest stack|Paused cores)"
)


class Margin:
    """What a CI system, container or system log put before every line, learnt from a line that names a core.

    Taking it off a whole piece of text at once lets such a log be read nearly as fast as a clean one.
    """

    def __init__(self) -> None:
        self._pattern: re.Pattern[bytes] | None = None

    def strip(self, data: bytes) -> bytes:
        self._pattern = self._pattern or _margin_of(data)
        return self._pattern.sub(b"\n", b"\n" + data)[1:] if self._pattern else data


def _margin_of(data: bytes) -> re.Pattern[bytes] | None:
    if (core := _CORE.search(data)) is None:
        return None
    start = data.rfind(b"\n", 0, core.start()) + 1
    if data.startswith((b"Device", b"Core"), start) or (found := _MARGIN.match(data, start)) is None:
        return None
    margin = found[1].decode(errors="replace")
    # A logger's prefix shows where a message starts, and a line number is told from a wrapped number later.
    if "Watcher " in margin or _LOGGER.search(margin) or re.fullmatch(r" *\d+[ :|-]*", margin):
        return None
    if margin == " ":
        return None  # The space at which a message was wrapped.
    around = b"\n" + data[max(0, start - _NEARBY_BYTES) : start + _NEARBY_BYTES]
    # Spaces after a tab or arrow are the wrapped message's own, unless every line has them.
    forms = map(_margin_pattern, (found[1], re.sub("(\t|→) +$".encode(), rb"\1", found[1])))
    whole_lines = around[: around.rfind(b"\n") + 1]
    best = max(forms, key=lambda form: len(form.findall(whole_lines)))
    return best if len(best.findall(around)) > 1 else None


def _margin_pattern(margin: bytes) -> re.Pattern[bytes]:
    pieces = re.split(rb"( +(?=\d))?\d+", margin)
    pattern = re.escape(pieces[0]) + b"".join(
        (rb" *[0-9]+" if padding else rb"[0-9]+") + re.escape(text)
        for padding, text in zip(pieces[1::2], pieces[2::2], strict=True)
    )
    return re.compile(b"\n" + pattern)


def split_run_on(line: bytes) -> list[bytes]:
    """Split lines that were run together: JSON writes a line end as `\\n`, and Markdown as a space."""
    if b"\\n" in line:
        return _ESCAPED_BREAK.split(line)
    if b"msg:" in line:
        runs_on = line.count(b"rmsg:") > 1 or b"k_id[" in line or b"Dump #" in line
        return _LOST_BREAK.split(line) if runs_on else [line]
    starts = [logged.start() for logged in _LOGGED.finditer(line)][1:] if line.count(b"|") > 3 else []
    return [line[start:end] for start, end in pairwise([0, *starts, len(line)])]


class LineNumbers:
    """Tells an editor's line numbers from the numbers with which the rest of a wrapped line may start."""

    def __init__(self) -> None:
        self._ahead_by: int | None = None
        self._alone: int | None = None

    def starts_with_one(self, line: str, place: int) -> bool:
        if (head := re.match(r"\s*(\d{1,9})(?:(\s*$)|([\s:|]+(?:Device|Core|Dump|k_id)))?", line)) is None:
            return False
        number = int(head[1])
        if head[3]:
            self._ahead_by = number - place
        if head[2] is not None:
            # Copied from a web page, each number gets a line to itself.
            before, self._alone = self._alone, number
            if before == number - 1:
                return True
        return number - place == self._ahead_by


def clean(line: str) -> tuple[str, bool]:
    """The message in a line, and whether a logger's own prefix showed that it starts a message."""
    if "[" in line:
        line = without_colours(_SPELLED_ESCAPE.sub("\x1b", line))
    if "\\" in line or "**" in line:
        line = _MARKDOWN.sub("", line)
    if not line.isprintable():
        line = _CONTROLS.sub("", line).replace("\xa0", " ")
    logger = _LOGGER.search(line, 0, 200) if "|" in line else None
    if logger:
        line = line[logger.end() :]
    wrappers = _WRAPPERS.match(line)
    text = line[wrappers.end() if wrappers else 0 :].replace("\t", " ").rstrip(" `│┃")
    return (_LOCATION.sub("", text) if "pp:" in text else text), logger is not None
