"""Know a table of tt-triage by its columns, or by its cells where the header was not pasted."""

from __future__ import annotations

import re
from collections.abc import Sequence

STACK = "Kernel Callstack"
PLACE = re.compile(r"(?:(\d{1,3})-(\d{1,3})\s*\(([a-z]?)(\d{1,3}),\s*(\d{1,3})\))")
"""NoC 0 x-y, and then the logical pair, whose letter tells the kind of core."""
PROCESSOR = re.compile(r"(?:subordinate_|slave_)?(?:[bd]|nc|i?e)risc[01]?|trisc[0-3]|dm[0-7]", re.IGNORECASE)

_SCRIPTS = {
    "dump_lightweight_asserts": {"Arguments and Locals"},
    "dump_aggregated_callstacks": {STACK, "# of Cores"},
    "dump_callstacks": {"Loc", STACK},
    "dump_running_operations": {"Op Id", "Op Name", "Core Cnt"},
    "dump_op_window": {"Op Id", "Status", "Op Name"},
    "dump_op_mesh": {"R\\C", "C0"},
    "dump_circular_buffers": {"Loc", "Pushed", "Popped"},
    "dump_semaphores": {"Loc", "Value", "Initial"},
    "device_info": {"Dev", "Arch", "Board"},
    "check_eth_status": {"Loc", "Retrain Count"},
    "program_counters": {"Loc", "brisc_pc"},
}
"""The columns that mark each script's table. The first that fits is taken."""
_OTHER_NAMES = {
    "Proc": "RiscV",
    "RISC Name": "RiscV",
    "RISC Names": "RiscV",
    "Callstack": STACK,
    "Assert line with callstack": STACK,
    "Kernel Id": "Kernel ID",
    "Op ID": "Op Id",
}
_WANTED = (
    *("Dev", "Loc", "RiscV", "Kernel ID", "Kernel Name", "Go Message", "Waypoint", "Host Assigned ID", STACK),
    *("Op Id", "Op Name", "Op Params", "Prev Op Id", "Prev Op Name", "Prev Op Params", "Device Cnt"),
    *(
        "Core Cnt",
        "Devices",
        "Cores",
        "# of Cores",
        "Locations",
        "Assert line with callstack",
        "Arguments and Locals",
    ),
)
"""In the order in which they are printed, which settles a name that a narrow terminal has cut."""
_SPELLINGS = {name.lower().replace(" ", ""): name for name in _WANTED}
_CELLS = {
    "Kernel ID:Name": re.compile(r"-?\d+:\S*"),
    "Go Message": re.compile(r"GO|DONE|INIT|RESET_READ_PTR"),
    "Kernel ID": re.compile(r"-?\d+"),
    "Kernel Name": re.compile(r"(?!True$|False$)[A-Za-z_][\w.]*[a-z][\w.]*…?"),
}


def named(header: Sequence[str]) -> list[str]:
    """The cells of a header under one name each, with those that were wrapped or cut made whole."""
    columns: list[str] = []
    for cell in header:
        name = " ".join(cell.split())
        if "…" in name:
            pattern = ".*".join(re.escape(part.strip()) for part in name.split("…"))
            fitting = (each for each in _WANTED if each not in columns and re.fullmatch(pattern, each))
            name = next(fitting, name)
        name = _SPELLINGS.get(name.lower().replace(" ", ""), name)
        columns.append(_OTHER_NAMES.get(name, name))
    return columns


def script_of(columns: Sequence[str]) -> str | None:
    found = next((script for script, marks in _SCRIPTS.items() if marks <= set(columns)), None)
    has_kernels = {"Loc", "RiscV"} <= set(columns) and {"Kernel Name", "Kernel ID:Name"} & set(columns)
    return found or ("dump_callstacks" if has_kernels else None)


def guessed(cells: Sequence[str]) -> list[str] | None:
    """The columns of a row of call stacks, told from what its cells hold. None for any other row."""
    cells = [cell.strip() for cell in cells]
    at = next((at for at, cell in enumerate(cells[:3]) if PROCESSOR.fullmatch(cell)), 0)
    if not at or len(cells) < at + 3 or not re.fullmatch(rf"{PLACE.pattern}|\d+[,-]\d+", cells[at - 1]):
        return None
    columns = ["Dev", "Loc", "RiscV"][-at - 1 :]
    for number, cell in enumerate(cells[at + 1 : -1], at + 1):
        fitting = (name for name, form in _CELLS.items() if name not in columns and form.fullmatch(cell))
        columns.append(next(fitting, f"Column {number + 1}"))
    # Other scripts also print a row for each processor, but none of them has these.
    if not {"Go Message", "Kernel ID:Name"} & set(columns) and "#0" not in cells[-1]:
        return None
    return [*columns, STACK]
