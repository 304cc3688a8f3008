"""Writing files whole or not at all, and finding the files that the package ships."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple


class FileStamp(NamedTuple):
    """It changes when the file is written or replaced."""

    modified_ns: int
    size_bytes: int
    inode: int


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


def file_stamp(path: str | Path) -> FileStamp | None:
    """None unless there is a plain file to look at."""
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path would cost more than the call)
    except OSError:
        return None
    return FileStamp(status.st_mtime_ns, status.st_size, status.st_ino) if S_ISREG(status.st_mode) else None


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def cache_folder() -> Path:
    """Where Tilescope keeps what it can make again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilescope"


def shipped(name: str) -> Path:
    """A file or folder from the top of the project. A wheel carries it inside the package."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).exists() else package.parents[1] / name
