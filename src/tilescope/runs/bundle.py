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
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from tilescope import __version__
from tilescope.errors import InputError
from tilescope.io.files import file_digest, replacing, write_json
from tilescope.runs import archives
from tilescope.runs.labels import LABEL, Label, read_label
from tilescope.runs.packing import Packing
from tilescope.runs.run import DAMAGED, FILES, RECORD, Run, read_record
from tilescope.runs.store import Store

FORMAT = 1
MANIFEST = "bundle.json"
_MARK = "tilescope_bundle"
_MAX_MANIFEST_BYTES = 2**20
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


def pack(bundle: Bundle, *, with_model: bool = False) -> Packing:
    """Everything that the bundle's file would hold."""
    if not (bundle.runs or bundle.paths):
        raise InputError("There is nothing to export. Choose at least one run.")
    packing = Packing()
    for index, run in enumerate(bundle.runs):
        packing.add_run(run, index, with_model=with_model)
    for index, source in enumerate(bundle.paths):
        packing.add_opened(source, index, with_model=with_model)
    packing.texts[MANIFEST] = {
        _MARK: FORMAT,
        "tilescope": __version__,
        "runs": [run.id for run in bundle.runs],
        "files": len(bundle.paths),
        "choices": _plain_choices(bundle.choices),
        "selection": asdict(bundle.selection),
    }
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
        drafts = [stack.enter_context(store.draft()) for _ in manifest["runs"]]
        for prefix in ("models", "files"):
            archives.extract(archive, f"{prefix}/", extras / prefix)
        for index, (draft, name) in enumerate(zip(drafts, manifest["runs"], strict=True)):
            archives.extract(archive, f"runs/{index}/", draft)
            try:
                record, label = read_record(draft / RECORD), read_label(draft)
            except InputError as error:
                raise InputError(str(error).replace(str(draft), f"runs/{index}"), path=source) from None
            (draft / FILES).mkdir(exist_ok=True)
            if label.starred:  # Which runs to keep is for this store's owner to say.
                write_json(draft / LABEL, Label(label.name).to_json())
            write_json(
                draft / RECORD, _as_imported(record, {"bundle": source.name, "run": str(name)}, extras)
            )
        paths = [file for index in range(manifest["files"]) for file in (extras / "files").glob(f"{index}/*")]
        if not (paths or drafts):
            raise InputError("lacks the files that it lists. Export it again.", path=source)
        runs = [*map(store.publish, drafts)]
    with contextlib.suppress(OSError):  # Without a receipt, opening it imports it again.
        write_json(_receipt_path(source, store), _receipt(runs, paths, store))
    return Bundle(runs, paths, manifest["choices"], manifest["selection"])


def open_bundle(path: str | os.PathLike[str], store: Store | None = None) -> Bundle:
    """Import a bundle, unless an earlier import of the same bytes left its runs and files in the store."""
    source, store = Path(path).expanduser(), store or Store()
    with archives.open_checked(source) as archive:
        manifest = _manifest(archive, source)
    with contextlib.suppress(OSError, InputError, *DAMAGED):
        kept = json.loads(_receipt_path(source, store).read_bytes())
        runs = [store.get(number) for number in kept["runs"]]
        paths = [store.root / name for name in kept["paths"]]
        # The number of a deleted run may have gone to another.
        if kept == _receipt(runs, paths, store) and all(path.exists() for path in paths):
            return Bundle(runs, paths, manifest["choices"], manifest["selection"])
    return import_bundle(source, store)


def _receipt_path(source: Path, store: Store) -> Path:
    return store.root / "imports" / f"{file_digest(source)}.json"


def _receipt(runs: Sequence[Run], paths: Sequence[Path], store: Store) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "runs": {run.id: file_digest(run.folder / RECORD) for run in runs},
        "paths": [str(path.relative_to(store.root)) for path in paths],
    }


def is_bundle(path: Path) -> bool:
    """Also one that was cut short, which has lost its list of entries, so that it is refused as a bundle."""
    with contextlib.suppress(OSError):
        try:
            with zipfile.ZipFile(path) as archive:
                return MANIFEST in archive.namelist()
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
            with path.open("rb") as stream:
                return bool(_FIRST_ENTRY.match(stream.read(64)))
    return False


def _as_imported(record: dict[str, Any], origin: dict[str, str], extras: Path) -> dict[str, Any]:
    bundled = record.pop("bundled", None)
    for key in ("model", "inputs"):
        name = bundled.get(key) if isinstance(bundled, dict) else None
        if isinstance(name, str) and (extras / name).resolve().is_relative_to(extras.resolve()):
            record["request"][key] = str(extras / name)
    return {**record, "store": None, "imported": origin}


def _manifest(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    try:
        with archive.open(MANIFEST) as stream:
            manifest = dict(json.loads(stream.read(_MAX_MANIFEST_BYTES)))
        if manifest[_MARK] > FORMAT:
            raise InputError(
                f"is a bundle of format {manifest[_MARK]}, from a newer Tilescope. This one reads up to "
                f"format {FORMAT}. Upgrade Tilescope to import it.",
                path=path,
            )
        runs, files = list(manifest["runs"]), int(manifest["files"])
        if not 0 < len(runs) + files <= len(archive.infolist()):
            raise ValueError("it lists no runs, or more than it holds")
        choices, selection = _plain_choices(manifest["choices"]), _selection(manifest["selection"])
        return {"runs": runs, "files": files, "choices": choices, "selection": selection}
    except DAMAGED as error:
        raise InputError(
            f"is not a Tilescope bundle: its {MANIFEST} is missing or damaged ({error}). "
            "Make one with `tilescope export`.",
            path=path,
        ) from None


def _plain_choices(choices: dict[str, Any]) -> dict[str, Any]:
    """They become keywords of `open_paths`, whose own `progress` is a function."""
    return {key: v for key, v in choices.items() if isinstance(v, str | int | float) and key != "progress"}


def _selection(stored: dict[str, Any]) -> Selection:
    kinds: dict[str, Any] = {
        "tab": str,
        "op": str,
        "colour_by": str,
        "pinned": bool,
        "core": lambda xy: (int(xy[0]), int(xy[-1])),
    }
    names = (item.name for item in fields(Selection))
    return Selection(
        **{name: kinds.get(name, int)(stored[name]) for name in names if stored.get(name) not in (None, [])}
    )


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
