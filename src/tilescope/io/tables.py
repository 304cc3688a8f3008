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
MAX_TITLE_LINES = 50
BLOCK_BYTES = 4 * 2**20
"""How much is parsed at a time, and so the longest row allowed."""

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
    types = {at: _CATEGORY if name in texts else pa.string() for name, at in wanted.items()}
    stream = _Utf8Stream(path, progress)
    table, lines = _read_cells(stream, header, types)
    table = table.rename_columns(list(wanted)).unify_dictionaries().combine_chunks()

    has_data = np.zeros(len(table), bool)
    for column in table.columns:
        if not has_data.all():
            has_data |= _matches(column, r"\S")
    # Files joined with `cat` repeat their header, and perhaps their byte-order mark.
    first, at = next(iter(wanted.items()))
    has_data &= ~_matches(table[first], rf"^\x{{feff}}?\s*\Q{header.names[at]}\E\s*$")
    in_order = np.flatnonzero(has_data)[np.argsort(lines[has_data])]
    if not np.array_equal(in_order, np.arange(len(table))):
        table, lines = table.take(in_order), lines[in_order]

    columns = {name: _categories(table[name]) for name in wanted if name in texts}
    cells = {name: table[name] for name in wanted if name not in texts}
    numbers = read_numbers(cells, wholes, lines, delimiter=header.delimiter, path=path)
    frame = pd.DataFrame(columns | numbers.columns, copy=False)
    frame.index = pd.Index(lines, name="line")
    return Sheet(frame, stream.warnings + numbers.warnings, numbers.rounded)


class _Utf8Stream(io.RawIOBase):
    """A file's text as pyarrow takes it, within the limits for a CSV."""

    def __init__(self, path: Path, progress: Callable[[float], None] | None) -> None:
        self.path, self.ends_mid_line = path, False
        self.warnings: list[str] = []
        self._pieces, self._piece = self._read_pieces(progress), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._piece.readinto(buffer)):
            self._piece = io.BytesIO(next(self._pieces, b""))
        return size or self._piece.readinto(buffer)

    def _read_pieces(self, progress: Callable[[float], None] | None) -> Iterator[bytes]:
        # Bytes that are not UTF-8 pass through untouched, so that `decode_text` sees them as they were saved.
        decoder, rows, path = stream_decoder(keep_cr=True, errors="surrogateescape"), 0, self.path
        source = TextSource(
            path, piece_bytes=2**17, max_unpacked_lines=MAX_ROWS, decoder=decoder, progress=progress
        )
        try:
            for text in source.pieces():
                data, self.ends_mid_line = text.encode(errors="surrogateescape"), text[-1] not in "\r\n"
                line_end = ord("\n" if "\n" in text else "\r")
                rows += int(np.count_nonzero(np.frombuffer(data, np.uint8) == line_end))
                if rows > MAX_ROWS or source.bytes_read > MAX_BYTES:
                    limit = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_BYTES // 2**30} GiB"
                    raise InputError(f"has more than the {limit} allowed. Split it.", path=path)
                yield data if text.isascii() else decode_text(data, keep_cr=True).encode()
        except UnicodeError:
            raise InputError("is damaged or half-written UTF-16. Save it again.", path=path) from None
        except DamagedFileError as error:
            if not error.ends_early:
                raise
            self.warnings.append(f"{path.name} is half-written: its gzip ends early, so rows are missing.")
        if self.ends_mid_line:
            yield b"\n"


def _read_cells(stream: _Utf8Stream, header: Header, wanted: dict[int, pa.DataType]) -> tuple[pa.Table, Any]:
    """The wanted columns of every row below the header, in no order, and the line of each row."""
    path, width = stream.path, len(header.names)
    names = [str(at) for at in range(width)]
    types = {names[at]: kind for at, kind in wanted.items()}
    uneven = _UnevenRows(header)
    parsing = arrow_csv.ParseOptions(
        delimiter=header.delimiter,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=uneven,
    )
    converting = arrow_csv.ConvertOptions(
        include_columns=list(types), column_types=types, null_values=[""], strings_can_be_null=True
    )
    reading = arrow_csv.ReadOptions(
        use_threads=False,
        block_size=BLOCK_BYTES,
        skip_rows=header.line - 1,
        skip_rows_after_names=1,
        column_names=names,
    )
    try:
        table = arrow_csv.read_csv(io.BufferedReader(stream), reading, parsing, converting)
    except pa.ArrowInvalid:
        raise InputError(uneven.problem, path=path, line=uneven.problem_line) from None
    first_line, uneven_lines = header.line + 1, np.array(uneven.lines, int)
    all_lines = np.arange(len(table) + len(uneven_lines)) + first_line
    lines = np.concatenate([np.delete(all_lines, uneven_lines - first_line), uneven_lines])
    if uneven.lines:
        reading.skip_rows = reading.skip_rows_after_names = 0
        padded = arrow_csv.read_csv(
            pa.BufferReader(uneven.padded.getvalue().encode()), reading, parsing, converting
        )
        table = pa.concat_tables([table, padded])

    short = uneven.short_lines
    if short and short[-1] == all_lines[-1] and (stream.ends_mid_line or len(short) == 1):
        table, lines = table[:-1], lines[:-1]
        stream.warnings.append(
            f"{path.name} is half-written: line {short.pop()} stops part-way and is left out. "
            "Later rows may be missing."
        )
    if short:
        stream.warnings.append(
            f"{path.name}, line {short[0]}: fewer cells than the header has ({len(short):,} such rows). "
            "The missing cells are read as blank."
        )
    return table, lines


class _UnevenRows:
    """pyarrow hands over each row that has not as many cells as the header. It is padded and read again."""

    def __init__(self, header: Header) -> None:
        self._delimiter, self.padded = header.delimiter, io.StringIO()
        self.lines: list[int] = []
        self.short_lines: list[int] = []
        self.problem = f"has a row longer than the {BLOCK_BYTES // 2**20} MiB allowed. Check its quotes."
        self.problem_line: int | None = None

    def __call__(self, row: arrow_csv.InvalidRow) -> str:
        width = row.expected_columns
        try:
            # A row of ``` ends a table that was copied from a chat or a bug report.
            cells = [] if row.text == "```" else next(csv.reader([row.text], delimiter=self._delimiter))
        except csv.Error as error:
            self.problem, self.problem_line = f"is not CSV ({error}). Check its quotes.", row.number
            return "error"
        if "".join(cells[width:]).strip():
            remedy = f"A cell that holds {self._delimiter!r} must be in double quotes."
            self.problem = f"has {len(cells)} cells where the header has {width}. {remedy}"
            self.problem_line = row.number
            return "error"
        if len(cells) < width and "".join(cells).strip():
            self.short_lines.append(row.number)
        self.lines.append(row.number)
        csv.writer(self.padded, delimiter=self._delimiter).writerow((cells + [""] * width)[:width])
        return "skip"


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
