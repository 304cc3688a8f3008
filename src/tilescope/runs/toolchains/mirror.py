"""A private stand-in for a folder, made of links to its entries.

A command that works in one reads and writes the user's files as ever, except for a few names.
"""

from __future__ import annotations

import contextlib
import fnmatch
import glob
import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path


class Mirror:
    def __init__(self, real: Path, path: Path, *, private: Sequence[str] = (), copied: Sequence[str] = ()):
        """`private` names start absent, `copied` files start as copies, and neither is ever given back."""
        self.real, self.path = real, path
        self._own = [*private, *copied]
        path.mkdir(parents=True, exist_ok=True)
        for entry in _entries(real):
            if _matches(entry, copied):
                with contextlib.suppress(OSError):  # Often a link to a build that is gone.
                    if entry.is_file():
                        shutil.copy2(entry, path / entry.name)
            elif not _matches(entry, private):
                (path / entry.name).symlink_to(entry)

    def give_back(self) -> list[Path]:
        """Move what the command made to the real folder. Returns what could not be moved."""
        stranded = []
        for entry in _entries(self.path):
            ours = entry.is_symlink() and entry.readlink() == self.real / entry.name
            if not ours and not _matches(entry, self._own):
                stranded += _move(entry, self.real / entry.name)
        return stranded


def mirror_with_parents(
    real: Path, root: Path, *, private: Sequence[str], copied: Sequence[str]
) -> list[Mirror]:
    """Mirrors of every folder from / down to `real`, one inside the other, so that `..` still works."""
    chain = [*reversed(real.parents), real]
    mirrors = [
        Mirror(folder, root / folder.relative_to(real.anchor), private=[glob.escape(inner.name)])
        for folder, inner in itertools.pairwise(chain)
    ]
    return [*mirrors, Mirror(real, root / real.relative_to(real.anchor), private=private, copied=copied)]


def _matches(entry: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(entry.name, pattern) for pattern in patterns)


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _move(source: Path, target: Path) -> list[Path]:
    """Folders are merged. A file replaces a file, as it would have if the command had run in place."""
    is_folder = source.is_dir() and not source.is_symlink()
    try:
        if is_folder and target.is_dir():
            return [left for entry in source.iterdir() for left in _move(entry, target / entry.name)]
        if target.is_dir() or (is_folder and os.path.lexists(target)):
            return [source]
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
    except OSError:
        return [source]
    return []
