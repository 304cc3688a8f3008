"""CSV files as programs write them and as spreadsheets save them again. pyarrow does the parsing."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from tilescope.errors import InputError
from tilescope.io.table_numbers import read_numbers
from tilescope.io.text import DamagedFileError, TextSource, decode_text, read_head, stream_decoder

__all__ = ["Header", "Sheet", "find_header", "read_header", "read_sheet"]

MAX_BYTES = 4 * 2**30
MAX_ROWS = 2_000_000
MAX_ROW_BYTES = 8 * 2**20
MAX_TITLE_LINES = 50
BLOCK_BYTES = 4 * 2**20
"""How much is parsed at a time."""

_CATEGORY = pa.dictionary(pa.int32(), pa.string())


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
    for number, line in enumerate(head.split("\n")[: MAX_TITLE_LINES + 1], 1):
        if all(name in _key(line) for name in wanted):
            for delimiter in ",;\t|":
                names = tuple(name.strip() for name in next(csv.reader([line], delimiter=delimiter)))
                if wanted <= set(map(_key, names)):
                    return Header(number, delimiter, names)
    return None


def read_header(path: Path, required: Collection[str]) -> Header:
    if header := find_header(read_head(path), required):
        return header
    raise InputError(f"expected a header row with the columns {', '.join(required)}.", path=path)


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
    types = {str(at): _CATEGORY if name in texts else pa.string() for name, at in wanted.items()}
    warnings: list[str] = []
    table = _read_cells(path, header, types, warnings, progress).rename_columns(list(wanted))

    has_data = np.zeros(len(table), bool)
    for column in table.columns:
        if not has_data.all():
            has_data |= _matches(column, r"\S")
    # Files joined with `cat` repeat their header, and perhaps their byte-order mark.
    first, at = next(iter(wanted.items()))
    has_data &= ~_matches(table[first], rf"^\x{{feff}}?\s*\Q{header.names[at]}\E\s*$")
    lines = np.flatnonzero(has_data) + header.line + 1
    table = table if has_data.all() else table.filter(has_data)

    columns = {name: _categories(table[name]) for name in wanted if name in texts}
    cells = {name: table[name] for name in wanted if name not in texts}
    numbers = read_numbers(cells, wholes, lines, delimiter=header.delimiter, path=path)
    frame = pd.DataFrame(columns | numbers.columns, copy=False)
    frame.index = pd.Index(lines, name="line")
    return Sheet(frame, warnings + numbers.warnings, numbers.rounded)


def _read_cells(
    path: Path,
    header: Header,
    types: dict[str, pa.DataType],
    warnings: list[str],
    progress: Callable[[float], None] | None,
) -> pa.Table:
    """A row for each line below the header. `types` has the wanted columns, by their position."""

    def parse(rows: bytes) -> pa.Table:
        positions = [str(at) for at in range(len(header.names))]
        return arrow_csv.read_csv(
            pa.BufferReader(rows),
            arrow_csv.ReadOptions(column_names=positions, use_threads=False, block_size=len(rows) + 1),
            arrow_csv.ParseOptions(delimiter=header.delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                include_columns=list(types), column_types=types, null_values=[""], strings_can_be_null=True
            ),
        )

    tables, last_line, ends_mid_line = [pa.schema(types).empty_table()], header.line, False
    short_lines: list[int] = []
    for block in _row_blocks(path, header.line, warnings, progress):
        try:
            tables.append(parse(block))
        except pa.ArrowInvalid:
            tables.append(parse(_squared(block, path, header, last_line + 1, short_lines)))
        last_line, ends_mid_line = last_line + len(tables[-1]), not block.endswith(b"\n")
        if last_line - header.line > MAX_ROWS:
            raise InputError(f"has more than the {MAX_ROWS:,} rows allowed. Split it.", path=path)

    table = pa.concat_tables(tables)
    if last_line in short_lines[-1:] and (ends_mid_line or len(short_lines) == 1):
        table = table[:-1]
        warnings.append(
            f"{path.name} is half-written: line {short_lines.pop()} stops part-way and is left out. "
            "Later rows may be missing."
        )
    if short_lines:
        warnings.append(
            f"{path.name}, line {short_lines[0]}: fewer cells than the header has ({len(short_lines):,} such "
            "rows). The missing cells are read as blank."
        )
    return table.unify_dictionaries().combine_chunks()


def _row_blocks(
    path: Path, skipped_lines: int, warnings: list[str], progress: Callable[[float], None] | None
) -> Iterator[bytes]:
    """Whole rows in UTF-8, a few megabytes at a time."""
    # Bytes that are not UTF-8 pass through untouched, so that `decode_text` sees them as they were saved.
    source = TextSource(
        path,
        piece_bytes=min(BLOCK_BYTES, 2**18),
        max_unpacked_lines=MAX_ROWS + skipped_lines,
        decoder=stream_decoder(errors="surrogateescape"),
        progress=progress,
    )
    waiting = bytearray()

    def take(size: int) -> bytes:
        block = bytes(memoryview(waiting)[:size])
        del waiting[:size]
        return block if block.isascii() else decode_text(block).encode()

    try:
        for text in source.pieces():
            while skipped_lines and text:
                _, line_end, text = text.partition("\n")
                skipped_lines -= len(line_end)
            waiting += text.encode(errors="surrogateescape")
            if source.bytes_read > MAX_BYTES:
                raise InputError(f"is larger than the {MAX_BYTES // 2**30} GiB allowed for a CSV.", path=path)
            if len(waiting) >= BLOCK_BYTES and (end := _end_of_rows(waiting, path)):
                yield take(end)
    except UnicodeError:
        raise InputError("is damaged or half-written UTF-16. Save it again.", path=path) from None
    except DamagedFileError as error:
        if not error.ends_early:
            raise
        warnings.append(f"{path.name} is half-written: its compressed data ends early, so rows are missing.")
    if waiting:
        yield take(len(waiting))


def _end_of_rows(data: bytearray, path: Path) -> int:
    """The place after the last line end that is not inside a quoted cell, or 0 to wait for more."""
    end = last_line_end = data.rfind(b"\n") + 1
    if len(data) - end > MAX_ROW_BYTES:
        raise InputError(f"has a row longer than the {MAX_ROW_BYTES // 2**20} MiB allowed.", path=path)
    quotes = data.count(b'"', 0, end) if b'"' in data else 0
    while quotes % 2:
        earlier = data.rfind(b"\n", 0, data.rfind(b'"', 0, end)) + 1
        quotes, end = quotes - data.count(b'"', earlier, end), earlier
    # A quote that stays open for longer than a row may be is a plain character, as in 5".
    return end or (last_line_end if len(data) > MAX_ROW_BYTES else 0)


def _squared(block: bytes, path: Path, header: Header, line: int, short_lines: list[int]) -> bytes:
    """The rows with as many cells as the header has, since pyarrow takes no others."""
    width, squared = len(header.names), io.StringIO()
    writer = csv.writer(squared, delimiter=header.delimiter)
    try:
        for row in csv.reader(io.StringIO(block.decode()), delimiter=header.delimiter):
            if row == ["```"]:  # The end of a table that was copied from a chat or a bug report.
                row = []
            if "".join(row[width:]).strip():
                raise InputError(
                    f"has {len(row)} cells where the header has {width}. "
                    f"A cell that holds {header.delimiter!r} must be in double quotes.",
                    path=path,
                    line=line,
                )
            if len(row) < width and "".join(row).strip():
                short_lines.append(line)
            if line - header.line > MAX_ROWS + 1:
                break  # The caller refuses the file.
            writer.writerow(row and row[:width] + [""] * (width - len(row)))
            line += 1
    except csv.Error as error:
        raise InputError(f"is not CSV ({error}). Check its quotes.", path=path, line=line) from None
    return squared.getvalue().encode()


def _matches(column: pa.ChunkedArray, pattern: str) -> Any:
    cells = column.combine_chunks()
    if cells.type == _CATEGORY:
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
