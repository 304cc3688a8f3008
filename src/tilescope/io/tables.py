"""CSV files as programs write them and as spreadsheets save them again."""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from tilescope.errors import InputError
from tilescope.io.table_numbers import read_numbers
from tilescope.io.text import decode_text

__all__ = ["Header", "Sheet", "find_header", "read_header", "read_sheet"]

MAX_BYTES = 4 * 2**30
MAX_ROWS = 2_000_000
MAX_TITLE_LINES = 50
BLOCK_BYTES = 4 * 2**20
"""How much is parsed at a time, and so the longest row allowed."""

_LINE_END = re.compile(rb"\r\n|\r|\n")
_TEXT = pa.dictionary(pa.int32(), pa.string())


def _key(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: tuple[str, ...]

    def position(self, name: str) -> int | None:
        """Where a column is, whatever its case and spacing."""
        keys = [_key(found) for found in self.names]
        return keys.index(_key(name)) if _key(name) in keys else None

    def __contains__(self, name: str) -> bool:
        return self.position(name) is not None


@dataclass(frozen=True)
class Sheet:
    frame: pd.DataFrame
    """The wanted columns that exist, indexed by line number. Text is categorical, numbers are floats."""
    warnings: list[str]
    rounded: frozenset[str]
    """Whole-number columns that lost digits to scientific notation."""


def find_header(head: str, required: Collection[str]) -> Header | None:
    """The first line that names every required column, below any title lines."""
    wanted = {_key(name) for name in required}
    for number, line in enumerate(head.split("\n", MAX_TITLE_LINES + 1)[: MAX_TITLE_LINES + 1], 1):
        text = _key(line := line[:65_536])
        if not all(name in text for name in wanted):
            continue
        for delimiter in ",;\t|":
            names = tuple(name.strip() for name in next(csv.reader([line], delimiter=delimiter), ()))
            if wanted <= {_key(name) for name in names}:
                return Header(number, delimiter, names)
    return None


def read_header(path: Path, required: Collection[str]) -> Header:
    header = find_header(decode_text(next(_blocks(path, [], size=2**17), b"")), required)
    if header is None:
        raise InputError(f"expected a header row with the columns {', '.join(required)}.", path=path)
    return header


def read_sheet(
    path: Path,
    required: Collection[str],
    *,
    texts: Collection[str] = (),
    wholes: Collection[str] = (),
    decimals: Collection[str] = (),
    progress: Callable[[float], None] | None = None,
) -> Sheet:
    """Read the named columns, under the caller's spelling. Cells are stripped, and blank ones are null."""
    header = read_header(path, required)
    wanted = {name: at for name in (*texts, *wholes, *decimals) if (at := header.position(name)) is not None}
    parser = _Parser(path, header, wanted, texts)
    for block in _blocks(path, parser.warnings, progress=progress):
        parser.feed(block)
    table, lines = parser.finish()

    columns = {name: _categories(table[name]) for name in wanted if name in texts}
    cells = {name: table[name] for name in wanted if name not in texts}
    found = read_numbers(cells, wholes, lines, delimiter=header.delimiter, path=path)
    frame = pd.DataFrame(columns | found.columns, copy=False)
    frame.index = pd.Index(lines.to_numpy(), name="line")
    return Sheet(frame, parser.warnings + found.warnings, found.rounded)


def _blocks(
    path: Path,
    warnings: list[str],
    *,
    size: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Iterator[bytes]:
    """Whole rows in UTF-8, a few megabytes at a time."""
    rest, total = b"", 0
    for chunk in _chunks(path, warnings, size or BLOCK_BYTES, progress):
        total += len(chunk)
        if total > MAX_BYTES:
            raise InputError(f"is larger than the {MAX_BYTES / 2**30:g} GiB allowed for a CSV.", path=path)
        data = rest + chunk
        # A CR at the very end may be half of a CRLF.
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if b'"' in data and data.count(b'"', 0, end) % 2 and len(rest) < BLOCK_BYTES:
            end = 0
        block, rest = data[:end], data[end:]
        if len(rest) > 2 * BLOCK_BYTES:
            raise InputError(f"has a row longer than the {BLOCK_BYTES // 2**20} MiB allowed.", path=path)
        if block:
            yield block
    if rest:
        yield rest


def _chunks(
    path: Path, warnings: list[str], size: int, progress: Callable[[float], None] | None
) -> Iterator[bytes]:
    try:
        with path.open("rb") as raw:
            length = max(path.stat().st_size, 1)
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            wide = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            decoder = codecs.getincrementaldecoder("utf-16")(errors="replace")
            while chunk := stream.read1(size):
                yield decoder.decode(chunk).encode() if wide else chunk
                if progress:
                    progress(raw.tell() / length)
    except EOFError:
        warnings.append(f"{path.name} is half-written: its compressed data ends early, so rows are missing.")
    except (OSError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot be read ({reason}). Check the path, or copy it again.", path=path) from None


class _Parser:
    """Collects the wanted cells. pyarrow takes regular blocks, and the csv module those it refuses."""

    def __init__(self, path: Path, header: Header, wanted: dict[str, int], texts: Collection[str]):
        self.path, self.header, self.wanted = path, header, wanted
        self.schema = pa.schema((name, _TEXT if name in texts else pa.string()) for name in wanted)
        self.tables = [self.schema.empty_table()]
        self.warnings: list[str] = []
        self.lines_skipped = 0
        self.rows = 0
        self.short_rows: list[int] = []
        self.ends_with_newline = True

    def feed(self, block: bytes) -> None:
        while self.lines_skipped < self.header.line and block:
            end = _LINE_END.search(block)
            block = block[end.end() :] if end else b""
            self.lines_skipped += 1
        if not block:
            return
        self.ends_with_newline = block.endswith((b"\n", b"\r"))
        try:
            table = self._regular(block)
        except pa.ArrowInvalid:
            table = self._irregular(decode_text(block))
        self.tables.append(table)
        self.rows += len(table)
        if self.rows > MAX_ROWS:
            raise InputError(f"has more than the {MAX_ROWS:,} rows allowed. Split it.", path=self.path)

    def _regular(self, block: bytes) -> pa.Table:
        names = [str(at) for at in range(len(self.header.names))]
        types = {str(at): self.schema.field(name).type for name, at in self.wanted.items()}
        table = arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            arrow_csv.ParseOptions(delimiter=self.header.delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                include_columns=list(types), column_types=types, null_values=[""], strings_can_be_null=True
            ),
        )
        return table.rename_columns(list(self.wanted))

    def _irregular(self, text: str) -> pa.Table:
        width, rows = len(self.header.names), []
        line = self.header.line + self.rows
        try:
            for row in csv.reader(io.StringIO(text), delimiter=self.header.delimiter):
                line += 1
                if row == ["```"]:  # The end of a table that was copied from a chat or a bug report.
                    row.clear()
                if any(cell.strip() for cell in row[width:]):
                    raise InputError(
                        f"has {len(row)} cells where the header has {width}. "
                        f"A cell that holds {self.header.delimiter!r} must be in double quotes.",
                        path=self.path,
                        line=line,
                    )
                if len(row) < width and any(cell.strip() for cell in row):
                    self.short_rows.append(line)
                rows.append([row[at] or None if at < len(row) else None for at in self.wanted.values()])
        except csv.Error as error:
            raise InputError(
                f"is not CSV ({error}). Check its quotes.", path=self.path, line=line + 1
            ) from None
        columns = [pa.array([row[i] for row in rows], field.type) for i, field in enumerate(self.schema)]
        return pa.Table.from_arrays(columns, schema=self.schema)

    def finish(self) -> tuple[pa.Table, pa.Array]:
        """The rows that hold data, and the line of each."""
        table = pa.concat_tables(self.tables).unify_dictionaries().combine_chunks()
        self.tables.clear()
        lines = pd.RangeIndex(len(table)).to_numpy() + self.header.line + 1
        keep = lines < 0
        for column in table.columns:
            if keep.all():
                break
            keep |= _where(column, r"\S")
        # Files joined with `cat` repeat their header.
        first, at = next(iter(self.wanted.items()))
        keep &= ~_where(table[first], rf"^\x{{feff}}?\s*\Q{self.header.names[at]}\E\s*$")

        short = self.short_rows
        if (
            short
            and short[-1] == self.header.line + len(table)
            and (len(short) == 1 or not self.ends_with_newline)
        ):
            keep[-1] = False
            self.warnings.append(
                f"{self.path.name} is half-written: line {short.pop()} stops part-way and is left out. "
                "Later rows may be missing."
            )
        if short:
            self.warnings.append(
                f"{self.path.name}, line {short[0]}: fewer cells than the header has ({len(short):,} such "
                "rows). The missing cells are read as blank."
            )
        return table if keep.all() else table.filter(pa.array(keep)), pa.array(lines[keep])


def _where(column: pa.ChunkedArray, pattern: str) -> Any:
    cells = column.combine_chunks()
    if cells.type == _TEXT:
        matches = pc.match_substring_regex(cells.dictionary, pattern).take(cells.indices)
    else:
        matches = pc.match_substring_regex(cells, pattern)
    return matches.fill_null(False).to_numpy(zero_copy_only=False)


def _categories(column: pa.ChunkedArray) -> pd.Categorical:
    cells = column.combine_chunks()
    stripped = [text.strip() or None for text in cells.dictionary.to_pylist()]
    codes, names = pd.factorize(pd.array([*stripped, None], dtype=object))
    indices = cells.indices.fill_null(len(stripped)).to_numpy()
    return pd.Categorical.from_codes(codes[indices], pd.Index(names, dtype=object))
