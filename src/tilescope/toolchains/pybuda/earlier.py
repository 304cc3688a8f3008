"""Keep the files of each compile of a command, before the next compile writes over them."""

from __future__ import annotations

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from tilescope.toolchains.shared.stacks import PYBUDA_BUILD_FILES

_NETLIST_ENDING = "_netlist.yaml"
_BALANCER_FILES = ("op_perf.csv", "balancer_score.csv")


@dataclass
class _Copy:
    netlist: Path
    written_ns: int
    folder: Path


class EarlierCompiles:
    """A compile's reports are written before its netlist. So those that are older than a netlist, and newer
    than the netlist before it, are that compile's. One that was written over too soon is not kept."""

    def __init__(self, scratch: Path, build: Path, cwd: Path, reports: Path) -> None:
        self._scratch, self._build, self._cwd, self._reports = scratch, build, cwd, reports
        self._started_ns = scratch.parent.stat().st_mtime_ns
        self._copies: list[_Copy] = []
        self._seen: set[tuple[Path, int]] = set()

    def look(self, *, wait: bool) -> None:
        """Copy each new netlist's files. With `wait`, only once it is as it was at the last look."""
        # The next compile may be emptying the folder.
        with contextlib.suppress(OSError):
            found = ((path.stat(), path) for path in self._build.glob(f"*/*{_NETLIST_ENDING}"))
            for status, path in sorted(found, key=lambda each: each[0].st_mtime_ns):
                key = path, status.st_mtime_ns
                is_whole = not wait or key in self._seen
                self._seen.add(key)
                if is_whole and key not in [(each.netlist, each.written_ns) for each in self._copies]:
                    self._copy(path, status.st_mtime_ns)

    def _copy(self, netlist: Path, written_ns: int) -> None:
        earlier_ns = max((ns for _, ns in self._seen if ns < written_ns), default=self._started_ns)
        folder = self._scratch / str(len(self._copies))
        folder.mkdir(parents=True, exist_ok=True)
        graph = netlist.name.removesuffix(_NETLIST_ENDING)
        reports = [
            *(self._cwd / name for name in _BALANCER_FILES),
            self._reports / graph / "amp_settings.json",
        ]
        beside = [path for name in PYBUDA_BUILD_FILES for path in netlist.parent.glob(name)]
        for path in [*beside, *filter(Path.is_file, reports)]:
            before_ns = path.stat().st_mtime_ns
            shutil.copy2(path, folder)
            is_unchanged = path.stat().st_mtime_ns == before_ns
            if path in reports and not (is_unchanged and earlier_ns < before_ns <= written_ns):
                (folder / path.name).unlink()
        self._copies.append(_Copy(netlist, written_ns, folder))

    def put_into(self, gathered: Path) -> None:
        """Add what was written over to the gathered build folders. An earlier use of one is FOLDER.N."""
        self.look(wait=False)
        newest_ns = max((ns for _, ns in self._seen), default=0)
        for number, copy in enumerate(self._copies, 1):
            target = gathered / copy.netlist.parent.name
            if not _is_as_written(copy):
                # The gathered copy of a file that PyBuda has since removed would pass for one more compile.
                for path in copy.folder.iterdir():
                    if not (copy.netlist.parent / path.name).exists():
                        (target / path.name).unlink(missing_ok=True)
                shutil.copytree(copy.folder, target.with_name(f"{target.name}.{number}"))
            elif copy.written_ns < newest_ns:
                shutil.copytree(copy.folder, target, dirs_exist_ok=True)
        shutil.rmtree(self._scratch, ignore_errors=True)


def _is_as_written(copy: _Copy) -> bool:
    return copy.netlist.exists() and copy.netlist.stat().st_mtime_ns == copy.written_ns
