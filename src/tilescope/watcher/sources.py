"""Read logs, console output and kernel lists from files, folders, streams and pasted text."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO

from tilescope.errors import InputError
from tilescope.io.database import is_database
from tilescope.io.text import HEAD_BYTES, DamagedFileError, TextSource, read_head, read_tail
from tilescope.watcher.diagnose import waypoints
from tilescope.watcher.log import WatcherLog
from tilescope.watcher.parse import console, prints, status
from tilescope.watcher.parse.log import stamp
from tilescope.watcher.reading import PIECE_BYTES, LogReader
from tilescope.watcher.triage import database
from tilescope.watcher.triage import text as triage_text

Progress = Callable[[float], None]
Stream = tuple[str, IO[bytes]]
_TAIL_BYTES = 2**20
_OUTPUT_SUFFIXES = (".log", ".txt", ".out", ".err", ".gz", ".sqlite", ".db")
# A paste may lack its first letter, so "ore" stands for Core and core.
_SIGNS = re.compile(
    r"ore ?\(x= *\d+,y= *\d+\)\]?(?:.{0,400}?(?:rmsg:|rmb:|k_id|using noc|tripped|,[ \w]{1,4},|noc\d:))"
    r"|(?:virtual|phys)\(x=|Dump #\d+ at |s starting\s+Legend|waypoint for BRISC|Last waypoint:"
    r"|Watcher (?:detected|found|stopped the|data corrupt|unexpected|read invalid)|Host watcher: bad"
    r"|TIMEOUT: device timeout"
)
_FAULT_WORDS = (
    "NOC",
    "noc0",
    "noc1",
    "NoC",
    "tripped",
    "cast ",
    "data race",
    "arg index",
    "overflowed L1",
    "hardware fault",
)
_LISTED = re.compile(r"^[ \t]*(\d{1,9}): *(.*?)[ \t]*$", re.MULTILINE)
_EXPECTED = (
    "Expected tt-metal's generated/watcher/watcher.log (run with TT_METAL_WATCHER=10), lines pasted from it, "
    "console output with a watcher fault or DPRINT lines, or the output of tt-triage."
)


def is_kernel_list(head: str) -> bool:
    return re.match(r"\s*0: blank\s*(?:\n|$)", head) is not None


def is_watcher_text(head: str) -> bool:
    has_fault = any(word in head for word in _FAULT_WORDS) and console.BARE_FAULT.search(head)
    return bool(_SIGNS.search(head) or has_fault) or triage_text.has_sign(head) or prints.has_sign(head)


def has_watcher_text(path: Path) -> bool:
    """Look at both ends of a file, since a fault comes at the end of what may be a long console log."""
    try:
        text = read_head(path)
        if is_database(text):
            return database.is_triage_database(text, path)
        if prints.OWN_FILE.search(path.name):
            return bool(text)
        if len(text) >= HEAD_BYTES // 4:  # The head may be full, since a character has up to four bytes.
            text += read_tail(path, _TAIL_BYTES)
    except InputError:
        return False
    return "\0" not in text[:1000] and (is_watcher_text(text) or is_kernel_list(text))


def read(*sources: str | PathLike[str] | Stream, progress: Progress | None = None) -> WatcherLog:
    """Read watcher logs, console output, tt-triage's output and kernel lists, plain or gzipped, into one log.

    Args:
        sources: Each is a file, a folder that holds some, or a name paired with an open binary stream.
        progress: Called with the share that has been read, from 0 to 1.
    """
    found: list[Path | Stream] = []
    for source in sources:
        found += [source] if isinstance(source, tuple) else _files(Path(source).expanduser())
    found = list(dict.fromkeys(found))
    sizes = [max(1, each.stat().st_size) if isinstance(each, Path) else 1 for each in found]
    log = WatcherLog()
    for at, each in enumerate(found):

        def advance(share: float, before: int = sum(sizes[:at]), size: int = sizes[at]) -> None:
            if progress:
                progress((before + share * size) / sum(sizes))

        if isinstance(each, Path):
            log.stamps[each] = stamp(each)
            log.paths.append(each)
        _read_source(log, TextSource(each, piece_bytes=PIECE_BYTES, progress=advance))
        advance(1.0)
    return _checked(log, [each[0] if isinstance(each, tuple) else str(each) for each in found])


def parse(text: str) -> WatcherLog:
    """Read pasted `text`: any part of a log, console output, or both."""
    return read(("The pasted text", io.BytesIO(text.encode(errors="replace"))))


def read_kernel_list(log: WatcherLog, text: str) -> None:
    for number, path in _LISTED.findall(text):
        (log.kernel_binaries if path.endswith(".elf") else log.kernel_names)[int(number)] = path


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError("does not exist. Check the path.", path=path)
    if not path.is_dir():
        return [path]
    # A checkout of tt-metal has sources that quote these messages, so only files of output count.
    places = (path / "generated/watcher", "**/*"), (path / "built", "*"), (path, "**/*")
    for folder, pattern in places:
        output = (file for file in folder.glob(pattern) if file.suffix in _OUTPUT_SUFFIXES and file.is_file())
        if found := sorted(filter(has_watcher_text, output)):
            beside = [*path.glob("*.log"), *path.glob("*.out")] if folder != path else []
            return found + sorted(filter(has_watcher_text, beside))
    raise InputError(f"holds no watcher output. {_EXPECTED}", path=path)


def _read_source(log: WatcherLog, source: TextSource) -> None:
    reader = LogReader(log, str(source.name))
    before = log.extent, log.unread_count
    problem = None
    try:
        pieces = source.pieces()
        head = next(pieces, "")
        if is_kernel_list(head):
            read_kernel_list(log, head + "".join(pieces))
            return
        if isinstance(source.name, Path) and database.is_triage_database(head, source.name):
            log.sections += database.read_sections(source.name)
        elif is_database(head):
            problem = "is an SQLite database. Only tt-triage's is read here, and only as a file."
        elif not head.strip() and len(head) < HEAD_BYTES:
            problem = "is empty."
        elif "\0" in head[:1000] and not is_watcher_text(head):
            problem = "is a binary file, not text."
        else:
            for text in chain([head], pieces):
                reader.feed(text, more_ready=True)
    except DamagedFileError:
        problem = "is a damaged or cut-off gzip file; only what could be unpacked was read."
    reader.close()
    if problem is None and before == (log.extent, log.unread_count):
        problem = "has no watcher output in it."
    if problem:
        log.warnings.append(f"{source.name} {problem}")


def _explain_coreless_record(line: str) -> str | None:
    """What can be said of a record that has lost the name of its core."""
    codes = status.decode(status.squeeze(line.rpartition("): ")[2])).waypoints
    if len(codes) != len(status.TENSIX):
        return None
    told = "; ".join(
        f"{name.upper()} at {code} {waypoints.explain(code)}".replace("`", "")
        for name, code in zip(status.TENSIX, codes, strict=True)
        if waypoints.meanings(code)[0].kind != "idle"
    )
    return f"names no core. Paste whole lines, from `Device` on. As it stands: {told or 'the core is idle'}."


def _checked(log: WatcherLog, names: list[str]) -> WatcherLog:
    if any(log.extent):
        return log
    if log.unread:
        first = log.unread[0]
        problem = f"looks like watcher output, but none of it was understood: {first.text[:120]!r}."
        raise InputError(
            _explain_coreless_record(first.text) or f"{problem} {_EXPECTED}",
            path=first.source,
            line=first.line,
        )
    if log.kernel_names or log.kernel_binaries:
        raise InputError("only lists kernels. Give the watcher.log beside it as well.", path=names[0])
    raise InputError(f"{' '.join(log.warnings) or 'Nothing was given to read.'} {_EXPECTED}")
