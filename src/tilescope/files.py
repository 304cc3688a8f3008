"""Writing files whole or not at all, and reading text however it was saved."""

from __future__ import annotations

import codecs
import contextlib
import errno
import gzip
import hashlib
import json
import os
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tilescope.errors import InputError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling to write; it takes the place of `path` only if the block succeeds."""
    # Renaming would put a file in the place of a pipe or a device, or of a link such as /dev/stdout.
    if (path.exists() and not path.is_file()) or path.parent == Path("/dev"):
        raise OSError(errno.EINVAL, "Not a plain file, so it cannot be replaced", str(path))
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        # The user knows nothing of the draft, and a full disk names no file at all.
        if error.errno and error.filename in (draft, str(draft), None):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_atomic(path: Path, content: str | bytes | Iterator[bytes]) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    with replacing(path) as draft, draft.open("wb") as stream:
        stream.writelines(data if isinstance(data, Iterator) else [data])
        stream.flush()
        os.fsync(stream.fileno())


def write_json(path: Path, value: Any) -> None:
    write_atomic(path, json.dumps(value, indent=1) + "\n")


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def shipped(name: str) -> Path:
    """A file or folder from the top of the project. A wheel carries it inside the package."""
    package = Path(__file__).parent
    return package / name if (package / name).exists() else package.parents[1] / name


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
