"""Take off what loggers, launchers, CI services and chat put around a line of output."""

from __future__ import annotations

import html
import re
from typing import NamedTuple

FATAL_LEVELS = ("critical", "fatal")
QUIET_LEVELS = ("trace", "debug", "info", "warn", "warning")

# A colour code, also where its escape character was spelt out or lost.
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?:\\x1b|\\u001b|\\033|\^\[|␛|\ufffd|ESC)?\[[0-9;]{1,24}m")
_RANK = re.compile(r"\[\d+,(\d+)\]<std(?:out|err)>|\[rank ?(\d+)\]")
_LEVEL = "(?i:trace|debug|info|warning|error|critical|fatal)"
_RECORD = re.compile(
    rf"(?:^|\|) ?(?P<level>{_LEVEL}) ?\|(?: ?\w+ ?\|| ?[\w.:<>]+ - )?"  # tt-metal, PyBuda and loguru
    r"|\b(?P<short>ERR|WARN|INFO|FATL)\|"  # tt-xla
    r"|\d - (?:[\w.]+ - )?(?P<plain>DEBUG|INFO|WARNING|ERROR|CRITICAL) - "  # Python's logging
)
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_DATE = rf"\d{{4}}-\d\d-\d\d[T ]{_TIME}(?:Z| ?[+-]\d\d:?\d\d)?"
_WRAPPERS = re.compile(
    r"(?: ?(?:"
    rf"\[?{_DATE}\]?|\[{_TIME}\]"
    r"|##\[\w+\]"  # GitHub Actions
    r"|\[\d+,\d+\]<std(?:out|err)>:|\[(?:rank ?|gw)\d+\]:?|\[[\w.-]+:\d+\]"  # MPI and other launchers
    rf"|\([\w ]+ pid=\d+\)|[A-Z]{{4,8}} \d\d-\d\d {_TIME} \[?[\w./]+:\d+\]"  # vLLM
    r"|[\w./-]+\.(?:log|txt)[:-](?:\d+[:-])?"  # grep
    r"|[\w.-]+[-_]\d+ \|"  # docker compose
    r"|E(?= |$)|[>│┃]"  # pytest, a quotation, a box
    r"))*+ ?"
)
_JOB_AND_STEP = re.compile(rf"^[^\t]*\t[^\t]*\t\ufeff?(?={_DATE})")
_NOISE = re.compile(r"[\x00\u200b]|\\(?=[|_\[\]#!*<>()\"'])|\*\*|`")
"""Characters that do not show, and what Markdown adds."""
_ESCAPED_BREAK = re.compile(r" ?(?:(?:\\r)?\\n|%0A) ?(?:E )?")
_PLACE_IN_LOGGER = re.compile(r" ?\(\w+\.[ch]pp:\d+\)$")
_PREFIX_LENGTH = 250


class OutputLine(NamedTuple):
    text: str
    level: str | None = None
    """In lower case, if the line starts a logger's record."""
    rank: int | None = None


def unwrapped(raw: str) -> OutputLine:
    """With single spaces, and without what launchers and CI services add. A logger's own columns stay."""
    if "[" in raw:
        raw = _COLOUR.sub("", raw)
    if "\t" in raw:
        raw = _JOB_AND_STEP.sub("", raw)
    if "&" in raw:
        raw = html.unescape(raw)
    text = " ".join(_NOISE.sub("", raw).split())
    ranked = _RANK.search(text, 0, _PREFIX_LENGTH)
    return OutputLine(text[_wrappers_end(text) :], rank=int(ranked[1] or ranked[2]) if ranked else None)


def cleaned(raw: str) -> OutputLine:
    """The message alone. It has line ends only where JSON, Python or GitHub had escaped them."""
    text, level, rank = unwrapped(raw)
    if record := _RECORD.search(text, 0, _PREFIX_LENGTH):
        level, text = (record["level"] or record["short"] or record["plain"]).lower(), text[record.end() :]
    text = text.strip(" │┃\ufeff")
    if text.endswith(")"):
        text = _PLACE_IN_LOGGER.sub("", text)
    if "\\n" in text or "%0A" in text:
        text = _ESCAPED_BREAK.sub("\n", text)
    return OutputLine(text, level, rank)


def _wrappers_end(text: str) -> int:
    wrappers = _WRAPPERS.match(text, 0, _PREFIX_LENGTH)
    return wrappers.end() if wrappers else 0
