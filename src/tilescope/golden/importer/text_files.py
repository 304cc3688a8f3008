"""A user's file of text, with a sample on each line."""

from __future__ import annotations

import codecs
import unicodedata
from pathlib import Path
from typing import NamedTuple

from tilescope.errors import InputError
from tilescope.io.text import TextSource, read_text

_MAX_BYTES = 2**24
_SAVE_IT = "Save it as UTF-8, with a sample on each line."
_DOCUMENTS = ("{\\rtf", "%PDF-")
# Joining files leaves byte-order marks at the starts of lines, and DOS ends a file with Ctrl-Z.
_LEFT_BY_TOOLS = "\ufeff\x1a"
_QUOTED_LETTERS = 40


class Lines(NamedTuple):
    by_number: dict[int, str]
    """Those that are not blank."""
    warnings: list[str]


def read_lines(path: Path) -> Lines:
    if not path.is_file():
        raise InputError(
            "is not a file. Text (text=) names a file with a sample on each line. In Python it also takes a "
            "list of lines.",
            path=path,
        )
    text = read_text(path, max_bytes=_MAX_BYTES)
    if "\0" in text or text.startswith(_DOCUMENTS):
        raise InputError(f"is not plain text. {_SAVE_IT}", path=path)
    numbered = enumerate(text.split("\n"), 1)
    lines = {number: line.strip(_LEFT_BY_TOOLS).strip() for number, line in numbered if _is_visible(line)}
    if not lines:
        raise InputError("holds no text. Write a sample on each line.", path=path)
    warnings = []
    if (number := _first_line_not_in_unicode(path)) in lines:
        warnings.append(
            f"{path.name} is not UTF-8, so all of it was read as Windows-1252, and line {number} as "
            f"{lines[number][:_QUOTED_LETTERS]!r}. If that is wrong, save it as UTF-8."
        )
    if all(line.startswith('{"') and line.endswith("}") for line in lines.values()):
        warnings.append(
            f"The lines of {path.name} look like JSON, and the model read their keys and braces too. "
            "Give a file of the texts alone."
        )
    return Lines(lines, warnings)


def _is_visible(line: str) -> bool:
    return any(not letter.isspace() and unicodedata.category(letter) not in ("Cc", "Cf") for letter in line)


def _first_line_not_in_unicode(path: Path) -> int | None:
    data = b"".join(TextSource(path).unpacked(measure=False))
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return len(data[: error.start + 1].splitlines())
    return None
