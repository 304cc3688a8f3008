"""Zip files: written without home paths, and read as a stranger's."""

from __future__ import annotations

import contextlib
import gzip
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from tilescope import wording
from tilescope.errors import InputError
from tilescope.io.text import DamagedFileError, TextSource, is_gzip

MAX_ENTRIES = 20_000
MAX_BYTES = 8 * 2**30
SMALL_BYTES = 64 * 2**20
MAX_RATIO = 250
"""Allowed once more than SMALL_BYTES would be unpacked. Deflate's fastest level cannot reach it."""

_CHUNK_BYTES = 1 << 20
_MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 1024


def without_homes(data: bytes) -> bytes:
    """This user's home folder, and any in the usual places, become `~`."""
    own = re.escape(str(Path.home()).rstrip("/").encode())
    homes = b"|".join(filter(None, [own, rb"/(?:home|Users)/[\w.@-]+"]))
    # The hint spares a slow search of the many chunks that name no home at all.
    if not any(hint in data for hint in (bytes(Path.home()), b"/home/", b"/Users/")):
        return data
    # It may follow an option letter or a colour code, but not another folder.
    start = rb"(?:(?<![\w.~-])|(?<=-[A-Z])|(?<=\dm)|(?<=\\n))"
    return re.sub(start + rb"(?:" + homes + rb")(?![\w@-]|\.\w)", b"~", data)


def add_file(archive: zipfile.ZipFile, path: Path, name: str) -> list[str]:
    """Add a file, with home paths removed if it is text. Returns warnings."""
    warnings: list[str] = []
    with contextlib.ExitStack() as stack:
        writer: IO[bytes] | gzip.GzipFile = stack.enter_context(archive.open(name, "w", force_zip64=True))
        if is_gzip(stack.enter_context(path.open("rb")).read(2)):
            writer = stack.enter_context(gzip.GzipFile("", "wb", 6, writer, mtime=0))
        is_text, has_homes = None, False
        try:
            for chunk in _chunks(path):
                if is_text is None:
                    is_text = _is_text(path, chunk)
                scrubbed = without_homes(chunk)
                has_homes = has_homes or scrubbed != chunk
                writer.write(scrubbed if is_text else chunk)
        except DamagedFileError:
            warnings.append(f"{path.name} is cut off or damaged. The part that can be read was included.")
    if has_homes and not is_text:
        warnings.append(f"{path.name} is not text, so the home paths in it were left as they are.")
    return warnings


def text_chunks(path: Path) -> Iterator[bytes]:
    """The text that `add_file` would add, in whole lines. A binary file has none."""
    with contextlib.suppress(DamagedFileError):  # `add_file` reports it.
        for number, chunk in enumerate(_chunks(path)):
            if number == 0 and not _is_text(path, chunk):
                return
            yield chunk


def _is_text(path: Path, start: bytes) -> bool:
    return b"\0" not in start[:8192] and path.suffix != ".onnx"


def _chunks(path: Path) -> Iterator[bytes]:
    """Whole lines, so that no path is split. What precedes any damage comes before its error."""
    held = bytearray()
    try:
        for piece in TextSource(path, piece_bytes=_CHUNK_BYTES).unpacked(measure=False):
            held += piece
            if len(held) >= _CHUNK_BYTES:
                end = held.rfind(b"\n") + 1 or len(held)
                yield bytes(held[:end])
                del held[:end]
    except DamagedFileError:
        yield bytes(held)
        raise
    yield bytes(held)


@contextlib.contextmanager
def open_checked(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open an archive only if every entry is a plain file that stays inside it, and the whole is no bomb."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check(archive.infolist(), path)
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(
            f"is not a whole Tilescope bundle ({error}). Copy it again, or make one with `tilescope export`.",
            path=path,
        ) from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot be read ({error.strerror}). Check the path.", path=path) from None


def extract(archive: zipfile.ZipFile, prefix: str, folder: Path) -> None:
    """Unpack the entries under a prefix. `zipfile` stops each at the size that was checked."""
    for entry in archive.infolist():
        if entry.filename.startswith(prefix) and not entry.is_dir():
            target = folder / entry.filename.removeprefix(prefix)
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as source, target.open("xb") as copy:
                shutil.copyfileobj(source, copy, _CHUNK_BYTES)


def _check(entries: list[zipfile.ZipInfo], path: Path) -> None:
    def refuse(reason: str) -> InputError:
        return InputError(f"was refused, and nothing was unpacked: {reason}.", path=path)

    if len(entries) > MAX_ENTRIES:
        raise refuse(f"it has more than {MAX_ENTRIES:,} entries")
    files: set[str] = set()
    for entry in entries:
        name = entry.filename
        # Else reading it raises an OSError, which would be taken for the disk's fault.
        if entry.header_offset < 0:
            raise zipfile.BadZipFile("a part of it is missing")
        if "\\" in name or {"", ".", ".."} & set(name.removesuffix("/").split("/")):
            raise refuse(f"the path {name!r} leads outside it")
        encoded = name.encode()
        if len(encoded) > _MAX_PATH_BYTES or max(map(len, encoded.split(b"/"))) > _MAX_NAME_BYTES:
            raise refuse(f"the path that starts {name[:40]!r} is too long to be a file's")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise refuse(f"{name!r} is a link or a device, not a plain file")
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise refuse(f"{name!r} is encrypted, or not compressed with deflate")
        if name in files:
            raise refuse(f"it holds {name!r} twice")
        files.add(name)
    if any(str(parent) in files for name in files for parent in PurePosixPath(name).parents):
        raise refuse("it uses one name for both a file and a folder")
    unpacked = sum(entry.file_size for entry in entries)
    if unpacked > min(MAX_BYTES, max(SMALL_BYTES, MAX_RATIO * path.stat().st_size)):
        raise refuse(
            f"its {wording.size(path.stat().st_size)} would unpack to {wording.size(unpacked)}, like a "
            f"decompression bomb. The limits are {MAX_RATIO} times its size and {wording.size(MAX_BYTES)}"
        )
