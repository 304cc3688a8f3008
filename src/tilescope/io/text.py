"""The one way from a user's file to text, whether it is gzipped or not and however it is encoded."""

from __future__ import annotations

import contextlib
import gzip
import io
import math
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TypeAlias

import webencodings

from tilescope.errors import InputError

HEAD_BYTES = 2**16
"""How much of a file is looked at to recognise it."""
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_UNPACKED_LINES = 20_000_000
MAX_UNPACKED_LINE_BYTES = 64 * 2**20
COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
"""A terminal's control sequence: a colour, or a move of the cursor."""

Decoder: TypeAlias = "webencodings.IncrementalDecoder | io.IncrementalNewlineDecoder"


class DamagedFileError(InputError):
    """A file broke off while it was read. The text that came before the error is good."""

    def __init__(self, path: str | Path, *, ends_early: bool) -> None:
        super().__init__("is a damaged or half-written gzip file. Copy it again.", path=path)
        self.ends_early = ends_early


def decode_text(data: bytes, *, keep_cr: bool = False) -> str:
    """A whole file as an editor or a spreadsheet saves it. Lines end in LF, unless `keep_cr`."""
    from charset_normalizer import from_bytes

    # With a sample of one character, the first encoding that fits every byte wins, whatever the language.
    encodings = ["utf_16", "utf_8", "cp1252", "latin_1"]
    matches = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=encodings, preemptive_behaviour=False
    )
    return io.IncrementalNewlineDecoder(None, not keep_cr).decode(str(matches.best()), final=True)


def stream_decoder(*, keep_cr: bool = False, errors: str = "replace") -> Decoder:
    """Decodes output that comes in pieces. It is UTF-8, unless a byte-order mark says otherwise."""
    decoder = webencodings.IncrementalDecoder("utf-8", errors)
    return decoder if keep_cr else io.IncrementalNewlineDecoder(decoder, translate=True)


def is_gzip(start: bytes) -> bool:
    return start.startswith(b"\x1f\x8b")


def without_colours(text: str) -> str:
    # A logger uses a few codes many times, and plain replacement is far quicker than the pattern.
    for _ in range(20):
        if (found := COLOUR_CODE.search(text)) is None:
            return text
        text = text.replace(found[0], "")
    return COLOUR_CODE.sub("", text)


class TextSource:
    """A file or a named stream, read a piece at a time. Each read goes on where the last one stopped.

    A few megabytes of gzip can stand for gigabytes, so one is measured before any of it is handed out.
    """

    def __init__(
        self,
        source: Path | tuple[str, IO[bytes]],
        *,
        piece_bytes: int = 2**20,
        max_unpacked_bytes: int = MAX_UNPACKED_BYTES,
        max_unpacked_lines: int = MAX_UNPACKED_LINES,
        decoder: Decoder | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        self.name = source if isinstance(source, Path) else source[0]
        self.bytes_read = 0
        self._source, self._piece_bytes, self._progress = source, piece_bytes, progress
        self._max_bytes, self._max_lines = max_unpacked_bytes, max_unpacked_lines
        self._decoder = decoder or stream_decoder()

    def pieces(self, *, final: bool = True) -> Iterator[str]:
        """The text not yet read. Unless `final`, half a character at the end waits for the rest."""
        for data in self.unpacked():
            if text := self._decoder.decode(data):
                yield text
        if final and (text := self._decoder.decode(b"", final=True)):
            yield text

    def unpacked(self, *, measure: bool = True) -> Iterator[bytes]:
        """The bytes not yet read. A caller that stops early has no need to `measure` a gzip."""
        source = self._source
        with (
            _explained_errors(self.name),
            source.open("rb") if isinstance(source, Path) else contextlib.nullcontext(source[1]) as stream,
        ):
            size = source.stat().st_size if isinstance(source, Path) and stream.seekable() else 0
            start, read = stream.read(2), stream.read
            if is_gzip(start):
                # A pipe cannot be read twice, so its packed bytes are kept.
                packed = stream if size else io.BytesIO(start + stream.read())
                if measure and not self.bytes_read:
                    self._refuse_if_too_large(_unpacker(packed, 0))
                start, read = b"", _unpacker(packed, self.bytes_read).read1
            elif self.bytes_read:
                start = b""
                stream.seek(self.bytes_read)
            while data := start + read(self._piece_bytes - len(start)):
                start = b""
                self.bytes_read += len(data)
                yield data
                if self._progress and size:
                    self._progress(min(1.0, stream.tell() / size))

    def _refuse_if_too_large(self, stream: gzip.GzipFile) -> None:
        size = lines = line_bytes = 0
        # Damage is left for the real read to report, after the text that comes before it.
        with contextlib.suppress(EOFError, zlib.error, gzip.BadGzipFile):
            while data := stream.read1(2**20):
                line_end = b"\n" if b"\n" in data else b"\r"
                size += len(data)
                lines += data.count(line_end)
                line_bytes = (0 if line_end in data else line_bytes) + len(data) - data.rfind(line_end) - 1
                if line_bytes > MAX_UNPACKED_LINE_BYTES:
                    excess = f"a line longer than the {MAX_UNPACKED_LINE_BYTES // 2**20} MiB allowed"
                elif lines > self._max_lines:
                    excess = f"more than the {self._max_lines:,} lines allowed"
                elif size > self._max_bytes:
                    excess = f"more than the {self._max_bytes / 2**20:,g} MiB allowed"
                else:
                    continue
                raise InputError(
                    f"unpacks to {excess}. Check the file, and unpack the part that you need.", path=self.name
                )


def _unpacker(packed: IO[bytes], offset: int) -> gzip.GzipFile:
    packed.seek(0)
    stream = gzip.GzipFile(fileobj=packed, mode="rb")
    stream.seek(offset)
    return stream


@contextlib.contextmanager
def _explained_errors(name: str | Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DamagedFileError(name, ends_early=isinstance(error, EOFError)) from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror or error}). Check the path.", path=name) from None


def read_text(path: Path, *, max_bytes: int) -> str:
    """A whole file, which is refused if it is larger than `max_bytes`."""
    source, data = TextSource(path, max_unpacked_bytes=max_bytes), io.BytesIO()
    for piece in source.unpacked():
        if source.bytes_read > max_bytes:
            raise InputError(
                f"is larger than the {max_bytes / 2**20:g} MiB allowed for such a file.", path=path
            )
        data.write(piece)
    return decode_text(data.getvalue())


def read_head(path: Path, size: int = HEAD_BYTES) -> str:
    """The start of a file. A gzip that ends early gives what it holds, and its reader reports the cut."""
    data = b""
    try:
        for piece in TextSource(path, piece_bytes=size).unpacked(measure=False):
            if len(data := data + piece) >= size:
                break
    except DamagedFileError as error:
        if not error.ends_early:
            raise
    return stream_decoder().decode(data[:size], final=True)


def read_tail(path: Path, size: int) -> str:
    """The end of a file. That of a gzip costs as much as the whole, so its start is given instead."""
    with _explained_errors(path), path.open("rb") as stream:
        start = stream.read(4)
        if is_gzip(start):
            return read_head(path, size)
        # The first bytes hold any byte-order mark, and an even offset keeps UTF-16 in step.
        stream.seek(max(len(start), (path.stat().st_size - size) // 2 * 2))
        return stream_decoder().decode(start + stream.read(size + 1), final=True)
