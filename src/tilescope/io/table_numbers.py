"""Numbers in CSV cells, with whichever decimal mark and thousands separator the file uses."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tilescope.errors import InputError

_PLAIN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)$"
_BLANK = r"(?i)^(|-|#?n/?a|-?nan|none|null)$"
_OTHER = {".": ",", ",": "."}


@dataclass(frozen=True)
class Numbers:
    columns: dict[str, Any]
    warnings: list[str]
    rounded: frozenset[str]


def read_numbers(
    cells: Mapping[str, pa.ChunkedArray],
    wholes: Collection[str],
    lines: Any,
    *,
    delimiter: str,
    path: Path,
) -> Numbers:
    """Float arrays from columns of text. A cell that is no number becomes NaN and earns a warning."""
    columns, spelled = {}, {}
    for name, column in cells.items():
        try:
            columns[name] = pc.cast(column, pa.int64()).cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowInvalid:
            spelled[name] = pc.replace_substring_regex(column, r"[\s'\x{a0}\x{202f}\x{2019}]", "")

    mark, warnings = _decimal_mark(spelled, wholes, lines, delimiter, path)
    rounded = []
    for name, column in spelled.items():
        grouped = pc.match_substring_regex(column, _grouped(_OTHER[mark]) + rf"(\{mark}\d*)?$")
        text = pc.if_else(grouped, pc.replace_substring(column, _OTHER[mark], ""), column)
        text = pc.replace_substring(text, mark, ".")
        plain = pc.match_substring_regex(text, _PLAIN)
        columns[name] = pc.cast(pc.if_else(plain, text, None), pa.float64()).to_numpy()
        wrong = pc.invert(pc.or_(plain, pc.match_substring_regex(text, _BLANK)))
        if (at := pc.index(wrong, True).as_py()) >= 0:
            warnings.append(
                f"{path.name}, line {lines[at]}: {name} should be a number, not "
                f"{cells[name][at].as_py()[:40]!r}. Such cells ({pc.sum(wrong)}) are read as blank."
            )
        if name in wholes and _lost_digits(text):
            rounded.append(name)
        if name in wholes and (at := _may_be_thousands(column, mark)) >= 0:
            cell = column[at].as_py()
            warnings.append(
                f"{path.name}, line {lines[at]}: {name} is a whole number, and {cell} is read as "
                f"{cell[:-4]}. If it means {cell.replace(mark, '')}, save it without thousands separators."
            )
    if rounded:
        warnings.append(
            f"{path.name}: a spreadsheet rounded {', '.join(rounded)} to scientific notation, and the "
            "lost digits cannot be restored. Open the original file for exact figures."
        )
    return Numbers(columns, warnings, frozenset(rounded))


def _grouped(separator: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}(\{separator}\d{{3}})+"


def _may_be_thousands(column: pa.ChunkedArray, mark: str) -> int:
    """The first cell such as 16.000, or -1. A cell such as 1600.000 shows that they are only decimals."""
    if pc.any(pc.match_substring_regex(column, rf"^[-+]?(\d{{4,}}|0)\{mark}000$")).as_py():
        return -1
    return int(pc.index(pc.match_substring_regex(column, _grouped(mark) + "$"), True).as_py())


def _lost_digits(text: pa.ChunkedArray) -> bool:
    parts = pc.extract_regex(text, r"(?i)^-?\d\.?(?P<fraction>\d*)e\+?(?P<power>\d{1,3})$").drop_null()
    digits = pc.utf8_length(pc.struct_field(parts, "fraction"))
    return bool(pc.any(pc.less(digits, pc.struct_field(parts, "power").cast(pa.int32()))).as_py())


def _decimal_mark(
    spelled: Mapping[str, pa.ChunkedArray],
    wholes: Collection[str],
    lines: Any,
    delimiter: str,
    path: Path,
) -> tuple[str, list[str]]:
    """Cells such as 8,5 or 1.234.567 settle the mark for the whole file; 1,234 alone does not."""
    # For each mark, the first cell that proves it to be the decimal mark, and the first that leaves it open.
    proven_by: dict[str, str] = {}
    ambiguous: dict[str, str] = {}
    ambiguous_fractions: dict[str, str] = {}

    def note(found: dict[str, str], mark: str, column: pa.ChunkedArray, mask: pa.ChunkedArray) -> None:
        if mark not in found and (at := pc.index(mask, True).as_py()) >= 0:
            found[mark] = f"{column[at].as_py()} on line {lines[at]}"

    for name, column in spelled.items():
        for mark, other in _OTHER.items():
            fraction = pc.match_substring_regex(column, rf"^[-+]?[\d\{other}]*\{mark}\d+([eE][-+]?\d+)?$")
            grouped = pc.match_substring_regex(column, _grouped(mark) + "$")
            note(proven_by, mark, column, pc.and_not(fraction, grouped))
            note(proven_by, other, column, pc.and_not(grouped, fraction))
            either = pc.and_(fraction, grouped)
            if name in wholes:
                note(proven_by, other, column, pc.and_not(either, pc.ends_with(column, "000")))
            else:
                note(ambiguous_fractions, mark, column, either)
            note(ambiguous, mark, column, either)

    if len(proven_by) == 2:
        raise InputError(
            f"mixes decimal points ({proven_by['.']}) and decimal commas ({proven_by[',']}). "
            "Save it again with one number format, or open the original.",
            path=path,
        )
    if proven_by:
        return next(iter(proven_by)), []
    if not ambiguous or (delimiter == "," and "," not in ambiguous):
        return ".", []
    # Semicolons go with decimal commas, unless a column of fractions seems to have points.
    mark = "," if delimiter == ";" and ("," in ambiguous or "." not in ambiguous_fractions) else "."
    word = "comma" if mark == "," else "point"
    return mark, [
        f"{path.name}: {next(iter(ambiguous.values()))} could hold a decimal mark or a thousands separator. "
        f"The file is read with a decimal {word}; save it without thousands separators to be sure."
    ]
