"""What each waypoint means. It is the last marker a processor passed, not where it is now."""

from __future__ import annotations

import csv
import functools
from dataclasses import dataclass
from importlib import resources

_USUAL_CAUSES = {
    "issue": "this normally takes a few cycles, so the NoC is jammed or the watcher has halted the processor",
    "unpack": "math or pack is blocked, the init calls do not match, or the hardware has hung",
}
_AFTER = {"NKFD": "returned", "NTD": "returned"}
"""Done codes that firmware sets once the kernel has ended."""


@dataclass(frozen=True)
class Waypoint:
    code: str
    kind: str
    """What sort of wait it is. `unmarked`: running, or in a wait that sets no marker."""
    meaning: str
    """Reads on from the name of a processor."""
    call: str = ""
    cause: str = ""
    """The usual reason for staying here."""

    @property
    def text(self) -> str:
        return self.meaning + (f" (`{self.call}`)" if self.call else "")


@functools.cache
def _table() -> dict[str, list[tuple[range, Waypoint]]]:
    table: dict[str, list[tuple[range, Waypoint]]] = {}
    text = resources.files(__package__).joinpath("data/waypoints.csv").read_text(encoding="utf-8")
    for row in csv.DictReader(text.splitlines()):
        first, last = map(int, (row["generations"] or "0-8").split("-"))
        span, codes = range(first, last + 1), row["code"].split()
        for code in codes:
            cause = row["cause"] or _USUAL_CAUSES.get(row["kind"], "")
            table.setdefault(code, []).append(
                (span, Waypoint(code, row["kind"], row["meaning"], row["call"], cause))
            )
        for code, done in zip(codes, row["done"].split(), strict=False):
            past = f"`{row['call']}`" if row["call"] else f"the wait at `{code}`"
            meaning = "has ended its kernel" if done in _AFTER else f"is somewhere after {past}"
            cause = "" if done in _AFTER else "a later loop or wait that sets no waypoint"
            table.setdefault(done, []).append(
                (span, Waypoint(done, _AFTER.get(done, "unmarked"), meaning, "", cause))
            )
    return table


@functools.lru_cache(maxsize=4096)
def meanings(code: str, generation: int | None = None) -> tuple[Waypoint, ...]:
    """The readings of a code in a log of that generation (0 to 8). Two where its meaning was changing."""
    known = _table().get(code, [])
    found = [waypoint for span, waypoint in known if generation is None or generation in span]
    if found:
        return tuple(dict.fromkeys(found))
    if code.endswith("W"):
        meaning = "is at a custom waypoint whose final W suggests a wait"
        return (Waypoint(code, "custom", meaning, cause=f'search the sources for WAYPOINT("{code}")'),)
    return (Waypoint(code, "unmarked", "has passed a custom waypoint"),)


def explain(code: str, generation: int | None = None) -> str:
    """The waypoint `code` in words. A few mean something else in each `generation` of log, 0 to 8."""
    return ", or ".join(waypoint.text for waypoint in meanings(code, generation))
