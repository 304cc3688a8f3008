"""Private stand-ins for a few folders, made of links to their entries.

A command that works in them reads and writes the user's files as ever, except for a few names.
"""

from __future__ import annotations

import contextlib
import fnmatch
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tilescope import wording


class Mirror:
    """`root` stands for /, so that `..` and `~` lead to the same places as they do outside."""

    def __init__(self, root: Path, private: Mapping[Path, Sequence[str]]) -> None:
        """`private` has, for each folder, patterns of the names that start absent and are not given back."""
        self.root = root
        self._private = private
        self._folders = sorted({each for folder in private for each in (folder, *folder.parents)})
        self._linked: set[Path] = set()
        self._replaced: list[Path] = []
        self._unmoved: list[Path] = []
        for folder in self._folders:
            self.inside(folder).mkdir(parents=True, exist_ok=True)
            for real in filter(self._is_shared, _entries(folder)):
                self.inside(real).symlink_to(real)
                self._linked.add(real)

    def inside(self, real: Path) -> Path:
        return self.root / real.relative_to(real.anchor)

    def give_back(self, backups: Path) -> list[str]:
        """Move what the command made to the real folders, and remove the mirror if nothing is left in it.

        What would be overwritten goes to `backups`. Returns a sentence for each way in which the outcome
        differs from working in place.
        """
        intact = {real for real in self._linked if self._is_linked(real)}
        present = (folder / entry.name for folder in self._folders for entry in _entries(self.inside(folder)))
        made = [real for real in present if self._is_shared(real) and real not in intact]
        unlinked = self._linked - intact
        for link in [link for real in made for link in _links(self.inside(real))]:
            with contextlib.suppress(OSError):
                self._mend_link(link, unlinked)
        removed = sorted(real for real in unlinked - set(made) if os.path.lexists(real))
        for real in made:
            # Only what was there at the start: parallel runs overwrite each other's new files, as in place.
            backup = backups / real.relative_to(real.anchor) if real in self._linked else None
            self._move(self.inside(real), real, backup)
        if not self._unmoved:
            shutil.rmtree(self.root, ignore_errors=True)
        differences = {
            "Entries that it removed are still in your folders": removed,
            "Your earlier copies of files that it replaced are kept": self._replaced,
            "Some files that it made could not be moved to your folders, and are kept": self._unmoved,
        }
        return [
            f"{text}: {wording.some_of([*map(str, paths)])}." for text, paths in differences.items() if paths
        ]

    def _is_linked(self, real: Path) -> bool:
        link = self.inside(real)
        return os.path.islink(link) and link.readlink() == real  # noqa: PTH114 (Path's may raise)

    def _is_shared(self, real: Path) -> bool:
        patterns = self._private.get(real.parent, ())
        return real not in self._folders and not any(fnmatch.fnmatchcase(real.name, p) for p in patterns)

    def _mend_link(self, link: Path, unlinked: set[Path]) -> None:
        target = link.readlink()
        if target in unlinked and os.path.lexists(target):
            # The command renamed a link, and meant the entry behind it.
            link.unlink()
            shutil.move(target, link)
        elif target.is_relative_to(self.root):
            link.unlink()
            link.symlink_to(self.root.anchor / target.relative_to(self.root))

    def _move(self, source: Path, target: Path, backup: Path | None) -> None:
        """Folders are merged, and a file replaces a file."""
        try:
            if _is_folder(source) and target.is_dir():
                for entry in _entries(source):
                    self._move(entry, target / entry.name, backup and backup / entry.name)
            elif _is_folder(target) or (_is_folder(source) and os.path.lexists(target)):
                self._unmoved.append(source)
            else:
                if backup and os.path.lexists(target):
                    backup.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(target, backup)
                    self._replaced.append(backup)
                elif target.is_symlink():
                    target.unlink()
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source, target)
        except OSError:
            self._unmoved.append(source)


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _links(path: Path) -> Iterator[Path]:
    if path.is_symlink():
        yield path
    else:
        for entry in _entries(path):
            yield from _links(entry)
