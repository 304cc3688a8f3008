"""Which op raised an error, and where it was called. The message never says, but a traceback may."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice

from tilescope.readers.failures.prefixes import OutputLine
from tilescope.readers.failures.templates import Facts

_FRAME = re.compile(r'^File "([^"]+)", line (\d+)|^(\S+\.py):(\d+):')
_INSIDE_TTNN = re.compile(r"(?:^|/)ttnn/(?:ttnn/)?(?:decorators|operations/\w+)\.py")
_CALL = re.compile(r"\b(ttnn(?:\.\w+)+)\(")
_DEVICE_OPERATION = re.compile(r"ttnn::(?:\w+::)*(?!Mesh)(\w+DeviceOperation)\b")
_ANOTHER_ERROR = re.compile(r"^Traceback \(|^[\w.]*(?:Error|Exception)\b|TT_(?:FATAL|THROW) ?[@:]|^_{3,} \w")
_OWN_HEADER_LINES = 3


def caller(above: Iterable[OutputLine], below: Iterable[OutputLine]) -> Facts:
    """`op` and `call_site`, as far as they are shown. The lines of both sides come nearest first."""
    return _from_backtrace(below) | _from_traceback(above)


def _from_backtrace(below: Iterable[OutputLine]) -> Facts:
    for at, line in enumerate(below):
        if line.level or (at > _OWN_HEADER_LINES and _ANOTHER_ERROR.search(line.text)):
            break
        if found := _DEVICE_OPERATION.search(line.text):
            return {"op": found[1]}
    return {}


def _from_traceback(above: Iterable[OutputLine]) -> Facts:
    """The last frame before ttnn's own."""
    lines, passed, was_in_ttnn = iter(above), list[str](), False
    for line in lines:
        if line.level or (len(passed) > _OWN_HEADER_LINES and _ANOTHER_ERROR.search(line.text)):
            break
        if frame := _FRAME.match(line.text):
            path, number = frame[1] or frame[3], frame[2] or frame[4]
            if _INSIDE_TTNN.search(path):
                was_in_ttnn = True
            elif was_in_ttnn:
                # pytest's long form has the source above the frame's name, and all others below it.
                is_long_form = line.text.endswith(":")
                source = [each.text for each in islice(lines, 20)] if is_long_form else passed[-1:]
                call = next(filter(None, map(_CALL.search, source)), None)
                site = {"call_site": f"{path.rpartition('/')[2]}:{number}"}
                return site | ({"op": call[1]} if call else {})
        passed.append(line.text)
    return {}
