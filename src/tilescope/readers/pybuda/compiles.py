"""Tell apart the compiles of one command, such as a parametrised test, and choose one to read.

Each compile has a netlist and a stretch of the log. Some files are written under a fixed name, and so are
the last compile's.
"""

from __future__ import annotations

import contextlib
import filecmp
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from tilescope import wording
from tilescope.errors import InputError
from tilescope.model.report import Report
from tilescope.model.status import Verdict
from tilescope.readers import pybuda_log
from tilescope.readers.pybuda.kinds import kind_of

CHOICE = "compile"
"""Among a reader's choices, the compile's number or a part of its title."""

_WRITTEN_BY_BALANCER = ("op_perf", "score")
_WRITTEN_FOR_GRAPH = ("amp", "placement")
_COMMAND_COMMENT = re.compile(r"\A# git checkout.*\n# (.+)")
# A run keeps an earlier compile as FOLDER.1 if a later one used the same build folder.
_KEPT_FOLDER = re.compile(r"(.+)\.(\d+)")


@dataclass(eq=False)
class LoggedCompile:
    title: str
    netlist: Path | None = None
    log: pybuda_log.CompileLines | None = None

    @property
    def verdict(self) -> str | None:
        return self.log.told.verdict if self.log else None


@dataclass(frozen=True)
class Compiles:
    """The part of a report that says which compiles its files hold."""

    titles: tuple[str, ...]
    verdicts: tuple[str | None, ...]
    shown: int
    """The number of the one that was read, from 1."""
    was_asked_for: bool

    def label(self, number: int) -> str:
        verdict = self.verdicts[number - 1]
        return f"{number}: {self.titles[number - 1]}" + (f" ({verdict})" if verdict else "")

    def rows(self) -> list[dict[str, object]]:
        return [
            {"compile": number, "title": title, "verdict": verdict, "shown": number == self.shown}
            for number, (title, verdict) in enumerate(zip(self.titles, self.verdicts, strict=True), 1)
        ]

    @property
    def labels(self) -> dict[int, str]:
        return {number: self.label(number) for number in range(1, len(self.titles) + 1)}


@dataclass
class ChosenCompile:
    compiles: list[LoggedCompile]
    chosen: LoggedCompile
    was_asked_for: bool
    left_out: set[Path] = field(default_factory=set)
    """The files of the other compiles."""

    def describe(self, report: Report) -> None:
        found = Compiles(
            tuple(each.title for each in self.compiles),
            tuple(each.verdict for each in self.compiles),
            self.compiles.index(self.chosen) + 1,
            self.was_asked_for,
        )
        report.parts.append(found)
        report.tables["Compiles"] = pd.DataFrame(map(self._row, self.compiles)).dropna(axis=1, how="all")
        others = [label for number, label in found.labels.items() if number != found.shown]
        told = (
            f"These files hold {len(found.titles)} compiles. Shown is {found.label(found.shown)}. "
            f"Choose another with Compile (compile=), from {wording.some_of(others, 5)}."
        )
        (report.notes if self.was_asked_for else report.warnings).insert(0, told)

    def _row(self, each: LoggedCompile) -> dict[str, object]:
        return {
            "compile": self.compiles.index(each) + 1,
            "title": each.title,
            "verdict": each.verdict,
            "balancer score": each.log and each.log.told.speeds.get("score"),
            "first log line": each.log and each.log.lines.start,
            "netlist": each.netlist and str(each.netlist),
        }


def choose_compile(heads: Mapping[Path, str], wanted: object) -> ChosenCompile | None:
    """Given the start of each recognised file. None if they hold no more than one compile."""
    kinds = {path: kind_of(head, path) for path, head in heads.items()}
    netlists = _distinct([path for path, kind in kinds.items() if kind == "netlist"])
    logs = [pybuda_log.stretches(path, head) for path, head in heads.items() if kinds[path] is None]
    compiles = _find(netlists, max(logs, key=len, default=[]), heads)
    if len(compiles) < 2:
        if wanted is not None and str(wanted) != "1":
            raise InputError(f"There is no compile {wanted}: these files hold no more than one.")
        return None
    if not any(each.log for each in compiles):
        compiles.sort(key=lambda each: _is_described(each, kinds))
    # A compile that failed may have left nothing but a log of its own.
    alone = [log[0] for log in logs if len(log) == 1 and not log[0].told.wrote_netlist]
    compiles[:0] = [LoggedCompile(f"{log.path.parent.name}/{log.path.name}", None, log) for log in alone]
    gone_wrong = (each for each in compiles if each.verdict in (Verdict.FAILED, Verdict.MISMATCH))
    chosen = next(gone_wrong, compiles[-1]) if wanted is None else _named(compiles, str(wanted))
    folders = _Folders(compiles)
    owners = {path: _owner(path, kinds[path], folders.nearest(path)) for path in heads}
    left_out = {path for path, owner in owners.items() if owner not in (None, chosen)}
    left_out.update(each.log.path for each in compiles if each.log)
    if chosen.log:
        left_out.discard(chosen.log.path)
    return ChosenCompile(compiles, chosen, wanted is not None, left_out)


def _distinct(netlists: Sequence[Path]) -> list[Path]:
    """Without copies, unless they lie in build folders, where only a compile puts one."""
    kept: list[Path] = []
    for path in netlists:
        is_built = path.with_name("compile_and_runtime_config.json").exists()
        if is_built or not any(filecmp.cmp(path, other, shallow=False) for other in kept):
            kept.append(path)
    return kept


def _find(
    netlists: list[Path], stretches: list[pybuda_log.CompileLines], heads: Mapping[Path, str]
) -> list[LoggedCompile]:
    """Netlists that the log does not tell of come first, oldest first."""
    folders = {path: _build_folder(path) for path in netlists}
    unclaimed = sorted(netlists, key=lambda path: (folders[path][1], path.stat().st_mtime, path))
    logged: list[LoggedCompile] = []
    # From the end, since of several compiles in one build folder the last is sure to be left.
    for stretch in reversed(stretches if stretches[1:] else []):
        there = [path for path in unclaimed if folders[path][0] == stretch.told.build_folder]
        netlist = next((path for path in reversed(there) if _wrote(stretch.told, path)), None)
        unclaimed = [path for path in unclaimed if path != netlist]
        logged.insert(0, LoggedCompile("", netlist, stretch))
    compiles = [*(LoggedCompile("", path) for path in unclaimed), *logged]
    for each in compiles:
        each.title = _title(each, heads)
    repeated = [each for each in compiles if sum(other.title == each.title for other in compiles) > 1]
    for each in repeated:
        each.title += f", {each.netlist.parent.name}/{each.netlist.name}" if each.netlist else ""
    return compiles


def _build_folder(netlist: Path) -> tuple[str, float]:
    """The name that PyBuda gave its folder, and which compile in that folder it was."""
    name = netlist.resolve().parent.name
    kept = _KEPT_FOLDER.fullmatch(name)
    return (kept[1], int(kept[2])) if kept else (name, float("inf"))


def _wrote(log: pybuda_log.CompileLog, netlist: Path) -> bool:
    is_named = log.netlist_name is None or netlist.name.startswith(log.netlist_name)
    return log.wrote_netlist and is_named


def _title(each: LoggedCompile, heads: Mapping[Path, str]) -> str:
    if each.netlist is None:
        return f"from log line {each.log.lines.start if each.log else 1}, with no netlist"
    command = _COMMAND_COMMENT.match(heads[each.netlist])
    return command[1].removeprefix("pytest ").strip()[:200] if command else each.netlist.name


def _named(compiles: list[LoggedCompile], wanted: str) -> LoggedCompile:
    """A number is never taken for a part of a title, where digits are common."""
    if re.fullmatch(r"\s*[+-]?\d{1,100}\s*", wanted):
        found = [each for at, each in enumerate(compiles, 1) if at == int(wanted)]
    else:
        found = [each for each in compiles if wanted in each.title]
    if len(found) == 1:
        return found[0]
    listed = wording.some_of([f"{at}: {each.title}" for at, each in enumerate(compiles, 1)], 10)
    problem = "More than one compile matches" if found else "There is no compile"
    raise InputError(f"{problem} {wanted}. Give a number or a part of one title, from: {listed}.")


def _is_described(each: LoggedCompile, kinds: Mapping[Path, str | None]) -> bool:
    """With no log to give the order, the last compile is the one that the only op_perf.csv describes."""
    from tilescope.netlist import read_netlist
    from tilescope.readers.pybuda.sheets import read_op_perf

    sheets = [path for path, kind in kinds.items() if kind == "op_perf"]
    # A file that cannot be read is reported when it is read for the report.
    with contextlib.suppress(InputError):
        if each.netlist and len(sheets) == 1:
            sizes = {op.name: (op.grid, op.shape.tiles) for op in read_netlist(each.netlist).ops()}
            rows = read_op_perf(sheets[0], []).items()
            return all(sizes.get(name) == (row["grid_shape"], row.get("tiles")) for name, row in rows)
    return False


def _owner(path: Path, kind: str | None, near: list[LoggedCompile]) -> LoggedCompile | None:
    """Which of these compiles wrote a file. None if all of them share it."""
    if kind == "netlist":
        same = (each for each in near if each.netlist and filecmp.cmp(path, each.netlist, shallow=False))
        return next((each for each in near if each.netlist == path), next(same, near[-1]))
    if len(near) == 1:
        return near[0]
    if kind in _WRITTEN_BY_BALANCER:
        return next((each for each in reversed(near) if not each.log or each.log.told.was_balanced), near[-1])
    if kind in _WRITTEN_FOR_GRAPH:
        graphs = {f"{folder.name}_netlist.yaml" for folder in path.parents[:2]}
        named = [each for each in near if each.netlist and each.netlist.name in graphs]
        return (named or [each for each in near if each.netlist] or near)[-1]
    return near[-1] if kind in ("config", "silicon") else None


class _Folders:
    """Which compiles lie under each folder."""

    def __init__(self, compiles: list[LoggedCompile]) -> None:
        self._compiles = compiles
        self._under: dict[Path, set[LoggedCompile]] = defaultdict(set)
        for each in compiles:
            for folder in each.netlist.absolute().parents if each.netlist else ():
                self._under[folder].add(each)
        self._unfinished = {
            each.log.told.build_folder: each for each in compiles if each.log and not each.netlist
        }

    def nearest(self, path: Path) -> list[LoggedCompile]:
        """The compiles that may have written a file: those under the innermost folder around it with any."""
        for folder in path.absolute().parents:
            near = self._under.get(folder, set())
            if not near and folder.name in self._unfinished:
                return [self._unfinished[folder.name]]
            if len(near) == 1 and all(
                each.netlist and each.netlist.absolute().parent == folder for each in near
            ):
                return list(near)
            if near:
                return [each for each in self._compiles if each in near or not each.netlist]
        return self._compiles
