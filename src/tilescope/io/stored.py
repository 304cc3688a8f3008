"""JSON files that Tilescope writes and reads back. Each format is a type, and carries its version."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

import msgspec

from tilescope.errors import InputError
from tilescope.io.files import write_atomic
from tilescope.io.text import read_text

T = TypeVar("T")

_MAX_BYTES = 64 * 2**20


class _Versioned(msgspec.Struct):
    format: int


def read_stored(path: Path, schema: type[T], *, newest_format: int, what: str) -> T:
    """`what` names the kind of file, such as "a Tilescope session"."""
    text = read_text(path, max_bytes=_MAX_BYTES)
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).format) > newest_format:
            raise InputError(
                f"was written by a newer Tilescope (format {version}; this one reads up to {newest_format}). "
                "Upgrade Tilescope to open it.",
                path=path,
            )
        return msgspec.json.decode(text, type=schema)
    except msgspec.DecodeError as error:
        raise InputError(f"is not {what}: {error}.", path=path) from None


def write_stored(path: Path, value: object) -> None:
    write_atomic(path, msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")
