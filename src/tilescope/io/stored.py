"""JSON files that Tilescope writes and reads back. Each format is a type, and carries its version.

Python's own `json` does the text, since it keeps NaN and file names that are not UTF-8, and msgspec does not.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from tilescope.errors import InputError
from tilescope.io.files import write_atomic
from tilescope.io.structured import json_remedy
from tilescope.io.text import read_text

T = TypeVar("T")


class NewerFormatError(InputError):
    """The file may hold more than this release knows of, so it should not be written over."""


@dataclass(frozen=True)
class StoredFormat(Generic[T]):
    schema: type[T]
    what: str
    """The kind of file, such as "a Tilescope session"."""
    remedy: str = ""
    """What to do about a file that does not fit the schema."""
    newest: int = 1
    version_key: str = "format"
    max_bytes: int = 64 * 2**20

    def read(self, path: Path) -> T:
        return self.parse(read_text(path, max_bytes=self.max_bytes), path)

    def parse(self, text: str | bytes, path: Path) -> T:
        """`path` is only for messages."""
        try:
            document = json.loads(text)
        except json.JSONDecodeError as error:
            raise self.refusal(path, f"{error.msg}. {json_remedy(error)}", error.lineno) from None
        except (ValueError, RecursionError) as error:
            raise self.refusal(path, error) from None
        version = document.get(self.version_key) if isinstance(document, dict) else None
        if isinstance(version, int) and version > self.newest:
            raise NewerFormatError(
                f"was written by a newer Tilescope (format {version}; this one reads up to {self.newest}). "
                "Upgrade Tilescope to open it.",
                path=path,
            )
        try:
            return msgspec.convert(document, self.schema, str_keys=True)
        except msgspec.ValidationError as error:
            raise self.refusal(path, error) from None

    def refusal(self, path: Path, reason: object, line: int | None = None) -> InputError:
        message = f"is not {self.what}: {str(reason).rstrip('.')}. {self.remedy}"
        return InputError(message.strip(), path=path, line=line)


def write_stored(path: Path, value: object) -> None:
    write_atomic(path, json.dumps(msgspec.to_builtins(value, str_keys=True), indent=1) + "\n")
