"""Read logs, console output and kernel lists from files, folders, streams and pasted text."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import IO

from tilescope.errors import InputError
from tilescope.io.text import decode_text
from tilescope.watcher import status, waypoints
from tilescope.watcher.log import WatcherLog, stamp
from tilescope.watcher.parser import Parser

Progress = Callable[[float], None]
Stream = tuple[str, IO[bytes]]
CHUNK_BYTES = 2**17
"""With larger pieces, a third of the time goes to page faults: the allocator gives their copies back."""
_HEAD_BYTES = 2**16
_SIGNS = re.compile(
    r"ore ?\(x= *\d+,y= *\d+\)\]?(?:.{0,400}?(?:rmsg:|rmb:|k_id|using noc|tripped|,[ \w]{1,4},|noc\d:))"
    r"|(?:virtual|phys)\(x=|Dump #\d+ at |s starting\s+Legend|waypoint for BRISC|Last waypoint:"
    r"|Watcher (?:detected|found|stopped the|data corrupt|unexpected|read invalid)|Host watcher: bad"
)
_LISTED = re.compile(r"^[ \t]*(\d{1,9}): *(.*?)[ \t]*$", re.MULTILINE)
_EXPECTED = (
    "Expected tt-metal's generated/watcher/watcher.log (run with TT_METAL_WATCHER=10), lines pasted from it, "
    "or console output with a watcher fault."
)


def is_kernel_list(head: str) -> bool:
    return re.match(r"\s*0: blank\s*(?:\n|$)", head) is not None


def is_watcher_text(head: str) -> bool:
    return _SIGNS.search(head) is not None


def has_watcher_text(path: Path) -> bool:
    """Look at both ends of a file, since a fault comes at the end of what may be a long console log."""
    try:
        with path.open("rb") as stream:
            data = stream.read(_HEAD_BYTES)
            if data.startswith(b"\x1f\x8b"):
                data = zlib.decompressobj(wbits=31).decompress(data, 16 * _HEAD_BYTES)
            elif (size := path.stat().st_size) > _HEAD_BYTES:
                stream.seek(max(_HEAD_BYTES, size - 16 * _HEAD_BYTES) // 2 * 2)
                data += stream.read(16 * _HEAD_BYTES)
    except (OSError, zlib.error):
        return False
    text = decode_text(data)
    return "\0" not in text[:1000] and (is_watcher_text(text) or is_kernel_list(text))


class Lines:
    """Turns bytes, however encoded and cut, into whole lines of UTF-8 for a parser."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._decoder: codecs.IncrementalDecoder | None = None
        self._started = False
        self._rest = b""

    def feed(self, data: bytes, *, more_ready: bool = False) -> None:
        if not self._started and data:
            self._started = True
            if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                self._decoder = codecs.getincrementaldecoder("utf-16")(errors="replace")
            data = data.removeprefix(codecs.BOM_UTF8)
        data = self._rest + (self._decoder.decode(data).encode() if self._decoder else data)
        if b"\r" in data:
            held = b"\r" if data.endswith(b"\r") else b""  # Its LF may be in the next piece.
            data = data[: len(data) - len(held)].replace(b"\r\n", b"\n").replace(b"\r", b"\n") + held
        # Cutting between dumps or chips keeps every run of records whole for the fast path.
        gap = _last_gap(data) if more_ready else len(data)
        cut = data.rfind(b"\n", 0, gap) + 1 or data.rfind(b"\n") + 1
        self._parser.feed(data[:cut])
        self._rest = data[cut:] if cut else data[:CHUNK_BYTES]

    def close(self) -> None:
        self._parser.feed(self._rest.replace(b"\r", b""))
        self._rest = b""


def _last_gap(data: bytes) -> int:
    places = (data.rfind(mark, len(data) // 4) for mark in (b"Dump #", b"k_id["))
    return next((place for place in places if place >= 0), len(data))


def read(*sources: str | PathLike[str] | Stream, progress: Progress | None = None) -> WatcherLog:
    """Read watcher logs, console output and kernel lists, plain or gzipped, into one log.

    A source is a file, a folder that holds some, or a name paired with an open binary stream.
    """
    found: list[Path | Stream] = []
    for source in sources:
        found += [source] if isinstance(source, tuple) else _files(Path(source).expanduser())
    found = list(dict.fromkeys(found))
    sizes = [max(1, each.stat().st_size) if isinstance(each, Path) else 1 for each in found]
    parser = Parser()
    for at, each in enumerate(found):

        def advance(position: int, before: int = sum(sizes[:at])) -> None:
            if progress:
                progress(min(1.0, (before + position) / sum(sizes)))

        if isinstance(each, tuple):
            _read_stream(parser, each[1], each[0], advance)
            continue
        parser.log.stamps[each] = stamp(each)
        try:
            with each.open("rb") as stream:
                _read_stream(parser, stream, str(each), advance)
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror}).", path=each) from None
        parser.log.paths.append(each)
    return _checked(parser.log, [each[0] if isinstance(each, tuple) else str(each) for each in found])


def parse(text: str) -> WatcherLog:
    """Read pasted text: any part of a log, console output, or both."""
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
    for folder in (path / "generated" / "watcher", path / "built", path):
        found = sorted(
            file
            for file in (folder.rglob("*") if folder.name != "built" or folder == path else folder.glob("*"))
            if file.suffix in (".log", ".txt", ".out", ".err", ".gz")
            and file.is_file()
            and has_watcher_text(file)
        )
        if found:
            beside = [*path.glob("*.log"), *path.glob("*.out")] if folder != path else []
            return found + sorted(filter(has_watcher_text, beside))
    raise InputError(f"holds no watcher output. {_EXPECTED}", path=path)


class _Peeked(io.RawIOBase):
    """A stream whose first bytes were read to see what it is. Pipes cannot seek back."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.head = self._waiting = stream.read(_HEAD_BYTES)
        self.position = 0

    def read(self, size: int = -1) -> bytes:
        data, self._waiting = self._waiting[:size], self._waiting[size:]
        data = data or self._stream.read(size)
        self.position += len(data)
        return data


def _read_stream(parser: Parser, stream: IO[bytes], name: str, advance: Callable[[int], None]) -> None:
    raw = _Peeked(stream)
    read_more = gzip.GzipFile(fileobj=raw).read1 if raw.head.startswith(b"\x1f\x8b") else raw.read
    log, lines = parser.log, Lines(parser)
    parser.open(name)
    before = len(log.runs), log.unread_count
    problem = None
    try:
        data = read_more(CHUNK_BYTES)
        head = decode_text(data[:_HEAD_BYTES])
        if is_kernel_list(head):
            read_kernel_list(log, decode_text(data + b"".join(iter(lambda: read_more(CHUNK_BYTES), b""))))
            return
        if not head.strip() and len(data) < _HEAD_BYTES:
            problem = "is empty."
        elif "\0" in head[:1000] and not is_watcher_text(head):
            problem = "is a binary file, not text."
        while data and not problem:
            lines.feed(data, more_ready=True)
            advance(raw.position)
            data = read_more(CHUNK_BYTES)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        problem = "is a damaged or cut-off gzip file; only what could be unpacked was read."
    lines.close()
    if problem is None and before == (len(log.runs), log.unread_count):
        problem = "has no watcher output in it."
    if problem:
        log.warnings.append(f"{name} {problem}")


def _headless(line: str) -> str | None:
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
    if log.runs:
        return log
    if log.unread:
        first = log.unread[0]
        problem = f"looks like watcher output, but none of it was understood: {first.text[:120]!r}."
        raise InputError(
            _headless(first.text) or f"{problem} {_EXPECTED}", path=first.source, line=first.line
        )
    if log.kernel_names or log.kernel_binaries:
        raise InputError("only lists kernels. Give the watcher.log beside it as well.", path=names[0])
    raise InputError(f"{' '.join(log.warnings) or 'Nothing was given to read.'} {_EXPECTED}")
