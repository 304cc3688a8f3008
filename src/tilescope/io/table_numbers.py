"""Numbers in CSV cells, with whichever decimal mark and thousands separator the file uses.

Every column of cells is indexed by line number, which the messages give.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tilescope.errors import InputError

# Digits are written [0-9], since pandas takes those of other scripts for digits and pyarrow does not.
_PLAIN = r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf)"
_BLANK = r"|-|#?n/?a|-?nan|none|null"
_SPACING = "[\\s'\xa0\u202f\u2019]"
_OTHER = {".": ",", ",": "."}


def convert_numbers(
    frame: pd.DataFrame, wholes: Collection[str], decimals: Collection[str], delimiter: str, path: Path
) -> tuple[list[str], frozenset[str]]:
    """Turn these columns into floats. Returns warnings, and the whole-number columns that lost digits."""
    texts = {}
    for name in (name for name in frame if name in wholes or name in decimals):
        try:
            frame[name] = _floats(frame[name], pa.int64())
        except pa.ArrowInvalid:
            texts[name] = frame[name].str.strip(" ")

    # What a program wrote needs none of the searches below, which take milliseconds for each column.
    counts = [cells for name, cells in texts.items() if name in wholes]
    if delimiter == "," and _all_match(counts, "-?[0-9]+") and _all_match(list(texts.values()), _PLAIN):
        for name, cells in texts.items():
            frame[name] = _floats(cells, pa.float64())
        return [], frozenset()

    formatted = {name: cells.str.replace(_SPACING, "", regex=True) for name, cells in texts.items()}
    mark, warnings = _decimal_mark(formatted, wholes, delimiter, path)
    rounded = []
    for name, cells in formatted.items():
        is_grouped = cells.str.fullmatch(_thousands(_OTHER[mark]) + rf"+(\{mark}[0-9]*)?")
        text = cells.mask(is_grouped, cells.str.replace(_OTHER[mark], "")).str.replace(mark, ".").str.lower()
        is_number = text.str.fullmatch(_PLAIN)
        if len(wrong := frame[name][text.notna() & ~is_number & ~text.str.fullmatch(_BLANK)]):
            warnings.append(
                f"{path.name}, line {wrong.index[0]}: {name} should be a number, not "
                f"{wrong.iloc[0][:40]!r}. Such cells ({len(wrong)}) are read as blank."
            )
        frame[name] = _floats(text.where(is_number), pa.float64())
        if name not in wholes:
            continue
        scientific = (
            text[text.str.contains("e")].str.extract(r"^-?[0-9]\.?([0-9]*)e\+?([0-9]{1,3})$").dropna()
        )
        if any(len(fraction) < int(power) for fraction, power in scientific.to_numpy()):
            rounded.append(name)
        # 16.000 may be sixteen thousand, unless a cell such as 1600.000 shows that zeros are decimals here.
        doubtful = cells[cells.str.fullmatch(_thousands(mark))]
        if len(doubtful) and not cells.str.fullmatch(rf"[-+]?([0-9]{{4,}}|0)\{mark}000").any():
            cell = doubtful.iloc[0]
            warnings.append(
                f"{path.name}, line {doubtful.index[0]}: {name} is a whole number, and {cell} is read as "
                f"{cell[:-4]}. If it means {cell.replace(mark, '')}, save it without thousands separators."
            )
    if rounded:
        warnings.append(
            f"{path.name}: a spreadsheet rounded {', '.join(rounded)} to scientific notation, and the "
            "lost digits cannot be restored. Open the original file for exact figures."
        )
    return warnings, frozenset(rounded)


def _all_match(columns: list[pd.Series], pattern: str) -> bool:
    return not columns or bool(pd.concat(columns, ignore_index=True).str.fullmatch(pattern, na=True).all())


def _floats(cells: pd.Series, written_as: pa.DataType) -> object:
    return pa.array(cells).cast(written_as).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _thousands(separator: str) -> str:
    """Matches 1,234. A + after it allows further groups."""
    return rf"[-+]?[1-9][0-9]{{0,2}}(\{separator}[0-9]{{3}})"


def _decimal_mark(
    formatted: dict[str, pd.Series], wholes: Collection[str], delimiter: str, path: Path
) -> tuple[str, list[str]]:
    """Cells such as 8,5 or 1.234.567 settle the mark for the whole file; 1,234 alone does not."""
    proofs: dict[str, str] = {}
    doubts: dict[str, str] = {}
    in_fractions = set()
    for name, cells in formatted.items():
        for mark, other in _OTHER.items():
            is_open = cells.str.fullmatch(_thousands(mark))
            proves = cells.str.fullmatch(rf"[-+]?[0-9\{other}]*\{mark}[0-9]+([eE][-+]?[0-9]+)?") & ~is_open
            proves |= cells.str.fullmatch(_thousands(other) + "{2,}")
            if name in wholes:
                proves |= cells.str.fullmatch(_thousands(other)) & ~cells.str.endswith("000")
            elif is_open.any():
                in_fractions.add(mark)
            for found, examples in ((proofs, cells[proves]), (doubts, cells[is_open])):
                if len(examples):
                    found.setdefault(mark, f"{examples.iloc[0]} on line {examples.index[0]}")

    if len(proofs) == 2:
        raise InputError(
            f"mixes decimal points ({proofs['.']}) and decimal commas ({proofs[',']}). "
            "Save it again with one number format, or open the original.",
            path=path,
        )
    if proofs or not doubts or (delimiter == "," and "," not in doubts):
        return next(iter(proofs), "."), []
    # Semicolons go with decimal commas, unless a column of fractions seems to have points.
    mark = "," if delimiter == ";" and ("," in doubts or "." not in in_fractions) else "."
    word = "comma" if mark == "," else "point"
    return mark, [
        f"{path.name}: {next(iter(doubts.values()))} could hold a decimal mark or a thousands separator. "
        f"The file is read with a decimal {word}; save it without thousands separators to be sure."
    ]
