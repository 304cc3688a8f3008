"""Reading text however it was saved."""

from __future__ import annotations

import codecs
import gzip
import zlib
from pathlib import Path

from tilescope.errors import InputError


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 with a byte-order mark (PowerShell, Excel) or Windows-1252; lines end in LF."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            # Incremental, so that a character cut in half at the end is not taken for another encoding.
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(data)
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path, *, max_bytes: int) -> str:
    """Read a user's text file, gzipped or not, refusing one larger than `max_bytes`."""
    try:
        with path.open("rb") as stream:
            zipped = stream.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.GzipFile(fileobj=stream) if zipped else stream).read(max_bytes + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("is a damaged or half-written gzip file. Copy it again.", path=path) from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}). Check the path.", path=path) from None
    if len(data) > max_bytes:
        raise InputError(f"is larger than the {max_bytes / 2**20:g} MiB allowed for such a file.", path=path)
    return decode_text(data)
