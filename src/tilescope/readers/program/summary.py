"""program.json: what only the runner knows of a TT-NN program's run. Its journals hold the rest."""

from __future__ import annotations

import msgspec

from tilescope.io.stored import StoredFormat

FILE_NAME = "program.json"
VERSION_KEY = "tilescope_program"


class ProgramSummary(msgspec.Struct, kw_only=True):
    tilescope_program: int = 1
    rules: list[str] = []
    """The knob, or the key of the overrides, behind each rule that the journals count by."""
    floor: float | None = None
    """The lowest PCC that a result should have."""
    holds_floor: bool = False
    """Whether a result below the floor fails the run, whatever the program makes of it."""
    warnings: list[str] = []
    exit_code: int | None = None
    """None until the program has ended by itself."""
    failed_check: str | None = None
    """The assertion that the program's output ends with."""


FORMAT = StoredFormat(ProgramSummary, "the summary of a TT-NN program's run", version_key=VERSION_KEY)
