"""Writing a folder that is ready to push: a notebook, its bundle, and `binder/`."""

from __future__ import annotations

import hashlib
import os
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tilescope import wording
from tilescope.errors import InputError
from tilescope.io.files import file_digest, write_atomic
from tilescope.io.stored import StoredFormat, write_stored
from tilescope.runs.bundle import Bundle, export_bundle
from tilescope.sharing import contents, repository, wheel

_WRITTEN = ".tilescope-share.json"
_README, _IGNORE = "README.md", ".gitignore"
_OUTRANKING = (
    "binder/Dockerfile",
    "binder/default.nix",
    "binder/environment.yml",
    "binder/Pipfile",
    ".binder",
)
_MAX_PUSH_BYTES = 100 * 2**20


class _Written(msgspec.Struct):
    format: int
    files: dict[str, str]
    """The digest of each file written, by which the next share tells its own files from the user's."""


_FORMAT = StoredFormat(_Written, "a list of shared files")


@dataclass(frozen=True)
class Shared:
    folder: Path
    files: list[str]
    link: str | None
    """Opens the notebook on Binder, once the folder is pushed to a public repository."""
    warnings: list[str]


def write_folder(
    bundle: Bundle, folder: str | os.PathLike[str], *, with_model: bool = False, force: bool = False
) -> Shared:
    """Replace only what an earlier share wrote and nobody has changed since, unless `force` is given."""
    target = Path(folder).expanduser().absolute()
    files = {f"binder/{name}": content for name, content in contents.binder(bundle).items()}
    files[contents.NOTEBOOK] = contents.notebook(bundle).encode()
    with tempfile.TemporaryDirectory() as scratch:
        warnings = export_bundle(bundle, packed := Path(scratch, contents.BUNDLE), with_model=with_model)
        if (size := packed.stat().st_size) > _MAX_PUSH_BYTES:
            warnings.append(f"{contents.BUNDLE} is {wording.size(size)}; GitHub refuses files over 100 MiB.")
        files[contents.BUNDLE] = packed.read_bytes()
    try:
        ours = _digests_written(target)
        if not force and (theirs := [name for name in files if _is_users(target, name, files[name], ours)]):
            raise InputError(
                f"already has {', '.join(theirs)}, written or changed by someone else, so nothing was "
                "written. Choose another folder, move those away, or use Replace my files (force=True).",
                path=target,
            )
        (target / "binder").mkdir(parents=True, exist_ok=True)
        link = repository.link_to(target / contents.NOTEBOOK)
        extras = {_README: contents.readme(bundle, link.url).encode(), _IGNORE: b".tilescope/\n"}
        files |= {name: text for name, text in extras.items() if not _is_users(target, name, text, ours)}
        _write(target, files, ours)
    except OSError as error:
        raise InputError(f"could not be written ({error.strerror or error}).", path=target) from None
    warnings += filter(None, [*_obstacles(target, list(files)), link.note])
    return Shared(target, sorted(files), link.url, warnings)


def _digests_written(folder: Path) -> dict[str, str]:
    """Without a readable list, every file counts as the user's."""
    try:
        return _FORMAT.read(folder / _WRITTEN).files
    except InputError:
        return {}


def _is_users(folder: Path, name: str, new: bytes, ours: dict[str, str]) -> bool:
    path = folder / name
    if path.is_symlink() or not path.is_file():
        return os.path.lexists(path)
    return file_digest(path) not in (ours.get(name), hashlib.sha256(new).hexdigest())


def _write(folder: Path, files: dict[str, bytes], ours: dict[str, str]) -> None:
    for name, content in files.items():
        write_atomic(folder / name, content)
    for old in folder.glob("binder/tilescope-*.whl"):
        if old.name != wheel.NAME and file_digest(old) == ours.get(f"binder/{old.name}"):
            old.unlink()
    write_stored(folder / _WRITTEN, _Written(1, {name: file_digest(folder / name) for name in files}))


def _obstacles(folder: Path, names: Sequence[str]) -> Iterator[str]:
    """What would keep Binder from building or opening the folder as it stands."""
    top = repository.top_of(folder) or folder.resolve()
    if not (top / "binder" / wheel.NAME).is_file():
        here = shlex.quote(f"{folder.resolve().relative_to(top)}/binder/.")
        yield (
            "Binder reads binder/ only at the top of a repository, and this folder is below it. "
            f"Before you push, run `cp -ri {here} binder` in {top}."
        )
    for name in _OUTRANKING:
        if (top / name).exists():
            yield f"With {top / name} there, Binder will not install binder/requirements.txt. Merge the two."
    if skipped := repository.ignored(folder, names):
        yield f"git ignores {', '.join(skipped)} here. Add them with `git add --force`."
