"""A private folder for each mock device, which is cleared away even if its owner is killed."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import IO

from tilescope.io.files import cache_folder

MEMORY_FOLDER = Path("/dev/shm")
_MEMORY_ROOM_BYTES = 2**30
_LOG = "log"
_NEW_FOR_S = 180.0


def create() -> tuple[Path, IO[bytes]]:
    """A new folder, and an open file in it. The folder is safe for as long as a process holds that file."""
    parent = _parent()
    _remove_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=_prefix(), dir=parent))
    log = (folder / _LOG).open("wb")
    with contextlib.suppress(OSError):
        fcntl.flock(log, fcntl.LOCK_EX)
    return folder, log


def _parent() -> Path:
    """Each new kernel leaves some fifty small files, which a disk or a network home is slow to delete."""
    with contextlib.suppress(OSError):
        mount = os.statvfs(MEMORY_FOLDER)
        # The placeholder compiler has to be executed there.
        allowed = os.access(MEMORY_FOLDER, os.W_OK) and not mount.f_flag & os.ST_NOEXEC
        if allowed and mount.f_bavail * mount.f_frsize >= _MEMORY_ROOM_BYTES:
            return MEMORY_FOLDER
    cache_folder().mkdir(parents=True, exist_ok=True)
    return cache_folder()


def _prefix() -> str:
    return f"tilescope-mock-{os.getuid()}-"


def _remove_abandoned(parent: Path) -> None:
    """A child that is killed together with its parent leaves its folder behind."""
    for log in parent.glob(f"{_prefix()}*/{_LOG}"):
        with contextlib.suppress(OSError):
            status = log.lstat()
            # A new one may not be locked yet.
            if status.st_uid == os.getuid() and time.time() - status.st_mtime > _NEW_FOR_S:
                with log.open("ab") as held:
                    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(log.parent)
