"""Strip what loggers, CI systems, editors and chat put around a line."""

from __future__ import annotations

import re

_ESCAPES = re.compile(r"(?:\x1b|\\x1b|\\033|\\e|\^\[|␛|\ufffd|ESC)\[[0-9;?]{0,24}[A-Za-z]|\[[0-9;]{1,12}m")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff\u200b]")
_STAMP = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_LOGGER = re.compile(
    r"(?:\w+ *\| *(?:TRACE|DEBUG|INFO|WARNING|ERROR|FATAL|CRITICAL) *\|"
    r"|\| *(?:trace|debug|info|warning|error|critical) *\| *\w+ *\|)"
)
_WRAPPERS = re.compile(
    r"(?:\s*(?:"
    rf"(?:[^\t]*\t){{2}}{_STAMP}"  # gh run view --log
    rf"|\[?{_STAMP}\]?"
    r"|\[\d\d:\d\d:\d\d(?:\.\d+)?\]"
    r"|\[\d+,\d+\]<std(?:out|err)>:"  # mpirun
    r"|\[(?:rank ?|gw)\d+\]:?"
    r"|[\w./-]+\.(?:log|txt)[:-](?:\d+[:-])?"  # grep
    r"|\d+(?:[ \t]*[:|│→](?!\s*\d+(?:\||$))|-(?=[A-Za-z\t-])|(?=[ \t]+[^\s|]|\s*$))"  # line numbers
    r"|E(?= {2})|>|\*(?= )|[-+](?= ?D)|`+|what\(\):|RuntimeError:|TT_THROW:|TT_FATAL:"
    r"))*\s*"
)
_LOCATION = re.compile(r" *\(\w+\.[ch]pp:\d*\)?$")


def clean(line: str) -> tuple[str, bool]:
    """The message in a line, and whether a logger's own prefix showed that it starts a message."""
    if "[" in line:
        line = _ESCAPES.sub("", line)
    if not line.isprintable():
        line = _CONTROLS.sub("", line).replace("\xa0", " ")
    logger = _LOGGER.search(line, 0, 200) if "|" in line else None
    if logger:
        line = line[logger.end() :]
    wrappers = _WRAPPERS.match(line)
    text = line[wrappers.end() if wrappers else 0 :].rstrip(" \t`")
    return (_LOCATION.sub("", text) if "pp:" in text else text), logger is not None
