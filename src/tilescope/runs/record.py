"""run.json: what a run was asked, and how it ended."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Required, TypedDict

import msgspec

from tilescope.errors import InputError
from tilescope.io.stored import StoredFormat
from tilescope.runs import toolchains
from tilescope.runs.request import Request

RECORD = "run.json"


class Record(TypedDict, total=False):
    format: Required[int]
    request: Required[dict[str, Any]]
    """The fields of a `Request`."""
    status: Required[str]
    versions: dict[str, str]
    inherited: dict[str, str | None]
    """The knobs that a command got from the shell."""
    store: str | None
    """The mark of the store that made it."""
    started: str
    finished: str
    duration_s: float
    message: str | None
    exit_code: int | None
    figures: dict[str, int | float]
    ignored_knobs: list[str]
    ran_on: dict[str, str | None]
    """For a trial on a cluster: the host, the worker, and the paths there."""
    bundled: dict[str, str]
    """In a bundle: the names of its model and inputs there."""
    imported: dict[str, str]
    """The bundle that it came in, and its number there."""


RECORD_FORMAT = StoredFormat(
    Record, "a Tilescope run record", "The compiler's own files can still be opened from files/ beside it."
)


def read_record(path: Path) -> Record:
    record = RECORD_FORMAT.read(path)
    try:
        toolchains.check(Request.from_json(record["request"]))
    except (msgspec.ValidationError, InputError) as error:
        raise RECORD_FORMAT.refusal(path, f"its request is not valid. {error}") from None
    return record
