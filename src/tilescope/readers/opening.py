"""Find the files under some paths, and hand each to the readers that recognise it."""

from __future__ import annotations

import os
import re
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tilescope.errors import InputError
from tilescope.io.text import read_head
from tilescope.model.join import join
from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.readers import failures, pybuda_log
from tilescope.readers.pybuda.compiles import CHOICE, choose_compile

MAX_FILES = 20_000
_EXAMPLES = Path(__file__).parents[1] / "examples"
_NEAR_MISSES = {
    r"PK\x03\x04.*(xl/|opendocument\.spreadsheet)": "is a spreadsheet's own format. Save it as CSV.",
    r"ARCH: \w+, CHIP_FREQ": "is the profiler's per-core log without its header row. Open the whole file.",
    r"```": "starts with the ``` of a chat or a bug report. Remove that line, and the one that ends it.",
    r"\s*(//|/\*)[^\n]*\n\s*[\[{]": "has a comment before its JSON, which allows none. Remove that line.",
    r"Total % \[%\],": "is tt-perf-report's stacked summary. Open its table of ops instead.",
}


def resolve(path: str | os.PathLike[str]) -> Path:
    """The file or folder that a user's path means. `example:NAME` is a bundled recording."""
    text = os.fspath(path)
    if not text.strip():
        raise InputError("No path was given. Name a file or a folder.")
    if text.startswith("example:"):
        name = text.removeprefix("example:")
        if name not in recorded_examples():
            known = ", ".join(f"example:{name}" for name in recorded_examples())
            raise InputError(f"There is no recording called {text}. The bundled ones are: {known}.")
        return _EXAMPLES / name
    found = Path(text).expanduser()
    if not os.path.exists(found):  # noqa: PTH110 - unlike Path.exists, never raises on an odd name
        raise InputError("no such file or folder. Check the path.", path=text)
    return found


def is_example(source: Path) -> bool:
    return source.is_relative_to(_EXAMPLES)


def recorded_examples() -> list[str]:
    return sorted(note.parent.name for note in _EXAMPLES.glob("*/NOTE.txt"))


def read_paths(
    paths: Sequence[Path],
    readers: Sequence[Reader],
    options: ReadOptions | None = None,
    *,
    lenient: bool = False,
) -> Report:
    """Read and join all that is recognised.

    A file that was named outright must be readable. In a folder, one bad file does not hide the
    others: it becomes a warning. With `lenient`, finding nothing at all is no error either.
    """
    named = set() if lenient else {path for path in paths if not path.is_dir()}
    claimed: dict[Reader, list[Path]] = {reader: [] for reader in readers}
    heads: dict[Path, str] = {}
    errors: list[InputError] = []
    for path in _files(paths):
        try:
            head = read_head(path)
            takers = [reader for reader in readers if reader.recognises(head, path)]
            # A reader may know the first file in an archive, and take the whole for it.
            if (takers or path in named) and _is_tar(path):
                raise InputError("is a tar archive: unpack it, and open the folder.", path=path)
        except InputError as error:
            if path in named:
                raise
            errors.append(error)
            continue
        if not takers and path in named:
            raise _unrecognised(path, head, readers)
        for reader in takers:
            claimed[reader].append(path)
            heads[path] = head

    options = options or ReadOptions()
    if several := choose_compile(heads, options.choices.get(CHOICE)):
        claimed = {
            reader: [p for p in files if p not in several.left_out] for reader, files in claimed.items()
        }
        options = replace(options, choices={**options.choices, pybuda_log.STRETCH: several.chosen.log})

    reports = []
    for reader, files in claimed.items():
        if not files:
            continue
        try:
            report = reader.read(files, options)
        except InputError as error:
            # One reader's doubts about a log must not hide the errors that it plainly holds.
            if not all(map(failures.has_failures, named.intersection(files))):
                raise
            errors.append(error)
        else:
            report.sources = report.sources or list(files)
            reports.append(report)

    if not reports and not lenient:
        raise errors[0] if errors else InputError(f"holds nothing to open. {_known(readers)}", path=paths[0])
    joined = failures.settled(join(reports))
    joined.warnings.extend(map(str, errors))
    if several:
        several.describe(joined)
    joined.notes[:0] = [(path / "NOTE.txt").read_text().strip() for path in paths if path.parent == _EXAMPLES]
    return joined


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    """Each regular file once, however many links lead to it."""
    seen: set[Path] = set()
    for path in paths:
        for file in _walk(path) if path.is_dir() else [path]:
            if file.resolve() not in seen:
                seen.add(file.resolve())
                yield file


def _walk(folder: Path) -> list[Path]:
    found: list[Path] = []
    for root, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        visible = (Path(root, name) for name in sorted(names) if not name.startswith("."))
        found.extend(file for file in visible if file.is_file())
        if len(found) > MAX_FILES:
            raise InputError(
                f"holds more than {MAX_FILES:,} files. Open the subfolder that has the reports.", path=folder
            )
    return found


def _is_tar(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with tarfile.open(path) as archive:
            # A log that starts with zeros would pass for an empty archive.
            return archive.next() is not None
    except (tarfile.TarError, OSError, EOFError, zlib.error):
        return False


def _unrecognised(path: Path, head: str, readers: Sequence[Reader]) -> InputError:
    if not head.strip():
        advice = "Check that the program which writes it has finished."
        if path.suffix in (".log", ".txt"):
            advice += (
                " To wait for a watcher log, put `watcher` in its name, or use `tilescope watcher --follow`."
            )
        return InputError(f"is empty. {advice}", path=path)
    for pattern, advice in _NEAR_MISSES.items():
        if re.match(pattern, head, re.DOTALL):
            return InputError(advice, path=path)
    kind = "a binary file" if "\0" in head else "not a file that Tilescope recognises"
    return InputError(f"is {kind}. {_known(readers)}", path=path)


def _known(readers: Sequence[Reader]) -> str:
    return f"Tilescope opens: {'; '.join(reader.title for reader in readers)}."
