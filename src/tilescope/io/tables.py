"""CSV files as programs write them and as spreadsheets save them again. pyarrow does the parsing."""

from __future__ import annotations

import csv
import functools
import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from tilescope.errors import InputError
from tilescope.io.table_numbers import convert_numbers
from tilescope.io.text import DamagedFileError, TextSource, decode_text, read_head, stream_decoder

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
        return self._keys.index(_key(name)) if _key(name) in self._keys else None

    @functools.cached_property
    def _keys(self) -> list[str]:
        return [_key(name) for name in self.names]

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
        words = _key(line)
        if all(name in words for name in wanted):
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
    max_rows: int | None = None,
) -> Sheet:
    """Read the named columns, under the caller's spelling. Cells are stripped, and blank ones are null."""
    header = read_header(path, required)
    wanted = {name: at for name in (*texts, *wholes, *decimals) if (at := header.position(name)) is not None}
    stream = _Utf8Stream(path, progress, max_rows or MAX_ROWS)
    frame = _read_cells(stream, header, wanted, texts)
    for name in wanted.keys() & texts:
        frame[name] = _stripped(frame[name])
    # Files joined with `cat` repeat their header, and perhaps their byte-order mark.
    first, at = next(iter(wanted.items()))
    is_header = frame[first].isin([header.names[at], f"\ufeff{header.names[at]}"])
    is_blank = frame[first].isna()
    for name, cells in frame.items():
        if is_blank.any():
            is_blank &= cells.isna() if name in texts else cells.fillna(" ").str.isspace()
    frame = frame[~(is_header | is_blank)]
    warnings, rounded = convert_numbers(frame, wholes, decimals, header.delimiter, path)
    return Sheet(frame, stream.warnings + warnings, rounded)


def _stripped(cells: pd.Series) -> pd.Categorical:
    """Only the distinct texts are touched, since a profile repeats a few long ones many times."""
    stripped = [text.strip() or None for text in cells.cat.categories]
    # A null cell has the code -1, and so takes the None at the end.
    codes, names = pd.factorize(pd.array([*stripped, None], dtype=object))
    return pd.Categorical.from_codes(codes[cells.cat.codes], pd.Index(names, dtype=object))


class _Utf8Stream(io.RawIOBase):
    """A file's text as pyarrow takes it, within the limits for a CSV."""

    def __init__(self, path: Path, progress: Callable[[float], None] | None, max_rows: int) -> None:
        self.path, self.max_rows, self.ends_mid_line = path, max_rows, False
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
            path, piece_bytes=2**17, max_unpacked_lines=self.max_rows, decoder=decoder, progress=progress
        )
        try:
            for text in source.pieces():
                data, self.ends_mid_line = text.encode(errors="surrogateescape"), text[-1] not in "\r\n"
                line_end = ord("\n" if "\n" in text else "\r")
                rows += int(np.count_nonzero(np.frombuffer(data, np.uint8) == line_end))
                if rows > self.max_rows or source.bytes_read > MAX_BYTES:
                    limit = f"{self.max_rows:,} rows" if rows > self.max_rows else f"{MAX_BYTES // 2**30} GiB"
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


def _read_cells(
    stream: _Utf8Stream, header: Header, wanted: dict[str, int], texts: Collection[str]
) -> pd.DataFrame:
    """The wanted columns of every row below the header, as text, by line number."""
    path, width = stream.path, len(header.names)
    types = {str(at): _CATEGORY if name in texts else pa.string() for name, at in wanted.items()}
    uneven: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        uneven[row.number] = row.text
        return "skip"

    names = [str(at) for at in range(width)]
    reading = arrow_csv.ReadOptions(
        use_threads=False,
        block_size=BLOCK_BYTES,
        column_names=names,
        skip_rows=header.line - 1,
        skip_rows_after_names=1,
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=header.delimiter,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    converting = arrow_csv.ConvertOptions(
        include_columns=list(types), column_types=types, null_values=[""], strings_can_be_null=True
    )
    try:
        table = arrow_csv.read_csv(io.BufferedReader(stream), reading, parsing, converting)
    except pa.ArrowInvalid:
        problem = f"has a row longer than the {BLOCK_BYTES // 2**20} MiB allowed. Check its quotes."
        raise InputError(problem, path=path) from None

    lines = pd.RangeIndex(len(table) + len(uneven), name="line") + header.line + 1
    rows, short = {}, []
    for line, text in uneven.items():
        cells = _cells(text, header, path, line)
        rows[line] = {str(at): cells[at] or None for at in wanted.values() if at < len(cells)}
        if 0 < len(cells) < width:
            short.append(line)
    if short and short[-1] == lines[-1] and (stream.ends_mid_line or len(short) == 1):
        del rows[short[-1]]
        stream.warnings.append(
            f"{path.name} is half-written: line {short.pop()} stops part-way and is left out. "
            "Later rows may be missing."
        )
    if short:
        stream.warnings.append(
            f"{path.name}, line {short[0]}: fewer cells than the header has ({len(short):,} such rows). "
            "The missing cells are read as blank."
        )
    table = pa.concat_tables([table, pa.Table.from_pylist(list(rows.values()), table.schema)])
    frame = table.rename_columns(list(wanted)).to_pandas()
    frame.index = lines.drop(list(uneven)).append(pd.Index(list(rows), dtype=int, name="line"))
    return frame.sort_index()


def _cells(row: str, header: Header, path: Path, line: int) -> list[str]:
    """Split a row that pyarrow set aside for having more or fewer cells than the header."""
    try:
        cells = next(csv.reader([row], delimiter=header.delimiter))
    except csv.Error as error:
        raise InputError(f"is not CSV ({error}). Check its quotes.", path=path, line=line) from None
    if "".join(cells[len(header.names) :]).strip():
        problem = f"has {len(cells)} cells where the header has {len(header.names)}."
        remedy = f"A cell that holds {header.delimiter!r} must be in double quotes."
        raise InputError(f"{problem} {remedy}", path=path, line=line)
    # A row of ``` ends a table that was copied from a chat or a bug report.
    return [] if "".join(cells).strip() in ("", "```") else cells
