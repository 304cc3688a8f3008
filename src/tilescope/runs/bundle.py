"""A bundle: runs, or opened files, and the view of them, as one zip file.

It holds `bundle.json`, `runs/<n>/` as in the store, `files/<n>/` for opened files, and with the model
`models/<n>/`. Nothing in it is ever executed.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from tilescope import __version__
from tilescope.errors import InputError
from tilescope.io.files import file_digest, replacing
from tilescope.io.stored import StoredFormat, write_stored
from tilescope.runs import archives
from tilescope.runs.labels import LABEL, Label, read_label
from tilescope.runs.packing import Packing
from tilescope.runs.record import RECORD, Record, read_record
from tilescope.runs.request import INPUT_FIELDS
from tilescope.runs.run import FILES, Run
from tilescope.runs.store import Store

MANIFEST = "bundle.json"
_FIRST_ENTRY = re.compile(rf"PK\x03\x04.{{26}}({MANIFEST}|runs/0/{RECORD})".encode(), re.DOTALL)


@dataclass(frozen=True)
class Selection:
    """Where the sender was looking."""

    tab: str | None = None
    op: str | None = None
    core: tuple[int, int] | None = None
    epoch: int | None = None
    device: int | None = None
    dump: int | None = None
    colour_by: str | None = None
    pinned: bool | None = None


@dataclass(frozen=True)
class Bundle:
    runs: Sequence[Run] = ()
    """The last is on show, against the one before it; but `paths`, if any, are on show instead."""
    paths: Sequence[Path] = ()
    choices: dict[str, Any] = field(default_factory=dict)
    selection: Selection = Selection()


class _Manifest(msgspec.Struct, kw_only=True):
    tilescope_bundle: int
    tilescope: str = ""
    """The release that wrote it."""
    runs: list[str]
    """Their numbers in the sender's store."""
    files: Annotated[int, msgspec.Meta(ge=0)]
    choices: dict[str, Any]
    selection: Selection


class _Receipt(msgspec.Struct):
    """What an earlier import of a bundle left in the store."""

    format: int
    runs: dict[str, str]
    """By number, the digest of each one's record."""
    paths: list[str]


_MANIFEST_FORMAT = StoredFormat(
    _Manifest,
    "a Tilescope bundle's manifest",
    "Make a bundle with `tilescope export`.",
    version_key="tilescope_bundle",
    max_bytes=2**20,
)
_RECEIPT_FORMAT = StoredFormat(_Receipt, "the receipt of an import")


def pack(bundle: Bundle, *, with_model: bool = False) -> Packing:
    """Everything that the bundle's file would hold."""
    if not (bundle.runs or bundle.paths):
        raise InputError("There is nothing to export. Choose at least one run.")
    packing = Packing()
    for index, run in enumerate(bundle.runs):
        packing.add_run(run, index, with_model=with_model)
    for index, source in enumerate(bundle.paths):
        packing.add_opened(source, index, with_model=with_model)
    if not with_model:
        packing.leave_out_database_code()
    manifest = _Manifest(
        tilescope_bundle=_MANIFEST_FORMAT.newest,
        tilescope=__version__,
        runs=[run.id for run in bundle.runs],
        files=len(bundle.paths),
        choices=_plain_choices(bundle.choices),
        selection=bundle.selection,
    )
    packing.texts[MANIFEST] = msgspec.to_builtins(manifest)
    return packing


def export_bundle(bundle: Bundle, path: str | os.PathLike[str], *, with_model: bool = False) -> list[str]:
    """Write the file whole or not at all. Returns warnings."""
    target, packing = Path(path).expanduser(), pack(bundle, with_model=with_model)
    texts, entries, warnings = packing.texts, packing.files, packing.warnings
    total = sum(source.stat().st_size for source in entries.values())
    if total > archives.MAX_BYTES or len(entries) >= archives.MAX_ENTRIES:
        raise InputError("That is more than a bundle can hold (8 GiB, 20,000 files). Export less.")
    level = 1 if total > archives.SMALL_BYTES // 2 else 6
    try:
        with (
            replacing(target) as draft,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, True, level) as archive,
        ):
            for name, value in texts.items():
                archive.writestr(name, archives.without_homes(json.dumps(value, indent=1).encode()))
            for name, source in entries.items():
                warnings += archives.add_file(archive, source, name)
    except OSError as error:
        raise InputError(f"could not be written ({error.strerror or error}).", path=target) from None
    return warnings


def import_bundle(path: str | os.PathLike[str], store: Store | None = None) -> Bundle:
    """Add a bundle's runs to a store under new numbers. If anything is wrong with it, nothing is added."""
    source, store = Path(path).expanduser(), store or Store()
    with archives.open_checked(source) as archive, contextlib.ExitStack() as stack:
        manifest = _manifest(archive, source)
        stack.enter_context(store.writing())
        extras = stack.enter_context(_kept_on_success(store))
        drafts = [stack.enter_context(store.draft()) for _ in manifest.runs]
        for prefix in ("models", "files"):
            archives.extract(archive, f"{prefix}/", extras / prefix)
        for index, (draft, name) in enumerate(zip(drafts, manifest.runs, strict=True)):
            archives.extract(archive, f"runs/{index}/", draft)
            try:
                record, label = read_record(draft / RECORD), read_label(draft)
            except InputError as error:
                raise InputError(str(error).replace(str(draft), f"runs/{index}"), path=source) from None
            (draft / FILES).mkdir(exist_ok=True)
            if label.starred:  # Which runs to keep is for this store's owner to say.
                write_stored(draft / LABEL, Label(name=label.name))
            write_stored(draft / RECORD, _as_imported(record, {"bundle": source.name, "run": name}, extras))
        paths = [file for index in range(manifest.files) for file in (extras / "files").glob(f"{index}/*")]
        if not (paths or drafts):
            raise InputError("lacks the files that it lists. Export it again.", path=source)
        runs = [*map(store.publish, drafts)]
    with contextlib.suppress(OSError):  # Without a receipt, opening it imports it again.
        write_stored(_receipt_path(source, store), _receipt(runs, paths, store))
    return Bundle(runs, paths, manifest.choices, manifest.selection)


def open_bundle(path: str | os.PathLike[str], store: Store | None = None) -> Bundle:
    """Import a bundle, unless an earlier import of the same bytes left its runs and files in the store."""
    source, store = Path(path).expanduser(), store or Store()
    with archives.open_checked(source) as archive:
        manifest = _manifest(archive, source)
    with contextlib.suppress(OSError, InputError):
        kept = _RECEIPT_FORMAT.read(_receipt_path(source, store))
        runs = [store.get(number) for number in kept.runs]
        paths = [store.root / name for name in kept.paths]
        # The number of a deleted run may have gone to another.
        if kept == _receipt(runs, paths, store) and all(path.exists() for path in paths):
            return Bundle(runs, paths, manifest.choices, manifest.selection)
    return import_bundle(source, store)


def _receipt_path(source: Path, store: Store) -> Path:
    return store.root / "imports" / f"{file_digest(source)}.json"


def _receipt(runs: Sequence[Run], paths: Sequence[Path], store: Store) -> _Receipt:
    digests = {run.id: file_digest(run.folder / RECORD) for run in runs}
    return _Receipt(_RECEIPT_FORMAT.newest, digests, [str(path.relative_to(store.root)) for path in paths])


def is_bundle(path: Path) -> bool:
    """Also one that was cut short, which has lost its list of entries, so that it is refused as a bundle."""
    with contextlib.suppress(OSError):
        if not path.is_file():  # Looking into a pipe would use up its first bytes.
            return False
        try:
            with zipfile.ZipFile(path) as archive:
                return MANIFEST in archive.namelist()
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
            with path.open("rb") as stream:
                return bool(_FIRST_ENTRY.match(stream.read(64)))
    return False


def _as_imported(record: Record, origin: dict[str, str], extras: Path) -> Record:
    for key, name in record.pop("bundled", {}).items():
        if key in ("model", *INPUT_FIELDS) and (extras / name).resolve().is_relative_to(extras.resolve()):
            record["request"][key] = str(extras / name)
    return {**record, "store": None, "imported": origin}


def _manifest(archive: zipfile.ZipFile, path: Path) -> _Manifest:
    if MANIFEST not in archive.namelist():
        raise InputError(
            f"is not a Tilescope bundle: it has no {MANIFEST}. Make one with `tilescope export`.", path=path
        )
    with archive.open(MANIFEST) as stream:
        manifest = _MANIFEST_FORMAT.parse(stream.read(_MANIFEST_FORMAT.max_bytes), path / MANIFEST)
    if not 0 < len(manifest.runs) + manifest.files <= len(archive.infolist()):
        raise _MANIFEST_FORMAT.refusal(path / MANIFEST, "it lists no runs, or more than the bundle holds")
    manifest.choices = _plain_choices(manifest.choices)
    return manifest


def _plain_choices(choices: dict[str, Any]) -> dict[str, Any]:
    """They become keywords of `open_paths`, whose own `progress` is a function."""
    return {key: v for key, v in choices.items() if isinstance(v, str | int | float) and key != "progress"}


@contextlib.contextmanager
def _kept_on_success(store: Store) -> Iterator[Path]:
    folder = store.new_folder("imports")
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    with contextlib.suppress(OSError):
        folder.rmdir()
