"""Finding the few lines that a reader cares about among all that a program prints."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pyarrow.compute as pc

from tilescope import wording
from tilescope.io.text import HEAD_BYTES
from tilescope.readers.log import LogTail

RUN_OUTPUT = "output.log"
_LOG_SUFFIXES = ("", ".log", ".txt", ".out", ".err", ".stdout", ".stderr")
_SOURCE_SUFFIXES = (".py", ".ipynb", ".md", ".cpp", ".h", ".sh", ".html")
_SEARCHED_BYTES, _BLOCK_BYTES = 8 * 2**20, 2**20
_LISTED_LINES = 5


def is_run_output(path: Path) -> bool:
    return path.name == RUN_OUTPUT and path.with_name("run.json").exists()


def is_log_with(head: str, path: Path, *marks: str) -> bool:
    """Whether it is text with one of the marks. A log's first mark may follow much other output."""
    is_output = is_run_output(path)
    if not is_output and ("\0" in head or path.suffix in _SOURCE_SUFFIXES):
        return False
    head = head.replace("\xa0", " ")
    if any(mark in head for mark in marks):
        return True
    if path.suffix not in _LOG_SUFFIXES or path.stat().st_size <= HEAD_BYTES:
        return False
    # Searching bytes is many times quicker than reading lines, and most logs have none of the marks.
    with path.open("rb") as stream:
        overlap = b""
        while (is_output or stream.tell() < _SEARCHED_BYTES) and (block := stream.read(_BLOCK_BYTES)):
            block = overlap + block
            if any(mark.encode() in block for mark in marks):
                return True
            overlap = block[-max(map(len, marks)) :]
    return False


def matching_lines(path: Path, pattern: str, warnings: list[str]) -> Iterator[tuple[int, str]]:
    """Each line in which `pattern` (RE2) is found, with its number, and without colour codes."""
    tail, before = LogTail(path), 0
    for lines in tail.read():
        found = pc.indices_nonzero(pc.match_substring_regex(lines, pattern))
        for index, line in zip(found.to_pylist(), lines.take(found).to_pylist(), strict=True):
            yield before + index + 1, line.replace("\t", " ")
        before += len(lines)
    if tail.cut_short:
        warnings.append(f"{path.name} is cut off or too long, and was read as far as line {before:,}.")


def unread_lines(path: Path, numbers: list[int], what: str, advice: str) -> list[str]:
    """The warning that counts lines which could not be read, if there were any."""
    if not numbers:
        return []
    listed = ", ".join(map(str, sorted(numbers)[:_LISTED_LINES]))
    listed += ", …" if len(numbers) > _LISTED_LINES else ""
    return [f"{path.name}: {wording.count(len(numbers), what)} could not be read (at {listed}). {advice}"]
