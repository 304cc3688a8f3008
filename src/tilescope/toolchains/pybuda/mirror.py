"""Private stand-ins for a few folders, made of links to their entries.

A command that works in them reads and writes the user's files as ever, except for a few names.
"""

from __future__ import annotations

import contextlib
import fnmatch
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Leftovers:
    """Where working in a mirror ended otherwise than working in place would have."""

    spared: list[Path] = field(default_factory=list)
    """The user's entries whose links the command removed. They still exist."""
    replaced: list[Path] = field(default_factory=list)
    """Where the user's files are kept that gave way to new ones."""
    stranded: list[Path] = field(default_factory=list)
    """What the command made, and is still in the mirror."""


class Mirror:
    """`root` stands for /, so that `..` and `~` lead to the same places as they do outside."""

    def __init__(self, root: Path, private: Mapping[Path, Sequence[str]]) -> None:
        """`private` has, for each folder, patterns of the names that start absent and are not given back."""
        self.root = root
        self._private = private
        self._folders = sorted({each for folder in private for each in (folder, *folder.parents)})
        self._linked: set[Path] = set()
        for folder in self._folders:
            self.inside(folder).mkdir(parents=True, exist_ok=True)
            for real in filter(self._is_shared, _entries(folder)):
                self.inside(real).symlink_to(real)
                self._linked.add(real)

    def inside(self, real: Path) -> Path:
        return self.root / real.relative_to(real.anchor)

    def give_back(self, attic: Path) -> Leftovers:
        """Move what the command made to the real folders. What it would overwrite goes to `attic`."""
        unlinked = {real for real in self._linked if _link_target(self.inside(real)) != real}
        made = [
            real
            for folder in self._folders
            for real in (folder / entry.name for entry in _entries(self.inside(folder)))
            if self._is_shared(real) and (real in unlinked or real not in self._linked)
        ]
        for link in [link for real in made for link in _links(self.inside(real))]:
            with contextlib.suppress(OSError):
                self._settle(link, unlinked)

        left = Leftovers(spared=sorted(real for real in unlinked - set(made) if os.path.lexists(real)))
        for real in made:
            # Only what was there at the start: parallel runs overwrite each other's new files, as in place.
            kept = attic / real.relative_to(real.anchor) if real in self._linked else None
            _move(self.inside(real), real, kept, left)
        return left

    def _is_shared(self, real: Path) -> bool:
        patterns = self._private.get(real.parent, ())
        return real not in self._folders and not any(fnmatch.fnmatchcase(real.name, p) for p in patterns)

    def _settle(self, link: Path, unlinked: set[Path]) -> None:
        target = link.readlink()
        if target in unlinked and os.path.lexists(target):
            # The command renamed a link, and meant the entry behind it.
            link.unlink()
            shutil.move(target, link)
        elif target.is_relative_to(self.root):
            link.unlink()
            link.symlink_to(self.root.anchor / target.relative_to(self.root))


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _link_target(path: Path) -> Path | None:
    try:
        return path.readlink()
    except OSError:
        return None


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _links(path: Path) -> Iterator[Path]:
    if path.is_symlink():
        yield path
    else:
        for entry in _entries(path):
            yield from _links(entry)


def _move(source: Path, target: Path, kept: Path | None, left: Leftovers) -> None:
    """Folders are merged, and a file replaces a file."""
    try:
        if _is_folder(source) and target.is_dir():
            for entry in _entries(source):
                _move(entry, target / entry.name, kept and kept / entry.name, left)
        elif _is_folder(target) or (_is_folder(source) and os.path.lexists(target)):
            left.stranded.append(source)
        else:
            if kept and os.path.lexists(target):
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(target, kept)
                left.replaced.append(kept)
            elif target.is_symlink():
                target.unlink()
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
    except OSError:
        left.stranded.append(source)
